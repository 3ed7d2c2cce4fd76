"""The encoder: mappings, frames and unnamed columns become scaled numbers, categories and an intercept."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from manyarm.contexts import Flat, flattened
from manyarm.errors import LARGEST_VALUE, InputError, unknown_name
from manyarm.features.columns import Columns, level_text, text_for_number
from manyarm.features.listed import write_mappings
from manyarm.features.plain import Features, Table, check_width, is_vector
from manyarm.features.scaling import (
    MISSING,
    NUMBER,
    SQUARES,
    UNSCALED,
    Scaling,
    include,
    observe,
    restatement,
    rows_before_move,
    scale,
)
from manyarm.numerics.arrays import Floats, floats, padded
from manyarm.numerics.jit import entry_point
from manyarm.numerics.magnitude import magnitude
from manyarm.numerics.sparse_rows import SparseRows

_LOWEST = -LARGEST_VALUE


@functools.cache
def _entry_points() -> tuple[Callable[..., None], Callable[..., bool]]:
    rows = np.zeros((1, 1))
    scaling = Scaling(np.zeros(1, np.int64), np.zeros(1, np.int64), rows)
    return entry_point(scale, scaling, rows, rows), entry_point(observe, scaling, rows)


class Encoder(Features):
    """A raw vector has each number as given, or NaN for a missing one. Scaling it is a kernel's work."""

    def __init__(
        self, field: str, columns: Columns, only_key: str | None = None, stats: Floats | None = None
    ) -> None:
        super().__init__(field)
        self.columns, self.only_key = columns, only_key
        self.width, self.crossed = columns.width, tuple(columns.crossed)
        self.scaling = Scaling(
            padded(np.array(columns.roles, np.int64), self.width),
            padded(np.array(columns.partners, np.int64), self.width),
            padded(np.empty((0, 0)) if stats is None else stats, self.width, SQUARES + 1),
        )
        self._blank = np.where(self.scaling.roles == NUMBER, math.nan, 0.0)
        self._blank[0] = 1.0
        if not columns.scaled:
            flags = {feature: columns.partners[feature] for feature in columns.numbers.values()}
            self.unscaled = tuple((i, flag, columns.roles[flag] == MISSING) for i, flag in flags.items())
            self.scaling.roles[list(flags)] = UNSCALED
        self._unflagged = {name for name, feature in columns.numbers.items() if not columns.partners[feature]}
        self._number_features = np.fromiter(columns.numbers.values(), np.int64)
        self._key_count = len(columns.numbers.keys() | columns.categories.keys())
        self._raw, self._scaled = np.zeros((1, self.width)), np.zeros((1, self.width))
        self._x, self._stats_before = self._scaled[0], np.empty_like(self.scaling.stats)
        # Writing through a memoryview is twice as fast as through an array.
        self._raw_cells, self._blank_cells = self._raw[0].data, self._blank.data
        # An array's columns follow the intercept, unless a flag has come between.
        count = columns.array_width or 0
        self._array_shape = (count,) if count and len(columns.roles) == count + 1 else None
        self._raw_columns = self._raw[0, 1 : count + 1]
        self._raw[0] = self._blank
        self._scale, self._observe = _entry_points()

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoder, (self.field, self.columns, self.only_key, self.scaling.stats)

    @property
    def has_features(self) -> bool:
        return self.width > 1

    def vector(self, value: Any) -> Floats:
        self._write(value)
        self._scale(self.scaling, self._raw, self._scaled)
        return self._x  # type: ignore[no-any-return]

    def scaled(self, raw: Floats) -> Floats:
        result = np.empty(raw.shape)
        # The entry point takes nothing but contiguous floats.
        self._scale(self.scaling, np.ascontiguousarray(raw, float), result)
        return result

    def reads_as(self, other: Features) -> bool:
        return isinstance(other, Encoder) and (other.only_key, other.columns) == (self.only_key, self.columns)

    def raw(self, table: Table, rows: int) -> Floats:
        raw = np.empty((rows, self.width))
        raw[:] = self._blank
        if isinstance(table, Sequence):
            if self.only_key is None and write_mappings(self.columns, table, raw):
                return raw
            raw[:], written = self._blank, self._raw[0]
            for row, value in enumerate(table):
                if value is not None:
                    self._write(value)
                    raw[row] = written
        elif isinstance(table, np.ndarray | SparseRows):
            self._write_columns(np.asarray(table), raw)
        elif table is not None:
            from manyarm.features.frames import write_frame

            self._check_named()
            write_frame(self.field, self.columns, self._restricted(table), raw)
        return raw

    def admitting(self, table: Table, rows: int) -> Self:
        columns = self.columns.copy()
        novel: Iterable[Any]
        if isinstance(table, np.ndarray | SparseRows):
            novel = np.asarray(table[:1])
        elif table is None or isinstance(table, Sequence):
            novel = [None] if table is None else table
        else:
            from manyarm.features.frames import novel_rows

            self._check_named()
            novel = novel_rows(self.field, columns, self._restricted(table))
        for value in novel if rows else ():
            if (
                is_vector(value)
                and columns.array_width is None
                and not (columns.numbers or columns.categories)
            ):
                columns.array_width = len(value)
            columns.admit(self._flat(value))
        return type(self)(self.field, columns, self.only_key, self.scaling.stats)

    def observe(self, raw: Floats) -> Floats | None:
        before = self.scaling.stats.copy()
        return restatement(self.scaling, before) if observe(self.scaling, raw) else None

    def telling_rows(self, table: Table) -> list[int]:
        if table is None or isinstance(table, np.ndarray | SparseRows | Sequence):
            return []
        from manyarm.features.frames import novel_places

        return novel_places(self.columns, self._restricted(table))

    def include(self, after: Self, before: Self) -> None:
        for name, feature in after.columns.numbers.items():
            known = name in before.columns.numbers
            start = before.scaling.stats[feature] if known else np.zeros(SQUARES + 1)
            if name in self.columns.numbers:
                include(self.scaling.stats[self.columns.numbers[name]], after.scaling.stats[feature], start)

    def steady_rows(self, raw: Floats) -> int:
        return rows_before_move(self.scaling._replace(stats=self.scaling.stats.copy()), raw)

    def observe_one(self) -> Floats | None:
        if not self.columns.scaled:
            return None
        self._stats_before[...] = self.scaling.stats
        if not self._observe(self.scaling, self._raw):
            return None
        self._scale(self.scaling, self._raw, self._scaled)
        return restatement(self.scaling, self._stats_before)

    def restatement(self, earlier: Features) -> Floats | None:
        before = earlier.scaling.stats if isinstance(earlier, Encoder) else np.empty((0, 0))
        return restatement(self.scaling, padded(before, *self.scaling.stats.shape))

    def _write_usual(self, context: dict[Any, Any]) -> bool:
        """Write a flat mapping of known keys and categories, or give up."""
        raw, numbers, categories = self._raw_cells, self.columns.numbers, self.columns.categories
        raw[:] = self._blank_cells
        try:
            for name, value in context.items():
                kind = type(value)
                if (kind is float or kind is int or kind is bool) and _LOWEST <= value <= LARGEST_VALUE:
                    raw[numbers[name]] = value
                elif kind is str and (feature := categories[name].get(value)):
                    raw[feature] = 1.0
                elif kind is str and value.isascii() and (feature := self.columns.indicator(name, value)):
                    raw[feature] += 1.0
                else:
                    return False
        except KeyError:
            return False
        self.novel = len(context) < self._key_count and not context.keys() >= self._unflagged
        return bool(context)

    def _write(self, value: Any) -> None:
        if self._is_last(value):
            return
        if type(value) is dict and self._write_usual(value):
            self._last = value.copy()
            return
        usual = type(value) is np.ndarray and value.shape == self._array_shape and value.dtype == float
        if usual and magnitude(value) <= LARGEST_VALUE:
            self._raw_columns[...], self.novel = value, False
            return
        self._raw_cells[:] = self._blank_cells
        if is_vector(value):
            self._write_columns(floats(self.field, value, 1)[None], self._raw)
            self.novel = self.columns.array_width is None
            return
        flat = self._flat(value)
        if flat:
            self._check_named()
        self.novel = not (self.columns.started and flat.keys() >= self._unflagged)
        for name, entry in flat.items():
            if name in self.columns.numbers:
                if isinstance(entry, str):
                    raise text_for_number(self.field, name, entry)
                self._raw[0, self.columns.numbers[name]] = entry
            elif feature := self.columns.indicator(name, entry):
                self._raw[0, feature] += 1.0
            else:
                self.novel = True
        self._last = None if value is None else flat

    def _write_columns(self, table: Floats, raw: Floats) -> None:
        columns = self.columns
        columns.check_count(self.field, table.shape[1])
        if columns.array_width is not None:
            check_width(self.field, table.shape[1], columns.array_width)
            raw[:, self._number_features] = table
        elif names := [*columns.numbers, *columns.categories, *filter(None, [self.only_key])]:
            raise InputError(
                f"{self.field} is an array, but this bandit reads named values, such as {names[0]!r}."
            )

    def _check_named(self) -> None:
        if self.columns.array_width is not None:
            width = self.columns.array_width
            raise InputError(
                f"{self.field} has named values, but this bandit takes arrays of {width} numbers."
            )

    def _flat(self, value: Any) -> Flat:
        flat = flattened(self.field, floats(self.field, value, 1) if is_vector(value) else value)
        if self.only_key is not None:
            if not self.columns.started and self.only_key not in {
                *flat,
                *(() if is_vector(value) else value or ()),
            }:
                raise unknown_name(f"{self.field} key", self.only_key, flat)
            return {name: level_text(entry) for name, entry in flat.items() if name == self.only_key}
        self.columns.check_keys(self.field, flat)
        return flat

    def _restricted(self, frame: Any) -> Any:
        if self.only_key is None:
            return frame
        if self.only_key not in frame.columns:
            raise unknown_name(f"{self.field} column", self.only_key, frame.columns)
        return frame.select(self.only_key)
