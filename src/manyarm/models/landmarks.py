"""How alike two contexts are, for the models whose beliefs are not linear."""

from typing import Any

import numpy as np

from manyarm.numerics.arrays import Floats
from manyarm.numerics.jit import step


@step
def soften(x: Any) -> Any:
    """Draws in the tails, so that a skewed feature's few far values are not strangers to each other."""
    return x / np.sqrt(np.sqrt(1.0 + 0.5 * x * x))


@step
def closeness(squared_distance: Any) -> Any:
    """The rational quadratic kernel, which is a mixture of length scales."""
    return 1.0 / (1.0 + 0.5 * squared_distance)


def closeness_table(left: Floats, right: Floats) -> Floats:
    squares = np.square(left).sum(axis=1)[:, None] + np.square(right).sum(axis=1) - 2.0 * left @ right.T
    return closeness(squares)  # type: ignore[no-any-return]


def slopes_at(points: Floats, landmarks: Floats, heights: Floats) -> Floats:
    """The gradient at each point of the landmarks' closeness times their `heights`."""
    pulls = closeness_table(points, landmarks) ** 2 * heights
    return pulls @ landmarks - pulls.sum(axis=1)[:, None] * points


def projection_of(points: Floats, slopes: Floats, most: int, flat_share: float) -> Floats:
    """Directions x features, such that the projected points have a total variance of 1.

    Distances stretch where the `slopes` are steep, by the square root of their mean outer product.
    `flat_share` is what a direction counts for with no slope at all, beside a mean of 1 from slopes.
    """
    width, varied = points.shape[1], np.flatnonzero(np.ptp(points, axis=0) > 0.0)
    points, slopes = points[:, varied] - points[:, varied].mean(axis=0), slopes[:, varied]
    stretch = np.eye(len(varied))
    if slopes.any():
        slopes = slopes / np.abs(slopes).max()
        squares, axes = np.linalg.eigh(slopes.T @ slopes)
        steepness = np.sqrt(np.maximum(squares, 1e-8 * squares.max()))
        stretch = axes * np.sqrt(steepness / steepness.mean() + flat_share)
    variances, axes = np.linalg.eigh(stretch.T @ (points.T @ points) @ stretch / len(points))
    kept = np.flatnonzero(variances > 1e-9 * variances.sum())[-most:]
    projection = np.zeros((len(kept), width))
    projection[:, varied] = (stretch @ axes[:, kept]).T / np.sqrt(variances[kept].sum())
    return projection
