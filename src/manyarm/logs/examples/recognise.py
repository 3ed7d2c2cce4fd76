"""Telling these formats from tables, and from each other, by how a file begins."""

import enum
import gzip
import os
import re
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from manyarm.errors import InputError
from manyarm.logs.sources import _paths


class Format(enum.StrEnum):
    TEXT = "Vowpal Wabbit text"
    JSON = "Vowpal Wabbit JSON"
    YAHOO = "a Yahoo R6 log"


class ExampleFiles(NamedTuple):
    source: str
    paths: list[Path]
    format: Format


_HEAD = 1 << 16
_SUFFIXES = {".vw", ".ldf", ".dsjson"}
_YAHOO = re.compile(r"\s*\d{9,10} +\S+ +\S+ +\|user\b")
_JSON_KEY = re.compile(
    r'"(_label_[cC]ost|_labelIndex|_outcomes|_multi)"\s*:|"_label"\s*:\s*("\d+:|\{\s*"(Action|Cost|Probability)")'
)
# A table may be divided by bars too, so a bar alone proves nothing.
_TEXT_START = re.compile(r"\s*((shared|ccb|slates|ca|\d+:\S+)[ \t][^|\n,]*\||\|[^\s|]* +[^\s|:=]+[:=][^\s|])")
_BAR_START = re.compile(r"\s*(\d+[ \t]+)*[^\s|,;]*[ \t]*\|")
_LABEL = re.compile(r"^[ \t\d]*\d:[-+.\de]+:(0?\.\d|1(\.0*)?[ \t]|[\d.]+e-)[^|\n]*\|", re.MULTILINE)


def example_files(source: Any) -> ExampleFiles | None:
    """The files that `source` names, if they are in one of these formats."""
    if not isinstance(source, str | os.PathLike):
        return None
    paths = _paths(os.fspath(source))
    found = {path: _format_of(path) for path in paths}
    known = [(path, kind) for path, kind in found.items() if kind is not None]
    if not known:
        return None
    first, kind = known[0]
    for path, other in found.items():
        if other != kind and (other is not None or _head(path).strip()):
            raise InputError(f"{first} is {kind}, but {path} is not: give files of one format.")
    return ExampleFiles(os.fspath(source), paths, kind)


def _format_of(path: Path) -> Format | None:
    head = _head(path)
    named = not _SUFFIXES.isdisjoint(suffix.lower() for suffix in path.suffixes[-2:] if suffix != ".gz")
    if head.lstrip().startswith("{"):
        return Format.JSON if named or _JSON_KEY.search(head) else None
    if _YAHOO.match(head):
        return Format.YAHOO
    is_text = _TEXT_START.match(head) or (_BAR_START.match(head) and _LABEL.search(head))
    return Format.TEXT if is_text or (named and "|" in head) else None


def _head(path: Path) -> str:
    """Nothing for a pipe, which can be read only once. A file's faults are for its reader to name."""
    try:
        if not path.is_file():
            return ""
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as stream:
            return stream.read(_HEAD)
    except (OSError, EOFError, zlib.error):
        return ""
