"""What all feature makers provide, and the two that do no encoding."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from manyarm.contexts import flattened, plainly_equal
from manyarm.errors import LARGEST_VALUE, InputError
from manyarm.numerics.arrays import Floats, first_beyond, floats, writable
from manyarm.numerics.sparse_rows import SparseRows, dense_row

if TYPE_CHECKING:
    import polars as pl

# Many contexts: an array, sparse rows, a frame, a list of single ones, or None for as many empty ones.
type Table = Floats | SparseRows | pl.DataFrame | Sequence[Any] | None


def is_vector(value: Any) -> bool:
    # Asking about an abstract class is slow, and this runs for each arm of a pool.
    return type(value) is np.ndarray or not (value is None or isinstance(value, (dict, Mapping)))


class Features:
    """Makes vectors of no features, for a model that reads none. Bad values are refused all the same.

    Only `admitting`, `observe`, `observe_one` and `include` learn; choosing changes nothing.
    """

    width = 0
    largest = LARGEST_VALUE
    crossed: tuple[int, ...] = ()
    unscaled: tuple[tuple[int, int, bool], ...] = ()  # as in a model's `Layout.numbers`
    # Set by `vector`: whether that value holds something for which `admitting` would make room.
    novel = False
    _last: Any = False  # a copy of the value last given to `vector`, if its work has been kept

    def __init__(self, field: str) -> None:
        self.field = field

    @property
    def has_features(self) -> bool:
        return self.width > 0

    def vector(self, value: Any) -> Floats:
        """The features of one value. The array may be reused by the next call."""
        if is_vector(value):
            floats(self.field, value, 1)
        elif value:
            flattened(self.field, value)
        return np.empty(0)

    def reads_as(self, other: Features) -> bool:
        """Whether the two give the same `raw` rows."""
        return self is other

    def raw(self, table: Table, rows: int) -> Floats:
        """A row for each value, before scaling."""
        if isinstance(table, Sequence):
            return np.array([self.vector(value) for value in table]).reshape(rows, self.width)
        return np.empty((rows, 0))

    def scaled(self, raw: Floats) -> Floats:
        return raw

    def matrix(self, table: Table, rows: int) -> Floats:
        return self.scaled(self.raw(table, rows))

    def admitting(self, table: Table, rows: int) -> Self:
        """A copy with room for what is new in these rows, and with statistics of its own."""
        return self

    def observe(self, raw: Floats) -> Floats | None:
        """Count rows that have been admitted. If the scaling moves, returns its restatement."""
        return None

    def telling_rows(self, table: Table) -> list[int]:
        """The rows of a log's chunk that `admitting` needs, if it would not find all in any one of them."""
        return []

    def include(self, after: Self, before: Self) -> None:
        """Count the rows, already admitted here, that `after` has observed since it was `before`."""

    def steady_rows(self, raw: Floats) -> int:
        """How many of these rows can be counted before the scaling moves."""
        return len(raw)

    def observe_one(self) -> Floats | None:
        """Count the value last given to `vector`. If the scaling moves, returns its restatement."""
        return None

    def restatement(self, earlier: Features) -> Floats | None:
        """The matrix that takes `earlier`'s vectors, padded with zeros, to ours; None if they are equal."""
        return None

    def _is_last(self, value: Any) -> bool:
        """A reward often follows its choice, and a list has many. Any other value makes it forget."""
        if (type(value) is dict or value is None) and plainly_equal(value, self._last):
            return True
        self._last = False
        return False


class Untouched(Features):
    """Takes an array as the feature vector itself."""

    def __init__(self, field: str, width: int, largest: float) -> None:
        super().__init__(field)
        if not width:
            raise InputError(f"{field} is an empty array: give at least one feature, or None.")
        self.width, self.largest = width, largest
        self.crossed = tuple(range(width))

    def vector(self, value: Any) -> Floats:
        if value is None:
            raise self._wrong_kind("None")
        if not is_vector(value) and (value := dense_row(value, self.width)) is None:
            raise self._wrong_kind("a mapping")
        return self._checked(floats(self.field, value, 1))

    def raw(self, table: Table, rows: int) -> Floats:
        if isinstance(table, Sequence):
            return super().raw(table, rows)
        if isinstance(table, SparseRows):
            check_width(self.field, table.shape[1], self.width)
            table = table.toarray()
        if not isinstance(table, np.ndarray):
            raise self._wrong_kind("None" if table is None else "a frame")
        return self._checked(table)

    def _checked(self, array: Floats) -> Floats:
        check_width(self.field, array.shape[-1], self.width)
        if (index := first_beyond(array, self.largest)) is not None:
            raise InputError(
                f"{self.field}{index} is {array[tuple(index)]:g}, and this policy loses its precision past "
                f"{self.largest:g}. Scale the array, or give a mapping or a frame, which is scaled for you."
            )
        return writable(array)

    def _wrong_kind(self, given: str) -> InputError:
        return InputError(f"{self.field} is {given}, but this bandit takes arrays of {self.width} numbers.")


def check_width(field: str, given: int, wanted: int) -> None:
    if given != wanted:
        raise InputError(f"{field} has width {given}, but this bandit has learned from width {wanted}.")
