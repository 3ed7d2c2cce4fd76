"""What the store needs of a database.

Writers take turns, in PostgreSQL as in SQLite. So decisions are numbered in the order of their commits, and a
reward and the end of its wait cannot pass each other. Each turn commits a whole group of requests.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence, Sized
from contextlib import AbstractContextManager, contextmanager
from itertools import batched, chain
from typing import Any, ClassVar

type Row = tuple[Any, ...]
# SQL, and the values for its question marks.
type Statement = tuple[str, Sequence[Any]]

# How long a statement may wait for another writer, or for the network.
TIMEOUT_SECONDS = 10
_MOST_KEYS, _MOST_ROWS = 1000, 256


class Unavailable(OSError):
    """The store cannot be reached or written. The message holds no data, so it may be logged."""


class Database(ABC):
    """One connection, which threads may share. It is made again after a failure."""

    # The types for a table's running number, and for text that sorts by its bytes.
    TYPES: ClassVar[dict[str, str]]
    TUNING: ClassVar[tuple[str, ...]] = ()  # statements for a new store's tables
    FAILURE: ClassVar[type[Exception]]

    def __init__(self, name: str) -> None:
        self.name, self._lock = name, threading.RLock()

    def run(self, sql: str, *values: Any) -> list[Row]:
        """Values take the places of the question marks."""
        with self._lock:
            try:
                return self._run(sql, values)
            except self.FAILURE as error:
                raise self._failed(error) from None

    def among(self, sql: str, keys: Sequence[Any]) -> Iterator[Row]:
        """The rows of a query that ends in IN."""
        for some in batched(keys, _MOST_KEYS, strict=False):
            yield from self.run(f"{sql} ({marks(some)})", *some)

    def insert(self, table: str, rows: Sequence[Row]) -> None:
        self.change(insertions(table, rows))

    def change(self, statements: Sequence[Statement]) -> None:
        """Run statements of which none needs to see what another does."""
        for sql, values in statements:
            self.run(sql, *values)

    @contextmanager
    def writing(self) -> Iterator[float]:
        """A turn, which is durable once the block ends. It gives the time by the store's clock."""
        with self.turn("SELECT 1") as (now, _):
            yield now

    @contextmanager
    def turn(self, query: str) -> Iterator[tuple[float, list[Row]]]:
        """As `writing`, with the rows of a first query, which costs no trip to the database."""
        with self._lock:
            try:
                yield self._begin(query)
                self._commit()
            except self.FAILURE as error:
                raise self._failed(error) from None
            except BaseException:
                self._abandon()
                raise

    @abstractmethod
    def aside(self) -> AbstractContextManager[object]:
        """For one slow statement that need not be in order with other writers, and should not delay them."""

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
    def _begin(self, query: str) -> tuple[float, list[Row]]:
        """Wait for a turn, and only then read the clock and run the query."""

    @abstractmethod
    def _commit(self) -> None: ...

    @abstractmethod
    def _abandon(self) -> None:
        """Leave no transaction open."""

    def _cause(self, error: Any) -> str:
        return str(error)

    def _failed(self, error: Exception) -> Unavailable:
        self._abandon()
        return Unavailable(f"{self.name} cannot be used: {self._cause(error)}")


def insertions(table: str, rows: Sequence[Row]) -> list[Statement]:
    # A statement for each row would wait for the interpreter's lock after each.
    return [
        (f"INSERT INTO {table} VALUES " + ",".join([f"({marks(some[0])})"] * len(some)), [*chain(*some)])
        for some in batched(rows, _MOST_ROWS, strict=False)
    ]


def marks(values: Sized) -> str:
    return ",".join("?" * len(values))
