"""Cells of JSON, for what would take too many columns: sparse contexts, and a value for each candidate."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, pairwise
from typing import Annotated, Any

import msgspec
import numpy as np
import polars as pl

from manyarm.errors import LARGEST_VALUE, InputError
from manyarm.logs.frames import as_text
from manyarm.logs.hashed import HASHED_WIDTH, HashedRows, hashed_columns
from manyarm.logs.limits import check_affinities
from manyarm.logs.log import Pools
from manyarm.logs.table import Table
from manyarm.numerics.arrays import Array, Floats, Ints
from manyarm.numerics.sparse_rows import SparseRows

POOL_AFFINITY, ITEM_JSON = "pool_affinity.", "item_json"

_HASHED, _SPARSE = "context_hashed", "context_sparse."
_WIDEST = 1 << 24
_CONTEXT = re.compile(rf"{_HASHED}|{re.escape(_SPARSE)}([1-9][0-9]{{0,18}})")
type _Number = Annotated[float, msgspec.Meta(ge=-LARGEST_VALUE, le=LARGEST_VALUE)]


def as_json(values: Iterable[Any]) -> pl.Series:
    return pl.Series([msgspec.json.encode(value).decode() for value in values], dtype=pl.String)


def _decoded(table: Table, name: str, kind: Any, form: str) -> list[Any]:
    column, decode, found = table.columns[name], msgspec.json.Decoder(kind).decode, []
    for text in column.to_list() if column.dtype.is_nested() else as_text(column).to_list():
        try:
            found.append(decode(text) if isinstance(text, str) else msgspec.convert(text, kind))
        except msgspec.DecodeError:
            found.append(None)
    table.refuse(np.array([it is None for it in found]), name, f"write JSON such as {form}.")
    return found


def _runs(values: list[Any], starts: Ints) -> Iterator[list[Any]]:
    return (values[start:stop] for start, stop in pairwise(starts.tolist()))


def _check_width(source: str, width: int) -> None:
    if width > _WIDEST:
        raise InputError(
            f"{source} has sparse contexts of {width:,} columns, and the limit in a file is {_WIDEST:,}. "
            "Leave out the columns that are not in use."
        )


def sparse_column(rows: SparseRows) -> tuple[str, pl.Series]:
    _check_width("The log", rows.shape[1])
    hashed = isinstance(rows, HashedRows)
    keys = rows.names_of(rows.columns) if isinstance(rows, HashedRows) else rows.columns.tolist()
    pairs = map(zip, _runs(keys, rows.starts), _runs(rows.values.tolist(), rows.starts), strict=True)
    return _HASHED if hashed else f"{_SPARSE}{rows.shape[1]}", as_json(map(dict, pairs))


def sparse_contexts(table: Table, names: list[str]) -> SparseRows | None:
    """None unless one of the features in `names` is a column of sparse rows."""
    match = next(filter(None, map(_CONTEXT.fullmatch, names)), None)
    if match is None:
        return None
    from scipy.sparse import csr_array

    for other in (name for name in names if name != match[0]):
        raise table.refusal(0, other, f"{match[0]} is the whole context. Move it there, or ignore it.")
    _check_width(table.source, width := int(match[1] or HASHED_WIDTH))
    place: Any = Annotated[int, msgspec.Meta(ge=0, lt=width)] if match[1] else str
    form = f'{{"0": 1.5}}, with keys under {width}' if match[1] else '{"user.age": 31, "device=phone": 1}'
    rows = _decoded(table, match[0], dict[place, _Number], form)
    numbers: dict[Any, int] = {}
    keys = np.array([numbers.setdefault(key, len(numbers)) for key in chain.from_iterable(rows)], np.int64)
    columns = np.array(list(numbers), np.int64) if match[1] else hashed_columns(list(numbers))
    owners, values = (
        np.repeat(np.arange(len(rows)), list(map(len, rows))),
        [it for row in rows for it in row.values()],
    )
    matrix = csr_array((values, (owners, columns[keys])), (len(rows), width), np.float64)
    matrix.eliminate_zeros()
    sparse = SparseRows(
        matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data, matrix.shape
    )
    return sparse if match[1] else HashedRows.named(sparse, list(numbers), columns, np.bincount(keys))


def affinity_lists(
    affinities: Mapping[str, Floats], pools: Pools, rows: Ints
) -> Iterator[tuple[str, pl.Series]]:
    cells, starts = pools.offers(rows), np.r_[0, np.cumsum(pools.sizes[rows])]
    for name, values in affinities.items():
        yield POOL_AFFINITY + name, as_json(_runs(values[cells].tolist(), starts))


def pool_affinities(
    table: Table, names: Iterable[str], pools: Pools | None, rows: Ints, arms: int
) -> dict[str, Floats]:
    """Rows x arms, for each of these columns that has a list for the pool. `rows` has each row's pool."""
    found: dict[str, Array] = {}
    for name in (name for name in names if name.startswith(POOL_AFFINITY)):
        if pools is None:
            raise table.refusal(0, name, "it follows the order of the row's pool. Add a column of pools.")
        check_affinities(
            table.source, (len(found) + 1) * len(rows) * arms, (len(found) + 1) * int(pools.sizes[rows].sum())
        )
        lists = _decoded(table, name, list[_Number], "[0.5, 1]")
        faults = np.array(list(map(len, lists))) != pools.sizes[rows]
        table.refuse(faults, name, "give one number for each arm of the row's pool, in its order.")
        values = found[name.removeprefix(POOL_AFFINITY)] = np.zeros((len(rows), arms))
        values[pools.offers(rows)] = list(chain.from_iterable(lists))
    return found


def item_mappings(table: Table) -> list[dict[str, float | str]]:
    return _decoded(table, ITEM_JSON, dict[str, _Number | str], '{"topic": "food", "length": 80}')
