"""What the experiments share in their tables, notes and JSON."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text


def page(
    statement: str, tables: Iterable[Table], notes: Iterable[str], figures: Iterable[Path]
) -> list[RenderableType]:
    return [
        Text(statement, style="bold"),
        *tables,
        *(Text(f"- {note}") for note in notes),
        *(Text(f"Wrote {path}") for path in figures),
    ]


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


def standing(low: float, high: float) -> str:
    """What the interval of a lead allows one to say."""
    return "ahead" if low > 0 else "behind" if high < 0 else "too close to call"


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
    if isinstance(value, list):
        return list(map(plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
