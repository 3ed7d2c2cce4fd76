"""The command that fits a policy to a log."""

from pathlib import Path
from typing import Annotated

import typer

import manyarm as ma
from manyarm.cli.options import Json, LogOptions, LogPath, Seed, check_destination, with_log_options


@with_log_options
def train(
    source: LogPath,
    reading: LogOptions,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    policy: Annotated[
        str, typer.Option(metavar="SPEC", help="Such as linucb:alpha=0.5,floor=0.02.")
    ] = "auto",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Fit a policy to a log, and save it."""
    check_destination(output, source, reading.items, reading.rewards)
    from manyarm.cli.deciding import unknown_notes
    from manyarm.cli.output import emit, progress_bars
    from manyarm.policies.specs import as_policy, with_options

    chosen, log = as_policy(policy), reading.read(source)
    if len(log.objectives) > 1 and chosen.objectives is None:
        chosen = with_options(chosen, objectives=log.objectives)
    with progress_bars():
        bandit = ma.Bandit(chosen, seed=seed).fit(log.in_time_order())
        bandit.save(output)
    training = bandit.training
    notes = [*log.notes, *(training.notes if training else ()), *unknown_notes(bandit)]
    document = {
        "model": output,
        "policy": chosen.spec,
        "rows": len(log),
        "arms": len(log.arm_ids),
        "training": training,
        "notes": notes,
    }
    summary = f"Saved {chosen.spec}, fitted to {len(log):,} rows and {len(log.arm_ids):,} arms, to {output}."
    if training and training.held_out_by:
        options = ",".join(f"{name}={value}" for name, value in training.options.items())
        summary += f" Rows held out by {training.held_out_by} chose {options}."
    emit(as_json, document, [*(f"Note: {note}" for note in notes), summary])
