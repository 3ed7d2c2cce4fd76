"""Rules that play the highest score."""

from typing import NamedTuple

from manyarm.errors import within
from manyarm.numerics.beliefs import Beliefs, Spread
from manyarm.numerics.events import Event
from manyarm.numerics.jit import step
from manyarm.numerics.random import uniform
from manyarm.rules.base import Desk, Rule
from manyarm.rules.best import picks_best, weigh_best


@step
def picks_at_random(event: Event, key: int) -> bool:
    return uniform(key, 2) * len(event.pool) < 1.0


class _UCBFields(NamedTuple):
    alpha: float = 1.0


class UCB(_UCBFields, Rule):
    """The highest upper confidence bound, mean + `alpha` · sd."""

    __slots__ = ()
    spread = Spread.LEADERS

    def check(self) -> None:
        within("alpha", self.alpha, 0.0)

    def weigh_pool(self, model: Beliefs, event: Event, desk: Desk) -> None:
        weigh_best(model, event, desk.shares, self.alpha, 0.0)

    def bound_width(self) -> float:
        return self.alpha

    def picks_place(self, model: Beliefs, event: Event, desk: Desk, place: int, key: int) -> bool:
        return picks_best(model, event, place, key, self.alpha)


class Blind(Rule):
    """Any arm with the chance that `blind_share` gives, and else the highest mean."""

    __slots__ = ()
    spread = Spread.NONE

    def weigh_pool(self, model: Beliefs, event: Event, desk: Desk) -> None:
        weigh_best(model, event, desk.shares, 0.0, self.blind_share(event, desk))

    def picks_place(self, model: Beliefs, event: Event, desk: Desk, place: int, key: int) -> bool:
        if uniform(key, 1) < self.blind_share(event, desk):
            return picks_at_random(event, key)
        return picks_best(model, event, place, key, 0.0)


class _EpsilonGreedyFields(NamedTuple):
    epsilon: float = 0.1


class EpsilonGreedy(_EpsilonGreedyFields, Blind):
    """Any arm with probability `epsilon`, and else the highest mean."""

    __slots__ = ()

    def check(self) -> None:
        within("epsilon", self.epsilon, 0.0, 1.0)

    def blind_share(self, event: Event, desk: Desk) -> float:
        return self.epsilon
