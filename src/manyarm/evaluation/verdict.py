"""From each candidate's evidence to a decision."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from manyarm.estimators.sums import Interval
from manyarm.evaluation.replay import Bucket
from manyarm.policies.policy import Policy

BEST_FIXED = "best-fixed"
_FEWEST_EFFECTIVE_ROWS = 100
_WEIGHT_TOLERANCE = 0.1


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
    doubt: str | None  # why the log cannot vouch for these figures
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


def doubt_about(ess: float, mean_weight: Interval) -> str | None:
    if mean_weight.high < 1 - _WEIGHT_TOLERANCE:
        return f"the log covers only {mean_weight.value:.0%} of its choices"
    if mean_weight.low > 1 + _WEIGHT_TOLERANCE:
        return f"its weights average {mean_weight.value:.2f}, not 1, so the propensities look wrong"
    if ess < _FEWEST_EFFECTIVE_ROWS:
        return f"its evidence is worth only {ess:.0f} rows"
    return None


def leader(judgements: Sequence[Judgement]) -> Judgement:
    """The best of those that are shown to beat the logger, or else of those that the log can vouch for."""
    return max(judgements, key=lambda one: (_wins(one), one.doubt is None, one.value))


def verdict_on(judgements: Sequence[Judgement]) -> Verdict:
    verdict, best = _decision_on(judgements), leader(judgements)
    if not best.objectives:
        return verdict
    harmed = {name: effect.relative_lift for name, effect in best.objectives.items() if effect.harmed}
    harms = ", and ".join(
        f"{name}, by {it.value:+.1%} ({it.low:+.1%} to {it.high:+.1%})" for name, it in harmed.items()
    )
    said = f"It harms {harms}." if harmed else "It is not shown to harm any objective."
    return replace(verdict, reason=f"By the Gini value: {verdict.reason} {said}", harmed=tuple(harmed))


def _decision_on(judgements: Sequence[Judgement]) -> Verdict:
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
        return Verdict("ship", best.policy, reason, beats_fixed)
    if all(one.doubt is None and one.joint_lift.high < 0 for one in judgements):
        reason = f"Every candidate is worse than the logging policy, {allowing}."
        return Verdict(
            "keep", None, f"{reason} The nearest, {best.policy}, is at {_described(best.joint_lift)}."
        )
    reason = f"No candidate is shown to beat the logging policy, {allowing}."
    reason += f" The leader, {best.policy}, has a lift of {_described(best.joint_lift)}"
    return Verdict("inconclusive", None, reason + (f", and {best.doubt}." if best.doubt else "."))


def _wins(judgement: Judgement) -> bool:
    return judgement.doubt is None and judgement.joint_lift.low > 0


def _described(interval: Interval) -> str:
    return f"{interval.value:+.3g} ({interval.low:+.3g} to {interval.high:+.3g})"
