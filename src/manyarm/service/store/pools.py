"""Large pools. Each is kept once with its item features, however many decisions were made from it."""

import functools
import hashlib
from collections.abc import Sequence

from msgspec import structs

from manyarm.service.records import Record
from manyarm.service.store.database import Database, marks

SCHEMA = (
    "CREATE TABLE manyarm_pools (digest TEXT PRIMARY KEY, bandit INTEGER NOT NULL, needed BIGINT NOT NULL,"
    " pool BYTEA NOT NULL, items BYTEA)",
    "CREATE INDEX manyarm_pools_needed ON manyarm_pools (bandit, needed)",
)
# A smaller pool takes less room in each record than a row of its own would.
_LARGEST_INLINE = 2048

type _Parts = tuple[bytes, bytes | None]


class Pools:
    def __init__(self, database: Database, key: int) -> None:
        self._database, self._key = database, key
        self._digest = functools.lru_cache(4)(self._hashed)
        self._parts = functools.lru_cache(4)(self._fetched)

    def detached(self, records: Sequence[Record], needed: int) -> list[Record]:
        """The records as they are stored, in this turn. Their numbers are all under `needed`."""
        large: dict[str, _Parts] = {}
        stored = list(records)
        for place, record in enumerate(records):
            if len(record.pool) + len(record.items or b"") > _LARGEST_INLINE:
                large[digest := self._digest(record.pool, record.items)] = record.pool, record.items
                stored[place] = structs.replace(record, pool=b"", items=None, pool_digest=digest)
        if large:
            query = f"UPDATE manyarm_pools SET needed = ? WHERE digest IN ({marks(large)}) RETURNING digest"
            for (digest,) in self._database.run(query, needed, *large):
                del large[digest]
            self._database.insert("manyarm_pools", [(it, self._key, needed, *large[it]) for it in large])
        return stored

    def attached(self, record: Record) -> Record:
        """The reverse of `detached`. It raises `KeyError` if the pool has been deleted."""
        if record.pool_digest is not None:
            (record.pool, record.items), record.pool_digest = self._parts(record.pool_digest), None
        return record

    def expire(self, first_kept: int) -> None:
        query = "DELETE FROM manyarm_pools WHERE bandit = ? AND needed <= ?"
        self._database.run(query, self._key, first_kept)

    def _hashed(self, pool: bytes, items: bytes | None) -> str:
        return hashlib.sha256(b"%d %d %s%s" % (self._key, len(pool), pool, items or b"")).hexdigest()

    def _fetched(self, digest: str) -> _Parts:
        query = "SELECT pool, items FROM manyarm_pools WHERE digest = ?"
        for pool, items in self._database.run(query, digest):
            return pool, items
        raise KeyError(digest)
