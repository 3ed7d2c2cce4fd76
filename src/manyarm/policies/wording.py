"""A preset's options as text, and back. A value that holds a separator stands in JSON's double quotes."""

import json
import re
from collections.abc import Mapping
from typing import Any

from manyarm.errors import InputError, shown

_NAME_LISTS = ("objectives", "minimise", "known")
NUMBER_LISTS = ("visibility", "signals", "weights", "scales", "priorities")
_TEXTS = ("name", "by", "ontologies", "critical", "diversity", "model", "start")


def written(option: str, value: Any) -> str:
    if option in _NAME_LISTS:
        return "+".join(_quoted(it, ',+"') for it in (value.split("+") if isinstance(value, str) else value))
    if isinstance(value, list | tuple):
        return "+".join(written(option, it) for it in value)
    if isinstance(value, str):
        return _quoted(value, ',"')
    return str(int(value) if isinstance(value, bool) else value).removesuffix(".0").replace("e+", "e")


def parsed(spec: str) -> dict[str, Any]:
    """Text such as `linucb:alpha=0.5`, as a mapping of `name` and the options."""
    name, _, settings = spec.partition(":")
    found: dict[str, Any] = {"name": name}
    for setting in _divided(settings, ","):
        option, equals, value = map(str.strip, setting.partition("="))
        option = _keyword(option)
        if not equals or option in found:
            raise InputError(
                f"In policy {shown(spec)}, write each option once, as name=value: {shown(setting)}."
            )
        found[option] = _read(option, value)
    return found


def as_keywords(options: Mapping[Any, Any]) -> dict[str, Any]:
    """From a file or a request, in which a number may stand in quotes."""
    named = {_keyword(str(option)): value for option, value in options.items()}
    return {
        option: _read(option, it) if isinstance(it, str) and option not in (*_TEXTS, *_NAME_LISTS) else it
        for option, it in named.items()
    }


def _keyword(option: str) -> str:
    # Python keeps the word for itself.
    return "lam" if option == "lambda" else option.replace("-", "_")


def _read(option: str, text: str) -> Any:
    if option in _NAME_LISTS:
        return [_unquoted(option, it) for it in _divided(text, "+")]
    if option in NUMBER_LISTS:
        return list(map(_number, re.split(r"(?<![eE])\+", text)))
    return _unquoted(option, text) if option in _TEXTS else _number(text)


def _divided(text: str, separator: str) -> list[str]:
    """The parts between separators that are outside quotes."""
    parts = re.findall(rf'(?:"(?:\\.|[^"\\])*"|[^{separator}])+', text)
    return list(filter(None, map(str.strip, parts)))


def _quoted(text: str, marks: str) -> str:
    plain = text.isprintable() and text == text.strip() and not set(marks) & set(text)
    return text if plain else json.dumps(text, ensure_ascii=not text.isprintable())


def _unquoted(option: str, text: str) -> Any:
    try:
        return json.loads(text) if text.startswith('"') else text
    except ValueError:
        raise InputError(
            f'{option} has {shown(text)}: put the whole value in quotes, as in "a, b".'
        ) from None


def _number(text: str) -> int | float | str:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    # The option's own check names it and refuses it.
    return text
