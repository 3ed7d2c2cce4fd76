"""A paper's experiment, from the tables that it prints."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Protocol, runtime_checkable

from rich.table import Table as RichTable

from manyarm.report.frames import Row, Tables
from manyarm.report.parts import Brief, Page, Picture, Say, Section, Table

_NUMBER = r"[-+]?\d[\d,]*(?:\.\d+)?%?"
# A cell holds one figure if it has one with a margin or with ends, or holds nothing else.
_FIGURE = re.compile(
    rf"(?<![\d.,])(?P<value>{_NUMBER})"
    rf"(?: ±(?P<margin>{_NUMBER})| \((?P<low>{_NUMBER}) to (?P<high>{_NUMBER})\))"
    rf"|^(?P<alone>{_NUMBER})$"
)


@runtime_checkable
class Reproduction(Protocol):
    def to_dict(self) -> dict[str, Any]: ...
    def renderables(self) -> Sequence[object]: ...


def brief(result: Reproduction) -> Brief:
    parts: Brief = [*_said(result, "lead")]
    for title, table, caption in _printed(result):
        parts += [Say(title, "lead"), table, Say(caption, "aside")]
    return [*parts, *_said(result, "point")]


def page(result: Reproduction) -> Page:
    facts = result.to_dict()
    sections = [Section(title, [table, Say(caption, "aside")]) for title, table, caption in _printed(result)]
    pictures = [it for it in result.renderables() if isinstance(it, Picture)]
    source = "simulated data" if facts["simulated"] else "a given log"
    return Page(
        f"A {'quick' if facts['quick'] else 'full'} run, seed {facts['seed']}",
        f"The {facts['paper']} paper's experiment, on {source}",
        [Section("What to know", _said(result, "point")), Section("Figures", pictures), *sections],
        opening=[Say(it.text) for it in _said(result, "lead")],
    )


def tables(result: Reproduction) -> Tables:
    return {"cells": lambda: _cells(result)}


def _said(result: Reproduction, tone: str) -> list[Say]:
    return [it for it in result.renderables() if isinstance(it, Say) and it.tone == tone]


def _printed(result: Reproduction) -> Iterator[tuple[str, Table, str]]:
    for it in result.renderables():
        if isinstance(it, RichTable):
            rows = list(zip(*(map(str, column.cells) for column in it.columns), strict=True))
            yield (
                str(it.title).strip(),
                Table([str(column.header) for column in it.columns], rows),
                str(it.caption),
            )


def _cells(result: Reproduction) -> Iterator[Row]:
    for title, table, _ in _printed(result):
        label = ""
        for line, (first, *cells) in enumerate(table.rows, 1):
            label = " ".join(first.split()) or label
            for head, text in zip(table.heads[1:], cells, strict=True):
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
