"""Wide rows that are mostly zeros. SciPy's matrices are read through their own methods, without SciPy."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from manyarm.errors import LARGEST_VALUE, InputError, bad_number
from manyarm.numerics.arrays import Array, Floats, Ints, first_beyond, floats, joined_ranges

# Rows no wider than this become an array, which every policy takes.
NARROW = 512


def is_sparse(value: Any) -> bool:
    return hasattr(value, "tocsr")


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Row i has `values[starts[i] : starts[i + 1]]` in the same range of `columns`, which rise.

    To save memory, `columns` may be int32 and `values` float32.
    """

    starts: Ints
    columns: Array
    values: Array
    shape: tuple[int, int]

    @classmethod
    def of(cls, array: Floats) -> Self:
        rows, columns = np.nonzero(array)
        starts = np.searchsorted(rows, np.arange(len(array) + 1))
        return cls(starts, columns, array[rows, columns], (len(array), array.shape[1]))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        counts = np.concatenate([np.diff(part.starts) for part in parts])
        columns, values = (
            np.concatenate([getattr(it, name) for it in parts]) for name in ("columns", "values")
        )
        return cls(np.r_[0, np.cumsum(counts)], columns, values, (len(counts), parts[0].shape[1]))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | Ints) -> Self:
        if isinstance(rows, slice) and rows.step in (None, 1):
            # A range shares its entries, so that cutting a long log does not copy it.
            start, stop, _ = rows.indices(len(self))
            bounds = self.starts[start : max(start, stop) + 1]
            own, shape = slice(bounds[0], bounds[-1]), (len(bounds) - 1, self.shape[1])
            return type(self)(bounds - bounds[0], self.columns[own], self.values[own], shape)
        firsts = self.starts[:-1][rows]
        counts = self.starts[1:][rows] - firsts
        starts = np.r_[0, np.cumsum(counts)]
        entries = joined_ranges(firsts, counts)
        return type(self)(starts, self.columns[entries], self.values[entries], (len(counts), self.shape[1]))

    def toarray(self) -> Floats:
        array = np.zeros(self.shape)
        array[np.repeat(np.arange(len(self)), np.diff(self.starts)), self.columns] = self.values
        return array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.toarray(), dtype)

    def mapping(self, row: int) -> dict[str, float]:
        """One row, with each value named by its column."""
        own = slice(self.starts[row], self.starts[row + 1])
        return dict(zip(map(str, self.columns[own].tolist()), self.values[own].tolist(), strict=True))


def is_wide(table: Any) -> bool:
    """Whether these are sparse rows that are too wide for a model with dense matrices."""
    return isinstance(table, SparseRows) and table.shape[1] > NARROW


def checked_rows(field: str, matrix: Any) -> Floats | SparseRows:
    if matrix.dtype.kind not in "biuf" or matrix.ndim > 2:
        raise InputError(f"{field} has shape {matrix.shape} and type {matrix.dtype}: give rows of numbers.")
    own = (matrix.reshape(1, -1) if matrix.ndim == 1 else matrix).tocsr().astype(np.float64)
    if own.shape[1] <= NARROW:
        return floats(field, own.toarray(), 2)
    own.sum_duplicates()
    own.eliminate_zeros()
    if (index := first_beyond(own.data, LARGEST_VALUE)) is not None:
        row = np.searchsorted(own.indptr, index[0], "right") - 1
        raise bad_number(f"{field}[{row}, {own.indices[index[0]]}]", own.data[index[0]])
    return SparseRows(own.indptr.astype(np.int64), own.indices.astype(np.int64), own.data, own.shape)


def single_row(field: str, matrix: Any) -> Floats | dict[str, float]:
    """A context in a form that a `Decision` can hold."""
    if matrix.ndim > 1 and matrix.shape[0] != 1:
        raise InputError(f"{field} has shape {matrix.shape}: give one row, or use choose_many.")
    rows = checked_rows(field, matrix)
    return rows.mapping(0) if isinstance(rows, SparseRows) else rows[0]


def dense_row(mapping: Any, width: int) -> list[Any] | None:
    """A wide row again, from `single_row`'s mapping. None if the keys are not columns of such a row."""
    if width <= NARROW or not all(
        type(key) is str and key.isdecimal() and int(key) < width for key in mapping
    ):
        return None
    row = [0.0] * width
    for key, value in mapping.items():
        row[int(key)] = value
    return row
