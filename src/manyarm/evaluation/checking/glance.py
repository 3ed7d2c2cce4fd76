"""Whether a log needs screening. On an array that takes longer than a replay, so a sample is asked first.

A glance accuses nothing. It errs towards the full checks, which only cost time.
"""

import numpy as np

from manyarm.logs.log import Chunk, Log
from manyarm.logs.outcomes import rewarded_rows
from manyarm.numerics.arrays import Floats, Ints, spread_over

_ROWS, _FEWEST_REWARDS = 768, 100
# In standard errors. An honest feature may go with the reward too, but seldom by half its deviation.
_CLEAR, _TELLING = 4.0, 0.5


def may_leak(log: Log) -> bool:
    if log.screened or not len(log) or (first := log.chunks[0]).contexts is None:
        return False
    if not isinstance(first.contexts, np.ndarray) or len(log.chunks) > 1:
        return True
    rows = spread_over(len(first), _ROWS)
    x = first.contexts.take(rows, axis=0)
    return _follows_arm(x, first.arms[rows]) or any(
        _follows_reward(first, x, rows, rewards) for rewards in first.rewards.T
    )


def _follows_arm(x: Floats, arms: Ints) -> bool:
    """Whether some column's mean differs by arm, as it also does where the logger read it."""
    order = np.argsort(arms)
    starts = np.flatnonzero(np.diff(arms[order], prepend=-1))
    x, freedom = x[order] - x.mean(axis=0), len(starts) - 1
    between = 1.0 / np.diff(starts, append=len(x)) @ np.square(np.add.reduceat(x, starts))
    by_chance = min((freedom + _CLEAR * np.sqrt(2 * freedom) + _CLEAR**2 / 2) / len(x), 0.99)
    return bool((between > by_chance * np.einsum("ij,ij->j", x, x))[(x != x[0]).any(axis=0)].any())


def _follows_reward(chunk: Chunk, x: Floats, rows: Ints, rewards: Floats) -> bool:
    """Whether some column differs much in rewarded rows, or varies in them alone."""
    assert isinstance(chunk.contexts, np.ndarray)
    own = rewards[rows]
    high = own > np.median(own) if (rewarded := rewarded_rows(own)) is None else rewarded
    if high.all() or not len(plain := x[~high]):
        return False
    if len(hits := x[high]) < _FEWEST_REWARDS:
        found = np.flatnonzero(rewards > own[~high].max())
        hits = chunk.contexts.take(found[spread_over(len(found), _ROWS // 2)], axis=0)
    if not len(hits):
        return False
    centre = plain[0] + (plain - plain[0]).mean(axis=0)
    spread, shift = np.sqrt(np.square(plain - centre).mean(axis=0)), np.abs((hits - centre).mean(axis=0))
    return bool((shift > max(_TELLING, _CLEAR * np.sqrt(1 / len(hits) + 1 / len(plain))) * spread).any())
