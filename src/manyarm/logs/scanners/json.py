"""The features in Vowpal Wabbit's JSON. The bytes must have been found to be valid JSON.

Unlike a JSON library, this keeps a key that is given twice, as Vowpal Wabbit does, and makes no objects.
"""

import math
from typing import NamedTuple

from manyarm.logs.scanners.memory import WINDOW, at_most, copy_bytes, equal_to, lowest, peek
from manyarm.logs.scanners.tokens import (
    COLON,
    COMMA,
    NO_TEXT,
    SPACE,
    TAG,
    TOO_DEEP,
    UNREAD,
    FoundFeatures,
    after_blanks,
    decimal,
    keyword,
    note_feature,
    numbered,
    packed,
    spelled,
    word_end,
)
from manyarm.logs.scanners.words import Spans
from manyarm.numerics.arrays import Array, Ints
from manyarm.numerics.jit import loop, slow_step, step

_QUOTE, _ESCAPE, _OBJECT, _OBJECT_END, _LIST, _LIST_END, _UNDERSCORE, _TRUE, _FALSE, _NULL = b'"\\{}[]_tfn'
_MULTI, _SLOTS, _TEXT, _TAG = map(keyword, ("_multi", "_slots", "_text", TAG))
# Slates, and actions whose features are in another file.
_UNREAD = tuple(map(keyword, ("_slot_id", "__aid")))


class JsonParts(NamedTuple):
    """The bodies in each event's object."""

    shared: Spans  # of `contexts`
    contexts: Array  # the objects again, with only their own features
    action_counts: Ints
    slot_counts: Ints
    actions: Spans
    slots: Spans


@loop
def split_objects(data: Array, parts: JsonParts) -> tuple[int, int]:
    """`data` has an object for each event. Returns the number of actions and of slots."""
    at = actions = slots = size = 0
    contexts = parts.contexts
    for event in range(len(parts.action_counts)):
        parts.shared.starts[event], contexts[size], before = size, _OBJECT, (actions, slots)
        at, size = _next_token(data, _next_token(data, at) + 1), size + 1
        while peek(data, at) == _QUOTE:
            key_end = _string_end(data, at)
            key, value = packed(data, at + 1, key_end - 1), _next_token(data, key_end)
            if key == _MULTI and peek(data, value) == _LIST:
                end, actions = _split_list(data, value, parts.actions, actions)
            elif key == _SLOTS and peek(data, value) == _LIST:
                end, slots = _split_list(data, value, parts.slots, slots)
            else:
                end = _value_end(data, value)
                if peek(data, at + 1) != _UNDERSCORE or key == _TEXT:
                    copy_bytes(contexts, size, data, at, end - at)
                    size += end - at + 1
                    contexts[size - 1] = COMMA
            at = _next_token(data, end)
        contexts[size] = _OBJECT_END
        at, size = at + 1, size + 1
        parts.shared.stops[event] = size
        parts.action_counts[event], parts.slot_counts[event] = actions - before[0], slots - before[1]
    return actions, slots


@slow_step
def _split_list(data: Array, at: int, out: Spans, count: int) -> tuple[int, int]:
    at = _next_token(data, at + 1)
    while peek(data, at) != _LIST_END:
        out.starts[count], out.stops[count] = at, _value_end(data, at)
        at, count = _next_token(data, int(out.stops[count])), count + 1
    return at + 1, count


@loop
def scan_json_bodies(data: Array, starts: Ints, stack: Ints, found: FoundFeatures, ends: Ints) -> None:
    """`stack` has a row for each depth: the length of the name so far, and the place in a list or -1."""
    for body in range(len(ends)):
        at, depth = starts[body] + 1, 0
        stack[0, 0], stack[0, 1] = 0, -1
        if peek(data, at - 1) != _OBJECT:
            _note_fault(found, 0, UNREAD)
            depth = -1
        while depth >= 0:
            at = _next_token(data, at)
            if peek(data, at) == _OBJECT_END or peek(data, at) == _LIST_END:
                at, depth = at + 1, depth - 1
                continue
            length, place = stack[depth, 0], stack[depth, 1]
            if place < 0:
                start, key_end = at + 1, _string_end(data, at)
                key, at = packed(data, start, key_end - 1), _next_token(data, key_end)
                if key == _TEXT and peek(data, at) == _QUOTE:
                    at = _scan_words(data, at, length, found)
                    continue
                length = spelled(found.path, length, data, start, key_end - 1)
                if peek(data, start) == _UNDERSCORE and (key != _TAG or depth):
                    if key in _UNREAD:
                        _note_fault(found, length, UNREAD)
                    at = _value_end(data, at)
                    continue
            byte = peek(data, at)
            if _opens(byte) and depth + 1 < len(stack):
                # The objects in a list share its name, as they share a namespace in Vowpal Wabbit.
                if byte == _LIST and place >= 0:
                    length, stack[depth, 1] = numbered(found.path, length, place), place + 1
                at, depth = at + 1, depth + 1
                stack[depth, 0], stack[depth, 1] = length, 0 if byte == _LIST else -1
                continue
            end = _value_end(data, at)
            text, value = NO_TEXT, 1.0
            if _opens(byte):
                text, value = TOO_DEEP, math.nan
            elif byte == _QUOTE:
                text = at + 1
            else:
                if place >= 0:
                    length, stack[depth, 1] = numbered(found.path, length, place), place + 1
                if byte != _TRUE:
                    value = 0.0 if byte == _FALSE else decimal(data, at, end)
            if byte != _NULL:
                note_feature(found, length, text, end - 1, value)
            at = end
        ends[body] = found.counts[0]


@slow_step
def _note_fault(found: FoundFeatures, length: int, fault: int) -> None:
    note_feature(found, length, fault, 0, math.nan)


@slow_step
def _scan_words(data: Array, at: int, prefix: int, found: FoundFeatures) -> int:
    stop = _string_end(data, at) - 1
    start = after_blanks(data, at + 1, stop)
    while start < stop:
        end = word_end(data, start + 1, stop, SPACE)
        note_feature(found, spelled(found.path, prefix, data, start, end), NO_TEXT, 0, 1.0)
        start = after_blanks(data, end, stop)
    return stop + 1


@step
def _next_token(data: Array, at: int) -> int:
    while peek(data, at) <= SPACE or peek(data, at) == COMMA or peek(data, at) == COLON:
        at += 1
    return at


@step
def _string_end(data: Array, at: int) -> int:
    at += 1
    while True:
        marks = equal_to(data, at, _QUOTE) | equal_to(data, at, _ESCAPE)
        at += lowest(marks | 1 << WINDOW)
        if marks and peek(data, at) == _QUOTE:
            return at + 1
        at += 2 if marks else 0


@step
def _value_end(data: Array, at: int) -> int:
    byte = peek(data, at)
    if byte == _QUOTE:
        return _string_end(data, at)
    if _opens(byte):
        return _nest_end(data, at, byte)
    while True:
        marks = (
            _either(data, at, _LIST_END, _OBJECT_END) | equal_to(data, at, COMMA) | at_most(data, at, SPACE)
        )
        if marks:
            return at + lowest(marks)
        at += WINDOW


@slow_step
def _nest_end(data: Array, at: int, opening: int) -> int:
    """Counts brackets of one kind, a window at a time. Each closes with the byte two above it."""
    depth = in_string = 0
    while True:
        quotes, escapes = equal_to(data, at, _QUOTE), equal_to(data, at, _ESCAPE)
        # A window ends at an escape, so that the byte after it can be passed over.
        size = lowest(escapes | 1 << WINDOW)
        # A byte is in a string if an odd number of quotes come before it.
        quotes ^= in_string
        for shift in (1, 2, 4, 8, 16):
            quotes ^= quotes << shift & (1 << WINDOW) - 1
        marks = _either(data, at, opening, opening + 2) & ~quotes & (1 << size) - 1
        while marks:
            depth += opening + 1 - peek(data, at + lowest(marks))
            if not depth:
                return at + lowest(marks) + 1
            marks &= marks - 1
        in_string, at = quotes >> min(size, WINDOW - 1) & 1, at + size + (2 if escapes else 0)


@step
def _opens(byte: int) -> bool:
    return (byte == _OBJECT) | (byte == _LIST)


@step
def _either(data: Array, at: int, one: int, other: int) -> int:
    return equal_to(data, at, one) | equal_to(data, at, other)
