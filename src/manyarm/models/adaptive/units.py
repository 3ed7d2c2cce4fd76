"""The units of features and the bounds on rewards, taken from recent rows so that outliers set neither."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from manyarm.errors import ABSENT
from manyarm.models.base import Learned, zeros
from manyarm.numerics.arrays import Floats, Ints, spread_over
from manyarm.numerics.jit import kernel, loop, slow_step, step

# A feature is (value - CENTRE) · GAIN. A number whose gain is 0 has not varied yet.
CENTRE, GAIN, _SQUARE = range(3)
FARTHEST = 6.0
_TRIMMED = 0.02
_SAMPLE = 2048
# A scale follows its estimate once that is off by the first factor, and by at most the second at a time.
_SLACK, _LONGEST_STRIDE = 2.0, 64.0
# Values that spread this many times as far as their middle half hold a sentinel, such as -999.
_SUSPECT = 10.0
# A reward may lie the first so many usual steps from the median, or the second if three have come near it.
_USUAL_STEPS, _RARE_STEPS = 30.0, 1000.0
_NEAR = 4.0


class Units(NamedTuple):
    table: Floats  # features x 3
    # -1 for an indicator, which is taken as it is. For a number, its flag, or 0 if it has none.
    flags: Ints
    missing: Ints  # whether that flag marks the rows without a value, and not those with one


def start_units(name: str, width: int, numbers: Sequence[tuple[int, int, bool]]) -> Learned:
    roles = np.array([[-1] * width, [0] * width], np.int64)
    for feature, flag, missing in numbers:
        roles[:, feature] = flag, missing
    return {f"shared_{name}_units": zeros(width, 3), f"shared_{name}_roles_cache": roles}


def bind_units(name: str, learned: Learned) -> Units:
    return Units(learned[f"shared_{name}_units"], *learned[f"shared_{name}_roles_cache"])


@kernel
def normalise(units: Units, raw: Floats, out: Floats) -> None:
    out[0] = 1.0
    for i in range(1, len(out)):
        value = raw[i]
        if units.flags[i] >= 0:
            value = min(max((value - units.table[i, CENTRE]) * units.table[i, GAIN], -FARTHEST), FARTHEST)
        out[i] = 0.0 if raw[i] == ABSENT else value


@loop
def normalise_rows(units: Units, raw: Floats, out: Floats) -> None:
    for row in range(len(raw)):
        normalise(units, raw[row], out[row])


@slow_step
def in_raw_units(units: Units, means: Floats, variances: Floats) -> None:
    """Restate weights for raw values, with 0 for a missing one. Covariances are taken as 0."""
    for i in range(1, len(means)):
        flag, centre, gain = units.flags[i], units.table[i, CENTRE], units.table[i, GAIN]
        if flag >= 0:
            means[i] *= gain
            variances[i] *= gain * gain
            anchor = 0 if units.missing[i] else flag
            means[anchor] -= centre * means[i]
            variances[anchor] += centre * centre * variances[i]
            if units.missing[i]:
                means[flag] += centre * means[i]
                variances[flag] += centre * centre * variances[i]


def measure_units(units: Units, rows: Floats, distinct: bool, share: float) -> Floats:
    """Update the units from `rows`, which count for `share` of all that was seen.

    Unless that is all, centres stay where they are. Returns the factor by which each feature has grown.
    With `distinct`, each value counts once, so that a favourite item does not set the scale.
    """
    factors, numbers = np.ones(len(units.flags)), np.flatnonzero(units.flags >= 0)
    columns = np.sort(np.ascontiguousarray(rows.T[numbers]))
    _measure(units.table, numbers, columns, distinct, float(share), np.empty(len(rows)), factors)
    return factors


def sampled(rows: int) -> Ints:
    return spread_over(rows, _SAMPLE)


@kernel
def _measure(
    table: Floats, numbers: Ints, columns: Floats, distinct: bool, share: float, room: Floats, factors: Floats
) -> None:
    for rank in range(len(numbers)):
        unit, values = table[numbers[rank]], columns[rank]
        while len(values) and values[0] == ABSENT:
            values = values[1:]
        centre, scale = _location(values, distinct, room) if len(values) else (0.0, 0.0)
        if share == 1.0 or not unit[GAIN]:
            unit[CENTRE], unit[GAIN], unit[_SQUARE] = centre, 1.0 / scale if scale else 0.0, scale * scale
        elif scale or centre:
            unit[_SQUARE] += share * (scale**2 + (centre - unit[CENTRE]) ** 2 - unit[_SQUARE])
            factor = 1.0 / (unit[GAIN] * np.sqrt(unit[_SQUARE]))
            if not 1.0 / _SLACK < factor < _SLACK:
                factors[numbers[rank]] = min(max(factor, 1.0 / _LONGEST_STRIDE), _LONGEST_STRIDE)
                unit[GAIN] *= factors[numbers[rank]]


@step
def _location(values: Floats, distinct: bool, room: Floats) -> tuple[float, float]:
    """The centre and scale of sorted values, which it spoils.

    Two values are a flag in disguise, so they become 0 and ±1.
    """
    room[0], count, closest = values[0], 1, math.inf
    for i in range(1, len(values)):
        if values[i] != values[i - 1]:
            room[count], count, closest = values[i], count + 1, min(closest, values[i] - values[i - 1])
    levels = room[:count]
    median = (values[len(values) // 2] + values[(len(values) - 1) // 2]) / 2.0
    centre, scale = median, levels[-1] - levels[0]
    if count > 2:
        usual = levels if distinct else values
        centre, scale = _moments(usual, True)
        low, high = usual[len(usual) // 4], usual[-1 - len(usual) // 4]
        if scale > _SUSPECT * (high - low) > 0.0:
            while low - usual[0] >= _SUSPECT * (high - low):
                usual = usual[1:]
            while usual[-1] - high >= _SUSPECT * (high - low):
                usual = usual[:-1]
            centre, scale = _moments(usual, False)
        if usual[0] == usual[-1]:
            centre, scale = median, _moments(levels, True)[1] or closest
    return centre, scale if scale > max(1e-13 * abs(centre), 1e-100) else 0.0


@kernel
def _moments(values: Floats, trims: bool) -> tuple[float, float]:
    """The mean and deviation of sorted values, with their ends first drawn in, in place."""
    cut = int(_TRIMMED * len(values)) + (len(values) > 4) if trims else 0
    for i in range(cut):
        values[i], values[-1 - i] = values[cut], values[-1 - cut]
    mean = square = 0.0
    for i in range(len(values)):
        mean += values[i] - values[0]
    mean = values[0] + mean / len(values)
    for i in range(len(values)):
        square += (values[i] - mean) ** 2
    return mean, math.sqrt(square / len(values))


def reward_reach(rewards: Floats, median: float) -> float:
    """How far from `median` a reward may count. It is 0 if all were the same."""
    steps = np.sort(np.abs(rewards[rewards != median] - median))
    if not len(steps):
        return 0.0
    usual, third, tenth = steps[(len(steps) - 1) // 2], steps[-3:][0], steps[-10:][0]
    return float(max(_USUAL_STEPS * usual, min(_NEAR * third, _RARE_STEPS * usual), _NEAR * tenth))
