"""Results go to standard output, and progress to standard error."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeElapsedColumn

from manyarm import progress
from manyarm.report.terminal import show, training_notes_withheld


def emit(as_json: bool, document: Any, renderables: Iterable[RenderableType]) -> None:
    if as_json:
        # JSON has no NaN or infinity: msgspec writes null for them.
        print(msgspec.json.encode(document, enc_hook=str).decode())
    else:
        show(renderables, sys.stdout)


@contextmanager
def progress_bars() -> Iterator[None]:
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    console = Console(stderr=True)
    bars = Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False
    )
    tasks: dict[str, TaskID] = {}

    def report(label: str, done: int, total: int) -> None:
        if label not in tasks:
            tasks[label] = bars.add_task(label)
            if not console.is_terminal:
                logging.getLogger("manyarm").warning("%s...", label)
        bars.update(tasks[label], completed=done, total=total, visible=done < total)

    token = progress.listener.set(report)
    try:
        with bars, training_notes_withheld():
            yield
    finally:
        progress.listener.reset(token)
