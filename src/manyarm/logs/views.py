"""Features from a table of organic views: how often the user had viewed each item before each decision."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from manyarm.arms import ArmId, id_texts, ids_from_text, sorted_ids
from manyarm.errors import InputError, shown, unknown_name
from manyarm.logs.roles import usual_columns
from manyarm.logs.sources import load
from manyarm.logs.table import Table, plain
from manyarm.logs.times import only_dates, seconds
from manyarm.logs.values import check_zeros, ids
from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.running_counts import running_counts
from manyarm.numerics.sparse_rows import SparseRows

# A column's name in both tables, or its name in each.
type Name = str | Sequence[str] | None

_USUAL = {
    "user": "user user_id uid visitor visitor_id customer customer_id",
    "item": "item item_id product product_id article article_id sku",
}
_DAY = 86_400e6


@dataclass(frozen=True, eq=False)
class ViewCounts:
    contexts: SparseRows  # a row for each decision, in the table's order
    items: tuple[ArmId, ...]  # the item of each column
    notes: tuple[str, ...]  # what was assumed or left out


class ViewCounter:
    """The columns of `view_counts`, for a live user. Give it the `items` that the model was trained with."""

    def __init__(self, items: Iterable[ArmId]) -> None:
        self.items = _listed("items", items)
        try:
            self._columns = {text: column for column, text in enumerate(id_texts(self.items))}
        except InputError as error:
            raise InputError(f"items must be distinct ids, as a pool's are. {error}") from None

    def context(self, viewed: Iterable[ArmId]) -> Floats:
        """The counts of these views, which have an id each. Items with no column are left out."""
        counts = np.zeros(len(self.items))
        for item in _listed("viewed", viewed):
            if isinstance(item, bool) or not isinstance(item, str | int | np.integer):
                raise InputError(f"viewed has {shown(item)}: ids are str or int.")
            if (column := self._columns.get(str(item))) is not None:
                counts[column] += 1
        return counts


class _Events(NamedTuple):
    table: Table
    user_column: str
    time_column: str
    users: pl.Series
    times: Floats  # whole microseconds, so that one moment is one number in any unit

    @classmethod
    def of(cls, table: Table, user: str | None, time: str | None) -> _Events:
        user, time = _column(table, "user", user), _column(table, "time", time)
        times = np.rint(seconds(table, time, "Rewrite it, or remove the row.") * 1e6)
        return cls(table, user, time, ids(table, user, "a user"), times)


def view_counts(
    views: Any,
    decisions: Any,
    *,
    user: Name = None,
    time: Name = None,
    item: str | None = None,
    items: Iterable[ArmId] | None = None,
) -> ViewCounts:
    """For each row of `decisions`, its user's count of views of each item, from strictly earlier times.

    Each table is a path, a glob or a frame, in any order. `user`, `time` and `item` name columns, and usual
    names are found unasked. Where the tables differ, give a pair: the name in `views`, then in `decisions`.
    `items` fixes the columns. The default is every item in `views`, in sorted order.
    """
    users, times = _pair("user", user), _pair("time", time)
    known = None if items is None else ViewCounter(items).items
    table = load(views, frame_name="The frame of views", may_be_empty=known is not None)
    asked = _Events.of(load(decisions, frame_name="The frame of decisions"), users[1], times[1])
    if known is not None and not table.height:
        nothing = np.zeros(0, np.int64)
        contexts = running_counts(nothing, nothing, nothing, (asked.table.height, len(known)))
        return ViewCounts(contexts, known, (f"{table.source} has no rows, so every count is 0.",))
    seen = _Events.of(table, users[0], times[0])
    _check_clocks(seen, asked)
    for one, other in ((seen, asked), (asked, seen)):
        check_zeros(one.table, one.user_column, other.users, other.table.source)

    order, columns = _item_columns(table, _column(table, "item", item), known)
    distinct = asked.users.unique(maintain_order=True)
    viewers, deciders = _places(seen.users, distinct), _places(asked.users, distinct)
    kept = (viewers >= 0) & (columns >= 0)
    contexts = _as_of(viewers[kept], seen.times[kept], columns[kept], deciders, asked.times, len(order))

    if known is None and not len(contexts.values):
        cause = "is earlier than a decision for its user" if kept.any() else "has a user with a decision"
        raise InputError(
            f"No view {cause}: check that ids and times match. The first view is of user "
            f"{_example(seen)}, and the first decision of user {_example(asked)}."
        )
    notes = [f"In the views: {note}" for note in table.notes]
    notes += [f"In the decisions: {note}" for note in asked.table.notes]
    if bare := int((np.diff(contexts.starts) == 0).sum()):
        notes.append(f"No earlier view for {bare:,} of the {len(contexts):,} decisions.")
    return ViewCounts(contexts, order, tuple(dict.fromkeys(notes)))


def _as_of(
    viewers: Ints, view_times: Floats, columns: Ints, deciders: Ints, times: Floats, width: int
) -> SparseRows:
    rows = len(deciders)
    # The sort is stable and decisions come first, so one precedes the views that tie with it.
    order = np.lexsort((np.r_[times, view_times], np.r_[deciders, viewers]))
    spots = np.flatnonzero(order >= rows)
    views = order[spots] - rows
    stops = np.cumsum(np.bincount(deciders))[viewers[views]]
    firsts = spots - np.arange(len(spots))
    return running_counts(columns[views], firsts, stops, (rows, width), order[order < rows])


def _item_columns(table: Table, name: str, known: tuple[ArmId, ...] | None) -> tuple[tuple[ArmId, ...], Ints]:
    """The item of each column, and the column of each view or -1."""
    viewed = ids(table, name, "an item")
    order = known or tuple(sorted_ids(ids_from_text(viewed.unique().to_list())))
    texts = pl.Series(list(map(str, order)))
    check_zeros(table, name, texts, "items")
    columns = _places(viewed, texts)
    if len(strays := viewed.filter(columns < 0)):
        table.notes.append(
            f"Left out {len(strays):,} whose item is not in items, such as {shown(strays[0])}."
        )
    return order, columns


def _places(text: pl.Series, distinct: pl.Series) -> Ints:
    places = text.replace_strict(distinct, np.arange(len(distinct)), default=-1, return_dtype=pl.Int64)
    return places.to_numpy()


def _column(table: Table, role: str, name: str | None) -> str:
    if name is not None:
        found = table.matches(name) if isinstance(name, str) else []
        if not found:
            raise InputError(f"{table.source}, {role}=: {unknown_name('column', name, table.columns)}")
    elif role == "time":
        found = usual_columns(table, role)
    else:
        found = [it for it in table.columns if plain(it) in map(plain, _USUAL[role].split())]
    if len(found) != 1:
        raise InputError(
            f"{table.source} has no one column that is clearly the {role}: "
            f"name one of {shown(found or list(table.columns))} with {role}=."
        )
    if plain(found[0]) != role and name is None:
        table.notes.append(f"Took column {shown(found[0])} as the {role}.")
    return found[0]


def _check_clocks(seen: _Events, asked: _Events) -> None:
    for low, high in ((seen, asked), (asked, seen)):
        if high.times.min() > max(1e14, 10 * low.times.max()):
            remedy = f"{high.table.source} has dates or epoch times. Give both tables one clock."
            raise low.table.refusal(0, low.time_column, remedy)
    if only_dates(seen.table.columns[seen.time_column], seen.times / 1e6) and (asked.times % _DAY).any():
        remedy = (
            "a date does not say whether the view came before that day's decisions. "
            "Give the views times of day, or the decisions only dates."
        )
        raise seen.table.refusal(0, seen.time_column, remedy)


def _example(events: _Events) -> str:
    return f"{shown(events.users[0])} at {events.table.columns[events.time_column][0]}"


def _pair(field: str, name: Name) -> Sequence[str | None]:
    if name is None or isinstance(name, str):
        return name, name
    if not isinstance(name, Sequence) or len(name) != 2:
        raise InputError(f"{field} is {shown(name)}: give a column's name, or a pair for the two tables.")
    return name


def _listed(field: str, values: Iterable[ArmId]) -> tuple[ArmId, ...]:
    if isinstance(values, str | bytes | set | frozenset | dict) or not isinstance(values, Iterable):
        raise InputError(f"{field} is {shown(values)}: give a list of ids.")
    return tuple(values.tolist() if isinstance(values, np.ndarray) else values)
