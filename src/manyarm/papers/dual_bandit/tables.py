"""The findings as tables. CTRs and their differences are in percent."""

from collections.abc import Mapping, Sequence

from manyarm.estimators.sums import Interval
from manyarm.papers.dual_bandit.claims import Claims, Lead, Unsteadiness, claims
from manyarm.papers.dual_bandit.findings import Findings, Line
from manyarm.papers.dual_bandit.methods import OUR_SPEC, OURS
from manyarm.papers.telling import cell
from manyarm.report.reproduction import Exhibit

_LETTERS = {"alpha": "α", "lam": "λ"}


def tables(findings: Findings) -> list[Exhibit]:
    judged = claims(findings)
    return [
        *(_ctrs(findings, products) for products in findings.plan.products),
        _steadiness(judged),
        _leads(
            "Is Dual Bandit best? Its better form against six rivals", {it.panel: it.best for it in judged}
        ),
        _leads(f"Is our {OURS} policy better than all eight?", {it.panel: it.ours for it in judged}),
    ]


def _ctrs(findings: Findings, products: int) -> Exhibit:
    plan, panels = findings.plan, [it for it in findings.panels if it.products == products]
    return Exhibit(
        f"{products} products: CTR in %, trained on {plan.sizes[-1]:,} users of each logger",
        f"± a 95% interval over {plan.repeats} repeats. {OURS}: {OUR_SPEC}, not in the paper.",
        ["method", *(panel.logger for panel in panels)],
        [
            [name, *(_setting(it.lines[name]) + _percent(it.lines[name].curve[-1]) for it in panels)]
            for name in panels[0].lines
        ],
    )


def _setting(line: Line) -> str:
    if (tuning := line.tuning) is None:
        return ""
    return f"({_LETTERS[tuning.option]}={tuning.value:g}{f': {tuning.same_as}' if tuning.same_as else ''}) "


def _steadiness(judged: Sequence[Claims]) -> Exhibit:
    return Exhibit(
        "Are the log forms steadier? In points of CTR, as plain form / log form",
        "scatter: the deviation over repeats. falls: the CTR lost as a log grows. The claim holds if the log "
        "form clearly has less of one, and not clearly more of the other.",
        ["panel", "log form", "scatter", "falls", "verdict"],
        [
            ["" if place else panel.panel, it.method, _both(it.scatter), _both(it.falls), it.verdict]
            for panel in judged
            for place, it in enumerate(panel.steadier)
        ],
    )


def _both(measure: Unsteadiness) -> str:
    return f"{100 * measure.plain:.3f} / {100 * measure.log:.3f}"


def _leads(title: str, panels: Mapping[str, Sequence[Lead]]) -> Exhibit:
    return Exhibit(
        title,
        "lead: in points of CTR, with a paired 95% interval. ties: the two are one policy.",
        ["panel", "users", "method", "best rival", "lead", "verdict"],
        [
            ["" if place else panel, f"{it.size:,}", it.method, it.rival, _points(it.lead), it.verdict]
            for panel, leads in panels.items()
            for place, it in enumerate(leads)
        ],
    )


def _points(lead: Interval) -> str:
    return "{:+.3f} ({:+.3f} to {:+.3f})".format(*(100 * end for end in lead))


def _percent(ctr: Interval) -> str:
    return cell(Interval(*(100 * end for end in ctr)), ".3f", ".3f")
