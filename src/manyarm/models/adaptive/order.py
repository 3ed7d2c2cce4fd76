"""Telling when rewards arrive sorted by their value, as when a batch has its clicks first.

A run of clicks and then a run of misses looks like a change of tastes, and is none. The sign of it is that
rewards come out of the order of their decisions, and that each error foretells the next.
"""

import math

import numpy as np

from manyarm.numerics.arrays import Floats
from manyarm.numerics.jit import step

_LATEST_NUMBER, _LATEST_TIME, _LATE, _LAST_ERROR, _PRODUCT, _SQUARE = range(6)
_MEMORY = 2.0**14
_LEAST_LATE, _LEAST_CORRELATION = 0.01, 0.4


def new_order() -> Floats:
    return np.array([-math.inf, -math.inf, 0.0, 0.0, 0.0, 0.0])


@step
def note_arrival(order: Floats, time: float, number: int, row: float) -> None:
    """A decision is placed by its time, or else by its number."""
    latest, moment = (_LATEST_NUMBER, float(number)) if math.isnan(time) else (_LATEST_TIME, time)
    late = moment < order[latest]
    order[_LATE] += max(1.0 / row, 1.0 / _MEMORY) * (late - order[_LATE])
    # Now and then it starts afresh, so that one wrong stamp does not make all others late.
    order[latest] = moment if row % _MEMORY == 0.0 else max(order[latest], moment)


@step
def note_error(order: Floats, error: float, row: float) -> None:
    rate = max(1.0 / row, 1.0 / _MEMORY)
    order[_PRODUCT] += rate * (error * order[_LAST_ERROR] - order[_PRODUCT])
    order[_SQUARE] += rate * (error * error - order[_SQUARE])
    order[_LAST_ERROR] = error


@step
def is_sorted(order: Floats) -> bool:
    return bool(order[_LATE] > _LEAST_LATE and order[_PRODUCT] > _LEAST_CORRELATION * order[_SQUARE])
