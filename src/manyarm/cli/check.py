"""The command that says whether a log is fit to learn from."""

from typing import Annotated

import typer

import manyarm as ma
from manyarm.cli.options import Json, LogOptions, LogPath, with_log_options
from manyarm.cli.reporting import Report, check_report, finish

_UNFIT = 1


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
    from manyarm.report.checks import findings, sampling, standing, unsaid
    from manyarm.report.parts import Say

    check_report(report, source, reading.items, reading.rewards)
    log = reading.read(source)
    checks = ma.check(log)
    size = f"{len(log):,} rows, {len(log.arm_ids):,} arms.{sampling(checks)}"
    ending = Say(standing(checks), "good" if checks.ok else "bad")
    notes = unsaid(log.notes, [one.message for one in checks.findings])
    document = checks.to_dict() | {"arms": len(log.arm_ids), "notes": log.notes}
    finish(context, checks, report, as_json, document, [size, *notes, "", findings(checks), "", ending])
    if not checks.ok or (strict and checks.problems):
        raise typer.Exit(_UNFIT)
