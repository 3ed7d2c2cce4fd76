"""Arm ids. Two ids are one arm when their text is the same."""

import numbers
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from manyarm.errors import InputError, check_text, shown

type ArmId = str | int
# Ids, or a mapping of id to item features (a mapping, a vector or None).
type Arms = Iterable[ArmId] | Mapping[Any, Any]

_PLAIN_INT = re.compile(r"0|-?[1-9][0-9]{0,17}")
_PLAIN_TYPES = frozenset({str, int})


def id_texts(ids: Sequence[ArmId]) -> list[str]:
    """The text of each id, having checked that they make a pool."""
    if not ids:
        raise InputError("The pool is empty: give at least one arm.")
    if not _PLAIN_TYPES.issuperset(map(type, ids)):
        for arm in ids:
            if isinstance(arm, bool) or not isinstance(arm, str | numbers.Integral):
                raise InputError(f"Arm id {shown(arm)} is a {type(arm).__name__}: ids are str or int.")
    texts = list(map(str, ids))
    check_text("An arm id", "".join(texts))
    if len(set(texts)) < len(texts):
        repeated = Counter(texts).most_common(1)[0][0]
        raise InputError(f"Arm {shown(repeated)} is in the pool twice: list each arm once.")
    return texts


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns")


def listed_ids(arms: Arms, field: str = "arms") -> tuple[ArmId, ...]:
    """The ids in whatever a caller gave as `arms`."""
    if isinstance(arms, np.ndarray) and arms.ndim == 1:
        return tuple(arms.tolist())
    if type(arms) is list:
        return tuple(arms)
    if isinstance(arms, str | bytes | np.ndarray) or not isinstance(arms, Iterable) or is_frame(arms):
        raise InputError(
            f"{field} is {shown(arms)}: give a list of ids, or a mapping of id to item features."
        )
    # A set's order differs between processes, and a seeded run must not.
    return tuple(sorted(arms, key=str) if isinstance(arms, set | frozenset) else arms)


def ids_from_text(texts: Sequence[str]) -> list[ArmId]:
    """Ids read from a file: ints if every one is an int as Python would print it, so `007` stays text."""
    if all(map(_PLAIN_INT.fullmatch, texts)):
        return list(map(int, texts))
    return list(texts)


def sorted_ids(ids: Iterable[ArmId]) -> list[ArmId]:
    """Numeric order where every id is an int, and else the order of their text."""
    listed = list(ids)
    numeric = all(_PLAIN_INT.fullmatch(str(arm)) for arm in listed)
    return sorted(listed, key=int) if numeric else sorted(listed, key=str)


def id_array(ids: Sequence[ArmId]) -> NDArray[Any]:
    """Ids as an array that gives each one back unchanged."""
    fits = all(type(arm) is int and abs(arm) < 2**63 for arm in ids)
    return np.array(ids, dtype=np.int64 if fits else object)
