"""Long jobs report how far they are here; the command line listens and draws the bars."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar

# Called with the job's label, the steps done and the steps in all.
type Listener = Callable[[str, int, int], None]

listener: ContextVar[Listener | None] = ContextVar("progress listener", default=None)


def reporter(label: str, total: int) -> Callable[[int], None]:
    """Start a job. Call the result with the steps done so far."""
    report = listener.get() or (lambda *_: None)
    report(label, 0, total)
    return lambda done: report(label, done, total)


def tracked[T](steps: Sequence[T], label: str) -> Iterator[T]:
    report = reporter(label, len(steps))
    for done, step in enumerate(steps, 1):
        yield step
        report(done)
