"""Charts as positions in percent, which a page lays out at any width with its text at full size."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from manyarm.estimators.sums import Interval

# The style sheet has a class for each of these.
COLOURS = tuple(f"c{number}" for number in range(7))
SHADES = tuple(f"s{number}" for number in range(5))
INK, SOFT, REST = "ink", "soft", "rest"
_MOST_STEPS, _MARGIN = 6, 0.05


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]
    title: str = ""

    @classmethod
    def over(
        cls, values: Iterable[float], title: str = "", *, lifts: bool = False, shares: bool = False
    ) -> Self:
        """With round ticks. `lifts` have signs and include 0, and `shares` are written in percent."""
        known = [value for value in values if math.isfinite(value)] + [0.0] * lifts or [0.0]
        low, high = min(known), max(known)
        size = max(abs(low), abs(high))
        margin = _MARGIN * (high - low if high - low > 1e-9 * size else size or 1.0)
        low, high = low - margin * (lifts or low != 0 or high == 0), high + margin
        power = 10.0 ** math.floor(math.log10((high - low) / _MOST_STEPS))
        step = next(it * power for it in (1, 2, 5, 10, 20) if (high - low) / (it * power) <= _MOST_STEPS)
        ticks = [step * count for count in range(math.ceil(low / step), math.floor(high / step) + 1)]
        return cls(low, high, [(tick, _label(tick, size, lifts, shares)) for tick in ticks], title)

    def at(self, value: float) -> float:
        """What lies beyond the axis is put at its end."""
        return round(min(max(100 * (value - self.low) / (self.high - self.low), 0.0), 100.0), 2)


def _label(value: float, largest: float, signed: bool, share: bool) -> str:
    units = (1e12, 1, ""), (1e9, 1e9, "bn"), (1e6, 1e6, "M"), (1e4, 1e3, "k"), (0, 1, "")
    _, size, unit = (0, 0.01, "%") if share else next(it for it in units if it[0] <= largest)
    return f"{value / size:{'+' * signed},.10g}{unit}" if value else "0"


class Span(NamedTuple):
    name: str
    inner: Interval
    outer: Interval
    figure: str
    tone: str


@dataclass(frozen=True)
class Intervals:
    """A dot, a bar and a whisker for each row, about a line at 0."""

    axis: Axis
    rows: Sequence[Span]
    title: str = ""


class Bar(NamedTuple):
    name: str
    remark: str
    shares: Sequence[float]  # one for each key


@dataclass(frozen=True)
class Bars:
    """Stacked bars in titled groups. Each key is a name and a colour."""

    keys: Sequence[tuple[str, str]]
    groups: Sequence[tuple[str, Sequence[Bar]]]


@dataclass(frozen=True)
class Series:
    name: str
    colour: str
    xs: Sequence[float]
    ys: Sequence[float]
    line: str | None = "solid"  # or "bold" or "dashed"
    band: Sequence[float] = ()  # how far it reaches on each side
    marks: Sequence[str] = ()  # a dot at each point, with this written over it


@dataclass(frozen=True)
class Plot:
    x: Axis
    y: Axis
    series: Sequence[Series]
    title: str = ""

    def points(self, xs: Iterable[float], ys: Iterable[float]) -> list[tuple[float, float]]:
        """From the left and from the top."""
        pairs = zip(xs, ys, strict=True)
        return [(self.x.at(x), round(100 - self.y.at(y), 2)) for x, y in pairs if not math.isnan(x + y)]

    def outline(self, series: Series) -> list[tuple[float, float]]:
        """Around its band."""
        top, bottom = (
            [y + side * it for y, it in zip(series.ys, series.band, strict=True)] for side in (1, -1)
        )
        return self.points(series.xs, top) + self.points(series.xs, bottom)[::-1]
