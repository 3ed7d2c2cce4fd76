"""JSON Lines: one object per line."""

import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec
import numpy as np
import polars as pl

from manyarm.errors import InputError, shown
from manyarm.logs.frames import frame_columns, leaf_count
from manyarm.logs.limits import DEEPEST, check_cells, too_deep
from manyarm.logs.style import Style
from manyarm.logs.table import Table

_SAMPLE_BYTES = 2 << 20
_KINDS = {bool: "true or false", int: "a number", float: "a number", list: "a list", dict: "an object"}


def read_jsonl(source: str, data: bytes, style: Style) -> Table:
    if re.match(rb"\s*\[\s*\{", data):
        raise InputError(
            f"{source} is one JSON array, and not JSON Lines: write one whole object on each line, as "
            "`jq -c '.[]'` does, or pandas with lines=True."
        )
    _check_shape(source, data)
    try:
        return _table(source, data)
    except _NotAnObject as fault:
        if not style.skip_bad_rows:
            raise
        lines = data.split(b"\n")
        kept = [line if _is_object(line) else b"" for line in lines]
        bad = sum(bool(line.strip()) and not same for line, same in zip(lines, kept, strict=True))
        if bad > sum(map(bool, kept)):
            raise
        table = _table(source, b"\n".join(kept))
        table.skip(bad, fault)
        return table


def _check_shape(source: str, data: bytes) -> None:
    """Before Polars sees the lines: its time grows as the square of the keys, and depth ends its stack."""
    lines = pl.Series([data], dtype=pl.Binary).cast(pl.String).str.split("\n").explode()
    keys = (
        lines.gather_every(len(data) // _SAMPLE_BYTES + 1)
        .str.extract_all(r'"(?:[^"\\]|\\.)*"\s*:?')
        .explode()
    )
    check_cells(source, len(lines), keys.filter(keys.str.ends_with(":")).n_unique(), len(data))
    _check_depth(source, lines)


def _check_depth(source: str, lines: pl.Series) -> None:
    doubtful = (
        lines.str.count_matches("{", literal=True) + lines.str.count_matches("[", literal=True)
    ) > DEEPEST
    if doubtful.any():
        brackets = lines.filter(doubtful).str.replace_all(r'(?:"(?:[^"\\]|\\.)*"|[^"\[\]{}])+|"', "")
        steps = brackets.str.replace_many(["[", "]"], ["{", "}"]).str.join().item().encode()
        # { and } are 123 and 125.
        depths = np.cumsum(124 - np.frombuffer(steps, np.int8), dtype=np.int32)
        sizes = brackets.str.len_bytes().to_numpy().astype(np.int64)
        starts = np.cumsum(sizes) - sizes
        depths -= np.repeat(np.r_[0, depths][starts].astype(np.int32), sizes)
        for place in np.flatnonzero(depths > DEEPEST)[:1]:
            line = doubtful.arg_true()[int(np.searchsorted(starts, place, "right")) - 1] + 1
            raise too_deep(f"{source}, line {line}")


class _NotAnObject(InputError):
    """A line that is not one whole JSON object."""


def _is_object(line: bytes) -> bool:
    try:
        msgspec.json.decode(line, type=dict)
    except msgspec.DecodeError:
        return False
    return True


def _table(source: str, data: bytes) -> Table:
    def place(row: int) -> str:
        return f"{source}, line {next(islice(_lines(data), row, None))[0]}"

    try:
        schema = pl.scan_ndjson(data, infer_schema_length=None).collect_schema()
        check_cells(source, data.count(b"\n"), leaf_count(source, schema.dtypes()), len(data))
        frame = pl.read_ndjson(data, schema=schema)
    except pl.exceptions.PolarsError, pl.exceptions.PanicException:
        _check_lines(source, data)
        raise
    if "_label_cost" in frame.columns:
        raise InputError(
            f"{source} is a Vowpal Wabbit log, and not a table. To read it as a log or as contexts, give "
            "it a name that ends in .dsjson."
        )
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
            raise _NotAnObject(
                f"{place} is not JSON ({cause}): write one whole object on each line."
            ) from None
        if not isinstance(record, dict):
            raise _NotAnObject(f"{place} is not a JSON object: write one whole object on each line.")
        for name, value in _values(record, ""):
            if isinstance(value, float) and not abs(value) < float("inf"):
                raise _NotAnObject(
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
