"""Models: what a policy believes about each arm's reward."""

from manyarm.models.adaptive import Adaptive
from manyarm.models.base import Model
from manyarm.models.bootstrap import Bootstrap
from manyarm.models.cases import Cases
from manyarm.models.counts import BetaBernoulli, Counts
from manyarm.models.hybrid import Hybrid
from manyarm.models.kalman import KalmanBank
from manyarm.models.linear import Linear, NormalInverseGamma
from manyarm.models.logistic import Logistic
from manyarm.models.particles import Particles
from manyarm.models.sparse import Sparse
from manyarm.models.started import Started
from manyarm.models.trained import Trained
from manyarm.models.warm import Warm

__all__ = [
    "Adaptive",
    "BetaBernoulli",
    "Bootstrap",
    "Cases",
    "Counts",
    "Hybrid",
    "KalmanBank",
    "Linear",
    "Logistic",
    "Model",
    "NormalInverseGamma",
    "Particles",
    "Sparse",
    "Started",
    "Trained",
    "Warm",
]
