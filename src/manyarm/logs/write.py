"""A log as a table that `read_log` reads back with no options. docs/logs.md lists its columns."""

import gzip
import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
import polars as pl

from manyarm.contexts import flattened
from manyarm.errors import InputError, shown
from manyarm.files import PathLike, check_output, replacing
from manyarm.logs.chunk import Contexts
from manyarm.logs.frames import Columns, context_frame, first
from manyarm.logs.grid import TOTAL, in_single_quotes
from manyarm.logs.limits import check_columns
from manyarm.logs.log import Chunk, Log
from manyarm.logs.numerals import looks_numeric
from manyarm.logs.packed import ITEM_JSON, affinity_lists, as_json, sparse_column
from manyarm.logs.roles import AFFINITY, ESTIMATED_PREFIX, MARGINAL_PROPENSITY, OBJECTIVE, USER_NUMBER
from manyarm.logs.table import CONTEXT, CONTEXT_ARRAY
from manyarm.logs.times import date_like
from manyarm.logs.values import without_marks
from manyarm.numerics.arrays import Floats
from manyarm.numerics.sparse_rows import SparseRows

_ENDINGS = (".parquet", ".pq", ".csv", ".csv.gz")
# What a spreadsheet would run or change, or a reader would trim.
_NOT_PLAIN = rf"^[-=+@'\s]|\s$|\r|^$|^(?i:true|false)$|{TOTAL}"
# With more features than this, most of a table of items would be empty.
_WIDEST_ITEMS = 1000
_YEARS = (-30_610_224_000, 253_402_300_800)  # 1000 and 10000


def write_log(log: Log, path: PathLike, items: PathLike | Literal[False] | None) -> None:
    if log.items is not None and items is None:
        raise InputError("The log has item features: give a file for them with items=, or pass items=False.")
    if not len(log):
        raise InputError("The log has no rows to write.")
    tables = [(path, _rows(log))]
    if items:
        if log.items is None or check_output(items) == check_output(path):
            raise InputError(
                f"items is {shown(str(items))}: give a file of its own, if the log has item features."
            )
        tables.append((items, _items(log)))
    # Neither file is replaced until both are written.
    with ExitStack() as files:
        for target, columns in tables:
            check_columns(str(target), len(columns))
            write_table(Path(target), pl.DataFrame(columns), files.enter_context(replacing(target)))


def check_table_name(path: Path) -> None:
    if not path.name.lower().endswith(_ENDINGS):
        raise InputError(f"Cannot write {path}: end its name with one of {', '.join(_ENDINGS)}.")


def write_table(path: Path, frame: pl.DataFrame, stream: IO[bytes]) -> None:
    check_table_name(path)
    name = path.name.lower()
    # Categories are read back as text, whatever they look like.
    frame = frame.cast({pl.String: pl.Categorical})
    if ".csv" not in name[-7:]:
        frame.write_parquet(stream)
        return
    cells = pl.DataFrame({_header(path, column.name): _cells(path, column) for column in frame})
    if name.endswith(".gz"):
        with gzip.GzipFile("", "wb", 6, stream, mtime=0) as zipped:
            for number, part in enumerate(cells.iter_slices(100_000)):
                zipped.write(part.write_csv(include_header=not number).encode())
    else:
        cells.write_csv(stream)


def _header(path: Path, name: str) -> str:
    if name != name.strip() or "\r" in name:
        raise InputError(f"Cannot write {path}: CSV cannot keep the name {shown(name)}. Write Parquet.")
    return name


def _cells(path: Path, column: pl.Series) -> pl.Series:
    """Text that might be taken for anything else gets an apostrophe, as does the rest of its column."""
    if column.dtype != pl.Categorical:
        return column
    text = column.unique().drop_nulls().cast(pl.String)
    doubtful = text.str.contains(_NOT_PLAIN) | looks_numeric(text) | without_marks(text).is_null()
    doubtful |= text.cast(pl.Float64, strict=False).is_not_null()
    if not (doubtful.any() or date_like(column.cast(pl.String))):
        return column
    if (row := 0 if in_single_quotes("'" + text) else first(text.str.contains("\r"))) is not None:
        raise InputError(
            f"Cannot write {path}: CSV cannot keep {shown(text[row])} in {shown(column.name)}. Write Parquet."
        )
    return "'" + column.cast(pl.String)


def _rows(log: Log) -> Columns:
    rows = Chunk.joined(log.chunks)
    marginal = rows.pages is not None and not log.conditional
    propensity = ESTIMATED_PREFIX * log.estimated + (MARGINAL_PROPENSITY if marginal else "propensity")
    columns: dict[str, Any] = {
        "time": None if rows.times is None else datetimes(rows.times),
        USER_NUMBER: rows.users,
        "page_id": rows.pages,
        "position": rows.positions,
        "pinned": rows.pinned,
        "arm": _arm_ids(log).gather(rows.arms),
        propensity: rows.propensities,
    }
    for name, values in zip(log.objectives, rows.rewards.T, strict=True):
        columns["reward" if log.objectives == ("reward",) else OBJECTIVE + name] = values
    by_pool = bool(rows.affinities.keys() - {AFFINITY})
    if by_pool or len(log.pools) > 1 or not np.array_equal(log.pools.members, np.unique(rows.arms)):
        texts = list(map(str, log.arm_ids))
        pools = [[texts[arm] for arm in log.pools[pool]] for pool in range(len(log.pools))]
        listed = [json.dumps(pool, ensure_ascii=False, separators=(",", ":")) for pool in pools]
        columns["pool"] = pl.Series(listed, dtype=pl.Categorical).gather(rows.pools)
    columns.update(_contexts(rows.contexts))
    if by_pool:
        columns.update(affinity_lists(rows.affinities, log.pools, rows.pools))
    elif rows.affinities:
        names = [f"user-item_{AFFINITY}_{arm}" for arm in log.arm_ids]
        columns.update(zip(names, rows.affinities[AFFINITY].T, strict=True))
    return {name: pl.Series(values) for name, values in columns.items() if values is not None}


def _contexts(contexts: Contexts) -> Iterator[tuple[str, Any]]:
    if isinstance(contexts, pl.DataFrame):
        yield from ((f"{CONTEXT}.{column.name}", column) for column in contexts)
    elif isinstance(contexts, SparseRows):
        yield sparse_column(contexts)
    elif contexts is not None:
        yield from ((f"{CONTEXT_ARRAY}.{place}", column) for place, column in enumerate(contexts.T))


def _items(log: Log) -> Columns:
    known = {index: features for index, features in enumerate(log.items or ()) if features is not None}
    rows = [
        flattened("items", it if isinstance(it, Mapping) else dict(enumerate(it))) for it in known.values()
    ]
    columns = {"arm": _arm_ids(log).gather(list(known))}
    if len(set().union(*rows)) > _WIDEST_ITEMS:
        return columns | {ITEM_JSON: as_json(rows)}
    return columns | {f"{CONTEXT}.{column.name}": column for column in context_frame(rows)}


def _arm_ids(log: Log) -> pl.Series:
    # A spreadsheet would round a longer number.
    if all(isinstance(arm, int) and abs(arm) < 10**11 for arm in log.arm_ids):
        return pl.Series(log.arm_ids)
    return pl.Series(list(map(str, log.arm_ids)), dtype=pl.Categorical)


def datetimes(times: Floats) -> pl.Series:
    for row in np.flatnonzero((times < _YEARS[0]) | (times >= _YEARS[1]))[:1]:
        raise InputError(f"times[{row}] is {times[row]:g}, which is no date: give seconds since 1970.")
    return pl.Series(np.rint(times * 1e6).astype(np.int64)).cast(pl.Datetime("us", "UTC"))
