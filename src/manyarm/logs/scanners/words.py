"""Numbering distinct runs of bytes, so that what a log repeats is parsed and stored once."""

from typing import NamedTuple

import numpy as np

from manyarm.logs.scanners.memory import copy_bytes, first_bytes, peek_eight, room_for, same
from manyarm.numerics.arrays import Array, Ints, padded
from manyarm.numerics.instructions import prefetch
from manyarm.numerics.jit import loop, step

_LOW = 2**31 - 1
_NEWLINE = ord("\n")
# A larger table is not in the processor's cache, so its entries are asked for some words ahead.
_CACHED_SLOTS, _AHEAD = 1 << 13, 8


class Spans(NamedTuple):
    """Parts of a text. One with a negative start is no text, and that start stands as its number."""

    starts: Ints
    stops: Ints

    def first(self, count: int) -> Spans:
        return Spans(self.starts[:count], self.stops[:count])


class WordTable(NamedTuple):
    data: Array  # the words, each followed by a newline
    starts: Array
    slots: Array  # a hash in the high half, and in the low half its word's number plus 1


class Words:
    def __init__(self, size: int = 0) -> None:
        """`size` is a guess at how many bytes will be kept. Memory that is never written costs nothing."""
        data = room_for(min(size + (1 << 12), 1 << 26))
        self._table, self._count = WordTable(data, np.zeros(1025, np.int64), np.zeros(2048, np.int64)), 0

    def __len__(self) -> int:
        return self._count

    @property
    def starts(self) -> Ints:
        return self._table.starts[: len(self) + 1]

    @property
    def data(self) -> Array:
        return self._table.data[: self.starts[-1]]

    def number(self, data: Array, spans: Spans, hashes: Ints | None = None) -> Ints:
        """The numbers replace `hashes`, if those have been worked out already."""
        found, done = (
            hashed(data, spans, np.empty(len(spans.starts), np.int64)) if hashes is None else hashes,
            0,
        )
        while True:
            done, self._count = _number_spans(self._table, self._count, data, spans, found, done)
            if done == len(found):
                return found
            self._grow(int(spans.stops[done] - spans.starts[done]))

    def number_runs(self, values: Array, lengths: Ints) -> Ints:
        """A number for each run of `values`. `runs` gives the distinct ones back."""
        data, stops = room_for(4 * len(values)), 4 * np.cumsum(lengths, dtype=np.int64)
        data.view(np.int32)[:] = values
        return self.number(data, Spans(stops - 4 * lengths, stops))

    def run_sizes(self) -> Ints:
        return np.diff(self.starts) // 4

    def runs(self) -> tuple[Ints, Ints]:
        """Where each distinct run starts, and their values."""
        values = np.delete(self.data, self.starts[1:] - 1).view(np.int32)
        return (self.starts - np.arange(len(self) + 1)) // 4, values.astype(np.int64)

    def _grow(self, size: int) -> None:
        data, starts, slots = self._table
        if len(self) + 1 == len(starts):
            most = len(self) * (4 if len(self) < 1 << 20 else 2)
            starts, slots = padded(starts, most + 1), np.zeros(2 * most, np.int64)
            _rehash(self._table.slots, slots)
        if len(known := self.data) + size >= len(data):
            data = room_for(2 * (len(known) + size))
            data[: len(known)] = known
        self._table = WordTable(data, starts, slots)


def hashed(data: Array, spans: Spans, out: Ints) -> Ints:
    _hash_spans(data, spans, out)
    return out


@loop
def _hash_spans(data: Array, spans: Spans, codes: Ints) -> None:
    for span in range(len(codes)):
        start, stop = int(spans.starts[span]), int(spans.stops[span])
        code = start
        if start >= 0:
            code = stop - start
            while start + 8 <= stop:
                code, start = _mixed(code ^ peek_eight(data, start)), start + 8
            code = _mixed(_mixed(code ^ first_bytes(data, start, stop - start))) & _LOW
        codes[span] = code


@step
def _mixed(code: int) -> int:
    code = (code ^ code >> 32) * 0x5851F42D4C957F2D & 2**63 - 1
    return code ^ code >> 29


@step
def _at(numbers: Ints, place: int) -> int:
    """Without Numba's check for a negative index."""
    return int(numbers[np.uint64(place)])


@loop
def _number_spans(
    words: WordTable, count: int, data: Array, spans: Spans, found: Ints, done: int
) -> tuple[int, int]:
    """Turns the hashes in `found` into numbers, until the table is full. Returns `done` and `count` anew."""
    known, homes, slots = words
    mask = len(slots) - 1
    for span in range(done, len(found)):
        if mask > _CACHED_SLOTS and span + 3 * _AHEAD < len(found):
            prefetch(slots, found[span + 3 * _AHEAD] & mask)
            prefetch(homes, _at(slots, found[span + 2 * _AHEAD] & mask) & _LOW)
            prefetch(known, _at(homes, max((_at(slots, found[span + _AHEAD] & mask) & _LOW) - 1, 0)))
        code, start = _at(found, span), _at(spans.starts, span)
        if code < 0:
            continue
        slot, size = code & mask, _at(spans.stops, span) - start
        entry = _at(slots, slot)
        while entry:
            if entry >> 32 == code:
                home = _at(homes, (entry & _LOW) - 1)
                if _at(homes, entry & _LOW) - home == size + 1 and same(known, home, data, start, size):
                    break
            slot = (slot + 1) & mask
            entry = _at(slots, slot)
        if not entry:
            home = homes[count]
            if count + 1 == len(homes) or home + size >= len(known):
                return span, count
            copy_bytes(known, home, data, start, size)
            count += 1
            slots[slot] = entry = code << 32 | count
            known[home + size], homes[count] = _NEWLINE, home + size + 1
        found[np.uint64(span)] = (entry & _LOW) - 1
    return len(found), count


@loop
def _rehash(old: Ints, new: Ints) -> None:
    mask = len(new) - 1
    for entry in old:
        if entry:
            slot = entry >> 32 & mask
            while new[slot]:
                slot = (slot + 1) & mask
            new[slot] = entry
