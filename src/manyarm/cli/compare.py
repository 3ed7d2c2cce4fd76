"""The commands that give a verdict on a log."""

from pathlib import Path
from typing import Annotated

import typer

import manyarm as ma
from manyarm.cli.options import Json, LogOptions, LogPath, Policies, Seed, check_destination, with_log_options


def demo(
    folder: Annotated[Path, typer.Option("--output", "-o", help="Where the log goes.")] = Path(
        "manyarm-demo"
    ),
    rows: Annotated[int, typer.Option(min=100, max=10_000_000, help="Its length.")] = 200_000,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Write a simulated news log, and run compare on it."""
    from manyarm.cli.comparison import run_comparison

    folder.mkdir(parents=True, exist_ok=True)
    log_path, items_path = ma.worlds.NewsWorld().write_log(folder, rows, seed)
    preface = f"This log is simulated. To judge it again: manyarm compare {log_path} --items {items_path}"
    run_comparison(ma.read_log(log_path, items=items_path), None, seed, None, as_json, preface)


@with_log_options
def compare(
    source: LogPath,
    reading: LogOptions,
    policies: Policies = None,
    save: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Save the leader, fitted to all rows.")
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Which policy should I ship, and how sure is that?"""
    check_destination(save, source, reading.items, reading.rewards)
    from manyarm.cli.comparison import run_comparison

    run_comparison(reading.read(source), policies, seed, save, as_json)
