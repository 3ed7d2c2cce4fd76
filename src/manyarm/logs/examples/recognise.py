"""Telling these formats from tables, and from each other, by how a file begins."""

import enum
import gzip
import os
import re
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from manyarm.errors import InputError
from manyarm.logs.sources import paths_of


class Format(enum.StrEnum):
    TEXT = "Vowpal Wabbit text"
    JSON = "Vowpal Wabbit JSON"
    YAHOO = "a Yahoo R6 log"


class ExampleFiles(NamedTuple):
    source: str
    paths: list[Path]
    format: Format


_BINARY = {".parquet", ".pq", ".xlsx", ".xlsm"}
_HEAD = 1 << 16
_SUFFIXES = {".vw", ".ldf", ".dsjson"}
_YAHOO = re.compile(r"^[ \t]*\d{9,10}[ \t]+\S+[ \t]+\S+[ \t]+\|user\b", re.MULTILINE)
_JSON_KEY = re.compile(
    r'"(_label_[cC]ost|_labelIndex|_outcomes|_multi)"\s*:|"_label"\s*:\s*("\d+:|\{\s*"(Action|Cost|Probability)")'
)
# A table may be divided by bars too, so a bar alone proves nothing.
_TEXT_START = re.compile(r"((shared|ccb|slates|ca|\d+:\S+)[ \t][^|\n,]*\||\|[^\s|]* +[^\s|:=]+[:=][^\s|])")
_HEADER = re.compile(r"[^|\n]*[,;]")
_LABEL = re.compile(
    r"^(ccb slot)?[ \t\d]*\d:[-+.\de]+:(0?\.\d|1(\.0*)?[ \t]|[\d.]+e-)[^|\n]*\|", re.MULTILINE
)


def example_files(source: Any) -> ExampleFiles | None:
    """The files that `source` names, if they are in one of these formats."""
    if not isinstance(source, str | os.PathLike):
        return None
    paths = paths_of(os.fspath(source))
    found = {path: _format_of(path) for path in paths}
    known = [(path, kind) for path, kind in found.items() if kind is not None]
    if not known:
        return None
    first, kind = known[0]
    for path, other in found.items():
        if other != kind and (other is not None or path.suffix.lower() in _BINARY or _head(path)):
            raise InputError(f"{first} is {kind}, but {path} is not: give files of one format.")
    return ExampleFiles(os.fspath(source), paths, kind)


def _format_of(path: Path) -> Format | None:
    """The first line may be broken, so the others count too, unless it could be a table's header."""
    head = _head(path)
    named = Path(path.name.lower().removesuffix(".gz")).suffix in _SUFFIXES
    if head.startswith(("{", "[") if named else "{") or ("\n{" in head and _JSON_KEY.search(head)):
        return Format.JSON if named or _JSON_KEY.search(head) else None
    if not head or (_HEADER.match(head) and not named and not _TEXT_START.match(head)):
        return None
    if _YAHOO.search(head):
        return Format.YAHOO
    return Format.TEXT if named or _TEXT_START.match(head) or _LABEL.search(head) else None


def _head(path: Path) -> str:
    """Its ASCII, in any encoding. A file's faults are for its reader to name."""
    try:
        # A pipe can be read only once.
        if path.suffix.lower() in _BINARY or not path.is_file():
            return ""
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rt", encoding="ascii", errors="ignore") as stream:
            return stream.read(_HEAD).replace("\0", "").lstrip()
    except OSError, EOFError, zlib.error:
        return ""
