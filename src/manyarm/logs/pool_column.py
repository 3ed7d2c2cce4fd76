"""A column of pools: lists, or text like `a|b|c`."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import polars as pl

from manyarm.errors import InputError
from manyarm.logs.frames import as_text
from manyarm.logs.log import Pools
from manyarm.logs.table import Table
from manyarm.logs.values import as_ids
from manyarm.logs.wording import option
from manyarm.numerics.arrays import Ints

# One id in a list that was saved as text: ["a", "b"] from JSON, ['a', 'b'] from pandas, [1 2] from NumPy.
_LISTED = r""""[^"]*"|'[^']*'|[^\s,\[\]]+"""
_REMEDY = f"If this column is not the pool, name it in {option('features')} or {option('ignore')}."


@dataclass(frozen=True)
class PoolColumn:
    """Each distinct pool once, in the order of first use."""

    members: pl.Series  # ids as text, one pool after another
    starts: Ints
    rows: Ints  # each row's pool

    def over(self, ids: list[str]) -> Pools:
        return Pools(self.starts, indices(self.members, ids))


def indices(text: pl.Series, distinct: list[str] | pl.Series) -> Ints:
    """Where each value stands in `distinct`."""
    return text.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int64)


def _printed_lists(text: pl.Series) -> pl.Series:
    if text.str.starts_with('["').all():
        with suppress(pl.exceptions.PolarsError):
            return text.str.json_decode(pl.List(pl.String)).list.eval(pl.element().fill_null(""))
    return text.str.extract_all(_LISTED).list.eval(pl.element().str.strip_chars("\"'"))


def read_pools(table: Table, name: str) -> PoolColumn:
    column = table.columns[name]
    if column.dtype == pl.Map or (isinstance(column.dtype, pl.List) and column.dtype.inner.is_nested()):
        raise InputError(f"{table.where(0, name)} is not a list of ids. {_REMEDY}")
    if column.dtype == pl.List:
        keys = column.cast(pl.List(pl.String)).list.eval(pl.element().fill_null("")).list.join("\0")
    else:
        keys = as_text(column)
    keys = keys.fill_null("")
    distinct = keys.unique(maintain_order=True)
    rows = indices(keys, distinct)
    if column.dtype == pl.List:
        lists = distinct.str.split("\0")
    elif distinct.str.contains(r"(?s)^(\[.*\])?$").all():
        lists = _printed_lists(distinct)
    else:
        lists = distinct.str.split("|").list.eval(pl.element().str.strip_chars())

    sizes = lists.list.len()
    for faults, problem in (
        ((sizes == 0) | lists.list.contains(""), "a pool needs at least one arm, and each arm an id"),
        (lists.list.n_unique() < sizes, "a pool must list each arm once"),
    ):
        if faults.any():
            table.refuse(faults.gather(rows), name, f"{problem}. {_REMEDY}")
    members = lists.explode()
    starts = np.concatenate([[0], np.cumsum(sizes.to_numpy(), dtype=np.int64)])
    if not distinct.str.starts_with('["').all():
        members = as_ids(members, members.unique())
    return PoolColumn(members, starts, rows)
