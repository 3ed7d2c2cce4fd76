"""JSON Lines: one object per line."""

import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import polars as pl

from manyarm.errors import InputError, shown
from manyarm.logs.frames import frame_columns
from manyarm.logs.table import Table

_KINDS = {bool: "true or false", int: "a number", float: "a number", list: "a list", dict: "an object"}


def read_jsonl(source: str, data: bytes) -> Table:
    def place(row: int) -> str:
        return f"{source}, line {next(islice(_lines(data), row, None))[0]}"

    try:
        frame = pl.read_ndjson(data, infer_schema_length=None)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        _check_lines(source, data)
        raise
    if "_label_cost" in frame.columns:
        raise InputError(f"{source} is a Vowpal Wabbit log, which is not read: convert it to plain columns.")
    table = Table.of(source, *frame_columns(source, frame), place)
    # Polars gives text for a key that is text on some lines only, and keeps no sign of what the others held.
    for name, column in table.columns.items():
        if column.dtype != pl.String:
            continue
        if column.str.contains(r"^[\[{]").any() and _written_bare(data, name, rb"[\[{]"):
            _check_lines(source, data)
        if column.str.contains(r"^(-?\d|true$|false$)").any() and _written_bare(data, name, rb"[-\dtf]"):
            table.untyped.add(name)
    return table


def _written_bare(data: bytes, name: str, start: bytes) -> bool:
    """Whether this key is anywhere followed by an unquoted value that begins with `start`."""
    keys = {
        json.dumps(name.rpartition(".")[2], ensure_ascii=escaped)[1:].encode() for escaped in (True, False)
    }
    return any(
        re.search(rb'%s(?<=[".]%s)\s*:\s*%s' % (key, key, start), data) for key in map(re.escape, keys)
    )


def _lines(data: bytes) -> Iterator[tuple[int, bytes]]:
    return ((number, line) for number, line in enumerate(io.BytesIO(data), 1) if line.strip())


def _check_lines(source: str, data: bytes) -> None:
    """Finds the line at fault, which Polars does not name."""
    seen: dict[str, dict[str, int]] = {}
    for number, line in _lines(data):
        place = f"{source}, line {number}"
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "it is too large")
            raise InputError(f"{place} is not JSON ({cause}): write one whole object on each line.") from None
        if not isinstance(record, dict):
            raise InputError(f"{place} is not a JSON object: write one whole object on each line.")
        for name, value in _values(record, ""):
            if isinstance(value, float) and not abs(value) < float("inf"):
                raise InputError(
                    f"{place}, column {shown(name)} is {value}: write a number, or null if missing."
                )
            kinds = seen.setdefault(name, {})
            kinds.setdefault(_KINDS.get(type(value), "text"), number)
            if len(kinds) > 1 and ("text" not in kinds or {"a list", "an object"} & set(kinds)):
                both = " and ".join(f"{kind} on line {line}" for kind, line in kinds.items())
                raise InputError(
                    f"{place}, column {shown(name)} changes type: it is {both}. Keep to one type."
                )


def _values(record: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if value is not None:
            yield prefix + key, value
        if isinstance(value, dict):
            yield from _values(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            for entry in value:
                yield from _values({f"{key}[]": entry}, prefix)
