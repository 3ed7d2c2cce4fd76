"""Who saw each row: the column of users' ids, and a number for each user."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from manyarm.errors import shown
from manyarm.logs.frames import as_text
from manyarm.logs.pools import indices
from manyarm.logs.table import Table, counted, option, plain
from manyarm.logs.values import ids, without_marks
from manyarm.numerics.arrays import Ints

# The first that exists is taken.
_NAMES = "user_id user.id uid visitor_id customer_id member_id user visitor customer"
# With fewer values, a column is more likely to hold kinds of user, and is a useful feature.
_FEWEST_USERS = 50
_NOBODY = ["anonymous", "anon", "guest", "unknown", "nan"]


def usual_user(table: Table, taken: Collection[str]) -> list[str]:
    """The column that clearly holds users' ids, if there is one."""
    free = {plain(name): name for name in table.columns if name not in taken}
    for name in [free[usual] for usual in map(plain, _NAMES.split()) if usual in free]:
        column = table.columns[name]
        simple = column.dtype.is_numeric() or column.dtype in (pl.String, pl.Categorical, pl.Enum)
        if not simple or column.n_unique() < _FEWEST_USERS:
            continue
        # Fractions are scores, not ids.
        if not (as_text(column.head(1000)).cast(pl.Float64, strict=False).fill_nan(None) % 1 != 0).any():
            remedy = f"To learn from it instead, name it in {option('categorical')}."
            table.notes.append(f"Took column {shown(name)} as the user. {remedy}")
            return [name]
    return []


def user_numbers(table: Table, name: str) -> Ints:
    """From 0, in order of first appearance. A row with no id is a user of its own."""
    column = table.columns[name]
    if column.dtype.is_integer() and not column.has_nulls():
        return _in_order(column)
    known = np.ones(len(column), bool)
    if not (column.dtype.is_nested() or column.dtype == pl.Binary):
        text = as_text(column)
        named = without_marks(text.unique()).drop_nulls()
        named = named.filter(~named.str.to_lowercase().is_in(_NOBODY))
        known = text.is_in(named.implode()).fill_null(False).to_numpy()
        if gaps := int((~known).sum()):
            table.notes.append(f"Took {counted(gaps, 'row')} with no id in {shown(name)} as one user each.")
            # Any id will do for them, while the others are checked.
            table = replace(table, columns={name: text.set(pl.Series(~known), "0")})
    texts = ids(table, name, "a user")
    keys = np.where(known, indices(texts, texts.unique()), -1 - np.arange(len(column)))
    return _in_order(pl.Series(keys))


def _in_order(keys: pl.Series) -> Ints:
    distinct = keys.unique(maintain_order=True)
    return keys.replace_strict(distinct, np.arange(len(distinct)), return_dtype=pl.Int64).to_numpy(
        writable=True
    )
