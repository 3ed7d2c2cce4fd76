"""The findings as tables."""

from manyarm.papers.drift.findings import Contest, Cost, Findings, Tracking
from manyarm.papers.drift.methods import OTHER
from manyarm.papers.telling import cell
from manyarm.report.reproduction import Exhibit


def tables(findings: Findings) -> list[Exhibit]:
    made = list(map(_contest, findings.contests))
    made += [_tracking(findings.tracking)] if findings.tracking else []
    made += [_costs(findings.costs, findings.cost_unit)] if findings.costs else []
    return made


def _contest(contest: Contest) -> Exhibit:
    source = f"over {contest.seeds} seeds" if contest.seeds > 1 else "from the noise of clicks"
    rows = [
        [
            it.method + " *" * (it.role == OTHER),
            cell(it.ctr, ".3f", ".3f"),
            cell(it.lift, "+.1%", ".1%"),
            it.policy,
        ]
        for it in contest.lines
    ]
    return Exhibit(
        f"By {contest.name}: CTR relative to random, {contest.arms:,} arms, {contest.rounds:,} events",
        f"± a 95% interval {source}. lift: over the best baseline."
        + " *: not in the paper." * any(it.role == OTHER for it in contest.lines),
        ["policy", "CTR", "lift", "tuned to"],
        [["random", "1"], *rows],
    )


def _tracking(trackings: list[Tracking]) -> Exhibit:
    return Exhibit(
        f"Tracking: the error of the learned weights, from {trackings[0].rounds:,} logged events on 2 arms",
        "RMSE ± a 95% interval over seeds, then the coverage of the model's own 95% intervals.",
        ["weights", *(track.model for track in trackings[0].tracks)],
        [
            [
                tracking.world,
                *(f"{cell(it.error, '.4f', '.4f')} {it.coverage:4.0%}" for it in tracking.tracks),
            ]
            for tracking in trackings
        ],
    )


def _costs(costs: list[Cost], unit: str) -> Exhibit:
    methods = list(dict.fromkeys(cost.method for cost in costs))
    times = {(cost.method, cost.particles): cost.microseconds for cost in costs}
    return Exhibit(
        f"Cost: µs of CPU time for each {unit}",
        "± a 95% interval over repeats.",
        ["particles", *methods],
        [
            [str(count), *(cell(times.get((method, count)), ".1f", ".1f") for method in methods)]
            for count in sorted({cost.particles for cost in costs})
        ],
    )
