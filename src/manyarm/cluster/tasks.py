"""The one seam between a single process and a cluster.

How work is cut up, and the order in which results are merged, never depend on where it runs. A job may be run
twice, and on copies of its arguments, so it must give all that it finds in its result.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, Protocol


class Held[T]:
    """A value that stays where it is until it is called for. A task that is given one reads it by itself."""

    def __init__(self, read: Callable[[], T]) -> None:
        self._read = read

    def __call__(self) -> T:
        return self._read()


# A job's summary, which comes back, and its values, which stay where they were made.
type Made[S, V] = tuple[S, Sequence[V]]


class Crew(Protocol):
    def mapped[T, R](self, job: Callable[[T], R], items: Iterable[T]) -> Iterator[R]: ...

    def kept[T, S, V](
        self, job: Callable[[T], Made[S, V]], items: Iterable[T], count: int
    ) -> Iterator[Made[S, Held[V]]]: ...


crew: ContextVar[Crew | None] = ContextVar("the cluster in use", default=None)


def mapped[T, R](job: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """The results, in order. A cluster starts on all items now, and one process on each when it is wanted."""
    return workers.mapped(job, items) if (workers := crew.get()) else map(job, items)


def in_memory[V](value: V) -> Held[V]:
    return Held(functools.partial(_same, value))


def kept[T, S, V](
    job: Callable[[T], Made[S, V]],
    items: Iterable[T],
    count: int,
    keep: Callable[[V], Held[V]] = in_memory,
) -> Iterator[Made[S, Held[V]]]:
    """As `mapped`, for a job that also makes `count` large values. One process gives those to `keep`."""
    if workers := crew.get():
        return workers.kept(job, items, count)
    return ((summary, list(map(keep, values))) for summary, values in map(job, items))


def _same(value: Any) -> Any:
    return value
