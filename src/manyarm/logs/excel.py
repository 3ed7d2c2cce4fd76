"""Excel workbooks. Cells become text, so that a sheet is read by the same rules as the CSV saved from it."""

import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import IO, Any

import openpyxl
import polars as pl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils import get_column_letter

from manyarm.errors import InputError, shown, unknown_name
from manyarm.logs.grid import HEAD_LINES, grid_table, header_row, title_note
from manyarm.logs.limits import check_cells, check_unpacked
from manyarm.logs.numerals import EITHER_WAY
from manyarm.logs.style import Style
from manyarm.logs.table import Table
from manyarm.logs.wording import option

_LAST_ROW = 1_048_576
_RECALCULATE = "Open the workbook in a spreadsheet, recalculate it and save it."
_EITHER_WAY = re.compile(EITHER_WAY)


def read_excel(path: Path, style: Style) -> Table:
    size = path.stat().st_size
    try:
        with path.open("rb") as stream, warnings.catch_warnings(action="ignore", category=UserWarning):
            archive = zipfile.ZipFile(stream)
            check_unpacked(str(path), sum(part.file_size for part in archive.infolist()), size)
            with closing(openpyxl.load_workbook(stream, read_only=True, data_only=True)) as book:
                sheet, several = _sheet(path, book.worksheets, style.sheet), len(book.worksheets) > 1
                source = f"{path}, sheet {shown(sheet.title)}"
                rows = list(_rows(source, sheet, size))
                start = header_row(rows[:HEAD_LINES]) if style.header_line is None else style.header_line - 1
                formulas = _formulas(stream, sheet.title, start) if _has_formulas(archive) else {}
                _check_saved(source, sheet, rows, formulas)
    except InputError, MemoryError, PermissionError:
        raise
    except Exception as error:  # openpyxl has no error class of its own for a damaged file
        raise InputError(
            f"{path} is cut short, damaged, locked with a password or not a workbook ({shown(str(error))}). "
            "Save it again, as .xlsx or CSV."
        ) from None
    if not any(map(any, rows[start : start + 1])):
        raise InputError(f"{source} is empty{f' at row {start + 1}' if any(map(any, rows)) else ''}.")
    columns = zip_longest(*rows[start:], fillvalue="")
    cells = pl.DataFrame({str(number): column for number, column in enumerate(columns)})
    table = grid_table(source, cells, lambda row: f"{source}, row {start + row + 1}", None)
    if several and style.sheet is None:
        table.notes.append(f"Read the sheet {shown(sheet.title)}. Name another with {option('sheet')}.")
    if style.header_line is None and any(map(any, rows[:start])):
        table.notes.append(title_note(f"row {start + 1}"))
    for column, places in formulas.items():
        # Some programs that write workbooks save 0 for a formula, and leave the sum to the spreadsheet.
        if len(places) > 1 and all(rows[row][column] == "0" for row in places):
            table.notes.append(
                f"Every formula in column {get_column_letter(column + 1)} was saved as 0. "
                f"If that is wrong: {_RECALCULATE}"
            )
    return table


def _has_formulas(archive: zipfile.ZipFile) -> bool:
    """Finding them takes a second reading of the sheet, which this spares most logs."""
    sheets = (name for name in archive.namelist() if "worksheets/" in name)
    return any(b"</f>" in (text := archive.read(name)) or b":f>" in text for name in sheets)


def _formulas(stream: IO[bytes], title: str, start: int) -> dict[int, list[int]]:
    """For each column that has any, its rows with a formula, from the header down."""
    found = defaultdict(list)
    with closing(openpyxl.load_workbook(stream, read_only=True)) as book:
        (sheet := book[title]).reset_dimensions()
        for cell in chain.from_iterable(sheet.iter_rows(min_row=start + 1)):
            if cell.data_type == "f":
                found[cell.column - 1].append(cell.row - 1)
    return found


def _check_saved(source: str, sheet: Any, rows: list[list[str]], formulas: dict[int, list[int]]) -> None:
    blanks = {(row, column) for column, places in formulas.items() for row in places if not rows[row][column]}
    for cell in chain.from_iterable(sheet.iter_rows()) if blanks else ():
        # A formula that gave empty text has the type of text.
        if (
            isinstance(cell, ReadOnlyCell)
            and cell.data_type == "n"
            and (cell.row - 1, cell.column - 1) in blanks
        ):
            raise InputError(
                f"{source}, row {cell.row}, column {cell.column_letter} is a formula with no saved value. "
                f"{_RECALCULATE}"
            )


def _sheet(path: Path, sheets: list[Any], name: str | None) -> Any:
    """The one that is named, or else the only visible one that holds a table."""
    if name is not None:
        for sheet in sheets:
            if sheet.title.casefold() == str(name).casefold():
                return sheet
        raise InputError(f"{path}: {unknown_name('sheet', name, [sheet.title for sheet in sheets])}")
    tables = [
        sheet
        for sheet in sheets
        if sheet.sheet_state == "visible"
        and sum(sum(map(bool, row)) > 1 for row in islice(_rows(str(path), sheet, 0), HEAD_LINES)) > 1
    ]
    if len(tables) > 1:
        titles = ", ".join(shown(sheet.title) for sheet in tables[:30])
        raise InputError(
            f"{path} has tables in the sheets {titles}. Pick one with {option('sheet')}, or save it alone."
        )
    return (tables or sheets)[0]


def _rows(source: str, sheet: Any, size: int) -> Iterator[list[str]]:
    # The size that a sheet states may be wrong, and openpyxl would cut its rows to it.
    sheet.reset_dimensions()
    width = 0
    for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
        if number > _LAST_ROW:
            raise InputError(f"{source} has more than the {_LAST_ROW:,} rows that a sheet can hold.")
        width = max(width, len(cells))
        check_cells(source, number, width, size)
        yield list(map(_text, cells))


def _text(cell: Any) -> str:
    if type(cell) is float:
        text = str(int(cell) if cell.is_integer() and abs(cell) < 2**63 else cell)
        # A stored 1.234 must not be taken for a typed 1.234, which may mean 1234.
        return f"{text}0" if _EITHER_WAY.match(text) else text
    return "" if cell is None else str(cell).strip()
