"""Names for array types, and the check that an array holds usable numbers."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from manyarm.errors import LARGEST_VALUE, InputError, bad_number, shown

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Array: TypeAlias = NDArray[Any]


def floats(field: str, values: object, *dimensions: int) -> Floats:
    """`values` as a contiguous array of finite floats with one of the given numbers of dimensions."""
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO" or np.ma.is_masked(values):
            raise TypeError
        array = np.asarray(array, dtype=np.float64, order="C")
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{field} is {shown(values)}: it must be a regular array of numbers.") from None
    if array.ndim not in dimensions:
        wanted = " or ".join(f"{count}-D" for count in dimensions)
        raise InputError(f"{field} has shape {array.shape}: it must be {wanted}.")
    # One BLAS pass with no temporary clears the usual case.
    if not np.vdot(array, array) <= LARGEST_VALUE**2:
        for index in np.argwhere(~(np.abs(array) <= LARGEST_VALUE))[:1]:
            raise bad_number(f"{field}{index.tolist()}", array[tuple(index)])
    return array


def padded(array: Array, *shape: int) -> Array:
    """A copy of `array` in the leading corner of zeros of a larger shape."""
    result = np.zeros(shape, array.dtype)
    result[tuple(map(slice, array.shape))] = array
    return result


def writable(array: Array) -> Array:
    """`array` in the one layout that kernels are compiled for. A read-only one would compile them again."""
    return np.require(array, requirements=("C", "A", "W"))
