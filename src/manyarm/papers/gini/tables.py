"""The findings as tables."""

from collections.abc import Sequence

from manyarm.evaluation.repeats import over_seeds
from manyarm.papers.gini.claims import Claim, claims
from manyarm.papers.gini.findings import Findings, Line
from manyarm.papers.gini.methods import STAGES, USERS
from manyarm.papers.telling import cell, settings_cell
from manyarm.report.reproduction import Exhibit
from manyarm.worlds.music import OBJECTIVES, USER_METRICS


def tables(findings: Findings) -> list[Exhibit]:
    judged = claims(findings)
    return [
        *(_stage(findings, stage) for stage in STAGES),
        _claims(judged, "the Gini value", "Uniform choice has a value of 1.", tuple(STAGES), ".3f"),
        _claims(
            judged, "the user metrics", "Each is a share of what the other line earns.", USER_METRICS, ".1%"
        ),
        _settings(findings),
    ]


def _stage(findings: Findings, stage: str) -> Exhibit:
    def cells(line: Line) -> list[str]:
        lifts = (cell(line.lift(objective), "+.0%", ".0%") for objective in OBJECTIVES)
        return [*lifts, cell(over_seeds(line.shares), ".1%", ".1%")]

    return Exhibit(
        f"Objectives: {', '.join(STAGES[stage])}",
        f"Lifts over uniform choice in {findings.rounds:,} rounds, and the Gini value's share of the "
        f"long-run optimum. ± is a 95% interval over {len(findings.judging_seeds)} seeds.",
        ["policy", *OBJECTIVES, "share"],
        [[name, *cells(line)] for name, line in findings.stages[stage].items()],
    )


def _claims(
    judged: Sequence[Claim], subject: str, caption: str, heads: tuple[str, ...], style: str
) -> Exhibit:
    rows = [
        [
            f"{it.claim}\n  {it.measure}",
            *(f"{it.verdicts[at]}\n{cell(it.differences[at], '+' + style, style)}" for at in heads),
        ]
        for it in judged
        if tuple(it.differences) == heads
    ]
    return Exhibit(
        f"Claims on {subject}", f"{caption} Intervals are paired by seed.", ["claim", *heads], rows
    )


def _settings(findings: Findings) -> Exhibit:
    stages = findings.stages.values()
    return Exhibit(
        "Settings",
        "Where several were tried, other seeds chose among them, by the Gini value of each one's objectives.",
        ["policy", *STAGES],
        [
            [name, *(settings_cell(lines[name].options) for lines in stages if name in lines)]
            for name in findings.stages[USERS]
        ],
    )
