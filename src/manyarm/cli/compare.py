"""The command that gives a verdict on a log."""

from pathlib import Path
from typing import Annotated

import typer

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
