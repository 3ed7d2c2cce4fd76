"""The case base of Bouneffouf et al. 2012: what each arm has earned in each past situation."""

from manyarm.models.cases.model import Cases

__all__ = ["Cases"]
