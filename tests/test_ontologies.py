"""Ontologies, their files, and the similarity of situations."""

import copy
import enum
import json
import math
import pickle
import subprocess
import sys
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import manyarm as ma
from manyarm.situations import Ontology, Situations, calendar, frequent, ontology, pick_threshold, places
from manyarm.situations.tree import wu_palmer

PLACE = {"desk": "office", "office": "work", "client": "work", "work": "all", "home": "all"}
COMPANY = {"boss": "colleague", "peer": "colleague", "alone": None}
BOTH = {"place": PLACE, "company": COMPANY}


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("desk", "desk", 1),
        ("desk", "office", 2 * 3 / (4 + 3)),
        ("desk", "client", 2 * 2 / (4 + 3)),
        ("desk", "home", 2 * 1 / (4 + 2)),
        ("all", "desk", 2 * 1 / (1 + 4)),
    ],
)
def test_similarity_is_wu_and_palmers(one, other, expected):
    situations = Situations({"place": PLACE})
    assert situations.similarity({"place": one}, {"place": other}) == pytest.approx(expected)


def test_weights_and_ontologies_that_are_left_out():
    situations = Situations(BOTH, {"place": 3})
    meeting = {"place": "desk", "company": "boss"}
    visit = {"place": "client", "company": "peer"}
    assert situations.similarity(meeting, visit) == pytest.approx(3 / 4 * 4 / 7 + 1 / 4 * 4 / 6)
    assert situations.similarity(meeting, {"place": "desk"}) == pytest.approx(3 / 4 + 1 / 4 * 2 / 4)
    assert Situations(dict.fromkeys("abcdefghij", PLACE)).similarity({"a": "desk"}, {"a": "desk"}) == 1


def test_every_pair_in_a_random_tree_agrees_with_sets_of_ancestors():
    rng = np.random.default_rng(0)
    parents = {f"c{child}": f"c{rng.integers(child)}" for child in range(1, 40)}
    situations = Situations({"first": PLACE, "key": parents})

    def line(name):
        return {name} | (line(parents[name]) if name in parents else set())

    for one in parents:
        for other in parents:
            u, v = (situations.concepts({"key": name})[1] for name in (one, other))
            expected = 2 * len(line(one) & line(other)) / (len(line(one)) + len(line(other)))
            assert wu_palmer(situations.tree, u, v) == expected
            assert (u <= v < situations.tree.ends[u]) == (one in line(other))


def test_only_several_tops_get_a_root():
    assert Ontology.of(PLACE).depth("all") == 1
    assert Ontology.of(COMPANY).depth("alone") == 2
    assert Ontology.of({"a": "any", "b": "other"}).depth("a") == 3
    assert Ontology.of({"a": "Work", "Work": None, "work": None}).depth("a") == 3


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"x": "a", "a": "b", "b": "a", "fine": "top"}, "cycle, 'b' -> 'a' -> 'b'|cycle, 'a' -> 'b' -> 'a'"),
        ({"a": "a"}, "cycle, 'a' -> 'a'"),
        ({9: "morning", "9.0": "night"}, "'9' has two parents, 'morning' and 'night'"),
        ({"work": ["office", "client"]}, "parent of 'work'.*one parent"),
        ({"a": math.nan}, "parent of 'a' is nan"),
        ({"\ud800": "a"}, "not valid Unicode"),
        ({"desk": "Work ", "work": "all"}, "'Work ' is nearly the concept 'work'"),
        ({"a": "caf\xe9", "b": "cafe\u0301"}, "is nearly the concept"),
        ({}, "empty"),
        (7, "give a mapping"),
        ({n + 1: n for n in range(64)}, "'64' is at depth 65"),
        ({"calendar": {"zones": "UTC"}}, "Did you mean 'zone'"),
        ({"places": {}}, "areas is None"),
    ],
)
def test_bad_ontologies_are_refused_by_name(source, message):
    with pytest.raises(ma.InputError, match=message):
        Ontology.of(source)


def test_the_size_is_limited(monkeypatch):
    monkeypatch.setattr(ontology, "MOST_CONCEPTS", 6)
    assert len(Ontology.of(PLACE)) == 6
    with pytest.raises(ma.InputError, match="7 concepts, and the limit is 6"):
        Ontology.of(PLACE | {"one more": "all"})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '\ufeff{"café": "out", "9": "out", "9": "out", "out": null}'),
        ("a.TOML", '"café" = "out"\r\n9 = "out"\r\n'),
        ("a.csv", "child,parent\ncafé,out\n9,out\nout,\n"),
        ("a.csv", "\ufeffParent; Child ;Note\r\nout; café;x\r\n;;\r\nout;9.0;\r\n"),
        ("a.tsv", "place\tparent\ncafé\tout\n9\tout\n9\tout"),
    ],
)
def test_files(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert Ontology.of(tmp_path / name) == Ontology.of({"café": "out", 9: "out"})


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.json", b'{"a": "b", "a": "c"}', "'a' is given twice"),
        ("a.json", b'{"a": "b",\n}', "line [12]"),
        ("a.json", b'["a"]', "give an object"),
        ("a.json", b"[" * 100_000, "cannot be read"),
        ("a.json", '{"é": "b"}'.encode("cp1252"), "not UTF-8"),
        ("a.toml", b'desk = "b"\ndesk = "c"\n', 'desk = "c"'),
        ("a.toml", b'st.paul = "city"', "dot in quotes"),
        ("a.csv", b"desk,office\noffice,work\n", "must name the columns child and parent"),
        ("a.csv", b"child,parent\na,b\na,c\n", "'a' has two parents"),
        ("a.csv", b"child,parent\na,b\n,c\n", "line 3"),
        ("a.yaml", b"a: b\nb: c\n", "TOML, JSON or CSV"),
        ("a.toml", None, "Check the path"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_name_the_file_and_the_cause(tmp_path, name, data, message):
    if data is not None:
        (tmp_path / name).write_bytes(data)
    with pytest.raises(ma.InputError, match=f"{name}.*{message}"):
        Ontology.of(tmp_path / name)


def test_one_file_holds_several_and_is_not_needed_again(tmp_path):
    (tmp_path / "company.json").write_text(json.dumps(COMPANY))
    text = 'company = "company.json"\n[place]\ndesk = "office"\n[time.calendar]\nzone = "Asia/Tokyo"\n'
    (tmp_path / "all.toml").write_text(text)
    plain = Situations(tmp_path / "all.toml").to_plain()
    (tmp_path / "company.json").unlink()
    expected = {"company": COMPANY, "place": {"desk": "office"}, "time": calendar("Asia/Tokyo")}
    assert Situations.from_plain(plain) == Situations(expected)


def test_copies_are_equal_and_find_the_same():
    areas = {"office": (48.8, 2.3, 100), "park": [(0, 0), (0, 1), (1, 0)]}
    kinds = {"at": places(areas, {"office": "work"}), "time": calendar(weekend=["fri"], zone_key="tz")}
    situations = Situations(BOTH | kinds, {"place": 0.1, "at": 0.7})
    context = {"place": "desk", "latitude": 0.1, "longitude": 0.1, "tz": "Asia/Tokyo"}
    found = situations.concepts(context, 1.7e9)
    saved = json.loads(json.dumps(situations.to_plain(), sort_keys=True))
    for twin in (
        Situations.from_plain(saved),
        pickle.loads(pickle.dumps(situations)),
        Situations(situations),
    ):
        assert (twin, hash(twin), twin.concepts(context, 1.7e9)) == (situations, hash(situations), found)
    assert copy.deepcopy(situations) is situations
    assert situations != Situations(BOTH | kinds)
    assert Ontology.of(dict(reversed(PLACE.items()))) == Ontology.of(PLACE)
    with pytest.raises(AttributeError):
        situations.names = ()


@pytest.mark.parametrize(
    "change", [{"ontology": "place.csv"}, {"ontology": {"a": "a"}}, {"weight": 0}, {"name": "company"}]
)
def test_a_damaged_plain_form_is_refused(change, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "place.csv").write_text("child,parent\na,b\n")
    first, second = Situations(BOTH).to_plain()
    with pytest.raises(ma.InputError):
        Situations.from_plain([first | change, second])


@pytest.mark.parametrize(
    ("ontologies", "weights", "message"),
    [
        (PLACE, None, "under the context key"),
        ({}, None, "map keys to ontologies"),
        ({"place": {"a": "a"}}, None, r"ontologies\['place'\].*cycle"),
        (BOTH, {"plase": 1}, "Did you mean 'place'"),
        (BOTH, {"place": -1}, "above 0"),
        (BOTH, [1, 2], "by name"),
    ],
)
def test_bad_situations(ontologies, weights, message):
    with pytest.raises(ma.InputError, match=message):
        Situations(ontologies, weights)


def test_values_are_compared_by_text():
    cell = 2**60 + 1
    situations = Situations({"key": {9: "a", "2.5": "a", "true": "b", cell: "b", cell + 1: "a"}})
    nine = enum.Enum("Hour", {"NINE": "9"}).NINE
    spellings = {
        "9": [9, 9.0, "9", "9.0", np.int8(9), np.float32(9), Decimal(9), np.array(9), nine],
        "2.5": [2.5, "2.5"],
        "1": [True, "TRUE", 1],
        str(cell): [cell, str(cell), np.uint64(cell)],
    }
    for name, values in spellings.items():
        for value in values:
            assert situations.named(situations.concepts({"key": value})) == {"key": name}


def test_nested_keys_have_dotted_names():
    situations = Situations({"user.at.0": PLACE})
    for context in ({"user": {"at": ["home"]}}, {"user.at": {0: "home"}}, {"user.at.0": "home"}):
        assert situations.named(situations.concepts(context)) == {"user.at.0": "home"}
    assert situations.concepts({"user": {"at": []}}) == [-1]


def test_odd_live_values_are_unknown():
    ontologies = {"a.0": PLACE, "a": PLACE, "time": calendar(zone_key="a"), "at": places({"x": (0, 0, 1)})}
    situations = Situations(ontologies)
    odd = [
        None,
        math.nan,
        math.inf,
        10**5000,
        "",
        "\ud800",
        "../x",
        b"desk",
        [[]],
        {},
        object(),
        np.eye(2),
        1j,
    ]
    for value in odd:
        context = dict.fromkeys(["a", "time", "at", "latitude", "longitude"], value)
        assert situations.concepts(context) == situations.concepts(value, math.nan) == [-1] * 4


def test_a_table_equals_its_rows():
    rng = np.random.default_rng(1)
    situations = Situations(BOTH | {"hour": {0: "night", 9: "day"}, "empty": PLACE, "absent": PLACE})
    frame = pl.DataFrame(
        {
            "place": rng.choice(["desk", "home", "moon", None], 200).tolist(),
            "company": rng.choice(["boss", "alone"], 200).tolist(),
            "hour": pl.Series(rng.choice([0.0, -0.0, 9.0, 9.5, math.nan, None], 200).tolist()),
            "empty": pl.Series([None] * 200, dtype=pl.Float64),
        }
    )
    assert situations.table(frame, None, 200).tolist() == list(map(situations.concepts, frame.to_dicts()))
    assert situations.table(frame[:0], None, 0).shape == (0, 5)
    for keyless in (None, np.zeros((2, 3))):
        assert situations.table(keyless, None, 2).tolist() == [[-1] * 5] * 2


@pytest.mark.parametrize(
    ("situation", "message"),
    [
        ({"plase": "desk"}, "Did you mean 'place'"),
        ({"place": "ofice"}, "Did you mean 'office'"),
        ({"place": ["desk", "home"]}, "several values for 'place'"),
        ({"time": "weekday mornin"}, "Did you mean 'weekday morning'"),
        ({"at": "hom", "latitude": 0, "longitude": 0}, "Did you mean 'home'"),
        ({"latitude": 0}, "does not give a concept of 'at'"),
        ({"place": None}, "at least one concept"),
        ({}, "at least one concept"),
        ("desk", "at least one concept"),
    ],
)
def test_declared_situations_are_strict(situation, message):
    situations = Situations(BOTH | {"time": calendar(), "at": places({"home": (0, 0, 1)})})
    assert situations.declared({"company": "any"}) == [-1, 6, -1, -1]
    with pytest.raises(ma.InputError, match=message):
        situations.declared(situation)


def grouped(*groups):
    return [[{"place": name} for name in group] for group in groups]


def test_the_threshold_lies_midway_between_the_groups():
    # Within the group the least similarity is 4/7; across, the greatest is 2/5.
    picked = pick_threshold({"place": PLACE}, grouped(["desk", "office", "client"], ["home"]))
    assert (picked.threshold, picked.precision) == (pytest.approx((4 / 7 + 2 / 5) / 2, abs=1e-3), 1)
    curve = dict(zip(picked.thresholds, picked.precisions, strict=True))
    assert [curve[at] for at in (0.1, 0.4, 0.401, 0.6, 0.8, 1)] == [3 / 6, 3 / 5, 1, 2 / 3, 1 / 3, 0]


def test_repeats_cannot_make_a_threshold_of_one_win():
    picked = pick_threshold({"place": PLACE}, grouped(["desk"] * 50 + ["home"], ["office"] * 50))
    assert picked.threshold < 1 / 3
    assert (picked.precision, picked.precisions[-1]) == (1 / 3, 0)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (grouped(["desk", "home"]), "at least two groups"),
        (grouped(["desk"], ["home"]), "two different situations"),
        ({"mine": [{"place": "hom"}]}, r"groups\['mine'\]\[0\].*'home'"),
        ([{"place": "home"}], "each a list of situations"),
    ],
)
def test_bad_groups(groups, message):
    with pytest.raises(ma.InputError, match=message):
        pick_threshold(BOTH, groups)


def test_frequent_situations():
    contexts = [{"place": "home"}] * 2 + [{"place": "desk", "company": "boss"}] * 4
    contexts += [{"place": "desk"}] + [{"place": "moon"}] * 5
    rewards = np.arange(12.0)
    log = ma.Log.from_arrays(contexts, [0] * 12, rewards, 1.0)
    found = frequent(BOTH, log, at_least=2)
    assert found == [{"place": "desk", "company": "boss"}, {"place": "home"}]
    assert [(it.count, it.mean_reward) for it in found] == [(4, 3.5), (2, 0.5)]
    assert Situations(BOTH).declared(found[1]) == Situations(BOTH).concepts(contexts[0])
    assert frequent(BOTH, log) == frequent(BOTH, log[:0]) == []
    several = ma.Log.from_arrays(contexts, [0] * 12, {"a": rewards, "b": -rewards}, 1.0)
    assert frequent(BOTH, several, 4)[0].mean_reward == {"a": 3.5, "b": -3.5}
    with pytest.raises(ma.InputError, match="No row of the log has a concept of 'where'"):
        frequent({"where": PLACE}, log)


def test_live_use_does_not_import_polars():
    code = "import sys, manyarm as ma; ma.situations.Situations({'a': {1: 2}}).concepts({'a': 3})"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'polars' not in sys.modules"], check=True)
