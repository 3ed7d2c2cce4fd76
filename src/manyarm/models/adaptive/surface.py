"""The non-linear hypothesis: a Gaussian process for each busy arm, on landmarks that grow with its data.

This is the sparse online process of Csató and Opper 2002. A row becomes a landmark if the present ones
describe it too poorly for the data at hand, and is projected on them otherwise. Variances are in units of the
noise.
"""

import math
from typing import NamedTuple

import numpy as np

from manyarm.models.base import Learned, zeros
from manyarm.models.landmarks import closeness, soften
from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.jit import kernel, pasted, slow_step, step
from manyarm.numerics.packed import (
    add_outer,
    add_scaled,
    dot,
    fill,
    multiply,
    packed_place,
    packed_size,
    project,
    quadratic,
)

LANDMARKS = 128
# What `status` holds. LEAD is the log evidence for the surface against the linear hypotheses.
AMPLITUDE, SURFACE_TRUST, LEAD, AWAKE, BUILT, COVERED, WIDEST = range(7)
SIZE, SEEN = range(2)
# The share of the variance that is one level for all contexts.
LEVEL = 0.1
# Shares of the amplitude. Each landmark has some variance of its own, which keeps the inverse in bounds.
JITTER, _LEAST_NOVELTY = 2e-5, 2e-4
# A landmark is added once the variance that it would take up is this much of what its rows could resolve.
_WORTHWHILE = 0.01
# In log evidence: the longest lead that counts, the deficit that sends it to sleep, and the unit of trust.
# The rows that a good policy chooses flatter its rivals, so a lead has to outlast them.
LONGEST_LEAD, _RULED_OUT, _SLOWNESS = 60.0, 20.0, 3.0

# With less trust than this it only learns, as asking it is costly.
WORTH_ASKING = 0.25

_NAMES = (
    "shared_landmarks",
    "shared_heights",
    "shared_landmark_explained",
    "shared_landmark_inverse",
    "shared_landmark_counts",
    "shared_projection",
    "shared_surface_status",
    "slots",
    "shared_surface_levels",
)


class Surface(NamedTuple):
    landmarks: Floats  # slots x directions x landmarks
    heights: Floats  # slots x objectives x landmarks
    explained: Floats  # slots x packed: the variance at z is the prior's less k'Ck
    inverse: Floats  # slots x packed: the inverse of the landmarks' prior covariance
    counts: Ints  # slots x 2
    projection: Floats  # directions x features
    status: Floats
    slots: Ints  # for each arm, its slot plus 1, or 0 if it has none
    levels: Floats  # for each objective, the mean far from all data
    # Scratch.
    softened: Floats
    z: Floats
    similarity: Floats
    known: Floats
    blend: Floats
    compared: Ints  # the slot that `similarity` is of, or -1


def empty_surface(slots: int, directions: int, objectives: int) -> Learned:
    arrays = (
        zeros(slots, directions, LANDMARKS),
        zeros(slots, objectives, LANDMARKS),
        zeros(slots, packed_size(LANDMARKS)),
        zeros(slots, packed_size(LANDMARKS)),
        np.zeros((slots, 2), np.int64),
    )
    return dict(zip(_NAMES, arrays, strict=False))


def start_surface(homes: int, objectives: int, width: int, earlier: Learned) -> Learned:
    slots, directions, _ = earlier["shared_landmarks"].shape if earlier else (0, 0, 0)
    return empty_surface(slots, directions, objectives) | {
        "shared_projection": zeros(directions, width),
        "shared_surface_status": zeros(WIDEST + 1),
        "shared_surface_levels": zeros(objectives),
        "slots": np.zeros(homes, np.int64),
    }


def bind_surface(learned: Learned) -> Surface:
    directions, width = learned["shared_projection"].shape
    scratch = np.zeros(width), np.zeros(directions), *np.zeros((3, LANDMARKS))
    return Surface(*(learned[name] for name in _NAMES), *scratch, np.full(1, -1))  # type: ignore[call-arg]


@slow_step
def locate(surface: Surface, x: Floats) -> None:
    for i in range(len(surface.softened)):
        surface.softened[i] = soften(x[i])
    project(surface.projection, surface.softened, surface.z, False)
    surface.compared[0] = -1


@kernel
def _compare(landmarks: Floats, z: Floats, amplitude: float, out: Floats) -> None:
    fill(out, 0.0)
    for direction in range(len(z)):
        row, along = landmarks[direction], z[direction]
        for j in range(len(out)):
            out[j] += (row[j] - along) ** 2
    for j in range(len(out)):
        out[j] = amplitude * (LEVEL + closeness(out[j]))


@pasted
def similarities(surface: Surface, slot: int) -> Floats:
    """The prior covariance of each landmark with the context last located."""
    similarity = surface.similarity[: surface.counts[slot, SIZE]]
    if surface.compared[0] != slot:
        surface.compared[0] = slot
        _compare(surface.landmarks[slot], surface.z, surface.status[AMPLITUDE], similarity)
    return similarity


@step
def surface_belief(surface: Surface, slot: int, objective: int, with_variance: bool) -> tuple[float, float]:
    """The mean and variance at the context last located."""
    similarity, variance = similarities(surface, slot), surface.status[AMPLITUDE] * (LEVEL + 1.0)
    if with_variance:
        variance -= quadratic(surface.explained[slot], similarity)
    return dot(similarity, surface.heights[slot, objective]), max(variance, 0.0)


@slow_step
def update_surface(surface: Surface, slot: int, targets: Floats, errors: Floats) -> float:
    """Learn the context last located. Writes the errors from before, and returns 1 + the variance."""
    size, amplitude, heights = surface.counts[slot, SIZE], surface.status[AMPLITUDE], surface.heights[slot]
    similarity, prior, place = similarities(surface, slot), amplitude * (LEVEL + 1.0), -1
    surface.counts[slot, SEEN], surface.compared[0] = surface.counts[slot, SEEN] + 1, -1
    # This goes round again only if a landmark makes way, which changes what is known.
    while True:
        multiply(surface.explained[slot], similarity, surface.known)
        surprise = 1.0 + max(prior - dot(similarity, surface.known), 0.0)
        for objective in range(len(targets)):
            errors[objective] = targets[objective] - dot(similarity, heights[objective])
        multiply(surface.inverse[slot], similarity, surface.blend)
        novelty = prior - dot(similarity, surface.blend)
        if place >= 0:
            break
        foreseen = errors[0]
        if novelty <= max(_LEAST_NOVELTY * amplitude, _WORTHWHILE * size / surface.counts[slot, SEEN]):
            break
        if size < LANDMARKS:
            place, size = size, size + 1
            surface.counts[slot, SIZE] = size
            break
        place = _weakest(surface, slot, novelty * (errors[0] / surprise) ** 2)
        if place < 0:
            break
        _remove(surface, slot, place)
    known, blend = surface.known[:size], surface.blend[:size]
    if place >= 0:
        for direction in range(len(surface.z)):
            surface.landmarks[slot, direction, place] = surface.z[direction]
        known[place], blend[place] = 0.0, -1.0
        surprise += JITTER * amplitude
        add_outer(surface.inverse[slot], 1.0 / (max(novelty, 0.0) + JITTER * amplitude), blend)
        fill(blend, 0.0)
        blend[place] = 1.0
    add_scaled(blend, -1.0, known)
    add_outer(surface.explained[slot], 1.0 / surprise, blend)
    for objective in range(len(targets)):
        add_scaled(heights[objective], errors[objective] / surprise, blend)
    errors[0] = foreseen
    return surprise


@step
def _weakest(surface: Surface, slot: int, worth: float) -> int:
    """The landmark whose loss would move the mean least, if that is by less than `worth`; else -1."""
    weakest = -1
    for j in range(LANDMARKS):
        loss = surface.heights[slot, 0, j] ** 2 / surface.inverse[slot, packed_size(j) + j]
        if loss < worth:
            weakest, worth = j, loss
    return weakest


@slow_step
def _remove(surface: Surface, slot: int, place: int) -> None:
    """Project a landmark on the others, and leave zeros in its place."""
    explained, inverse, blend, known = (
        surface.explained[slot],
        surface.inverse[slot],
        surface.blend,
        surface.known,
    )
    diagonal = packed_size(place) + place
    pivot, own = inverse[diagonal], explained[diagonal]
    for j in range(LANDMARKS):
        entry = packed_place(j, place)
        blend[j] = inverse[entry] / pivot
        known[j] = explained[entry] - 0.5 * own * blend[j]
    for objective in range(surface.heights.shape[1]):
        add_scaled(surface.heights[slot, objective], -surface.heights[slot, objective, place], blend)
    add_outer(inverse, -pivot, blend)
    for i in range(LANDMARKS):
        row = explained[packed_size(i) : packed_size(i + 1)]
        add_scaled(row, -blend[i], known[: i + 1])
        add_scaled(row, -known[i], blend[: i + 1])
    for j in range(LANDMARKS):
        entry = packed_place(j, place)
        explained[entry] = inverse[entry] = 0.0


@step
def reweigh_surface(status: Floats, evidence: float) -> None:
    status[COVERED] += 1.0
    status[LEAD] = min(status[LEAD] + evidence, LONGEST_LEAD)
    status[SURFACE_TRUST] = 1.0 / (1.0 + math.exp(-status[LEAD] / _SLOWNESS))
    if not status[LEAD] > -_RULED_OUT:
        status[SURFACE_TRUST] = status[AWAKE] = 0.0
