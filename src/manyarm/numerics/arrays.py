"""Names for array types, and the check that an array holds usable numbers."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from manyarm.errors import LARGEST_VALUE, InputError, bad_number, shown
from manyarm.numerics.magnitude import magnitude

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Array = NDArray[Any]

_LINE = 64


def floats(field: str, values: object, *dimensions: int) -> Floats:
    """`values` as a contiguous array of finite floats with one of the given numbers of dimensions."""
    try:
        array = np.asarray(values)
        kind = array.dtype.kind
        if kind not in "biufO" or (array is not values and np.ma.is_masked(values)):
            raise TypeError
        if kind == "O" and any(isinstance(entry, str | bytes) for entry in array.flat):
            raise TypeError
        array = np.asarray(array, dtype=np.float64, order="C")
    except TypeError, ValueError, OverflowError:
        raise InputError(f"{field} is {shown(values)}: it must be a regular array of numbers.") from None
    if array.ndim not in dimensions:
        wanted = " or ".join(f"{count}-D" for count in dimensions)
        raise InputError(f"{field} has shape {array.shape}: it must be {wanted}.")
    if (index := first_beyond(array, LARGEST_VALUE)) is not None:
        raise bad_number(f"{field}{index or ''}", array[tuple(index)])
    return array


def first_beyond(array: Floats, largest: float) -> list[int] | None:
    """The index of the first entry that is NaN or larger in size than `largest`."""
    if magnitude(array) <= largest:
        return None
    beyond = np.argwhere(~(np.abs(array) <= largest))
    return beyond[0].tolist() if len(beyond) else None


def aligned_zeros(size: int, dtype: DTypeLike) -> Array:
    """Zeros that start on a cache line, so that no vector load from them straddles two."""
    length = size * np.dtype(dtype).itemsize
    room = np.zeros(length + _LINE, np.uint8)
    start = -room.ctypes.data % _LINE
    return room[start : start + length].view(dtype)


def padded(array: Array, *shape: int) -> Array:
    """A copy of `array` in the leading corner of zeros of a larger shape."""
    result = np.zeros(shape, array.dtype)
    result[tuple(map(slice, array.shape))] = array
    return result


def writable(array: Array) -> Array:
    """`array` in the one layout that kernels are compiled for. A read-only one would compile them again."""
    return np.require(array, requirements=("C", "A", "W"))


def spread_over(rows: int, most: int) -> Ints:
    """At most so many row numbers, at uneven steps that no cycle in the data can fall in with."""
    if rows <= most:
        return np.arange(rows)
    taken = np.sort((np.arange(most) * 0.6180339887498949 % 1.0 * rows).astype(np.int64))
    return taken[np.diff(taken, prepend=-1) > 0]


def joined_ranges(starts: Ints, lengths: Ints) -> Ints:
    """The numbers of each range, one range after another."""
    return np.arange(lengths.sum()) + np.repeat(starts - np.cumsum(lengths) + lengths, lengths)  # type: ignore[no-any-return]
