"""Lines of Vowpal Wabbit's text, and of Yahoo's, which writes its features in the same way.

A body is the part of a line that holds features. Lines are scanned first, and then each distinct body.
"""

import math
from typing import NamedTuple

from manyarm.logs.scanners.memory import find, peek, same
from manyarm.logs.scanners.tokens import (
    BAR,
    COLON,
    COMMA,
    DOT,
    EQUALS,
    MINUS,
    NEWLINE,
    NO_TEXT,
    PLUS,
    TAG,
    FoundFeatures,
    after_blanks,
    before_blanks,
    decimal,
    is_digit,
    keyword,
    note_feature,
    numbered,
    packed,
    spelled,
    word_end,
)
from manyarm.logs.scanners.words import Spans
from manyarm.numerics.arrays import Array, Floats, Ints
from manyarm.numerics.jit import loop, slow_step, step

PLAIN, SHARED, CCB_SHARED, CCB_ACTION, CCB_SLOT, BROKEN = range(6)

_CCB, _SHARED, _ACTION, _SLOT, _USER = map(keyword, ("ccb", "shared", "action", "slot", "user"))
_NOT_FINITE = tuple(map(keyword, ("nan", "NaN", "NAN", "inf", "Inf", "INF", "Infinity", "infinity")))
_QUOTE = ord("'")
_TAG = tuple(TAG.encode())


class TextLabels(NamedTuple):
    """`action[:cost[:probability]]`, with NaN for what is absent."""

    lines: Ints  # counting those that are not blank
    actions: Floats
    costs: Floats
    probabilities: Floats


class YahooVisits(NamedTuple):
    numbers: Ints
    times: Floats
    clicks: Floats
    places: Ints  # of the article shown, or -1
    sizes: Ints  # of the pool


@loop
def scan_lines(
    data: Array, numbers: Ints, kinds: Array, bodies: Spans, labels: TextLabels
) -> tuple[int, int, int]:
    """Returns the number of lines, of those that are not blank, and of labels."""
    number = count = labelled = at = 0
    while at < len(data):
        stop = find(data, at, len(data), NEWLINE)
        start, at, number = after_blanks(data, at, stop), stop + 1, number + 1
        if start == stop:
            continue
        kind, body = PLAIN, find(data, start, stop, BAR)
        end = word_end(data, start, body, BAR)
        if packed(data, start, end) == _SHARED:
            kind, start = SHARED, end
        elif packed(data, start, end) == _CCB:
            start = after_blanks(data, end, body)
            end = word_end(data, start, body, BAR)
            word, start = packed(data, start, end), end
            kind = CCB_SHARED if word == _SHARED else CCB_ACTION if word == _ACTION else BROKEN
            kind = CCB_SLOT if word == _SLOT else kind
        if body == stop:
            kind = BROKEN
        start = after_blanks(data, start, body)
        while start < body and kind != BROKEN:
            end = word_end(data, start, body, COMMA if kind == CCB_SLOT else BAR)
            labels.lines[labelled] = count
            is_label = _read_label(data, start, end, labels, labelled)
            if peek(data, start) == _QUOTE or end == body:
                # A label that touches the bar is a tag to Vowpal Wabbit, and surely not meant as one.
                if (is_label and not math.isnan(labels.costs[labelled])) or peek(data, start - 1) == COMMA:
                    kind = BROKEN
                body = start
            elif is_label and kind in (PLAIN, CCB_SLOT):
                labelled += 1
            else:
                kind = BROKEN
            start = after_blanks(data, end + 1, body)
        numbers[count], kinds[count] = number, kind
        bodies.starts[count], bodies.stops[count] = body, before_blanks(data, body, stop)
        count += 1
    return number, count, labelled


@step
def _read_label(data: Array, start: int, stop: int, labels: TextLabels, label: int) -> bool:
    first = find(data, start, stop, COLON)
    second = find(data, min(first + 1, stop), stop, COLON)
    action = labels.actions[label] = decimal(data, start, first)
    cost = labels.costs[label] = decimal(data, first + 1, second)
    probability = labels.probabilities[label] = decimal(data, second + 1, stop)
    unread = (first < stop and math.isnan(cost)) or (second < stop and math.isnan(probability))
    return 0 <= action < 2**31 and action == math.floor(action) and not unread


@loop
def scan_visits(data: Array, visits: YahooVisits, users: Spans, articles: Spans) -> tuple[int, int, int]:
    """Returns the number of lines, of those that are not blank, and of articles. A user may be absent."""
    number = count = offered = at = 0
    while at < len(data):
        stop = find(data, at, len(data), NEWLINE)
        start, at, number = after_blanks(data, at, stop), stop + 1, number + 1
        if start == stop:
            continue
        bar = find(data, start, stop, BAR)
        end = word_end(data, start, bar, BAR)
        visits.numbers[count], visits.times[count] = number, decimal(data, start, end)
        shown = after_blanks(data, end, bar)
        length = word_end(data, shown, bar, BAR) - shown
        start = after_blanks(data, shown + length, bar)
        visits.clicks[count] = decimal(data, start, before_blanks(data, start, bar))
        visits.places[count], users.starts[count], size = -1, -1, -1
        while bar < stop:
            end = find(data, bar + 1, stop, BAR)
            name_end, last = word_end(data, bar + 1, end, BAR), before_blanks(data, bar, end)
            if size >= 0:
                articles.starts[offered + size], articles.stops[offered + size] = bar, last
                if name_end - bar - 1 == length and same(data, bar + 1, data, shown, length):
                    visits.places[count] = size
            elif packed(data, bar + 1, name_end) == _USER:
                users.starts[count], users.stops[count] = bar, last
            bar, size = end, size + 1
        visits.sizes[count] = max(size, 0)
        offered, count = offered + max(size, 0), count + 1
    return number, count, offered


@loop
def scan_text_bodies(data: Array, starts: Ints, yahoo: bool, found: FoundFeatures, ends: Ints) -> None:
    """Yahoo writes an id where Vowpal Wabbit has a namespace. It becomes the tag."""
    for body in range(len(ends)):
        start, stop = starts[body], starts[body + 1] - 1
        bar = find(data, start, stop, BAR)
        if start < bar:
            start += peek(data, start) == _QUOTE
            _note_tag(start, before_blanks(data, start, bar), found)
        while bar < stop:
            end = find(data, bar + 1, stop, BAR)
            _scan_namespace(data, bar + 1, end, yahoo, found)
            bar = end
        ends[body] = found.counts[0]


@slow_step
def _note_tag(start: int, stop: int, found: FoundFeatures) -> None:
    for at in range(len(_TAG)):
        found.path[at] = _TAG[at]
    note_feature(found, len(_TAG), start, stop, 1.0)


@step
def _scan_namespace(data: Array, start: int, stop: int, yahoo: bool, found: FoundFeatures) -> None:
    colon, end = word_end(data, start, stop, COLON), word_end(data, start, stop, BAR)
    prefix, scale, unnamed = 0, 1.0, 0
    if yahoo:
        _note_tag(start, end, found)
    else:
        prefix = spelled(found.path, prefix, data, start, colon)
        if colon < end:
            scale = decimal(data, colon + 1, end)
        if math.isnan(scale):
            note_feature(found, prefix, colon + 1, end, scale)
            return
    start = after_blanks(data, end, stop)
    while start < stop:
        colon = word_end(data, start, stop, COLON)
        end = word_end(data, colon, stop, BAR)
        value = 1.0 if colon == end else decimal(data, colon + 1, end)
        name_end = word_end(data, start, colon, EQUALS)
        if name_end == start or name_end + 1 >= colon:
            name_end = colon
        text_start, text_end = name_end + 1, colon
        if math.isnan(value):
            if _is_text(data, colon + 1, end):
                value, text_end = 1.0, end
            else:
                text_start, text_end = start, end
        if start == colon:
            length = numbered(found.path, prefix, unnamed)
            unnamed += 1
        else:
            length = spelled(found.path, prefix, data, start, name_end)
        note_feature(found, length, text_start if text_start < text_end else NO_TEXT, text_end, value * scale)
        start = after_blanks(data, end, stop)


@step
def _is_text(data: Array, start: int, stop: int) -> bool:
    """Whether what follows a colon is a word, as in `city:Paris`, and not a number gone wrong."""
    if start == stop or is_digit(peek(data, start)) or peek(data, start) in (MINUS, PLUS, DOT, COMMA):
        return False
    return packed(data, start, stop) not in _NOT_FINITE
