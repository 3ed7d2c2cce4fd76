"""The order in which `compare` walks through a log, and where it stops to refit."""

import math

import numpy as np

from manyarm.evaluation.weighing import row_cuts
from manyarm.logs.log import Log
from manyarm.logs.pages import page_starts
from manyarm.numerics.arrays import Array

# The first rows tune the candidates. The rest judge them, in so many steps with a refit between.
_TUNING_SHARE, _STEPS = 0.3, 10
# For those who look every day, tuning takes a power of four rows, and each step adds a quarter.
_RETUNING_GROWTH, _STEP_GROWTH = 4, 1.25
# Each tuning starts a new confidence sequence. So many cover logs from 50 rows to 800 million.
SEQUENCES = 12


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
    if (times := log.times) is None:
        if not _sorted_by_outcome(log):
            return log
        notes.append("The log has no times and is sorted by arm or by reward, so its rows were shuffled.")
    elif _longest_tie(times := log.by_page(times)) <= max(len(log) // 100, 10):
        return log
    keys = log.by_page(np.random.default_rng(seed).random(len(log)))
    order = np.lexsort((keys,) if times is None else (keys, times))
    del keys, times
    return log.reordered(order)


def _longest_tie(times: Array) -> int:
    return int(np.diff(np.flatnonzero(np.r_[True, times[1:] != times[:-1], True])).max())


def _sorted_by_outcome(log: Log) -> bool:
    tops = slice(None) if log.pages is None else page_starts(log.pages)
    rewards = log.rewards.reshape(len(log), -1)[tops, 0]
    shares = np.unique(rewards, return_counts=True)[1] / len(rewards)
    by_reward = _grouped(rewards, float(shares @ shares))
    return by_reward or _grouped(log.arm_numbers[tops], float(log.propensities[tops].mean()))


def _grouped(column: Array, repeat_chance: float) -> bool:
    """Whether equal values stand together, or all rise or fall, far more than chance would have it."""
    steps = np.diff(column)
    expected_changes = len(steps) * (1 - repeat_chance)
    rarely = min(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0))
    return bool(expected_changes > 10 and rarely < expected_changes / 10)
