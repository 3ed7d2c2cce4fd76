"""Symmetric matrices stored as their lower triangle, row by row.

x'Px is then one dot product, symmetry cannot drift, and a new feature only appends to the end.
Loops run over slices from zero: an offset index might be negative, which stops Numba from vectorising.
"""

import functools
import math

import numpy as np

from manyarm.numerics.arrays import Array, Floats, Ints
from manyarm.numerics.jit import kernel, pasted, step

# A vector is sparse if fewer than one in so many of its entries are non-zero.
SPARSE = 4
# A narrower matrix is multiplied as fast as its vector's zeros are counted.
_SPARSE_FROM_WIDTH = 32


@step
def packed_size(width: int) -> int:
    return width * (width + 1) // 2


@step
def packed_place(i: int, j: int) -> int:
    return packed_size(max(i, j)) + min(i, j)


@pasted
def packed_row(matrix: Array, row: int) -> Array:
    start = packed_size(row)
    return matrix[start : start + row + 1]


def diagonal_places(width: int) -> Ints:
    return np.cumsum(np.arange(1, width + 1)) - 1


def pack(matrices: Floats) -> Floats:
    width = matrices.shape[-1]
    return np.take(np.reshape(matrices, (len(matrices), width * width)), _places(width)[0], axis=1)


def unpack(packed: Floats, width: int) -> Floats:
    return np.take(packed, _places(width)[1], axis=1)


@functools.lru_cache(4)
def _places(width: int) -> tuple[Ints, Ints]:
    """Where each packed entry lies in a full matrix, and where each full one lies in a packed one."""
    rows, columns = np.indices((width, width))
    high = np.maximum(rows, columns)
    return np.flatnonzero(rows >= columns), high * (high + 1) // 2 + np.minimum(rows, columns)


@kernel
def dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@kernel
def add_scaled(target: Floats, scale: float, source: Floats) -> None:
    for i in range(len(source)):
        target[i] += scale * source[i]


@kernel
def rescale(target: Floats, factor: float) -> None:
    for i in range(len(target)):
        target[i] *= factor


@step
def fill(target: Array, value: float) -> None:
    for i in range(len(target)):
        target[i] = value


@step
def is_mostly_zero(x: Floats) -> bool:
    count = 0
    for i in range(len(x)):
        count += x[i] != 0.0
    return SPARSE * count < len(x)


@kernel
def outer(x: Floats, out: Array) -> None:
    """The vector whose dot product with a packed P is x'Px."""
    start = np.uint64(0)
    for i in range(len(x)):
        twice = 2.0 * x[i]
        for j in range(i):
            out[start + np.uint64(j)] = twice * x[j]
        out[start + np.uint64(i)] = x[i] * x[i]
        start += np.uint64(i + 1)


@kernel
def sparse_outer(x: Floats, nonzeros: Ints, places: Ints, out: Floats) -> int:
    """Write the non-zero entries of `outer`, and their places. Returns how many. `nonzeros` is scratch."""
    found = count = 0
    for i in range(len(x)):
        if x[i] == 0.0:
            continue
        nonzeros[found] = i
        found += 1
        for j in nonzeros[:found]:
            places[count], out[count] = packed_size(i) + j, (1.0 if i == j else 2.0) * x[i] * x[j]
            count += 1
    return count


@kernel
def sparse_dot(matrix: Floats, places: Ints, values: Floats) -> float:
    total = 0.0
    for i in range(len(places)):
        total += matrix[np.uint64(places[i])] * values[i]
    return total


@kernel
def multiply(matrix: Floats, x: Floats, out: Floats) -> None:
    """out = Px."""
    if len(x) >= _SPARSE_FROM_WIDTH and is_mostly_zero(x):
        fill(out[: len(x)], 0.0)
        for i in range(len(x)):
            if x[i] != 0.0:
                add_scaled(out, x[i], packed_row(matrix, i))
                for j in range(i + 1, len(x)):
                    out[np.uint64(j)] += x[i] * matrix[np.uint64(packed_size(j) + i)]
        return
    for i in range(len(x)):
        row = packed_row(matrix, i)
        along = x[i]
        total = row[i] * along
        for j in range(i):
            total += row[j] * x[j]
            out[j] += row[j] * along
        out[i] = total


@kernel
def quadratic(matrix: Floats, x: Floats) -> float:
    """x'Px, for an x that meets only this P. Four rows at a time share each load of x."""
    whole, total = len(x) // 4 * 4, 0.0
    for i in range(0, whole, 4):
        rows = (
            packed_row(matrix, i),
            packed_row(matrix, i + 1),
            packed_row(matrix, i + 2),
            packed_row(matrix, i + 3),
        )
        a, b, c, d = x[i], x[i + 1], x[i + 2], x[i + 3]
        across = 0.0
        for j in range(i):
            across += x[j] * (a * rows[0][j] + b * rows[1][j] + c * rows[2][j] + d * rows[3][j])
        across += a * (b * rows[1][i] + c * rows[2][i] + d * rows[3][i])
        across += b * (c * rows[2][i + 1] + d * rows[3][i + 1]) + c * d * rows[3][i + 2]
        total += 2.0 * across + a * a * rows[0][i] + b * b * rows[1][i + 1]
        total += c * c * rows[2][i + 2] + d * d * rows[3][i + 3]
    return total + quadratic_from(matrix, x, whole)


@step
def quadratic_from(matrix: Floats, x: Floats, first: int) -> float:
    """What the rows from `first` on add to x'Px."""
    total = 0.0
    for i in range(first, len(x)):
        row = packed_row(matrix, i)
        total += x[i] * (2.0 * dot(row, x) - row[i] * x[i])
    return total


@kernel
def add_outer(matrix: Floats, scale: float, vector: Floats) -> None:
    """P += scale · vv'."""
    for i in range(len(vector)):
        if vector[i] != 0.0:
            add_scaled(packed_row(matrix, i), scale * vector[i], vector[: i + 1])


@kernel
def project(matrix: Floats, x: Floats, out: Floats, lower_triangular: bool) -> None:
    """out = Mx for a full matrix. Four rows at a time share each load of x."""
    whole = len(matrix) // 4 * 4
    for i in range(0, whole, 4):
        rows = matrix[i], matrix[i + 1], matrix[i + 2], matrix[i + 3]
        first = second = third = fourth = 0.0
        for j in range(i + 4 if lower_triangular else len(x)):
            first += rows[0][j] * x[j]
            second += rows[1][j] * x[j]
            third += rows[2][j] * x[j]
            fourth += rows[3][j] * x[j]
        out[i], out[i + 1], out[i + 2], out[i + 3] = first, second, third, fourth
    for i in range(whole, len(matrix)):
        out[i] = dot(matrix[i], x)


@kernel
def highest(values: Floats) -> float:
    best = -math.inf
    for i in range(len(values)):
        if values[i] > best:
            best = values[i]
    return best
