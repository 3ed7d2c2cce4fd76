"""The order in which `compare` walks through a log, and where it stops to refit."""

import math

import numpy as np

from manyarm.evaluation.weighing import row_cuts
from manyarm.logs.log import Log
from manyarm.logs.pages import page_starts
from manyarm.logs.partitions import of_partitions
from manyarm.numerics.arrays import Floats, Ints, spread_over

# The first rows tune the candidates. The rest judge them, in so many steps with a refit between.
_TUNING_SHARE, _STEPS = 0.3, 10
# For those who look every day, tuning takes a power of four rows, and each step adds a quarter.
_RETUNING_GROWTH, _STEP_GROWTH = 4, 1.25
# Each tuning starts a new confidence sequence. So many cover logs from 50 rows to 800 million.
SEQUENCES = 12
_SAMPLE_ROWS = 5000


def steps(log: Log, count: int, anytime: bool) -> list[int]:
    """The rows at which steps begin, and the end, in a log of `count` rows or pages.

    With `anytime`, more rows only add steps and leave the earlier ones as they were, until the next tuning.
    """
    if not anytime:
        return row_cuts(log, np.linspace(_TUNING_SHARE, 1, _STEPS + 1).tolist())
    first = _RETUNING_GROWTH ** max(int(math.log(_TUNING_SHARE * count, _RETUNING_GROWTH)), 1)
    starts = np.floor(first * _STEP_GROWTH ** np.arange(math.log(count / first, _STEP_GROWTH)))
    return row_cuts(log, [*(starts / count).tolist(), 1.0])


def in_fair_order(log: Log, seed: int, notes: list[str]) -> Log:
    """Time order. Rows whose order says nothing of time, and may say much of their outcome, are shuffled."""
    log = log.in_time_order()
    if not log.has_times:
        if not _sorted_by_outcome(log):
            return log
        notes.append("The log has no times and is sorted by arm or by reward, so its rows were shuffled.")
    elif _longest_tie(log) <= max(len(log) // 100, 10):
        return log
    keys = log.by_page(np.random.default_rng(seed).random(len(log)))
    order = np.lexsort((keys, log.page_times) if log.has_times else (keys,))
    del keys
    return log.reordered(order)


def _longest_tie(log: Log) -> int:
    """The log must be in time order."""
    times, counts = map(np.concatenate, zip(*of_partitions(_telling_ties, log), strict=True))
    return int(np.bincount(np.unique(times, return_inverse=True)[1], counts).max())


def _telling_ties(log: Log) -> tuple[Floats, Ints]:
    """The time and length of its longest run, and of those at its ends, which may go on in its neighbours."""
    times = log.page_times
    bounds = np.flatnonzero(np.r_[True, times[1:] != times[:-1], True])
    runs = np.unique([0, np.diff(bounds).argmax(), len(bounds) - 2])
    return times[bounds[runs]], np.diff(bounds)[runs]


def _sorted_by_outcome(log: Log) -> bool:
    """Whether equal rewards or arms stand together, or all rise or fall, far more than by chance."""
    counts, samples = zip(*of_partitions(_moves, log), strict=True)
    rewards, propensities = np.concatenate(samples, axis=1)
    shares = np.unique(rewards, return_counts=True)[1] / len(rewards)
    steps, rises, falls = np.sum(counts, axis=0)
    expected_changes = steps * (1 - np.array([shares @ shares, propensities.mean()]))
    return bool(((expected_changes > 10) & (np.minimum(rises, falls) < expected_changes / 10)).any())


def _moves(log: Log) -> tuple[Ints, Floats]:
    """The steps, rises and falls of top slots' rewards and arms. Then some rewards and propensities."""
    tops = np.arange(len(log)) if log.pages is None else page_starts(log.pages)
    rewards, some = log.rewards.reshape(len(log), -1)[:, 0], tops[spread_over(len(tops), _SAMPLE_ROWS)]
    steps = np.diff([rewards[tops], log.arm_numbers[tops]])
    counts = [np.count_nonzero(marks, axis=1) for marks in (np.ones_like(steps), steps > 0, steps < 0)]
    return np.array(counts), np.array([rewards[some], log.propensities[some]])
