"""Propensities for a log that has none, from a model of its logger. Each row's is from other rows' fit."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from manyarm.errors import InputError, shown
from manyarm.logs.bins import Bins
from manyarm.logs.lists import taken_arms
from manyarm.logs.log import ESTIMATED, Chunk, Log
from manyarm.logs.outcomes import Outcomes
from manyarm.logs.samples import Column, column_names, columns, row_width, sampled, scrambled
from manyarm.logs.softmax import Choices, Softmax
from manyarm.numerics.arrays import Array, Ints

_FOLDS = 3
_MOST_ARMS, _ROWS_PER_ARM = 1_000, 20
_FEWEST_FITTED, _MOST_FITTED = 30_000, 300_000
# The most scores, and the most inputs, that are held at once.
_SCORES, _INPUTS = 3_000_000, 25_000_000
# With more columns than this, numbers enter only as themselves and not by their bins too.
_MOST_BINNED = 40
_TIME_PARTS = 24
_SWITCHING = 0.01


def with_estimated_propensities(log: Log) -> Log:
    """Whatever propensities the log has are not read."""
    arms = len(log.arm_ids)
    if arms > _MOST_ARMS or len(log) < _ROWS_PER_ARM * arms:
        raise InputError(
            f"The log has {len(log):,} rows and {arms:,} arms. Estimating propensities needs "
            f"{_ROWS_PER_ARM} rows an arm, and at most {_MOST_ARMS:,} arms: group the arms, as by category, "
            "or collect a log that records `decision.propensity`."
        )
    width = row_width(log) + arms * len(log.chunks[0].affinities)
    most = min(max(_SCORES // arms, _FEWEST_FITTED), _MOST_FITTED, max(_INPUTS // (4 * width + 1), 5_000))
    sample, numbers = sampled(log, most)
    design = _Design(log, sample)
    choices, folds = design.choices(sample), _folds(sample, numbers)
    drawn = _fresh_draws(sample)
    # NumPy and SciPy each have a pool of threads, which fight over products too small to share.
    with threadpool_limits(1, "blas"):
        models = [Softmax.fitted(choices.only(drawn & (folds != fold))) for fold in range(_FOLDS)]

    chunks, start = [], 0
    for chunk in log.chunks:
        parts = [np.zeros(0)]
        for batch in replace(log, chunks=[chunk]).batches(min(most, _SCORES // arms)):
            choices, folds = design.choices(batch), _folds(batch, start + np.arange(len(batch)))
            chances = np.ones(len(batch))
            for fold, model in enumerate(models):
                rows = (folds == fold) & (True if batch.pinned is None else ~batch.pinned)
                chances[rows] = model.chances(choices.only(rows))
            parts.append(chances)
            start += len(batch)
        chunks.append(replace(chunk, propensities=np.concatenate(parts)))
    return replace(log, chunks=chunks, estimated=True, notes=(*log.notes, ESTIMATED, design.note(models)))


def _fresh_draws(rows: Chunk) -> Array:
    """Not pinned slots, nor the later visits of users who keep their arm, as in an A/B test."""
    drawn = np.ones(len(rows), bool) if rows.pinned is None else ~rows.pinned
    if rows.users is not None:
        _, firsts, user = np.unique(rows.users, return_index=True, return_inverse=True)
        later = firsts[user] != np.arange(len(rows))
        if np.count_nonzero(later & (rows.arms != rows.arms[firsts[user]])) <= _SWITCHING * later.sum():
            drawn &= ~later
    return drawn


def _folds(chunk: Chunk, numbers: Ints) -> Array:
    """A user's rows, or a page's, are in one fold."""
    units = next(it for it in (chunk.users, chunk.pages, numbers) if it is not None)
    return scrambled(np.asarray(units, np.int64)) % np.uint64(_FOLDS)


class _Design:
    """What the logger may have seen: the features that are no outcomes, the time and the position."""

    def __init__(self, log: Log, sample: Chunk) -> None:
        self._log, names = log, column_names(sample.contexts)
        outcomes = Outcomes(sample.arms, sample.rewards)
        self._names = [
            name
            for name, column in zip(names, columns(sample.contexts, names), strict=True)
            if name in log.kept or not outcomes.sign(column)
        ]
        self._codings: list[tuple[Bins, Ints, float, float]] = []
        self._owners: list[str] = []  # the column behind each input
        for label, column in self._columns(sample):
            bins = Bins.of(column, _TIME_PARTS if column is sample.times else 8)
            used = np.flatnonzero(np.bincount(bins.codes(column)))
            centre = spread = 0.0
            if isinstance(column, np.ndarray) and len(known := column[~np.isnan(column)]):
                centre, spread = known.mean(), known.std()
                if len(used) <= 2 or (len(self._names) > _MOST_BINNED and column is not sample.times):
                    used = used[used == 0]
            self._codings.append((bins, used, centre, spread))
            self._owners += [label] * (len(used) + bool(spread))

    def _columns(self, chunk: Chunk) -> Iterator[tuple[str, Column]]:
        yield from zip(map(shown, self._names), columns(chunk.contexts, self._names), strict=True)
        if chunk.times is not None:
            yield "the time", chunk.times
        if chunk.positions is not None:
            yield "the position", chunk.positions.astype(np.float64)

    def choices(self, chunk: Chunk) -> Choices:
        inputs, place = np.ones((1 + len(self._owners), len(chunk)), np.float32), 1
        for (_, column), (bins, used, centre, spread) in zip(
            self._columns(chunk), self._codings, strict=True
        ):
            if spread:
                inputs[place] = np.nan_to_num(np.clip((np.asarray(column) - centre) / spread, -5, 5))
                place += 1
            if len(used):
                inputs[place : place + len(used)] = bins.codes(column) == used[:, None]
                place += len(used)
        affinities = [values.T.astype(np.float32) for values in chunk.affinities.values()]
        return Choices(inputs, affinities, self._open(chunk), chunk.arms)

    def _open(self, chunk: Chunk) -> Array:
        pools, rows = self._log.pools, np.arange(len(chunk))
        # The last line takes the -1 with which lists of taken arms are filled out.
        is_open = np.zeros((len(self._log.arm_ids) + 1, len(chunk)), bool)
        if len(pools) == 1:
            is_open[pools.members] = True
        else:
            is_open[pools.offers(chunk.pools)[::-1]] = True
        is_open[taken_arms(chunk, self._log.conditional), rows[:, None]] = False
        return is_open[:-1]

    def note(self, models: list[Softmax]) -> str:
        agreed = functools.reduce(np.intersect1d, (model.pairs for model in models))
        used = list(dict.fromkeys(self._owners[index - 1] for index in agreed if index))
        listed = ", ".join(used[:8]) + (f" and {len(used) - 8:,} more" if len(used) > 8 else "")
        return f"The model of the logger uses {listed or 'no feature'}."
