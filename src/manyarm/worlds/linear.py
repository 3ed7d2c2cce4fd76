"""The textbook world: a fixed pool whose expected rewards are linear in the context."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass

import numpy as np

from manyarm.errors import whole, within
from manyarm.logs.log import Log, Pools
from manyarm.numerics.arrays import Floats
from manyarm.worlds.base import Rounds, World, check_flag, drawn_rewards, played_uniformly, spans, streams


@dataclass(frozen=True)
class LinearWorld(World):
    """Arms 0, 1, ... whose expected rewards lie from 0 to 1, and average 0.5.

    A context is `features` numbers: a random direction, then a constant 1. A reward has Gaussian noise of
    deviation `noise`; with `clicks` it is 0 or 1 instead.
    """

    arms: int = 10
    features: int = 6
    _: KW_ONLY
    noise: float = 0.1
    clicks: bool = False

    def __post_init__(self) -> None:
        whole("arms", self.arms, 2)
        whole("features", self.features, 2)
        within("noise", self.noise, 0.0)
        check_flag("clicks", self.clicks)

    def weights(self, seed: int = 0) -> Floats:
        """The truth, as arms x features: an arm's expected reward is its row times the context."""
        (random,) = streams(seed, 1)
        # Slopes of length 0.4 and intercepts within 0.1 of a half keep every mean a valid click rate.
        slopes = 0.4 * _directions(random, self.arms, self.features - 1)
        return np.column_stack([slopes, random.uniform(0.4, 0.6, self.arms)])

    def blocks(self, rounds: int, seed: int) -> Iterator[Rounds]:
        _, users, luck, logger = streams(seed, 4)
        weights = self.weights(seed)
        header = Log([], tuple(range(self.arms)), Pools.of([range(self.arms)]))
        for span in spans(rounds, max(self.arms, self.features)):
            contexts = unit_contexts(users, len(span), self.features)
            means = contexts @ weights.T
            rewards = drawn_rewards(luck, means, None if self.clicks else self.noise)
            yield played_uniformly(header, logger, contexts, means, rewards)


def unit_contexts(random: np.random.Generator, rows: int, features: int) -> Floats:
    return np.column_stack([_directions(random, rows, features - 1), np.ones(rows)])


def _directions(random: np.random.Generator, count: int, width: int) -> Floats:
    points = random.standard_normal((count, width))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points
