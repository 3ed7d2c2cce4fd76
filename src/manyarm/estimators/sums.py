"""Means and covariances of per-row terms, which merge across chunks, and the intervals that they give."""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np

from manyarm.numerics.arrays import Floats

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
    rows: int
    means: Floats
    products: Floats  # of deviations from the means

    @classmethod
    def of(cls, *columns: Floats) -> Self:
        table = np.array(columns, dtype=np.float64)
        means = table.sum(axis=1) / max(table.shape[1], 1)
        table -= means[:, None]
        return cls(table.shape[1], means, table @ table.T)

    def __add__(self, other: "Sums") -> "Sums":
        rows, gap = self.rows + other.rows, other.means - self.means
        share = other.rows / max(rows, 1)
        between = np.outer(gap, gap) * self.rows * share
        return Sums(rows, self.means + gap * share, self.products + other.products + between)

    def square_sum(self, column: int) -> float:
        return float(self.products[column, column] + self.rows * self.means[column] ** 2)

    def error(self, coefficients: Floats, jump: float = 0.0) -> float:
        """The standard error of a combination of the means. One more reward would move its term by `jump`."""
        squares = max(float(coefficients @ self.products @ coefficients), 0.0) + _UNSEEN_REWARDS * jump**2
        return math.sqrt(squares / (self.rows * (self.rows - 1))) if self.rows > 1 else math.inf

    def interval(self, coefficients: Floats, jump: float = 0.0, comparisons: int = 1) -> Interval:
        return around(float(self.means @ coefficients), self.error(coefficients, jump), comparisons)


def around(value: float, error: float, comparisons: int = 1) -> Interval:
    """A normal interval that holds at once for so many comparisons, by Bonferroni's bound."""
    margin = NormalDist().inv_cdf(1 - (1 - CONFIDENCE) / (2 * comparisons)) * error
    return Interval(value, value - margin, value + margin)
