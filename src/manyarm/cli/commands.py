"""The commands. Each reads its options, calls the library and prints."""

import importlib
import sys
from pathlib import Path
from typing import Annotated

import typer

import manyarm as ma
from manyarm.cli.options import Json, LogOptions, LogPath, Policies, Seed, check_destination, with_log_options
from manyarm.cli.simulate import simulate
from manyarm.cli.weights import weights
from manyarm.errors import InputError, unknown_name
from manyarm.files import replacing

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"manyarm {ma.__version__}")
        raise typer.Exit


@app.callback()
def manyarm(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Pick a policy from your logs with honest error bars, ship it, and have it keep learning."""


@app.command()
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


@app.command()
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


@app.command()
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


@app.command()
def choose(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from train, or compare --save.")],
    contexts: Annotated[str, typer.Argument(metavar="CONTEXTS", help="A table with a context in each row.")],
    k: Annotated[int, typer.Option("--top", "-k", min=1, help="The length of each list.")] = 1,
    arms: Annotated[str | None, typer.Option(metavar="A,B", help="The pool for every row.")] = None,
    pool: Annotated[str | None, typer.Option(metavar="COLUMN", help="Each row's pool, as a|b|c.")] = None,
    items: Annotated[str | None, typer.Option(metavar="FILE", help="Item features, a row per arm.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="A CSV to write.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Draw afresh. Give each run its own.")] = None,
    as_json: Json = False,
) -> None:
    """Decide for a file of contexts. Prints CSV."""
    check_destination(output, model, contexts, items)
    from manyarm.arms import ids_from_text
    from manyarm.cli.deciding import as_csv, decide, unknown_notes
    from manyarm.cli.output import emit

    ids = None if arms is None else ids_from_text([arm.strip() for arm in arms.split(",") if arm.strip()])
    if ids == []:
        raise InputError("--arms is empty: give at least one arm.")
    decisions = decide(bandit := ma.load(model, seed=seed), contexts, ids, pool, items, k)
    for note in unknown_notes(bandit):
        print(f"Note: {note}", file=sys.stderr)
    if output is not None:
        with replacing(output) as stream:
            stream.write(as_csv(decisions).encode())
    if as_json:
        emit(True, {name: column.tolist() for name, column in decisions._asdict().items()}, [])
    elif output is None:
        sys.stdout.write(as_csv(decisions))


app.command()(simulate)


@app.command()
@with_log_options
def reproduce(
    paper: Annotated[
        str, typer.Argument(metavar="PAPER", help="linucb, drift, situations, dual-bandit or gini")
    ],
    reading: LogOptions,
    quick: Annotated[bool, typer.Option("--quick", help="Fewer events and settings.")] = False,
    log: Annotated[
        str | None, typer.Option(metavar="FILE", help="A real log, in place of a simulated one.")
    ] = None,
    folder: Annotated[
        Path | None, typer.Option("--output", "-o", help="For figures. Default: manyarm-PAPER.")
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """A paper's experiment, as a table and figures."""
    from manyarm.cli.output import emit, progress_bars
    from manyarm.papers import PAPERS

    if paper not in PAPERS:
        raise unknown_name("paper", paper, PAPERS)
    if log is None and reading != LogOptions():
        raise InputError("The options for reading a log need one: give --log FILE.")
    real = None if log is None else reading.read(log)
    with progress_bars():
        experiment = importlib.import_module(PAPERS[paper])
        result = experiment.reproduce(
            quick=quick, log=real, seed=seed, folder=folder or Path(f"manyarm-{paper}")
        )
    emit(as_json, result.to_dict(), result.renderables())


app.command()(weights)
