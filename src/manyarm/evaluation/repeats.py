"""Intervals from independent repeats of an experiment."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import stdtrit

from manyarm.estimators.sums import Interval
from manyarm.numerics.arrays import Floats


def over_seeds(values: Sequence[float] | Floats) -> Interval:
    """The mean and Student's 95% interval."""
    error = float(np.std(values, ddof=1)) / math.sqrt(len(values))
    return _around(float(np.mean(values)), error, len(values))


def jackknifed(statistic: Callable[[Floats], float], repeats: Floats) -> Interval:
    """As `over_seeds`, for a statistic that is not a mean. `repeats` has a row for each."""
    count = len(repeats)
    without = [statistic(np.delete(repeats, one, axis=0)) for one in range(count)]
    return _around(statistic(repeats), float(np.std(without)) * math.sqrt(count - 1), count)


def _around(value: float, error: float, count: int) -> Interval:
    margin = float(stdtrit(count - 1, 0.975)) * error
    return Interval(value, value - margin, value + margin)
