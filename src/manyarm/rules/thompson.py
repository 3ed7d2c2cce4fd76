"""Thompson sampling: an arm's probability is the chance that a posterior draw ranks it first."""

import math
from typing import NamedTuple

import numpy as np

from manyarm.errors import within
from manyarm.numerics.beliefs import BETA, Beliefs
from manyarm.numerics.events import Event
from manyarm.numerics.jit import slow_step
from manyarm.numerics.packed import fill
from manyarm.numerics.random import derive, uniform
from manyarm.numerics.winners import MEANS, SDS, TAILS, draw_score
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


class _ThompsonFields(NamedTuple):
    width: float = 1.0


class Thompson(_ThompsonFields, Rule):
    """Probability matching, with the posterior's deviations multiplied by `width`.

    Independent arms get their exact chances, by integration. Arms that share weights get their share of the
    model's joint draws, which are fixed until it next learns. A Beta posterior cannot be widened.
    """

    __slots__ = ()
    integrates = True

    def check(self) -> None:
        within("width", self.width, 0.0, above=True)

    def weigh_pool(self, model: Beliefs, event: Event, desk: Desk) -> None:
        draws = model.joint_draws()
        if draws > 0:
            _weigh_draws(model, event, desk, self.width, 0, draws)
            return
        for place in range(len(event.pool) if desk.taken == FRESH else 0):
            desk.work[READ_OTHER, place] = model.tails_of(event, place)
            desk.work[READ_MEANS, place], desk.work[READ_SDS, place] = model.ranking_of(event, place)
        _weigh_readings(desk, self.width, len(event.pool))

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
    if desk.taken != FRESH:
        drop_reading(work, desk.taken, size)
        if weighs_wins_again(desk, size):
            return
    for place in range(size):
        work[MEANS, place], work[TAILS, place] = work[READ_MEANS, place], work[READ_OTHER, place]
        work[SDS, place] = _widened(work[READ_SDS, place], work[READ_OTHER, place], width)
    weigh_wins(desk, size)


@slow_step
def _widened(sd: float, tails: float, width: float) -> float:
    return sd * (min(width, 1.0) if tails == BETA else width)


@slow_step
def _weigh_draws(model: Beliefs, event: Event, desk: Desk, width: float, first: int, draws: int) -> None:
    size, record = len(event.pool), desk.record.reshape(-1)
    best, winners, scratch = desk.work[0, :draws], desk.spots[:draws], desk.work[1:3].reshape(-1)
    # A list keeps each place's scores, and after them the sum of its deviations' sizes.
    stride, spread = draws + 1, 0.0
    kept = len(desk.shares) * stride <= len(record)
    if kept and desk.taken != FRESH:
        for cell in range(desk.taken * stride, size * stride):
            record[np.uint64(cell)] = record[np.uint64(cell + stride)]
    fill(best, -math.inf)
    for place in range(size):
        scores = record[place * stride :] if kept else scratch
        if desk.taken == FRESH or not kept:
            mean, scores[draws] = model.deviations_of(event, place, first, scores[:draws]), 0.0
            for draw in range(draws):
                scores[draws] += abs(scores[draw])
                scores[draw] = mean + width * scores[draw]
        spread += scores[draws]
        for draw in range(draws):
            if scores[draw] > best[draw]:
                best[draw], winners[draw] = scores[draw], place
    # No deviation at all means that every reward so far was the same.
    fill(desk.shares[:size], 0.0 if spread > 0.0 else 1.0 / size)
    for draw in range(draws if spread > 0.0 else 0):
        desk.shares[winners[draw]] += 1.0 / draws
