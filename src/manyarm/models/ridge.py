"""One ridge regression per arm, in the rank-one form of Li et al. 2010: P = V⁻¹ and the weights θ.

An arm's P serves any number of targets: the objectives, and in the hybrid model the shared terms too.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from manyarm.errors import within
from manyarm.models.base import Learned, Model, zeros
from manyarm.numerics import sketch as sk
from manyarm.numerics.arrays import Array, Floats, Ints, aligned_zeros
from manyarm.numerics.jit import kernel, loop, slow_step, step
from manyarm.numerics.packed import (
    SPARSE,
    add_outer,
    add_scaled,
    diagonal_places,
    dot,
    is_mostly_zero,
    multiply,
    outer,
    packed_size,
    quadratic_from,
    sparse_dot,
    sparse_outer,
)

# Narrower matrices are read as fast as their planes.
_PLANES_FROM_WIDTH = 12
# From here on, rounding loses too much for a bound, and the outer product of x no longer stays in the cache.
WIDE = 256
_CEILING_LIFE = 8
# What `memo` holds about the present context. Each is worked out when first needed.
_LENGTH, _SPARSE_ENTRIES, _HAS_OUTER, _COARSE_STEP = range(4)


@dataclass(frozen=True)
class RidgeModel(Model):
    ridge: float = 1.0

    def __post_init__(self) -> None:
        within("ridge", self.ridge, 1e-9)

    @property
    def largest_feature(self) -> float:
        # An update loses the digits of x'Px, and a float has sixteen.
        return 1e7 * math.sqrt(self.ridge)


class Ridges(NamedTuple):
    ridge: float
    weights: Floats  # arms x targets x features
    inverse: Floats  # arms x packed
    counts: Floats
    squares: Floats  # arms x targets: squared residuals, with the penalty
    upper: Array
    lower: Array
    bounds: Floats
    # Scratch.
    memo: Floats
    nonzeros: Ints
    places: Ints
    outer: Floats
    coarse: Array
    gain: Floats
    residuals: Floats


def start_ridges(ridge: float, homes: int, targets: int, width: int, *, sketched: bool) -> Learned:
    inverse = zeros(homes, packed_size(width))
    inverse[:, diagonal_places(width)] = 1.0 / ridge
    plane_shape = (homes, packed_size(width) if sketched and _PLANES_FROM_WIDTH <= width < WIDE else 0)
    return {
        "weights": zeros(homes, targets, width),
        "inverse": inverse,
        "counts": zeros(homes),
        "squares": zeros(homes, targets),
        "upper_cache": np.zeros(plane_shape, np.int8),
        "lower_cache": np.zeros(plane_shape, np.int8),
        "bounds_cache": zeros(homes, sk.BOUNDS if sketched else 0),
    }


def bind_ridges(ridge: float, learned: Learned) -> Ridges:
    _, targets, width = learned["weights"].shape
    names = ("weights", "inverse", "counts", "squares", "upper_cache", "lower_cache", "bounds_cache")
    return Ridges(
        ridge,
        *(learned[name] for name in names),
        memo=np.zeros(16),
        nonzeros=np.zeros(width, np.int64),
        places=np.zeros(packed_size(width // SPARSE), np.int64),
        outer=aligned_zeros(packed_size(width), np.float64),
        coarse=aligned_zeros(packed_size(width), np.int16),
        gain=np.zeros(width),
        residuals=np.zeros(targets),
    )  # type: ignore[misc]


@step
def meet_context(ridges: Ridges) -> None:
    ridges.memo[_LENGTH] = -1.0


@step
def form_of(ridges: Ridges, x: Floats, home: int, needed: float) -> float:
    """x'Px, or 0 if it is certainly under `needed`."""
    memo = ridges.memo
    if memo[_LENGTH] < 0.0:
        _measure(x, memo, ridges.nonzeros, ridges.places, ridges.outer)
    length: float = memo[_LENGTH]
    if ridges.counts[home] == 0.0:
        return length / ridges.ridge
    bounds = ridges.bounds[home]
    if len(bounds) and bounds[sk.CEILING] * length * sk.MARGIN < needed:
        return 0.0
    if length * sk.MARGIN < needed * ridges.ridge:
        return 0.0
    if memo[_SPARSE_ENTRIES] > 0.0:
        places = ridges.places[: int(memo[_SPARSE_ENTRIES])]
        return max(sparse_dot(ridges.inverse[home], places, ridges.outer), 0.0)
    if len(x) >= WIDE:
        return max(quadratic_from(ridges.inverse[home], x, 0), 0.0)
    if memo[_HAS_OUTER] == 0.0:
        outer(x, ridges.outer)
        memo[_HAS_OUTER] = 1.0
    if ridges.upper.shape[1] > 0 and needed > 0.0 and length > 1e-200:
        if memo[_COARSE_STEP] == 0.0:
            memo[_COARSE_STEP] = sk.coarsen(x, ridges.outer, ridges.coarse)
        known = bounds[sk.CENTRE] * length * sk.MARGIN
        known += sk.plane_ceiling(ridges.upper[home], bounds, ridges.coarse, memo[_COARSE_STEP])
        if (known + bounds[sk.LOST] * length) * sk.MARGIN < needed:
            return 0.0
        finer = bounds[sk.PLANE_STRIDE :]
        known += sk.plane_ceiling(ridges.lower[home], finer, ridges.coarse, memo[_COARSE_STEP])
        if (known + finer[sk.LOST] * length) * sk.MARGIN < needed:
            return 0.0
    return max(dot(ridges.inverse[home], ridges.outer), 0.0)


@kernel
def _measure(x: Floats, memo: Floats, nonzeros: Ints, places: Ints, products: Floats) -> None:
    memo[_LENGTH] = dot(x, x)
    memo[_SPARSE_ENTRIES] = sparse_outer(x, nonzeros, places, products) if is_mostly_zero(x) else 0
    memo[_HAS_OUTER] = 0.0
    memo[_COARSE_STEP] = 0.0


@slow_step
def update_ridge(ridges: Ridges, x: Floats, home: int, targets: Floats) -> float:
    """Learn one row. Returns 1 + x'Px, and leaves each target's error in `residuals`, both from before it."""
    multiply(ridges.inverse[home], x, ridges.gain)
    surprise = 1.0 + max(dot(x, ridges.gain), 0.0)
    for target in range(len(targets)):
        weights = ridges.weights[home, target]
        residual = targets[target] - dot(x, weights)
        add_scaled(weights, residual / surprise, ridges.gain)
        ridges.squares[home, target] += residual * residual / surprise
        ridges.residuals[target] = residual
    add_outer(ridges.inverse[home], -1.0 / surprise, ridges.gain)
    ridges.counts[home] += 1.0
    # P only shrinks, so an old ceiling holds. Old planes do not, but sparse contexts never read them.
    planes = ridges.upper.shape[1]
    if planes and is_mostly_zero(x):
        sk.drop_planes(ridges.bounds[home])
        planes = 0
    if planes or int(ridges.counts[home]) % _CEILING_LIFE == 1:
        _resketch(ridges, home, planes)
    return surprise


@step
def _resketch(ridges: Ridges, home: int, length: int) -> None:
    if ridges.bounds.shape[1] > 0:
        width = len(ridges.gain)
        planes = ridges.upper[home][:length], ridges.lower[home]
        sk.sketch(ridges.inverse[home], width, ridges.outer, planes[0], planes[1], ridges.bounds[home])
        meet_context(ridges)


@loop
def _resketch_all(ridges: Ridges) -> None:
    for home in range(len(ridges.counts)):
        if ridges.counts[home] > 0.0:
            _resketch(ridges, home, ridges.upper.shape[1])


def refresh_sketches(learned: Learned) -> None:
    if learned["bounds_cache"].size and learned["counts"].any():
        _resketch_all(bind_ridges(math.nan, learned))
