"""Numbers as they are written."""

import math
from dataclasses import dataclass
from typing import Self

from manyarm.estimators.sums import Interval

ANYTIME = "Intervals hold however often you look at the growing log, and are wider for it."
_MOST_PLACES = 12


@dataclass(frozen=True)
class Style:
    """One number of decimals for all the figures of a table."""

    spec: str

    @classmethod
    def for_sizes(cls, *sizes: float) -> Self:
        """Three digits of the largest."""
        size = max((abs(it) for it in sizes if math.isfinite(it)), default=0.0) or 1.0
        return cls(f"z,.{min(max(2 - math.floor(math.log10(size)), 0), _MOST_PLACES)}f")

    @property
    def signed(self) -> Style:
        return Style("+" + self.spec)

    def __call__(self, value: float) -> str:
        if math.isfinite(value):
            return format(value, self.spec)
        return "unknown" if math.isnan(value) else "∞" if value > 0 else "-∞"

    def ends(self, low: float, high: float) -> str:
        return f"{self(low)} to {self(high)}"

    def whole(self, interval: Interval, between: str = "\n") -> str:
        return f"{self(interval.value)}{between}{self.ends(interval.low, interval.high)}"


PERCENT = Style("+z,.1%")
