"""Running estimates of each number's centre and spread.

The scaling in use follows the estimates only when they have moved far, as each move restates the model.
"""

import math
from typing import NamedTuple

import numpy as np

from manyarm.errors import ABSENT
from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.jit import kernel, step

# A feature's role. MISSING and PRESENT are flags that speak of the NUMBER that is their partner.
PLAIN, NUMBER, MISSING, PRESENT, UNSCALED = range(5)
# The scaling in use is (value - CENTRE) · GAIN. The others are Welford's running sums.
CENTRE, GAIN, COUNT, MEAN, SQUARES = range(5)
# Values are clipped this many deviations out, so that one typo cannot flatten a column.
FARTHEST = 20.0
_SETTLED = 30.0
# Among so many features some estimate is always stale, so all move together, and only at these rows.
_MANY, _EARLY_ROWS, _LONGEST_WAIT = 256, (2.0, 8.0, 64.0, 256.0), 1024.0


class Scaling(NamedTuple):
    roles: Ints
    partners: Ints
    stats: Floats  # features x 5


@kernel
def observe(scaling: Scaling, raw: Floats) -> bool:
    """Count these rows, in which NaN is a missing number. Returns whether the scaling in use has moved."""
    moved, together = False, len(scaling.roles) > _MANY
    for row in range(len(raw)):
        for i in range(len(scaling.roles)):
            value = raw[row, i]
            if scaling.roles[i] != NUMBER or math.isnan(value):
                continue
            stats = scaling.stats[i]
            if stats[COUNT] == 0.0:
                stats[CENTRE] = value
            change = value - stats[MEAN]
            if stats[COUNT] >= _SETTLED and abs(change) * stats[GAIN] > FARTHEST:
                change = math.copysign(FARTHEST / stats[GAIN], change)
            stats[COUNT] += 1.0
            share = 1.0 / stats[COUNT]
            stats[MEAN] += change * share
            stats[SQUARES] += change * change * (1.0 - share)
            if not together and _is_stale(stats):
                _follow(stats)
                moved = True
        if together:
            moved |= _follow_together(scaling.stats)
    return moved


@step
def _follow_together(table: Floats) -> bool:
    """The intercept's count is that of the rows."""
    rows, stale = table[0, COUNT] + 1.0, False
    table[0, COUNT] = rows
    for i in range(len(table) if rows in _EARLY_ROWS or rows % _LONGEST_WAIT == 0.0 else 0):
        stale |= _is_stale(table[i])
    for i in range(len(table) if stale else 0):
        if table[i, GAIN] or _is_stale(table[i]):
            _follow(table[i])
    return stale


@step
def _is_stale(stats: Floats) -> bool:
    variance = stats[SQUARES] * (1.0 / max(stats[COUNT], 1.0))
    if stats[GAIN] == 0.0:
        return bool(variance > max((1e-13 * stats[MEAN]) ** 2, 1e-200))
    shift = (stats[MEAN] - stats[CENTRE]) * stats[GAIN]
    return bool(abs(shift) > 0.5 or not 0.25 <= variance * stats[GAIN] ** 2 <= 4.0)


@step
def _follow(stats: Floats) -> None:
    stats[CENTRE], stats[GAIN] = stats[MEAN], 1.0 / math.sqrt(stats[SQUARES] * (1.0 / stats[COUNT]))


def include(stats: Floats, after: Floats, before: Floats) -> None:
    """Count, for one number, the rows that took some other running sums from `before` to `after`."""
    if not (count := after[COUNT] - before[COUNT]):
        return
    gap = (after[MEAN] - before[MEAN]) * (after[COUNT] / count)
    squares = max(after[SQUARES] - before[SQUARES] - gap * gap * before[COUNT] * count / after[COUNT], 0.0)
    if not stats[COUNT]:
        stats[CENTRE] = before[MEAN] + gap
    change, share = before[MEAN] - stats[MEAN] + gap, count / (stats[COUNT] + count)
    stats[SQUARES] += squares + change * change * stats[COUNT] * share
    stats[MEAN] += change * share
    stats[COUNT] += count
    if _is_stale(stats):
        _follow(stats)


@kernel
def rows_before_move(scaling: Scaling, raw: Floats) -> int:
    """How many rows can be counted with the scaling in use left as it is. It spoils the stats."""
    for row in range(len(raw)):
        if observe(scaling, raw[row : row + 1]):
            return row
    return len(raw)


@kernel
def scale(scaling: Scaling, raw: Floats, out: Floats) -> None:
    for row in range(len(raw)):
        for i in range(len(scaling.roles)):
            role, value = scaling.roles[i], raw[row, i]
            if role == NUMBER:
                scaled = (value - scaling.stats[i, CENTRE]) * scaling.stats[i, GAIN]
                value = 0.0 if math.isnan(value) else min(max(scaled, -FARTHEST), FARTHEST)
            elif role == UNSCALED:
                value = ABSENT if math.isnan(value) else value
            elif role != PLAIN:
                value = 1.0 if math.isnan(raw[row, scaling.partners[i]]) == (role == MISSING) else 0.0
            out[row, i] = value


def restatement(scaling: Scaling, before: Floats) -> Floats | None:
    """The matrix that takes vectors scaled by the stats `before` to those scaled as now; None if equal."""
    moved = np.flatnonzero((before[:, COUNT] > 0) & (before[:, :2] != scaling.stats[:, :2]).any(axis=1))
    if not len(moved):
        return None
    matrix = np.eye(len(scaling.roles))
    for i in moved:
        (old_centre, old_gain), (centre, gain) = before[i, :2], scaling.stats[i, :2]
        if old_gain:
            matrix[i, i] = gain / old_gain
        # The shift applies only to the rows that had a value.
        shift, flag = (old_centre - centre) * gain, scaling.partners[i]
        if scaling.roles[flag] == PRESENT:
            matrix[i, flag] = shift
        else:
            matrix[i, 0] = shift
            if scaling.roles[flag] == MISSING:
                matrix[i, flag] = -shift
    return matrix
