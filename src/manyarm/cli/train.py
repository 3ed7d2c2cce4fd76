"""The command that fits a policy to a log."""

from pathlib import Path
from typing import Annotated

import typer

import manyarm as ma
from manyarm.cli.options import (
    ClusterAddress,
    Json,
    LogOptions,
    LogPath,
    Seed,
    check_destination,
    with_log_options,
)
from manyarm.cluster.session import on_cluster
from manyarm.errors import InputError


@with_log_options
def train(
    source: LogPath,
    reading: LogOptions,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    policy: Annotated[
        str | None,
        typer.Option(metavar="SPEC", help="Default: auto, or gini for several rewards."),
    ] = None,
    cluster: ClusterAddress = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Fit a policy to a log, less the columns that came after the decision, and save it."""
    from manyarm.policies.specs import as_policy

    check_destination(output, source, reading.items, reading.rewards)
    asked = None if policy is None else as_policy(policy)
    with on_cluster(cluster):
        _train(reading.read(source), asked, output, seed, as_json)


def _train(log: ma.Log, asked: ma.Policy | None, output: Path, seed: int, as_json: bool) -> None:
    from manyarm.cli.deciding import unknown_notes
    from manyarm.cli.output import emit, progress_bars
    from manyarm.evaluation.candidates import usual_policy
    from manyarm.evaluation.sharing import cluster_notes
    from manyarm.policies.specs import as_policy, for_objectives
    from manyarm.report.comparison import findings

    log, checks = ma.screened(log)
    several = len(log.objectives) > 1
    chosen = for_objectives(asked or as_policy(usual_policy(log)), log.objectives)
    with progress_bars():
        bandit = ma.Bandit(chosen, seed=seed).fit(ordered := log.in_time_order())
        bandit.save(output)
    training = bandit.training
    notes = [*log.notes, *(training.notes if training else ()), *unknown_notes(bandit)]
    notes += cluster_notes(log, [chosen], reordered=ordered is not log)
    if several and chosen.balance is None and chosen.objectives:
        notes.append(f"{chosen.name} pursues only {chosen.objectives[0]!r}. To balance them all, use gini.")
    judged = None
    if chosen.balance:
        from manyarm.policies.specs import with_options

        try:
            with progress_bars():
                # Stating the floor keeps `compare` from raising it.
                judged = ma.compare(log, with_options(chosen, floor=chosen.floor), seed=seed)
        except InputError as error:
            notes.append(f"The policy was saved, but not judged. {error}")
    scales = {name: standing.scale for name, standing in bandit.balance.items()}
    document = {
        "model": output,
        "policy": chosen.spec,
        "rows": len(log),
        "arms": len(log.arm_ids),
        "training": training,
        "scales": scales,
        "comparison": judged and judged.to_dict(),
        "checks": checks.to_dict(),
        "notes": notes,
    }
    summary = f"Saved {chosen.spec}, fitted to {len(log):,} rows and {len(log.arm_ids):,} arms, to {output}."
    if training and training.held_out_by:
        options = ",".join(f"{name}={value}" for name, value in training.options.items())
        summary += f" Rows held out by {training.held_out_by} chose {options}."
    if scales:
        summary += f" Its scales: {', '.join(f'{name} {scale:.4g}' for name, scale in scales.items())}."
    if checks.doubt:
        summary += f" Do not rely on it: {checks.doubt}."
    warnings = [f"Warning: {one}" for one in checks.problems]
    unsaid = [f"Note: {note}" for note in notes if not any(note in warning for warning in warnings)]
    emit(as_json, document, [*(findings(judged) if judged else ()), *unsaid, *warnings, summary])
