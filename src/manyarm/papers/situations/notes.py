"""The findings in words, and where the experiment departs from the paper."""

from manyarm.papers.situations.claims import claims
from manyarm.papers.situations.findings import ALL, CRITICAL, Findings
from manyarm.papers.situations.methods import (
    BY_ACTIVITY,
    CONTEXTUAL,
    DIRECTED,
    FIRST,
    GROWING,
    HEAD_START,
    ONE_LIST,
    PICKED,
)
from manyarm.papers.situations.tables import tables
from manyarm.papers.telling import as_verb, cell
from manyarm.report.reproduction import Account

_DATA = (
    "The data is simulated: it is manyarm's diary world, so it neither confirms nor refutes the paper's "
    "figures. Every method is tuned over the same case bases, and they differ only in how they explore."
)
_DEPARTURES = (
    "Unlike the paper's, the case base pools similar cases and draws rates towards a prior. A CTR averages "
    "true click rates. Intervals leave out the luck of tuning, and make no allowance for there being several "
    "claims."
)


def account(findings: Findings) -> Account:
    return Account(_DATA, tables(findings), notes(findings), {"claims": claims(findings)})


def notes(findings: Findings) -> list[str]:
    judged, lines, picked = claims(findings), findings.lines, findings.precision
    rival = lines[judged.best_baseline].traffic[CRITICAL]
    fixed, growing = (lines[name].traffic[ALL].blind_share for name in (PICKED, GROWING))

    def ratio(name: str) -> str:
        return cell(lines[name].regret_over(lines[judged.best_baseline]), ".2f", ".2f")

    return [
        f"Our target, at most half the critical regret of the best-tuned baseline with overall CTR no lower, "
        f"{as_verb(judged.target)}. Against {judged.best_baseline}, {DIRECTED}'s ratio of regrets is "
        f"{ratio(DIRECTED)} ({judged.half_the_regret}), and the lead in CTR is "
        f"{cell(judged.ctr_lead, '+.3f', '.3f')} ({judged.ctr_no_lower}).",
        f"Blind slots make {rival.blind_regret / rival.regret.value:.0%} of that baseline's critical regret. "
        "The rest comes from not knowing the best documents, which holding back does not cure.",
        f"After a head start of {findings.rounds:,} rounds that are not counted, the ratio is "
        f"{ratio(HEAD_START)}. An oracle that knows every true rate has {ratio(ONE_LIST)} with one list "
        f"for all critical situations, and {ratio(BY_ACTIVITY)} with a list for each activity.",
        _claim(f"{CONTEXTUAL}-greedy has the highest CTR", judged.contextual_is_best),
        _claim(f"{FIRST} has the lowest CTR", judged.first_is_worst),
        f"With the paper's growing critical set, {growing:.1%} of all slots are blind, against {fixed:.1%} "
        f"with a fixed one. Growth changes overall CTR by "
        f"{cell(lines[GROWING].lead_over(lines[PICKED], ALL), '+.3f', '.3f')}.",
        f"A threshold of {picked.threshold:.3f} best reproduces {picked.groups} groups of "
        f"{picked.situations} situations, with a precision of {picked.precision:.3f}. The groups are "
        "model-labelled: they are the world's own activities.",
        _DEPARTURES,
    ]


def _claim(claim: str, verdicts: dict[str, str]) -> str:
    parts = (f"{as_verb(verdict)} on {kind} traffic" for kind, verdict in verdicts.items())
    return f"The paper's claim that {claim} {', and '.join(parts)}."
