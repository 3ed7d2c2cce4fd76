"""Rows of features, dense or sparse, and the sums over them that touch only each row's shown arm."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse

from manyarm.numerics.arrays import Array, Floats, Ints, writable
from manyarm.numerics.jit import loop, step
from manyarm.numerics.packed import add_scaled, dot
from manyarm.numerics.sparse_rows import SparseRows

type Table = Floats | SparseRows

# With fewer non-zeros than one in so many, rows are worth keeping sparse.
_SPARSE = 5
_SAMPLE = 512


def compact(table: Table) -> Table:
    """The same rows, in the form that is the faster to multiply."""
    if isinstance(table, SparseRows):
        return table if _SPARSE * len(table.values) < math.prod(table.shape) else table.toarray()
    sample = table[:: max(len(table) // _SAMPLE, 1)]
    return SparseRows.of(table) if _SPARSE * np.count_nonzero(sample) < sample.size else table


def joined(tables: list[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    if all(isinstance(table, np.ndarray) for table in tables):
        return np.concatenate(tables)
    return SparseRows.joined([it if isinstance(it, SparseRows) else SparseRows.of(it) for it in tables])


def as_matrix(table: Table) -> Any:
    """An array, or SciPy's view of sparse rows."""
    if isinstance(table, SparseRows):
        return scipy.sparse.csr_array((table.values, table.columns, table.starts), table.shape)
    return table


def picked_columns(table: Table, columns: Ints) -> Table:
    if isinstance(table, SparseRows):
        own = as_matrix(table)[:, columns]
        return SparseRows(
            own.indptr.astype(np.int64), own.indices.astype(table.columns.dtype), own.data, own.shape
        )
    return table.take(columns, axis=1)


def scaled(table: Table, gains: Floats) -> Table:
    if isinstance(table, SparseRows):
        return SparseRows(table.starts, table.columns, table.values * gains[table.columns], table.shape)
    return table * gains


def has_blank_rows(table: Table) -> bool:
    return not (np.diff(table.starts) if isinstance(table, SparseRows) else table.any(axis=1)).all()


class Entries(NamedTuple):
    """A table as kernels take it. A dense one has no `columns`."""

    starts: Ints
    columns: Array
    values: Array

    @classmethod
    def of(cls, table: Table) -> Self:
        if isinstance(table, SparseRows):
            return cls(*map(writable, (table.starts, table.columns, table.values)))
        return cls(np.arange(len(table) + 1) * table.shape[1], np.empty(0, np.int64), writable(table).ravel())


@step
def _times(entries: Entries, row: int, weights: Floats) -> float:
    start, stop = entries.starts[row], entries.starts[row + 1]
    if len(entries.columns) == 0:
        return dot(entries.values[start:stop], weights)
    total = 0.0
    for entry in range(np.uint64(start), np.uint64(stop)):
        total += entries.values[entry] * weights[np.uint64(entries.columns[entry])]
    return total


@loop
def add_scores(entries: Entries, arms: Ints, weights: Floats, out: Floats) -> None:
    """Add the shown arms' scores to `out`. Column 0 of `weights` is the constant's."""
    for row in range(len(arms)):
        out[row] += weights[arms[row], 0] + _times(entries, row, weights[arms[row], 1:])


@loop
def add_click_losses(
    entries: Entries,
    arms: Ints,
    targets: Floats,
    costs: Floats,
    weights: Floats,
    slopes: Floats,
    rest: Floats,
) -> float:
    """The weighted cross-entropy of the shown arms' logits. Its gradient is added to `slopes`.

    `rest` has what else is in each logit, and gets its slope.
    """
    loss = 0.0
    for row in range(len(arms)):
        own, slope = weights[arms[row]], slopes[arms[row]]
        logit = rest[row] + own[0] + _times(entries, row, own[1:])
        odds = math.exp(-abs(logit))
        loss += costs[row] * (max(logit, 0.0) + math.log(1.0 + odds) - targets[row] * logit)
        rest[row] = error = costs[row] * ((1.0 if logit >= 0.0 else odds) / (1.0 + odds) - targets[row])
        slope[0], start, stop = slope[0] + error, entries.starts[row], entries.starts[row + 1]
        if len(entries.columns) == 0:
            add_scaled(slope[1:], error, entries.values[start:stop])
        else:
            for entry in range(np.uint64(start), np.uint64(stop)):
                slope[np.uint64(entries.columns[entry] + 1)] += error * entries.values[entry]
    return loss


@loop
def add_by_arm(entries: Entries, arms: Ints, costs: Floats, squared: bool, out: Floats) -> None:
    """Add each row's weighted features, or their squares, to its arm's row of `out`, after a constant."""
    for row in range(len(arms)):
        sums, start = out[arms[row]], entries.starts[row]
        sums[0] += costs[row]
        for entry in range(start, entries.starts[row + 1]):
            column = entries.columns[entry] if len(entries.columns) else entry - start
            value = entries.values[entry]
            sums[column + 1] += costs[row] * value * (value if squared else 1.0)
