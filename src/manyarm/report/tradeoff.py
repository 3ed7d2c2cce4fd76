"""Several objectives, on a log or in a world: each one's lifts, and the trade-off between them."""

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import batched, cycle
from typing import NamedTuple

import numpy as np

from manyarm.estimators.sums import Interval
from manyarm.evaluation.yardstick import Yardstick
from manyarm.report.charts import COLOURS, INK, SOFT, Axis, Intervals, Plot, Series, Span
from manyarm.report.numbers import PERCENT
from manyarm.report.parts import Part, Say, Table

_MOST_PLOTS, _MOST_COLUMNS, _NEAR = 5, 5, 0.04


class Line(NamedTuple):
    """A policy or an aim, with its relative lift on each objective."""

    name: str
    lifts: Mapping[str, Interval]
    spec: str = ""
    harmed: Collection[str] = ()


GINI = Say(
    "A Gini value is a weighted mean of the objectives, each on its own scale, in which the one that fares "
    "worst counts most.",
    "aside",
)


def lifts_tables(heading: str, lines: Sequence[Line]) -> Iterator[Table]:
    """A few objectives to a table, so that no figure is folded. An exact lift is given no interval."""
    for names in batched(lines[0].lifts, _MOST_COLUMNS, strict=False):
        lifts = [[line.lifts[name] for name in names] for line in lines]
        rows = [
            (line.name, *(PERCENT(it.value) if it.low == it.high else PERCENT.whole(it) for it in own))
            for line, own in zip(lines, lifts, strict=True)
        ]
        harms = {
            (row, column)
            for row, line in enumerate(lines)
            for column, name in enumerate(names, 1)
            if name in line.harmed
        }
        yield Table((heading, *names), rows, harms)


def weighting(yardstick: Yardstick) -> str:
    weights = ", ".join(f"{weight:.3g}" for weight in yardstick.weights)
    scales = ", ".join(
        f"{name} {scale:.4g}" + " (minimised)" * (name in yardstick.minimise)
        for name, scale in zip(yardstick.objectives, yardstick.scales, strict=True)
    )
    return f"with weights {weights} from the worst objective up. Scales: {scales}."


def specs(curve: Sequence[Line]) -> list[Say]:
    return [Say(f"{point.name}: --policy {shlex.quote(point.spec)}", "code") for point in curve]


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
        # Aims that reach much the same point share a mark.
        near = _NEAR * np.array([max(abs(it.lifts[name].value) for it in curve) for name in (first, other)])
        places: dict[tuple[float, float], list[str]] = {}
        for number, point in enumerate(curve, 1):
            place = point.lifts[first].value, point.lifts[other].value
            place = next((it for it in places if (np.abs(np.subtract(it, place)) <= near).all()), place)
            places.setdefault(place, []).append(str(number))
        xs, ys = zip(*sorted(places), strict=True)
        marks = [",".join(places[place]) for place in sorted(places)]
        # Of three or more objectives, a pair's points lie on no one curve.
        style = "solid" if len(names) == 2 else None
        series = [Series("aims, as numbered below", SOFT, xs, ys, style, marks=marks)]
        series += [
            Series(line.name, colour, [line.lifts[first].value], [line.lifts[other].value], None, marks=[""])
            for line, colour in zip(policies, cycle(COLOURS))
            if {first, other} <= set(line.lifts)
        ]
        series.append(Series(baseline, INK, [0.0], [0.0], None, marks=[""]))
        x = Axis.over((it for one in series for it in one.xs), f"lift in {first}", lifts=True, shares=True)
        y = Axis.over((it for one in series for it in one.ys), f"lift in {other}", lifts=True, shares=True)
        yield Plot(x, y, series)
    yield from lifts_tables("aim", numbered)
    yield from specs(numbered)
