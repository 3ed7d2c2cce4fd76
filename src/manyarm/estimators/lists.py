"""The arithmetic of lists that are drawn slot by slot, with no repeats."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from manyarm.numerics.arrays import Array, Floats, Ints

# For some rows, and a mask of the places in each one's pool that are still open: the target's probabilities.
type OpenShares = Callable[[Ints, Array], Floats]


class Level(NamedTuple):
    """One slot of the lists that are long enough to have it."""

    lists: Ints
    shares: Floats  # lists x places: each arm's chance of this slot, whatever the slots above hold
    drawn: bool


def prefix_products(ratios: Floats, slots: Ints) -> Floats:
    """Each row's ratio times those above it. The rows of a page stand together, top slot first."""
    products = ratios.copy()
    for slot in range(1, slots.max() + 1):
        rows = np.flatnonzero(slots == slot)
        products[rows] *= products[rows - 1]
    return products


def still_open(eligible: Array, places: Ints, slots: Ints) -> Array:
    """For each row, the `eligible` places that the logged slots above it left."""
    left = eligible.copy()
    for gap in range(1, slots.max() + 1):
        rows = np.flatnonzero(slots >= gap)
        left[rows, places[rows - gap]] = False
    return left


def marginal_levels(
    shares: OpenShares, rows: Ints, eligible: Array, most_paths: int, random: np.random.Generator
) -> Iterator[Level]:
    """Follow every way in which the target can fill lists, or a fair sample if there are over `most_paths`.

    `rows` is lists x slots: the row that stands for each slot, or -1 past the end of its list.
    """
    owners, left, mass, drawn = np.arange(len(rows)), eligible, np.ones(len(rows)), False
    for slot in range(rows.shape[1]):
        flow = shares(rows[owners, slot], left) * mass[:, None]
        lists, firsts = np.unique(owners, return_index=True)
        yield Level(lists, np.add.reduceat(flow, firsts), drawn)
        if slot + 1 == rows.shape[1]:
            break
        paths, places = np.nonzero((flow > 0) & (rows[owners, slot + 1] >= 0)[:, None])
        mass, thinned = _thinned(owners[paths], flow[paths, places], most_paths, random)
        paths, places, mass = paths[mass > 0], places[mass > 0], mass[mass > 0]
        owners, left, drawn = owners[paths], left[paths], drawn or thinned
        left[np.arange(len(paths)), places] = False


def _thinned(owners: Ints, mass: Floats, most: int, random: np.random.Generator) -> tuple[Floats, bool]:
    """Systematic sampling, which keeps each path's expected mass, and visits a likely path only once."""
    crowded = np.bincount(owners)[owners] > most
    if not crowded.any():
        return mass, False
    _, firsts, group = np.unique(owners, return_index=True, return_inverse=True)
    ends = np.cumsum(mass)
    ends -= (ends - mass)[firsts][group]
    ticks = np.minimum(np.floor(ends * most + random.random(len(firsts))[group]), most)
    hits = np.diff(ticks, prepend=0.0)
    hits[firsts] = ticks[firsts]
    return np.where(crowded, hits / most, mass), True
