"""Features as a list of entries, each with an owner, a key, and a text or a number."""

import json
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from manyarm.errors import LARGEST_VALUE, InputError, shown
from manyarm.logs.examples.reading import Reading, distinct, fault
from manyarm.logs.examples.recognise import Format
from manyarm.logs.limits import DEEPEST
from manyarm.logs.scanners.entries import (
    EXACT,
    NOT_ONE,
    NUMERIC,
    REPEATED,
    WORDED,
    EntryColumns,
    mark_varying,
    select,
    spread,
    survey,
)
from manyarm.logs.scanners.json import scan_json_bodies
from manyarm.logs.scanners.memory import room_for
from manyarm.logs.scanners.text import scan_text_bodies
from manyarm.logs.scanners.tokens import LONGEST_NAME, NO_TEXT, TOO_DEEP, TOO_LONG, UNREAD, FoundFeatures
from manyarm.logs.scanners.words import Spans, Words, hashed
from manyarm.logs.wording import option
from manyarm.numerics.arrays import Array, Floats, Ints

MOST_NAME_BYTES = 128 << 20

_BATCH_BYTES = 1 << 18
_PROBLEMS = {
    TOO_LONG: f"a feature's name is longer than the limit of {LONGEST_NAME:,} bytes: shorten it.",
    TOO_DEEP: f"column {{}} is nested more than {DEEPEST} deep, which is the limit: flatten it.",
    UNREAD: "column {} is not read: give each action as an object with its own features, and no slates.",
}


@dataclass(frozen=True)
class Entries:
    """Owner i has those from `starts[i]` up to `starts[i + 1]`. One with a text has a weight as its value."""

    starts: Ints
    keys: Array  # into `names`
    texts: Array  # into `words`, or negative
    values: Floats
    names: list[str]
    words: list[str]

    @property
    def count(self) -> int:
        """Of owners."""
        return len(self.starts) - 1

    @property
    def columns(self) -> EntryColumns:
        return EntryColumns(self.starts, self.keys, self.texts, self.values)

    @cached_property
    def owners(self) -> Ints:
        return np.repeat(np.arange(self.count), np.diff(self.starts))

    @cached_property
    def _surveyed(self) -> tuple[Array, Ints]:
        latest, counts = np.zeros((2, len(self.names)), np.int64)
        traits = np.zeros(len(self.names), np.uint8)
        survey(self.columns, latest, traits, counts)
        return traits, counts

    @property
    def counts(self) -> Ints:
        """For each key."""
        return self._surveyed[1]

    def having(self, traits: int) -> Array:
        """For each key, whether some entry has any of these traits."""
        return (self._surveyed[0] & traits).astype(bool)

    def named(self, names: Iterable[str]) -> Array:
        """For each key, whether it has one of these names."""
        wanted = set(names)
        if not wanted or wanted.isdisjoint(self.names):
            return np.zeros(len(self.names), bool)
        return np.fromiter(map(wanted.__contains__, self.names), bool, len(self.names))

    def of(self, owners: Ints, kept_keys: Array | None = None) -> Entries:
        """Those of these owners, which are numbered anew."""
        if kept_keys is None and len(owners) == self.count and (owners == np.arange(self.count)).all():
            return self
        most = int(np.diff(self.starts)[owners].sum())
        codes = np.empty((2, most), np.int32)
        out = EntryColumns(np.empty(len(owners) + 1, np.int64), codes[0], codes[1], np.empty(most))
        select(self.columns, owners, np.ones(len(self.names), bool) if kept_keys is None else kept_keys, out)
        keys, texts, values = (column[: out.starts[-1]] for column in out[1:])
        return Entries(out.starts, keys, texts, values, self.names, self.words)

    def without(self, keys: Array) -> Entries:
        if not (keys.any() and self.counts[keys].any()):
            return self
        rest = self.of(np.arange(self.count), ~keys)
        vars(rest)["_surveyed"] = tuple(column * ~keys for column in self._surveyed)
        return rest

    def rearranged(self, order: Ints, owners: Ints) -> Entries:
        """The entries at `order`, whose `owners` rise."""
        starts = np.searchsorted(owners, np.arange(self.count + 1))
        return Entries(
            starts, self.keys[order], self.texts[order], self.values[order], self.names, self.words
        )

    def table(self, keys: Ints, absent: float) -> Floats:
        """Keys x owners, with each text given by its number."""
        columns, table = np.full(len(self.names), -1), np.full((len(keys), self.count), absent, np.float64)
        columns[keys] = np.arange(len(keys))
        spread(self.columns, columns, table)
        return table

    def varying(self, groups: Ints, owners: Ints) -> Array:
        """The keys in which the owners of a group differ."""
        # Each is compared with the smallest in its group, which costs no more than reading it.
        smallest, found = np.full(groups.max() + 1, 1 << 62), np.zeros(len(self.names), bool)
        np.minimum.at(smallest, groups, np.diff(self.starts)[owners] << 32 | owners)
        mark_varying(self.columns, owners, (smallest & 0xFFFFFFFF)[groups], np.full(len(found), -1), found)
        return found

    def renamed(self, marks: Array, parts: Array, name: Callable[[str, int], str]) -> Entries:
        """The marked entries get a key for each of their keys and `parts`."""
        pairs, found = np.unique(self.keys[marks].astype(np.int64) << 32 | parts[marks], return_inverse=True)
        new = [name(self.names[pair >> 32], pair & 0xFFFFFFFF) for pair in pairs.tolist()]
        names, numbers = _extended(self.names, new)
        keys = self.keys.copy()
        keys[marks] = numbers[found]
        return replace(self, keys=keys, names=names)

    def split(self, keys: Array) -> Entries:
        """Each text of these keys becomes a number of its own, named `key=text`."""
        if not (keys & self.having(WORDED)).any():
            return self
        marks = keys[self.keys] & (self.texts >= 0)
        result = self.renamed(marks, self.texts, lambda name, text: f"{name}={self.words[text]}")
        return replace(result, texts=np.where(marks, NO_TEXT, self.texts))

    def uneven(self) -> Array:
        """The keys with texts that no one column can hold: with several to an owner, weights, or numbers."""
        return self.having(WORDED) & self.having(REPEATED | NOT_ONE | NUMERIC)

    def summed(self) -> Entries:
        """With one entry for each owner and key. Vowpal Wabbit adds up a feature that is given twice."""
        if not self.having(REPEATED).any():
            return self
        _, firsts, found = np.unique(self.owners << 32 | self.keys, return_index=True, return_inverse=True)
        sums: Array = np.bincount(found, self.values)
        return replace(self.rearranged(firsts, self.owners[firsts]), values=sums)

    def as_categories(self, keys: Array) -> Entries:
        if not keys.any() or not (keys & self.having(NUMERIC)).any():
            return self
        marks = keys[self.keys] & (self.texts < 0)
        if (rounded := marks & (np.abs(self.values) >= EXACT)).any():
            raise InputError(
                f"Feature {shown(self.names[self.keys[rounded.argmax()]])} has numbers too long to keep "
                f"exact as ids: write them as text, or name it in {option('ignore')}."
            )
        values, found = np.unique(self.values[marks], return_inverse=True)
        new = [str(int(value) if value.is_integer() else value) for value in values.tolist()]
        words, numbers = _extended(self.words, new)
        texts = self.texts.copy()
        texts[marks] = numbers[found]
        return replace(self, texts=texts, values=np.where(marks, 1.0, self.values), words=words)

    def flags(self) -> Array:
        """The keys that are only ever 1, where some owners lack them."""
        return ~self.having(WORDED | NOT_ONE) & (self.counts < self.count)

    def unusable(self) -> Ints:
        """The entries that have a `problem`."""
        if self.values.min(initial=0) >= -LARGEST_VALUE and self.values.max(initial=0) <= LARGEST_VALUE:
            return np.zeros(0, np.int64)
        return np.flatnonzero(~(np.abs(self.values) <= LARGEST_VALUE))

    def problem(self, entry: int) -> str:
        name, text = self.names[self.keys[entry]], int(self.texts[entry])
        if text in _PROBLEMS:
            return _PROBLEMS[text].format(shown(name))
        value = self.words[text] if text >= 0 and np.isnan(self.values[entry]) else self.values[entry]
        remedy = f"give a finite number within ±{LARGEST_VALUE:g}, or name the feature in {option('ignore')}."
        return fault(name, value, remedy)


def scanned(reading: Reading) -> Entries:
    """The features of every body."""
    bounds, names, words = reading.bodies.starts, Words(), Words()
    size, starts = int(bounds[-1]), np.zeros(len(bounds), np.int64)
    columns: list[Array] = [np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0)]
    cuts = distinct(np.searchsorted(bounds, [*range(0, size, _BATCH_BYTES), size])).tolist()

    def scan(batch: int) -> tuple[FoundFeatures, Spans, Ints, Ints]:
        # One batch is scanned while the one before it is numbered, so each has room of its own.
        low, high, room = cuts[batch], cuts[batch + 1], str(batch % 2)
        ends = starts[low + 1 : high + 1]
        found = _found(reading, room, bounds[low : high + 1], ends, 4 * int(bounds[high] - bounds[low]))
        count = int(ends[-1])
        ends += starts[low]
        spelt = Spans(np.concatenate([[0], found.name_ends[:count]])[:count], found.name_ends[:count])
        hashes = reading.scratch(f"hashes {room}", 2 * count).reshape(2, count)
        hashed(found.spelling, spelt, hashes[0])
        return found, spelt, hashes[0], hashed(reading.bodies.data, found.texts.first(count), hashes[1])

    for batch, (found, spelt, name_hashes, text_hashes) in enumerate(_one_ahead(scan, len(cuts) - 1)):
        filled, count = starts[cuts[batch]], len(name_hashes)
        if filled + count > len(columns[0]):
            # Room for the rest at the rate so far, and as much again. It costs nothing until it is written.
            most = 2 * (filled + count) * min(size // bounds[cuts[batch + 1]], 64)
            columns, old = [np.empty(most, it.dtype) for it in columns], columns
            for new, column in zip(columns, old, strict=True):
                new[:filled] = column[:filled]
        keys, texts, values = (column[filled : filled + count] for column in columns)
        keys[:], values[:] = names.number(found.spelling, spelt, name_hashes), found.values[:count]
        texts[:] = words.number(reading.bodies.data, found.texts.first(count), text_hashes)
        _check_names(reading, len(names.data))
    keys, texts, values = (column[: starts[-1]] for column in columns)
    escaped = reading.files.format == Format.JSON
    (all_names, keys), (all_words, texts) = _decoded(names, keys, escaped), _decoded(words, texts, escaped)
    return Entries(starts, keys, texts, values, all_names, all_words)


def _one_ahead[T](job: Callable[[int], T], count: int) -> Iterator[T]:
    """The results of `job(0)` and on. Another thread works on the next while the caller has one."""
    with ThreadPoolExecutor(1) as worker:
        pending = None
        for number in range(count):
            result = pending.result() if pending else job(number)
            pending = worker.submit(job, number + 1) if number + 1 < count else None
            yield result


def _found(reading: Reading, room: str, bounds: Ints, ends: Ints, name_bytes: int) -> FoundFeatures:
    # Each feature takes a byte at least.
    most, data = int(bounds[-1] - bounds[0]), reading.bodies.data
    found = FoundFeatures(
        path=room_for(LONGEST_NAME + 32),
        spelling=reading.room(f"spelling {room}", name_bytes),
        counts=np.zeros(2, np.int64),
        name_ends=reading.scratch(f"name ends {room}", most),
        texts=reading.spans(f"texts {room}", most),
        values=reading.scratch(f"values {room}", most, float),
    )
    if reading.files.format == Format.JSON:
        scan_json_bodies(data, bounds, np.empty((DEEPEST, 2), np.int64), found, ends)
    else:
        scan_text_bodies(data, bounds, reading.files.format == Format.YAHOO, found, ends)
    if (needed := int(found.counts[1])) <= name_bytes:
        return found
    _check_names(reading, needed // 4)
    return _found(reading, room, bounds, ends, needed)


def _check_names(reading: Reading, size: int) -> None:
    if size > MOST_NAME_BYTES:
        raise InputError(
            f"{reading.files.source} has feature names of over {MOST_NAME_BYTES >> 20} MiB in all, "
            "which is the limit. Leave some out, or write ids as values, as in user=123."
        )


def _decoded(table: Words, numbers: Array, escaped: bool) -> tuple[list[str], Array]:
    text = table.data.tobytes().decode()
    words = text.split("\n")[:-1]
    if not escaped or "\\" not in text:
        return words, numbers
    # Escapes let two spellings mean one word. A lone surrogate, which no file can hold, becomes `?`.
    plain = [json.loads(f'"{it}"').encode(errors="replace").decode() if "\\" in it else it for it in words]
    words, found = _extended([], plain)
    return words, np.where(numbers < 0, numbers, found[np.maximum(numbers, 0)]).astype(np.int32)


def _extended(known: list[str], new: list[str]) -> tuple[list[str], Ints]:
    numbers = dict(zip(known, range(len(known)), strict=True))
    found = np.array([numbers.setdefault(text, len(numbers)) for text in new], np.int64)
    return list(numbers), found
