"""Telling when rewards arrive sorted by their value, as when a batch has its clicks first.

A run of clicks and then a run of misses looks like a change of tastes, and is none. The sign of it is that
rewards come out of the order of their decisions, and that each error foretells the next. Where clicks come at
once and misses only after a wait, the sign is that being late foretells the error.
"""

import math

import numpy as np

from manyarm.numerics.arrays import Floats
from manyarm.numerics.jit import step

_LATEST_NUMBER, _LATEST_TIME, _LATE, _LAST_ERROR, _PRODUCT, _SQUARE, _LAST_LATE, _WITH_LATE, _ROWS = range(9)
_MEMORY = 2.0**14
_LEAST_LATE, _LEAST_CORRELATION = 0.01, 0.4
_STANDARD_ERRORS = 4.0


def new_order() -> Floats:
    return np.r_[-math.inf, -math.inf, np.zeros(_ROWS - 1)]  # type: ignore[no-any-return]


@step
def note_arrival(order: Floats, time: float, number: int, row: float) -> None:
    """A decision is placed by its time, or else by its number."""
    latest, moment = (_LATEST_NUMBER, float(number)) if math.isnan(time) else (_LATEST_TIME, time)
    late = moment < order[latest]
    order[_LAST_LATE] = late
    order[_LATE] += max(1.0 / row, 1.0 / _MEMORY) * (late - order[_LATE])
    # Now and then it starts afresh, so that one wrong stamp does not make all others late.
    order[latest] = moment if row % _MEMORY == 0.0 else max(order[latest], moment)


@step
def note_error(order: Floats, error: float, row: float) -> None:
    rate = max(1.0 / row, 1.0 / _MEMORY)
    order[_PRODUCT] += rate * (error * order[_LAST_ERROR] - order[_PRODUCT])
    order[_SQUARE] += rate * (error * error - order[_SQUARE])
    order[_WITH_LATE] += rate * (error * (order[_LAST_LATE] - order[_LATE]) - order[_WITH_LATE])
    order[_LAST_ERROR], order[_ROWS] = error, 1.0 / rate


@step
def is_sorted(order: Floats) -> bool:
    least = max(_LEAST_CORRELATION**2, _STANDARD_ERRORS**2 / max(order[_ROWS], 1.0))
    by_value = order[_WITH_LATE] ** 2 > least * order[_SQUARE] * order[_LATE] * (1.0 - order[_LATE])
    return bool(
        order[_LATE] > _LEAST_LATE and (by_value or order[_PRODUCT] > _LEAST_CORRELATION * order[_SQUARE])
    )
