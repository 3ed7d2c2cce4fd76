"""Long jobs report how far they are here; the command line listens and draws the bars."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import TypeAlias, TypeVar

T = TypeVar("T")
# Called with the job's label, the steps done and the steps in all.
Listener: TypeAlias = Callable[[str, int, int], None]

listener: ContextVar[Listener | None] = ContextVar("progress listener", default=None)


def tracked(steps: Sequence[T], label: str) -> Iterator[T]:
    report = listener.get() or (lambda *_: None)
    for done, step in enumerate(steps):
        report(label, done, len(steps))
        yield step
    report(label, len(steps), len(steps))
