"""Building the surface afresh from recent rows, with the length scales and height that it has learned."""

import numpy as np

from manyarm.models.adaptive import filters as fl
from manyarm.models.adaptive import surface as sf
from manyarm.models.adaptive.parts import LEAST_NOISE, NOISE, ROWS, SURFACE_NOISE, Parts, bind_parts
from manyarm.models.adaptive.recent import HOME
from manyarm.models.adaptive.state import study_again
from manyarm.models.adaptive.steps import SURFACE_AGAIN
from manyarm.models.adaptive.units import sampled
from manyarm.models.base import Learned
from manyarm.models.landmarks import closeness_table, projection_of, slopes_at, soften
from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.packed import diagonal_places, unpack

SLOTS, DIRECTIONS, _FLAT_SHARE = 64, 32, 0.2
# The surface's variance is at most so many times the noise's, and so many times the rewards'.
_OVER_NOISE, _OVER_REWARDS = 20.0, 1.5
_BOLDNESS = 3.0
# The log evidence that the surface owes, whenever it wakes.
_ON_TRIAL = 4.0


def rebuild_surface(learned: Learned, places: Ints, features: Floats, linear_size: float) -> None:
    """`features` are those of the `sampled` ones of `places`."""
    parts = bind_parts(learned)
    status, marks = parts.surface.status, parts.filters.marks
    homes = parts.recent.facts[places, HOME].astype(np.int64)
    # Rows from before an arm's first belong to one that has been removed.
    numbers = parts.agenda[ROWS] - len(places) + 1 + np.arange(len(places))
    current = (marks[homes, fl.COUNT] > 0.0) & (numbers >= marks[homes, fl.FIRST_ROW])
    points = soften(features[:, : fl.DENSE])
    slopes, height = _read_surface(parts, points, parts.surface.slots[homes[sampled(len(places))]] - 1)
    parts.surface.levels[:] = _levels(parts)
    projection = projection_of(points, slopes, DIRECTIONS, _FLAT_SHARE)
    present, first, counts = np.unique(homes[current], return_index=True, return_counts=True)
    busiest = present[np.lexsort((first, -counts))[:SLOTS]] if len(projection) else present[:0]
    learned |= sf.empty_surface(len(busiest), len(projection), len(parts.targets))
    learned["shared_projection"] = projection
    parts.surface.slots[:] = 0
    parts.surface.slots[busiest] = 1 + np.arange(len(busiest))
    _set_amplitude(parts, height if status[sf.AWAKE] else 0.0, linear_size)
    if not status[sf.AWAKE]:
        status[sf.SURFACE_TRUST], status[sf.LEAD] = 0.0, -_ON_TRIAL
    status[sf.AWAKE] = len(busiest) > 0
    study_again(learned, places[current & (parts.surface.slots[homes] > 0)], 1, SURFACE_AGAIN)


def _set_amplitude(parts: Parts, height: float, linear_size: float) -> None:
    status, noises = parts.surface.status, parts.scales[NOISE]
    # Where the surface explains most of the rewards, the rows that it chose understate how much it varies.
    height *= 1.0 + min(_BOLDNESS * height / status[sf.WIDEST], 1.0)
    height = min(max(height, linear_size * noises[0]), _OVER_REWARDS * status[sf.WIDEST])
    # A surface that does not predict better has only mistaken noise for signal.
    noise = min(parts.scales[SURFACE_NOISE, 0] or np.inf, noises[0]) if status[sf.LEAD] > 0.0 else noises[0]
    status[sf.AMPLITUDE] = min(height / noise, _OVER_NOISE)
    parts.scales[LEAST_NOISE] = height / status[sf.AMPLITUDE] * noises / noises[0]


def _read_surface(parts: Parts, points: Floats, slots: Ints) -> tuple[Floats, float]:
    """The surface's gradient at each point, and its prior variance after one of MacKay's steps."""
    surface, amplitude = parts.surface, parts.surface.status[sf.AMPLITUDE]
    projected = points @ surface.projection.T
    slopes, fitted, freedom = np.zeros_like(projected), 0.0, 0.0
    for slot in np.unique(slots[slots >= 0]):
        size, own = surface.counts[slot, sf.SIZE], slots == slot
        landmarks, heights = surface.landmarks[slot, :, :size].T, surface.heights[slot, 0, :size]
        slopes[own] = slopes_at(projected[own], landmarks, heights)
        covariance = amplitude * (sf.LEVEL + closeness_table(landmarks, landmarks))
        fitted += heights @ covariance @ heights
        freedom += np.sum(unpack(surface.explained[slot][None], size)[0] * covariance)
    return slopes @ surface.projection, amplitude * fitted / freedom if freedom > 0 else 0.0


def _levels(parts: Parts) -> Floats:
    """The level that the data would give the surface as a whole, by generalised least squares."""
    surface, diagonal = parts.surface, diagonal_places(sf.LANDMARKS)
    precision = 2.0 * surface.explained.sum() - surface.explained[:, diagonal].sum()
    if precision <= 0.0:
        return parts.common.weights[:, 0]
    return surface.levels + surface.heights.sum(axis=(0, 2)) / precision
