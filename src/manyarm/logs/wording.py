"""How messages about a log name options, counts and lists."""

from collections.abc import Iterable

from manyarm.errors import shown

_NAMED = 5


def option(name: str, value: str = "") -> str:
    """An option, for a reader who may be at the command line or in Python."""
    flag = f"--{name.replace('_', '-')}"
    return f'{flag} {value} ({name}="{value}" in Python)' if value else f"{flag} ({name}= in Python)"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(values: Iterable[object]) -> str:
    """As a sentence names them."""
    names = list(map(shown, values))
    if len(names) > _NAMED:
        names[_NAMED - 1 :] = [f"{len(names) - _NAMED + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
