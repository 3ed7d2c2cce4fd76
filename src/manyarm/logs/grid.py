"""From the text cells of a CSV file or a sheet to a table: where the header is, and what it names."""

import re
from collections.abc import Callable, Sequence
from statistics import median_high

import polars as pl

from manyarm.errors import InputError, shown
from manyarm.logs.frames import first, named
from manyarm.logs.table import Table
from manyarm.logs.wording import option

# The header is looked for in this many lines.
HEAD_LINES = 50
HEADER_HINT = f"If the column names are on another line, give its number with {option('header_line')}."
# The label of a spreadsheet's last row.
TOTAL = r"^(?i:(grand |sub)?totals?|sum|summe|gesamt|average|mean):?$"

_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+%?")


def header_row(rows: Sequence[Sequence[str]]) -> int:
    """The first row that is about as full as the rows of data. Titles and export details are emptier."""
    # An index column has no name.
    filled = {
        index: sum(map(bool, row)) + (not row[0] and any(row[1:2]))
        for index, row in enumerate(rows)
        if any(row)
    }
    if not filled:
        return 0
    usual = median_high(list(filled.values())[len(filled) // 2 :])
    found = next(index for index, count in filled.items() if 2 * count > usual and count >= min(3, usual))
    return min(filled) if _is_data(rows[found], 1) else found


def grid_table(
    source: str, cells: pl.DataFrame, place: Callable[[int], str], blank: pl.Series | None
) -> Table:
    """`cells` starts at the header. Rows of empty cells are left out; or if `blank` is given, only those."""
    # A spreadsheet's mark for text, which `Log.write` puts on a whole column.
    marked = [column.name for column in cells[1:] if _is_marked(column)]
    stripped = cells.lazy().select(pl.all().str.strip_chars())
    plain = stripped.select(pl.when(pl.all() != "").then(pl.all())).collect()
    header = [name or "" for name in plain.row(0)]
    if _is_data(header, max(2, len(header) / 3)):
        raise InputError(
            f"{place(0)} is a row of numbers: add a first line that names the columns. {HEADER_HINT}"
        )
    plain = plain.with_columns(cells[name].str.slice(1).cast(pl.Categorical) for name in marked)
    kept = plain.select(pl.any_horizontal(pl.all().is_not_null())).to_series() if blank is None else ~blank
    plain = (plain if kept.all() else plain.filter(kept))[1:]

    def row_place(row: int) -> str:
        return place(kept.arg_true()[row + 1])

    pairs: list[tuple[str, pl.Series]] = []
    for number, (name, column) in enumerate(zip(header, plain, strict=True)):
        if name or (not pairs and column.count()):
            pairs.append((name, column))
        elif (row := first(column.is_not_null())) is not None:
            raise InputError(
                f"{row_place(row)} has {shown(column[row])} in column {number + 1}, which has no name. "
                f"Name it, or remove it. {HEADER_HINT}"
            )
    table = Table.of(source, named(place(0), pairs, f" {HEADER_HINT}"), plain.height, row_place)
    table.untyped = set(table.columns)
    return table


def title_note(place: str) -> str:
    return f"Took {place} as the header, and what is above it as a title."


def _is_data(row: Sequence[str], numbers: float) -> bool:
    """Whether a row has this many numbers. A file without a header must not lose a row to the names."""
    found = list(filter(_NUMBER.fullmatch, row))
    # pandas names columns 0, 1, 2.
    counting = (
        len(found) > 1
        and (pl.Series(found).cast(pl.Int64, strict=False).diff()[1:] == 1).sum() == len(found) - 1
    )
    return len(found) >= numbers and not counting


def _is_marked(column: pl.Series) -> bool:
    if not column.head(1).str.starts_with("'").all() or not column.count():
        return False
    return bool(column.str.starts_with("'").all() and not in_single_quotes(column))


def in_single_quotes(column: pl.Series) -> bool:
    return bool(column.str.contains("(?s)^'.*'$").all())
