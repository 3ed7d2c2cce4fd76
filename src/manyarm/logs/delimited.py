"""CSV and TSV. Every cell is read as text, since a type depends on the whole column and on its use."""

import re
from functools import cached_property
from itertools import islice

import numpy as np
import polars as pl

from manyarm.errors import InputError
from manyarm.logs.grid import HEAD_LINES, HEADER_HINT, grid_table, header_row, title_note
from manyarm.logs.limits import MOST_COLUMNS, check_cells, check_columns
from manyarm.logs.style import Style
from manyarm.logs.table import Table
from manyarm.logs.wording import counted, option
from manyarm.numerics.arrays import Array, Ints

_RECORD = re.compile(rb'(?m)^(?:[^\n"]++|"[^"]*+"|")*+\n')
_QUOTED = re.compile(r'"[^"]*"')
_SEPARATORS = "\t,;|"


def read_delimited(source: str, data: bytes, style: Style, *, keep_empty_rows: bool) -> Table:
    """Blank lines are skipped. So, as a rule, are rows of empty cells, which spreadsheets add."""
    # Polars forgives an open quote or an extra field on a last line that has no end.
    data = data if data.endswith(b"\n") else data + b"\n"
    start, separator = _header(source, data, style.header_line)
    layout = _Layout(source, data[start:], separator, data.count(b"\n", 0, start))
    misfits: tuple[int, InputError] | None = None
    try:
        cells = layout.cells()
    except _Misfit as fault:
        if not style.skip_bad_rows or 2 * layout.misfits.sum() > (~layout.blank).sum():
            raise
        misfits, layout = (int(layout.misfits.sum()), fault), layout.without_misfits()
        cells = layout.cells()
    if b'"' in data and b' "' in data:
        cells = cells.select(pl.all().str.replace(r'^ +"(.*)"\s*$', "$1"))
    table = grid_table(source, cells, layout.place, pl.Series(layout.blank) if keep_empty_rows else None)
    table.semicolons = separator == ";"
    if style.header_line is None and data[:start].strip(f"{separator} \t\n".encode()):
        table.notes.append(title_note(f"line {layout.skipped + 1}"))
    if misfits:
        table.skip(*misfits)
    return table


def _header(source: str, data: bytes, line: int | None) -> tuple[int, str]:
    """Where the header starts, and the separator that gives it the width of most rows below it."""
    if line is None:
        start = next(re.finditer(rb"(?m)^.*\S", data)).start()
    elif found := next(islice(re.finditer(rb".*\n", data), min(line - 1, len(data)), None), None):
        start = found.start()
    if line is not None and not (found and found[0].strip(b",; \t\n")):
        raise InputError(f"{source} has no names on line {line}: check {option('header_line')}.")
    records = list(islice(_RECORD.finditer(data, start), HEAD_LINES))
    # Quotes hide separators, and are of no more use here.
    lines = [
        _QUOTED.sub(lambda quoted: re.sub(f'["{_SEPARATORS}]', "", quoted[0]), record[0].decode())
        for record in records
    ]
    _check_kind(source, lines[0])

    def judged(separator: str) -> tuple[bool, int, int]:
        rows = [[cell.strip() for cell in it.split(separator, MOST_COLUMNS)] for it in lines]
        # A lone column of pools has bars on every line but the first.
        header = header_row(rows) if line is None and separator != "|" else 0
        width = len(rows[header])
        fitting = [len(row) == width for row in rows[header + 1 :] if any(row)]
        return width > 1 and 2 * sum(fitting) >= len(fitting), -header, width

    scores = {separator: judged(separator) for separator in ",\t;|"}
    separator = max(scores, key=scores.__getitem__)
    _, header, width = scores[separator]
    check_columns(source, width)
    return records[-header].start(), separator


def _check_kind(source: str, line: str) -> None:
    if "\0" in line:
        raise InputError(f"{source} is not UTF-8 text: save it as UTF-8 CSV, JSON Lines or Parquet.")
    if line.startswith("{"):
        raise InputError(f"{source} looks like JSON Lines: give it a name that ends in .jsonl.")
    if re.search(r"(^|\s)\|", line) and not set(line) & set("\t,;"):
        raise InputError(
            f"{source} looks like a Vowpal Wabbit or Yahoo log, and not a table. To read it as a log or as "
            "contexts, give it a name that ends in .vw."
        )


class _Misfit(InputError):
    """A row with too many or too few fields."""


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

    @cached_property
    def misfits(self) -> Array:
        return np.asarray((self.widths != self.widths[0]) & ~self.blank)

    def place(self, record: int) -> str:
        return self._line(self.bounds[record])

    def cells(self) -> pl.DataFrame:
        # Polars fills out short rows, so a few bytes could stand for any number of cells.
        if self.data.count(b"\n") * self.data.count(self.separator.encode(), 0, self.data.find(b"\n")) > len(
            self.data
        ):
            self.check_widths()
            check_cells(self.source, len(self.widths), int(self.widths[0]), len(self.data))
        try:
            cells = pl.read_csv(self.data, has_header=False, separator=self.separator, infer_schema=False)
        except pl.exceptions.PolarsError:
            self.check_quotes()
            self.check_widths()
            raise
        # The nulls that fill out a short row would hide a file cut short or a shifted value.
        if cells.to_series(-1).has_nulls():
            self.check_widths()
        return cells

    def without_misfits(self) -> _Layout:
        """They become blank lines, so that the other rows keep their numbers."""
        kept = ~np.repeat(self.misfits, np.diff(self.bounds)) | (self.bytes == ord("\n"))
        return _Layout(self.source, self.bytes[kept].tobytes(), self.separator, self.skipped)

    def check_widths(self) -> None:
        for record in np.flatnonzero(self.misfits)[:1]:
            self.check_quotes()
            remedy = f"Put a value that holds {self.separator!r} in double quotes."
            if self.widths[record] < self.widths[0]:
                remedy = "Complete the row, or remove it."
            raise _Misfit(
                f"{self.place(int(record))} has {counted(self.widths[record], 'field')}, but the header "
                f"has {self.widths[0]}. {remedy} {HEADER_HINT}"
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
