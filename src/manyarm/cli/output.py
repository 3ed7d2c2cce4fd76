"""Results go to standard output, and progress to standard error. Users' text is never read as markup."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeElapsedColumn

from manyarm import progress
from manyarm.report.parts import Say, terminal_table
from manyarm.training.report import NOTES_LOGGER

_PIPED_WIDTH = 120

table = terminal_table


def emit(as_json: bool, document: Any, renderables: Iterable[RenderableType]) -> None:
    if as_json:
        # JSON has no NaN or infinity: msgspec writes null for them.
        print(msgspec.json.encode(document, enc_hook=str).decode())
        return
    console = Console(
        markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else _PIPED_WIDTH
    )
    for renderable in renderables:
        # What is to be pasted must stay on one line.
        pasted = isinstance(renderable, Say) and renderable.tone == "code"
        piped = isinstance(renderable, str | Say) and not console.is_terminal
        console.print(renderable, soft_wrap=pasted or piped)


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
    # Commands print a fit's notes with their results.
    notes = logging.getLogger(NOTES_LOGGER)
    was_disabled, notes.disabled = notes.disabled, True
    try:
        with bars:
            yield
    finally:
        progress.listener.reset(token)
        notes.disabled = was_disabled
