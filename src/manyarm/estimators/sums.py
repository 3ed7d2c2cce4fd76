"""Means and covariances of per-row terms, which merge across chunks, and the intervals that they give."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from manyarm.numerics.arrays import Floats, Ints, padded

CONFIDENCE = 0.95
# A sample variance knows nothing of rewards that have not come yet, so this many are added to it.
_UNSEEN_REWARDS = 2.0
# Groups of users are as independent as users are, and so many give a variance to within 2%.
_USER_GROUPS = 8192
# A confidence sequence is tightest at about eight times this sum of squared weights.
_SEQUENCE_SCALE = 2000.0


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    def widened(self, down: float, up: float) -> Interval:
        return Interval(self.value, self.low - down, self.high + up)

    def holding(self, value: float) -> Interval:
        """The interval for another estimate of the same thing."""
        return Interval(value, min(self.low, value), max(self.high, value))


@dataclass(frozen=True)
class Sums:
    """Means are by row, and their scatter is by page or by user. Unless pages are given, each row is one."""

    rows: int
    means: Floats
    products: Floats  # of each page's total deviations from the means
    pages: int
    # With these, deviations can be restated from other means.
    squared_lengths: float
    by_length: Floats  # the sum of each page's deviations times its length
    by_user: Floats | None = None  # for each group of users, its total deviations and then its rows

    @classmethod
    def of(cls, *columns: Floats, starts: Ints | None = None, users: Ints | None = None) -> Self:
        """`starts` are the rows at which pages begin, and `users` has a number for each row's user."""
        table = np.array(columns, dtype=np.float64)
        means = table.sum(axis=1) / max(table.shape[1], 1)
        table -= means[:, None]
        rows, by_user = table.shape[1], None
        if users is not None:
            groups = users % _USER_GROUPS
            by_user = np.array([np.bincount(groups, column) for column in (*table, None)], np.float64)
        if starts is None:
            return cls(rows, means, table @ table.T, rows, rows, np.zeros(len(means)), by_user)
        table, lengths = np.add.reduceat(table, starts, axis=1), np.diff(starts, append=rows)
        squares = float(lengths @ lengths)
        return cls(rows, means, table @ table.T, len(starts), squares, table @ lengths, by_user)

    def __add__(self, other: Sums) -> Sums:
        rows = self.rows + other.rows
        means = self.means + (other.means - self.means) * (other.rows / max(rows, 1))
        products, by_length = self.products + other.products, self.by_length + other.by_length
        for part in (self, other):
            gap = part.means - means
            cross = np.outer(gap, part.by_length)
            products += cross + cross.T + np.outer(gap, gap) * part.squared_lengths
            by_length += gap * part.squared_lengths
        squared_lengths, by_user = self.squared_lengths + other.squared_lengths, None
        if self.by_user is not None and other.by_user is not None:
            by_user = np.zeros((len(means) + 1, max(self.by_user.shape[1], other.by_user.shape[1])))
            for own, gap in ((self.by_user, self.means - means), (other.by_user, other.means - means)):
                by_user += padded(own + np.outer(np.append(gap, 0.0), own[-1]), *by_user.shape)
        return Sums(rows, means, products, self.pages + other.pages, squared_lengths, by_length, by_user)

    def error(self, coefficients: Floats, jump: float = 0.0) -> float:
        """The standard error of a combination of the means. One more reward would move its term by `jump`."""
        if self.pages < 2 or self._freedom == 0.0:
            return math.inf
        squares, unseen = (
            max(float(coefficients @ self.products @ coefficients), 0.0),
            _UNSEEN_REWARDS * jump**2,
        )
        if self.by_user is not None:
            # A heavy user draws the mean towards itself, which hides that share of its deviation.
            totals, shares = coefficients @ self.by_user[:-1], self.by_user[-1] / self.rows
            squares = max(squares, float(totals @ (totals / (1 - shares))))
        return math.sqrt((squares + unseen) * self.pages / (self.pages - 1)) / self.rows

    def margin(self, coefficients: Floats, jump: float = 0.0, comparisons: float = 1) -> float:
        error = self.error(coefficients, jump)
        if math.isinf(self._freedom) or math.isinf(error):
            return critical(comparisons) * error
        from scipy.special import stdtrit

        return -float(stdtrit(self._freedom, _tail(comparisons))) * error

    def interval(self, coefficients: Floats, jump: float = 0.0, comparisons: float = 1) -> Interval:
        value, margin = float(self.means @ coefficients), self.margin(coefficients, jump, comparisons)
        return Interval(value, value - margin, value + margin)

    @cached_property
    def _freedom(self) -> float:
        """One less than the users, if all have as many rows. A few heavy ones leave far fewer degrees."""
        if self.by_user is None:
            return math.inf
        rows = self.by_user[-1]
        return float((rows**2).sum() ** 3 / (rows**3).sum() ** 2 * (1 - 1 / np.count_nonzero(rows)))


def critical(comparisons: float = 1) -> float:
    """The standard errors in a normal interval that holds at once for so many comparisons (Bonferroni)."""
    return -NormalDist().inv_cdf(_tail(comparisons))


def around(value: float, error: float, comparisons: float = 1) -> Interval:
    margin = critical(comparisons) * error
    return Interval(value, value - margin, value + margin)


def at_any_time(squared_weights: float, comparisons: float = 1) -> float:
    """The number of comparisons that calls for as much caution as making these after every row.

    This is Robbins's normal mixture boundary, with the sum of squared weights for its clock.
    """
    clock = max(squared_weights / _SEQUENCE_SCALE, 1e-9)
    errors = math.sqrt((1 + 1 / clock) * (math.log1p(clock) - 2 * math.log(2 * _tail(comparisons))))
    return (1 - CONFIDENCE) / max(math.erfc(errors / math.sqrt(2)), 1e-250)


def _tail(comparisons: float) -> float:
    return (1 - CONFIDENCE) / (2 * comparisons)
