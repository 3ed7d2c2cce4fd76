"""Lists for a rule that plays the highest mean or else any arm. The pool is scored once for all slots."""

import math

from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.beliefs import Beliefs
from manyarm.numerics.events import Event
from manyarm.numerics.jit import pasted, slow_step, step
from manyarm.numerics.random import derive, uniform
from manyarm.rules.base import Desk
from manyarm.rules.best import TIE

_TAKEN = -math.inf


@pasted
def score_pool(model: Beliefs, event: Event, desk: Desk, wanted: int) -> None:
    """Leave the means in the desk's `shares`, and the places of the `wanted` highest in its `spots`."""
    means, bar = desk.shares[: len(event.pool)], -math.inf
    for place in range(len(means)):
        mean = means[place] = model.mean_of(event, place)
        if mean > bar or place < wanted:
            bar = _admit(means, desk.spots[: min(place + 1, wanted)], place)


@slow_step
def _admit(means: Floats, leaders: Ints, place: int) -> float:
    """Put a place among the leaders instead of the last, and return the mean of the one that is last now."""
    rank = len(leaders) - 1
    while rank and means[leaders[rank - 1]] < means[place]:
        leaders[rank], rank = leaders[rank - 1], rank - 1
    leaders[rank] = place
    return means[leaders[-1]]  # type: ignore[no-any-return]


@slow_step
def draw_slots(
    means: Floats, leaders: Ints, blind: float, key: int, places: Ints, propensities: Floats
) -> None:
    """`leaders` must be one more than the slots, or else all places."""
    # Past the leaders, no mean is higher than this.
    rest = means[leaders[-1]] if len(leaders) < len(means) else _TAKEN
    for slot in range(len(places)):
        while means[leaders[0]] == _TAKEN:
            leaders = leaders[1:]
        bar, draws = means[leaders[0]] - TIE * abs(means[leaders[0]]), derive(key, slot)
        ties = _count(means, bar) if rest >= bar else _count_leaders(means, leaders, bar)
        if uniform(draws, 0) < blind:
            place, attempt = int(uniform(draws, 1) * len(means)), 2
            while means[place] == _TAKEN:
                place, attempt = int(uniform(draws, attempt) * len(means)), attempt + 1
        else:
            place = _tied(means, leaders, rest >= bar, bar, int(uniform(draws, 1) * ties))
        leading = (1.0 - blind) / ties if means[place] >= bar else 0.0
        places[slot], propensities[slot] = place, min(blind / (len(means) - slot) + leading, 1.0)
        means[place] = _TAKEN


@step
def _count(means: Floats, bar: float) -> int:
    count = 0
    for place in range(len(means)):
        count += means[place] >= bar
    return count


@step
def _count_leaders(means: Floats, leaders: Ints, bar: float) -> int:
    count = 0
    for place in leaders:
        count += means[place] >= bar
    return count


@step
def _tied(means: Floats, leaders: Ints, among_all: bool, bar: float, number: int) -> int:
    """The place of the tied arm with this number."""
    place = 0
    for turn in range(len(means) if among_all else len(leaders)):
        place = turn if among_all else leaders[turn]
        number -= means[place] >= bar
        if number < 0:
            break
    return place
