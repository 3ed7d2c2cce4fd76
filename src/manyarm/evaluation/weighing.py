"""Importance weights for a log's rows: single decisions, or slots of lists under an assumption on clicks."""

import copy
import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from manyarm.errors import InputError, shown, unknown_name
from manyarm.estimators.lists import OpenShares, marginal_levels, prefix_products, still_open
from manyarm.estimators.methods import Terms
from manyarm.evaluation.targets import ByPlace, Served
from manyarm.logs.lists import top_position
from manyarm.logs.log import Chunk, Log
from manyarm.logs.pages import first_rows, page_starts, page_totals
from manyarm.logs.support import weight_cap
from manyarm.numerics.arrays import Array, Floats, Ints

CASCADE, ITEM_POSITION, NO_ASSUMPTION = "cascade", "item-position", "none"
ASSUMPTIONS = {
    CASCADE: "a slot's reward may depend on the slots above it, but not on those below",
    ITEM_POSITION: "a slot's reward depends only on its item and position",
    NO_ASSUMPTION: "a slot's reward may depend on the whole list",
}
_BATCH_CELLS, _BATCH_ROWS = 2**21, 2**16
# A small log can afford to follow more of the ways to fill a list. Marginal weights rest on them,
# while with conditional propensities they only average the reward model.
_PATH_CELLS, _MOST_PATHS = 2**20, 1024
_FEWEST_PATHS = {CASCADE: 4, NO_ASSUMPTION: 4, ITEM_POSITION: 16}
# Fewer still are followed where each costs so many scores: long lists from large pools.
_COSTLY_PATH = 4096


class Weighed(NamedTuple):
    weights: Floats
    rewards: Floats
    modelled: tuple[Floats, Floats] | None  # what the model expects of the target, and of the logged arm
    starts: Ints | None  # the rows at which pages begin
    slots: Ints | None  # where weights multiply down the page
    shares: Floats  # the target's chance of each place
    places: Ints  # the logged arms'

    def terms(self, users: Ints | None) -> Terms:
        return Terms(self.weights, self.rewards, self.modelled, self.starts, self.slots, users)

    def about(self, rewards: Floats, predictions: Floats | None) -> Weighed:
        """The same weights, for any one objective."""
        if predictions is None:
            return self._replace(rewards=rewards, modelled=None)
        logged = predictions[np.arange(len(rewards)), self.places]
        return self._replace(
            rewards=rewards, modelled=(np.einsum("rp,rp->r", self.shares, predictions), logged)
        )


class Weigher:
    """Weighs targets on any part of one log."""

    def __init__(self, log: Log, seed: int = 0, assumption: str | None = None) -> None:
        self._pools, self._seed, self._random = log.pools, seed, np.random.default_rng(seed)
        positions = np.zeros(1, np.int64) if log.positions is None else log.positions
        self._top = top_position(positions)
        self.length = int(positions.max()) - self._top + 1
        self.assumption = _checked_assumption(assumption, log, self.length)
        self.drawn = False  # whether any target so far had too many ways to fill a list
        self._pool, self._paths = int(log.pools.sizes.max()), 1
        if self.assumption is not None:
            affordable = min(_PATH_CELLS // (len(log) * self._pool), _MOST_PATHS)
            fewest = min(_FEWEST_PATHS[self.assumption], _COSTLY_PATH // (self._pool * self.length))
            self._paths = min(max(affordable, fewest, 1), self._count(self.length - 1))
        # Where weights multiply, a whole list stands for an arm, as far as the log's length can bear.
        lists = self._count(self.length) if log.conditional and self.assumption else 0
        self.cap = max(weight_cap(log), min(20 * lists, len(log) / 20))

    @property
    def scores_a_row(self) -> float:
        """About how many arms a bandit must score."""
        if self.assumption == ITEM_POSITION:
            return float(self._pools.sizes.mean()) * self._paths * (self.length + 1) / 2
        return float(self._pools.sizes.mean()) * (1 + self._paths if self.assumption else 1)

    def from_row(self, row: int) -> Self:
        """A copy for the partition that begins there, whose draws owe nothing to other partitions."""
        other = copy.copy(self)
        other._random, other.drawn = np.random.default_rng([self._seed, row]), False
        return other

    def batches(self, part: Log) -> Iterator[tuple[int, Chunk]]:
        """Batches small enough to hold a number for every arm, each with the row at which it begins."""
        start = 0
        for chunk in part.batches(min(max(_BATCH_CELLS // (self._pool * self._paths), 1), _BATCH_ROWS)):
            yield start, chunk
            start += len(chunk)

    def weighed(
        self, target: Served | ByPlace, chunk: Chunk, start: int, predictions: Floats | None
    ) -> Weighed:
        places = self._pools.places(chunk.pools, chunk.arms)
        logged, slots = (np.arange(len(chunk)), places), None
        if self.assumption in (CASCADE, NO_ASSUMPTION):
            slots = self._slots(chunk)
            weights, shares = self._conditional(target, chunk, start, places, predictions is not None)
        else:
            if not isinstance(target, Served):
                shares = target(chunk, start)
            else:
                shares = self._marginal(target, chunk) if self.assumption else target.shares(chunk)
            weights = shares[logged] / chunk.propensities
        starts, rewards = None if chunk.pages is None else page_starts(chunk.pages), chunk.rewards[:, 0]
        return Weighed(weights, rewards, None, starts, slots, shares, places).about(rewards, predictions)

    def _marginal(self, target: Served, chunk: Chunk) -> Floats:
        """Each row stands for a list that ends at its slot."""
        slots, eligible = self._slots(chunk), target.eligible(chunk)
        _check_room(eligible, slots + 1)
        rows = np.where(np.arange(slots.max() + 1) <= slots[:, None], np.arange(len(chunk))[:, None], -1)
        return self._followed(lambda rows, left: target.shares(chunk[rows], left), rows, eligible, len(chunk))

    def _conditional(
        self, target: Served | ByPlace, chunk: Chunk, start: int, places: Ints, modelled: bool
    ) -> tuple[Floats, Floats]:
        """The weights and, if `modelled`, shares whose expectation is each arm's chance of each slot."""
        assert chunk.pages is not None
        slots, every, firsts = self._slots(chunk), np.arange(len(chunk)), first_rows(chunk.pages)
        pinned = np.zeros(len(chunk), bool) if chunk.pinned is None else chunk.pinned
        served = isinstance(target, Served)
        eligible = (
            target.eligible(chunk) if isinstance(target, Served) else np.ones((len(chunk), self._pool), bool)
        )
        eligible[firsts[pinned], places[pinned]] = False
        eligible = eligible[firsts]
        _check_room(eligible, page_totals(chunk.pages, ~pinned))

        def shares_of(rows: Ints, left: Array) -> Floats:
            shares, fixed = np.zeros(left.shape), pinned[rows]
            shares[fixed, places[rows[fixed]]] = 1.0
            free, left = rows[~fixed], left[~fixed]
            if isinstance(target, Served):
                shares[~fixed] = target.shares(chunk[free], left)
            else:
                kept = target(chunk, start)[free] * left
                shares[~fixed] = kept / np.maximum(kept.sum(axis=1, keepdims=True), np.finfo(float).tiny)
            return shares

        shares = shares_of(every, still_open(eligible, places, slots))
        weights = prefix_products(shares[every, places] / chunk.propensities, slots)
        starts = page_starts(chunk.pages)
        lengths = np.diff(starts, append=len(chunk))
        if not served:
            # An array speaks only of the logged slots above, so those are weighted too.
            above = np.where(slots > 0, np.roll(weights, 1), 1.0)
            for row in np.flatnonzero((above > 0) & ~shares.any(axis=1))[:1]:
                raise InputError(
                    f"target[{start + row}] gives all its probability to arms that are pinned or shown "
                    "higher on that page: give the slot's probabilities, given the slots above it."
                )
            shares *= above[:, None]
        elif modelled:
            steps = np.arange(lengths.max())
            rows = np.where(steps < lengths[:, None], starts[:, None] + steps, -1)
            shares = self._followed(shares_of, rows, eligible[starts], len(chunk))
        if self.assumption == NO_ASSUMPTION:
            weights = np.repeat(weights[starts + lengths - 1], lengths)
        return weights, shares

    def _followed(self, shares: OpenShares, rows: Ints, eligible: Array, count: int) -> Floats:
        """A row that stands for several slots is left with the last."""
        marginals = np.empty((count, self._pool))
        for slot, level in enumerate(marginal_levels(shares, rows, eligible, self._paths, self._random)):
            marginals[rows[level.lists, slot]] = level.shares
            self.drawn |= level.drawn
        return marginals

    def _slots(self, chunk: Chunk) -> Ints:
        assert chunk.positions is not None
        return chunk.positions - self._top

    def _count(self, slots: int) -> int:
        """The ways to fill so many slots, or more than any limit here if they are many."""
        return math.perm(self._pool, min(slots, self._pool, 20))


def row_cuts(log: Log, shares: list[float]) -> list[int]:
    """The distinct rows that come after so many `shares` of the log's pages."""
    bounds = range(len(log) + 1) if log.pages is None else np.append(page_starts(log.pages), len(log))
    return sorted({int(bounds[round((len(bounds) - 1) * share)]) for share in shares})


def _checked_assumption(assumption: str | None, log: Log, length: int) -> str | None:
    if assumption is not None and assumption not in tuple(ASSUMPTIONS):
        raise unknown_name("assumption", assumption, ASSUMPTIONS)
    if length == 1 and log.pinned is None:
        return None
    possible = (CASCADE, NO_ASSUMPTION) if log.conditional else (ITEM_POSITION,)
    if assumption not in (None, *possible):
        raise InputError(
            f"assumption is {shown(assumption)}, but the log's propensities are {log.propensity_kind}: "
            f"use {' or '.join(map(repr, possible))}."
        )
    return assumption or possible[0]


def _check_room(eligible: Array, slots: Ints) -> None:
    arms = eligible.sum(axis=1)
    for row in np.flatnonzero(arms < slots)[:1]:
        raise InputError(
            f"The log's positions need a list of {slots[row]}, but the policy has only {arms[row]} arms to "
            "fill it. Check its arms and the pools. If the positions are not slots, make them a feature."
        )
