"""Wide sparse contexts, of which a model reads only some columns."""

import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from manyarm.contexts import flattened
from manyarm.errors import InputError
from manyarm.features.plain import Features, Table, check_width, is_vector
from manyarm.numerics.arrays import Floats, floats
from manyarm.numerics.sparse_rows import SparseRows, dense_row

LIST_PLACE = re.compile(r"\.[0-9]+$")
_TEXT = "_text"


class Selection(msgspec.Struct, frozen=True):
    """Some of so many columns. They have `names` if they are the hashes of a log's features."""

    width: int
    columns: list[int] = []
    names: list[str] | None = None


def hashed_row(field: str, context: Any, width: int) -> Iterator[tuple[int, str, float]]:
    """The column, name and value of each feature, as the reader of Vowpal Wabbit's JSON gives them."""
    flattened(field, context)
    for name, value in _named("", context):
        yield zlib.crc32(name.encode()) % width, name, value


def _named(name: str, value: Any) -> Iterator[tuple[str, float]]:
    start = f"{name}." * bool(name)
    if isinstance(value, Mapping):
        for key, inner in zip(map(str, value), value.values(), strict=True):
            space, dot, last = key.rpartition(".")
            if last == _TEXT and isinstance(inner, str):
                yield from ((f"{start}{space}{dot}{word}", 1.0) for word in inner.split())
            elif not key.startswith("_"):
                yield from _named(start + key, inner)
    elif isinstance(value, list | tuple | np.ndarray):
        for place, inner in enumerate(value):
            yield from _named(name if isinstance(inner, str | Mapping) else f"{start}{place}", inner)
    elif isinstance(value, str):
        yield f"{name}={value}", 1.0
    elif value is not None:
        yield name, float(value)


def frame_rows(frame: Any) -> list[dict[str, Any]]:
    """A frame spreads a list of text over numbered columns. Each row gets it back as a list."""
    rows: list[dict[str, Any]] = []
    for row in frame.iter_rows(named=True):
        own, lists = {}, defaultdict(list)
        for name, value in row.items():
            if isinstance(value, str) and LIST_PLACE.search(name):
                lists[LIST_PLACE.sub("", name)].append(value)
            elif value is not None:
                own[name] = value
        rows.append(own | lists)
    return rows


class Narrowed(Features):
    """Takes wide arrays and sparse rows. If their columns are hashes, it takes named values too."""

    def __init__(self, field: str, selection: Selection) -> None:
        super().__init__(field)
        self.selection, self.width = selection, len(selection.columns)
        self.crossed = tuple(range(self.width))
        self._places = dict(zip(selection.columns, self.crossed, strict=True))
        self._columns = np.array(selection.columns, np.int64)

    def vector(self, value: Any) -> Floats:
        width, names = self.selection.width, self.selection.names
        if not is_vector(value) and names is not None:
            x = np.zeros(self.width)
            for column, name, entry in hashed_row(self.field, value, width):
                # A number that the log did not use may share a column by chance, and be of any size.
                if (place := self._places.get(column)) is not None and (entry == 1.0 or name == names[place]):
                    x[place] += entry
            return x
        if not is_vector(value) and (value is None or (value := dense_row(value, width)) is None):
            raise InputError(f"{self.field} is no array, but this bandit takes arrays of {width} numbers.")
        return self.raw(floats(self.field, value, 1)[None], 1)[0]  # type: ignore[no-any-return]

    def raw(self, table: Table, rows: int) -> Floats:
        if isinstance(table, SparseRows):
            return self.narrowed(table).toarray()
        if isinstance(table, np.ndarray):
            check_width(self.field, table.shape[1], self.selection.width)
            return table.take(self._columns, axis=1)
        if not isinstance(table, Sequence):
            table = [None] * rows if table is None else frame_rows(table)
        return super().raw(table, rows)

    def narrowed(self, table: SparseRows) -> SparseRows:
        check_width(self.field, table.shape[1], self.selection.width)
        lookup = np.full(table.shape[1], -1, table.columns.dtype)
        lookup[self._columns] = self.crossed
        kept = (places := lookup[table.columns]) >= 0
        starts = np.r_[0, np.cumsum(kept)][table.starts]
        return SparseRows(starts, places[kept], table.values[kept], (len(table), self.width))
