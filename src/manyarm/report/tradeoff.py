"""Several objectives, on a log or in a world: each one's lifts, and the trade-off between them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from typing import NamedTuple

from manyarm.estimators.sums import Interval
from manyarm.report.charts import COLOURS, INK, REST, Axis, Intervals, Plot, Series, Span
from manyarm.report.figures import PERCENT
from manyarm.report.parts import Part, Say, Table

_MOST_PLOTS = 5


class Line(NamedTuple):
    """A policy or an aim, with its relative lift on each objective."""

    name: str
    lifts: Mapping[str, Interval]
    spec: str = ""


def lifts_table(heading: str, lines: Sequence[Line]) -> Table:
    """An exact lift is given no interval."""
    rows = [
        (
            line.name,
            *(PERCENT(it.value) if it.low == it.high else PERCENT.whole(it) for it in line.lifts.values()),
        )
        for line in lines
    ]
    return Table((heading, *lines[0].lifts), rows)


def specs(curve: Sequence[Line]) -> list[Say]:
    return [Say(f"{point.name}: --policy {point.spec}", "aside") for point in curve]


def lift_charts(lines: Sequence[Line], minimised: Sequence[str]) -> Iterator[Intervals]:
    for name in lines[0].lifts:
        lifts, less = [line.lifts[name] for line in lines], name in minimised
        spans = [
            Span(line.name, lift, lift, PERCENT(lift.value), tone(lift, less))
            for line, lift in zip(lines, lifts, strict=True)
        ]
        axis = Axis.over((end for lift in lifts for end in lift), lifts=True, shares=True)
        yield Intervals(axis, spans, name + " (less is better)" * less)


def tone(lift: Interval, minimised: bool = False) -> str:
    if not (lift.low > 0 or lift.high < 0):
        return "plain"
    return "good" if (lift.low > 0) != minimised else "bad"


def curve_parts(curve: Sequence[Line], policies: Sequence[Line], baseline: str) -> Iterator[Part]:
    """The first objective against each other one."""
    first, *others = names = list(curve[0].lifts)
    numbered = [point._replace(name=f"{number}. {point.name}") for number, point in enumerate(curve, 1)]
    for other in others[:_MOST_PLOTS]:
        xs, ys = ([point.lifts[name].value for point in curve] for name in (first, other))
        marks = [str(number) for number in range(1, len(curve) + 1)]
        xs, ys, marks = map(list, zip(*sorted(zip(xs, ys, marks, strict=True)), strict=True))
        # Of three or more objectives, a pair's points lie on no one curve.
        series = [
            Series("aims, as numbered below", REST, xs, ys, "bold" if len(names) == 2 else None, marks=marks)
        ]
        series += [
            Series(line.name, colour, [line.lifts[first].value], [line.lifts[other].value], None, marks=[""])
            for line, colour in zip(policies, cycle(COLOURS))
            if {first, other} <= set(line.lifts)
        ]
        series.append(Series(baseline, INK, [0.0], [0.0], None, marks=[""]))
        x = Axis.over((it for one in series for it in one.xs), f"lift in {first}", lifts=True, shares=True)
        y = Axis.over((it for one in series for it in one.ys), f"lift in {other}", lifts=True, shares=True)
        yield Plot(x, y, series)
    yield lifts_table("aim", numbered)
    yield from specs(numbered)
