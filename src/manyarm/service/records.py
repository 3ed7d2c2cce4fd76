"""A decision and a reward as the store keeps them. A change to these is a new version of its schema."""

import functools
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from manyarm.arms import ArmId
from manyarm.decision import Decision, Why
from manyarm.service.messages import Fate

type Group = Literal["bandit", "holdout", "shadow"]
# A slot, an objective and its value.
type Entry = tuple[int, str, float]

UNNAMED = "reward"

pack = msgspec.msgpack.Encoder().encode
# JSON, unlike MessagePack, holds any whole number that a caller can send.
as_json = msgspec.json.Encoder(enc_hook=lambda array: array.tolist()).encode


class Terms(Struct, frozen=True, array_like=True, gc=False):
    """What was in force when a decision was made. Later changes do not reach back to it."""

    objectives: tuple[str, ...]
    default: float | dict[str, float]
    sums: bool
    may_lack: bool  # whether the policy can learn from some objectives without the others
    low: float
    high: float
    learn: bool
    holdout: float
    trial: int


class Record(Struct, array_like=True, gc=False):
    time: float
    version: int
    terms: Terms
    group: Group
    arms: tuple[ArmId, ...]
    propensities: tuple[float, ...]
    pinned: tuple[int, ...]
    excluded: tuple[ArmId, ...]
    # These three are JSON.
    context: bytes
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

    @property
    def teaches(self) -> bool:
        # A bandit that learned from its hold-out would be credited with what the baseline found out.
        return self.terms.learn and self.group != "holdout"

    @property
    def pool_ids(self) -> tuple[ArmId, ...]:
        return _pool(self.pool)[0]

    def probabilities(self) -> list[float] | None:
        """For each arm of the pool that was not excluded."""
        if self.chances is None:
            return None
        usual, places, others = self.chances
        shares = [usual] * (len(self.pool_ids) - len(self.excluded))
        for place, share in zip(places, others, strict=True):
            shares[place] = min(share, 1.0)
        return shares

    def decision(self, number: int) -> Decision:
        context = as_features(msgspec.json.decode(self.context))
        items = self.items and tuple(msgspec.json.decode(self.items))
        pool, own = _pool(self.pool)
        occasion = context, pool, self.time, self.offered, items or None, number
        arms = tuple(map(own.__getitem__, self.arms))
        return Decision(arms, self.propensities, *occasion, self.pinned, self.excluded, self.why)


class Receipt(Struct, array_like=True, gc=False):
    """A reward as it was sent, and what became of it. One with no reward is an activation."""

    reward: Any
    slot: int | None
    reward_id: str | None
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


read_record = msgspec.msgpack.Decoder(Record).decode
read_receipt = msgspec.msgpack.Decoder(Receipt).decode


@functools.lru_cache(16)
def _pool(text: bytes) -> tuple[tuple[ArmId, ...], dict[ArmId, ArmId]]:
    """The engine's fast path knows its last pool, and each id in it, by identity."""
    pool = tuple(msgspec.json.decode(text))
    return pool, {arm: arm for arm in pool}
