"""Passes over the features that were found. Each would take NumPy many passes, or a sort."""

from typing import NamedTuple

import numpy as np

from manyarm.numerics.arrays import Array, Floats, Ints
from manyarm.numerics.jit import loop

# What some entry of a key is.
WORDED, NUMERIC, NOT_ONE, REPEATED, NOT_AN_ID = (1 << bit for bit in range(5))
# Whole numbers from here on are rounded.
EXACT = 2.0**53


class EntryColumns(NamedTuple):
    """Owner i has the entries from `starts[i]` up to `starts[i + 1]`."""

    starts: Ints
    keys: Array
    texts: Array
    values: Floats


@loop
def survey(entries: EntryColumns, latest: Ints, traits: Array, counts: Ints) -> None:
    """The other arrays have a zero for each key."""
    starts, keys, texts, values = entries
    for owner in range(1, len(starts)):
        for entry in range(np.uint64(starts[owner - 1]), np.uint64(starts[owner])):
            key, value = np.uint32(keys[entry]), values[entry]
            found = NUMERIC if texts[entry] < 0 else WORDED
            if value != 1.0:
                found |= NOT_ONE
                if not abs(value) < EXACT or value != int(value):
                    found |= NOT_AN_ID
            traits[key] |= found | REPEATED if latest[key] == owner else found
            latest[key] = owner
            counts[key] += 1


@loop
def select(entries: EntryColumns, owners: Ints, kept_keys: Array, out: EntryColumns) -> None:
    count = out.starts[0] = 0
    for place, owner in enumerate(owners):
        for entry in range(np.uint64(entries.starts[owner]), np.uint64(entries.starts[owner + 1])):
            if kept_keys[np.uint32(entries.keys[entry])]:
                to, count = np.uint64(count), count + 1
                out.keys[to], out.texts[to] = entries.keys[entry], entries.texts[entry]
                out.values[to] = entries.values[entry]
        out.starts[place + 1] = count


@loop
def mark_varying(entries: EntryColumns, owners: Ints, models: Ints, seen: Ints, varying: Array) -> None:
    """Mark the keys in which an owner differs from its model. None has a key twice, and `seen` is all -1."""
    starts, keys, texts, values = entries
    for place, owner in enumerate(owners):
        if owner == models[place]:
            continue
        low, high = starts[models[place]], starts[models[place] + 1]
        own, stop = starts[owner], starts[owner + 1]
        # As a rule both have the same keys in the same order.
        while low < high and own < stop and keys[low] == keys[own]:
            if texts[low] != texts[own] or values[low] != values[own]:
                varying[keys[own]] = True
            low, own = low + 1, own + 1
        for entry in range(low, high):
            seen[keys[entry]] = entry
        for entry in range(own, stop):
            other, seen[keys[entry]] = seen[keys[entry]], -1
            if other < 0 or texts[other] != texts[entry] or values[other] != values[entry]:
                varying[keys[entry]] = True
        for entry in range(low, high):
            if seen[keys[entry]] >= 0:
                varying[keys[entry]], seen[keys[entry]] = True, -1


@loop
def spread(entries: EntryColumns, columns: Ints, table: Floats) -> None:
    """Write texts' numbers, and values, into a row for each key that has one and a column for each owner."""
    starts, keys, texts, values = entries
    for owner in range(len(starts) - 1):
        for entry in range(starts[owner], starts[owner + 1]):
            if columns[keys[entry]] >= 0:
                table[columns[keys[entry]], owner] = values[entry] if texts[entry] < 0 else texts[entry]
