"""The command that decides for a file of contexts."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import manyarm as ma
from manyarm.cli.options import Json, check_destination, listed
from manyarm.errors import InputError
from manyarm.files import replacing


def choose(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from train, or compare --save.")],
    contexts: Annotated[
        str, typer.Argument(metavar="CONTEXTS", help="A table of contexts, or Vowpal Wabbit events.")
    ],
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
    from manyarm.arms import ids_from_text
    from manyarm.cli.deciding import as_csv, decide, unknown_notes

    check_destination(output, model, contexts, items)
    ids = None if arms is None else ids_from_text(listed(arms))
    if ids == []:
        raise InputError("--arms is empty: give at least one arm.")
    decisions, notes = decide(bandit := ma.load(model, seed=seed), contexts, ids, pool, items, k)
    for note in (*notes, *unknown_notes(bandit)):
        print(f"Note: {note}", file=sys.stderr)
    if output is not None:
        with replacing(output) as stream:
            stream.write(as_csv(decisions).encode())
    if as_json:
        from manyarm.cli.output import emit

        emit(True, {name: column.tolist() for name, column in decisions._asdict().items()}, [])
    elif output is None:
        sys.stdout.write(as_csv(decisions))
