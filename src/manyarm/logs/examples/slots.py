"""What is particular to CCB: slots with features of their own, and slots that allow only some actions."""

from dataclasses import replace

import numpy as np

from manyarm.errors import InputError
from manyarm.logs.examples.actions import Offers
from manyarm.logs.examples.entries import Entries
from manyarm.logs.examples.reading import Reading, Rows, fault
from manyarm.logs.limits import CELLS_PER_BYTE, FREE_CELLS
from manyarm.logs.pages import first_rows
from manyarm.logs.scanners.tokens import NO_TEXT
from manyarm.numerics.arrays import Array, Ints, joined_ranges

SLOT, POSITION = "slot", "slot.position"


def check_slots(reading: Reading, rows: Rows, sizes: Ints) -> None:
    """`sizes` has each row's number of actions."""
    again = np.ones(len(sizes), bool)
    again[np.unique(rows.firsts << 31 | rows.chosen, return_index=True)[1]] = False
    remedy = "a slot above it shows that action, and a page has no repeats."
    reading.check(again, rows.lines, lambda row: fault("action", rows.chosen[row], remedy))
    owners, places = _listed(reading, rows)
    strays, found = np.zeros(len(sizes), bool), rows.allowed < 0
    strays[owners[places >= sizes[owners]]] = True
    found[owners[places == rows.chosen[owners]]] = True
    remedy = "the slot's list of allowed actions must hold it, and only actions of the event, from 0."
    reading.check(strays | ~found, rows.lines, lambda row: fault("action", rows.chosen[row], remedy))


def check_spread(reading: Reading, rows: Rows, bodies: Entries) -> None:
    """Each slot becomes a row with its event's context and pool, which the file has only once."""
    if not rows.positions.any():
        return
    sizes = np.diff(bodies.starts)[rows.shared] + reading.runs.run_sizes()[rows.menus] + rows.positions
    if sizes.sum() > max(FREE_CELLS, CELLS_PER_BYTE * reading.size):
        raise InputError(
            f"{reading.files.source} spreads to {sizes.sum():,} values, as each slot has its event's context "
            f"and actions. The limit is {FREE_CELLS:,}, or beyond that {CELLS_PER_BYTE} for each byte of the "
            f"file. Shorten the longest lists, such as that of {reading.place(rows.firsts[sizes.argmax()])}."
        )


def narrowed(reading: Reading, rows: Rows, offers: Offers) -> tuple[Offers, Ints] | None:
    """A menu for each slot, with what was open to it, and the place chosen. None if all slots allow all."""
    if (rows.allowed < 0).all():
        return None
    sizes = offers.sizes[offers.rows]
    starts = np.cumsum(sizes) - sizes
    is_open, (owners, places) = np.repeat(rows.allowed < 0, sizes), _listed(reading, rows)
    is_open[starts[owners] + places] = True
    if is_open.all():
        return None
    above = joined_ranges(first_rows(rows.firsts), rows.positions)
    is_open[np.repeat(starts, rows.positions) + rows.chosen[above]] = False
    members = offers.members[joined_ranges(offers.starts[offers.rows], sizes)][is_open]
    before: Ints = np.cumsum(is_open) - is_open
    left = np.add.reduceat(is_open, starts, dtype=np.int64)
    return Offers(left, members, np.arange(len(left))), before[starts + rows.chosen] - before[starts]


def with_slot_features(bodies: Entries, rows: Rows, paged: bool) -> tuple[Entries, Ints]:
    """The contexts, and each row's. A page has one, with all its slots' features."""
    tops = rows.positions == 0 if paged else np.ones(len(rows.lines), bool)
    owners, described = np.cumsum(tops) - 1, np.flatnonzero(rows.slots >= 0)
    shared, own = bodies.of(rows.shared[tops]), bodies.of(rows.slots[described])
    positions = rows.positions[described][own.owners] * paged
    own = own.renamed(
        np.ones(len(positions), bool), positions, lambda name, at: f"{SLOT}{at if paged else ''}.{name}"
    )
    parts: list[tuple[Array, ...]] = [
        (shared.owners, shared.keys, shared.texts, shared.values),
        (owners[described][own.owners], own.keys, own.texts, own.values),
    ]
    names = list(dict.fromkeys([*own.names, POSITION]))
    if not paged:
        keys, texts = (np.full(len(owners), it, np.int32) for it in (names.index(POSITION), NO_TEXT))
        parts.append((owners, keys, texts, rows.positions + 0.0))
    holders, keys, texts, values = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(holders, kind="stable")
    joined = replace(shared, keys=keys, texts=texts, values=values, names=names)
    return joined.rearranged(order, holders[order]), owners


def _listed(reading: Reading, rows: Rows) -> tuple[Ints, Ints]:
    """A row and a place, for each entry of the lists of allowed actions."""
    listing, (starts, values) = np.flatnonzero(rows.allowed >= 0), reading.runs.runs()
    runs = rows.allowed[listing]
    sizes = np.diff(starts)[runs]
    return np.repeat(listing, sizes), values[joined_ranges(starts[runs], sizes)]
