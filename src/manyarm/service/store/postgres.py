"""The store for several machines."""

import functools
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import batched, chain
from typing import Any, ClassVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from manyarm.errors import InputError
from manyarm.service.store.database import TIMEOUT_SECONDS, Database, Row, Statement

# A lock is for one schema, so that services in different schemas leave each other alone.
_WRITER, _LEARNER = (f"{key}, hashtext(current_schema())" for key in (0x6D61_0001, 0x6D61_0002))
_NOW = "SELECT date_part('epoch', clock_timestamp())"
_MOST_JOINED = 4
_CLIENT = {
    "application_name": "manyarm",
    "client_encoding": "utf8",
    "connect_timeout": TIMEOUT_SECONDS,
    "keepalives_idle": TIMEOUT_SECONDS,
    "keepalives_interval": 1,
    "tcp_user_timeout": 1000 * TIMEOUT_SECONDS,
}
# A machine that hangs or vanishes must give up its turn and the learner's lock. Each statement must see all
# that was committed before the turn began. Each goes by a key, so a plan that suits a table which is still
# small, or was when the statement was prepared, is never the right one.
_SESSION = f"""
SET lock_timeout = '{TIMEOUT_SECONDS}s';
SET idle_in_transaction_session_timeout = '{TIMEOUT_SECONDS // 2}s';
SET tcp_keepalives_idle = {TIMEOUT_SECONDS};
SET tcp_keepalives_interval = 1;
SET tcp_user_timeout = {1000 * TIMEOUT_SECONDS};
SET default_transaction_isolation = 'read committed';
SET enable_seqscan = off;
SET enable_bitmapscan = off;
SET enable_hashjoin = off;
SET enable_mergejoin = off;
SET jit = off;
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""


class Postgres(Database):
    TYPES: ClassVar[dict[str, str]] = {"number": "BIGINT", "text": 'TEXT COLLATE "C"'}
    # Compressing a model would take longer than writing it.
    TUNING = ("ALTER TABLE manyarm_parts ALTER bytes SET STORAGE EXTERNAL",)
    FAILURE = psycopg.Error

    def __init__(self, address: str) -> None:
        super().__init__("The PostgreSQL store")
        try:
            self._options: dict[str, Any] = _CLIENT | conninfo_to_dict(address)
            # The rest of a password with an @ in it would be taken for the host, and shown in messages.
            readable = not any("@" in str(self._options.get(part)) for part in ("host", "port", "dbname"))
        except psycopg.Error:
            readable = False
        if not readable:
            raise InputError(
                "The store's address cannot be read. Write postgresql://user:password@host:port/database, "
                "with any @, / or % in the password percent-encoded."
            )
        self._cursor: psycopg.Cursor[Row] | None = None
        self._leads = False

    def now(self) -> float:
        return float(self.run(_NOW)[0][0])

    def has_table(self, name: str) -> bool:
        return bool(
            self.run("SELECT 1 FROM pg_tables WHERE schemaname = current_schema AND tablename = ?", name)
        )

    def change(self, statements: Sequence[Statement]) -> None:
        """As one statement, since a turn's time goes mostly on trips."""
        for *others, (last, values) in batched(statements, _MOST_JOINED, strict=False):
            joined = ", ".join(f"change{number} AS ({sql})" for number, (sql, _) in enumerate(others))
            self.run(f"WITH {joined} {last}" if others else last, *chain(*(it for _, it in others)), *values)

    def aside(self) -> AbstractContextManager[object]:
        return nullcontext()

    def lead(self) -> bool:
        self._leads = self._leads or self.run(f"SELECT pg_try_advisory_lock({_LEARNER})")[0][0]
        return self._leads

    def close(self) -> None:
        with self._lock:
            if self._cursor is not None:
                self._cursor.connection.close()
            self._cursor, self._leads = None, False

    def _connected(self) -> psycopg.Cursor[Row]:
        if self._cursor is None:
            self._cursor = psycopg.connect(
                **self._options, autocommit=True, cursor_factory=psycopg.RawCursor
            ).execute(_SESSION)
        return self._cursor

    def _run(self, sql: str, values: Sequence[Any]) -> list[Row]:
        cursor = self._connected().execute(_numbered(sql), values or None, binary=True)
        return cursor.fetchall() if cursor.rownumber is not None else []

    def _begin(self, query: str) -> tuple[float, list[Row]]:
        cursor = self._connected().execute(
            f"BEGIN; SELECT pg_advisory_xact_lock({_WRITER}); {_NOW}; {query}", prepare=False
        )
        return cursor.set_result(-2).fetchall()[0][0], cursor.set_result(-1).fetchall()

    def _commit(self) -> None:
        self._connected().connection.commit()

    def _abandon(self) -> None:
        self.close()

    def _cause(self, error: Any) -> str:
        # The details of an error can quote a row.
        return str(error.diag.message_primary or str(error).partition("\n")[0])


@functools.lru_cache(512)
def _numbered(sql: str) -> str:
    first, *others = sql.split("?")
    return first + "".join(f"${number}{text}" for number, text in enumerate(others, 1))
