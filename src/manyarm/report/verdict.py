"""A comparison as a page, for a reader who must decide and is no statistician, and as frames."""

from collections.abc import Iterable, Iterator, Mapping

from manyarm.estimators.sums import Interval
from manyarm.evaluation.check import ESTIMATED
from manyarm.evaluation.compare import Comparison
from manyarm.evaluation.verdict import BEST_FIXED, Effect
from manyarm.report import checks, comparison, detail
from manyarm.report.charts import Axis, Intervals, Span
from manyarm.report.comparison import brief, label, ranked, style_of
from manyarm.report.frames import Row, Tables, flat
from manyarm.report.numbers import PERCENT
from manyarm.report.parts import Page, Part, Say, Section, Tile
from manyarm.report.rendering import shortened
from manyarm.report.tradeoff import GINI, curve_parts, lift_charts, lifts_tables, tone

__all__ = ["brief", "page", "tables"]


def page(result: Comparison) -> Page:
    verdict, lifts = result.verdict, _Lifts(result)
    sections = [
        Section("How each policy compares with today's", list(_candidates(result, lifts))),
        Section("Each objective", list(_objectives(result))),
        Section("The trade-off", list(_trade_off(result))),
        Section("Reward over time", list(detail.over_time(result))),
        Section("Who is shown what", list(detail.audience(result))),
        Section("How much evidence there is", list(detail.weights(result))),
        Section("The log, and its checks", list(_log(result))),
    ]
    return Page(
        f"{len(result.policies)} policies, judged on a log of {result.rows:,} rows",
        _headline(result, lifts),
        sections,
        comparison.TONES[verdict.decision],
        verdict.decision,
        [*_reason(result), *checks.warnings(result.checks)],
        [] if result.checks.doubt else _tiles(result, lifts),
    )


def tables(result: Comparison) -> Tables:
    made: Tables = {
        "policies": lambda: map(flat, ranked(result)),
        "over_time": lambda: detail.time_rows(result.detail),
        "segments": lambda: detail.segment_rows(result.detail),
        "weights": lambda: detail.weight_rows(result.detail),
        **checks.tables(result.checks),
    }
    if result.yardstick:
        made["objectives"] = lambda: (
            row for it in ranked(result) for row in _effects(it.objectives, policy=it.policy)
        )
    if result.trade_off:
        made["trade_off"] = lambda: (
            row for it in result.trade_off for row in _effects(it.objectives, **flat(it))
        )
    return made


def _effects(effects: Mapping[str, Effect], **whose: object) -> Iterator[Row]:
    return (whose | {"objective": name} | flat(effect) for name, effect in effects.items())


class _Lifts:
    """Lifts read best in percent, but a share of a mean that could be near 0 says nothing."""

    def __init__(self, result: Comparison) -> None:
        self.measure = "Gini value" if result.yardstick else comparison.first_measure(result)
        lowest = 0.0 if result.yardstick else float(result.log.rewards.min(initial=0.0))
        self.relative = bool(result.judged_logged_value > -lowest)
        self.style = PERCENT if self.relative else style_of(result).signed
        self._unit = result.judged_logged_value if self.relative else 1.0

    def scaled(self, lift: Iterable[float]) -> Interval:
        return Interval(*(end / self._unit for end in lift))


def _headline(result: Comparison, lifts: _Lifts) -> str:
    verdict = result.verdict
    if verdict.decision == "keep":
        return "Keep today's policy: every candidate would do worse."
    if result.checks.doubt:
        return f"No verdict can be given: {result.checks.doubt}."
    if verdict.decision == "inconclusive":
        more = f" About {verdict.rows_needed:,} more rows could settle it." if verdict.rows_needed else ""
        return f"This log does not show that any candidate beats today's policy.{more}"
    ship = f"Ship {verdict.policy}{', if the estimated propensities are right' * result.checks.estimated}"
    if result.yardstick:
        harms = f", at a cost in {' and '.join(map(shortened, verdict.harmed))}" if verdict.harmed else ""
        return f"{ship}: it should balance the objectives better than today's policy{harms}."
    lift = lifts.scaled(result.leader.joint_lift).value
    gain = f"{lift:,.0%}" if lifts.relative and lift >= 0.1 else lifts.style(lift).removeprefix("+")
    return f"{ship}: it should raise the {lifts.measure} by about {gain}."


def _reason(result: Comparison) -> list[Say]:
    """Less what the page says in the checks' own warnings."""
    return [] if result.checks.doubt else [Say(result.verdict.reason.removesuffix(ESTIMATED), "aside")]


def _tiles(result: Comparison, lifts: _Lifts) -> list[Tile]:
    leader, style, lift = result.leader, style_of(result), lifts.scaled(result.leader.joint_lift)
    evidence = Tile("Effective rows", f"{leader.ess:,.0f}", f"of {result.judged_rows:,} judged")
    gain = lifts.style(lift.value), lifts.style.ends(lift.low, lift.high)
    if result.yardstick:
        own = ((name, effect.relative_lift) for name, effect in leader.objectives.items())
        each = [Tile(name, PERCENT(it.value), PERCENT.ends(it.low, it.high)) for name, it in own]
        return [Tile(f"Gini value with {leader.policy}", *gain), *each, evidence]
    return [
        Tile("Today's policy", style(result.judged_logged_value), lifts.measure),
        Tile(f"With {leader.policy}", style(leader.value), style.ends(leader.low, leader.high)),
        Tile("Lift", *gain),
        evidence,
    ]


def _candidates(result: Comparison, lifts: _Lifts) -> Iterator[Part]:
    spans, ends, doubted = [], [], any(one.doubt for one in result.policies)
    for one in ranked(result):
        own, joint = lifts.scaled((one.lift, one.lift_low, one.lift_high)), lifts.scaled(one.joint_lift)
        spans.append(
            Span(
                label(one),
                own,
                joint,
                lifts.style(own.value),
                "plain" if one.doubt or result.checks.doubt else tone(joint),
            )
        )
        # A doubtful policy's interval can dwarf the others, so it may run off the chart.
        ends += [own.value] if one.doubt and one is not result.leader else [*joint]
    if result.checks.doubt:
        yield Say(f"Do not act on the figures below, as {result.checks.doubt}.", "bad")
    yield Say(
        "Today's policy is the logging policy: the one that made this log. A candidate is shown to beat it "
        "if its whole line lies to the right of 0" + (", and it has no *." if doubted else ".")
    )
    yield Intervals(Axis.over(ends, f"lift in the {lifts.measure}", lifts=True, shares=lifts.relative), spans)
    yield Say(
        "A dot is the estimate, and a bar its 95% interval. The thin line allows for trying several "
        "candidates, and the verdict rests on it.",
        "aside",
    )
    yield from comparison.values(result)
    yield from [GINI] * bool(result.yardstick)
    terms = f"uniform chooses at random, and {BEST_FIXED} does not personalise. ESS counts effective rows."
    if any(one.replay for one in result.policies):
        terms += " replay is what a policy would earn while learning from nothing."
    if result.leader.spec != result.leader.policy:
        terms += f" {result.leader.policy} was judged as {result.leader.spec}."
    yield Say(terms, "aside")


def _log(result: Comparison) -> Iterator[Part]:
    yield from comparison.summary(result)
    yield from comparison.notes(result)
    yield checks.tally(result.checks)
    yield checks.findings(result.checks)


def _objectives(result: Comparison) -> Iterator[Part]:
    if result.yardstick:
        lines = comparison.policy_lines(result)
        yield comparison.LIFTS
        yield from lift_charts(lines, result.yardstick.minimise)
        yield from lifts_tables("policy", lines)


def _trade_off(result: Comparison) -> Iterator[Part]:
    if curve := comparison.curve_lines(result):
        yield comparison.TRADE_OFF
        yield from curve_parts(curve, comparison.policy_lines(result), detail.LOGGER)
