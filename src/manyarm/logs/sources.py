"""From a path, a folder, a glob or a frame to a `Table`. A file's name says which format it is."""

import glob
import gzip
import os
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec
import numpy as np
import polars as pl

from manyarm.errors import InputError, shown
from manyarm.logs import parquet
from manyarm.logs.delimited import read_delimited
from manyarm.logs.frames import frame_columns
from manyarm.logs.jsonl import read_jsonl
from manyarm.logs.limits import text_blocks
from manyarm.logs.style import Style
from manyarm.logs.table import Table

_EXCEL = {".xlsx", ".xlsm"}
_JSON_LINES = {".jsonl", ".ndjson", ".json"}
_UNREAD = {
    **dict.fromkeys([".xls", ".xlsb", ".ods", ".numbers"], "a kind of spreadsheet"),
    **dict.fromkeys([".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst"], "an archive"),
}
_FORMATS = "CSV, TSV or JSON Lines (plain or .gz), Parquet or .xlsx"
# What else lies in a folder of logs: hidden files, Spark's markers, Excel's locks, and notes.
_NOT_DATA = re.compile(
    r"(?i)[._~].*|readme.*|.*readme(\.txt)?|licen[cs]e.*|thumbs\.db|desktop\.ini|.*\.(md|html|pdf|png|model)"
)


def load(
    source: Any,
    style: Style | None = None,
    *,
    keep_empty_rows: bool = False,
    index: bool = False,
    may_be_empty: bool = False,
    frame_name: str = "The frame",
) -> Table:
    """With `index`, a pandas frame's named index is a column."""
    style = style or Style()
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        table = Table.joined(name, [read_file(name, path, style, keep_empty_rows) for path in paths_of(name)])
    elif isinstance(source, list | tuple) and source and all(isinstance(row, Mapping) for row in source):
        table = read_jsonl("The list", _as_lines(source), style)
    else:
        index_name = getattr(getattr(source, "index", None), "name", None)
        if index and index_name is not None and index_name not in source:
            source = source.reset_index()
        columns, height = frame_columns("source", source)
        table = Table.of(frame_name, columns, height, lambda row: f"{frame_name}, row {row}")
    if not (table.height or may_be_empty):
        raise InputError(f"{table.source} has no rows of data.")
    table.style = style
    return table


def _as_lines(rows: Sequence[Mapping[str, Any]]) -> bytes:
    def plain(value: Any) -> Any:
        if not isinstance(value, Mapping | np.ndarray | np.generic):
            raise TypeError(f"{shown(value)} is no number, text, time, list or mapping")
        return dict(value) if isinstance(value, Mapping) else value.tolist()

    try:
        return msgspec.json.Encoder(enc_hook=plain, decimal_format="number").encode_lines(rows)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(
            f"The list cannot be read as a table ({error}): give rows of plain values."
        ) from None


def paths_of(pattern: str) -> list[Path]:
    pattern = os.path.expanduser(pattern)  # noqa: PTH111 (Path raises for a file named ~draft.csv)
    if os.path.isdir(pattern):  # noqa: PTH112 (Path raises for a name that is too long)
        inside = [path.relative_to(pattern) for path in Path(pattern).rglob("*") if path.is_file()]
        found = [str(path) for path in inside if not any(map(_NOT_DATA.fullmatch, path.parts))]
        if not found:
            raise InputError(f"The folder {pattern} has no files of data: check the path.")
        return [Path(pattern, name) for name in sorted(found, key=_natural)]
    if os.path.lexists(pattern):
        return [Path(pattern)]
    # Brackets are more often part of a name, as in `logs [old]/*.csv`, than a set of characters.
    for spelling in (pattern.replace("[", "[[]"), pattern):
        found = [name for name in glob.glob(spelling, recursive=True) if Path(name).is_file()]  # noqa: PTH207
        # Excel keeps a lock file beside a workbook that is open.
        if found := [name for name in found if not Path(name).name.startswith("~$")]:
            return list(map(Path, sorted(found, key=_natural)))
    raise InputError(f"There is no file {pattern}: check the path.")


def _natural(name: str) -> tuple[list[int | str], str]:
    """A sort key that puts day-9 before day-10."""
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def read_file(
    pattern: str, path: Path, style: Style, keep_empty_rows: bool = False, rows: range | None = None
) -> Table:
    """One of the files that `pattern` stands for. `rows` picks a part of a Parquet file."""
    with reading(path):
        table = _table(path, style, keep_empty_rows, rows)
    table.style = style
    # Spark and its kin move a column into the names of folders, as in logs/country=DE/part-0.parquet.
    for folder in path.parts[:-1]:
        name, equals, value = map(unquote, folder.partition("="))
        if name and equals and folder not in Path(pattern).parts and not table.matches(name):
            text = None if value == "__HIVE_DEFAULT_PARTITION__" else value
            table.columns[name] = pl.repeat(text, table.height, dtype=pl.String, eager=True).alias("values")
            table.untyped.add(name)
    return table


def _table(path: Path, style: Style, keep_empty_rows: bool, rows: range | None) -> Table:
    source = str(path)
    suffix = Path(path.stem if path.suffix.lower() == ".gz" else path).suffix.lower()
    if suffix in _UNREAD:
        raise InputError(f"{source} is {_UNREAD[suffix]}, which is not read: give {_FORMATS}.")
    if suffix in parquet.SUFFIXES:
        return parquet.read_parquet(path, rows)
    if suffix in _EXCEL:
        from manyarm.logs.excel import read_excel

        return read_excel(path, style)
    data = b"".join(text_blocks(path, style.codec))
    if not data or data.isspace():
        raise InputError(f"{source} is empty.")
    if suffix in _JSON_LINES:
        return read_jsonl(source, data, style)
    return read_delimited(source, data, style, keep_empty_rows=keep_empty_rows)


@contextmanager
def reading(source: Path) -> Iterator[None]:
    """Turns the errors of a damaged or unreadable file into `InputError`."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(f"{source} is not in the encoding that was given ({error}).") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{source} is cut short, damaged or not gzip ({error}): copy it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror or error}.") from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"{source} is cut short, damaged or not what its name says ({cause}).") from None
