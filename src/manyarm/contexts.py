"""A raw context, or an item's raw features, as a flat mapping of names to numbers and text."""

import decimal
import enum
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from manyarm.errors import LARGEST_VALUE, InputError, check_text, number, shown

type Flat = dict[str, float | str]

_DEEPEST = 8


def flattened(field: str, value: Any) -> Flat:
    """Nested mappings and lists get dotted names, as in `user.age` or `topics.0`. None means missing."""
    if type(value) is dict and (flat := _usual(value)) is not None:
        return flat
    flat = {}
    if value is not None:
        _add(flat, field, "", value, 0)
    for name, entry in flat.items():
        if not name.isascii() or (isinstance(entry, str) and not entry.isascii()):
            check_text(f"{field}[{name!r}]", f"{name}{entry}")
    return flat


def plain_copy(value: Any) -> Any:
    """A deep copy of a value that `flattened` accepts, in types that JSON gives back unchanged."""
    value = _native(value)
    if isinstance(value, Mapping):
        return {key if type(key) is int else str(key): plain_copy(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain_copy, value))
    return value if isinstance(value, str | int | None) else float(value)


def plainly_equal(value: Any, flat: Any) -> bool:
    try:
        return value == flat  # type: ignore[no-any-return]
    except ValueError, TypeError:  # it holds an array or a missing value, which has no plain truth
        return False


def _usual(mapping: dict[Any, Any]) -> Flat | None:
    """A copy, if it has only plain numbers and text, and so needs no more checks."""
    flat = mapping.copy()
    try:
        for name, value in mapping.items():
            kind = type(value)
            if kind is str:
                value.encode()
            elif not ((kind is float or kind is int or kind is bool) and abs(value) <= LARGEST_VALUE):
                return None
            elif kind is not float:
                flat[name] = float(value)
            if type(name) is not str:
                return None
            name.encode()
    except UnicodeEncodeError:
        return None
    return flat


def _native(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, enum.Enum):
        return value.value if isinstance(value.value, str) else value.name
    return value


def _add(flat: Flat, field: str, name: str, value: Any, depth: int) -> None:
    value = _native(value)
    if value is None:
        return
    if isinstance(value, Mapping | list | tuple):
        if depth == _DEEPEST:
            raise InputError(f"{field}[{name!r}] is nested more than {_DEEPEST} deep: flatten it.")
        for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value):
            _add(flat, field, f"{name}.{key}" if depth else str(key), inner, depth + 1)
    elif not depth:
        raise InputError(f"{field} is {shown(value)}: give a mapping of names to values, or an array.")
    elif name in flat:
        raise InputError(f"{field} has two values named {name!r}: rename one.")
    elif isinstance(value, str):
        flat[name] = value
    elif isinstance(value, numbers.Real | decimal.Decimal):
        flat[name] = number(f"{field}[{name!r}]", value)
    else:
        raise InputError(f"{field}[{name!r}] is {shown(value)}: give a number, text, or None for missing.")
