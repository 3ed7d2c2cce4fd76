"""Parts as text. Users' text is never read as markup."""

import io
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO

from rich.console import Console, RenderableType

from manyarm.report.parts import Say
from manyarm.training.report import NOTES_LOGGER

_PIPED_WIDTH = 120


def show(parts: Iterable[RenderableType], stream: IO[str]) -> None:
    width = None if stream.isatty() else _PIPED_WIDTH
    console = Console(
        file=stream, markup=False, highlight=False, emoji=False, width=width, force_jupyter=False
    )
    for part in parts:
        # What is to be pasted must stay on one line.
        pasted = isinstance(part, Say) and part.tone == "code"
        piped = isinstance(part, str | Say) and not console.is_terminal
        console.print(part, soft_wrap=pasted or piped)


def as_text(parts: Iterable[RenderableType]) -> str:
    show(parts, stream := io.StringIO())
    return "\n".join(map(str.rstrip, stream.getvalue().splitlines())).strip("\n")


@contextmanager
def training_notes_withheld() -> Iterator[None]:
    """For a caller that gives the notes of its fits with its result."""

    def refuse(_: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger(NOTES_LOGGER)
    logger.addFilter(refuse)
    try:
        yield
    finally:
        logger.removeFilter(refuse)
