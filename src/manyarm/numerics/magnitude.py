"""The largest size in an array, in one pass with no temporary. NaN counts as larger than any number."""

import numpy as np
from numpy.typing import NDArray

from manyarm.numerics.jit import kernel, loop
from manyarm.numerics.threads import in_parallel

_SHORT = 100_000


@kernel
def largest_of(values: NDArray[np.float64]) -> float:
    # Magnitudes order as their bit patterns do, and an integer maximum vectorises.
    bits = 0
    for i in range(len(values)):
        bits = max(bits, np.float64(values[i]).view(np.int64) & 0x7FFFFFFFFFFFFFFF)  # type: ignore[assignment]
    return np.int64(bits).view(np.float64)


@loop
def _largest_of_many(values: NDArray[np.float64]) -> float:
    return largest_of(values)


def magnitude(array: NDArray[np.float64]) -> float:
    values = array.ravel()
    if len(values) < _SHORT:
        return largest_of(values)
    parts = in_parallel(
        lambda start, stop: _largest_of_many(values[start:stop]), len(values), 2 * len(values)
    )
    return float(np.max(parts))
