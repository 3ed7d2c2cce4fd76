"""The embedded store: one file, for the processes of one machine."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar

from manyarm.errors import InputError
from manyarm.files import check_output
from manyarm.service.store.database import TIMEOUT_SECONDS, Database, Row

_PRAGMAS = "journal_mode = WAL", "synchronous = FULL", "fullfsync = ON", f"journal_size_limit = {2**26}"
# SQLite's own waits double up to 100 ms, so a writer would sleep through many free turns.
_PAUSE_SECONDS = 0.0003


class SQLite(Database):
    TYPES: ClassVar[dict[str, str]] = {"number": "INTEGER", "text": "TEXT"}
    FAILURE = sqlite3.Error

    def __init__(self, path: str, create: bool) -> None:
        super().__init__(f"The store {path}")
        path_ = check_output(path)
        if not (create or path_.exists()):
            raise InputError(f"There is no store {path}: name the service's with --store.")
        self._file = _File(path_, *_PRAGMAS)
        # An open transaction on an empty file is a lock that every system frees when its process dies.
        # ROLLBACK ends it, and that is undefined with no journal at all.
        self._turn, self._crown = (
            _File(Path(f"{path_}-{name}"), "journal_mode = MEMORY") for name in ("turn", "learner")
        )

    def now(self) -> float:
        return time.time()

    def has_table(self, name: str) -> bool:
        return bool(self.run("SELECT 1 FROM sqlite_schema WHERE name = ?", name))

    @contextmanager
    def aside(self) -> Iterator[None]:
        with self.writing():
            yield
        # Long enough for a writer that is waiting to wake.
        time.sleep(4 * _PAUSE_SECONDS)

    def lead(self) -> bool:
        try:
            if not self._crown.held:
                self._crown.run("BEGIN IMMEDIATE", patience=0)
        except sqlite3.Error as error:
            if not _is_busy(error):
                raise self._failed(error) from None
        return self._crown.held

    def close(self) -> None:
        with self._lock:
            for file in (self._file, self._turn, self._crown):
                file.close()

    def _run(self, sql: str, values: Sequence[Any]) -> list[Row]:
        return self._file.run(sql, values)

    def _begin(self, query: str) -> tuple[float, list[Row]]:
        # SQLite's own lock ends before the checkpoint that follows a commit. Before 3.51.3, another
        # connection's commit at that moment could lose pages ("the WAL-reset bug"). This lock covers both.
        self._turn.run("BEGIN IMMEDIATE")
        self._file.run("BEGIN IMMEDIATE")
        return self.now(), self._file.run(query)

    def _commit(self) -> None:
        self._file.run("COMMIT")
        self._turn.run("ROLLBACK")

    def _abandon(self) -> None:
        for file in (self._file, self._turn):
            if file.held:
                with suppress(sqlite3.Error):
                    file.run("ROLLBACK")


class _File:
    """A connection that is made when it is first used."""

    def __init__(self, path: Path, *pragmas: str) -> None:
        self._path, self._pragmas = path, pragmas
        self._connection: sqlite3.Connection | None = None

    @property
    def held(self) -> bool:
        return self._connection is not None and self._connection.in_transaction

    def run(self, sql: str, values: Sequence[Any] = (), patience: float = TIMEOUT_SECONDS) -> list[Row]:
        deadline = time.monotonic() + patience
        while True:
            try:
                return (self._connection or self._connect()).execute(sql, values).fetchall()
            except sqlite3.Error as error:
                if not _is_busy(error) or time.monotonic() >= deadline:
                    raise
            time.sleep(_PAUSE_SECONDS)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
        self._connection = None

    def _connect(self) -> sqlite3.Connection:
        # It holds visitors' contexts. To open a file that exists, and close it, would drop our locks on it.
        with suppress(FileExistsError):
            self._path.touch(0o600, exist_ok=False)
        self._connection = connection = sqlite3.connect(
            self._path, timeout=0, check_same_thread=False, autocommit=True, cached_statements=512
        )
        try:
            for pragma in self._pragmas:
                connection.execute(f"PRAGMA {pragma}")
        except sqlite3.Error:
            self.close()
            raise
        return connection


def _is_busy(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY
