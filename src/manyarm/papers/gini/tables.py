"""The findings as tables, and what a reader must know beside them."""

from rich.table import Table

from manyarm.evaluation.repeats import over_seeds
from manyarm.papers.gini.claims import LITTLE, claims
from manyarm.papers.gini.findings import Findings
from manyarm.papers.gini.methods import MIXED, OGDE, OURS, PURE, STAGES
from manyarm.papers.showing import cell, headed_table
from manyarm.worlds.music import OBJECTIVES, USER_METRICS

STATEMENT = (
    "The data is simulated: it is manyarm's music world, so it neither confirms nor refutes the paper's "
    "figures, which come from Spotify's logs."
)


def tables(findings: Findings) -> list[Table]:
    return [*(_stage(findings, stage) for stage in STAGES), *_claims(findings), _settings(findings)]


def notes(quick: bool) -> list[str]:
    said = [
        f"The paper's methods are tuned, and are given the true scales. {OURS} has its default options, and "
        "finds its own scales.",
        f"{MIXED} has the model and the exploration of {PURE}, so the two differ only in mixing.",
        f"Every listener is offered the same playlists, some of which are better for all. That helps {OGDE}.",
        f'"Little" and "no better" are read as under {LITTLE:.0%}. Intervals leave out the luck of tuning, '
        "and make no allowance for there being several claims.",
    ]
    return said + ["A quick run has few rounds, seeds and settings. Do not rank methods by it."] * quick


def _stage(findings: Findings, stage: str) -> Table:
    table = headed_table(
        f"Objectives: {', '.join(STAGES[stage])}",
        f"Lifts over uniform choice in {findings.rounds:,} rounds, and the Gini value's share of the "
        f"long-run optimum. ± is a 95% interval over {len(findings.judging_seeds)} seeds.",
        "policy",
        [*OBJECTIVES, "share"],
    )
    for name, line in findings.stages[stage].items():
        lifts = (cell(line.lift(objective), "+.0%", ".0%") for objective in OBJECTIVES)
        table.add_row(name, *lifts, cell(over_seeds(line.shares), ".1%", ".1%"))
    return table


def _claims(findings: Findings) -> list[Table]:
    kinds = (
        ("Claims on the Gini value", "Uniform choice has a value of 1.", tuple(STAGES), ".3f"),
        (
            "Claims on the user metrics",
            "Each change is a share of what the other line earns.",
            USER_METRICS,
            ".1%",
        ),
    )
    made = []
    for title, caption, heads, style in kinds:
        made.append(table := headed_table(title, f"{caption} Intervals are paired by seed.", "claim", heads))
        for it in claims(findings):
            if tuple(it.differences) == heads:
                cells = (f"{it.verdicts[at]}\n{cell(it.differences[at], '+' + style, style)}" for at in heads)
                table.add_row(f"{it.claim}\n  {it.measure}", *cells)
    return made


def _settings(findings: Findings) -> Table:
    caption = (
        f"Chosen on {len(findings.tuning_seeds)} other seed(s), by the Gini value of each one's objectives."
    )
    table = headed_table("Settings", caption, "policy", STAGES)
    stages = findings.stages.values()
    for name in next(iter(stages)):
        options = (lines[name].options if name in lines else {} for lines in stages)
        table.add_row(name, *(", ".join(f"{key}={it:g}" for key, it in own.items()) for own in options))
    return table
