"""Proving that x'Px is small without reading P.

With many arms a round is bound by memory. So each P is also kept as cI plus two planes of bytes, the second
refining the first, along with bounds on what rounding lost. A sketch only ever rules an arm out.
"""

import math

import numpy as np

from manyarm.numerics.arrays import Array, Floats
from manyarm.numerics.instructions import LANES, paired_dot
from manyarm.numerics.jit import kernel, step
from manyarm.numerics.magnitude import largest_of
from manyarm.numerics.packed import packed_size

# An arm's bounds: c and a ceiling on P's eigenvalues, then STEP, LOST and MASS for each plane.
CENTRE, CEILING, STEP, LOST, MASS = range(5)
PLANE_STRIDE = 3
BOUNDS = 8
# Covers floating-point error in the bounds themselves.
MARGIN = 1.0 + 1e-9


@kernel
def sketch(matrix: Floats, width: int, rest: Floats, upper: Array, lower: Array, bounds: Floats) -> None:
    """Write the planes and bounds of a packed matrix. `rest` is scratch."""
    trace = 0.0
    for i in range(width):
        trace += matrix[packed_size(i + 1) - 1]
    for i in range(len(matrix)):
        rest[i] = matrix[i]
    for i in range(width):
        rest[packed_size(i + 1) - 1] -= trace / width
    bounds[CENTRE] = trace / width
    bounds[CEILING] = trace / width + _frobenius(rest, width)
    if len(upper):
        step_size = largest_of(rest) / 127.0
        _peel(rest, width, step_size, upper, bounds)
        _peel(rest, width, step_size / 254.0, lower, bounds[PLANE_STRIDE:])


@step
def drop_planes(bounds: Floats) -> None:
    bounds[LOST] = bounds[PLANE_STRIDE + LOST] = math.inf


@kernel
def _peel(rest: Floats, width: int, step_size: float, plane: Array, bounds: Floats) -> None:
    per_step = 1.0 / step_size if step_size > 1e-300 else 0.0
    mass = 0.0
    for i in range(len(rest)):
        level = np.rint(rest[i] * per_step)
        plane[i] = np.int32(level)
        rest[i] -= level * step_size
        mass += abs(level)
    bounds[STEP] = step_size
    bounds[LOST] = _frobenius(rest, width)
    bounds[MASS] = mass


@kernel
def _frobenius(matrix: Floats, width: int) -> float:
    total = 0.0
    for i in range(len(matrix)):
        total += 2.0 * matrix[i] * matrix[i]
    for i in range(width):
        total -= matrix[packed_size(i + 1) - 1] ** 2
    return math.sqrt(total)


@kernel
def coarsen(x: Floats, outer: Floats, out: Array) -> float:
    """Round the outer product of x to 16 bits, such that `byte_dot` cannot overflow. Returns the step."""
    mass = 0.0
    for i in range(len(x)):
        mass += abs(x[i])
    step_size = max(2.0 * largest_of(x) ** 2 / 32767.0, mass * mass / 8e6)
    per_step = 1.0 / step_size
    for i in range(len(outer)):
        out[i] = np.int32(np.rint(outer[i] * per_step))
    return step_size


@kernel
def byte_dot(plane: Array, coarse: Array) -> int:
    whole = len(plane) // LANES * LANES
    total = np.int32(paired_dot(plane, coarse, whole))
    plane, coarse = plane[whole:], coarse[whole:]
    for i in range(len(plane)):
        total = np.int32(total + np.int32(plane[i]) * np.int32(coarse[i]))
    return total  # type: ignore[return-value]


@step
def plane_ceiling(plane: Array, bounds: Floats, coarse: Array, step_size: float) -> float:
    """The most that one plane can add to x'Px."""
    return bounds[STEP] * step_size * (byte_dot(plane, coarse) + 0.5 * bounds[MASS])  # type: ignore[no-any-return]
