"""One bandit's model versions."""

import math
import secrets
from collections.abc import Mapping, Sequence

import msgspec

from manyarm.service.records import pack
from manyarm.service.store.database import Database, Unavailable
from manyarm.service.versions import Version

# A model is written a part at a time, so that decisions are never held up for long.
_PART = 2**18
# Parts that no version has claimed after this long were left by a crash.
_ABANDONED_AFTER = 600.0
_LATEST_KEPT, _CHANGES_KEPT = 3, 10


class Shelf:
    def __init__(self, database: Database, key: int) -> None:
        self._database, self._key = database, key

    def latest(self) -> int:
        """0 until the first is published."""
        return int(self._database.run("SELECT version FROM manyarm_bandits WHERE key = ?", self._key)[0][0])

    def versions(self, most: int = 10_000) -> list[Version]:
        """Newest first."""
        query = "SELECT about FROM manyarm_versions WHERE bandit = ? ORDER BY version DESC LIMIT ?"
        return [_read(about) for (about,) in self._database.run(query, self._key, most)]

    def head(self) -> Version:
        return self.versions(1)[0]

    def fetch(self, number: int) -> tuple[Version, bytes] | None:
        """A version and its snapshot, if they are still kept."""
        query = "SELECT about, snapshot, size FROM manyarm_versions WHERE bandit = ? AND version = ?"
        for about, name, size in self._database.run(query, self._key, number):
            parts = self._database.run(
                "SELECT bytes FROM manyarm_parts WHERE snapshot = ? ORDER BY start", name
            )
            if len(snapshot := b"".join(part for (part,) in parts)) == size:
                return _read(about), snapshot
        return None

    def fetch_head(self) -> tuple[Version, bytes]:
        tried = 0
        while (number := self.latest()) != tried:
            if found := self.fetch(tried := number):
                return found
        raise self._database.damaged(f"version {number} of a model is missing")

    def publish(self, version: Version, snapshot: bytes, refusals: Mapping[int, str] | None = None) -> bool:
        """Returns False if another has taken its number. So none is ever built on a stale one."""
        database, name = self._database, secrets.token_hex(16)
        starts, began = range(0, len(snapshot), _PART), database.now()
        try:
            for start in starts:
                with database.aside():
                    database.insert("manyarm_parts", [(name, start, began, snapshot[start : start + _PART])])
        except Unavailable:
            # On a disk that is nearly full, they would keep the room that decisions need.
            self._discard(name, len(snapshot))
            raise
        with database.writing() as now:
            whole = database.run("SELECT count(*) FROM manyarm_parts WHERE snapshot = ?", name)[0][0]
            if self.latest() != version.number - 1 or whole != len(starts):
                database.run("DELETE FROM manyarm_parts WHERE snapshot = ?", name)
                return False
            version.time = now
            database.insert(
                "manyarm_versions", [(self._key, version.number, name, len(snapshot), pack(version))]
            )
            database.insert("manyarm_refusals", [(self._key, *it) for it in (refusals or {}).items()])
            database.run("UPDATE manyarm_bandits SET version = ? WHERE key = ?", version.number, self._key)
        return True

    def refusals(self) -> dict[int, str]:
        """The decisions that the model would not learn, and why."""
        return dict(
            self._database.run("SELECT number, reason FROM manyarm_refusals WHERE bandit = ?", self._key)
        )

    def thin(self) -> None:
        database, versions, now = self._database, self.versions(), self._database.now()
        kept = _kept(versions, now)
        for number in (version.number for version in versions if version.number not in kept):
            query = "DELETE FROM manyarm_versions WHERE bandit = ? AND version = ? RETURNING snapshot, size"
            with database.aside():
                gone = database.run(query, self._key, number)
            for name, size in gone:
                self._discard(name, size)
        unclaimed = "start = 0 AND time < ? AND snapshot NOT IN (SELECT snapshot FROM manyarm_versions)"
        for (name,) in database.run(
            f"SELECT snapshot FROM manyarm_parts WHERE {unclaimed}", now - _ABANDONED_AFTER
        ):
            with database.writing():
                if not database.run("SELECT 1 FROM manyarm_versions WHERE snapshot = ?", name):
                    database.run("DELETE FROM manyarm_parts WHERE snapshot = ?", name)

    def _discard(self, name: str, size: int) -> None:
        # The first part goes last, as it is by that one that a crash's leavings are found.
        for start in reversed(range(0, size, 8 * _PART)):
            with self._database.aside():
                self._database.run("DELETE FROM manyarm_parts WHERE snapshot = ? AND start >= ?", name, start)


def _read(about: bytes) -> Version:
    return msgspec.msgpack.decode(about, type=Version)


def _kept(versions: Sequence[Version], now: float) -> set[int]:
    """The latest, those around the latest changes, and the oldest for each doubling of age from a minute."""
    changes = [version.number for version in versions if version.cause != "learned"][:_CHANGES_KEPT]
    by_age = {int(math.log2(max(now - it.time, 32.0))): it.number for it in versions}
    kept = {*changes, *(number - 1 for number in changes), *by_age.values()}
    kept.update(version.number for version in versions[:_LATEST_KEPT])
    # A model can hold rows, so retention applies to it too.
    retention = versions[0].settings.retention
    expired = {it.number for it in versions[1:] if retention is not None and it.time < now - retention}
    return kept - expired
