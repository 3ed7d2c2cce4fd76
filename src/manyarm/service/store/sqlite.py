"""The embedded store: one file, for the processes of one machine."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import batched, chain
from pathlib import Path
from typing import Any, ClassVar

from manyarm.errors import InputError
from manyarm.files import check_output
from manyarm.service.store.database import TIMEOUT_SECONDS, Database, Row

_MOST_ROWS = 256
_PRAGMAS = "journal_mode = WAL", "synchronous = FULL", "fullfsync = ON", f"journal_size_limit = {2**26}"


class SQLite(Database):
    TYPES: ClassVar[dict[str, str]] = {"number": "INTEGER", "text": "TEXT"}
    FAILURE = sqlite3.Error

    def __init__(self, path: str, create: bool) -> None:
        super().__init__(f"The store {path}")
        self._path = check_output(path)
        if not self._path.exists():
            if not create:
                raise InputError(f"There is no store {path}: name the service's with --store.")
            # It holds visitors' contexts. SQLite gives its side files the same mode.
            self._path.touch(0o600)
        self._connection: sqlite3.Connection | None = None
        self._crown: sqlite3.Connection | None = None

    def now(self) -> float:
        return time.time()

    def has_table(self, name: str) -> bool:
        return bool(self.run("SELECT 1 FROM sqlite_schema WHERE name = ?", name))

    def lead(self) -> bool:
        """An open transaction on an empty file is a lock that every system frees when its process dies."""
        if self._crown is None:
            with self._guarded():
                crown = _connected(Path(f"{self._path}-learner"), 0)
                try:
                    crown.execute("PRAGMA journal_mode = OFF")
                    crown.execute("BEGIN IMMEDIATE")
                    self._crown = crown
                except sqlite3.OperationalError as error:
                    crown.close()
                    if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                        raise
        return self._crown is not None

    def close(self) -> None:
        with self._lock:
            for connection in filter(None, (self._connection, self._crown)):
                connection.close()
            self._connection = self._crown = None

    def _run(self, sql: str, values: Sequence[Any]) -> list[Row]:
        if self._connection is None:
            connection = _connected(self._path, TIMEOUT_SECONDS)
            try:
                for pragma in _PRAGMAS:
                    connection.execute(f"PRAGMA {pragma}")
            except sqlite3.Error:
                connection.close()
                raise
            self._connection = connection
        return self._connection.execute(sql, values).fetchall()

    def _insert(self, table: str, rows: Sequence[Row]) -> None:
        # A statement for each row would wait for the interpreter's lock after each.
        marks = f"({','.join('?' * len(rows[0]))})"
        for some in batched(rows, _MOST_ROWS, strict=False):
            self._run(f"INSERT INTO {table} VALUES {','.join([marks] * len(some))}", list(chain(*some)))

    def _begin(self) -> None:
        self._run("BEGIN IMMEDIATE", ())

    def _abandon(self) -> None:
        if self._connection is not None:
            with suppress(sqlite3.Error):
                self._connection.execute("ROLLBACK")


def _connected(path: Path, timeout: float) -> sqlite3.Connection:
    return sqlite3.connect(
        path, timeout=timeout, check_same_thread=False, autocommit=True, cached_statements=512
    )
