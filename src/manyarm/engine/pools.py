"""A checked pool of arms, and its roster."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import filterfalse, repeat
from operator import attrgetter, is_
from typing import Any, ClassVar, Self

import numpy as np

from manyarm.arms import ArmId, Arms, id_texts, is_frame, listed_ids
from manyarm.contexts import flattened, plainly_equal
from manyarm.engine.balancing import traits_of
from manyarm.engine.memory import ITEM_FIELD, Arm, Memory
from manyarm.errors import InputError
from manyarm.features.plain import Features, is_vector
from manyarm.logs.log import Log
from manyarm.numerics.arrays import Floats, Ints, floats
from manyarm.numerics.events import BLANK, Roster

_NO_TRAITS = np.empty((0, 0))
_STRANGER = Arm("", None)
_NOBODY: Mapping[str, Arm] = {}


class Pool:
    _logged: ClassVar[Pool | None] = None

    def __init__(
        self, ids: tuple[ArmId, ...], given: Sequence[Any] | None = None, known: Mapping[str, Arm] = _NOBODY
    ) -> None:
        """`given` has the item features that came with the ids. Those not `known` are checked and copied."""
        self.ids, self.texts, self.source = ids, id_texts(ids), given
        self.given: tuple[Any, ...] | None = None
        self._raw: tuple[Features, Floats] | None = None
        missing = len(ids) if given is None else sum(map(is_, given, repeat(None)))
        self.described = not missing
        if given is not None and missing < len(ids):
            self.given = tuple(self._in(known))
            if type(self.given[0]) is not dict or not plainly_equal(tuple(given), self.given):
                self.given = tuple(map(_checked_features, self.texts, given, self.given, strict=True))
                _check_widths(self.given)

    @classmethod
    def of(cls, arms: Arms, known: Mapping[str, Arm] = _NOBODY) -> Self:
        if is_frame(arms):
            from manyarm.logs.read import read_items

            arms = read_items(arms)
        return cls(listed_ids(arms), list(arms.values()) if isinstance(arms, Mapping) else None, known)

    @classmethod
    def of_log(cls, log: Log) -> Pool:
        """Evaluation feeds slices of one log many times, so a catalogue is checked and encoded once."""
        pool = cls._logged
        if pool is None or pool.ids is not log.arm_ids or pool.source is not log.items:
            pool = cls(log.arm_ids, log.items)
            cls._logged = pool if pool.described else None
        return pool

    def __len__(self) -> int:
        return len(self.ids)

    def has(self, features: tuple[Any, ...]) -> bool:
        """Whether these are the very item features that it was given, as flat mappings."""
        return self.given is not None and type(self.given[0]) is dict and plainly_equal(features, self.given)

    @cached_property
    def places(self) -> dict[str, int]:
        return dict(zip(self.texts, range(len(self)), strict=True))

    def arms(self) -> Iterator[tuple[str, Arm]]:
        return map(self.arm_at, range(len(self)))

    def arm_at(self, place: int) -> tuple[str, Arm]:
        return self.texts[place], Arm(self.ids[place], self.given[place] if self.given else None)

    def news_for(self, memory: Memory) -> Iterator[tuple[str, Arm]]:
        """As `arms`, less those of which there can be nothing to note."""
        if self.given:
            offers = zip(self.texts, self.ids, self.given, self._in(memory.arms), strict=True)
            return ((text, Arm(arm, new)) for text, arm, new, old in offers if new is None or new is not old)
        unknown = () if memory.declared else filterfalse(memory.arms.__contains__, self.texts)
        return (self.arm_at(self.places[text]) for text in unknown)

    def features(self, memory: Memory) -> list[Any]:
        """Each arm's item features: those given, and else those that the bandit remembers."""
        if not memory.policy.reads_items:
            return [None] * len(self)
        if self.given and self.described:
            return list(self.given)
        known = self._in(memory.arms)
        if self.given is None:
            return list(known)
        return [own if given is None else given for own, given in zip(known, self.given, strict=True)]

    def raw_items(self, memory: Memory, items: Features) -> Floats:
        """A row for each arm, before scaling."""
        known = self._raw
        if known is None or not items.reads_as(known[0]):
            needed = items.width and (items.has_features or self.given)
            known = self._raw = items, items.raw(self.features(memory) if needed else None, len(self))
        return known[1]

    def features_at(self, memory: Memory, place: int) -> Any:
        given = self.given[place] if self.given else None
        return memory.arms.get(self.texts[place], _STRANGER).features if given is None else given

    def _in(self, known: Mapping[str, Arm]) -> Iterator[Any]:
        return map(attrgetter("features"), map(known.get, self.texts, repeat(_STRANGER)))

    def traits(self, memory: Memory) -> Floats:
        balance = memory.policy.balance
        return (
            traits_of(memory.policy, self.texts, self.features(memory))
            if balance and balance.reads_items
            else _NO_TRAITS
        )

    def homes(self, memory: Memory) -> Ints:
        return np.fromiter(map(memory.homes.get, self.texts, repeat(BLANK)), np.int64, len(self))

    def roster(self, memory: Memory, items: Floats, traits: Floats) -> Roster:
        homes = self.homes(memory)
        return Roster(homes, self._keys if memory.policy.model.draws_by_id else homes, items, traits)

    @cached_property
    def _keys(self) -> Ints:
        return np.array([zlib.crc32(text.encode()) for text in self.texts], np.int64)


def vector_width(values: Sequence[Any]) -> int | None:
    """The length of the first of `values` that is not None, if that is a vector."""
    first = next((value for value in values if value is not None), None)
    return len(first) if first is not None and is_vector(first) else None


def _check_widths(features: Sequence[Any]) -> None:
    if len(widths := {len(it) for it in features if type(it) is np.ndarray}) > 1:
        raise InputError(f"{ITEM_FIELD} have widths {sorted(widths)}: give every arm the same width.")


def _checked_features(arm: str, features: Any, known: Any) -> Any:
    if type(known) is dict and type(features) is dict and plainly_equal(features, known):
        return known
    field = f"{ITEM_FIELD}[{arm!r}]"
    if is_vector(features):
        return floats(field, features, 1).copy()
    return None if features is None else flattened(field, features)
