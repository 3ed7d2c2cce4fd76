"""The findings in words. Every comparison is worked out from the run, and says when it cannot tell."""

import math

from manyarm.papers.linucb import published
from manyarm.papers.linucb.findings import Findings
from manyarm.papers.linucb.methods import BASELINE
from manyarm.papers.linucb.tables import tables
from manyarm.papers.telling import CLOSE, FAILS, HOLDS, left_out_notes, verdict_on
from manyarm.report.reproduction import Account

_DISJOINT, _HYBRID = "linucb (disjoint)", "linucb (hybrid)"
# The paper's headline, the baseline that nearly equals it, and the hybrid model with much and little data.
_CLAIMS = (
    (_DISJOINT, BASELINE, 1.0),
    (_DISJOINT, "ucb (seg)", 1.0),
    (_HYBRID, _DISJOINT, 1.0),
    (_HYBRID, _DISJOINT, 0.01),
    (_HYBRID, BASELINE, 0.01),
)
_STANDINGS = {HOLDS: "ahead", FAILS: "behind", CLOSE: CLOSE}


def account(findings: Findings) -> Account:
    return Account(_data(findings), tables(findings), notes(findings), {"published": published.as_dict()})


def _data(findings: Findings) -> str:
    source = (
        "The data is simulated: it is manyarm's news world, not the paper's Yahoo! traffic."
        if findings.simulated
        else "The data is the given log."
    )
    return (
        f"{source} {findings.tuning_rows:,} events tune the policies and the next "
        f"{findings.evaluation_rows:,} judge them. There are {findings.arms:,} arms, about "
        f"{findings.mean_pool:.0f} at a time, and the random policy's CTR is {findings.random_ctr:.3g}."
    )


def notes(findings: Findings) -> list[str]:
    said = [note for claim in _CLAIMS if (note := _comparison(findings, *claim))]
    leaders = ", ".join(f"{_leader(findings, size)} at {size:.0%}" for size in findings.sizes)
    said.append(f"The highest deployed CTR, by however little: {leaders}.")
    said.append(
        "The intervals cover the noise in the clicks of this one run. They leave out the luck of tuning and "
        "learning, which can be several times as large: try other seeds before ranking policies."
    )
    full = [findings.line(method.name, 1.0) for method in findings.methods]
    if timid := ", ".join(one.method for one in full if one.setting == one.tuning[0].setting):
        said.append(
            f"At 100%, tuning chose the least exploration on the grid for {timid}. Such a policy can stay "
            "with an article that had early luck, so its result varies much from run to run."
        )
    if findings.simulated:
        said.append(
            "How much context can help is a property of the simulated world. "
            "These figures neither confirm nor refute the paper's, which came from 36M real events."
        )
    said += [
        "The learning bucket explores. The deployment bucket plays the same model's best mean, and ε or α "
        "is tuned for it, afresh at each size.",
        "Omniscient is each pool's best article for everyone, chosen in hindsight on the rows that judge it.",
    ]
    if any(method.model == "warm" for method in findings.methods):
        said.append(
            "A warm start's offset is fitted to all the tuning rows at every size, so it has seen far more "
            "data than the other policies. The paper's table has no warm starts."
        )
    return said + left_out_notes(findings.left_out) + findings.log_notes


def _leader(findings: Findings, size: float) -> str:
    lines = (one for one in findings.lines if one.size == size and one.deployment.matched)
    return max(((one.deployment.value, one.method) for one in lines), default=(0.0, "none"))[1]


def _comparison(findings: Findings, method: str, baseline: str, size: float) -> str | None:
    if size not in findings.sizes or findings.left_out.keys() & {method, baseline}:
        return None
    ours, theirs = (findings.line(name, size).deployment for name in (method, baseline))
    value, low, high = lift = ours.lift_over(theirs)
    if math.isnan(value):
        return None
    return (
        f"Deployed with {size:.0%} of the data, {method} against {baseline} is {value:+.1%} "
        f"({low:+.1%} to {high:+.1%}): {_STANDINGS[verdict_on(lift)]} in this run. "
        f"The paper has {published.lift(method, baseline, size):+.1%}."
    )
