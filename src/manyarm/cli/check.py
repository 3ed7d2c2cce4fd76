"""The command that says whether a log is fit to learn from."""

from typing import Annotated

import typer

import manyarm as ma
from manyarm.cli.options import Json, LogOptions, LogPath, with_log_options
from manyarm.cli.reporting import Report, check_report, finish

_UNFIT = 1
_COLOURS = {"pass": "green", "warn": "bold yellow", "fail": "bold red", "skipped": "dim"}


@with_log_options
def check(
    context: typer.Context,
    source: LogPath,
    reading: LogOptions,
    report: Report = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 on a warning too.")] = False,
    as_json: Json = False,
) -> None:
    """Is this log fit to learn from, and if not, why? Exits with 1 if it is not."""
    from rich.table import Table
    from rich.text import Text

    from manyarm.report.checks import sampling, standing
    from manyarm.report.parts import Say, legible

    check_report(report, source, reading.items, reading.rewards)
    log = reading.read(source)
    checks = ma.check(log)
    size = f"{len(log):,} rows, {len(log.arm_ids):,} arms.{sampling(checks)}"
    rows = Table.grid(padding=(0, 2))
    for overflow in ("ignore", "ignore", "fold"):
        rows.add_column(overflow=overflow, no_wrap=overflow == "ignore")
    for one in checks.findings:
        text = "\n".join(filter(None, [one.message, one.remedy]))
        rows.add_row(Text(one.status, _COLOURS[one.status]), Text(one.name), Text(legible(text)))
    ending = Say(standing(checks), "good" if checks.ok else "bad")
    notes = [
        Say(note, "note") for note in log.notes if not any(note in one.message for one in checks.findings)
    ]
    document = checks.to_dict() | {"arms": len(log.arm_ids), "notes": log.notes}
    finish(context, checks, report, as_json, document, [size, *notes, "", rows, "", ending])
    if not checks.ok or (strict and checks.problems):
        raise typer.Exit(_UNFIT)
