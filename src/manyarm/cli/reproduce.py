"""The command that runs a paper's experiment."""

from pathlib import Path
from typing import Annotated

import typer

from manyarm.cli.options import Json, LogOptions, Seed, with_log_options
from manyarm.cli.reporting import Report, check_report, finish
from manyarm.errors import InputError, unknown_name


@with_log_options
def reproduce(
    context: typer.Context,
    paper: Annotated[
        str, typer.Argument(metavar="PAPER", help="linucb, drift, situations, dual-bandit or gini")
    ],
    reading: LogOptions,
    quick: Annotated[bool, typer.Option("--quick", help="A sketch, in a few seconds.")] = False,
    log: Annotated[
        str | None, typer.Option(metavar="FILE", help="For linucb and drift: a real log to replay.")
    ] = None,
    folder: Annotated[
        Path | None, typer.Option("--output", "-o", help="For figures. Default: manyarm-PAPER.")
    ] = None,
    report: Report = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """A paper's experiment, as a table and figures."""
    from manyarm import papers
    from manyarm.cli.output import progress_bars
    from manyarm.report.parts import Say
    from manyarm.report.reproduction import brief

    if paper not in papers.PAPERS:
        raise unknown_name("paper", paper, papers.PAPERS)
    if log is None and reading != LogOptions():
        raise InputError("The options for reading a log need one: give --log FILE.")
    folder = folder or Path(f"manyarm-{paper}")
    if report is not None and report.resolve().parent == folder.resolve():
        from manyarm.worlds.writing import output_folder

        output_folder(folder)
    check_report(report, log, reading.items, reading.rewards)
    real = None if log is None else reading.read(log)
    with progress_bars():
        result = papers.reproduce(paper, quick=quick, log=real, seed=seed, folder=folder)
    shown = [*brief(result), *(Say(f"Wrote {path}.") for path in result.figures)]
    finish(context, result, report, as_json, result.to_dict(), shown)
