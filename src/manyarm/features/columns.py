"""Which feature each key and category of a raw context goes to. The number of features is bounded."""

import functools
import logging
import zlib
from collections.abc import Collection
from typing import Self

import msgspec

from manyarm.contexts import Flat
from manyarm.errors import InputError, shown
from manyarm.features.scaling import MISSING, NUMBER, PLAIN, PRESENT


class Limits(msgspec.Struct, frozen=True):
    keys: int
    levels_per_key: int
    levels: int
    buckets: int  # shared, by hashing, among all that comes after a limit is reached
    crossed: int  # the first so many features join context x item terms

    @property
    def values(self) -> int:
        """In one row. All those of the first row get features, so an embedding is never hashed."""
        return 4 * self.keys


CONTEXT_LIMITS = Limits(keys=512, levels_per_key=128, levels=384, buckets=64, crossed=32)
ITEM_LIMITS = Limits(keys=256, levels_per_key=32, levels=96, buckets=16, crossed=12)
# Past this many features, room is made several at a time, as each widening copies the model.
_EXACT_WIDTH = 64
_TRUTHS = dict.fromkeys(("true", "True", "TRUE"), "1") | dict.fromkeys(("false", "False", "FALSE"), "0")


class Columns(msgspec.Struct):
    """Feature 0 is the intercept. A number has a feature, and a flag once it has been missing."""

    limits: Limits
    numbers: dict[str, int] = {}
    categories: dict[str, dict[str, int]] = {}
    roles: list[int] = msgspec.field(default_factory=lambda: [PLAIN])
    partners: list[int] = msgspec.field(default_factory=lambda: [0])
    crossed: list[int] = msgspec.field(default_factory=lambda: [0])
    levels: int = 0
    first_bucket: int = 0  # 0 until buckets are needed
    started: bool = False  # whether any row has been admitted
    array_width: int | None = None  # set if the rows are unnamed columns
    scaled: bool = True  # if not, numbers go to the model as they are

    @property
    def width(self) -> int:
        used = len(self.roles)
        return used if used <= _EXACT_WIDTH else -(-used // 8) * 8

    def copy(self) -> Self:
        return msgspec.convert(msgspec.to_builtins(self), type(self))

    def admit(self, row: Flat) -> None:
        """Make room for whatever is new in one row."""
        for name, value in row.items():
            if name not in self.numbers and name not in self.categories:
                if self._out_of_keys():
                    self._open_buckets()
                elif isinstance(value, str):
                    self.categories[name] = {}
                else:
                    self.numbers[name] = self._add(NUMBER)
                    if self.started:
                        self._flag(self.numbers[name], PRESENT)
            levels = self.categories.get(name)
            if levels is not None and level_text(value) not in levels:
                if self._out_of_levels(levels):
                    self._open_buckets()
                else:
                    levels[level_text(value)] = self._add(PLAIN)
                    self.levels += 1
        for name, feature in self.numbers.items():
            if name not in row and not self.partners[feature]:
                self._flag(feature, MISSING)
        self.started = True

    def indicator(self, name: str, value: float | str) -> int:
        """The feature that counts a value of a key that is not a known number, or 0 if it has none yet."""
        levels = self.categories.get(name)
        level = level_text(value)
        if levels is not None and level in levels:
            return levels[level]
        if not self.first_bucket or not (
            self._out_of_keys() if levels is None else self._out_of_levels(levels)
        ):
            return 0
        token = name if levels is None and not isinstance(value, str) else f"{name}={level}"
        return self.first_bucket + zlib.crc32(token.encode()) % self.limits.buckets

    def check_count(self, field: str, count: int) -> None:
        if count > (most := self.limits.values):
            raise InputError(f"{field} has {count:,} values, and the limit is {most:,}: use fewer.")

    def check_keys(self, field: str, names: Collection[str]) -> None:
        """New keys are welcome, but nothing else is more likely a slip, such as a forgotten prefix."""
        self.check_count(field, len(names))
        known = next(iter(self.numbers or self.categories), None)
        if names and known and not any(name in self.numbers or name in self.categories for name in names):
            _warn_of_strangers(field, known)

    def _out_of_keys(self) -> bool:
        return self.started and len(self.numbers) + len(self.categories) >= self.limits.keys

    def _out_of_levels(self, levels: dict[str, int]) -> bool:
        return len(levels) >= self.limits.levels_per_key or self.levels >= self.limits.levels

    def _add(self, role: int, partner: int = 0) -> int:
        feature = len(self.roles)
        self.roles.append(role)
        self.partners.append(partner)
        # Rescaling mixes a number with its flag, so terms have both or neither.
        if partner in self.crossed if partner else len(self.crossed) < self.limits.crossed:
            self.crossed.append(feature)
        return feature

    def _flag(self, number: int, role: int) -> None:
        self.partners[number] = self._add(role, number)

    def _open_buckets(self) -> None:
        if not self.first_bucket:
            self.first_bucket = len(self.roles)
            self.roles += [PLAIN] * self.limits.buckets
            self.partners += [0] * self.limits.buckets


@functools.cache
def _warn_of_strangers(field: str, known: str) -> None:
    logging.getLogger("manyarm").warning(
        "None of the keys given as %s is known, so they count as missing until they are learned. "
        "This bandit reads keys such as %r.",
        field,
        known,
    )


def level_text(value: float | str) -> str:
    """A category's name, which is the same for a value and for the ways that a CSV writer spells it."""
    if isinstance(value, str):
        whole = value[-2:] == ".0" and value[:-2].removeprefix("-").isdigit()
        return value[:-2] if whole else _TRUTHS.get(value, value)
    return str(int(value)) if value.is_integer() else repr(value)


def text_for_number(field: str, name: str, value: object) -> InputError:
    return InputError(
        f"{field}[{name!r}] is the text {shown(value)}, but that key has held numbers until now."
    )
