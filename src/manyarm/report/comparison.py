"""A comparison's sentences and tables, which the terminal, a notebook and the page all use."""

from collections.abc import Iterator, Mapping

from manyarm.estimators.values import RewardScale
from manyarm.evaluation.compare import Comparison
from manyarm.evaluation.verdict import Effect, Judgement
from manyarm.evaluation.weighing import ASSUMPTIONS
from manyarm.logs.lists import MEANINGS
from manyarm.logs.partitions import outcomes_only
from manyarm.report import checks
from manyarm.report.numbers import ANYTIME, Style
from manyarm.report.parts import Brief, Say, Table, Tone
from manyarm.report.rendering import shortened
from manyarm.report.tradeoff import Line, lifts_tables, specs, weighting

TONES: dict[str, Tone] = {"ship": "good", "keep": "bad", "inconclusive": "unsure"}
LIFTS = Say("Each objective's lift over the logging policy, with a 95% interval:")
TRADE_OFF = Say("What other balances of the objectives would earn. To judge and save one, give its policy.")


def brief(result: Comparison) -> Brief:
    parts: Brief = [checks.tally(result.checks), *checks.warnings(result.checks, result.verdict.reason)]
    verdict = result.verdict
    decision = Say(f"Verdict: {verdict.decision} {verdict.policy or ''}".rstrip(), TONES[verdict.decision])
    return [*parts, *findings(result), *notes(result), decision, Say(verdict.reason)]


def findings(result: Comparison) -> Brief:
    parts: Brief = [*summary(result), *values(result)]
    if result.yardstick:
        parts += [LIFTS, *lifts_tables("policy", policy_lines(result))]
    if curve := curve_lines(result):
        parts += [TRADE_OFF, *lifts_tables("aim", curve), *specs(curve)]
    return parts


def style_of(result: Comparison) -> Style:
    return Style.for_sizes(result.logged_value, *(one.high - one.low for one in result.policies))


def first_measure(result: Comparison) -> str:
    """Such as "click rate" or "mean spend"."""
    name = shortened(result.log.objectives[0])
    binary = all(RewardScale.of(chunk.rewards[:, 0]).binary for chunk in outcomes_only(result.log).chunks)
    return f"{name} rate" if binary else f"mean {name}"


def ranked(result: Comparison) -> list[Judgement]:
    """Those in doubt come last, as their values say little."""
    return sorted(result.policies, key=lambda one: (bool(one.doubt), -one.value))


def label(one: Judgement) -> str:
    return one.policy + " *" * bool(one.doubt)


def summary(result: Comparison) -> Iterator[Say]:
    style, measure = style_of(result), "Gini value" if result.yardstick else "mean reward"
    yield Say(
        f"{result.rows:,} rows, {result.arms:,} arms, {measure} {style(result.logged_value)}. "
        f"Judged on the last {result.judged_rows:,} rows, "
        f"where the logging policy earned {style(result.judged_logged_value)}."
    )
    if result.assumption and result.propensity_kind:
        yield Say(
            f"Judged as lists of {result.list_length}, with values per slot. "
            f"Propensities are {result.propensity_kind}: {MEANINGS[result.propensity_kind]}. "
            f"The click assumption is {result.assumption}: {ASSUMPTIONS[result.assumption]}."
        )


def values(result: Comparison) -> Iterator[Say | Table]:
    style, replayed = style_of(result), any(one.replay for one in result.policies)
    rows = [
        (
            label(one),
            style(one.value),
            style.ends(one.low, one.high),
            style.signed(one.lift),
            style.signed.ends(one.lift_low, one.lift_high),
            f"{one.ess:,.0f}",
            *[style(one.replay.value) if one.replay and one.replay.matched else ""] * replayed,
        )
        for one in ranked(result)
    ]
    yield Table(
        ("policy", "value", "95% interval", "lift", "95% interval", "ESS", *["replay"] * replayed), rows
    )
    for one in result.policies:
        if one.doubt:
            yield Say(f"* {one.policy} cannot be vouched for: {one.doubt}.", "aside")
    if result.anytime:
        yield Say(ANYTIME, "aside")
    if result.yardstick:
        yield Say(f"Values are Gini values, {weighting(result.yardstick)}")


def notes(result: Comparison) -> list[Say]:
    return checks.unsaid(result.notes, [it.text for it in checks.warnings(result.checks)])


def policy_lines(result: Comparison) -> list[Line]:
    return [_line(label(one), one.objectives, one.spec) for one in ranked(result)]


def curve_lines(result: Comparison) -> list[Line]:
    return [_line(point.aim, point.objectives, point.spec) for point in result.trade_off]


def _line(name: str, effects: Mapping[str, Effect], spec: str) -> Line:
    harmed = [objective for objective, it in effects.items() if it.harmed]
    return Line(name, {objective: it.relative_lift for objective, it in effects.items()}, spec, harmed)
