"""Who saw each row: the column of users' ids, and a number for each user."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from manyarm.errors import shown
from manyarm.logs.frames import as_text
from manyarm.logs.pool_column import indices
from manyarm.logs.table import Table, plain
from manyarm.logs.values import ids, without_marks
from manyarm.logs.wording import counted, option
from manyarm.numerics.arrays import Array, Ints

# The first that exists is taken.
_NAMES = "user_id user.id uid visitor_id customer_id member_id user visitor customer"
_USUAL = list(map(plain, _NAMES.split()))
# With fewer values, a column is more likely to hold kinds of user, and is a useful feature.
FEWEST_USERS = 50
_NOBODY = ["anonymous", "anon", "guest", "unknown", "nan"]


def is_user_name(name: str) -> bool:
    """Whether it is a usual name, or a namespace and one that ends in `id`."""
    last = plain(name.rpartition(".")[2])
    return plain(name) in _USUAL or (last in _USUAL and last.endswith("id"))


def usual_user(table: Table, taken: Collection[str]) -> list[str]:
    """The column that clearly holds users' ids, if there is one."""
    free = {plain(name): name for name in table.columns if name not in taken}
    for name in [free[usual] for usual in _USUAL if usual in free]:
        column = table.columns[name]
        simple = column.dtype.is_numeric() or column.dtype in (pl.String, pl.Categorical, pl.Enum)
        if not simple or column.n_unique() < FEWEST_USERS:
            continue
        # Fractions are scores, not ids.
        if not (as_text(column.head(1000)).cast(pl.Float64, strict=False).fill_nan(None) % 1 != 0).any():
            table.notes.append(user_note(name))
            return [name]
    return []


def user_note(name: str) -> str:
    remedy = f"To learn from it instead, name it in {option('categorical')}."
    return f"Took column {shown(name)} as the user. {remedy}"


def user_numbers(table: Table, name: str) -> Ints:
    """From 0, in order of first appearance. A row with no id is a user of its own."""
    column = table.columns[name]
    if column.dtype.is_integer() and not column.has_nulls():
        return _in_order(column)
    known = np.ones(len(column), bool)
    if not (column.dtype.is_nested() or column.dtype == pl.Binary):
        text = as_text(column)
        distinct = text.unique()
        known = text.is_in(distinct.filter(is_someone(distinct)).implode()).fill_null(False).to_numpy()
        if not known.all():
            # Any id will do for them, while the others are checked.
            table = replace(table, columns={name: text.set(pl.Series(~known), "0")})
    texts = ids(table, name, "a user")
    return numbered_users(indices(texts, texts.unique()), known, name, table.notes)


def is_someone(texts: pl.Series) -> pl.Series:
    return (~without_marks(texts).str.to_lowercase().is_in(_NOBODY)).fill_null(False)


def numbered_users(codes: Ints, known: Array, name: str, notes: list[str]) -> Ints:
    """`user_numbers`, from a small number for each row's id and whether it has one."""
    if gaps := int((~known).sum()):
        notes.append(f"Took {counted(gaps, 'row')} with no id in {shown(name)} as one user each.")
    rows, firsts = np.arange(len(codes)), np.full(codes.max() + 1, len(codes))
    np.minimum.at(firsts, codes[known], rows[known])
    firsts = np.where(known, firsts[codes], rows)
    numbers: Ints = np.cumsum(firsts == rows)[firsts] - 1
    return numbers


def _in_order(keys: pl.Series) -> Ints:
    distinct = keys.unique(maintain_order=True)
    return keys.replace_strict(distinct, np.arange(len(distinct)), return_dtype=pl.Int64).to_numpy(
        writable=True
    )
