"""Parquet files, whose size is checked before any row is read."""

from pathlib import Path

import polars as pl

from manyarm.logs.frames import frame_columns, leaf_count
from manyarm.logs.limits import check_cells
from manyarm.logs.table import Table

SUFFIXES = (".parquet", ".pq")


def parquet_height(path: Path) -> int:
    rows: int = (scan := _scan(path)).select(pl.len()).collect().item()
    check_cells(str(path), rows, leaf_count(str(path), scan.collect_schema().dtypes()), path.stat().st_size)
    return rows


def parquet_schema(path: Path) -> pl.Schema:
    return _scan(path).collect_schema()


def read_parquet(path: Path, rows: range | None = None) -> Table:
    span = range(parquet_height(path)) if rows is None else rows
    frame = _scan(path).slice(span.start, len(span)).collect()
    return Table.of(
        str(path), *frame_columns(str(path), frame), lambda row: f"{path}, row {span.start + row}"
    )


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
