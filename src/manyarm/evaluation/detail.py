"""What a report shows of the walk forward, gathered in memory that does not grow with the log."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from manyarm.arms import ArmId
from manyarm.logs.log import Chunk, Log
from manyarm.numerics.arrays import Array, Floats, Ints, spread_over
from manyarm.numerics.sparse_rows import SparseRows

WINDOWS = 10
# Weights are counted in the bins that these bound.
WEIGHT_EDGES = (2.0, 5.0, 20.0, 100.0)
# The sample of rows for which each candidate's probabilities are kept.
_MOST_SAMPLED, _FEWEST_SAMPLED, _SAMPLED_CELLS, _MOST_COLUMNS = 20_000, 200, 2**20, 100


class Trace(NamedTuple):
    """The mean reward in each window. Its standard error takes rows as independent."""

    means: Floats
    errors: Floats


class Seen(NamedTuple):
    """One candidate."""

    trace: Trace
    rows_by_weight: Floats  # the share of rows in each bin
    weight_by_weight: Floats  # the share of all weight in each bin
    shares: Array  # sampled rows x places in the row's pool


@dataclass(frozen=True, eq=False)
class Detail:
    """The judged rows in windows of equal length, and a sample of them."""

    first_rows: Ints  # of each window, in the log as it was judged
    rows: Ints
    times: Floats | None  # each window's mean
    logger: Trace
    candidates: dict[str, Seen]
    arm_ids: tuple[ArmId, ...]
    sample: Chunk
    offered: Ints  # the arm in each place of each sampled row, or -1


class Details:
    """Gathers a `Detail`, from every judged row once, in order: `begin` a batch, and `add` each candidate.

    A partition's rows may go to a `blank` instead, which is then included. No array is kept or changed.
    """

    def __init__(self, log: Log, start: int, candidates: int) -> None:
        self._arm_ids, self._pools, self._start, self._judged = (
            log.arm_ids,
            log.pools,
            start,
            len(log) - start,
        )
        self._count, affordable = min(WINDOWS, self._judged), _SAMPLED_CELLS // int(log.pools.sizes.max())
        self._wanted = spread_over(self._judged, min(max(affordable, _FEWEST_SAMPLED), _MOST_SAMPLED))
        # Sums are of the distance from one reward, to keep their precision.
        self._origin = float(log[start:].chunks[0].rewards[0, 0])
        self._empty(candidates, 0)

    def _empty(self, candidates: int, done: int) -> None:
        self._done, self._rows, self._times = done, np.zeros(self._count, np.int64), np.zeros(self._count)
        self._sums = np.zeros((candidates + 1, 2, self._count))  # the last is the logger's
        self._bins = np.zeros((candidates, 2, len(WEIGHT_EDGES) + 1))
        self._samples: list[Chunk] = []
        self._shares: list[list[Array]] = [[] for _ in range(candidates)]
        self._windows = self._picked = np.empty(0, np.int64)

    def blank(self, row: int) -> Self:
        """One like this with no rows yet, whose first will be that row of the log."""
        (other := copy.copy(self))._empty(len(self._shares), row - self._start)
        return other

    def __getstate__(self) -> dict[str, Any]:
        """Without the last batch's windows, which have an entry for each row."""
        return vars(self) | {"_windows": self._windows[:0]}

    def include(self, later: Details) -> None:
        self._rows += later._rows
        self._times += later._times
        self._sums += later._sums
        self._bins += later._bins
        self._samples += later._samples
        for own, more in zip(self._shares, later._shares, strict=True):
            own.extend(more)

    def begin(self, chunk: Chunk) -> None:
        first, self._done = self._done, self._done + len(chunk)
        self._windows = np.arange(first, self._done) * self._count // self._judged
        self._picked = self._wanted[slice(*np.searchsorted(self._wanted, [first, self._done]))] - first
        self._rows += np.bincount(self._windows, minlength=self._count)
        if chunk.times is not None:
            self._times += np.bincount(self._windows, chunk.times, self._count)
        self._sum(-1, chunk.rewards[:, 0])
        if len(self._picked):
            self._samples.append(_slim(chunk)[self._picked])

    def add(self, candidate: int, terms: Floats, weights: Floats, shares: Floats) -> None:
        """The mean of `terms` is its value. `weights` are uncapped, and `shares` are rows x places."""
        self._sum(candidate, terms)
        # Most weights are in the first bin, so only the others are looked up.
        heavy = weights[weights >= WEIGHT_EDGES[0]]
        bins, size = np.searchsorted(WEIGHT_EDGES, heavy, "right"), len(WEIGHT_EDGES) + 1
        self._bins[candidate] += np.bincount(bins, minlength=size), np.bincount(bins, heavy, size)
        self._bins[candidate, :, 0] += len(weights) - len(heavy), max(weights.sum() - heavy.sum(), 0.0)
        if len(self._picked):
            self._shares[candidate].append(shares[self._picked].astype(np.float32))

    def finished(self, names: Sequence[str]) -> Detail:
        sample = Chunk.joined(self._samples)
        means, squares = self._sums[:, 0] / self._rows, self._sums[:, 1] / self._rows
        errors = np.sqrt(np.maximum(squares - means**2, 0.0) / np.maximum(self._rows - 1, 1))
        *traces, logger = map(Trace, means + self._origin, errors, strict=True)
        bins = self._bins / np.maximum(self._bins.sum(axis=2, keepdims=True), np.finfo(float).tiny)
        seen = map(Seen, traces, bins[:, 0], bins[:, 1], map(np.concatenate, self._shares), strict=True)
        return Detail(
            first_rows=self._start + np.cumsum(self._rows) - self._rows,
            rows=self._rows,
            times=None if sample.times is None else self._times / self._rows,
            logger=logger,
            candidates=dict(zip(names, seen, strict=True)),
            arm_ids=self._arm_ids,
            sample=sample,
            offered=self._pools.table(sample.pools),
        )

    def _sum(self, index: int, values: Floats) -> None:
        values = values - self._origin
        self._sums[index] += [np.bincount(self._windows, it, self._count) for it in (values, values**2)]


def _slim(chunk: Chunk) -> Chunk:
    """Without what could be very wide. Sparse columns have no names, so they make no segments."""
    contexts = chunk.contexts
    if contexts is None or isinstance(contexts, SparseRows) or not contexts.shape[1]:
        return replace(chunk, contexts=None, affinities={})
    return replace(chunk, contexts=contexts[:, :_MOST_COLUMNS], affinities={})
