"""Thompson sampling around an upper confidence bound."""

import math
from typing import NamedTuple

from manyarm.errors import within
from manyarm.numerics.beliefs import NORMAL, Beliefs
from manyarm.numerics.events import Event
from manyarm.numerics.jit import slow_step
from manyarm.numerics.winners import MEANS, SDS, TAILS
from manyarm.rules.base import (
    FRESH,
    READ_MEANS,
    READ_OTHER,
    READ_SDS,
    Desk,
    Rule,
    drop_reading,
    weigh_wins,
    weighs_wins_again,
)

# The most times less known that one arm counts as than another.
_MOST_NEGLECT = 1e6
# Hope covers at most this share of the way to a ceiling. The draw narrows with it, to at least this share.
_ROOM, _NARROWEST = 0.5, 0.1


class _OptimisticFields(NamedTuple):
    width: float = 0.2
    optimism: float = 0.6


class Optimistic(_OptimisticFields, Rule):
    """Each arm's chance of the highest score, where scores are independent and normal.

    A score has the deviation `width` · sd, about mean + `optimism` · sd · sqrt(ln(1 + (sd / least sd)²)).
    The logarithm grows as the best known arm pulls ahead in data, so a neglected one gets its turn.
    Where rewards have a ceiling, hope stops halfway to it: a leader that is near it leaves nothing to find.
    """

    __slots__ = ()
    integrates = True

    def check(self) -> None:
        within("width", self.width, 0.0, above=True)
        within("optimism", self.optimism, 0.0)

    def weigh_pool(self, model: Beliefs, event: Event, desk: Desk) -> None:
        size = len(event.pool)
        if desk.taken == FRESH:
            for place in range(size):
                desk.work[READ_MEANS, place], desk.work[READ_SDS, place] = model.ranking_of(event, place)
                desk.work[READ_OTHER, place] = model.ceiling_of(event, place)
        _weigh_hopes(desk, self.width, self.optimism, size)


@slow_step
def _weigh_hopes(desk: Desk, width: float, optimism: float, size: int) -> None:
    work, taken_sd = desk.work, -1.0
    if desk.taken != FRESH:
        taken_sd = work[READ_SDS, desk.taken]
        drop_reading(work, desk.taken, size)
    least = math.inf
    for place in range(size):
        least = min(least, work[READ_SDS, place])
    # Taking out the best known arm changes every other's hope.
    if least <= taken_sd and weighs_wins_again(desk, size):
        return
    for place in range(size):
        mean, sd = work[READ_MEANS, place], work[READ_SDS, place]
        neglect = (sd / least) ** 2 if sd * sd < _MOST_NEGLECT * least * least else _MOST_NEGLECT
        hope = optimism * sd * math.sqrt(math.log(1.0 + neglect))
        room = _ROOM * max(work[READ_OTHER, place] - mean, 0.0)
        narrowed = max(room / hope, _NARROWEST) if hope > room else 1.0
        work[MEANS, place] = mean + min(hope, room)
        work[SDS, place], work[TAILS, place] = width * sd * narrowed, NORMAL
    weigh_wins(desk, size)
