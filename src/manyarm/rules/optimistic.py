"""Thompson sampling around an upper confidence bound."""

import math
from typing import NamedTuple

from manyarm.errors import within
from manyarm.numerics.beliefs import NORMAL, Beliefs
from manyarm.numerics.events import Event
from manyarm.numerics.winners import MEANS, SDS, TAILS, win_probabilities
from manyarm.rules.base import Desk, Rule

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

    def check(self) -> None:
        within("width", self.width, 0.0, above=True)
        within("optimism", self.optimism, 0.0)

    def weigh_pool(self, model: Beliefs, event: Event, desk: Desk) -> None:
        means, sds, least = desk.work[MEANS], desk.work[SDS], math.inf
        for place in range(len(event.pool)):
            means[place], sds[place] = model.ranking_of(event, place)
            least = min(least, sds[place])
        for place in range(len(event.pool)):
            sd = sds[place]
            neglect = (sd / least) ** 2 if sd * sd < _MOST_NEGLECT * least * least else _MOST_NEGLECT
            hope = self.optimism * sd * math.sqrt(math.log(1.0 + neglect))
            room = _ROOM * max(model.ceiling_of(event, place) - means[place], 0.0)
            narrowed = max(room / hope, _NARROWEST) if hope > room else 1.0
            means[place] += min(hope, room)
            sds[place], desk.work[TAILS, place] = self.width * sd * narrowed, NORMAL
        win_probabilities(desk.work, desk.spots, desk.shares[: len(event.pool)])
