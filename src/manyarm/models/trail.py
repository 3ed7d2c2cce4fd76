"""A bounded history of each arm's weights, for a model to keep as it learns.

An arm has room for SNAPSHOTS, evenly spaced over its rewards. When they are full, every other one is dropped
and the spacing doubles. A model adds `start_trail` to its arrays, calls `next_snapshot` once for each reward,
fills in the snapshot if one is due, and passes on its `rescale`.
"""

from typing import NamedTuple

import numpy as np

from manyarm.models.base import Layout, Learned, zeros
from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.jit import slow_step, step

SNAPSHOTS = 64
# A snapshot's stamps. Features from WIDTH on did not exist when it was taken.
ROUND, TIME, WIDTH = range(3)
_TAKEN, _SPACING, _WAIT = range(3)


class Trail(NamedTuple):
    means: Floats  # arms x snapshots x objectives x features
    variances: Floats
    stamps: Floats  # arms x snapshots x 3
    marks: Ints  # arms x 3
    rounds: Ints  # how many rewards all arms have learned


def start_trail(layout: Layout) -> Learned:
    shape = layout.homes, SNAPSHOTS, layout.objectives, layout.width
    return {
        "trail_means": zeros(*shape),
        "trail_variances": zeros(*shape),
        "trail_stamps": zeros(layout.homes, SNAPSHOTS, 3),
        "trail_marks": np.tile(np.array([0, 1, 0], np.int64), (layout.homes, 1)),
        "shared_trail_rounds": np.zeros(1, np.int64),
    }


def has_trail(learned: Learned) -> bool:
    return "trail_marks" in learned


def in_trail(name: str) -> bool:
    return name.startswith("trail_")


def bind_trail(learned: Learned) -> Trail:
    names = "trail_means", "trail_variances", "trail_stamps", "trail_marks", "shared_trail_rounds"
    return Trail(*(learned[name] for name in names))


@step
def next_snapshot(trail: Trail, home: int, time: float) -> int:
    """Count a reward. Returns the snapshot whose means and variances must now be written, or -1."""
    trail.rounds[0] += 1
    marks = trail.marks[home]
    if marks[_WAIT] > 0:
        marks[_WAIT] -= 1
        return -1
    if marks[_TAKEN] == SNAPSHOTS:
        _thin(trail, home)
    slot = int(marks[_TAKEN])
    marks[_TAKEN], marks[_WAIT] = slot + 1, marks[_SPACING] - 1
    stamps = trail.stamps[home, slot]
    stamps[ROUND], stamps[TIME], stamps[WIDTH] = trail.rounds[0], time, trail.means.shape[3]
    return slot


@slow_step
def _thin(trail: Trail, home: int) -> None:
    means, variances, stamps = trail.means[home], trail.variances[home], trail.stamps[home]
    for slot in range(1, SNAPSHOTS // 2):
        for i in range(stamps.shape[1]):
            stamps[slot, i] = stamps[2 * slot, i]
        for objective in range(means.shape[1]):
            for i in range(means.shape[2]):
                means[slot, objective, i] = means[2 * slot, objective, i]
                variances[slot, objective, i] = variances[2 * slot, objective, i]
    trail.marks[home, _TAKEN] = SNAPSHOTS // 2
    trail.marks[home, _SPACING] *= 2


def snapshots_of(learned: Learned, home: int, objective: int) -> tuple[Floats, Floats, Floats]:
    """One arm's stamps, means and variances, oldest first."""
    trail = bind_trail(learned)
    taken = slice(trail.marks[home, _TAKEN])
    return (
        trail.stamps[home, taken],
        trail.means[home, taken, objective],
        trail.variances[home, taken, objective],
    )


def rescale_trail(learned: Learned, contexts: Floats) -> None:
    """Snapshots go on predicting what they did. They hold no covariances, so a shift takes those as 0."""
    trail, back = bind_trail(learned), np.linalg.inv(contexts)
    for home in np.flatnonzero(trail.marks[:, _TAKEN]):
        taken = home, slice(trail.marks[home, _TAKEN])
        trail.means[taken] = trail.means[taken] @ back
        trail.variances[taken] = trail.variances[taken] @ back**2
