"""From each candidate's evidence to a decision."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from manyarm.estimators.sums import Interval, critical
from manyarm.evaluation.check import ESTIMATED, Checks
from manyarm.evaluation.replay import Bucket
from manyarm.policies.policy import Policy

BEST_FIXED = "best-fixed"
_FEWEST_EFFECTIVE_ROWS = 100
_WEIGHT_TOLERANCE = 0.1
# A true lift so many standard errors past the threshold is shown four times in five.
_POWER = 0.84
# A lift under this share of its margin is all noise, and says nothing of how small the truth is.
_FAINTEST = 0.25


@dataclass(frozen=True)
class Effect:
    """What a policy does to one of several objectives, in that objective's units."""

    value: Interval
    lift: Interval
    relative_lift: Interval  # as a share of the logging policy's mean
    harmed: bool  # whether all of the lift's interval lies on the wrong side of 0


@dataclass(frozen=True)
class Judgement:
    """One candidate. `lift` is its paired difference from the logging policy, on the judged rows.

    With several objectives, values and lifts are those of the Gini index.
    """

    policy: str  # as it was asked for
    spec: str  # with its floor and the options that were tuned
    value: float
    low: float
    high: float
    lift: float
    lift_low: float
    lift_high: float
    ess: float
    top_weight: float
    mean_weight: float
    # These two hold for all the candidates at once, and the verdict rests on them.
    joint_lift: Interval
    over_best_fixed: Interval
    cautious_value: float  # less what logarithmic smoothing takes off. Winners are ranked by this
    doubt: str | None  # why the log cannot vouch for these figures
    lacks_support: bool  # whether it clearly makes choices that the logger never did
    replay: Bucket | None
    judged: Policy = field(repr=False)
    objectives: dict[str, Effect] = field(default_factory=dict)  # if there are several


@dataclass(frozen=True)
class Verdict:
    decision: Literal["ship", "keep", "inconclusive"]
    policy: str | None  # the one to ship
    reason: str
    beats_best_fixed: bool = False
    harmed: tuple[str, ...] = ()  # the objectives that the leader is shown to make worse
    rows_needed: int | None = None  # about how many more would settle an inconclusive one, if more could


def doubt_about(ess: float, mean_weight: Interval) -> str | None:
    if mean_weight.high < 1 - _WEIGHT_TOLERANCE:
        return f"the log covers only {mean_weight.value:.0%} of its choices"
    if mean_weight.low > 1 + _WEIGHT_TOLERANCE:
        return f"its weights average {mean_weight.value:.2f}, not 1, so the propensities look wrong"
    if ess < _FEWEST_EFFECTIVE_ROWS:
        return f"its evidence is worth only {ess:.0f} rows"
    return None


def leader(judgements: Sequence[Judgement]) -> Judgement:
    """The safest of those shown to beat the logger, or else the best that the log can vouch for."""
    if winners := list(filter(_wins, judgements)):
        return max(winners, key=lambda one: one.cautious_value)
    return max(judgements, key=lambda one: (one.doubt is None, one.value))


def verdict_on(judgements: Sequence[Judgement], checks: Checks) -> Verdict:
    if checks.doubt:
        faults = " ".join(str(one) for one in checks.problems if one.status == "fail")
        verdict = Verdict("inconclusive", None, f"No verdict can be given, as {checks.doubt}. {faults}")
    else:
        verdict = _with_harms(_decision_on(judgements, checks.rows), leader(judgements))
    return replace(verdict, reason=f"{verdict.reason} {ESTIMATED}") if checks.estimated else verdict


def _with_harms(verdict: Verdict, best: Judgement) -> Verdict:
    if not best.objectives:
        return verdict
    harmed = {name: effect.relative_lift for name, effect in best.objectives.items() if effect.harmed}
    harms = ", and ".join(
        f"{name}, by {it.value:+.1%} ({it.low:+.1%} to {it.high:+.1%})" for name, it in harmed.items()
    )
    said = f"It harms {harms}." if harmed else "It is not shown to harm any objective."
    return replace(verdict, reason=f"By the Gini value: {verdict.reason} {said}", harmed=tuple(harmed))


def _decision_on(judgements: Sequence[Judgement], rows: int) -> Verdict:
    best = leader(judgements)
    allowing = f"allowing for {len(judgements)} candidates"
    if _wins(best):
        reason = f"{best.policy} beats the logging policy by {_described(best.joint_lift)}, {allowing}."
        beats_fixed = best.over_best_fixed.low > 0
        if beats_fixed:
            reason += f" It also beats {BEST_FIXED}, by {_described(best.over_best_fixed)}."
        elif best.over_best_fixed.high < 0:
            reason += (
                f" It trails {BEST_FIXED}, by {_described(best.over_best_fixed)}, but that is less certain."
            )
        elif best.policy != BEST_FIXED:
            reason += (
                f" The log cannot tell it from {BEST_FIXED}: the gap is {_described(best.over_best_fixed)}."
            )
        return Verdict("ship", best.policy, reason + _personalising(judgements, best), beats_fixed)
    if all(one.doubt is None and one.joint_lift.high < 0 for one in judgements):
        reason = f"Every candidate is worse than the logging policy, {allowing}."
        return Verdict(
            "keep", None, f"{reason} The nearest, {best.policy}, is at {_described(best.joint_lift)}."
        )
    reason = f"No candidate is shown to beat the logging policy, {allowing}."
    reason += f" The leader, {best.policy}, has a lift of {_described(best.joint_lift)}"
    needed, outlook = _outlook(best, rows, len(judgements))
    reason += f", and {best.doubt}." if best.doubt else "."
    return Verdict("inconclusive", None, f"{reason} {outlook}", rows_needed=needed)


def _personalising(judgements: Sequence[Judgement], best: Judgement) -> str:
    """Whether heeding the context pays, beside showing everyone the same arm."""
    personal = [one for one in judgements if one.judged.model.reads_contexts]
    if not personal:
        return ""
    if best.judged.model.reads_contexts:
        return f" So personalising {'pays' if best.over_best_fixed.low > 0 else 'is not shown to pay'}."
    rival = max(
        personal, key=lambda one: (one.doubt is None, one.over_best_fixed.low > 0, one.cautious_value)
    )
    finding = "pays" if rival.doubt is None and rival.over_best_fixed.low > 0 else "is not shown to pay"
    gap = _described(rival.over_best_fixed)
    return f" Personalising {finding}: {rival.policy} differs from {BEST_FIXED} by {gap}."


def _outlook(best: Judgement, rows: int, candidates: int) -> tuple[int | None, str]:
    """About how many more rows would settle the leader's case, as margins shrink with their root."""
    lift, low, high = best.joint_lift
    thin = best.ess < _FEWEST_EFFECTIVE_ROWS
    # With few effective rows, missing weight may be mere chance. With none, nothing can be said.
    if not best.ess or (not thin and (best.doubt or best.lacks_support or high < 0)):
        return (
            None,
            "More rows from this logger may not settle it: log every arm's true chance, with a floor.",
        )
    margin = lift - low if lift > 0 else high - lift
    if not 0 < margin < math.inf:
        return None, "The log has too little variety to say how many more rows would settle it."
    effect = max(abs(lift), _FAINTEST * margin)
    growth = max(
        (margin / effect * (1 + _POWER / critical(candidates))) ** 2, 1.25 * _FEWEST_EFFECTIVE_ROWS / best.ess
    )
    needed = math.ceil(float(f"{rows * (growth - 1):.2g}"))
    return needed, f"To settle a difference of {effect:.2g} would take about {needed:,} more rows."


def _wins(judgement: Judgement) -> bool:
    return judgement.doubt is None and judgement.joint_lift.low > 0


def _described(interval: Interval) -> str:
    # Two policies that choose alike differ only by rounding.
    value = 0.0 if abs(interval.value) < 1e-9 * (interval.high - interval.low) < math.inf else interval.value
    return f"{value:+.3g} ({interval.low:+.3g} to {interval.high:+.3g})"
