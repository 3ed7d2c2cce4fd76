"""The findings in words, and where the experiment departs from the paper."""

from collections.abc import Mapping
from typing import Any

from manyarm.papers.dual_bandit.claims import MIXED, TIES, claims
from manyarm.papers.dual_bandit.findings import Findings
from manyarm.papers.dual_bandit.methods import LOG_FORMS, NAMES, OURS
from manyarm.papers.dual_bandit.tables import tables
from manyarm.papers.telling import CLOSE, FAILS, HOLDS, as_verb
from manyarm.report.reproduction import Account

_DATA = (
    "The data is simulated: it is manyarm's RecoGym world. Each policy is trained on a log, and plays its "
    "best product to new users. A panel is named by its number of products and its logger."
)
_DEPARTURES = (
    "Unlike the paper's, L-BFGS is SciPy's, in float64, on weights that are scaled by curvature and start "
    "at zero, and it stops once the loss settles. Log-softmax replaces the floor on probabilities, and all "
    "products share a further set of context weights. With no L2, such details can decide a ranking.",
    "A CTR averages true click probabilities, where the paper counts clicks. Intervals are over repeats, "
    "each with its own log and test users. They leave out the luck of tuning and of the one catalogue, and "
    "make no allowance for there being many claims.",
)
_VERBS = {it: as_verb(it) for it in (HOLDS, FAILS, TIES, MIXED, CLOSE)} | {TIES: "is a tie"}


def account(findings: Findings) -> Account:
    return Account(_DATA, tables(findings), notes(findings), {"claims": claims(findings)})


def notes(findings: Findings) -> list[str]:
    judged, largest = claims(findings), f"with {findings.plan.sizes[-1]:,} users"
    said = [
        _summary(f"{log} is steadier than {plain}", {it.panel: it.steadier[place].verdict for it in judged})
        for place, (plain, log) in enumerate(LOG_FORMS.items())
    ]
    said += [
        _summary(f"Dual Bandit is best {largest}", {it.panel: it.best[-1].verdict for it in judged}),
        _summary(
            f"our {OURS} policy beats all eight {largest}, which is not the paper's,",
            {it.panel: it.ours[-1].verdict for it in judged},
        ),
        _convergence(findings),
        *_DEPARTURES,
    ]
    if changes := findings.plan.changes():
        cuts = (f"{name} {_listed(ours)} (paper: {_listed(its)})" for name, (ours, its) in changes.items())
        said.append(f"Changed from the paper's protocol: {'; '.join(cuts)}.")
    return said


def _summary(claim: str, verdicts: Mapping[str, str]) -> str:
    parts = [
        verb
        + f" in {len(panels)} of {len(verdicts)} panels" * (len(verdicts) > 1)
        + (f" ({', '.join(panels)})" if len(panels) < len(verdicts) else "")
        for verdict, verb in _VERBS.items()
        if (panels := [panel for panel, its in verdicts.items() if its == verdict])
    ]
    return f"The claim that {claim} {'; '.join(parts)}."


def _convergence(findings: Findings) -> str:
    fits = len(findings.panels) * findings.plan.repeats * len(findings.plan.sizes)
    counts = {name: sum(it.lines[name].unconverged for it in findings.panels) for name in (*NAMES, OURS)}
    if stopped := ", ".join(f"{name} {count}" for name, count in counts.items() if count):
        return f"Of each method's {fits} tested fits, these ran out of iterations: {stopped}."
    return "Every tested fit converged."


def _listed(value: Any) -> str:
    return ", ".join(map(_listed, value)) if isinstance(value, tuple) else str(value).removesuffix(".0")
