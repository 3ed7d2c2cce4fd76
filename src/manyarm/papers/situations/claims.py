"""Verdicts on our target and on the paper's claims, from intervals that are paired by seed."""

from collections.abc import Iterable
from dataclasses import dataclass

from manyarm.estimators.sums import Interval
from manyarm.papers.situations.findings import ALL, CRITICAL, Findings
from manyarm.papers.situations.methods import BASELINES, CONTEXTUAL, DIRECTED, FIRST
from manyarm.papers.telling import CLOSE, FAILS, HOLDS, verdict_on

# Our target for critical regret, as a share of the best baseline's.
TARGET = 0.5


@dataclass(frozen=True)
class Claims:
    best_baseline: str  # by overall CTR on the judging seeds
    regret_ratio: Interval  # the target is judged on contextual UCB, and the paper's claims on its own rule
    ctr_lead: Interval
    half_the_regret: str
    ctr_no_lower: str
    target: str
    contextual_is_best: dict[str, str]  # by kind of traffic
    first_is_worst: dict[str, str]


def claims(findings: Findings) -> Claims:
    lines, ours = findings.lines, findings.lines[DIRECTED]
    best = max(BASELINES, key=lambda name: lines[name].traffic[ALL].ctr.value)
    ratio, lead = ours.regret_over(lines[best]), ours.lead_over(lines[best], ALL)
    halved = verdict_on(Interval(TARGET - ratio.value, TARGET - ratio.high, TARGET - ratio.low))

    def leads(pairs: list[tuple[str, str]]) -> dict[str, str]:
        return {
            kind: _all_of(verdict_on(lines[one].lead_over(lines[other], kind)) for one, other in pairs)
            for kind in (ALL, CRITICAL)
        }

    return Claims(
        best,
        ratio,
        lead,
        halved,
        verdict_on(lead),
        _all_of([halved, verdict_on(lead)]),
        leads([(CONTEXTUAL, name) for name in BASELINES]),
        leads([(name, FIRST) for name in (*BASELINES, CONTEXTUAL) if name != FIRST]),
    )


def _all_of(verdicts: Iterable[str]) -> str:
    return min(verdicts, key=[FAILS, CLOSE, HOLDS].index)
