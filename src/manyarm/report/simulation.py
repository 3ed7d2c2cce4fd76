"""Runs in a world whose truth is known."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import NamedTuple

from manyarm.estimators.sums import Interval
from manyarm.evaluation.balanced import Balanced
from manyarm.evaluation.reach import Point
from manyarm.evaluation.simulate import Simulation, Simulations
from manyarm.evaluation.yardstick import Yardstick
from manyarm.report.charts import COLOURS, Axis, Plot, Series
from manyarm.report.frames import Row, Tables, flat
from manyarm.report.parts import Brief, Page, Say, Section, Table
from manyarm.report.tradeoff import GINI, Line, curve_parts, lift_charts, lifts_tables, specs, weighting

_LIFTS = Say("Each objective's lift over uniform choice, with a 95% interval:")
_TRADE_OFF = Say("For each aim, the lifts that a policy would reach if it knew the truth:")


class _Runs(NamedTuple):
    """One run or several, alike."""

    summary: str
    runs: Sequence[Simulation]
    yardstick: Yardstick | None

    @property
    def balanced(self) -> list[tuple[str, Balanced]]:
        return [(run.policy, run.balance) for run in self.runs if run.balance]

    @property
    def lines(self) -> list[Line]:
        return [
            Line(
                name,
                {key: Interval(it.lift, it.lift_low, it.lift_high) for key, it in run.objectives.items()},
            )
            for name, run in self.balanced
        ]


def brief(result: Simulation | Simulations) -> Brief:
    played = _runs(result)
    if played.yardstick is None:
        return [Say(played.summary), _regrets(played.runs), *_over_seeds(result)]
    parts: Brief = [
        Say(played.summary),
        _LIFTS,
        *lifts_tables("policy", played.lines),
        _means(played),
        *_ginis(played),
    ]
    # A single run has not traced its curve, which is slow.
    if isinstance(result, Simulations):
        curve = _lines(result.trade_off)
        parts += [_TRADE_OFF, *lifts_tables("aim", curve), *specs(curve)]
    return [*parts, *_over_seeds(result)]


def _over_seeds(result: Simulation | Simulations) -> list[Say | Table]:
    if isinstance(result, Simulation) or not result.over_seeds:
        return []
    last, figure = result.seed + len(result.over_seeds[0].by_seed) - 1, ".3g" if result.yardstick else ",.1f"
    rows = [
        (it.policy, f"{it.regret:{figure}}", f"{it.low:{figure}} to {it.high:{figure}}")
        for it in result.over_seeds
    ]
    header = "policy", "mean Gini regret" if result.yardstick else "mean regret", "95% interval"
    return [Say(f"Over seeds {result.seed} to {last}:"), Table(header, rows)]


def page(result: Simulation | Simulations) -> Page:
    played = _runs(result)
    caution = Say(
        "This is one run of each policy in a simulation. Another seed may rank close ones otherwise."
    )
    if played.yardstick is None:
        best = min(played.runs, key=lambda run: run.regret)
        about = Say("Regret is the expected reward lost to each round's best arm. Learning flattens it.")
        sections = [
            Section("What each policy lost", [about, _regret_plot(played.runs), _regrets(played.runs)])
        ]
        lost = (
            f"{best.regret / best.uniform_regret:.0%} of the regret of random choice"
            if best.uniform_regret
            else "no regret"
        )
        headline = f"{best.policy} {'did best, with' if len(played.runs) > 1 else 'had'} {lost}."
    else:
        # Those that are judged by their own yardsticks are not comparable.
        rivals = [it for it in played.balanced if it[1].yardstick == played.yardstick] or played.balanced[:1]
        name, run = max(rivals, key=lambda it: it[1].gini)
        leads = "balances the objectives best, and " * (len(rivals) > 1)
        headline = f"{name} {leads}reaches {run.share:.0%} of the best possible Gini value."
        curve = curve_parts(_lines(_trade_off(result)), played.lines, "uniform choice")
        charts = lift_charts(played.lines, played.yardstick.minimise)
        sections = [
            Section(
                "Each objective", [_LIFTS, *charts, *lifts_tables("policy", played.lines), _means(played)]
            ),
            Section("All objectives together", [*_ginis(played), GINI]),
            Section("The trade-off", [_TRADE_OFF, *curve]),
        ]
    if repeated := _over_seeds(result):
        sections.append(Section("Other seeds", [*repeated]))
    return Page(played.summary, headline, sections, badge="simulated", opening=[caution])


def tables(result: Simulation | Simulations) -> Tables:
    played = _runs(result)
    if played.yardstick is None:
        return {
            "policies": lambda: (
                {key: it for key, it in flat(run).items() if key != "balance"} for run in played.runs
            ),
            "over_time": lambda: (
                {"policy": run.policy, "round": int(done), "regret": regret}
                for run in played.runs
                for done, regret in run.curve.tolist()
            ),
        }
    return {
        "policies": lambda: (
            {
                "policy": name,
                "gini": it.gini,
                "optimum": it.optimum,
                "share": it.share,
                "gini_regret": it.regret,
            }
            for name, it in played.balanced
        ),
        "objectives": lambda: (
            {"policy": name, "objective": objective, **flat(outcome)}
            for name, run in played.balanced
            for objective, outcome in run.objectives.items()
        ),
        "trade_off": lambda: (row for point in _trade_off(result) for row in _point_rows(point)),
    }


def _runs(result: Simulation | Simulations) -> _Runs:
    if isinstance(result, Simulation):
        yardstick = result.balance.yardstick if result.balance else None
        return _Runs(f"{result.rounds:,} simulated rounds.", [result], yardstick)
    summary = f"{result.rounds:,} simulated rounds of {result.world}, seed {result.seed}."
    return _Runs(summary, result.runs, result.yardstick)


def _trade_off(result: Simulation | Simulations) -> Sequence[Point]:
    if isinstance(result, Simulations):
        return result.trade_off
    return result.balance.trade_off() if result.balance else ()


def _lines(curve: Sequence[Point]) -> list[Line]:
    return [
        Line(it.aim, {name: Interval(lift, lift, lift) for name, lift in it.lifts.items()}, it.spec)
        for it in curve
    ]


def _point_rows(point: Point) -> Iterator[Row]:
    for name, lift in point.lifts.items():
        yield {
            "aim": point.aim,
            "spec": point.spec,
            "objective": name,
            "mean": point.means[name],
            "lift": lift,
        }


def _regrets(runs: Sequence[Simulation]) -> Table:
    rows = [
        (
            run.policy,
            f"{run.value:.4g}",
            f"{run.regret:,.1f}",
            f"{run.regret / run.rounds:.3g}",
            f"{run.regret / run.uniform_regret:.1%}" if run.uniform_regret else "",
        )
        for run in runs
    ]
    return Table(("policy", "mean reward", "regret", "per round", "share of uniform's"), rows)


def _regret_plot(runs: Sequence[Simulation]) -> Plot:
    ranked = sorted(runs, key=lambda run: run.regret)
    series = [
        Series(
            run.policy,
            colour,
            run.curve[:, 0].tolist(),
            run.curve[:, 1].tolist(),
            "bold" if run is ranked[0] else "solid",
        )
        for run, colour in zip(ranked, cycle(COLOURS))
    ]
    y = Axis.over([0.0, ranked[-1].regret], "regret so far")
    return Plot(Axis.over([0.0, runs[0].rounds], "rounds"), y, series)


def _means(played: _Runs) -> Table:
    rows = [(name, *(f"{it.mean:.4g}" for it in run.objectives.values())) for name, run in played.balanced]
    return Table(("mean reward", *played.balanced[0][1].objectives), rows)


def _ginis(played: _Runs) -> Iterator[Say | Table]:
    usual = played.yardstick
    assert usual is not None
    yield Say(f"The Gini index of the means, {weighting(usual)}")
    rows = [
        (
            name + " *" * (it.yardstick != usual),
            f"{it.gini:.4f}",
            f"{it.optimum:.4f}",
            f"{it.share:.1%}",
            f"{it.regret:.4f}",
        )
        for name, it in played.balanced
    ]
    yield Table(("policy", "Gini value", "long-run optimum", "share of it", "Gini regret"), rows)
    if any(it.yardstick != usual for _, it in played.balanced):
        yield Say(
            "* Judged by its own objectives, weights or scales, and so not comparable with the rest.", "aside"
        )
