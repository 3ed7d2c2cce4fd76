"""Lists for a guard around UCB. The pool is scored once, and not again for each slot."""

import math
import sys

from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.beliefs import Beliefs
from manyarm.numerics.events import Event
from manyarm.numerics.jit import pasted, slow_step, step
from manyarm.numerics.leaders import admit
from manyarm.numerics.random import derive, uniform
from manyarm.rules.best import TIE, score_of

_TAKEN, _LOWEST = -math.inf, -sys.float_info.max


@pasted
def score_twice(model: Beliefs, event: Event, alpha: float, means: Floats, bounds: Floats) -> None:
    for place in range(len(means)):
        mean = means[place] = model.mean_of(event, place)
        bounds[place] = score_of(model, event, place, mean, alpha, -math.inf)


@slow_step
def draw_mixed(
    means: Floats,
    bounds: Floats,
    by_mean: Ints,
    by_bound: Ints,
    bold: float,
    blind: float,
    key: int,
    places: Ints,
    propensities: Floats,
) -> None:
    """Each slot has any arm with the chance `blind`, the highest bound with `bold`, or the highest mean.

    `by_mean` and `by_bound` are scratch, as long as the list.
    """
    _find_leaders(means, by_mean)
    _find_leaders(bounds, by_bound)
    for slot in range(len(places)):
        mean_bar, mean_ties = _top(means, by_mean)
        bound_bar, bound_ties = _top(bounds, by_bound)
        draws, left = derive(key, slot), len(means) - slot
        kind, which = uniform(draws, 0), uniform(draws, 1)
        if kind < blind:
            place = _reaching(means, _LOWEST, int(which * left))
        elif kind < blind + bold:
            place = _reaching(bounds, bound_bar, int(which * bound_ties))
        else:
            place = _reaching(means, mean_bar, int(which * mean_ties))
        share = blind / left + bold * (bounds[place] >= bound_bar) / bound_ties
        share += (1.0 - blind - bold) * (means[place] >= mean_bar) / mean_ties
        places[slot], propensities[slot] = place, min(share, 1.0)
        means[place] = bounds[place] = _TAKEN


@slow_step
def _find_leaders(scores: Floats, leaders: Ints) -> None:
    least = -math.inf
    for place in range(len(scores)):
        if scores[place] > least or place < len(leaders):
            least = admit(scores, leaders[: place + 1], place)


@step
def _top(scores: Floats, leaders: Ints) -> tuple[float, int]:
    """The least score that ties with the highest one left, and how many do."""
    best, ties = _TAKEN, 0
    for place in leaders:
        best = max(best, scores[place])
    bar = best - TIE * abs(best)
    for place in range(len(scores)):
        ties += scores[place] >= bar
    return bar, ties


@slow_step
def _reaching(scores: Floats, bar: float, number: int) -> int:
    """The place with this number among those that reach the bar."""
    for place in range(len(scores)):
        if scores[place] >= bar:
            if number == 0:
                return place
            number -= 1
    return 0
