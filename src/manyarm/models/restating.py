"""The algebra of following a change in the features' scaling, while the prior stays as it is."""

from collections.abc import Callable
from typing import Any

import numpy as np

from manyarm.errors import InputError
from manyarm.numerics.arrays import Floats


def restated(
    precision: Floats, means: Floats, penalties: Floats, move: Floats
) -> tuple[Floats, Floats, Floats]:
    """A stack of posteriors, had each regressor z been `move` @ z and the diagonal prior stayed as it is.

    `means` is stack x targets x regressors. Returns the covariances, the means, and what each target's sum of
    squared errors gains.
    """
    prior, across = np.diag(penalties), np.swapaxes(move, -1, -2)
    covariance = solvable(np.linalg.inv, move @ (precision - prior) @ across + prior)
    covariance = 0.5 * (covariance + np.swapaxes(covariance, -1, -2))
    pulls = means @ precision
    moved = pulls @ across @ covariance
    return covariance, moved, np.sum(pulls * means - (pulls @ across) * moved, axis=-1)


def between(left: Floats, matrices: Floats, right: Floats) -> Floats:
    """left @ matrices @ right.T. A change of scale is diagonal, but for the few columns that carry shifts."""
    for move in (right, left):
        shifts = move - np.diag(move.diagonal())
        used = np.flatnonzero(shifts.any(axis=0))
        matrices = (matrices * move.diagonal() + matrices[..., used] @ shifts[:, used].T).swapaxes(-1, -2)
    return matrices


def solvable(operation: Callable[[Floats], Any], matrices: Floats) -> Floats:
    try:
        return np.asarray(operation(matrices))
    except np.linalg.LinAlgError:
        raise InputError(
            "The features are too large for the ridge to keep them apart. Scale them, raise ridge, "
            "or give contexts as a frame or mappings, which are scaled for you."
        ) from None
