"""Circles and polygons on the globe, and the search for the smallest that holds a point."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from manyarm.errors import InputError, shown, within
from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.jit import kernel, loop, step

# Rows of (latitude, longitude, radius) for a circle, which has one, or (latitude, longitude) for a polygon.
type Shape = tuple[tuple[float, ...], ...]

EARTH_RADIUS = 6_371_008.8
_CIRCLE = ("latitude", "longitude", "radius")


def checked_shape(field: str, area: Any) -> Shape:
    if isinstance(area, Mapping) and set(area) == set(_CIRCLE):
        area = [area[name] for name in _CIRCLE]
    area = area.tolist() if isinstance(area, np.ndarray) else area
    if isinstance(area, list | tuple) and len(area) >= 3:
        nested = [isinstance(entry, list | tuple) for entry in area]
        if len(area) == 3 and not any(nested):
            radius = within(f"The radius of {field}", area[2], 0, math.pi * EARTH_RADIUS, above=True)
            return ((*_point(field, area), radius),)
        if all(nested) and all(len(corner) == 2 for corner in area):
            return _polygon(field, tuple(_point(field, corner) for corner in area))
    raise InputError(
        f"{field} is {shown(area)}: give (latitude, longitude, radius in metres), "
        "or a list of at least three (latitude, longitude) corners."
    )


def _point(field: str, point: Any) -> tuple[float, ...]:
    return (
        within(f"The latitude of {field}", point[0], -90, 90),
        within(f"The longitude of {field}", point[1], -180, 360),
    )


def _polygon(field: str, corners: Shape) -> Shape:
    ring = _ring(corners)
    if abs(ring[-1, 1] - ring[0, 1]) > 180 or np.ptp(ring[:, 1]) >= 360:
        raise InputError(f"{field} goes round a pole: give it as a circle, or as two polygons.")
    if surface(corners) < 1e-3:
        raise InputError(f"{field} encloses nothing: list its corners in order round its edge.")
    return corners


def _ring(corners: Shape) -> Floats:
    """The corners and the first again, with longitudes that run on across the antimeridian."""
    ring = np.array([*corners, corners[0]])
    ring[:, 1] = np.unwrap(ring[:, 1], period=360)
    return ring


def surface(shape: Shape) -> float:
    """In square metres."""
    if len(shape) == 1:
        return 4 * math.pi * (EARTH_RADIUS * math.sin(shape[0][2] / EARTH_RADIUS / 2)) ** 2
    latitudes, longitudes = np.radians(_ring(shape)).T
    # The mean of sin(latitude) along each edge, in a form that is stable for level edges.
    heights = np.sin((latitudes[1:] + latitudes[:-1]) / 2) * np.sinc(np.diff(latitudes) / (2 * math.pi))
    return float(abs(np.diff(longitudes) @ (heights - heights[0])) * EARTH_RADIUS**2)


def packed(shapes: list[Shape]) -> tuple[Floats, Floats]:
    """For kernels: a row for each shape, and all their points.

    A row has the shape's southern and northern bounds, the range of its points, and a circle's haversine
    or a polygon's western bound.
    """
    rows, points, start = [], [], 0
    for shape in shapes:
        if len(shape) == 1:
            latitude, longitude, radius = shape[0]
            angle, ring = radius / EARTH_RADIUS, np.array([[latitude, longitude]])
            bounds = latitude - math.degrees(angle), latitude + math.degrees(angle)
            last = math.sin(angle / 2) ** 2
        else:
            ring = _ring(shape)
            bounds, last = (ring[:, 0].min(), ring[:, 0].max()), ring[:, 1].min()
        rows.append((*bounds, start, start + len(ring), last))
        points.append(ring)
        start += len(ring)
    return np.array(rows), np.concatenate(points)


@step
def _in_circle(centre: Floats, haversine: float, latitude: float, longitude: float) -> bool:
    north = math.sin(math.radians(latitude - centre[0]) / 2)
    east = math.sin(math.radians(longitude - centre[1]) / 2)
    narrowing = math.cos(math.radians(latitude)) * math.cos(math.radians(centre[0]))
    return north * north + narrowing * east * east <= haversine


@step
def _in_polygon(ring: Floats, west: float, latitude: float, longitude: float) -> bool:
    longitude -= 360.0 * math.floor((longitude - west) / 360.0)
    inside = False
    for corner in range(len(ring) - 1):
        start, end = ring[corner], ring[corner + 1]
        if (start[0] > latitude) != (end[0] > latitude):
            crossing = start[1] + (latitude - start[0]) / (end[0] - start[0]) * (end[1] - start[1])
            inside = inside != (longitude < crossing)
    return inside


@kernel
def locate(shapes: Floats, points: Floats, latitude: float, longitude: float) -> int:
    """The first shape that holds the point, `len(shapes)` if none does, or -1 if it is not on the globe."""
    if not (-90.0 <= latitude <= 90.0 and -180.0 <= longitude <= 360.0):
        return -1
    for index in range(len(shapes)):
        if shapes[index, 0] <= latitude <= shapes[index, 1]:
            start, end = int(shapes[index, 2]), int(shapes[index, 3])
            if end - start == 1:
                if _in_circle(points[start], shapes[index, 4], latitude, longitude):
                    return index
            elif _in_polygon(points[start:end], shapes[index, 4], latitude, longitude):
                return index
    return len(shapes)


@loop
def locate_rows(shapes: Floats, points: Floats, positions: Floats, found: Ints) -> None:
    for row in range(len(found)):
        found[row] = locate(shapes, points, positions[row, 0], positions[row, 1])
