"""Vowpal Wabbit's and Yahoo's logs give the values that were written into them."""

import gzip
import json
import random
import zlib

import numpy as np
import pytest
import wabbit

from manyarm.evaluation.check import screened
from manyarm.logs import limits
from manyarm.logs.examples.read import read_unlabelled
from manyarm.logs.examples.recognise import example_files
from manyarm.logs.read import read_log


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "log.txt").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_log(tmp_path / "log.txt", **options)

    return read


def pools(log):
    return [{log.arm_ids[arm] for arm in log.pools[pool]} for pool in log.chunks[0].pools]


def present(log):
    return [{key: it for key, it in row.items() if it is not None} for row in log.contexts.to_dicts()]


def assert_is(log, events):
    slots = [(event, slot) for event in events for slot in range(len(event.places))]
    assert log.arms.tolist() == [event.arms[slot] for event, slot in slots]
    assert log.rewards.tolist() == [-event.costs[slot] for event, slot in slots]
    assert log.propensities == pytest.approx([event.chances[slot] for event, slot in slots], rel=1e-15)
    assert pools(log) == [set(event.pool) for event, _ in slots]
    assert present(log) == [{f"user.{key}": it for key, it in event.user.items()} for event, _ in slots]
    assert log.items == tuple({"item.length": 10.0 * len(arm)} for arm in log.arm_ids)


@pytest.mark.parametrize("spell", [wabbit.adf, wabbit.plain_json, wabbit.dsjson])
def test_single_decisions(read, spell):
    log = read("".join(map(spell, events := wabbit.events(50))))
    assert_is(log, events)
    assert (log.positions, log.counts) == (None, {})
    assert "reward = -cost" in log.notes[0]


@pytest.mark.parametrize("spell", [wabbit.ccb, wabbit.ccb_json, wabbit.ccb_dsjson])
def test_slots_are_a_page_with_conditional_propensities(read, spell):
    log = read("".join(map(spell, events := wabbit.events(20, slots=2))))
    assert_is(log, events)
    assert (log.positions.tolist(), log.pages.tolist()) == ([0, 1] * 20, [row // 2 for row in range(40)])
    assert log.propensity_kind == "conditional"


@pytest.mark.parametrize("spell", [wabbit.adf, wabbit.dsjson])
def test_events_span_blocks_and_tables_grow(read, spell, monkeypatch):
    monkeypatch.setattr(limits, "_BLOCK", 50_000)
    monkeypatch.setattr("manyarm.logs.examples.entries._BATCH_BYTES", 5_000)
    events = [it._replace(user=it.user | {"visit": f"u{n}"}) for n, it in enumerate(wabbit.events(5000))]
    assert_is(read("".join(map(spell, events))), events)


SAVED = {
    "windows": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
    "old-mac": lambda text: text.replace("\n", "\r"),
    "no-last-newline": str.rstrip,
    "padded": lambda text: "\n \n" + text.replace("\n", " \t\n") + "\n\n",
    "tabs": lambda text: text.replace(" ", "\t"),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("spell", [wabbit.adf, wabbit.dsjson])
def test_as_people_save_them(read, spell, saved):
    assert_is(read(SAVED[saved]("".join(map(spell, events := wabbit.events(20))))), events)


def test_another_encoding(read):
    events = [it._replace(user={"city": "Köln"}) for it in wabbit.events(20)]
    for encoding in ("utf-16", "cp1252"):
        assert_is(read("".join(map(wabbit.adf, events)).encode(encoding), encoding=encoding), events)


@pytest.mark.parametrize("spell", [wabbit.adf, wabbit.dsjson])
def test_a_folder_of_daily_files(tmp_path, spell):
    events = wabbit.events(30)
    days = ["".join(map(spell, events[start : start + 10])).rstrip().encode() for start in (0, 10, 20)]
    for name, content in [("day-9", days[0]), ("day-10.gz", gzip.compress(days[1])), ("day-12", days[2])]:
        (tmp_path / name).write_bytes(content)
    (tmp_path / "day-11").touch()
    (tmp_path / "README").write_text("Logs")
    assert_is(read_log(tmp_path), events)
    assert_is(read_log(tmp_path / "day-1*"), events[10:])


def test_cb_offers_the_actions_that_a_line_lists_or_else_all(read):
    log = read("2:-1:0.25 |u a\n1 3:0.5:0.5 |u b\n4:0:1 'tag |u a\n|u b\n")
    assert (log.arms.tolist(), log.rewards.tolist()) == ([2, 3, 4], [1, -0.5, 0])
    assert pools(log) == [{1, 2, 3, 4}, {1, 3}, {1, 2, 3, 4}]
    assert log.counts == {"unlabelled": 1}
    log = read('{"_label":"2:-1:0.25","x":3}\n{"_label":{"Action":1,"Cost":2,"Probability":0.5},"x":4}\n')
    assert (log.arms.tolist(), log.rewards.tolist(), present(log)) == ([2, 1], [1, -2], [{"x": 3}, {"x": 4}])


def test_in_cb_adf_the_place_of_the_label_counts_and_not_its_number(read):
    assert read("| id=a\n0:1:0.5 | id=b\n\n99:1:0.5 | id=a\n| id=b\n").arms.tolist() == ["b", "a"]


@pytest.mark.parametrize(
    ("reward", "values"), [("-cost", [1, -0.25]), ("1-cost", [2, 0.75]), ("cost", [-1, 0.25])]
)
def test_how_a_cost_becomes_a_reward(read, reward, values):
    log = read("1:-1:0.5 | a\n2:0.25:0.5 | b\n", reward=reward)
    assert log.rewards.tolist() == values
    assert f"reward = {reward}." in log.notes[0]


@pytest.mark.parametrize(
    ("features", "values"),
    [
        ("|u a:1.5 b:-2e-3 c:+.5 |v a", {"u.a": 1.5, "u.b": -0.002, "u.c": 0.5, "v.a": 1}),
        ("| city=Köln town:Paris", {"city": "Köln", "town": "Paris"}),
        ("|u:2 a:3 b", {"u.a": 6, "u.b": 2}),
        ("|u :4 :5", {"u.0": 4, "u.1": 5}),
        ("| a:1 a:2", {"a": 3}),
        ("| tag=a tag=b time=12:30", {"tag=a": 1, "tag=b": 1, "time=12": 30}),
        (f"|{'n' * 70} {'k' * 70}={'v' * 70}", {f"{'n' * 70}.{'k' * 70}": "v" * 70}),
    ],
)
def test_features_in_text(read, features, values):
    assert present(read(f"1:0:0.5 {features}\n")) == [values]


def test_features_in_json(read):
    features = (
        '"u":{"a":true,"b":null,"v":[1,2],"_x":{"y":1}},"l":[{"p":"q"},{"r":2}],"_text":"x y","\\u00e9":"\\""'
    )
    assert present(read(f'{{"_label":"1:0:0.5",{features}}}')) == [
        {"u.a": 1, "u.v.0": 1, "u.v.1": 2, "l.p": "q", "l.r": 2, "x": 1, "y": 1, "é": '"'}
    ]


def test_brackets_quotes_and_escapes_in_json_text_stay_text(read):
    draws = random.Random(0)

    def text():
        return "".join(draws.choices('{}[]"\\,: a\né', k=draws.randrange(70)))

    users = [{"a": text(), "b": {"c": text()}, "_d": [text(), [{text(): 1}]], "e": 0.5} for _ in range(500)]
    events = [event._replace(user=user) for event, user in zip(wabbit.events(500), users, strict=True)]
    log = read("".join(map(wabbit.dsjson, events)))
    assert present(log) == [{"user.a": it["a"], "user.b.c": it["b"]["c"], "user.e": 0.5} for it in users]
    assert log.arms.tolist() == [event.arms[0] for event in events]


def test_numbers_are_those_that_python_reads(read):
    draws = random.Random(0)
    texts = [
        f"{draws.gauss(0, 1) * 10 ** draws.randrange(-9, 9):.{n % 20}{'feg'[n % 3]}}" for n in range(600)
    ]
    found = read("".join(f"1:0:0.5 | x:{text}\n" for text in texts)).contexts["x"].to_numpy()
    np.testing.assert_allclose(found, list(map(float, texts)), rtol=1e-15)


@pytest.mark.parametrize("value", [1, 0.5])
def test_a_wide_context_is_hashed(read, value):
    draws = random.Random(0)
    queries = [[f"wé{int(5000 ** draws.random())}" for _ in range(row % 9)] for row in range(300)]
    log = read("".join(f"1:0:0.5 |q {' '.join(f'{it}:{value}' for it in query)}\n" for query in queries))
    expected = np.zeros((300, 65_536), np.float32)
    for row, query in enumerate(queries):
        np.add.at(expected[row], [zlib.crc32(f"q.{word}".encode()) % 65_536 for word in query], value)
    assert np.array_equal(log.contexts.toarray(), expected)


def test_a_leak_in_a_hashed_context_goes_by_its_name(read):
    text = "".join(
        f"{1 + n % 3}:{-(n % 7 == 0)}:0.333 |u w{n} spend:{n * (n % 7 == 0)}\n" for n in range(900)
    )
    log, checks = screened(read(text))
    assert (checks.leaks, set(log.contexts.values)) == (["u.spend"], {1})
    assert not screened(read(text, keep="u.spend"))[1].leaks


@pytest.mark.parametrize("name", ["user.id", "who.visitor_id"])
def test_a_user_is_found_unasked_as_in_a_table(read, name):
    space, key = name.split(".")
    ids = [f"{key}=u{n % 60}" for n in range(120)] + [f"{key}=guest", f"{key}=guest", "", ""]
    text = "".join(f"1:0:0.5 |{space} age:3 {it}\n" for it in ids)
    log = read(text)
    assert (log.users.tolist(), log.contexts.columns) == ([*range(60), *range(64)], [f"{space}.age"])
    assert read(text, categorical=name).users is None


def test_a_later_file_is_read_with_the_options_that_a_model_learned_by(read, tmp_path):
    text = "".join(
        f"shared |u w{n} zip:7 at:{1e9 + n}\n0:0:0.5 | id=a k=v{n}\n| id=b\n\n" for n in range(600)
    )
    log = read(text, categorical="u.zip", time="u.at", ignore="k")
    later = read_unlabelled(example_files(tmp_path / "log.txt"), log.column_names, None, (), None)
    assert later.contexts.columns.tolist() == log.contexts.columns.tolist()
    assert (later.items, later.chunks[0].affinities) == (None, {})


def test_options_name_features_as_they_would_columns(read):
    text = "".join(f"1:0:0.5 |u id:{7 + n % 2} at:{1e9 + n} zip:90210 spend:{n} age:3\n" for n in range(3))
    log = read(text, user="u.id", time="u.at", categorical="u.zip", ignore="u.spend")
    assert (log.users.tolist(), (log.times - 1e9).tolist()) == ([0, 1, 0], [0, 1, 2])
    assert present(log)[0] == {"u.zip": "90210", "u.age": 3}
    assert present(read(text, features="u.age"))[0] == {"u.age": 3}


@pytest.mark.parametrize(
    ("actions", "arm", "ids"),
    [
        (["'x | id=a", "'y | id=b"], None, ("x", "y")),
        (["| kind=x id:7", "| kind=y id:3"], None, (3, 7)),
        (["| kind=x size=s", "| kind=y size=s"], None, ("x", "y")),
        (["| red hat", "| hat blue"], None, ("blue hat", "hat red")),
        (["| w:0.5", "| w:0.25"], None, (0, 1)),
        (["| kind=x id=a", "| kind=y id=b"], "kind", ("x", "y")),
        (["| id=a", "| id=b"], "_place", (0, 1)),
    ],
)
def test_what_tells_actions_apart(read, actions, arm, ids):
    assert read("0:0:0.5 {}\n{}\n".format(*actions), arm=arm).arm_ids == ids


def test_an_action_feature_that_changes_is_an_affinity(read):
    log = read("0:0:0.5 | id=a w:1 s:0.1\n| id=b w:2 s:0.2\n\n| id=b w:2 s:0.3 k=x\n0:0:0.5 | id=a w:1\n")
    assert log.items == ({"w": 1}, {"w": 2})
    tables = {name: table.tolist() for name, table in log.chunks[0].affinities.items()}
    assert tables == {"s": [[0.1, 0.2], [0, 0.3]], "k=x": [[0, 0], [0, 1]]}


def test_among_many_arms_a_rare_change_makes_another_arm_and_places_are_the_last_resort(read, monkeypatch):
    monkeypatch.setattr("manyarm.logs.examples.actions._FEW_CELLS", 0)

    def events(weight):
        return "".join(f"0:0:0.5 | id=a{n % 40} w:{weight(n)}\n| id=b w:2\n\n" for n in range(400))

    log = read(events(lambda n: 3 + (n == 360)))
    assert (log.arms[[0, 360]].tolist(), log.chunks[0].affinities) == (["a0~1", "a0"], {})
    assert [log.items[log.arm_ids.index(arm)] for arm in ("a0~1", "a0")] == [{"w": 3}, {"w": 4}]
    log = read(events(lambda n: n))
    assert log.chunks[0].affinities["w"][np.arange(400), log.arm_numbers].tolist() == list(range(400))
    monkeypatch.setattr("manyarm.logs.examples.actions.FREE_AFFINITIES", 0)
    log = read(events(lambda n: n))
    assert (log.arm_ids, log.chunks[0].affinities["w"][:, 0].tolist()) == ((0, 1), list(range(400)))


def test_slots_with_features_and_lists_of_allowed_actions(read):
    start = "ccb shared | x:2\n" + "".join(f"ccb action | id={arm}\n" for arm in "abcd")
    log = read(start + "ccb slot 1:-1:0.25,0:0.25,2:0.25,3:0.25 | size=big\nccb slot 0:0:0.3 | size=small\n")
    assert present(log) == [{"x": 2, "slot0.size": "big", "slot1.size": "small"}] * 2
    log = read(start + "ccb slot 1:-1:0.5 0,1 | size=big\nccb slot 3:0:0.5 1,2,3 |\nccb slot 0:0:0.5 |\n")
    assert (log.arms.tolist(), pools(log)) == (["b", "d", "a"], [{"a", "b"}, {"c", "d"}, {"a", "c"}])
    assert log.positions is None
    assert present(log)[:2] == [
        {"x": 2, "slot.size": "big", "slot.position": 0},
        {"x": 2, "slot.position": 1},
    ]
    log = read(start + "ccb slot 1:-1:0.25 |\nccb slot |\nccb slot 0:0:0.5 |\n")
    assert (log.arms.tolist(), log.counts) == (["b"], {"unlabelled_slots": 2})


def test_what_dsjson_asks_to_skip_is_counted(read):
    events = wabbit.events(20)
    lines = [wabbit.dsjson(event, _skipLearn=n < 3) for n, event in enumerate(events)]
    lines += ['{"RewardValue":1,"EventId":"late"}\n', json.dumps({"c": {"_multi": [{"id": "a"}]}})]
    assert_is(log := read("".join(lines)), events[3:])
    assert log.counts == {"skip_learn": 3, "no_actions": 1, "unlabelled": 1}
    assert "Skipped 3 events marked _skipLearn." in log.notes


def test_dsjson_times_and_indices_that_passed_through_floats(read):
    (event,) = wabbit.events(1)
    log = read(
        wabbit.dsjson(event, Timestamp="2024-05-01T10:00:00.2500000Z", _labelIndex=event.places[0] + 0.0)
    )
    assert (log.times.tolist(), log.arms.tolist()) == ([1714557600.25], event.arms)


def test_yahoo_r6a(read):
    events = wabbit.events(30)
    log = read("".join(map(wabbit.r6a, events)))
    assert log.arms.tolist() == [100 + len(it.arms[0]) for it in events]
    assert log.rewards.tolist() == [-it.costs[0] for it in events]
    assert log.propensities.tolist() == [1 / len(it.pool) for it in events]
    assert log.contexts.tolist() == [[1, it.user["device"] == "phone", 0.25, 0, 0.125, 0.5] for it in events]
    assert (log.items[0]["2"], set(log.times)) == (0.3, {1241160900})


def test_yahoo_r6a_keeps_a_line_whose_article_lacks_the_six_features(read):
    six = "2:0.3 3:0.1 4:0.1 5:0.2 6:0.3 1:1.000000"
    log = read(f"1241160900 100002 1 |user {six} |100001 {six} |100002 7:1.000000\n")
    assert (log.arms.tolist(), log.propensities.tolist(), log.contexts.shape) == ([100002], [0.5], (1, 6))
    assert list(map(len, log.items)) == [6, 1]


def test_yahoo_r6b(read):
    events = wabbit.events(30)
    log = read("".join(map(wabbit.r6b, events)) + "1317513292 id-art 1 |user |id-art |id-food\n")
    assert pools(log)[:-1] == [{f"id-{arm}" for arm in it.pool} for it in events]
    assert (log.arms[-1], log.rewards[-1], log.propensities[-1], log.items) == ("id-art", 1, 0.5, None)
    flags = [[0, 11, 135] if it.user["device"] == "phone" else [0, 6, 11] for it in events]
    assert [np.flatnonzero(row).tolist() for row in log.contexts.toarray()] == [*flags, []]


def plainly(text):
    """Each labelled event's cost, probability and number of actions, by the simplest means."""
    if text.startswith("{"):
        for line in filter(str.strip, text.splitlines()):
            event = json.loads(line, object_pairs_hook=lambda pairs: {key.lower(): it for key, it in pairs})
            if "_label_cost" in event:
                yield event["_label_cost"], event["_label_probability"], len(event.get("c", event)["_multi"])
        return
    several = "\n\n" in text
    for event in text.split("\n\n") if several else text.splitlines():
        lines = [line for line in event.splitlines() if line.strip() and not line.startswith("shared")]
        for label in (word.split(":") for line in lines for word in line.partition("|")[0].split()):
            if len(label) == 3:
                yield float(label[1]), float(label[2]), len(lines) if several else 4 if "4:4" in text else 2


def test_vowpal_wabbits_own_files(data):
    refused = {"cb_simple_pdrop1.json": "'pdrop' is 1", "cb_features_w_zero_vals.dsjson": "apprentice mode"}
    paths = sorted(set((data / "vw").iterdir()) - {data / "vw" / "LICENSE.txt"})
    assert len(paths) == 20
    for path in paths:
        if path.name in refused:
            with pytest.raises(ValueError, match=f"line 1, .*{refused[path.name]}"):
                read_log(path)
            continue
        log = read_log(path)
        found = np.column_stack([-log.rewards, log.propensities, log.pool_sizes])
        np.testing.assert_allclose(found, list(plainly(path.read_text())), rtol=1e-15, err_msg=path.name)
    assert len(read_log(data / "vw" / "cb_features_w_zero_vals.dsjson", ignore="_original_label_cost")) == 2
    events = [json.loads(line) for line in (data / "vw" / "dsjson_cb.json").read_text().splitlines()]
    shown = [event["c"]["_multi"][event["a"][0] - 1]["_tag"] for event in events]
    assert read_log(data / "vw" / "dsjson_cb.json").arms.tolist() == shown


def test_yahoos_folder_is_read_without_its_notes(tmp_path):
    (tmp_path / "clicks.20090501.gz").write_bytes(gzip.compress(wabbit.r6a(wabbit.events(1)[0]).encode()))
    for name in ("README.txt", "WebscopeReadMe.txt"):
        (tmp_path / name).write_text("Terms of use")
    assert len(read_log(tmp_path)) == 1
