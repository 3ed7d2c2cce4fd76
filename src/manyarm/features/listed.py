"""The encoder's work on a long list of flattened mappings, a key at a time, which spares a loop in Python."""

from collections.abc import Sequence
from itertools import repeat
from types import NoneType
from typing import Any

import numpy as np

from manyarm.features.columns import Columns
from manyarm.numerics.arrays import Floats

_FEWEST_ROWS = 16
# Mappings that share few of their keys are quicker taken one by one.
_LEAST_FILL = 0.25


def write_mappings(columns: Columns, table: Sequence[Any], raw: Floats) -> bool:
    """Returns False if the rows must be written one by one, which will also name any fault."""
    if len(table) < _FEWEST_ROWS or set(map(type, table)) != {dict} or columns.array_width is not None:
        return False
    names, rows = set().union(*table), np.arange(len(table))
    if len(names) > columns.limits.values or sum(map(len, table)) < _LEAST_FILL * len(names) * len(table):
        return False
    for name in names:
        values = list(map(dict.get, table, repeat(name)))
        if name in columns.numbers:
            if not {float, NoneType}.issuperset(map(type, values)):
                return False
            raw[:, columns.numbers[name]] = values
        else:
            known, distinct = columns.categories.get(name, {}).get, set(values)
            features = {it: 0 if it is None else known(it) or columns.indicator(name, it) for it in distinct}
            found = np.fromiter(map(features.get, values), np.int64, len(values))
            raw[rows, found] += found > 0
    return True
