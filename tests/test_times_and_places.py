"""The built-in ontologies."""

import datetime as dt
import math

import numpy as np
import polars as pl
import pytest

import manyarm as ma
from manyarm.situations import Situations, calendar, places


def concept(ontology, context, time=None):
    situations = Situations({"key": ontology})
    return situations.named(situations.concepts(context, time)).get("key")


def seconds(text):
    return dt.datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize(
    ("zone", "moment", "expected"),
    [
        ("UTC", "2024-01-05T23:59:59.9Z", "weekday 23:00"),
        ("Europe/Paris", "2024-01-05T23:00Z", "weekend 00:00"),
        ("Europe/Paris", "2024-03-31T00:59:59Z", "weekend 01:00"),
        ("Europe/Paris", "2024-03-31T01:00Z", "weekend 03:00"),
        ("Europe/Paris", "2024-10-27T00:30Z", "weekend 02:00"),
        ("Europe/Paris", "2024-10-27T01:30Z", "weekend 02:00"),
        ("Asia/Kathmandu", "2024-01-08T03:15Z", "weekday 09:00"),
        ("America/Los_Angeles", "2024-01-08T09:00+02:00", "weekend 23:00"),
    ],
)
def test_hours_are_on_the_local_clock(zone, moment, expected):
    times = calendar(zone)
    assert concept(times, None, seconds(moment)) == expected
    for value in (moment, seconds(moment), str(seconds(moment)), dt.datetime.fromisoformat(moment)):
        assert concept(times, {"key": value}, 0.0) == expected


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("weekend evening", "weekend evening"),
        ("2024-01-08 09:00", "weekday 18:00"),
        ("2024-01-06", "weekend"),
        (None, "weekday 09:00"),
        ("01/02/2024", None),
        (9, None),
        (20240106, None),
        ("20240106", None),
        (1.7e12, None),
    ],
)
def test_what_a_context_may_hold(value, expected):
    assert concept(calendar("Asia/Tokyo"), {"key": value}, 0.0) == expected


def test_weekends_parts_and_users_zones():
    times = calendar(weekend=["Friday", "sat"], parts={"day": 7, "night": 22}, zone_key="user.zone")
    sunday = seconds("2024-01-07T03:00Z")
    assert concept(times, {}, sunday) == "weekday 03:00"
    assert concept(times, {"user": {"zone": "America/New_York"}}, sunday) == "weekend 22:00"
    assert concept(times, {"user": {"zone": "Mars/Olympus"}}, sunday) is None
    situations = Situations({"time": times})
    others = ["weekday 23:00", "weekday 07:00", "weekend 03:00"]
    found = [situations.similarity({"time": "weekday 03:00"}, {"time": other}) for other in others]
    assert found == [3 / 4, 2 / 4, 1 / 4]


@pytest.mark.parametrize("kind", ["absent", "numbers", "text"])
def test_a_table_of_times_equals_its_rows(kind):
    rng = np.random.default_rng(0)
    rows = 1500
    # Around changes of clock: Paris's, Lord Howe's of half an hour, and St John's at a minute past midnight.
    changes = list(map(seconds, ["2024-03-31T01:00Z", "2024-10-05T15:30Z", "2010-03-14T03:31Z"]))
    times = rng.choice(changes, rows) + rng.normal(size=rows) * rng.choice([1, 3e3, 1e6], rows)
    times[:3] = math.nan, -1, 1e20
    zones = [None, "", "Australia/Lord_Howe", "America/St_Johns", "nowhere"]
    values = {
        "absent": [None],
        "numbers": [None, 9.0, 1.7e9, 1.7e12],
        "text": [None, "weekend", "2024-01-06", "2024-07-01T09:30+02:00", "1700000000", "soon"],
    }
    columns = {"zone": zones, "time": values[kind]}
    frame = pl.DataFrame({name: rng.choice(it, rows).tolist() for name, it in columns.items()})
    situations = Situations({"plain": calendar(), "time": calendar("Europe/Paris", zone_key="zone")})
    expected = list(map(situations.concepts, frame.to_dicts(), times, strict=True))
    assert situations.table(frame, times, rows).tolist() == expected
    assert situations.table(frame, None, rows).tolist() == list(map(situations.concepts, frame.to_dicts()))
    assert situations.table(None, times, rows).tolist() == [situations.concepts(None, it) for it in times]


AREAS = {
    "city": (60, 10, 5000),
    "office": {"latitude": 60, "longitude": 10, "radius": 100},
    "campus": [(59.99, 9.99), (59.99, 10.01), (60.01, 10.01), (60.01, 9.99)],
    "island": (0, 180, 20_000),
    "bay": [(10, 179), (10, -179), (12, -179), (11, 180), (12, 179)],
    "pole": (90, 0, 200_000),
}


@pytest.mark.parametrize(
    ("latitude", "longitude", "expected"),
    [
        # A degree is 111,195 m north, and at this latitude half that east.
        (60 + 99 / 111_195, 10, "office"),
        (60 + 101 / 111_195, 10, "campus"),
        (60, 10 + 198 / 111_195, "office"),
        (60, 10 + 202 / 111_195, "campus"),
        ("60.02", "10", "city"),
        (10, 60, "elsewhere"),
        (0, 179.9, "island"),
        (0, -179.9, "island"),
        (0, 180.1, "island"),
        (10.5, 179.5, "bay"),
        (10.5, -179.5, "bay"),
        (11.5, 180, "elsewhere"),
        (10.5, 0, "elsewhere"),
        (89, -120, "pole"),
        (91, 0, None),
        (60, None, None),
    ],
)
def test_the_smallest_area_wins(latitude, longitude, expected):
    assert concept(places(AREAS), {"latitude": latitude, "longitude": longitude}) == expected


def test_names_parents_and_keys():
    where = places(AREAS, {"office": "work"}, "at.0", "at.1")
    assert concept(where, {"key": "work", "at": [0, 180]}) == "work"
    assert concept(where, {"key": "moon", "at": [0, 180]}) == "island"
    assert [where.depth(name) for name in ("anywhere", "elsewhere", "work", "office")] == [1, 2, 2, 3]


@pytest.mark.parametrize("dtype", [pl.Float64, pl.String])
def test_a_table_of_places_equals_its_rows(dtype):
    rng = np.random.default_rng(0)
    centres = rng.choice([(60, 10), (11, 180), (90, 0)], 600)
    points = centres + rng.normal(size=(600, 2)) * rng.choice([0.001, 0.02, 1], (600, 1))
    points[:20, 1] = math.nan
    frame = pl.DataFrame(points, ["latitude", "longitude"], orient="row").fill_nan(None).cast(dtype)
    frame = frame.with_columns(key=pl.Series(rng.choice([None, None, "island", "moon"], 600).tolist()))
    situations = Situations({"key": places(AREAS)})
    for part in (frame, frame.drop("latitude")):
        assert situations.table(part, None, 600).tolist() == list(map(situations.concepts, part.to_dicts()))
    assert len(np.unique(situations.table(frame, None, 600))) == len(AREAS) + 2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: calendar("Europe/Pariss"), "Did you mean 'Europe/Paris'"),
        (lambda: calendar(weekend=[5, 6]), "no day of the week 5"),
        (lambda: calendar(weekend="sunday"), "list of days"),
        (lambda: calendar(parts={"late": 24}), "from 0 to 23"),
        (lambda: calendar(parts={"a": 3, "b": 3}), "its own first hour"),
        (lambda: places({"a": (120, 30, 5)}), r"latitude of areas\['a'\] is 120"),
        (lambda: places({"a": (0, 0, 0)}), "radius"),
        (lambda: places({"a": (0, 0)}), "radius in metres"),
        (lambda: places({"a": [(0, 0), (0, 1), (0, 2)]}), "encloses nothing"),
        (lambda: places({"a": [(80, 0), (80, 120), (80, -120)]}), "round a pole"),
        (lambda: places({9: (0, 0, 1), "9": (1, 1, 1)}), "two named '9'"),
        (lambda: places({"a": (0, 0, 1)}, {"anywhere": "a"}), "it is the root"),
        (lambda: places(dict.fromkeys(range(10_001), (0, 0, 1))), "limit is 10,000"),
    ],
)
def test_bad_options(make, message):
    with pytest.raises(ma.InputError, match=message):
        make()
