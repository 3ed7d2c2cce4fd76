"""SquareCB (Foster and Rakhlin 2020): an arm's probability falls with its gap to the best mean.

We measure gaps in standard deviations of the reward, so one setting suits clicks and prices alike.
"""

import math
from typing import NamedTuple

from manyarm.errors import within
from manyarm.numerics.beliefs import Beliefs, Spread
from manyarm.numerics.events import Event
from manyarm.rules.base import COUNT, Desk, Rule, reward_variance
from manyarm.rules.best import weigh_best


class _SquareCBFields(NamedTuple):
    gamma: float = 10.0


class SquareCB(_SquareCBFields, Rule):
    """Each other arm gets 1 / (K + g · gap), with g = `gamma` · sqrt(K · rewards seen) / their sd."""

    __slots__ = ()
    spread = Spread.NONE

    def check(self) -> None:
        within("gamma", self.gamma, 0.0)

    def weigh_pool(self, model: Beliefs, event: Event, desk: Desk) -> None:
        size = len(event.pool)
        weigh_best(model, event, desk.shares, 0.0, 0.0)
        means = desk.work[0]
        best = -math.inf
        for place in range(size):
            means[place] = model.mean_of(event, place)
            best = max(best, means[place])
        variance = reward_variance(desk.tally)
        rate = self.gamma * math.sqrt(size * desk.tally[COUNT] / variance) if variance > 0.0 else 0.0
        left = 1.0
        for place in range(size):
            if desk.shares[place] == 0.0:
                left -= 1.0 / (size + rate * (best - means[place]))
        for place in range(size):
            leading = desk.shares[place] > 0.0
            desk.shares[place] = (
                left * desk.shares[place] if leading else 1.0 / (size + rate * (best - means[place]))
            )
