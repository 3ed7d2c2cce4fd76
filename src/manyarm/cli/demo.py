"""The command that shows `compare` at work, on a simulated log."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import manyarm as ma
from manyarm.cli.options import Json, Seed
from manyarm.cli.reporting import check_report

_SECTIONS = ("business", "culture", "food", "politics", "sport", "tech")


def demo(
    context: typer.Context,
    folder: Annotated[Path, typer.Option("--output", "-o", help="Where the log and the report go.")] = Path(
        "manyarm-demo"
    ),
    rows: Annotated[int, typer.Option(min=100, max=10_000_000, help="The log's length.")] = 60_000,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Write a simulated news log, run compare on it, and write the report."""
    from manyarm.cli.comparison import run_comparison
    from manyarm.worlds.writing import output_folder

    check_report(report := output_folder(folder) / "report.html")
    world = ma.worlds.SegmentWorld(len(_SECTIONS), click_rate=0.1)
    replace(world.log(rows, seed), arm_ids=_SECTIONS).write(path := folder / "news.csv")
    again = shlex.join(["manyarm", "compare", str(path), *["--seed", str(seed)] * bool(seed)])
    preface = [
        "This log is simulated: a news page chose a section at random, for readers whose tastes differ.",
        f"To judge it again: {again}",
    ]
    run_comparison(context, ma.read_log(path), seed=seed, report=report, as_json=as_json, preface=preface)
