"""The ontology of times: any time > weekday or weekend > part of the day > hour, on a local clock."""

import datetime as dt
import functools
import math
import zoneinfo
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from manyarm.errors import InputError, shown, unknown_name, whole
from manyarm.numerics.arrays import Floats, Ints
from manyarm.situations.ontology import Ontology, arranged, concept_name, links
from manyarm.situations.values import checked_key, column_at, mapped, number_of, value_at

if TYPE_CHECKING:
    import polars as pl

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_PARTS = {"night": 0, "morning": 6, "afternoon": 12, "evening": 18}
_DAY = 86_400
# The years 1970 to 5138. Milliseconds lie beyond, so they are unknown and not a wrong hour.
_LATEST = 1e11
# A smaller number in a context is an hour, or a date written 20240131, and not seconds since 1970.
_EARLIEST_IN_CONTEXT = 1e8


def calendar(
    zone: str = "UTC",
    *,
    weekend: Iterable[str] = ("saturday", "sunday"),
    parts: Mapping[str, int] | None = None,
    zone_key: str | None = None,
) -> Ontology:
    """An ontology of times, with concepts such as "weekday", "weekday morning" and "weekday 09:00".

    It reads the context's value under its own name, or else the event's time. `parts` maps each part of the
    day to its first hour. `zone_key` is a context key that names the user's own zone, in place of `zone`.
    """
    name = zone.key if isinstance(zone, zoneinfo.ZoneInfo) else zone
    if _zone(name) is None:
        known = sorted(zoneinfo.available_timezones())
        raise (
            unknown_name("time zone", name, known)
            if known
            else InputError(
                f"zone is {shown(name)}, but this system has no time zones: install the package tzdata."
            )
        )
    if not isinstance(weekend, Iterable) or isinstance(weekend, str):
        raise InputError(f"weekend is {shown(weekend)}: give a list of days, as in ['friday', 'saturday'].")
    days = tuple(sorted(set(map(_day_number, weekend))))
    starts = _starts(_PARTS if parts is None else parts)
    pairs = []
    for kind in {_kind(day, days) for day in range(7)}:
        pairs.append((kind, "any time"))
        for hour in range(24):
            # The day's last part runs on past midnight until its first begins.
            part = [starts[-1][0], *(part for part, start in starts if start <= hour)][-1]
            pairs += [(f"{kind} {part}", kind), (f"{kind} {hour:02}:00", f"{kind} {part}")]
    key = None if zone_key is None else checked_key("zone_key", zone_key)
    return Calendar(*arranged(links(pairs)), name, days, starts, key)


@dataclass(frozen=True, repr=False)
class Calendar(Ontology):
    zone: str
    weekend: tuple[int, ...]  # Monday is 0
    parts: tuple[tuple[str, int], ...]
    zone_key: str | None

    def other_keys(self) -> tuple[str, ...]:
        return () if self.zone_key is None else (self.zone_key,)

    def find(self, key: str, context: Any, time: float | None) -> int:
        value = value_at(context, key)
        concept, seconds = (-1, number_of(time)) if value is None else self._read(value)
        zone = self._own_zone(None if self.zone_key is None else value_at(context, self.zone_key))
        if zone is None or not 0 <= seconds < _LATEST:
            return concept
        local = dt.datetime.fromtimestamp(int(seconds), zone)
        return self._hours[24 * local.weekday() + local.hour]

    def find_rows(self, key: str, frame: pl.DataFrame | None, times: Floats | None, rows: int) -> Ints:
        found, seconds = np.full(rows, -1), np.full(rows, math.nan) if times is None else times
        if (column := column_at(frame, key)) is not None:
            if column.dtype.is_numeric():
                given = column.to_numpy().astype(np.float64)
                absent, given = np.isnan(given), np.where(given >= _EARLIEST_IN_CONTEXT, given, math.nan)
            else:
                read = mapped(column, self._read)
                found, given, absent = read[:, 0].astype(np.int64), read[:, 1], column.is_null().to_numpy()
            seconds = np.where(absent, seconds, given)

        zones, codes = {self._own_zone(None): 0}, np.zeros(rows, np.int64)
        if self.zone_key is not None and (column := column_at(frame, self.zone_key)) is not None:
            codes = mapped(column, lambda name: zones.setdefault(self._own_zone(name), len(zones)))
        usable = (seconds >= 0) & (seconds < _LATEST)
        for zone, code in zones.items():
            if zone is not None:
                chosen = np.flatnonzero(usable & (codes == code))
                local = _on_the_clock(zone, seconds[chosen].astype(np.int64))
                # 1970 began on a Thursday.
                found[chosen] = np.take(self._hours, (local // 3600 + 3 * 24) % (7 * 24))
        return found

    def to_plain(self) -> dict[str, Any]:
        weekend = [_DAYS[day] for day in self.weekend]
        options = {
            "zone": self.zone,
            "weekend": weekend,
            "parts": dict(self.parts),
            "zone_key": self.zone_key,
        }
        return {"calendar": options}

    @functools.cached_property
    def _hours(self) -> list[int]:
        """The concept of each hour of the week."""
        kinds = [_kind(day, self.weekend) for day in range(7)]
        return [self.numbers[f"{kind} {hour:02}:00"] for kind in kinds for hour in range(24)]

    def _own_zone(self, name: Any) -> dt.tzinfo | None:
        if isinstance(name, zoneinfo.ZoneInfo):
            return name
        return _zone(self.zone if name is None or (isinstance(name, str) and not name) else name)

    def _read(self, value: Any) -> tuple[int, float]:
        """A context's value as a concept or as seconds. The other is -1 or NaN, as both are if it is odd."""
        if isinstance(value, dt.date | np.datetime64):
            value = str(value)
        if (concept := self.number(value)) >= 0:
            return concept, math.nan
        seconds = number_of(value)
        if seconds == seconds or not isinstance(value, str):
            return -1, seconds if seconds >= _EARLIEST_IN_CONTEXT else math.nan
        text = value.strip().removesuffix(" UTC")
        try:
            moment = dt.datetime.fromisoformat(text)
        except ValueError:
            return -1, math.nan
        if len(text) <= len("2024-01-31"):
            return self.numbers[_kind(moment.weekday(), self.weekend)], math.nan
        # As in a log's column of times, no zone means UTC.
        return -1, (moment if moment.tzinfo else moment.replace(tzinfo=dt.UTC)).timestamp()


def _kind(day: int, weekend: tuple[int, ...]) -> str:
    return "weekend" if day in weekend else "weekday"


def _day_number(day: object) -> int:
    for number, name in enumerate(_DAYS):
        if str(day).lower() in (name, name[:3]):
            return number
    raise unknown_name("day of the week", day, _DAYS)


def _starts(parts: object) -> tuple[tuple[str, int], ...]:
    if not isinstance(parts, Mapping) or not parts:
        raise InputError(f"parts is {shown(parts)}: map each part to its first hour, as in {_PARTS}.")
    names: dict[int, str] = {}
    for part, hour in parts.items():
        start = whole(f"parts[{part!r}]", hour, 0)
        if start > 23 or start in names:
            raise InputError(f"parts[{part!r}] is {start}: give each part its own first hour, from 0 to 23.")
        names[start] = concept_name("A part of the day", part)
    return tuple((names[start], start) for start in sorted(names))


def _zone(name: object) -> dt.tzinfo | None:
    return _named_zone(name) if isinstance(name, str) and len(name) < 64 else None


# ZoneInfo itself keeps only eight zones alive, and reads the disk again for each wrong name.
@functools.lru_cache(maxsize=2048)
def _named_zone(name: str) -> dt.tzinfo | None:
    try:
        return dt.UTC if name == "UTC" else zoneinfo.ZoneInfo(name)
    except KeyError, ValueError, OSError, TypeError:
        return None


def _on_the_clock(zone: dt.tzinfo, seconds: Ints) -> Ints:
    """Seconds with the zone's offset added. It is looked up by the day, or by the row where it changes."""

    def offsets(moments: Ints) -> Ints:
        clocks = (dt.datetime.fromtimestamp(moment, zone) for moment in moments.tolist())
        return np.fromiter((it.replace(tzinfo=dt.UTC).timestamp() for it in clocks), np.int64) - moments

    days, day_of = np.unique(seconds // _DAY, return_inverse=True)
    first, last = offsets(days * _DAY), offsets((days + 1) * _DAY - 1)
    added: Ints = first[day_of]
    changing = (first != last)[day_of]
    moments, moment_of = np.unique(seconds[changing], return_inverse=True)
    added[changing] = offsets(moments)[moment_of]
    return seconds + added
