"""Which rows may teach the reward model that answers for which others."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from manyarm.logs.log import Log
from manyarm.logs.pages import page_starts
from manyarm.numerics.arrays import Array, Ints

# Where the logger learned, the shares of the log at which the model is brought up to date.
_STAGES = (0.15, 0.35, 0.6)
# Standard errors by which the stages must differ for the logger to count as changing.
_CAUTION = 4.0


class Folds(NamedTuple):
    of_rows: Ints
    teachers: Array  # folds x folds: true where the second teaches the model for the first

    @classmethod
    def in_turns(cls, log: Log, count: int) -> Self:
        pages, positions = log.pages, log.positions
        folds = np.arange(len(log)) % count
        if pages is not None:
            folds = np.searchsorted(page_starts(pages), np.arange(len(pages)), side="right") % count
        elif positions is not None:
            # Taking turns within each position, or lists of two would leave each model one slot.
            folds[np.argsort(positions, kind="stable")] = folds.copy()
        return cls(folds, ~np.eye(count, dtype=bool))

    @classmethod
    def fair(cls, log: Log, count: int) -> Self:
        """A logger that learns carries a row's luck into later rows, so then only the past may teach."""
        times = log.by_page(np.arange(len(log)) if log.times is None else log.times)
        stages = np.searchsorted(np.quantile(times, _STAGES), times)
        if _logger_changed(log, stages):
            return cls(stages, np.tri(len(_STAGES) + 1, k=-1, dtype=bool))
        return cls.in_turns(log, count)

    def only(self, log: Log, wanted: Array) -> Log:
        """The rows of the folds that `wanted` marks."""
        marks = np.split(wanted[self.of_rows], np.cumsum(list(map(len, log.chunks)))[:-1])
        return replace(
            log, chunks=[it[np.flatnonzero(own)] for it, own in zip(log.chunks, marks, strict=True)]
        )


def _logger_changed(log: Log, stages: Ints) -> bool:
    """Whether it became more or less sure, or came to favour other arms."""
    chances, arms = log.propensities, log.arm_numbers
    sureness = np.log(chances * log.pool_sizes)
    if np.ptp(sureness) < 1e-6:
        return False
    cells = np.bincount(stages * len(log.arm_ids) + arms, minlength=(stages.max() + 1) * len(log.arm_ids))
    counts = cells.reshape(-1, len(log.arm_ids))
    sizes = counts.sum(axis=1)
    expected, sums = (
        np.outer(sizes, counts.sum(axis=0)) / len(log),
        np.bincount(stages, sureness - sureness.mean()),
    )
    return _beyond_chance(sums, sizes * sureness.var()) or _beyond_chance(counts - expected, expected)


def _beyond_chance(gaps: Array, variances: Array) -> bool:
    squares = gaps[variances > 0] ** 2 / variances[variances > 0]
    return bool(squares.sum() > len(squares) + _CAUTION * np.sqrt(2 * len(squares)))
