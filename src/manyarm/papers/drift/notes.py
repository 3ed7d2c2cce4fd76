"""The findings in words. The paper's claims are judged from the run, which says when it cannot tell."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from manyarm.estimators.sums import Interval
from manyarm.papers.drift.findings import Findings
from manyarm.papers.drift.methods import PROPOSED
from manyarm.papers.drift.tables import tables
from manyarm.papers.telling import as_verb, left_out_notes, verdict_on
from manyarm.report.reproduction import Account


class Claim(NamedTuple):
    claim: str
    subject: str
    lead: Interval
    verdict: str  # holds, fails, or too close to call


def account(findings: Findings) -> Account:
    return Account(_data(findings), tables(findings), notes(findings), {"claims": claims(findings)})


def _data(findings: Findings) -> str:
    if not findings.simulated:
        return (
            f"The data is the given log. Its earliest fifth tunes the policies, and the other "
            f"{findings.contests[0].rounds:,} events judge them. The random policy's CTR is "
            f"{findings.contests[0].random_ctr:.3g}."
        )
    return (
        "The data is simulated: it is manyarm's world of moving tastes, not the paper's advertising or "
        "news traffic. Policies are tuned on some seeds and judged on others. The random policy's CTR is "
        f"about {findings.contests[0].random_ctr:.2g}."
    )


def claims(findings: Findings) -> list[Claim]:
    """The paper claims a higher CTR than its baselines', and weights that track the truth."""
    return [
        Claim(claim, subject, lead, verdict_on(lead))
        for claim, subject, lead in _leads(findings)
        if not math.isnan(lead.value)
    ]


def notes(findings: Findings) -> list[str]:
    said = [
        f"{subject}: {lead.value:+.1%} ({lead.low:+.1%} to {lead.high:+.1%}). "
        f"The claim of {claim} {as_verb(verdict)}."
        for claim, subject, lead, verdict in claims(findings)
    ]
    for contest in findings.contests:
        leader = max(contest.lines, key=lambda one: one.ctr.value if one.ctr.value > 0 else 0.0)
        said += [f"The highest CTR by {contest.name}, by however little: {leader.method}."]
        said += left_out_notes(contest.left_out)
    if not findings.simulated:
        said.append(
            "The intervals cover the noise in the clicks of this one run, and not the luck of tuning and "
            "learning. Simulation and tracking are left out, as they need the true weights."
        )
    else:
        said.append(
            "How much following drift can help is a property of the simulated world, and the intervals leave "
            "out the luck of tuning. These figures neither confirm nor refute the paper's own."
        )
    return said + findings.log_notes


def _leads(findings: Findings) -> Iterator[tuple[str, str, Interval]]:
    for contest in findings.contests:
        for one in contest.lines:
            if one.role == PROPOSED and one.lift is not None:
                yield (
                    "a higher CTR",
                    f"{one.method} against {contest.best_baseline}, by {contest.name}",
                    one.lift,
                )
    for tracking in findings.tracking:
        for track in tracking.tracks:
            if track.role == PROPOSED and tracking.world != "still":
                yield "tracking", f"The error that particles save, on {tracking.world} weights", track.gain
