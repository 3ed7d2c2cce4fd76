"""Non-linear features: a context's closeness to landmarks, in a metric that is learned from the log."""

from typing import NamedTuple, Self

import numpy as np

from manyarm.models.landmarks import closeness_table, projection_of, slopes_at, soften
from manyarm.models.trained import Trained
from manyarm.numerics.arrays import Floats, spread_over
from manyarm.training.focus import Focus
from manyarm.training.losses import Loss, Terms
from manyarm.training.rows import Rows
from manyarm.training.solver import solve
from manyarm.training.tables import Table

_PILOT_ROWS, _PILOT_LANDMARKS, _POINTS = 20_000, 128, 2048
_PILOT_L2, _PILOT_ITERATIONS = 0.02, 30
_TRIMMED = 0.02
_DIRECTIONS, _FLAT_SHARE, _SPREAD = 64, 0.7, 1.3
# The new features' squared length, as a multiple of the old ones'.
_LOUDNESS = 30.0
_JITTER = 1e-4
_BATCH = 8192


class Bends(NamedTuple):
    units: Floats  # features x 2: a centre and a gain
    projection: Floats
    landmarks: Floats
    # Takes closenesses, less their `means`, to features on which L2 is a Gaussian process's prior.
    whitening: Floats
    means: Floats

    @classmethod
    def learned(cls, rows: Rows, count: int) -> Self:
        """Distances stretch where a linear fit is steep, and then where a first curved one is."""
        pilot = rows.only(spread_over(len(rows), _PILOT_ROWS))
        raw = np.asarray(pilot.taken(spread_over(len(pilot), _POINTS)).x)
        units = _units(raw)
        points = soften((raw - units[:, 0]) * units[:, 1])
        own = _pilot_weights(pilot) / np.where(units[:, 1] > 0.0, units[:, 1], np.inf)
        first = cls._placed(rows, min(count, _PILOT_LANDMARKS), units, _projection(points, own), raw)
        heights = _pilot_weights(first.added_to(pilot))[:, : first.whitening.shape[1]] @ first.whitening.T
        located, likeliest = first.located(raw), (first.closenesses(raw) @ heights.T).argmax(axis=1)
        slopes = slopes_at(located, first.landmarks, heights[likeliest]) @ first.projection
        return cls._placed(rows, count, units, _projection(points, slopes), raw)

    @classmethod
    def _placed(cls, rows: Rows, count: int, units: Floats, projection: Floats, raw: Floats) -> Self:
        bends = cls(units, projection, *np.empty((3, 0)))
        landmarks = bends.located(np.asarray(rows.taken(spread_over(len(rows), count)).x))
        bends = bends._replace(landmarks=np.unique(landmarks, axis=0))
        variances, axes = np.linalg.eigh(closeness_table(bends.landmarks, bends.landmarks))
        whitening, closenesses = axes / np.sqrt(variances.clip(0.0) + _JITTER), bends.closenesses(raw)
        length = (closenesses @ whitening).var(axis=0).sum()
        whitening *= np.sqrt(_LOUDNESS * rows.mean_square / length) if length > _JITTER else 0.0
        return bends._replace(whitening=whitening, means=closenesses.mean(axis=0))

    def located(self, x: Floats) -> Floats:
        return soften((x - self.units[:, 0]) * self.units[:, 1]) @ self.projection.T  # type: ignore[no-any-return]

    def closenesses(self, x: Floats) -> Floats:
        return closeness_table(self.located(x), self.landmarks)

    def added_to(self, rows: Rows) -> Rows:
        """The rows with the new features before their own."""
        return rows.changed(x=lambda part: self._widened(part.x))

    def unwhitened(self, weights: Floats) -> Floats:
        """Weights on a constant and `added_to`'s features, restated for plain closenesses."""
        own, weights = slice(1, 1 + len(self.landmarks)), weights.copy()
        weights[:, own] = weights[:, own] @ self.whitening.T
        weights[:, 0] -= weights[:, own] @ self.means
        return weights

    def unfocused(self, focus: Focus) -> Self:
        """The same landmarks, reached from all the features."""
        units, projection = np.zeros((focus.width, 2)), np.zeros((len(self.projection), focus.width))
        units[focus.columns] = self.units * focus.gains[:, None] ** (-1, 1)
        projection[:, focus.columns] = self.projection
        return self._replace(units=units, projection=projection)

    def _widened(self, table: Table) -> Floats:
        wide = np.empty((len(table), len(self.landmarks) + table.shape[1]))
        for start in range(0, len(table), _BATCH):
            x = np.asarray(table[start : start + _BATCH])
            wide[start : start + _BATCH] = np.hstack([(self.closenesses(x) - self.means) @ self.whitening, x])
        return wide


def _projection(points: Floats, slopes: Floats) -> Floats:
    return _SPREAD * projection_of(points, slopes, _DIRECTIONS, _FLAT_SHARE)


def _units(x: Floats) -> Floats:
    """Numbers get a scale that outliers do not set. Indicators stay as they are."""
    low, high = np.quantile(x, (_TRIMMED, 1.0 - _TRIMMED), axis=0)
    trimmed = x.clip(low, high)
    spreads = np.where(high > low, trimmed.std(axis=0), x.std(axis=0))
    indicators = ((x == 0.0) | (x == 1.0)).all(axis=0)
    gains = np.divide(1.0, spreads, out=np.zeros_like(spreads), where=np.ptp(x, axis=0) > 0.0)
    return np.column_stack(
        [np.where(indicators, 0.0, trimmed.mean(axis=0)), np.where(indicators, 1.0, gains)]
    )


def _pilot_weights(rows: Rows) -> Floats:
    """How each arm's weights differ from the others', in a quick fit of the rewards."""
    rarity = 0.25 / max(rows.mean_reward * (1.0 - rows.mean_reward), 1.0 / len(rows))
    model = Trained(alpha=1.0, l2=_PILOT_L2 * rarity * rows.mean_square)
    own = solve(Loss(Terms(rows, model), model), _PILOT_ITERATIONS, 1.0).weights.by_arm(rows.items)[:, 1:]
    return own - own.mean(axis=0)
