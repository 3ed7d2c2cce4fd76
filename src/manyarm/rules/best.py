"""Finding the highest score. Arms that tie share the probability."""

import math

from manyarm.numerics.arrays import Floats
from manyarm.numerics.beliefs import Beliefs
from manyarm.numerics.events import Event
from manyarm.numerics.jit import pasted
from manyarm.numerics.random import uniform

# Scores this close, relative to their size, differ by rounding alone.
TIE = 1e-12


@pasted
def score_of(model: Beliefs, event: Event, place: int, mean: float, alpha: float, bar: float) -> float:
    """mean + alpha · sd, or something less if that is certainly under `bar`."""
    if alpha == 0.0:
        return mean
    return mean + alpha * model.sd_of(event, place, (bar - mean) * (1.0 / alpha))


@pasted
def weigh_best(model: Beliefs, event: Event, shares: Floats, alpha: float, explored: float) -> None:
    """Share `explored` among all arms, and the rest among those with the highest score."""
    size = len(event.pool)
    scores = shares[:size]
    # Starting from the highest mean sets a bar that lets the model skip most deviations.
    leader, best = 0, -math.inf
    for place in range(size):
        mean = model.mean_of(event, place)
        scores[place] = mean
        leader, best = place if mean > best else leader, mean if mean > best else best
    if alpha > 0.0:
        best = score_of(model, event, leader, best, alpha, -math.inf)
        leading = best
        # Scoring the leader twice costs less than the mispredicted branch that would skip it.
        for place in range(size):
            score = score_of(model, event, place, scores[place], alpha, best - TIE * abs(best))
            scores[place], best = score, score if score > best else best
        scores[leader] = leading
    share_among_best(scores, best, explored)


@pasted
def share_among_best(scores: Floats, best: float, explored: float) -> None:
    """Turn scores into probabilities."""
    bar, size, ties = best - TIE * abs(best), len(scores), 0
    for place in range(size):
        ties += scores[place] >= bar
    low = explored / size
    high = low + (1.0 - explored) / ties
    for place in range(size):
        scores[place] = high if scores[place] >= bar else low


@pasted
def picks_best(model: Beliefs, event: Event, place: int, key: int, alpha: float) -> bool:
    """Whether `place` has the highest score and wins any tie. Stops at the first arm that beats it."""
    own_mean = model.mean_of(event, place)
    own = score_of(model, event, place, own_mean, alpha, -math.inf)
    margin = TIE * abs(own)
    ties, tried = 1, 0
    # Arms with higher means go first. The first two so often win that trying to rule them out is a waste.
    for higher in (True, False):
        for rival in range(len(event.pool)):
            mean = model.mean_of(event, rival)
            if rival == place or (mean > own_mean) != higher:
                continue
            if mean > own + margin:
                return False
            tried += 1
            score = score_of(model, event, rival, mean, alpha, own - margin if tried > 2 else -math.inf)
            if score > own + margin:
                return False
            if score >= own - margin:
                ties += 1
                if uniform(key, 0) * ties >= 1.0:
                    return False
    return True
