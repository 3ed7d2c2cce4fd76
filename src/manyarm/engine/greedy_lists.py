"""Lists for a rule that plays the highest score or else any arm. The pool is scored once, or not at all."""

import math

from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.beliefs import Beliefs
from manyarm.numerics.events import Event
from manyarm.numerics.jit import pasted, slow_step, step
from manyarm.numerics.leaders import admit
from manyarm.numerics.random import derive, uniform
from manyarm.rules.best import TIE, score_of

_TAKEN = -math.inf


@pasted
def score_pool(model: Beliefs, event: Event, alpha: float, means: Floats, leaders: Ints) -> bool:
    """Fill `leaders` in order of mean + alpha · sd, highest first. Returns whether all `means` are set."""
    whole = True
    if alpha == 0.0 and model.leaders_of(event, leaders):
        for rank in range(len(leaders)):
            means[leaders[rank]] = model.mean_of(event, leaders[rank])
            admit(means, leaders[: rank + 1], leaders[rank])
        whole = means[leaders[-1]] >= _bar(means[leaders[-2]])
    least = -math.inf
    for place in range(len(means) if whole else 0):
        bar = _bar(least) if place >= len(leaders) else -math.inf
        mean = means[place] = score_of(model, event, place, model.mean_of(event, place), alpha, bar)
        if mean > least or place < len(leaders):
            least = admit(means, leaders[: place + 1], place)
    return whole


@slow_step
def draw_slots(
    means: Floats, whole: bool, leaders: Ints, blind: float, key: int, places: Ints, propensities: Floats
) -> None:
    """`leaders` must be one more than the slots, or else all places. Only a `whole` pool ties past them."""
    # Past the leaders, no mean is higher than this.
    rest = means[leaders[-1]] if len(leaders) < len(means) else _TAKEN
    for slot in range(len(places)):
        while means[leaders[0]] == _TAKEN:
            leaders = leaders[1:]
        bar, draws = _bar(means[leaders[0]]), derive(key, slot)
        ties = _count(means, bar) if rest >= bar else _count_leaders(means, leaders, bar)
        if uniform(draws, 0) < blind:
            place, attempt = int(uniform(draws, 1) * len(means)), 2
            while means[place] == _TAKEN if whole else _has(places[:slot], place):
                place, attempt = int(uniform(draws, attempt) * len(means)), attempt + 1
        else:
            place = _tied(means, leaders, rest >= bar, bar, int(uniform(draws, 1) * ties))
        leading = (1.0 - blind) / ties if (whole or _has(leaders, place)) and means[place] >= bar else 0.0
        places[slot], propensities[slot] = place, min(blind / (len(means) - slot) + leading, 1.0)
        means[place] = _TAKEN


@step
def _bar(mean: float) -> float:
    return mean - TIE * abs(mean)


@step
def _has(places: Ints, place: int) -> bool:
    count = 0
    for other in places:
        count += other == place
    return count > 0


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
