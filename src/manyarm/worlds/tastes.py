"""Ways for tastes to move. Each gives every weight a path with mean 0 and deviation 1, at any moment."""

import math
from collections.abc import Callable

import numpy as np

from manyarm.numerics.arrays import Floats

# From moments, in weeks, to moments x arms x features.
Path = Callable[[Floats], Floats]

# The weeks over which a wandering weight's correlation with its past falls to 1/e.
_MEMORY = 2.0
_KNOTS_A_WEEK = 64


def still(random: np.random.Generator, shape: tuple[int, int], weeks: float) -> Path:
    tastes = random.standard_normal(shape)
    return lambda at: np.broadcast_to(tastes, (len(at), *shape))


def wandering(random: np.random.Generator, shape: tuple[int, int], weeks: float) -> Path:
    """A random walk that is drawn back to 0, in straight lines between knots."""
    knots = random.standard_normal((int(weeks * _KNOTS_A_WEEK) + 2, *shape))
    kept = math.exp(-1 / (_MEMORY * _KNOTS_A_WEEK))
    for knot in range(1, len(knots)):
        knots[knot] = kept * knots[knot - 1] + math.sqrt(1 - kept**2) * knots[knot]

    def path(at: Floats) -> Floats:
        before, past = np.divmod(at * _KNOTS_A_WEEK, 1)
        first, second = knots[before.astype(np.int64)], knots[before.astype(np.int64) + 1]
        between: Floats = first + past[:, None, None] * (second - first)
        return between

    return path


def jumping(random: np.random.Generator, shape: tuple[int, int], weeks: float) -> Path:
    """Each arm's weights are drawn afresh at moments of its own, once a week on average."""
    jumps = [np.sort(random.uniform(0.0, weeks, count)) for count in random.poisson(weeks, shape[0])]
    arms = [(moments, random.standard_normal((len(moments) + 1, shape[1]))) for moments in jumps]
    return lambda at: np.stack([tastes[np.searchsorted(moments, at)] for moments, tastes in arms], axis=1)


def seasonal(random: np.random.Generator, shape: tuple[int, int], weeks: float) -> Path:
    """A weekly wave, whose height and phase differ from weight to weight."""
    cosine, sine = random.standard_normal((2, *shape))

    def path(at: Floats) -> Floats:
        angles = 2 * np.pi * at[:, None, None]
        wave: Floats = cosine * np.cos(angles) + sine * np.sin(angles)
        return wave

    return path


KINDS = {kind.__name__: kind for kind in (still, wandering, jumping, seasonal)}
