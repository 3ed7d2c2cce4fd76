"""What results are told in. Parts hold plain text, which no medium reads as markup."""

import base64
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from rich import box
from rich.table import Table as RichTable
from rich.text import Text

from manyarm.report.charts import Bars, Intervals, Plot

type Tone = Literal["plain", "lead", "note", "point", "aside", "code", "good", "unsure", "bad"]

_LONGEST_FIGURE = 32
_STYLES = {"lead": "bold", "good": "bold green", "unsure": "bold yellow", "bad": "bold red"}
_PREFIXES = {"note": "Note: ", "point": "- "}
# What would drive a terminal, turn the text around it, or be no Unicode at all.
_UNFIT = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def legible(text: str) -> str:
    return _UNFIT.sub(lambda found: ascii(found[0])[1:-1], text)


@dataclass(frozen=True)
class Say:
    text: str
    tone: Tone = "plain"

    def __rich__(self) -> Text:
        return Text(_PREFIXES.get(self.tone, "") + legible(self.text), _STYLES.get(self.tone, ""))


@dataclass(frozen=True)
class Table:
    """The first column names each row, and the others hold figures."""

    heads: Sequence[str]
    rows: Sequence[Sequence[str]]
    alarming: Collection[tuple[int, int]] = ()  # rows and columns

    @property
    def wordy(self) -> set[int]:
        """The columns that hold sentences, which are wrapped and set to the left."""
        lines = (
            (column, line) for row in self.rows for column, it in enumerate(row) for line in it.split("\n")
        )
        return {column for column, line in lines if len(line) > _LONGEST_FIGURE}

    def __rich__(self) -> RichTable:
        table = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        wordy = self.wordy | {0}
        for column, head in enumerate(self.heads):
            table.add_column(
                Text(legible(head)), justify="left" if column in wordy else "right", overflow="fold"
            )
        for row, cells in enumerate(self.rows):
            styles = ("red" * ((row, column) in self.alarming) for column in range(len(cells)))
            table.add_row(*map(Text, map(legible, cells), styles, strict=False))
        return table


@dataclass(frozen=True)
class Picture:
    """A PNG file, which a page holds a copy of."""

    path: Path

    @property
    def encoded(self) -> str:
        return base64.b64encode(self.path.read_bytes()).decode()


class Tile(NamedTuple):
    label: str
    figure: str
    remark: str = ""


class Finding(NamedTuple):
    status: str
    tone: Tone
    title: str
    text: str


@dataclass(frozen=True)
class Findings:
    rows: Sequence[Finding]

    def __rich__(self) -> RichTable:
        grid = RichTable.grid(padding=(0, 2))
        for overflow in ("ignore", "ignore", "fold"):
            grid.add_column(overflow=overflow, no_wrap=overflow == "ignore")
        for status, tone, title, text in self.rows:
            grid.add_row(Text(status, _STYLES.get(tone, "dim")), Text(title), Text(legible(text)))
        return grid


type Brief = list[Say | Table]
type Part = Say | Table | Picture | Findings | Intervals | Bars | Plot


class Section(NamedTuple):
    title: str
    parts: Sequence[Part]


@dataclass(frozen=True)
class Page:
    subject: str
    headline: str
    sections: Sequence[Section]
    tone: Tone = "plain"
    badge: str = ""
    opening: Sequence[Say] = ()
    tiles: Sequence[Tile] = ()
