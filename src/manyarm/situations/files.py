"""Ontologies in files: TOML and JSON mappings, and tables of child and parent."""

import json
import os
import re
import tomllib
from pathlib import Path
from typing import Any

from manyarm.errors import InputError, shown
from manyarm.files import PathLike

TREE_SUFFIXES = (".toml", ".json")
LARGEST_FILE = 64 * 2**20
_UNREAD = (".yaml", ".yml", ".owl", ".rdf", ".ttl", ".xml")
_CHILD_COLUMNS = ("child", "concept")


def suffix_of(path: PathLike) -> str:
    return Path(path).suffix.lower()


def read_tree(path: PathLike) -> dict[str, Any]:
    """The mapping in a TOML or JSON file."""
    source = os.fspath(path)
    if suffix_of(path) not in TREE_SUFFIXES:
        raise InputError(
            f"{source} is not a .toml or .json file. Give any other under its context key, "
            f"as in {{'place': {source!r}}}."
        )
    _check_size(source)
    try:
        text = _expanded(source).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{source} is not UTF-8 text: save it as UTF-8.") from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {source}: {cause}. Check the path.") from None
    try:
        toml = suffix_of(path) == ".toml"
        content = tomllib.loads(text) if toml else json.loads(text, object_pairs_hook=_without_repeats)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except (ValueError, RecursionError) as error:
        # The parsers give a line's number, but not the concept on it.
        line = re.search(r"line (\d+)", str(error))
        quoted = shown(text.split("\n")[int(line[1]) - 1 if line else -1].strip())
        remedy = 'Write each child once, as in "head office" = "work".' if toml else "Correct it."
        raise InputError(f"{source} cannot be read at {quoted}: {error}. {remedy}") from None
    if not isinstance(content, dict):
        raise InputError(f'{source} holds {shown(content)}: give an object, as in {{"office": "work"}}.')
    return content


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content: dict[str, Any] = {}
    for key, value in pairs:
        if key in content and content[key] != value:
            raise InputError(
                f"{shown(key)} is given twice, as {shown(content[key])} and {shown(value)}: keep one. "
                "A concept cannot have two parents."
            )
        content[key] = value
    return content


def read_pairs(path: PathLike) -> list[tuple[Any, Any]]:
    """The rows of a table with the columns child and parent. An empty parent marks a top."""
    from manyarm.logs.frames import first
    from manyarm.logs.sources import load
    from manyarm.logs.table import plain

    if suffix_of(path) in _UNREAD:
        raise InputError(f"{os.fspath(path)} is in a format that is not read: give TOML, JSON or CSV.")
    _check_size(os.fspath(path))
    table = load(path)
    parent = [name for name in table.columns if plain(name) == "parent"]
    others = [name for name in table.columns if name not in parent]
    child = [name for name in others if plain(name) in _CHILD_COLUMNS] or others
    if len(parent) != 1 or len(child) != 1:
        raise InputError(
            f"{table.source} has the columns {shown(list(table.columns))}: its first line must name the "
            "columns child and parent, with no title above it."
        )
    children, parents = table.columns[child[0]], table.columns[parent[0]]
    if (row := first(children.is_null())) is not None:
        raise table.refusal(row, child[0], "every row needs a child. To mark a top, leave its parent empty.")
    return list(zip(children, parents, strict=True))


def _expanded(source: str) -> Path:
    return Path(os.path.expanduser(source))  # noqa: PTH111 (Path raises for a file named ~draft.toml)


def _check_size(source: str) -> None:
    path = _expanded(source)
    if os.path.isfile(path) and path.stat().st_size > LARGEST_FILE:  # noqa: PTH113 (Path raises for a long name)
        raise InputError(
            f"{source} is over {LARGEST_FILE >> 20} MB, the limit for ontologies: check the path."
        )
