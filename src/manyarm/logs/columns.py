"""The columns that `Log.from_arrays` is given, checked."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from manyarm.arms import ArmId, id_texts
from manyarm.errors import InputError
from manyarm.numerics.arrays import Array, Floats, Ints, floats


def distinct_ids(arms: Any) -> tuple[list[ArmId], Ints]:
    """The distinct ids in a column, and each row's index among them."""
    column = np.asarray(arms, dtype=object if isinstance(arms, list | tuple) else None)
    if column.ndim != 1 or not len(column):
        raise InputError(
            f"arms has shape {column.shape}: a log needs one arm id per row, and at least one row."
        )
    if column.dtype.kind in "iu" and column.min() >= 0 and column.max() < 2**20:
        column = column.astype(np.int64, copy=False)
        seen = np.bincount(column) > 0
        present: list[ArmId] = list(np.flatnonzero(seen).tolist())
        return present, column if seen.all() else (np.cumsum(seen) - 1)[column]
    values = column.tolist()
    for example in dict(zip(map(type, values), values, strict=True)).values():
        id_texts([example])
    by_text = {str(arm): arm for arm in dict.fromkeys(values)}
    numbers = {text: number for number, text in enumerate(by_text)}
    return list(by_text.values()), np.fromiter(
        map(numbers.__getitem__, map(str, values)), np.int64, len(values)
    )


def id_numbers(owner: str, ids: Any) -> Ints:
    """Users or pages, numbered in order of first appearance. Two ids are one when their text is the same."""
    column = np.asarray(ids, dtype=object if isinstance(ids, list | tuple) else None)
    if column.ndim != 1:
        raise InputError(f"{owner}s has shape {column.shape}: give one id per row.")
    if column.dtype.kind in "iu":
        _, firsts, found = np.unique(column, return_index=True, return_inverse=True)
        return np.argsort(np.argsort(firsts))[found]
    texts = [str(int(one) if isinstance(one, float) and one.is_integer() else one) for one in column.tolist()]
    numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
    # How Python, NumPy and pandas print a missing value.
    for text in ("", "None", "nan", "<NA>", "NaT"):
        if text in numbers:
            raise InputError(
                f"{owner}s[{texts.index(text)}] is {text or 'empty'}: every row needs a {owner}'s id. "
                f"Give an unknown {owner} an id of its own."
            )
    return np.fromiter(map(numbers.__getitem__, texts), np.int64, len(texts))


def reward_columns(rewards: Any) -> tuple[tuple[str, ...], Floats]:
    if not isinstance(rewards, Mapping):
        return ("reward",), floats("rewards", rewards, 1)[:, None]
    columns = [floats(f"rewards[{name!r}]", column, 1) for name, column in rewards.items()]
    if len(set(map(len, columns))) != 1:
        raise InputError("rewards must map at least one objective to a column, all of the same length.")
    return tuple(map(str, rewards)), np.column_stack(columns)


def checked_propensities(propensities: Any, rows: int) -> Floats:
    if propensities is None:
        raise InputError(
            "propensities is None. Give the probability with which each row's arm was chosen; "
            "if the arms were drawn uniformly at random, that is 1 / the number of arms."
        )
    column = floats("propensities", propensities, 0, 1)
    if column.size and not (column.min() > 0 and column.max() <= 1):
        row = int(np.argmax((column <= 0) | (column > 1)))
        raise InputError(f"propensities[{row}] is {column.flat[row]}: a propensity must lie in (0, 1].")
    return column if column.ndim else np.broadcast_to(column, rows)


def as_seconds(times: Any) -> Floats:
    column = np.asarray(times)
    if column.dtype.kind == "M":
        column = (column - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return floats("times", column, 1)


def bad_positions(values: Floats) -> Ints:
    return np.flatnonzero((values != np.floor(values)) | (values < 0) | (values > 2**31))


def checked_positions(positions: Any) -> Ints:
    values = floats("positions", positions, 1)
    for row in bad_positions(values)[:1]:
        raise InputError(f"positions[{row}] is {values[row]}: a position is a whole number, from 0 or 1.")
    return values.astype(np.int64)


def checked_pins(pinned: Any) -> Array | None:
    values = floats("pinned", pinned, 1)
    for row in np.flatnonzero((values != 0) & (values != 1))[:1]:
        raise InputError(f"pinned[{row}] is {values[row]}: give True or False for each row.")
    return values == 1 if values.any() else None
