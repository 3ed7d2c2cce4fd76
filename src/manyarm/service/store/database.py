"""What the store needs of a database.

Writers take turns, in PostgreSQL as in SQLite. So decisions are numbered in the order of their commits, and a
reward and the end of its wait cannot pass each other. Each turn commits a whole group of requests.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from typing import Any, ClassVar

type Row = tuple[Any, ...]

# How long a statement may wait for another writer, or for the network.
TIMEOUT_SECONDS = 10
_MOST_KEYS = 1000


class Unavailable(OSError):
    """The store cannot be reached or written. The message holds no data, so it may be logged."""


class Database(ABC):
    """One connection, which threads may share. It is made again after a failure."""

    # The types for a table's running number, and for text that sorts by its bytes.
    TYPES: ClassVar[dict[str, str]]
    FAILURE: ClassVar[type[Exception]]

    def __init__(self, name: str) -> None:
        self.name, self._lock = name, threading.RLock()

    def run(self, sql: str, *values: Any) -> list[Row]:
        """Values take the places of the question marks."""
        with self._guarded():
            return self._run(sql, values)

    def among(self, sql: str, keys: Sequence[Any]) -> Iterator[Row]:
        """The rows of a query that ends in IN."""
        for some in batched(keys, _MOST_KEYS, strict=False):
            yield from self.run(f"{sql} ({','.join('?' * len(some))})", *some)

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        if rows:
            with self._guarded():
                self._insert(table, rows)

    @contextmanager
    def writing(self) -> Iterator[float]:
        """A turn, which is durable once the block ends. It gives the time by the store's clock."""
        with self._lock:
            try:
                with self._guarded():
                    self._begin()
                yield self.now()
                self.run("COMMIT")
            except BaseException:
                self._abandon()
                raise

    def damaged(self, sign: str) -> Unavailable:
        return Unavailable(f"{self.name} is damaged: {sign}. Restore it from a backup.")

    @abstractmethod
    def now(self) -> float: ...

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    @abstractmethod
    def lead(self) -> bool:
        """Take or keep the learner's lock. It is freed when its holder closes or dies."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _run(self, sql: str, values: Sequence[Any]) -> list[Row]: ...

    @abstractmethod
    def _insert(self, table: str, rows: Sequence[Row]) -> None: ...

    @abstractmethod
    def _begin(self) -> None: ...

    @abstractmethod
    def _abandon(self) -> None:
        """Leave no transaction open."""

    def _cause(self, error: Any) -> str:
        return str(error)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except self.FAILURE as error:
                self._abandon()
                raise Unavailable(f"{self.name} cannot be used: {self._cause(error)}") from None
