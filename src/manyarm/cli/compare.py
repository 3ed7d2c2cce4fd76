"""The commands that give a verdict on a log."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import manyarm as ma
from manyarm.cli.options import (
    ClusterAddress,
    Json,
    LogOptions,
    LogPath,
    Policies,
    Seed,
    check_destination,
    with_log_options,
)
from manyarm.cli.reporting import Report, check_report
from manyarm.cluster.session import on_cluster
from manyarm.errors import InputError


def demo(
    context: typer.Context,
    folder: Annotated[Path, typer.Option("--output", "-o", help="Where the log and the report go.")] = Path(
        "manyarm-demo"
    ),
    rows: Annotated[int, typer.Option(min=100, max=10_000_000, help="The log's length.")] = 100_000,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Write a simulated news log, run compare on it, and write the report."""
    from manyarm.cli.comparison import run_comparison

    folder.mkdir(parents=True, exist_ok=True)
    check_report(report := folder / "report.html")
    # A busy front page, on which so many rows are enough to show readers' tastes.
    world = ma.worlds.NewsWorld(pool=10, days=1.0, click_rate=0.1)
    log_path, items_path = world.write_log(folder, rows, seed)
    again = [
        "manyarm",
        "compare",
        str(log_path),
        "--items",
        str(items_path),
        *["--seed", str(seed)] * bool(seed),
    ]
    preface = f"This log is simulated. To judge it again: {shlex.join(again)}"
    log = ma.read_log(log_path, items=items_path)
    run_comparison(context, log, seed=seed, report=report, as_json=as_json, preface=[preface])


@with_log_options
def compare(
    context: typer.Context,
    source: LogPath,
    reading: LogOptions,
    policies: Policies = None,
    report: Report = None,
    save: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Save the leader, fitted to all rows.")
    ] = None,
    anytime: Annotated[
        bool, typer.Option("--anytime", help="Wider intervals, which hold even if you look every day.")
    ] = False,
    cluster: ClusterAddress = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Which policy should I ship, and how sure is that?"""
    from manyarm.cli.comparison import run_comparison

    check_destination(save, source, reading.items, reading.rewards)
    check_report(report, source, reading.items, reading.rewards)
    if report and save and report.resolve() == save.resolve():
        raise InputError(f"--report and --save both name {save}. Give each its own file.")
    with on_cluster(cluster):
        log = reading.read(source)
        run_comparison(
            context, log, policies, anytime=anytime, seed=seed, save=save, report=report, as_json=as_json
        )
