"""A model version: what is served, how, and how far it has read the journal."""

from typing import Any, Literal, Self

import msgspec
from msgspec import Struct

from manyarm import storage
from manyarm.engine.memory import Memory
from manyarm.service.ledger import Ledger
from manyarm.service.records import compressed, decompressed, pack
from manyarm.service.settings import Settings

type Cause = Literal["started", "learned", "changed", "replaced", "rolled back"]


class Declared(Struct):
    """What the command line or the file last said. A restart applies only what differs from it."""

    origin: str | None = None  # a policy, or the hash of a model file
    arms: str | None = None  # their hash
    settings: dict[str, Any] = {}


class Version(Struct):
    number: int
    cause: Cause
    policy: str
    settings: Settings
    declared: Declared
    ledger: Ledger
    trial: int  # the version of the last change, since which lift is measured
    position: int = 0  # every decision before this number has been dealt with, exactly once
    skipped: list[tuple[int, int]] = []  # ranges of decisions that this model does not learn
    time: float = 0.0

    def skips(self, number: int) -> bool:
        return any(start <= number < stop for start, stop in self.skipped)


class Snapshot(Struct):
    model: bytes  # a model file, compressed, as much of a large one is room for what it has yet to learn
    offered: dict[str, int] = {}  # when each arm was last in a pool, from the stalest

    @classmethod
    def packed(cls, memory: Memory, offered: dict[str, int]) -> bytes:
        return pack(cls(compressed(storage.packed(memory)), offered))

    @classmethod
    def read(cls, packed: bytes) -> Self:
        return msgspec.msgpack.decode(packed, type=cls)

    def model_file(self) -> bytes:
        return decompressed(self.model, bytes)

    def memory(self) -> Memory:
        return storage.unpacked(self.model_file(), "The store's model")
