"""Finding pages in a column of page numbers. The rows of a page stand together, top slot first."""

import numpy as np

from manyarm.numerics.arrays import Array, Ints


def page_starts(pages: Ints) -> Ints:
    return np.flatnonzero(np.diff(pages, prepend=-1))


def first_rows(pages: Ints) -> Ints:
    """For each row, the row at which its page begins."""
    starts = page_starts(pages)
    return np.repeat(starts, np.diff(starts, append=len(pages)))


def page_break(pages: Ints | None, row: int) -> int:
    """The first row from `row` on that splits no page."""
    while pages is not None and 0 < row < len(pages) and pages[row] == pages[row - 1]:
        row += 1
    return row


def sums_above(pages: Ints, values: Array) -> Array:
    """For each row, the sum of `values` over the slots above it."""
    sums: Array = np.cumsum(values) - values
    return sums - sums[first_rows(pages)]


def page_totals(pages: Ints, values: Ints) -> Ints:
    """For each row, the sum of `values` over its page."""
    starts = page_starts(pages)
    return np.repeat(np.add.reduceat(values, starts, dtype=np.int64), np.diff(starts, append=len(pages)))
