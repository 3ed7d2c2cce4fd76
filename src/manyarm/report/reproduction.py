"""A paper's experiment: its result, and how that is told."""

import dataclasses
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from manyarm.report.frames import Row, Tables
from manyarm.report.parts import Brief, Page, Picture, Say, Section, Table
from manyarm.result import Result

_SKETCH = "A quick run is a sketch, with few events and settings. Do not rank policies by it."
_NUMBER = r"[-+]?\d[\d,]*(?:\.\d+)?%?"
# A cell holds one figure if it has one with a margin or with ends, or holds nothing else.
_FIGURE = re.compile(
    rf"(?<![\d.,])(?P<value>{_NUMBER})"
    rf"(?: ±(?P<margin>{_NUMBER})| \((?P<low>{_NUMBER}) to (?P<high>{_NUMBER})\))"
    rf"|^(?P<alone>{_NUMBER})$"
)


class Exhibit(NamedTuple):
    """A table with its title. A row may stop short."""

    title: str
    caption: str
    heads: Sequence[str]
    rows: Sequence[Sequence[str]]

    @property
    def table(self) -> Table:
        return Table(self.heads, [[*row, *[""] * (len(self.heads) - len(row))] for row in self.rows])

    @property
    def parts(self) -> Brief:
        return [self.table, Say(self.caption, "aside")]


class Account(NamedTuple):
    """Findings in words and tables."""

    data: str  # where it came from
    exhibits: Sequence[Exhibit]
    notes: Sequence[str]
    more: Mapping[str, Any]  # what the JSON holds beside the findings, such as claims


@dataclasses.dataclass(frozen=True)
class Reproduction(Result):
    """One run of a paper's experiment."""

    paper: str
    simulated: bool
    quick: bool
    seed: int
    findings: Any = dataclasses.field(repr=False)
    account: Account = dataclasses.field(repr=False)
    figures: tuple[Path, ...]

    @property
    def notes(self) -> list[str]:
        return [*self.account.notes, *[_SKETCH] * self.quick]

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON, with None for what is undefined."""
        heading = {name: getattr(self, name) for name in ("paper", "simulated", "quick", "seed")}
        return {
            **heading,
            "data": self.account.data,
            **_plain(self.findings),
            **_plain(self.account.more),
            "notes": self.notes,
            "figures": list(map(str, self.figures)),
        }


def brief(result: Reproduction) -> Brief:
    parts: Brief = [Say(result.account.data, "lead")]
    for exhibit in result.account.exhibits:
        parts += [Say(""), Say(exhibit.title, "lead"), *exhibit.parts]
    return [*parts, Say(""), *_points(result)]


def page(result: Reproduction) -> Page:
    source = "simulated data" if result.simulated else "a given log"
    return Page(
        f"A {'quick' if result.quick else 'full'} run, seed {result.seed}",
        f"The {result.paper} paper's experiment, on {source}",
        [
            Section("What to know", _points(result)),
            Section("Figures", list(map(Picture, result.figures))),
            *(Section(exhibit.title, exhibit.parts) for exhibit in result.account.exhibits),
        ],
        opening=[Say(result.account.data)],
    )


def tables(result: Reproduction) -> Tables:
    return {"cells": lambda: _cells(result)}


def _points(result: Reproduction) -> list[Say]:
    return [Say(note, "point") for note in result.notes]


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        value = vars(value)
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _cells(result: Reproduction) -> Iterator[Row]:
    for title, _, heads, rows in result.account.exhibits:
        label = ""
        for line, (first, *cells) in enumerate(rows, 1):
            label = " ".join(first.split()) or label
            for head, text in zip(heads[1:], cells, strict=False):
                place = {"table": title, "line": line, "row": label, "column": " ".join(head.split())}
                if text not in ("", "-"):
                    yield place | {"text": text} | _figure(text)


def _figure(text: str) -> Row:
    found = _FIGURE.search(text)
    parts = {name: _number(it) for name, it in (found.groupdict() if found else {}).items() if it}
    value = parts.get("value", parts.get("alone"))
    if value is not None and "margin" in parts:
        return {"value": value, "low": value - parts["margin"], "high": value + parts["margin"]}
    return {"value": value, "low": parts.get("low"), "high": parts.get("high")}


def _number(text: str) -> float:
    return float(text.replace(",", "").replace("%", "e-2"))
