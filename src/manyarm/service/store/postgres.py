"""The store for several machines."""

from collections.abc import Sequence
from typing import Any, ClassVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from manyarm.errors import InputError
from manyarm.service.store.database import TIMEOUT_SECONDS, Database, Row

# A lock is for one schema, so that services in different schemas leave each other alone.
_WRITER, _LEARNER = (f"{key}, hashtext(current_schema())" for key in (0x6D61_0001, 0x6D61_0002))
_CLIENT = {
    "application_name": "manyarm",
    "client_encoding": "utf8",
    "connect_timeout": TIMEOUT_SECONDS,
    "keepalives_idle": TIMEOUT_SECONDS,
    "keepalives_interval": 1,
    "tcp_user_timeout": 1000 * TIMEOUT_SECONDS,
}
# A machine that hangs or vanishes must give up its turn and the learner's lock. Each statement must see all
# that was committed before the turn began.
_SESSION = f"""
SET lock_timeout = '{TIMEOUT_SECONDS}s';
SET idle_in_transaction_session_timeout = '{TIMEOUT_SECONDS // 2}s';
SET tcp_keepalives_idle = {TIMEOUT_SECONDS};
SET tcp_keepalives_interval = 1;
SET tcp_user_timeout = {1000 * TIMEOUT_SECONDS};
SET default_transaction_isolation = 'read committed';
SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""


class Postgres(Database):
    TYPES: ClassVar[dict[str, str]] = {"number": "BIGINT", "text": 'TEXT COLLATE "C"'}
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
        self._connection: psycopg.Connection[Row] | None = None
        self._leads = False

    def now(self) -> float:
        return float(self.run("SELECT date_part('epoch', clock_timestamp())")[0][0])

    def has_table(self, name: str) -> bool:
        return bool(
            self.run("SELECT 1 FROM pg_tables WHERE schemaname = current_schema AND tablename = ?", name)
        )

    def lead(self) -> bool:
        self._leads = self._leads or self.run(f"SELECT pg_try_advisory_lock({_LEARNER})")[0][0]
        return self._leads

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
            self._connection, self._leads = None, False

    def _connected(self) -> psycopg.Connection[Row]:
        if self._connection is None:
            # A plan that was prepared for an empty table would scan it when it is full.
            self._connection = psycopg.connect(**self._options, autocommit=True, prepare_threshold=None)
            self._connection.execute(_SESSION)
        return self._connection

    def _run(self, sql: str, values: Sequence[Any]) -> list[Row]:
        cursor = self._connected().execute(sql.replace("?", "%s"), values or None, binary=True)
        return cursor.fetchall() if cursor.rownumber is not None else []

    def _insert(self, table: str, rows: Sequence[Row]) -> None:
        with self._connected().cursor() as cursor, cursor.copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def _begin(self) -> None:
        self._connected().execute(f"BEGIN; SELECT pg_advisory_xact_lock({_WRITER})")

    def _abandon(self) -> None:
        self.close()

    def _cause(self, error: Any) -> str:
        # The details of an error can quote a row.
        return str(error.diag.message_primary or str(error).partition("\n")[0])
