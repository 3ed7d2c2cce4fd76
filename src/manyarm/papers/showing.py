"""What the experiments share in their tables, notes and JSON."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rich import box
from rich.console import RenderableType
from rich.table import Table

from manyarm.estimators.sums import Interval
from manyarm.report.parts import Picture, Say
from manyarm.result import Result

HOLDS, FAILS, CLOSE = "holds", "fails", "too close to call"


@dataclasses.dataclass(frozen=True)
class Run[F](Result):
    """One run of a paper's experiment."""

    findings: F
    quick: bool
    seed: int
    figures: tuple[Path, ...]

    def document(
        self, paper: str, simulated: bool, data: str, claims: Any, notes: list[str]
    ) -> dict[str, Any]:
        """Ready for JSON."""
        heading = {
            "paper": paper,
            "simulated": simulated,
            "quick": self.quick,
            "seed": self.seed,
            "data": data,
        }
        ending = {"claims": plain(claims), "notes": notes, "figures": list(map(str, self.figures))}
        return {**heading, **plain(self.findings), **ending}


def page(
    statement: str, tables: Iterable[Table], notes: Iterable[str], figures: Iterable[Path]
) -> list[RenderableType]:
    """For the terminal, and for `report/reproduction.py`."""
    return [Say(statement, "lead"), *tables, *(Say(note, "point") for note in notes), *map(Picture, figures)]


def titled_table(title: str, caption: str, first: str = "policy") -> Table:
    return Table(
        first,
        title=f"\n{title}",
        caption=caption,
        box=box.SIMPLE_HEAD,
        title_justify="left",
        caption_justify="left",
        show_edge=False,
        collapse_padding=True,
        min_width=90,
    )


def headed_table(title: str, caption: str, first: str, heads: Iterable[str]) -> Table:
    table = titled_table(title, caption, first)
    for head in heads:
        table.add_column(head, justify="right", overflow="fold")
    return table


def cell(interval: Interval | None, style: str, margin_style: str) -> str:
    if interval is None or math.isnan(interval.value):
        return "-"
    return f"{interval.value:{style}} ±{(interval.high - interval.low) / 2:{margin_style}}"


def standing(low: float, high: float) -> str:
    """What the interval of a lead allows one to say."""
    return "ahead" if low > 0 else "behind" if high < 0 else CLOSE


def verdict_on(lead: Interval) -> str:
    """On the claim that there is a lead."""
    return {"ahead": HOLDS, "behind": FAILS}.get(standing(lead.low, lead.high), CLOSE)


def left_out_notes(left_out: Mapping[str, str]) -> list[str]:
    return [
        f"Left out {', '.join(name for name, why in left_out.items() if why == reason)}: {reason}."
        for reason in dict.fromkeys(left_out.values())
    ]


def plain(value: Any) -> Any:
    """Findings in the types of JSON, with None for what is undefined."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
