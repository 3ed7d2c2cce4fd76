"""Running `compare`, and showing its result."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import RenderableType
from rich.text import Text

from manyarm.cli.objectives import described_objectives
from manyarm.cli.output import emit, progress_bars, table
from manyarm.evaluation.compare import Comparison, compare
from manyarm.evaluation.weighing import ASSUMPTIONS
from manyarm.logs.lists import MEANINGS
from manyarm.logs.log import Log

_COLOURS = {"ship": "bold green", "keep": "bold red", "inconclusive": "bold yellow"}


def run_comparison(
    log: Log, policies: Sequence[str] | None, seed: int, save: Path | None, as_json: bool, *preface: str
) -> None:
    with progress_bars():
        result = compare(log, policies, seed=seed)
        if save is not None:
            (bandit := result.fitted()).save(save)
            own = bandit.training.notes if bandit.training else []
            result.notes.extend([note for note in own if note not in result.notes])
    saved = (
        None if save is None else {"path": save, "policy": result.leader.policy, "spec": result.leader.spec}
    )
    document = result.to_dict() | {"saved": saved, "notes": [*preface, *result.notes]}
    emit(as_json, document, [*preface, *_described(result, save)])


def _described(result: Comparison, saved: Path | None) -> Iterator[RenderableType]:
    size = max(abs(result.logged_value), *(one.high - one.low for one in result.policies)) or 1.0
    places = min(max(2 - math.floor(math.log10(size)), 0), 12) if math.isfinite(size) else 3
    yield (
        f"{result.rows:,} rows, {result.arms:,} arms, "
        f"{'Gini value' if result.yardstick else 'mean reward'} {result.logged_value:.{places}f}. "
        f"Judged on the last {result.judged_rows:,} rows, "
        f"where the logging policy earned {result.judged_logged_value:.{places}f}."
    )
    if result.assumption and result.propensity_kind:
        yield (
            f"Judged as lists of {result.list_length}, with values per slot. "
            f"Propensities are {result.propensity_kind}: {MEANINGS[result.propensity_kind]}. "
            f"The click assumption is {result.assumption}: {ASSUMPTIONS[result.assumption]}."
        )
    replayed = any(one.replay for one in result.policies)
    rows = table("policy", "value", "95% interval", "lift", "95% interval", "ESS", *["replay"] * replayed)
    for one in sorted(result.policies, key=lambda one: -one.value):
        rows.add_row(
            Text(one.policy + " *" * bool(one.doubt)),
            f"{one.value:.{places}f}",
            f"{one.low:.{places}f} to {one.high:.{places}f}",
            f"{one.lift:+.{places}f}",
            f"{one.lift_low:+.{places}f} to {one.lift_high:+.{places}f}",
            f"{one.ess:,.0f}",
            *[f"{one.replay.value:.{places}f}" if one.replay and one.replay.matched else ""] * replayed,
        )
    yield rows
    for one in result.policies:
        if one.doubt:
            yield f"* {one.policy} cannot be vouched for: {one.doubt}."
    yield from described_objectives(result)
    for note in result.notes:
        yield f"Note: {note}"
    verdict = result.verdict
    yield Text(f"Verdict: {verdict.decision} {verdict.policy or ''}".rstrip(), _COLOURS[verdict.decision])
    yield verdict.reason
    if saved is not None:
        standing = "" if verdict.policy else " It leads, but is not shown to beat the logging policy."
        yield f"Saved {result.leader.spec}, fitted to all rows, to {saved}.{standing}"
    elif verdict.policy:
        yield f"It was judged as {result.leader.spec}. Add --save FILE to keep it, fitted to all rows."
