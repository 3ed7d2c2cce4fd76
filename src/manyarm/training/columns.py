"""The columns of a raw array: which are worth a weight, and what one L2 means where their units differ."""

import numpy as np

from manyarm.numerics.arrays import Floats, Ints, spread_over
from manyarm.numerics.sparse_rows import SparseRows
from manyarm.training.rows import Rows

_SAMPLE = 20_000
_LARGEST_COUNT = 5000


def commonest(counts: Ints, most: int) -> Ints:
    """Up to so many of the columns that are in use, in their own order. There is always one."""
    return np.sort(np.argsort(-counts, kind="stable")[: max(min(most, int(np.count_nonzero(counts))), 1)])


def gains_for(rows: Rows) -> Floats:
    """1 for counts and indicators, which share a unit. Any other column is brought to a size of about 1."""
    sample = rows.taken(spread_over(len(rows), _SAMPLE)).x
    sample = sample if isinstance(sample, SparseRows) else SparseRows.of(sample)
    values = sample.values.astype(np.float64)
    odd = (values != np.round(values)) | (np.abs(values) > _LARGEST_COUNT)
    present, measures, squares = (
        np.bincount(sample.columns, it, rows.width) for it in (None, odd, values**2)
    )
    sizes = np.sqrt(squares / np.maximum(present, 1))
    return np.divide(
        1.0, sizes, out=np.ones(rows.width), where=((measures > 0) | (present == len(sample))) & (sizes > 0.0)
    )
