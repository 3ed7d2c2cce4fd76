"""A checked pool of arms, and its roster."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import filterfalse, repeat
from operator import attrgetter
from typing import Any, Self

import numpy as np

from manyarm.arms import ArmId, Arms, id_texts, listed_ids
from manyarm.contexts import flattened
from manyarm.engine.balancing import traits_of
from manyarm.engine.memory import ITEM_FIELD, Arm, Memory
from manyarm.errors import InputError
from manyarm.features.plain import is_vector
from manyarm.numerics.arrays import Floats, Ints, floats
from manyarm.numerics.events import BLANK, Roster

_NO_TRAITS = np.empty((0, 0))
_STRANGER = Arm("", None)


class Pool:
    def __init__(self, ids: tuple[ArmId, ...], given: Sequence[Any] | None = None) -> None:
        """`given` holds the item features that came with the ids. They are checked and copied."""
        self.ids, self.texts = ids, id_texts(ids)
        self.given = None
        if given is not None and any(features is not None for features in given):
            self.given = tuple(map(_checked_features, self.texts, given, strict=True))
            if len(widths := {len(it) for it in self.given if type(it) is np.ndarray}) > 1:
                raise InputError(f"{ITEM_FIELD} have widths {sorted(widths)}: give every arm the same width.")

    @classmethod
    def of(cls, arms: Arms) -> Self:
        return cls(listed_ids(arms), list(arms.values()) if isinstance(arms, Mapping) else None)

    def __len__(self) -> int:
        return len(self.ids)

    def has(self, features: tuple[Any, ...]) -> bool:
        """Whether these are the very item features that it was given, as flat mappings."""
        try:
            return self.given is not None and type(self.given[0]) is dict and features == self.given
        except ValueError, TypeError:  # an array or a missing value, which has no plain truth
            return False

    @cached_property
    def described(self) -> bool:
        return self.given is not None and all(features is not None for features in self.given)

    @cached_property
    def places(self) -> dict[str, int]:
        return dict(zip(self.texts, range(len(self)), strict=True))

    def arms(self) -> Iterator[tuple[str, Arm]]:
        return zip(self.texts, map(Arm, self.ids, self.given or repeat(None), strict=False), strict=True)

    def news_for(self, memory: Memory) -> Iterator[tuple[str, Arm]]:
        """As `arms`, less those of which there can be nothing to note."""
        if self.given:
            return self.arms()
        unknown = () if memory.declared else filterfalse(memory.arms.__contains__, self.texts)
        return ((text, Arm(self.ids[self.places[text]], None)) for text in unknown)

    def features(self, memory: Memory) -> list[Any]:
        """Each arm's item features: those given, and else those that the bandit remembers."""
        if not memory.policy.reads_items:
            return [None] * len(self)
        if self.given and self.described:
            return list(self.given)
        known = map(attrgetter("features"), map(memory.arms.get, self.texts, repeat(_STRANGER)))
        if self.given is None:
            return list(known)
        return [own if given is None else given for own, given in zip(known, self.given, strict=True)]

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


def _checked_features(arm: str, features: Any) -> Any:
    field = f"{ITEM_FIELD}[{arm!r}]"
    if is_vector(features):
        return floats(field, features, 1).copy()
    return None if features is None else flattened(field, features)
