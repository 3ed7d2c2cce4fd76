"""Running `compare`, and saving and showing its result."""

from collections.abc import Sequence
from pathlib import Path

import typer

from manyarm.cli.output import progress_bars
from manyarm.cli.reporting import finish
from manyarm.evaluation.compare import compare
from manyarm.logs.log import Log
from manyarm.report.comparison import brief
from manyarm.report.parts import Say


def run_comparison(
    context: typer.Context,
    log: Log,
    policies: Sequence[str] | None = None,
    *,
    anytime: bool = False,
    seed: int,
    save: Path | None = None,
    report: Path | None,
    as_json: bool,
    preface: Sequence[str] = (),
) -> None:
    with progress_bars():
        result = compare(log, policies, anytime=anytime, seed=seed)
        if save is not None:
            (bandit := result.fitted()).save(save)
            own = bandit.training.notes if bandit.training else []
            result.notes.extend([note for note in own if note not in result.notes])
    leader, shown, saved = result.leader, [*map(Say, preface), *brief(result)], None
    if save is not None:
        saved = {"path": save, "policy": leader.policy, "spec": leader.spec}
        standing = "" if result.verdict.policy else " It leads, but is not shown to beat the logging policy."
        shown.append(Say(f"Saved {leader.spec}, fitted to all rows, to {save}.{standing}"))
    elif result.verdict.policy:
        shown.append(Say(f"It was judged as {leader.spec}. Add --save FILE to keep it, fitted to all rows."))
    document = result.to_dict() | {"saved": saved, "notes": [*preface, *result.notes]}
    finish(context, result, report, as_json, document, shown, preface)
