"""A decision and a reward as the store keeps them. A change to these is a new version of its schema."""

import functools
import zlib
from collections.abc import Callable
from compression import zstd
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from manyarm.arms import ArmId
from manyarm.decision import Decision, Why
from manyarm.numerics.arrays import Floats
from manyarm.service.messages import Fate

type Group = Literal["bandit", "holdout", "shadow"]
# A slot, an objective and its value.
type Entry = tuple[int, str, float]

UNNAMED = "reward"
_ZSTD = b"\x28\xb5\x2f\xfd"

pack = msgspec.msgpack.Encoder().encode
# JSON, unlike MessagePack, holds any whole number that a caller can send.
as_json = msgspec.json.Encoder(enc_hook=lambda array: array.tolist()).encode


class Terms(Struct, frozen=True, array_like=True, gc=False):
    """What was in force when a decision was made. Later changes do not reach back to it."""

    objectives: tuple[str, ...]
    default: float | dict[str, float]
    sums: bool
    low: float
    high: float
    learn: bool
    holdout: float
    trial: int

    @property
    def defaults(self) -> dict[str, float]:
        """What silence earns, by objective."""
        default = self.default
        return default if isinstance(default, dict) else dict.fromkeys(self.objectives, default)


class Record(Struct, array_like=True, gc=False):
    time: float
    version: int
    terms: Terms
    group: Group
    arms: tuple[ArmId, ...]
    propensities: tuple[float, ...]
    pinned: tuple[int, ...]
    excluded: tuple[ArmId, ...]
    context: bytes  # JSON
    # These two are `squeezed`.
    pool: bytes
    items: bytes | None
    offered: bool
    why: Why | None
    # The top slot's distribution: the chance of most places of the pool, the others, and theirs.
    chances: tuple[float, list[int], list[float]] | None
    shadow: tuple[tuple[ArmId, ...], tuple[float, ...]] | None = None  # what the bandit would have shown
    deferred: bool = False
    follows: bool = False  # it shares a page, and so its group, with the decision before it
    unlearned: int = 0  # how many earlier decisions its model had yet to learn
    situation: bytes | None = None  # JSON
    pool_digest: str | None = None  # in the store, in place of a large `pool` and its `items`

    @property
    def teaches(self) -> bool:
        # A bandit that learned from its hold-out would be credited with what the baseline found out.
        return self.terms.learn and self.group != "holdout"

    @property
    def pool_ids(self) -> tuple[ArmId, ...]:
        return _pool(self.pool)[0]

    @property
    def item_features(self) -> tuple[Any, ...]:
        return _items(self.items) if self.items else ()

    @property
    def eligible(self) -> list[ArmId]:
        barred = set(self.excluded)
        return [arm for arm in self.pool_ids if arm not in barred]

    def logged_context(self) -> Any:
        """As a log has it: the names of a situation join those of the context."""
        context = msgspec.json.decode(self.context)
        if self.situation is None or isinstance(context, list):
            return context
        return (context or {}) | msgspec.json.decode(self.situation)

    def probabilities(self) -> Floats | None:
        """For each `eligible` arm."""
        if self.chances is None:
            return None
        usual, places, others = self.chances
        shares = np.empty(len(self.pool_ids) - len(self.excluded))
        shares.fill(usual)
        for place, share in zip(places, others, strict=True):
            shares[place] = min(share, 1.0)
        return shares

    def decision(self, number: int) -> Decision:
        context = as_features(msgspec.json.decode(self.context))
        pool, own = _pool(self.pool)
        occasion = context, pool, self.time, self.offered, self.item_features or None, number
        arms = tuple(map(own.__getitem__, self.arms))
        return Decision(arms, self.propensities, *occasion, self.pinned, self.excluded, self.why)


class Receipt(Struct, array_like=True, gc=False):
    """A reward as it was sent, and what became of it. The other kinds say whether a decision was shown."""

    reward: Any = None
    slot: int | None = None
    reward_id: str | None = None
    kind: Literal["reward", "activate", "cancel"] = "reward"
    fate: Fate = "orphan"
    counted: list[Entry] = []


class Logged(NamedTuple):
    number: int  # from 0, in the order of the commits, which is also the order of learning
    id: str
    record: Record
    receipts: list[Receipt]


def as_features(value: Any) -> Any:
    """The engine's fast paths take arrays."""
    return np.array(value, np.float64) if type(value) is list else value


def squeezed(values: tuple[Any, ...]) -> bytes:
    """A pool and its item features are most of a decision, and repeat themselves."""
    return compressed(as_json(values))


def _unsqueezed(packed: bytes) -> tuple[Any, ...]:
    return tuple(msgspec.json.decode(decompressed(packed, zlib.decompress)))


def compressed(content: bytes) -> bytes:
    return zstd.compress(content, 1)


def decompressed(packed: bytes, as_in_schema_1: Callable[[bytes], bytes]) -> bytes:
    """Neither zlib's bytes nor a model file can start as Zstandard's do."""
    return (zstd.decompress if packed.startswith(_ZSTD) else as_in_schema_1)(packed)


read_record = msgspec.msgpack.Decoder(Record).decode
read_receipt = msgspec.msgpack.Decoder(Receipt).decode


# The engine's fast paths know the last pool, each id in it and its item features by identity.
_items = functools.lru_cache(2)(_unsqueezed)


@functools.lru_cache(8)
def _pool(packed: bytes) -> tuple[tuple[ArmId, ...], dict[ArmId, ArmId]]:
    pool = _unsqueezed(packed)
    return pool, {arm: arm for arm in pool}
