"""Cross-fitted kernel ridge regression of rewards: one part that all arms share, and one for each arm.

Each fold's model comes from the other folds' sums of products, so all folds and ridges cost one pass.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from manyarm.models.landmarks import closeness_table, soften
from manyarm.numerics.arrays import Array, Floats, Ints, spread_over

_RIDGES = (1000.0, 100.0, 10.0, 1.0, 0.1, 0.01)
# As shares of the ridge, beside 1 for the curved part.
_CONSTANT_PENALTY, _LINEAR_PENALTY, _JITTER = 0.3, 2.0, 1e-6
# The root mean square distance of a context from the middle, in the kernel's length scales.
_SPREAD = 1.3


class Basis:
    """A constant, the context with its tails drawn in, and its closeness to some of the `sample`'s rows."""

    def __init__(self, sample: Floats, landmarks: int) -> None:
        self._varied = np.flatnonzero(np.ptp(sample, axis=0) > 0.0)
        points = soften(sample[:, self._varied])
        self._centre, self._gain = points.mean(axis=0), _SPREAD / (math.sqrt(points.var(axis=0).sum()) or 1.0)
        chosen = points[spread_over(len(points), landmarks if len(self._varied) else 0)]
        self._landmarks = (chosen - self._centre) * self._gain
        self._straight = 1 + len(self._varied)
        self.width = self._straight + len(chosen)
        self.penalty = np.diag(
            np.repeat([_CONSTANT_PENALTY, _LINEAR_PENALTY, _JITTER], [1, len(self._varied), len(chosen)])
        )
        self.penalty[self._straight :, self._straight :] += closeness_table(self._landmarks, self._landmarks)

    def of(self, x: Floats) -> Floats:
        points = (soften(x[:, self._varied]) - self._centre) * self._gain
        return np.hstack([np.ones((len(x), 1)), points, closeness_table(points, self._landmarks)])


class Batch(NamedTuple):
    x: Floats
    features: Floats  # the basis at `x`
    arms: Ints
    rewards: Floats  # measured from their mean
    folds: Ints


def folded_weights(basis: Basis, arms: int, teachers: Array, batches: Iterable[Batch]) -> Floats:
    """Folds x arms x the basis: for each fold, weights fitted to those that its row of `teachers` marks."""
    folds = len(teachers)
    grams: Floats = np.zeros((folds * arms, basis.width, basis.width))
    moments: Floats = np.zeros((folds * arms, basis.width))
    for batch in batches:
        groups = batch.folds * arms + batch.arms
        order, counts = np.argsort(groups, kind="stable"), np.bincount(groups)
        features, rewards, stops = batch.features[order], batch.rewards[order], np.cumsum(counts)
        for group in np.flatnonzero(counts).tolist():
            rows = slice(stops[group] - counts[group], stops[group])
            grams[group] += features[rows].T @ features[rows]
            moments[group] += rewards[rows] @ features[rows]
    grams, moments = grams.reshape(folds, arms, basis.width, -1), moments.reshape(folds, arms, -1, 1)
    pooled = grams.sum(axis=1, keepdims=True), moments.sum(axis=1, keepdims=True)
    shared = _improvement(basis, teachers, *pooled, np.zeros((folds, 1, basis.width, 1)))
    return (shared + _improvement(basis, teachers, grams, moments, shared))[..., 0]


def _improvement(basis: Basis, teachers: Array, grams: Floats, moments: Floats, start: Floats) -> Floats:
    """What to add to each fold's weights. The ridge is relaxed for as long as held-out error falls."""
    others = np.tensordot(teachers, grams, 1)
    unexplained, held_out = np.tensordot(teachers, moments, 1) - others @ start, moments - grams @ start
    best, gain = np.zeros_like(moments), -math.inf
    for ridge in _RIDGES:
        weights = np.asarray(np.linalg.solve(others + ridge * basis.penalty, unexplained), np.float64)
        if (gained := float((weights * (2 * held_out - grams @ weights)).sum())) <= gain:
            break
        best, gain = weights, gained
    return best
