"""The ontology of places: named areas, found from a latitude and a longitude."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from manyarm.errors import InputError, shown
from manyarm.numerics.arrays import Floats, Ints
from manyarm.situations.ontology import Ontology, arranged, concept_name, links
from manyarm.situations.shapes import Shape, checked_shape, locate, locate_rows, packed, surface
from manyarm.situations.values import checked_key, column_at, mapped, number_of, value_at

if TYPE_CHECKING:
    import polars as pl

ROOT, OUTSIDE = "anywhere", "elsewhere"
MOST_AREAS = 10_000
MOST_CORNERS = 200_000


def places(
    areas: Mapping[Any, Any],
    parents: Mapping[Any, Any] | None = None,
    latitude: str = "latitude",
    longitude: str = "longitude",
) -> Ontology:
    """An ontology of named areas: (latitude, longitude, radius in metres), or a list of corners.

    A position is the smallest area that holds it, or "elsewhere". `parents` maps child to parent, and
    whatever has no parent goes under "anywhere". A concept under the ontology's own name comes first.
    """
    if not isinstance(areas, Mapping) or not areas:
        raise InputError(
            f"areas is {shown(areas)}: map names to areas, as in {{'home': (48.85, 2.35, 100)}}."
        )
    if len(areas) > MOST_AREAS:
        raise InputError(f"areas has {len(areas):,} entries, and the limit is {MOST_AREAS:,}: merge some.")
    if not isinstance(parents, Mapping | None):
        raise InputError(f"parents is {shown(parents)}: map child to parent, as in {{'office': 'work'}}.")
    shapes: dict[str, Shape] = {}
    for name, area in areas.items():
        text = concept_name("An area's name", name)
        if text in shapes:
            raise InputError(f"areas has two named {shown(text)}: rename one, and give both one parent.")
        shapes[text] = checked_shape(f"areas[{name!r}]", area)
    if (corners := sum(map(len, shapes.values()))) > MOST_CORNERS:
        raise InputError(f"areas has {corners:,} corners, and the limit is {MOST_CORNERS:,}: simplify them.")
    keys = checked_key("latitude", latitude), checked_key("longitude", longitude)
    if latitude == longitude:
        raise InputError(f"latitude and longitude are both {shown(latitude)}: name two context keys.")

    above = links((parents or {}).items(), [*shapes, ROOT, OUTSIDE])
    if above[ROOT] is not None:
        raise InputError(f"parents puts {ROOT!r} under {shown(above[ROOT])}, but it is the root: rename it.")
    tree = arranged({name: parent or ROOT for name, parent in above.items()} | {ROOT: None})
    return Places(*tree, tuple(sorted(shapes.items(), key=lambda it: (surface(it[1]), it[0]))), *keys)


@dataclass(frozen=True, repr=False)
class Places(Ontology):
    areas: tuple[tuple[str, Shape], ...]  # smallest first
    latitude: str
    longitude: str

    def other_keys(self) -> tuple[str, ...]:
        return self.latitude, self.longitude

    def find(self, key: str, context: Any, time: float | None) -> int:
        if (named := super().find(key, context, time)) >= 0:
            return named
        north, east = (
            number_of(value_at(context, self.latitude)),
            number_of(value_at(context, self.longitude)),
        )
        return self._concepts[locate(*self._packed, north, east)] if math.isfinite(north + east) else -1

    def find_rows(self, key: str, frame: pl.DataFrame | None, times: Floats | None, rows: int) -> Ints:
        named = super().find_rows(key, frame, times, rows)
        positions, found = np.empty((rows, 2)), np.empty(rows, np.int64)
        for axis, name in enumerate(self.other_keys()):
            if (column := column_at(frame, name)) is None:
                return named
            positions[:, axis] = column.to_numpy() if column.dtype.is_numeric() else mapped(column, number_of)
        locate_rows(*self._packed, positions, found)
        return np.where(named >= 0, named, np.take(self._concepts, found))

    def to_plain(self) -> dict[str, Any]:
        areas = {name: list(map(list, it)) if len(it) > 1 else list(it[0]) for name, it in self.areas}
        keys = {"latitude": self.latitude, "longitude": self.longitude}
        return {"places": {"areas": areas, "parents": self._links(), **keys}}

    @cached_property
    def _packed(self) -> tuple[Floats, Floats]:
        return packed([shape for _, shape in self.areas])

    @cached_property
    def _concepts(self) -> list[int]:
        """The concept for each answer of `locate`, the last being for -1."""
        return [*(self.numbers[name] for name, _ in self.areas), self.numbers[OUTSIDE], -1]
