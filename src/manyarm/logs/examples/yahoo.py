"""The Yahoo front page logs, R6A and R6B: a time, the article shown, a click, the user, and then the pool."""

from functools import partial

import numpy as np

from manyarm.logs.examples.contexts import sparse_rows
from manyarm.logs.examples.entries import Entries
from manyarm.logs.examples.reading import Reading, Rows, fault
from manyarm.logs.limits import line_ends
from manyarm.logs.scanners.entries import NOT_ONE
from manyarm.logs.scanners.text import YahooVisits, scan_visits
from manyarm.logs.scanners.tokens import TAG
from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.sparse_rows import SparseRows

_R6A_WIDTH, _R6B_WIDTH = 6, 136
_FORM = "A line is: time, article, click, |user and its features, then | and each article on offer."


def read_yahoo(reading: Reading) -> Rows:
    """A click is given as a cost, of -1."""
    reading.numbered = False
    return Rows.joined([_visits(reading, block) for block in reading.blocks()])


def _visits(reading: Reading, block: bytes) -> Rows:
    most, data = line_ends(block) + 1, reading.as_bytes(block)
    numbers, places, sizes = np.empty((3, most), np.int64)
    room = YahooVisits(numbers, np.empty(most), np.empty(most), places, sizes)
    user_spans, articles = reading.spans("users", most), reading.spans("articles", len(block))
    height, count, offered = scan_visits(data, room, user_spans, articles)
    visits = YahooVisits._make(column[:count] for column in room)
    users = reading.bodies.number(data, user_spans.first(count))
    lines = visits.numbers + reading.lines
    reading.lines += height

    def problem(column: str, field: int, remedy: str, visit: int) -> str:
        fields = reading.text_at(int(lines[visit])).split()
        return fault(column, fields[field] if field < len(fields) else None, f"{remedy} {_FORM}")

    for faults, column, field, remedy in (
        (~np.isfinite(visits.times), "time", 0, "write seconds since 1970."),
        (users < 0, "user", 3, "the line lacks its user."),
        ((visits.clicks != 0) & (visits.clicks != 1), "click", 2, "write 0 or 1."),
        (visits.places < 0, "article", 1, "it is not in the line's pool."),
    ):
        reading.check(faults, lines, partial(problem, column, field, remedy))
    menus = reading.runs.number_runs(reading.bodies.number(data, articles.first(offered)), visits.sizes)
    chances = 1 / np.maximum(visits.sizes, 1)
    rows = Rows.of_lines(lines, users, menus, visits.places, -visits.clicks, chances)
    return rows._replace(times=visits.times)


def strays(bodies: Entries) -> Ints:
    """The entries that are neither an id nor a numbered feature with a number."""
    tags = bodies.named([TAG])[bodies.keys]
    nameless = bodies.texts == (bodies.words.index("") if "" in bodies.words else len(bodies.words))
    return np.flatnonzero(np.where(tags, nameless, (_columns(bodies)[bodies.keys] < 0) | (bodies.texts >= 0)))


def stray_problem(bodies: Entries, entry: int) -> str:
    name, text = bodies.names[bodies.keys[entry]], bodies.texts[entry]
    if name == TAG:
        return fault("article", None, f"a | has no id after it. {_FORM}")
    remedy = f"a feature is a number from 1 to {_R6B_WIDTH}, alone or with a value, as in 2:0.5."
    return fault("feature", name if text < 0 else bodies.words[text], remedy)


def yahoo_contexts(entries: Entries, rows: Ints) -> Floats | SparseRows:
    """An array for R6A's six numbers, and sparse rows for R6B's flags."""
    columns = _columns(entries)
    if columns[entries.counts > 0].max(initial=0) < _R6A_WIDTH and entries.having(NOT_ONE).any():
        return sparse_rows(entries, columns, _R6A_WIDTH, rows).toarray()
    return sparse_rows(entries, columns, _R6B_WIDTH, rows)


def _columns(entries: Entries) -> Ints:
    """Feature i is column i - 1, and any other key is -1."""
    known = {str(column + 1): column for column in range(_R6B_WIDTH)}
    return np.array([known.get(name, -1) for name in entries.names], np.int64)
