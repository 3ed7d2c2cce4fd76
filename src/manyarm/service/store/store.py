"""The store: a journal and a shelf for each bandit, under a schema that has a version."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple, Self

from manyarm.errors import InputError, unknown_name
from manyarm.service.store import pools
from manyarm.service.store.database import Database
from manyarm.service.store.journal import ALL_COUNTS, Counts, Event, Journal, Result
from manyarm.service.store.shelf import Shelf
from manyarm.service.store.sqlite import SQLite

_COUNTS = ", ".join(f"{name} BIGINT NOT NULL DEFAULT 0" for name in Counts.__struct_fields__)
_TABLES = (
    "manyarm_schema (version INTEGER NOT NULL)",
    "manyarm_bandits (key INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, version BIGINT NOT NULL,"
    f" {_COUNTS})",
    "manyarm_versions (bandit INTEGER, version BIGINT, snapshot TEXT NOT NULL, size BIGINT NOT NULL,"
    " about BYTEA NOT NULL, PRIMARY KEY (bandit, version))",
    "manyarm_parts (snapshot TEXT, start BIGINT, time DOUBLE PRECISION NOT NULL, bytes BYTEA NOT NULL,"
    " PRIMARY KEY (snapshot, start))",
    "manyarm_refusals (bandit INTEGER, number BIGINT, reason TEXT NOT NULL, PRIMARY KEY (bandit, number))",
)
# What brings a store from each schema to the next. An export reads an earlier one as it is.
_UPGRADES = (pools.SCHEMA,)
SCHEMA_VERSION = 1 + len(_UPGRADES)


class Kept(NamedTuple):
    """What the store has of one bandit."""

    journal: Journal
    shelf: Shelf


class Store:
    """`address` is a file's path, or postgresql://... With `create`, its tables are made or upgraded."""

    def __init__(self, address: str, *, create: bool = False) -> None:
        self.database = database_at(address, create)
        self._bandits: dict[str, Kept] = {}
        try:
            self._check_schema(create)
        except BaseException:
            self.database.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.database.close()

    def __getitem__(self, name: str) -> Kept:
        if name not in self._bandits and name not in self.latest():
            raise unknown_name("bandit in the store called", name, self._bandits)
        return self._bandits[name]

    def latest(self) -> dict[str, int]:
        """The number of each bandit's latest version."""
        rows = self.database.run(
            "SELECT name, key, version FROM manyarm_bandits WHERE version > 0 ORDER BY key"
        )
        for name, key, _ in rows:
            if name not in self._bandits:
                self._bandits[name] = self._kept(key)
        return {name: version for name, _, version in rows}

    def enrol(self, name: str) -> Kept:
        """Make room for a bandit, if it is new. It is served once it has a version."""
        database = self.database
        with database.writing():
            keys: dict[str, int] = dict(database.run("SELECT name, key FROM manyarm_bandits"))
            kept = self._kept(key := keys.get(name) or max(keys.values(), default=0) + 1)
            if name not in keys:
                database.run("INSERT INTO manyarm_bandits (key, name, version) VALUES (?, ?, 0)", key, name)
                kept.journal.create()
        return kept

    def write(self, events: Sequence[tuple[str, Event]]) -> list[Result]:
        """Add events for these bandits, in one commit."""
        by_bandit = defaultdict(list)
        for name, event in events:
            by_bandit[name].append(event)
        results = {}
        with self.database.turn(ALL_COUNTS) as (now, rows):
            for name, *counts in rows:
                if name in by_bandit:
                    results[name] = iter(self[name].journal.add(by_bandit[name], Counts(*counts), now))
        return [next(results[name]) for name, _ in events]

    def _kept(self, key: int) -> Kept:
        return Kept(Journal(self.database, key), Shelf(self.database, key))

    def _check_schema(self, create: bool) -> None:
        database = self.database
        if not database.has_table("manyarm_schema"):
            if not create:
                raise InputError(f"{database.name} has never been served from: check --store.")
            with database.writing():
                if not database.has_table("manyarm_schema"):
                    for table in _TABLES:
                        database.run(f"CREATE TABLE {table}")
                    for statement in database.TUNING:
                        database.run(statement)
                    database.insert("manyarm_schema", [(1,)])
        if (found := self._schema()) > SCHEMA_VERSION:
            raise InputError(
                f"{database.name} has schema {found}, but this release reads up to {SCHEMA_VERSION}. "
                "Upgrade manyarm."
            )
        if create and found < SCHEMA_VERSION:
            with database.writing():
                for statement in chain(*_UPGRADES[self._schema() - 1 :]):
                    database.run(statement)
                database.run("UPDATE manyarm_schema SET version = ?", SCHEMA_VERSION)

    def _schema(self) -> int:
        return int(self.database.run("SELECT version FROM manyarm_schema")[0][0])


def database_at(address: str, create: bool) -> Database:
    if address.startswith(("postgresql://", "postgres://")):
        from manyarm.service.store.postgres import Postgres

        return Postgres(address)
    if "://" in address or "password=" in address:
        raise InputError("--store takes the path of an SQLite file, or an address that starts postgresql://.")
    return SQLite(address, create)
