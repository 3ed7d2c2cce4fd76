"""What the experiments share in their tables and notes."""

import math
from collections.abc import Mapping

from manyarm.estimators.sums import Interval

HOLDS, FAILS, CLOSE = "holds", "fails", "too close to call"
ABSENT = "-"


def cell(interval: Interval | None, style: str, margin_style: str) -> str:
    if interval is None or math.isnan(interval.value):
        return ABSENT
    return f"{interval.value:{style}} ±{(interval.high - interval.low) / 2:{margin_style}}"


def settings_cell(options: Mapping[str, float]) -> str:
    return ", ".join(f"{name}={value:g}" for name, value in options.items())


def verdict_on(lead: Interval) -> str:
    """On the claim that there is a lead."""
    return HOLDS if lead.low > 0 else FAILS if lead.high < 0 else CLOSE


def as_verb(verdict: str) -> str:
    """To follow "the claim"."""
    return verdict if verdict in (HOLDS, FAILS) else f"is {verdict}"


def left_out_notes(left_out: Mapping[str, str]) -> list[str]:
    return [
        f"Left out {', '.join(name for name, why in left_out.items() if why == reason)}: {reason}."
        for reason in dict.fromkeys(left_out.values())
    ]
