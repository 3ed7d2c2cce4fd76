"""What the scanners share: blanks, numbers, keywords, dotted names, and the features that they find."""

import math
from typing import NamedTuple

import numpy as np

from manyarm.logs.scanners.memory import WINDOW, at_most, copy_bytes, equal_to, first_bytes, lowest, peek
from manyarm.logs.scanners.words import Spans
from manyarm.numerics.arrays import Array, Floats, Ints
from manyarm.numerics.jit import slow_step, step

NEWLINE, SPACE, BAR, COLON, COMMA, DOT, EQUALS, MINUS, PLUS, ZERO = b"\n |:,.=-+0"
LONGEST_NAME = 1_000
# In place of a feature's text. The last three stand beside NaN.
NO_TEXT, TOO_LONG, TOO_DEEP, UNREAD = -1, -2, -3, -4
TAG = "_tag"

_POWERS = np.array([float(f"1e{power}") for power in range(309)])
_EXPONENT, _LOWER_CASE = ord("e"), 32


class FoundFeatures(NamedTuple):
    """A value that cannot be read is NaN, and its text is what stood there."""

    path: Array  # the name being spelled
    spelling: Array  # the names, one after another, as far as they fit
    counts: Ints  # of features, and of their names' bytes
    name_ends: Ints
    texts: Spans
    values: Floats


def keyword(text: str) -> int:
    """What `packed` gives for this text."""
    return int.from_bytes(text.encode()[:7], "little") << 4 | len(text)


@step
def packed(data: Array, start: int, stop: int) -> int:
    """A word's first seven bytes and its length, as one number."""
    return first_bytes(data, start, min(stop - start, 7)) << 4 | min(stop - start, 15)


@step
def after_blanks(data: Array, start: int, stop: int) -> int:
    while start < stop and peek(data, start) <= SPACE:
        start += 1
    return start


@step
def before_blanks(data: Array, start: int, stop: int) -> int:
    while start < stop and peek(data, stop - 1) <= SPACE:
        stop -= 1
    return stop


@step
def word_end(data: Array, start: int, stop: int, mark: int) -> int:
    """The first blank or `mark`, or else `stop`."""
    while start < stop:
        ends = at_most(data, start, SPACE) | equal_to(data, start, mark)
        if ends:
            return min(start + lowest(ends), stop)
        start += WINDOW
    return stop


@step
def is_digit(byte: int) -> bool:
    return ZERO <= byte <= ZERO + 9


@slow_step
def decimal(data: Array, at: int, stop: int) -> float:
    """NaN unless the bytes are one number. Exact up to 15 digits, and else to the last bit or two."""
    negative = at < stop and peek(data, at) == MINUS
    if negative or (at < stop and peek(data, at) == PLUS):
        at += 1
    whole, digits, power, pointed = 0, 0, 0, False
    while at < stop:
        if is_digit(peek(data, at)):
            digits += 1
            if whole < 10**17:
                whole = whole * 10 + peek(data, at) - ZERO
                power -= pointed
            else:
                power += not pointed
        elif peek(data, at) == DOT and not pointed:
            pointed = True
        else:
            break
        at += 1
    if at + 1 < stop and peek(data, at) | _LOWER_CASE == _EXPONENT:
        sign, size = -1 if peek(data, at + 1) == MINUS else 1, 0
        at += 2 if at + 2 < stop and (sign < 0 or peek(data, at + 1) == PLUS) else 1
        while at < stop and is_digit(peek(data, at)):
            size = min(size * 10 + peek(data, at) - ZERO, 9_999)
            at += 1
        power += sign * size
    if at < stop or not digits:
        return math.nan
    value = float(whole) * float(_POWERS[min(power, 280)]) if power > 0 else whole / _POWERS[min(-power, 308)]
    return float(-value if negative else value)


@step
def spelled(path: Array, length: int, data: Array, start: int, stop: int) -> int:
    """Add a part to a dotted name, and return its new length, which may be past the limit."""
    if length + stop - start >= LONGEST_NAME:
        return LONGEST_NAME + 1
    if length:
        path[length] = DOT
        length += 1
    copy_bytes(path, length, data, start, stop - start)
    return length + stop - start


@slow_step
def numbered(path: Array, length: int, place: int) -> int:
    """`spelled`, for a place in a list."""
    start = len(path)
    while place or start == len(path):
        start -= 1
        path[start] = ZERO + place % 10
        place //= 10
    return spelled(path, length, path, start, len(path))


@step
def note_feature(found: FoundFeatures, length: int, text: int, text_end: int, value: float) -> None:
    if length > LONGEST_NAME:
        length, text, value = 0, TOO_LONG, math.nan
    entry, size = found.counts[0], found.counts[1]
    if size + length <= len(found.spelling):
        copy_bytes(found.spelling, size, found.path, 0, length)
    found.texts.starts[entry], found.texts.stops[entry], found.values[entry] = text, text_end, value
    found.counts[0], found.counts[1], found.name_ends[entry] = entry + 1, size + length, size + length
