"""CSV and TSV. Every cell is read as text, since a type depends on the whole column and on its use."""

import re
from functools import cached_property

import numpy as np
import polars as pl

from manyarm.errors import InputError, shown
from manyarm.logs.frames import first, named
from manyarm.logs.table import Table
from manyarm.numerics.arrays import Array, Ints

_HEADER = re.compile(rb'(?:"[^"]*"|[^\n"])*')
_SEPARATORS = "\t,;"


def read_delimited(source: str, data: bytes, *, keep_empty_rows: bool) -> Table:
    """Blank lines are skipped. So, as a rule, are rows of empty cells, which spreadsheets add."""
    start = next(re.finditer(rb"(?m)^.*\S", data)).start()
    skipped = data.count(b"\n", 0, start)
    # Polars forgives an open quote or an extra field on a last line that has no end.
    data = data[start:] if data.endswith(b"\n") else data[start:] + b"\n"
    separator = _separator(source, data)
    layout = _Layout(source, data, separator, skipped)
    try:
        cells = pl.read_csv(data, has_header=False, separator=separator, infer_schema=False)
    except pl.exceptions.PolarsError:
        layout.check_quotes()
        layout.check_widths()
        raise
    # Polars fills out a short row with nulls, which would hide a file cut short or a shifted value.
    if cells.to_series(-1).has_nulls():
        layout.check_widths()

    cell = pl.all()
    if b'"' in data and b' "' in data:
        cell = cell.str.replace(r'^ +"(.*)"\s*$', "$1")
    stripped = cells.lazy().select(cell.str.strip_chars())
    cells = stripped.select(pl.when(pl.all() != "").then(pl.all())).collect()
    header = [name or "" for name in cells.row(0)]
    _check_header(source, header)
    kept = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    if keep_empty_rows and not kept.all():
        kept = pl.Series(~layout.blank)
    cells = (cells if kept.all() else cells.filter(kept))[1:]

    def place(row: int) -> str:
        return layout.place(kept.arg_true()[row + 1])

    pairs = []
    for number, (name, column) in enumerate(zip(header, cells, strict=True)):
        row = first(column.is_not_null())
        if name or (number == 0 and row is not None):
            pairs.append((name, column))
        elif row is not None:
            raise InputError(
                f"{place(row)} has {shown(column[row])} in column {number + 1}, which has no name. "
                "The first line must name every column: remove any title above the names."
            )
    table = Table.of(source, named(f"{source}, in its first line,", pairs), cells.height, place)
    table.untyped = set(table.columns)
    return table


def _check_header(source: str, header: list[str]) -> None:
    """A file without a header would silently lose its first row to the column names."""
    numbers = pl.Series(header).cast(pl.Float64, strict=False).drop_nulls()
    counting = (numbers.diff() == 1).all()  # pandas names columns 0, 1, 2
    if len(numbers) > 1 and 3 * len(numbers) >= len(header) and not counting:
        raise InputError(f"{source} starts with a row of numbers: add a first line that names the columns.")


def _separator(source: str, data: bytes) -> str:
    header = next(_HEADER.finditer(data)).group()
    if b"\0" in header:
        raise InputError(f"{source} is not UTF-8 text: save it as UTF-8 CSV, JSON Lines or Parquet.")
    if header.startswith(b"{"):
        raise InputError(f"{source} looks like JSON Lines: give it a name that ends in .jsonl.")
    bare = re.sub(rb'"[^"]*"', b"", header).decode()
    if re.search(r"(^|\s)\|", bare) and not set(bare) & set(_SEPARATORS):
        raise InputError(
            f"{source} looks like a Vowpal Wabbit or Yahoo log, which is not read: convert it to CSV."
        )
    return "\t" if "\t" in bare else max(",;|", key=bare.count)


class _Layout:
    """Where each record lies in the file. It is worked out only when a message or a doubt calls for it."""

    def __init__(self, source: str, data: bytes, separator: str, skipped: int) -> None:
        self.source, self.data, self.separator, self.skipped = source, data, separator, skipped
        self.bytes = np.frombuffer(data, np.uint8)

    @cached_property
    def quotes(self) -> Ints:
        return np.flatnonzero(self.bytes == ord('"'))

    @cached_property
    def bounds(self) -> Ints:
        """Record r is `data[bounds[r] : bounds[r + 1]]`."""
        ends = self._unquoted("\n") + 1
        return np.concatenate([[0], ends[ends < len(self.data)], [len(self.data)]])

    @cached_property
    def widths(self) -> Ints:
        return np.diff(np.searchsorted(self._unquoted(self.separator), self.bounds)) + 1

    @cached_property
    def blank(self) -> Array:
        return np.asarray(
            (self.widths == 1) & (np.maximum.reduceat(self.bytes, self.bounds[:-1]) <= ord(" "))
        )

    def place(self, record: int) -> str:
        return self._line(self.bounds[record])

    def check_widths(self) -> None:
        for record in np.flatnonzero((self.widths != self.widths[0]) & ~self.blank)[:1]:
            self.check_quotes()
            raise InputError(
                f"{self.place(int(record))} has {self.widths[record]} fields, but the first line has "
                f"{self.widths[0]}. The first line must name the columns, with no title above it, and each "
                f"row must have them all. Put a value that holds {self.separator!r} in double quotes."
            )

    def check_quotes(self) -> None:
        opening, closing = self.quotes[::2], self.quotes[1::2]
        edges = list(f'{self.separator}\n"'.encode())
        opening = opening[opening > 0]
        faults = [
            *opening[~np.isin(self.bytes[opening - 1], edges)][:1],
            *closing[~np.isin(self.bytes[closing + 1], edges)][:1],
            *self.quotes[len(self.quotes) // 2 * 2 :],
        ]
        if faults:
            raise InputError(
                f"{self._line(min(faults))} has a stray or unclosed double quote. Quotes go around a whole "
                'value, with no space outside them, and a quote inside them is written twice: "5"" disk".'
            )

    def _unquoted(self, character: str) -> Ints:
        found = np.flatnonzero(self.bytes == ord(character))
        return found[np.searchsorted(self.quotes, found) % 2 == 0] if len(self.quotes) else found

    def _line(self, offset: int) -> str:
        line = self.skipped + self.data.count(b"\n", 0, offset) + 1
        return f"{self.source}, line {line}"
