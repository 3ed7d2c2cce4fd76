"""How often each item has been seen as of each row, in time and memory that follow the result's size."""

import numpy as np

from manyarm.numerics.arrays import Array, Ints
from manyarm.numerics.jit import loop
from manyarm.numerics.sparse_rows import SparseRows


def running_counts(
    items: Ints, firsts: Ints, stops: Ints, shape: tuple[int, int], places: Ints | None = None
) -> SparseRows:
    """Each user has a range of rows. A view counts from its row in `firsts` to that range's end, in `stops`.

    One user's views come in the order of `firsts`. Row i is put at `places[i]`, if that is given.
    """
    rows, width = shape
    counted = np.flatnonzero(firsts < stops)
    order = counted[np.argsort(stops[counted] * width + items[counted], kind="stable")]
    views = items[order], firsts[order], stops[order], np.arange(rows) if places is None else places
    starts = np.zeros(rows + 1, np.int64)
    _spread(*views, starts[1:], np.empty(0, np.int32), np.empty(0, np.float32))
    np.cumsum(starts, out=starts)
    columns, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    _spread(*views, starts[:-1].copy(), columns, values)
    return SparseRows(starts, columns, values, shape)


@loop
def _spread(
    items: Ints, firsts: Ints, stops: Ints, places: Ints, cursors: Ints, columns: Array, values: Array
) -> None:
    """Write each count to the rows that it holds for. Given no room, only move their cursors."""
    count = 0
    for view in range(len(items)):
        count += 1
        item, following = items[view], view + 1
        again = following < len(items) and items[following] == item and stops[following] == stops[view]
        for row in range(firsts[view], firsts[following] if again else stops[view]):
            entry = cursors[places[row]]
            cursors[places[row]] = entry + 1
            if len(columns):
                columns[entry], values[entry] = item, count
        if not again:
            count = 0
