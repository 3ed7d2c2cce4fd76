"""The model behind `auto`. docs/auto.md describes it."""

from manyarm.models.adaptive.model import Adaptive

__all__ = ["Adaptive"]
