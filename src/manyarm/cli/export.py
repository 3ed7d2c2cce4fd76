"""The command that writes the decision service's log."""

import math
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from manyarm.cli.options import Json, check_destination
from manyarm.cli.serve import STORE, StoreOption, check_extra
from manyarm.errors import InputError, shown
from manyarm.files import replacing


def _file(description: str, *names: str) -> Any:
    return typer.Option(*names, metavar="FILE", help=description)


def export(
    output: Annotated[Path | None, _file("The log: .parquet, .csv or .csv.gz.", "--output", "-o")] = None,
    store: StoreOption = STORE,
    bandit: Annotated[str | None, typer.Option(metavar="NAME", help="Needed if there are several.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="As in 2027-01-31T18:00, in UTC.")] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also decisions that are waiting, were not shown or were refused.")
    ] = False,
    items: Annotated[Path | None, _file("Write each arm's last item features here.")] = None,
    rewards: Annotated[Path | None, _file("Write every reward here, late and orphan ones too.")] = None,
    model: Annotated[Path | None, _file("Write the latest model here.")] = None,
    as_json: Json = False,
) -> None:
    """Write the decision service's log as a file that compare reads."""
    from manyarm.cli.output import emit
    from manyarm.logs.write import write_table
    from manyarm.service.export import Export
    from manyarm.service.store.store import Store
    from manyarm.service.versions import Snapshot

    if "://" in store:
        check_extra()
    paths = {"log": output, "items": items, "rewards": rewards, "model": model}
    _check_files(paths, store)
    start = _start(since)
    # No file is replaced until all are written.
    with Store(store) as opened, ExitStack() as files:
        name = bandit or _only_bandit(list(opened.latest()))
        job = Export(opened, name, start, everything)
        if output is not None:
            job.write_log(output, files.enter_context(replacing(output)))
        for path, table in ((items, job.item_table), (rewards, job.rewards)):
            if path is not None:
                write_table(path, table(), files.enter_context(replacing(path)))
        if model is not None:
            files.enter_context(replacing(model)).write(
                Snapshot.read(opened[name].shelf.fetch_head()[1]).model_file()
            )
    if job.items and items is None:
        job.notes.append("The arms have item features. Write them with --items, and give compare that file.")
    rows, written = job.rows, {kind: path for kind, path in paths.items() if path is not None}
    lines = [
        f"Wrote {f'{rows:,} rows' if kind == 'log' else f'the {kind}'} to {it}."
        for kind, it in written.items()
    ]
    document = {"bandit": name, "rows": rows, "decisions": job.states, "files": written, "notes": job.notes}
    emit(as_json, document, [*(f"Note: {note}" for note in job.notes), *lines])


def _check_files(paths: dict[str, Path | None], store: str) -> None:
    from manyarm.logs.write import check_table_name

    given = [path for path in paths.values() if path is not None]
    if not given or (paths["items"] and not paths["log"]):
        raise InputError("Name the file to write, as in -o log.parquet.")
    if len({path.resolve() for path in given}) < len(given):
        raise InputError("Two of the files to write have the same name. Give each its own.")
    for kind, path in paths.items():
        check_destination(path, *(() if "://" in store else (store, f"{store}-wal", f"{store}-shm")))
        if path is not None and kind != "model":
            check_table_name(path)


def _start(since: str | None) -> float:
    try:
        time = None if since is None else datetime.fromisoformat(since)
    except ValueError:
        raise InputError(f"--since is {shown(since)}: give a time such as 2027-01-31T18:00.") from None
    return -math.inf if time is None else time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _only_bandit(names: list[str]) -> str:
    if len(names) != 1:
        raise InputError(f"The store's bandits are {', '.join(names) or 'none'}: name one with --bandit.")
    return names[0]
