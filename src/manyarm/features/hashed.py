"""Features for a sparse model: every value is a category, named by a hash, so there is no vocabulary to keep.

A vector holds how many features are active, then the hash of each. Any rest is padding.
"""

import functools
import math
import zlib
from collections import Counter
from collections.abc import Sequence
from itertools import chain, starmap
from typing import Any

import numpy as np

from manyarm.contexts import Flat, flattened
from manyarm.errors import InputError
from manyarm.features.columns import CONTEXT_LIMITS, level_text
from manyarm.features.plain import Features, Table, is_vector
from manyarm.features.wide import LIST_PLACE, Selection, frame_rows, hashed_row
from manyarm.numerics.arrays import Array, Floats, Ints, floats
from manyarm.numerics.jit import pasted
from manyarm.numerics.sparse_rows import SparseRows

MOST_VALUES = CONTEXT_LIMITS.values
# The count, the intercept, and up to two features for each value.
WIDTH = 2 + 2 * MOST_VALUES
# No hash is this large, or negative.
_INTERCEPT, _ABSENT = 2**32, -1
# Whole numbers up to this size have a bin to themselves.
_ALONE = 3.0


@pasted
def active_features(x: Floats) -> Floats:
    """The first is the intercept."""
    return x[1 : 1 + int(x[0])]


class Hashed(Features):
    """Takes mappings, frames, arrays and sparse rows. An array's non-zeros are named by their place."""

    width = WIDTH

    def __init__(self, field: str, selection: Selection | None = None) -> None:
        """`selection` has the width of a hashed log, if named values must go to its columns."""
        super().__init__(field)
        self.selection = selection

    def __reduce__(self) -> tuple[Any, ...]:
        return Hashed, (self.field, self.selection)

    def vector(self, value: Any) -> Floats:
        if not self._is_last(value):
            flat = self._flat(value)
            features = _hashes(flat)
            self._x = np.array([len(features) + 1, _INTERCEPT, *features], float)
            self._last = False if self.selection else flat
        return self._x

    def _flat(self, value: Any) -> Flat:
        if is_vector(value):
            value = SparseRows.of(floats(self.field, value, 1)[None]).mapping(0)
        elif self.selection:
            sums = Counter[str]()
            for column, _, number in hashed_row(self.field, value, self.selection.width):
                sums.update({str(column): number})
            value = {column: total for column, total in sums.items() if total}
        flat = flattened(self.field, value)
        self._check_count(len(flat))
        return flat

    def raw(self, table: Table, rows: int) -> Floats:
        """Only as wide as the fullest row needs."""
        if isinstance(table, Sequence):
            return _vectors(_padded([_hashes(self._flat(value)) for value in table]))
        if table is None:
            return _vectors(np.empty((rows, 0), np.int64))
        if isinstance(table, np.ndarray | SparseRows):
            return _vectors(self._of_rows(SparseRows.of(table) if isinstance(table, np.ndarray) else table))
        if self.selection:
            return self.raw(frame_rows(table), rows)
        self._check_count(table.width)
        columns = [np.empty((rows, 0), np.int64)]
        for column in table.iter_columns():
            if column.dtype.is_numeric():
                numbers, found = _distinct(column.to_numpy())
                columns.append(_table_of([column.name] * len(numbers), numbers.tolist())[found])
            elif len(values := column.drop_nulls().unique()):
                found = column.replace_strict(values, np.arange(len(values)), default=-1).to_numpy()
                columns.append(_table_of([column.name] * len(values), values.to_list())[found])
        return _vectors(np.hstack(columns))

    def _of_rows(self, table: SparseRows) -> Ints:
        counts = np.diff(table.starts)
        self._check_count(most := int(counts.max(initial=0)))
        values, value_codes = _distinct(table.values)
        codes = table.columns.astype(np.int64) * len(values) + value_codes
        pairs, found = np.unique(codes, return_inverse=True)
        columns, value_codes = np.divmod(pairs, max(len(values), 1))
        entries = np.full((len(table), most), -1)
        entries[np.arange(most) < counts[:, None]] = found
        known = _table_of(list(map(str, columns.tolist())), values[value_codes].tolist())
        return known[entries].reshape(len(table), most * known.shape[1])  # type: ignore[no-any-return]

    def _check_count(self, count: int) -> None:
        if count > MOST_VALUES:
            raise InputError(f"{self.field} has {count:,} active values, and the limit is {MOST_VALUES:,}.")


def _hashes(flat: Flat) -> tuple[int, ...]:
    return tuple(chain.from_iterable(starmap(_features_of, flat.items())))


def _features_of(name: str, value: float | str) -> tuple[int, ...]:
    """A number falls in one of two bins for each doubling. A whole one may be a code, so is also itself."""
    if isinstance(value, str):
        return (zlib.crc32(level_text(value).encode(), _key_hash(name, True)),)
    key, whole = _key_hash(name, False), value.is_integer()
    own = (zlib.crc32(level_text(value).encode(), key),) if whole else ()
    if whole and abs(value) <= _ALONE:
        return own
    fraction, exponent = math.frexp(value)
    return (*own, zlib.crc32(f"~{int(4 * fraction)}~{exponent}".encode(), key))


def _distinct(numbers: Floats) -> tuple[Floats, Ints]:
    """One of each group that `_features_of` cannot tell apart, and each one's group. NaN has -1."""
    given = np.flatnonzero(~np.isnan(numbers))
    values, groups = numbers[given].astype(float), np.full(len(numbers), -1)
    fractions, exponents = np.frexp(values)
    bins = 8 * exponents + np.trunc(4 * fractions) + 0.5
    _, firsts, groups[given] = np.unique(
        np.where(values == np.trunc(values), values, bins), return_index=True, return_inverse=True
    )
    return values[firsts], groups


@functools.lru_cache(4 * MOST_VALUES)
def _key_hash(name: str, text: bool) -> int:
    # A list of text is a bag of words: where one stands does not matter.
    return zlib.crc32(f"{LIST_PLACE.sub('', name) if text else name}=".encode())


def _table_of(names: list[str], values: list[Any]) -> Ints:
    """A row of features for each value, then one of none for a missing value."""
    return _padded([*map(_features_of, names, values, strict=False), ()])


def _padded(found: list[tuple[int, ...]]) -> Ints:
    width = max(map(len, found), default=0)
    padding = (_ABSENT,) * width
    return np.array([(own + padding)[:width] for own in found], np.int64).reshape(len(found), width)


def _vectors(features: Array) -> Floats:
    present = features != _ABSENT
    counts = present.sum(axis=1)
    x = np.zeros((len(features), 2 + counts.max(initial=0)))
    x[:, 0], x[:, 1] = counts + 1, _INTERCEPT
    x[:, 2:][np.arange(x.shape[1] - 2) < counts[:, None]] = features[present]
    return x
