"""Rewards that never came. The service's export has 0 for them, and names them in a column of its own."""

import numpy as np

from manyarm.errors import shown
from manyarm.logs.frames import as_text
from manyarm.logs.roles import OBJECTIVE
from manyarm.logs.table import Table
from manyarm.logs.values import numbers
from manyarm.logs.wording import counted, option
from manyarm.numerics.arrays import Floats, Ints

MISSING = "missing"


def made_up_for(table: Table, name: str, values: Floats, arms: Ints) -> Floats:
    """The rewards in column `name`, scaled so that those that came stand for those that did not.

    A row stands for those with its arm, and with a reward on the same other objectives. Unlike filling the
    gaps with a mean, that leaves intervals as wide as the missing rewards make them.
    """
    named = as_text(table.columns[MISSING]).str.split("|").list.contains(name.removeprefix(OBJECTIVE))
    if not (absent := named.fill_null(False).to_numpy()).any():
        return values
    others = [it for it in table.columns if it.startswith(OBJECTIVE) and it != name]
    earned = np.column_stack([absent & False, *(numbers(table, it, "reward") != 0 for it in others)])
    # Silence earns 0 on every objective. Beside that, a reward with one value is sent only when it is earned.
    if others and len(np.unique(values[~absent & earned.any(axis=1)])) < 2:
        table.notes.append(f"{shown(name)} has one value wherever it came, so it is 0 where it did not.")
        return values
    kinds = np.unique(np.column_stack([arms, earned]), axis=0, return_inverse=True)[1]
    table.notes.append(
        f"Took {counted(int(absent.sum()), 'row')} as lacking {shown(name)} by chance, and scaled up like "
        f"rows that have it. If it was 0 in those, say so with {option('ignore', MISSING)}."
    )
    scales = np.bincount(kinds) / np.maximum(np.bincount(kinds, ~absent), 1)
    return np.where(absent, 0.0, values * scales[kinds])
