"""Means and covariances of per-row terms, which merge across chunks, and the intervals that they give."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from manyarm.numerics.arrays import Floats, Ints

CONFIDENCE = 0.95
# A sample variance knows nothing of rewards that have not come yet, so this many are added to it.
_UNSEEN_REWARDS = 2.0


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    def widened(self, down: float, up: float) -> "Interval":
        return Interval(self.value, self.low - down, self.high + up)


@dataclass(frozen=True)
class Sums:
    """Means are by row, and their scatter is by page. Unless pages are given, each row is one."""

    rows: int
    means: Floats
    products: Floats  # of each page's total deviations from the means
    pages: int
    # With these, deviations can be restated from other means.
    squared_lengths: float
    by_length: Floats  # the sum of each page's deviations times its length

    @classmethod
    def of(cls, *columns: Floats, starts: Ints | None = None) -> Self:
        """`starts` are the rows at which pages begin."""
        table = np.array(columns, dtype=np.float64)
        means = table.sum(axis=1) / max(table.shape[1], 1)
        table -= means[:, None]
        rows = table.shape[1]
        if starts is None:
            return cls(rows, means, table @ table.T, rows, rows, np.zeros(len(means)))
        table, lengths = np.add.reduceat(table, starts, axis=1), np.diff(starts, append=rows)
        return cls(rows, means, table @ table.T, len(starts), float(lengths @ lengths), table @ lengths)

    def __add__(self, other: "Sums") -> "Sums":
        rows = self.rows + other.rows
        means = self.means + (other.means - self.means) * (other.rows / max(rows, 1))
        products, by_length = self.products + other.products, self.by_length + other.by_length
        for part in (self, other):
            gap = part.means - means
            cross = np.outer(gap, part.by_length)
            products += cross + cross.T + np.outer(gap, gap) * part.squared_lengths
            by_length += gap * part.squared_lengths
        squared_lengths = self.squared_lengths + other.squared_lengths
        return Sums(rows, means, products, self.pages + other.pages, squared_lengths, by_length)

    def error(self, coefficients: Floats, jump: float = 0.0) -> float:
        """The standard error of a combination of the means. One more reward would move its term by `jump`."""
        squares = max(float(coefficients @ self.products @ coefficients), 0.0) + _UNSEEN_REWARDS * jump**2
        return math.sqrt(squares * self.pages / (self.pages - 1)) / self.rows if self.pages > 1 else math.inf

    def interval(self, coefficients: Floats, jump: float = 0.0, comparisons: int = 1) -> Interval:
        return around(float(self.means @ coefficients), self.error(coefficients, jump), comparisons)


def around(value: float, error: float, comparisons: int = 1) -> Interval:
    """A normal interval that holds at once for so many comparisons, by Bonferroni's bound."""
    margin = NormalDist().inv_cdf(1 - (1 - CONFIDENCE) / (2 * comparisons)) * error
    return Interval(value, value - margin, value + margin)
