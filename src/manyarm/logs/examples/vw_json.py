"""Vowpal Wabbit's JSON, and DSJSON, which wraps it in the record of a decision.

msgspec checks each line and reads its labels. The features are left to a compiled scanner.
"""

import io
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Annotated

import msgspec
import numpy as np

from manyarm.errors import InputError
from manyarm.logs.examples.reading import (
    NO_ACTIONS,
    SKIP_LEARN,
    UNLABELLED,
    UNLABELLED_SLOTS,
    Reading,
    Rows,
    fault,
)
from manyarm.logs.examples.vw_text import CONTINUOUS, LABEL_FORM
from manyarm.logs.limits import DEEPEST
from manyarm.logs.scanners.json import JsonParts, split_objects
from manyarm.logs.wording import option
from manyarm.numerics.arrays import Ints

DROP, ORIGINAL_COST = "pdrop", "_original_label_cost"

type _Index = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]
# The action or its place, the cost and the probability.
type _Outcome = tuple[int, float, float]
_UNKNOWN: _Outcome = (0, 0.0, 1.0)
_ABSENT = msgspec.Raw(b"")


class _Label(msgspec.Struct, rename="pascal", gc=False):
    action: _Index | None = None
    cost: float | None = None
    probability: float | None = None


class _Labelled(msgspec.Struct, gc=False):
    label: str | _Label | None = msgspec.field(default=None, name="_label")
    action: _Index | None = msgspec.field(default=None, name="_label_Action")
    lower_action: _Index | None = msgspec.field(default=None, name="_label_action")
    cost: float | None = msgspec.field(default=None, name="_label_cost")
    upper_cost: float | None = msgspec.field(default=None, name="_label_Cost")
    probability: float | None = msgspec.field(default=None, name="_label_probability")
    upper_probability: float | None = msgspec.field(default=None, name="_label_Probability")
    original_cost: float | None = msgspec.field(default=None, name=ORIGINAL_COST)


class _Slot(_Labelled, gc=False):
    actions: list[_Index] | _Index | None = msgspec.field(default=None, name="_a")
    chances: list[float] | float | None = msgspec.field(default=None, name="_p")
    allowed: list[_Index] | None = msgspec.field(default=None, name="_inc")


class _Event(_Labelled, gc=False):
    index: _Index | None = msgspec.field(default=None, name="_labelIndex")
    skip: bool = msgspec.field(default=False, name="_skipLearn")
    continuous: msgspec.Raw = msgspec.field(default=_ABSENT, name="_label_ca")


class _Example(_Event, gc=False):
    multi: list[_Labelled] | None = msgspec.field(default=None, name="_multi")
    slots: list[_Slot] | None = msgspec.field(default=None, name="_slots")


class _Record(_Event, gc=False):
    context: msgspec.Raw = msgspec.field(default=_ABSENT, name="c")
    outcomes: list[_Slot] | None = msgspec.field(default=None, name="_outcomes")
    time: datetime | None = msgspec.field(default=None, name="Timestamp")
    drop: float = msgspec.field(default=0.0, name=DROP)


class _Slots(msgspec.Struct, gc=False):
    slots: list[_Slot] = msgspec.field(default=[], name="_slots")


class _Keys(msgspec.Struct):
    c: msgspec.Raw = _ABSENT
    multi: msgspec.Raw = msgspec.field(default=_ABSENT, name="_multi")


# Not strict, since a trip through a data frame turns 4 into 4.0.
_EXAMPLE = msgspec.json.Decoder(_Example, strict=False)
_RECORD = msgspec.json.Decoder(_Record, strict=False)
_SLOTS = msgspec.json.Decoder(_Slots, strict=False)


class _FaultError(Exception):
    def __init__(self, column: str, value: object, remedy: str) -> None:
        super().__init__(fault(column, value, remedy))


class _UnevenError(_FaultError):
    """No fault of one line, so skipping the line is no remedy."""


class JsonReader:
    """`ignored` may name the fields whose checks the user has waived."""

    def __init__(self, reading: Reading, ignored: Sequence[str]) -> None:
        self._reading, self._ignored = reading, ignored
        self._wrapped: bool | None = None
        self._drop: float | None = None

    def read(self) -> Rows:
        rows = Rows.joined([self._block(block) for block in self._reading.blocks()])
        if self._drop:
            self._reading.notes.append(f"The logger dropped {self._drop:.0%} of events at random ({DROP}).")
        return rows

    def _block(self, block: bytes) -> Rows:
        reading, texts = self._reading, io.BytesIO(block).readlines()
        if self._wrapped is None:
            self._wrapped = _is_dsjson(texts)
        objects: list[bytes | msgspec.Raw] = []
        # For each row: its event, line, time, position, run of allowed places, and outcome.
        cells: list[float] = []
        for line, text in enumerate(texts, reading.lines + 1):
            if not text.isspace():
                try:
                    self._add(text, line, objects, cells)
                except _UnevenError as error:
                    raise InputError(f"{reading.place(line)}, {error}") from None
                except (_FaultError, msgspec.DecodeError, RecursionError) as error:
                    reading.reject(np.array([line]), partial(_described, error, text.rstrip()))
        reading.lines += len(texts)

        table = np.array(cells, np.float64).reshape(-1, 8).T
        event, lines, positions, allowed, chosen = table[[0, 1, 3, 4, 5]].astype(np.int64)
        shared, menus, sizes, slot_bodies, slot_counts = _split(reading, objects)
        rows = Rows.of_lines(lines, shared[event], menus[event], chosen, table[6].copy(), table[7].copy())
        slots, described = np.full(len(event), -1), positions < slot_counts[event]
        slots[described] = slot_bodies[((np.cumsum(slot_counts) - slot_counts)[event] + positions)[described]]
        rows = rows._replace(times=table[2].copy(), positions=positions, slots=slots, allowed=allowed)
        if reading.numbered or sizes.all():
            return rows
        reading.skip(NO_ACTIONS, sizes == 0)
        return rows.only(sizes[event] > 0)

    def _add(self, text: bytes, line: int, objects: list[bytes | msgspec.Raw], cells: list[float]) -> None:
        reading, time = self._reading, math.nan
        event: _Record | _Example = _RECORD.decode(text) if self._wrapped else _EXAMPLE.decode(text)
        if event.continuous:
            raise _FaultError("_label_ca", bytes(event.continuous).decode(), CONTINUOUS)
        if event.skip and reading.wants_labels:
            reading.skipped[SKIP_LEARN] += 1
            return
        features: bytes | msgspec.Raw
        if type(event) is _Record:
            features, slots, numbered = event.context, event.outcomes, False
            if not features:
                if event.outcomes or self._outcome(event):
                    raise _FaultError("c", None, "earlier lines are DSJSON, which has its features there.")
                reading.skipped[NO_ACTIONS] += 1
                return
            if memoryview(features)[0] != ord("{"):
                raise _FaultError("c", msgspec.json.decode(features), "give the features as an object.")
            if event.drop != self._drop:
                self._check_drop(event.drop)
            if (moment := event.time) is not None:
                time = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
            if slots or not reading.wants_labels:
                slots = _with_allowed(slots or [], features)
        else:
            assert type(event) is _Example
            features, slots, numbered = text, event.slots, event.multi is None
        if reading.numbered is None:
            reading.numbered = numbered
        elif reading.numbered != numbered:
            raise _FaultError("_multi", None if numbered else "[...]", "give it on every line, or on none.")

        if slots:
            rows = list(self._slot_rows(slots))
            for row in rows:
                cells += (len(objects), line, time, *row)
            if rows:
                objects.append(features)
        elif (outcome := self._decision(event) if reading.wants_labels else _UNKNOWN) is None:
            reading.skipped[UNLABELLED] += 1
        else:
            cells += (len(objects), line, time, 0, -1, *outcome)
            objects.append(features)

    def _decision(self, event: _Record | _Example) -> _Outcome | None:
        outcome = self._outcome(event)
        if type(event) is _Example and event.multi:
            inner = [(place, own) for place, it in enumerate(event.multi) if (own := self._outcome(it))]
            if len(inner) + (outcome is not None) > 1:
                raise _FaultError(
                    "_multi", "[...]", "only the action that was shown has a label. Remove the rest."
                )
            for place, (_, cost, probability) in inner:
                return place, cost, probability
        if outcome is None:
            return None
        action, cost, probability = outcome
        if self._reading.numbered:
            if action < 1:
                raise _FaultError("_label_Action", None if action else 0, "give the action shown, from 1.")
            return outcome
        if event.index is None:
            if action < 1 or not self._wrapped:
                raise _FaultError(
                    "_labelIndex", None, "give the place in _multi of the action shown, from 0."
                )
            return action - 1, cost, probability
        if self._wrapped and action >= 0 and action != event.index + 1:
            remedy = f"_labelIndex is {event.index}, and this must be one more. Correct whichever is wrong."
            raise _FaultError("_label_Action", action, remedy)
        return event.index, cost, probability

    def _outcome(self, own: _Labelled) -> _Outcome | None:
        """Its action is -1 if the label names none."""
        action = own.lower_action if own.action is None else own.action
        cost = own.upper_cost if own.cost is None else own.cost
        probability = own.upper_probability if own.probability is None else own.probability
        if own.label is not None:
            label = own.label if isinstance(own.label, _Label) else _text_label(own.label)
            action, cost, probability = label.action, label.cost, label.probability
        if cost is None:
            if probability is None:
                return None
            raise _FaultError("_label_cost", None, "give the cost, which is 0 if nothing came.")
        if probability is None:
            raise _FaultError("_label_probability", None, "give the probability of the action shown.")
        if own.original_cost is not None and own.original_cost != cost and ORIGINAL_COST not in self._ignored:
            raise _FaultError(
                ORIGINAL_COST,
                own.original_cost,
                f"_label_cost is {cost:g}. They differ in apprentice mode, whose labels only say whether the "
                "baseline was matched, and cannot judge a policy. Remove those events, or if the labels are "
                f"real costs, say so with {option('ignore', ORIGINAL_COST)}.",
            )
        return -1 if action is None else action, cost, probability

    def _slot_rows(self, slots: list[_Slot]) -> Iterator[tuple[float, ...]]:
        reading = self._reading
        for position, slot in enumerate(slots):
            outcome: _Outcome | None = _UNKNOWN
            if reading.wants_labels:
                if slot.cost is not None or slot.upper_cost is not None:
                    slot.action, slot.probability = _head("_a", slot.actions), _head("_p", slot.chances)
                outcome = self._outcome(slot)
            if outcome is None:
                reading.skipped[UNLABELLED_SLOTS] += len(slots) - position
                return
            allowed = -1
            if slot.allowed:
                (allowed,) = reading.runs.number_runs(np.array(slot.allowed), np.array([len(slot.allowed)]))
            yield position, allowed, *outcome

    def _check_drop(self, drop: float) -> None:
        if DROP in self._ignored or not self._reading.wants_labels:
            return
        if not 0 <= drop < 1:
            raise _FaultError(DROP, drop, "an event that was kept had a chance of being dropped in [0, 1).")
        if self._drop is not None:
            raise _UnevenError(
                DROP,
                drop,
                f"earlier events have {self._drop:g}, so they would need unequal weights, which a log "
                "lacks. Thin all events to one rate, or if dropping had nothing to do with actions or costs, "
                f"say so with {option('ignore', DROP)}.",
            )
        self._drop = drop


def _head[Number: (int, float)](column: str, values: list[Number] | Number | None) -> Number:
    if values is None or values == []:
        raise _FaultError(
            column, None, "a slot with a cost has _a and _p, which start with the action shown."
        )
    return values[0] if isinstance(values, list) else values


def _with_allowed(outcomes: list[_Slot], context: msgspec.Raw) -> list[_Slot]:
    """DSJSON has the slots in the context, and their labels apart."""
    slots = _SLOTS.decode(context).slots
    if outcomes and len(outcomes) != len(slots):
        raise _FaultError(
            "_outcomes",
            "[...]",
            f"it has {len(outcomes)} entries, and _slots has {len(slots)}. Give each slot one.",
        )
    for outcome, slot in zip(outcomes, slots, strict=False):
        outcome.allowed = slot.allowed or outcome.allowed
    return outcomes or slots


def _text_label(text: str) -> _Label:
    try:
        action, cost, probability = text.split(":")
        return msgspec.convert(
            {"Action": int(action), "Cost": float(cost), "Probability": float(probability)}, _Label
        )
    except ValueError:
        raise _FaultError("_label", text, f"{LABEL_FORM}.") from None


def _is_dsjson(texts: list[bytes]) -> bool:
    """The first line with actions tells. Without one, a line with an event's id does."""
    for text in texts:
        if b'"_multi"' in text:
            with suppress(msgspec.DecodeError, RecursionError):
                keys = msgspec.json.decode(text, type=_Keys)
                return bool(keys.c) and not keys.multi
    return any(b'"EventId"' in text or b'"_label_ca"' in text for text in texts)


def _split(reading: Reading, objects: list[bytes | msgspec.Raw]) -> tuple[Ints, Ints, Ints, Ints, Ints]:
    """Each event's context, its menu and the menu's size. Then the slots' bodies, and each event's count."""
    data, number = reading.as_bytes(b"".join(objects)), reading.bodies.number
    parts = JsonParts(
        reading.spans("shared", len(objects)),
        reading.room("contexts", len(data) + len(objects)),
        *np.empty((2, len(objects)), np.int64),
        *(reading.spans(name, len(data) // 2 + 1) for name in ("actions", "slots")),
    )
    actions, slots = split_objects(data, parts)
    menus = reading.runs.number_runs(number(data, parts.actions.first(actions)), parts.action_counts)
    shared, slot_bodies = number(parts.contexts, parts.shared), number(data, parts.slots.first(slots))
    return shared, menus, parts.action_counts, slot_bodies, parts.slot_counts


def _described(error: Exception, text: bytes) -> str:
    if isinstance(error, _FaultError):
        return str(error)
    if isinstance(error, RecursionError):
        return f"a value is nested more than {DEEPEST} deep, which is the limit: flatten it."
    if field := re.fullmatch(r"(.*) - at `\$\.(.*)`", str(error)):
        return f"column {field[2]!r} is of the wrong form ({field[1]}): correct it, or remove the line."
    cause, _, byte = str(error).removeprefix("JSON is malformed: ").removesuffix(")").partition(" (byte ")
    at = int(byte) if byte else 0 if isinstance(error, msgspec.ValidationError) else len(text)
    column = len(text[:at].decode(errors="ignore")) + 1
    return f"column {column} is not JSON ({cause}): write one whole object on each line."
