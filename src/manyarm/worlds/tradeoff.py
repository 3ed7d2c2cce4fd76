"""A linear world with several objectives, which conflict as much as one likes."""

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass

import numpy as np

from manyarm.errors import whole, within
from manyarm.logs.log import Log, Pools
from manyarm.numerics.arrays import Floats
from manyarm.worlds.base import Rounds, World, played_uniformly, spans, streams
from manyarm.worlds.linear import unit_contexts

# Each objective's usual size. They repeat.
_UNITS = (0.05, 100.0, 3.0, 0.5, 2000.0)
# How far arms differ on the first objective and on the last: a deviation, as a share of the usual size.
_HARDEST, _EASIEST = 0.1, 0.4
# The share of that variance which is the arm's own, whatever the context.
_QUALITY = 0.25


@dataclass(frozen=True)
class TradeOffWorld(World):
    """Arms 0, 1, ... with the linear world's contexts, and objectives that are exactly linear in them.

    At a `conflict` of 0, an arm's effects on the objectives are independent. At 1 they cancel, so that none
    rises unless another falls. `noise` is a reward's deviation, as a share of its objective's usual size.
    """

    arms: int = 10
    features: int = 6
    objectives: int = 3
    _: KW_ONLY
    conflict: float = 0.5
    noise: float = 0.5

    def __post_init__(self) -> None:
        whole("arms", self.arms, 2)
        whole("features", self.features, 2)
        whole("objectives", self.objectives, 2)
        within("conflict", self.conflict, 0.0, 1.0)
        within("noise", self.noise, 0.0)

    def weights(self, seed: int = 0) -> Floats:
        """The truth, as arms x features x objectives."""
        (random,) = streams(seed, 1)
        effects = random.standard_normal((self.arms, self.features, self.objectives))
        # Conflict takes that share of the variance from what the objectives have in common.
        effects -= (1 - math.sqrt(1 - self.conflict)) * effects.mean(axis=2, keepdims=True)
        effects *= np.geomspace(_HARDEST, _EASIEST, self.objectives)
        effects /= math.sqrt(1 - self.conflict / self.objectives)
        effects[:, :-1] *= math.sqrt(1 - _QUALITY)
        effects[:, -1] = 1 + math.sqrt(_QUALITY) * effects[:, -1]
        return effects * self._units

    def blocks(self, rounds: int, seed: int) -> Iterator[Rounds]:
        _, users, luck, logger = streams(seed, 4)
        weights = self.weights(seed)
        names = tuple(f"objective_{number + 1}" for number in range(self.objectives))
        header = Log([], tuple(range(self.arms)), Pools.of([range(self.arms)]), names)
        for span in spans(rounds, max(self.arms * self.objectives, self.features)):
            contexts = unit_contexts(users, len(span), self.features)
            means = np.tensordot(contexts, weights, (1, 1))
            errors = luck.normal(0.0, self.noise * self._units, (len(span), 1, self.objectives))
            yield played_uniformly(header, logger, contexts, means, means + errors)

    @property
    def _units(self) -> Floats:
        return np.resize(_UNITS, self.objectives)
