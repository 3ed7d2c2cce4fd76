"""The one error that bad input raises, and the checks that many modules share."""

import difflib
import math
import numbers
from collections.abc import Iterable

# Far above real data, and low enough that sums of squares cannot overflow.
LARGEST_VALUE = 1e30
# Stands for a missing number among features that are left unscaled.
ABSENT = -LARGEST_VALUE


class InputError(ValueError):
    """Input that cannot be used. The message names the field, its value and the remedy."""


def shown(value: object) -> str:
    """A value as a message quotes it: short, and with control characters escaped."""
    if hasattr(value, "columns"):
        return f"a {type(value).__name__}"
    text = str(value) if isinstance(value, numbers.Real) else repr(value).replace("\n", " ")
    return text if len(text) <= 60 else text[:57] + "..."


def unknown_name(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a misspelt name, with the nearest right one."""
    names = list(known)
    nearest = difflib.get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {shown(nearest[0])}?" if nearest else ""
    listed = ", ".join(map(shown, names[:30])) + (f" and {len(names) - 30:,} more" if len(names) > 30 else "")
    return InputError(f"There is no {kind} {shown(name)}.{hint} Known: {listed or 'none'}.")


def check_text(field: str, text: str) -> None:
    """Refuse a lone surrogate, which JSON parsers let through and no file can hold."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{field} has {shown(text[error.start])}, which is not valid Unicode.") from None


def bad_number(field: str, value: object) -> InputError:
    return InputError(f"{field} is {shown(value)}: it must be a finite number within ±{LARGEST_VALUE:g}.")


def number(field: str, value: object) -> float:
    """`value` as a finite float. Text is refused even where it spells a number."""
    if type(value) is float and abs(value) <= LARGEST_VALUE:
        return value
    if isinstance(value, str | bytes) or getattr(value, "ndim", 0) != 0 or _odd_dtype(value):
        raise bad_number(field, value)
    try:
        result = float(value)  # type: ignore[arg-type]
    except TypeError, ValueError, OverflowError:
        raise bad_number(field, value) from None
    if not abs(result) <= LARGEST_VALUE:
        raise bad_number(field, value)
    return result


def _odd_dtype(value: object) -> bool:
    return getattr(getattr(value, "dtype", None), "kind", "f") not in "biuf"


def within(field: str, value: object, low: float, high: float = math.inf, *, above: bool = False) -> float:
    """`value` as a float from `low` to `high`; with `above`, `low` itself is refused."""
    result = number(field, value)
    if result < low or result > high or (above and result == low):
        bounds = f"{'above' if above else 'at least'} {low:g}"
        if high < math.inf:
            bounds += f" and at most {high:g}"
        raise InputError(f"{field} is {shown(value)}: it must be {bounds}.")
    return result


def whole(field: str, value: object, low: int) -> int:
    """`value` as an int of at least `low`."""
    if type(value) is int and value >= low:
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < low:
        raise InputError(f"{field} is {shown(value)}: it must be a whole number of at least {low}.")
    return int(value)


def flag(field: str, value: object) -> bool:
    if value not in (False, True):
        raise InputError(f"{field} is {shown(value)}: it must be True or False, which in text are 1 and 0.")
    return bool(value)
