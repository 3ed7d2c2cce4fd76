"""From a path, a glob or a frame to a `Table`. A file's name says which format it is."""

import glob
import gzip
import os
import re
import zlib
from pathlib import Path
from typing import Any

import polars as pl

from manyarm.errors import InputError
from manyarm.logs.delimited import read_delimited
from manyarm.logs.frames import frame_columns
from manyarm.logs.jsonl import read_jsonl
from manyarm.logs.limits import text_blocks
from manyarm.logs.table import Table

_PARQUET = {".parquet", ".pq"}
_JSON_LINES = {".jsonl", ".ndjson", ".json"}
_UNREAD = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "a spreadsheet"),
    **dict.fromkeys([".vw", ".dsjson", ".ldf"], "a Vowpal Wabbit log"),
    **dict.fromkeys([".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst"], "an archive"),
}
_FORMATS = "CSV, TSV or JSON Lines (plain or .gz), or Parquet"


def load(
    source: Any,
    *,
    keep_empty_rows: bool = False,
    index: bool = False,
    may_be_empty: bool = False,
    frame_name: str = "The frame",
) -> Table:
    """With `index`, a pandas frame's named index is a column."""
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        table = Table.joined(name, [_read(path, keep_empty_rows) for path in _paths(name)])
    else:
        index_name = getattr(getattr(source, "index", None), "name", None)
        if index and index_name is not None and index_name not in source:
            source = source.reset_index()
        columns, height = frame_columns("source", source)
        table = Table.of(frame_name, columns, height, lambda row: f"{frame_name}, row {row}")
    if not (table.height or may_be_empty):
        raise InputError(f"{table.source} has no rows of data.")
    return table


def _paths(pattern: str) -> list[Path]:
    pattern = os.path.expanduser(pattern)  # noqa: PTH111 (Path raises for a file named ~draft.csv)
    if os.path.isdir(pattern):  # noqa: PTH112 (Path raises for a name that is too long)
        raise InputError(f"{pattern} is a folder: name its files, as in '{Path(pattern, '*.csv')}'.")
    if os.path.lexists(pattern):
        return [Path(pattern)]
    # Brackets are more often part of a name, as in `logs [old]/*.csv`, than a set of characters.
    for spelling in (pattern.replace("[", "[[]"), pattern):
        found = [name for name in glob.glob(spelling, recursive=True) if Path(name).is_file()]  # noqa: PTH207
        if found:
            return list(map(Path, sorted(found, key=_natural)))
    raise InputError(f"There is no file {pattern}: check the path.")


def _natural(name: str) -> tuple[list[int | str], str]:
    """A sort key that puts day-9 before day-10."""
    parts = re.split(r"([0-9]+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def _read(path: Path, keep_empty_rows: bool) -> Table:
    source = str(path)
    zipped = path.suffix.lower() == ".gz"
    suffix = Path(path.stem if zipped else path).suffix.lower()
    if suffix in _UNREAD:
        raise InputError(f"{source} is {_UNREAD[suffix]}, which is not read: give {_FORMATS}.")
    try:
        if suffix in _PARQUET:
            with path.open("rb") as stream:
                columns, height = frame_columns(source, pl.read_parquet(stream))
            return Table.of(source, columns, height, lambda row: f"{source}, row {row}")
        data = b"".join(text_blocks(path))
        if not data or data.isspace():
            raise InputError(f"{source} is empty.")
        if suffix in _JSON_LINES:
            return read_jsonl(source, data)
        return read_delimited(source, data, keep_empty_rows=keep_empty_rows)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{source} is cut short, damaged or not gzip ({error}): copy it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror or error}.") from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"{source} is cut short, damaged or not what its name says ({cause}).") from None
