"""Results as the rows of a frame, with their figures unrounded."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

type Row = dict[str, Any]
# By name, the main one first. A table is made only if it is asked for.
type Tables = dict[str, Callable[[], Iterable[Row]]]


def flat(record: Any, name: str = "") -> Row:
    """A record's fields as columns. An interval called `lift` gives `lift`, `lift_low` and `lift_high`."""
    if dataclasses.is_dataclass(record):
        fields = {it.name: getattr(record, it.name) for it in dataclasses.fields(record) if it.repr}
    elif hasattr(record, "_asdict"):
        fields = record._asdict()
    else:
        return {} if isinstance(record, dict | list | tuple) else {name: record}
    row: Row = {}
    for own, value in fields.items():
        row |= flat(value, name if name and own == "value" else f"{name}_{own}".removeprefix("_"))
    return row
