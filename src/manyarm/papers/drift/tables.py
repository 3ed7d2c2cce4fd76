"""The findings as tables for a terminal of 100 columns."""

from rich.table import Table

from manyarm.papers.drift.findings import Contest, Cost, Findings, Tracking
from manyarm.papers.drift.methods import OTHER
from manyarm.papers.showing import cell, headed_table


def tables(findings: Findings) -> list[Table]:
    made = list(map(_contest, findings.contests))
    made += [_tracking(findings.tracking)] if findings.tracking else []
    made += [_costs(findings.costs, findings.cost_unit)] if findings.costs else []
    return made


def _contest(contest: Contest) -> Table:
    source = f"over {contest.seeds} seeds" if contest.seeds > 1 else "from the noise of clicks"
    table = headed_table(
        f"By {contest.name}: CTR relative to random, {contest.arms:,} arms, {contest.rounds:,} events",
        f"± a 95% interval {source}. lift: over the best baseline. *: not in the paper.",
        "policy",
        ("CTR", "lift"),
    )
    table.add_column("tuned to", overflow="fold")
    table.add_row("random", "1")
    for one in contest.results:
        label = one.method + " *" * (one.role == OTHER)
        table.add_row(label, cell(one.ctr, ".3f", ".3f"), cell(one.lift, "+.1%", ".1%"), one.policy)
    return table


def _tracking(trackings: list[Tracking]) -> Table:
    table = headed_table(
        f"Tracking: the error of the learned weights, from {trackings[0].rounds:,} logged events on 2 arms",
        "RMSE ± a 95% interval over seeds, then the coverage of the model's own 95% intervals.",
        "weights",
        (track.model for track in trackings[0].tracks),
    )
    for tracking in trackings:
        cells = (f"{cell(it.error, '.4f', '.4f')} {it.coverage:4.0%}" for it in tracking.tracks)
        table.add_row(tracking.world, *cells)
    return table


def _costs(costs: list[Cost], unit: str) -> Table:
    methods = list(dict.fromkeys(cost.method for cost in costs))
    times = {(cost.method, cost.particles): cost.microseconds for cost in costs}
    table = headed_table(
        f"Cost: µs of CPU time for each {unit}", "± a 95% interval over repeats.", "particles", methods
    )
    for count in sorted({cost.particles for cost in costs}):
        table.add_row(str(count), *(cell(times.get((method, count)), ".1f", ".1f") for method in methods))
    return table
