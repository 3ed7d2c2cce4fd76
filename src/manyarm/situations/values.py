"""Reading single values out of live contexts and frames, where nothing odd may raise."""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from manyarm.contexts import flattened
from manyarm.errors import LARGEST_VALUE, InputError, check_text, shown
from manyarm.features.columns import level_text
from manyarm.numerics.arrays import Array

if TYPE_CHECKING:
    import polars as pl


def value_at(context: Any, key: str) -> Any:
    """The value that `flattened` would name `key`, or None if it is missing or NaN."""
    value = _child(context, key)
    dot = -1
    while value is None and (dot := key.find(".", dot + 1)) >= 0:
        if (inner := _child(context, key[:dot])) is not None:
            value = value_at(inner, key[dot + 1 :])
    return None if isinstance(value, float | np.floating) and value != value else value


def _child(holder: Any, key: str) -> Any:
    counted = key.isdecimal() and len(key) < 19
    if type(holder) is dict or isinstance(holder, Mapping):
        value = holder.get(key)
        return holder.get(int(key)) if value is None and counted else value
    listed = isinstance(holder, list | tuple) or (isinstance(holder, np.ndarray) and holder.ndim)
    return holder[int(key)] if counted and listed and int(key) < len(holder) else None


def _scalar(value: Any) -> float | str | None:
    if type(value) in (str, float, type(None)):
        return value  # type: ignore[no-any-return]
    try:
        return flattened("value", {"value": value}).get("value")
    except ValueError:
        return None


def text_of(value: Any) -> str | None:
    """The name of the concept that a value spells, or None if it is neither a number nor text."""
    # A float would merge 64-bit ids, such as those of map cells.
    if type(value) in (int, np.int64, np.uint64):
        return str(value) if abs(int(value)) <= LARGEST_VALUE else None
    scalar = _scalar(value)
    return None if scalar is None or scalar != scalar else level_text(scalar)


def number_of(value: Any) -> float:
    """A number or its text as a float, and anything else as NaN."""
    scalar = _scalar(value)
    try:
        return math.nan if scalar is None else float(scalar)
    except ValueError:
        return math.nan


def checked_key(field: str, key: object) -> str:
    if not isinstance(key, str) or not key:
        raise InputError(f"{field} is {shown(key)}: give the name of a context key, as text.")
    check_text(field, key)
    return str(key)


def column_at(frame: pl.DataFrame | None, key: str) -> pl.Series | None:
    return None if frame is None else frame.get_column(key, default=None)


def mapped(column: pl.Series, function: Callable[[Any], Any]) -> Array:
    """`function` of each row's value, called once for each distinct one and with None for a null."""
    distinct = column.drop_nulls().unique()
    results = np.array([function(value) for value in (None, *distinct)])
    codes = column.replace_strict(distinct, np.arange(1, len(results)), default=0)
    return np.asarray(results[codes.to_numpy()])
