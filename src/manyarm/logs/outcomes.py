"""Columns that give the reward away. No propensity is needed to see that they came after the decision."""

import math

import numpy as np

from manyarm.errors import shown
from manyarm.logs.samples import Column
from manyarm.numerics.arrays import Array, Floats, Ints, spread_over

# A reward that is this common stands for "nothing happened".
_RESTING_SHARE = 0.25
# Not 1, as a real log loses a click now and then.
_PURE = 0.98
_MOST = 0.9
_FEWEST_ROWS = 15
# The log-odds against chance that is asked of all the rows, and of those outside their commonest arm.
_CLEAR, _CLEAR_ELSEWHERE = 16.0, 7.0


def rewarded_rows(rewards: Floats) -> Array | None:
    """Where something happened, as with clicks or purchases. None for rewards such as ratings."""
    counts = {rest: np.count_nonzero(rewards == rest) for rest in (rewards.min(), 0.0)}
    # Where a click is 0 and no click is -1, it is the lower that rests.
    rest = rewards.min() if rewards.max() == 0 else max(counts, key=counts.__getitem__)
    return rewards != rest if _RESTING_SHARE * len(rewards) <= counts[rest] < len(rewards) else None


def _off_usual(column: Column, rows: Array) -> tuple[Array, str] | None:
    """Where the column leaves the value that it has in most of `rows`, and that value, if there is one."""
    some = np.flatnonzero(rows)
    some = some[spread_over(len(some), 201)]
    if not len(some):
        return None
    if isinstance(column, np.ndarray):
        usual = np.sort(column[some])[len(some) // 2]
        off, name = (~np.isnan(column), "missing") if np.isnan(usual) else (column != usual, f"{usual:.6g}")
    else:
        level = column.gather(some).sort()[len(some) // 2]
        off, name = column.ne_missing(level).to_numpy(), "missing" if level is None else shown(level)
    return (off, name) if off[some].mean() < 0.5 else None


class Outcomes:
    """An honest feature may foretell a reward for the right arm. It does not promise one for any arm."""

    def __init__(self, arms: Ints, rewards: Floats) -> None:
        self._arms = arms
        self._objectives = []
        for values in rewards.T:
            if (rewarded := rewarded_rows(values)) is not None:
                rates = np.bincount(arms, rewarded) / np.maximum(np.bincount(arms), 1)
                self._objectives.append((rewarded, np.ptp(values[rewarded]) == 0, rates))

    def sign(self, column: Column) -> str | None:
        """How the column gives a reward away, if it does, to follow its name."""
        for rewarded, two_valued, rates in self._objectives:
            if usual := _off_usual(column, ~rewarded):
                off, value = usual
                # Where amounts vary, a few sure customers are no sign: the arm may still matter to them.
                if (two_valued or off[rewarded].mean() >= _MOST) and self._sure(off, rewarded, rates):
                    return f"is {value} except in {_tally(off, rewarded)}"
            if two_valued and isinstance(column, np.ndarray):
                values = np.sort(column[rewarded])
                low, high = values[int((1 - _MOST) * len(values))], values[int(_MOST * (len(values) - 1))]
                for words, off in ((f"least {low:.6g}", column >= low), (f"most {high:.6g}", column <= high)):
                    if off[rewarded].mean() > 0.5 and self._sure(off, rewarded, rates):
                        return f"is at {words} in {_tally(off, rewarded)}"
        return None

    def _sure(self, rows: Array, rewarded: Array, rates: Floats) -> bool:
        count = np.count_nonzero(rows)
        if count < _FEWEST_ROWS or np.count_nonzero(rows & rewarded) < _PURE * count:
            return False
        by_arm = np.bincount(self._arms[rows], minlength=len(rates))
        odds = -by_arm * np.log(np.clip(rates / _PURE, 1 / len(rows), 1))
        return bool(math.fsum(odds) > _CLEAR and odds.sum() - odds[by_arm.argmax()] > _CLEAR_ELSEWHERE)


def _tally(rows: Array, rewarded: Array) -> str:
    count, hits = np.count_nonzero(rows), np.count_nonzero(rows & rewarded)
    return f"{count:,} rows, {'all' if hits == count else f'{hits:,}'} of them rewarded, whatever the arm"
