"""Broken lines of Vowpal Wabbit's and Yahoo's logs are named, or skipped and counted when that is asked."""

import gzip
import random
import re

import pytest
import wabbit

from manyarm.errors import InputError
from manyarm.logs import limits
from manyarm.logs.read import read_log, read_table

EVENT = wabbit.events(1)[0]._replace(pool=["art", "food", "sport"], places=[1], costs=[-1], chances=[0.25])
PAGE = EVENT._replace(places=[1, 2], costs=[-1, 0], chances=[0.25, 0.5])
GOOD = {
    "cb": "2:-1:0.25 |user age:3\n",
    "adf": wabbit.adf(EVENT),
    "ccb": wabbit.ccb(PAGE),
    "dsjson": wabbit.dsjson(EVENT),
    "slots": wabbit.ccb_dsjson(PAGE),
    "r6a": wabbit.r6a(EVENT),
}
DEEP = "[" * 40 + "]" * 40
# The format, a change to one event, the line at fault within it, and the message.
FAULTS = [
    ("cb", "0.25", "0", 1, "column 'probability' is 0"),
    ("cb", "0.25", "1.5", 1, "column 'probability' is 1.5"),
    ("cb", "0.25", "0,25", 1, "column 'label' is '2:-1:0,25'"),
    ("cb", ":0.25", "", 1, "column 'label' is '2:-1': it lacks the action's probability"),
    ("cb", "-1", "nan", 1, "column 'label' is '2:nan:0.25'"),
    ("cb", "-1", "1e40", 1, "column 'cost' is 1"),
    ("cb", "2:", "0:", 1, "column 'label' is '0:-1:0.25': actions count from 1"),
    ("cb", "2:", "1:0:0.5 2:", 1, "column 'label' is '1:0:0.5 2:-1:0.25': only the action"),
    ("cb", " |", "|", 1, "column 'label' is '2:-1:0.25'"),
    ("cb", " |user age:3", "", 1, "column 'label' is '2:-1:0.25': the line has no |"),
    ("cb", "age:3", "age:NaN", 1, "column 'user.age' is 'age:NaN'"),
    ("cb", "age:3", "age:3,5", 1, "column 'user.age' is 'age:3,5'"),
    ("cb", "age", "a" * 2000, 1, "a feature's name is longer than the limit"),
    ("cb", "2:", "ca 2:", 1, "column 'label' is 'ca 2:-1:0.25': continuous actions"),
    (
        "adf",
        "|item id=sport",
        "0:0:0.5 |item id=sport",
        4,
        "column 'label' is '0:0:0.5': its event has another",
    ),
    ("adf", "|item id=sport", "shared |item id=sport", 4, "column 'label' is 'shared'"),
    ("adf", "0.25", "x", 3, "column 'label' is '0:-1:x'"),
    ("adf", "length:50.0", "length:inf", 4, "column 'item.length' is 'length:inf'"),
    ("adf", "shared", "slates shared", 1, "column 'label' is 'slates shared': slates"),
    ("ccb", "slot 2", "slot 1", 6, "column 'action' is 1: a slot above it"),
    ("ccb", "slot 2", "slot 3", 6, "column 'action' is 3: the event has 3 actions"),
    ("ccb", "0.5 |", "0.5 0,1 |", 6, "column 'action' is 2: the slot's list"),
    ("dsjson", '"_labelIndex": 1', '"_labelIndex": 0', 1, "column '_label_Action' is 2: _labelIndex is 0"),
    ("dsjson", '1, "_label_Action": 2', '3, "_label_Action": 4', 1, "column '_labelIndex' is 3"),
    ("dsjson", "0.25", "null", 1, "column '_label_probability' is missing"),
    ("dsjson", "0.25", '"NaN"', 1, "column 'probability' is nan"),
    ("dsjson", "-1", "[]", 1, "column '_label_cost' is of the wrong form"),
    ("dsjson", "-1", "-1,", 1, "column 20 is not JSON"),
    ("dsjson", "}]}}", "", 1, "is not JSON"),
    ("dsjson", '"c"', '"d"', 1, "column 'c' is missing"),
    ("dsjson", '"c"', '"pdrop": 1, "c"', 1, "column 'pdrop' is 1"),
    ("dsjson", '"c"', '"_original_label_cost": 0, "c"', 1, "apprentice mode"),
    ("dsjson", "30.0", DEEP, 1, "nested more than 32 deep"),
    ("dsjson", "30.0", "[" * 100_000 + "]" * 100_000, 1, "nested more than 32 deep"),
    ("dsjson", "30.0", "1e99", 1, "column 'item.length' is 1e+99"),
    ("slots", '"_p": [0.5]', '"_p": []', 1, "column '_p' is missing"),
    ("slots", "[{}, {}]", "[{}]", 1, "it has 2 entries, and _slots has 1"),
    ("r6a", " 104 1", " 999 1", 1, "column 'article' is '999'"),
    ("r6a", " 104 1", " 104 2", 1, "column 'click' is '2'"),
    ("r6a", "1241160900", "noon", 1, "column 'time' is 'noon'"),
    ("r6a", "|user", "|", 1, "column 'user' is '|'"),
    ("r6a", "|user", "|user age:3", 1, "column 'feature' is 'age'"),
    ("r6a", "\n", " |\n", 1, "column 'article' is missing"),
]


def saved(folder, content, name="log.txt"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize(("kind", "old", "new", "line", "message"), FAULTS, ids=lambda it: str(it)[:20])
def test_a_broken_event_is_named_or_skipped(tmp_path, kind, old, new, line, message):
    good = GOOD[kind]
    saved(tmp_path, good * 2, "1.txt")
    path = saved(tmp_path, gzip.compress((good + good.replace(old, new, 1) + good).encode()), "2.txt.gz")
    place = f"{path}, line {len(good.splitlines()) + line}, "
    with pytest.raises(InputError, match=f"^{re.escape(place)}.*{re.escape(message)}"):
        read_log(tmp_path)
    log = read_log(tmp_path, skip_bad_rows=True)
    assert log.rewards.tolist() == ([1, 0] if kind in ("ccb", "slots") else [1]) * 4
    assert log.counts == {"skipped": 1}
    assert any(note.startswith(f"Skipped 1 bad event, such as this: {place}") for note in log.notes)


@pytest.mark.parametrize("kind", GOOD)
def test_a_first_line_that_is_cut_does_not_hide_the_format(tmp_path, kind):
    path = saved(tmp_path, f"0.5 x\n\n{GOOD[kind] * 3}")
    with pytest.raises(InputError, match="line 1, column"):
        read_log(path)
    assert read_log(path, skip_bad_rows=True).counts == {"skipped": 1}


def test_an_event_with_two_bad_lines_counts_once(tmp_path):
    text = GOOD["adf"] * 2 + GOOD["adf"].replace("|item", "? |item")
    assert read_log(saved(tmp_path, text), skip_bad_rows=True).counts == {"skipped": 1}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("1:0:0 | a\n1:0:0 | a\n1:0:1 | a\n", {"skip_bad_rows": True}, "Most events are bad"),
        (GOOD["adf"].replace("\n", "\r\r\n"), {}, "line 5, .*the event has one action"),
        (wabbit.dsjson(EVENT, _skipLearn=True), {}, "no decision .* 1 event marked _skipLearn"),
        (
            GOOD["dsjson"] + wabbit.dsjson(EVENT, pdrop=0.5),
            {"skip_bad_rows": True},
            "line 2, .*unequal weights",
        ),
        (GOOD["adf"].replace("sport", "art"), {"arm": "item.id"}, "line 4, column 'item.id' is 'art'"),
        (GOOD["cb"].replace("age", "âge").encode("cp1252"), {}, "line 1 is not UTF-8"),
        (GOOD["cb"].encode("utf-16"), {}, "line 1 is not UTF-8"),
        (GOOD["cb"], {"encoding": "utf-9"}, "encoding is 'utf-9'"),
        (GOOD["cb"], {"reward": "click"}, "Say how a cost becomes a reward"),
        (GOOD["cb"], {"ignore": "user.ago"}, "Did you mean 'user.age'"),
        (GOOD["cb"], {"propensity": "uniform"}, "leave out --propensity"),
    ],
    ids=range(11),
)
def test_refusals(tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        read_log(saved(tmp_path, text), **options)


def test_files_that_are_damaged_mixed_or_in_the_place_of_a_table(tmp_path):
    with pytest.raises(InputError, match="and not a table"):
        read_table(saved(tmp_path, GOOD["cb"], "1.vw"))
    path = saved(tmp_path, gzip.compress(GOOD["cb"].encode() * 9999)[:-9], "2.vw.gz")
    with pytest.raises(InputError, match=r"2\.vw\.gz is cut short"):
        read_log(tmp_path)
    path.unlink()
    saved(tmp_path, GOOD["dsjson"], "3.json")
    with pytest.raises(InputError, match="give files of one format"):
        read_log(tmp_path)


def test_tables_are_not_taken_for_these_formats(tmp_path):
    for text in (
        "arm|reward|propensity|at\n1|0|0.5|1:2:1 x\n",
        'arm,reward,propensity,at\n1,0,0.5,"a\n1:0:0.5 | b"\n',
    ):
        assert read_log(saved(tmp_path, text)).contexts.columns == ["at"]


def test_limits(tmp_path, monkeypatch):
    for name, limit, text, message in [
        ("limits.LONGEST_LINE", 100, GOOD["cb"] + "| " + "a " * 100, "line 2 is longer than the limit"),
        ("limits.FREE_BYTES", 1000, GOOD["cb"] * 100_000, "unpacks to over"),
        ("examples.entries.MOST_NAME_BYTES", 100, f"1:0:1 |{'n' * 90} a b\n", "feature names of over"),
        ("examples.actions._MOST_AFFINITIES", 0, "0:0:.5 | a:1\n| a:2\n\n0:0:.5 | a:3\n| a:4", "row to row"),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(limits, "_BLOCK", 30 if limit == 100 else 10_000)
            patch.setattr(f"manyarm.logs.{name}", limit)
            with pytest.raises(InputError, match=message):
                read_log(saved(tmp_path, gzip.compress(text.encode()), "log.vw.gz"))
    text = "ccb action |\n" * 12_000 + "".join(f"ccb slot {n}:0:1 |\n" for n in range(12_000))
    with pytest.raises(InputError, match="Shorten the longest lists"):
        read_log(saved(tmp_path, text))


@pytest.mark.parametrize("kind", GOOD)
def test_damage_gives_a_sound_log_or_a_message(tmp_path, kind):
    draws, refused = random.Random(0), 0
    for _ in range(100):
        text = list(GOOD[kind] * 3)
        for _ in range(draws.randrange(1, 4)):
            at = draws.randrange(len(text))
            text[at : at + draws.choice([0, 1, 1, 30])] = draws.choice(["", *" \n|:,=-09e'\"\\{}[]_é"])
        try:
            log = read_log(saved(tmp_path, "".join(text)), skip_bad_rows=draws.random() < 0.5)
        except InputError:
            refused += 1
            continue
        assert ((log.propensities > 0) & (log.propensities <= 1)).all()
        assert (log.pools.places(log.chunks[0].pools, log.chunks[0].arms) >= 0).all()
    assert 0 < refused < 100
