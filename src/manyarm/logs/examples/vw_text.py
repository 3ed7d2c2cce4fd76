"""Vowpal Wabbit's text: cb, with an event on each line, and cb_adf and CCB, with one between blank lines."""

from typing import NamedTuple

import numpy as np

from manyarm.logs.examples.reading import (
    NO_ACTIONS,
    UNLABELLED,
    UNLABELLED_SLOTS,
    Reading,
    Rows,
    fault,
    run_starts,
)
from manyarm.logs.pages import sums_above
from manyarm.logs.scanners.text import (
    BROKEN,
    CCB_SHARED,
    CCB_SLOT,
    PLAIN,
    SHARED,
    TextLabels,
    scan_lines,
)
from manyarm.numerics.arrays import Array, Ints

SLATES = "slates have one cost for a whole page, and are not read. Log a cost for each slot, as CCB does."
CONTINUOUS = "continuous actions are not read, since an arm is one of a pool."
LABEL_FORM = "write action:cost:probability, as in 2:-1:0.25"

_CONTEXT, _ACTION, _SLOT = range(3)
_ROLES = np.full(BROKEN + 1, _ACTION, np.int8)
_ROLES[[SHARED, CCB_SHARED]], _ROLES[CCB_SLOT] = _CONTEXT, _SLOT


class TextLines(NamedTuple):
    """Blank lines are left out."""

    numbers: Ints
    kinds: Array
    bodies: Ints


def read_text(reading: Reading) -> Rows:
    lines, labels = _scanned(reading)
    observed = np.flatnonzero(~np.isnan(labels.probabilities))
    counts = np.bincount(labels.lines[observed], minlength=len(lines.numbers))
    # Each line's label, or -1, which picks the stand-in at the end of `labels`.
    own = np.full(len(counts), -1)
    own[labels.lines[observed]] = observed
    if reading.wants_labels:
        _check(
            reading, lines, counts > 1, "only the action that was shown has a probability. Remove the rest."
        )
        costed = np.zeros(len(counts), bool)
        costed[labels.lines[~np.isnan(labels.costs)]] = True
        _check(reading, lines, costed & (own < 0), f"it lacks the action's probability: {LABEL_FORM}.")
    labels = TextLabels(labels.lines, *map(np.append, labels[1:], (0.0, 0.0, 1.0), strict=True))

    starts = np.flatnonzero(np.diff(lines.numbers, prepend=-1) > 1)
    if (lines.kinds > PLAIN).any(where=lines.kinds != BROKEN):
        reading.numbered = False
    elif reading.numbered is None:
        reading.numbered = _one_to_a_line(starts, own >= 0)
    return (
        _numbered(reading, lines, labels, own)
        if reading.numbered
        else _events(reading, lines, labels, own, starts)
    )


def _scanned(reading: Reading) -> tuple[TextLines, TextLabels]:
    all_lines, all_labels, count = [], [], 0
    for block in reading.blocks():
        most, data = len(block) // 2 + 1, reading.as_bytes(block)
        numbers, kinds = reading.scratch("numbers", most), reading.scratch("kinds", most, np.int8)
        labels = TextLabels._make(
            map(reading.scratch, TextLabels._fields, [most] * 4, (np.int64, float, float, float), strict=True)
        )
        bodies = reading.spans("bodies", most)
        height, filled, labelled = scan_lines(data, numbers, kinds, bodies, labels)
        labels.lines[:labelled] += count
        found = reading.bodies.number(data, bodies.first(filled))
        all_lines.append(TextLines(numbers[:filled] + reading.lines, kinds[:filled].copy(), found))
        all_labels.append(TextLabels._make(column[:labelled].copy() for column in labels))
        reading.lines, count = reading.lines + height, count + filled
        _check(reading, all_lines[-1], all_lines[-1].kinds == BROKEN)
    return (
        TextLines._make(map(np.concatenate, zip(*all_lines, strict=True))),
        TextLabels._make(map(np.concatenate, zip(*all_labels, strict=True))),
    )


def _check(reading: Reading, lines: TextLines, faults: Array, remedy: str = "") -> None:
    def problem(line: int) -> str:
        label, bar, _ = reading.text_at(int(lines.numbers[line])).partition("|")
        cause = {"slates": SLATES, "ca": CONTINUOUS}.get(label.partition(" ")[0])
        usual = (
            f"{LABEL_FORM}, then a space and |." if bar else "the line has no |. Complete it, or remove it."
        )
        return fault("label", label.strip() or None, remedy or cause or usual)

    reading.check(faults, lines.numbers, problem)


def _one_to_a_line(starts: Ints, labelled: Array) -> bool:
    """Without a shared line, cb_adf shows in its paragraphs, which have several lines and one label."""
    labels = np.add.reduceat(labelled, starts, dtype=np.int64)
    if not labels.any():
        return len(starts) in (1, len(labelled))
    return len(starts) == len(labelled) or bool(labels[labels > 1].sum() > np.count_nonzero(labels == 1))


def _numbered(reading: Reading, lines: TextLines, labels: TextLabels, own: Ints) -> Rows:
    actions, counts = labels.actions.astype(np.int64), np.bincount(labels.lines, minlength=len(own))
    faults = np.zeros(len(own), bool)
    faults[labels.lines[actions[:-1] == 0]] = True
    _check(
        reading, lines, faults, "actions count from 1. If this is cb_adf, put a blank line after each event."
    )
    # A line that lists more than its outcome lists the actions that were allowed.
    listing = counts > (own >= 0)
    listed = listing[labels.lines]
    pairs = np.sort(labels.lines[listed] << 32 | actions[:-1][listed])
    faults[:] = False
    faults[pairs[1:][pairs[1:] == pairs[:-1]] >> 32] = True
    _check(reading, lines, faults, "it lists an action twice. List each once.")
    menus = reading.runs.number_runs(pairs & (2**32 - 1), counts * listing)
    rows = Rows.of_lines(
        lines.numbers, lines.bodies, menus, actions[own], labels.costs[own], labels.probabilities[own]
    )
    if not reading.wants_labels or (own >= 0).all():
        return rows
    reading.skip(UNLABELLED, (own < 0) & reading.clean(lines.numbers, lines.numbers))
    return rows.only(own >= 0)


def _events(reading: Reading, lines: TextLines, labels: TextLabels, own: Ints, starts: Ints) -> Rows:
    heights, roles = np.diff(starts, append=len(own)), _ROLES[lines.kinds]
    events, is_action, is_slot = np.repeat(np.arange(len(starts)), heights), roles == _ACTION, roles == _SLOT
    misplaced = np.r_[False, (roles[1:] == _CONTEXT) | (roles[1:] < roles[:-1])]
    misplaced[starts] = False
    remedy = "an event has its shared line, its actions and then its slots. End each with a blank line."
    _check(reading, lines, misplaced, remedy)
    sizes, slots = (np.add.reduceat(marks, starts, dtype=np.int64) for marks in (is_action, is_slot))
    has_shared = roles[starts] == _CONTEXT
    first_actions = starts + has_shared
    reading.event_lines, lasts = lines.numbers[starts], lines.numbers[starts + heights - 1]

    if reading.wants_labels:
        at = np.flatnonzero(is_slot | (own >= 0))
        extra = np.zeros(len(own), bool)
        extra[at] = is_action[at] & ((slots[events[at]] > 0) | ~run_starts(events[at]))
        remedy = "its event has another label, and only the action shown has one. End each with a blank line."
        _check(reading, lines, extra, remedy)
    else:
        marks = is_slot.copy()
        marks[starts[slots == 0]] = True
        at = np.flatnonzero(marks)
    # A bad event is counted as that alone.
    clean = reading.clean(lines.numbers[starts], lasts)
    reading.skip(NO_ACTIONS, clean & (sizes == 0))
    usable = clean & (sizes > 0)
    at = at[usable[events[at]]]
    if reading.wants_labels:
        unlabelled = own[at] < 0
        cut = unlabelled | (sums_above(events[at], unlabelled) > 0) if slots.any() else unlabelled
        reading.skip(UNLABELLED_SLOTS, cut)
        usable[events[at]] = False
        reading.skip(UNLABELLED, usable)
        at = at[~cut]

    event, label, slot = events[at], own[at], is_slot[at]
    nothing = reading.bodies.number_runs(np.zeros(0), np.zeros(1, np.int64))
    places = at - first_actions[event]
    return Rows(
        lines=lines.numbers[at],
        firsts=lines.numbers[starts[event]],
        lasts=lasts[event],
        action_lines=lines.numbers[first_actions[event]],
        shared=np.where(has_shared, lines.bodies[starts], nothing)[event],
        menus=reading.runs.number_runs(lines.bodies[is_action], sizes)[event],
        # In cb_adf the label's place says what was shown, and its number says nothing.
        chosen=np.where(slot, labels.actions[label].astype(np.int64), places) * reading.wants_labels,
        costs=labels.costs[label],
        propensities=labels.probabilities[label],
        times=np.full(len(at), np.nan),
        positions=np.where(slot, places - sizes[event], 0),
        slots=np.where(slot, lines.bodies[at], -1),
        allowed=_allowed(reading, labels, is_slot, at),
    )


def _allowed(reading: Reading, labels: TextLabels, is_slot: Array, at: Ints) -> Ints:
    listed = np.flatnonzero(is_slot[labels.lines] & np.isnan(labels.costs[:-1]))
    if not len(listed):
        return np.full(len(at), -1)
    counts = np.bincount(labels.lines[listed], minlength=len(is_slot))
    return np.where(counts, reading.runs.number_runs(labels.actions[listed], counts), -1)[at]
