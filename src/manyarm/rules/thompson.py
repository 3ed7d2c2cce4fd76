"""Thompson sampling: an arm's probability is the chance that a posterior draw ranks it first."""

import math
from typing import NamedTuple

from manyarm.errors import within
from manyarm.numerics.beliefs import BETA, Beliefs
from manyarm.numerics.events import Event
from manyarm.numerics.jit import slow_step
from manyarm.numerics.packed import fill
from manyarm.numerics.random import derive, uniform
from manyarm.numerics.winners import MEANS, SDS, TAILS, draw_score, win_probabilities
from manyarm.rules.base import READ_MEANS, READ_OTHER, READ_SDS, Desk, Rule, drop_reading


class _ThompsonFields(NamedTuple):
    width: float = 1.0


class Thompson(_ThompsonFields, Rule):
    """Probability matching, with the posterior's deviations multiplied by `width`.

    Independent arms get their exact chances, by integration. Arms that share weights get their share of the
    model's joint draws, which are fixed until it next learns. A Beta posterior cannot be widened.
    """

    __slots__ = ()

    def check(self) -> None:
        within("width", self.width, 0.0, above=True)

    def weigh_pool(self, model: Beliefs, event: Event, desk: Desk) -> None:
        draws = model.joint_draws()
        if draws > 0:
            _weigh_draws(model, event, desk, self.width, 0, draws)
            return
        for place in range(len(event.pool)):
            desk.work[READ_OTHER, place] = model.tails_of(event, place)
            desk.work[READ_MEANS, place], desk.work[READ_SDS, place] = model.ranking_of(event, place)
        _weigh_readings(desk, self.width, len(event.pool))

    def weigh_without(self, model: Beliefs, desk: Desk, place: int, size: int) -> bool:
        if model.joint_draws() > 0:
            return False
        drop_reading(desk.work, place, size)
        _weigh_readings(desk, self.width, size)
        return True

    def picks_place(self, model: Beliefs, event: Event, desk: Desk, place: int, key: int) -> bool:
        draws = model.joint_draws()
        if draws > 0:
            _weigh_draws(model, event, desk, self.width, int(uniform(key, 1) * draws), 1)
            return uniform(key, 0) < desk.shares[place]  # type: ignore[no-any-return]
        own, ties = 0.0, 0
        for turn in range(len(event.pool)):
            rival = (place + turn) % len(event.pool)
            tails = model.tails_of(event, rival)
            mean, sd = model.ranking_of(event, rival)
            score = draw_score(derive(key, 3 + rival), mean, _widened(sd, tails, self.width), tails)
            own = score if turn == 0 else own
            ties += score == own
            if score > own or uniform(key, 0) * ties >= 1.0:
                return False
        return True


@slow_step
def _weigh_readings(desk: Desk, width: float, size: int) -> None:
    work = desk.work
    for place in range(size):
        work[MEANS, place], work[TAILS, place] = work[READ_MEANS, place], work[READ_OTHER, place]
        work[SDS, place] = _widened(work[READ_SDS, place], work[READ_OTHER, place], width)
    win_probabilities(work, desk.spots, desk.shares[:size])


@slow_step
def _widened(sd: float, tails: float, width: float) -> float:
    return sd * (min(width, 1.0) if tails == BETA else width)


@slow_step
def _weigh_draws(model: Beliefs, event: Event, desk: Desk, width: float, first: int, draws: int) -> None:
    size = len(event.pool)
    deviations, best, winners = desk.work[0, :draws], desk.work[1, :draws], desk.spots[:draws]
    fill(best, -math.inf)
    spread = 0.0
    for place in range(size):
        mean = model.deviations_of(event, place, first, deviations)
        for draw in range(draws):
            score = mean + width * deviations[draw]
            spread += abs(deviations[draw])
            if score > best[draw]:
                best[draw], winners[draw] = score, place
    # No deviation at all means that every reward so far was the same.
    fill(desk.shares[:size], 0.0 if spread > 0.0 else 1.0 / size)
    for draw in range(draws if spread > 0.0 else 0):
        desk.shares[winners[draw]] += 1.0 / draws
