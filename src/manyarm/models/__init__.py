"""Models: what a policy believes about each arm's reward."""

from manyarm.models.base import Model
from manyarm.models.counts import BetaBernoulli, Counts
from manyarm.models.hybrid import Hybrid
from manyarm.models.linear import Linear, NormalInverseGamma
from manyarm.models.warm import Warm

__all__ = ["BetaBernoulli", "Counts", "Hybrid", "Linear", "Model", "NormalInverseGamma", "Warm"]
