"""Decisions joined to a separate table of rewards."""

import datetime
import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from manyarm.cli.commands import app
from manyarm.errors import InputError
from manyarm.logs.read import read_log

DECISIONS = pl.DataFrame(
    {"event_id": list("abcdef"), "time": [0, 10, 20, 30, 95, 100], "arm": [1, 2] * 3, "prob": 0.5, "age": 30}
)
PAGES = pl.DataFrame({"id": list("aabb"), "time": 0, "slot": [1, 2, 1, 2], "arm": list("xyyx"), "prob": 0.5})


def table(header, *rows):
    return pl.DataFrame(rows, schema=header.split(), orient="row")


REWARDS = table(
    "event_id time reward", ("a", 9, 5), ("a", 2, 3), ("b", 21, 7), ("c", 30, 1), ("z", 40, 1), ("e", 96, 1)
)


@pytest.mark.parametrize("wait", [10, "10s", datetime.timedelta(seconds=10)])
def test_each_kind_of_reward_is_counted(wait):
    log = read_log(DECISIONS, rewards=REWARDS, wait=wait)
    assert (log.rewards.tolist(), log.contexts.columns) == ([3, 0, 1, 0], ["age"])
    assert log.counts == {"late": 1, "orphan": 1, "repeated": 1, "unfinished": 2, "silent": 2}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"repeats": "sum"}, [8, 0, 1, 0]),
        ({"repeats": "max", "default_reward": -1}, [5, -1, 1, -1]),
        ({"until": 105}, [3, 0, 1, 0, 1]),
        ({"until": "1970-01-01T00:00:25Z"}, [3, 0]),
    ],
)
def test_options(options, expected):
    assert read_log(DECISIONS, rewards=REWARDS, wait=10, **options).rewards.tolist() == expected


def test_the_join_agrees_with_a_loop():
    rng = np.random.default_rng(0)
    times = rng.integers(0, 1000, 500)
    owners = rng.integers(0, 550, 900)
    came = np.r_[times, [0] * 50][owners] + rng.integers(0, 80, 900)
    values = rng.integers(1, 9, 900)
    decisions = pl.DataFrame({"id": range(500), "time": times, "arm": 1, "prob": 1})
    rewards = pl.DataFrame({"id": range(900), "decision_id": owners, "time": came, "value": values})
    log = read_log(decisions, rewards=rewards, wait=60, until=1000, repeats="sum")
    finished = [row for row in range(500) if times[row] <= 940]
    assert log.rewards.tolist() == [
        values[(owners == row) & (came <= times[row] + 60)].sum() for row in finished
    ]


def test_decisions_past_the_end_of_the_rewards_are_not_zeros():
    decisions = pl.DataFrame({"id": range(200), "time": range(200), "arm": 1, "prob": 1})
    log = read_log(decisions, rewards=decisions[:100].select("id", "time"), wait=9)
    assert (log.rewards.tolist(), log.counts["unfinished"]) == ([1] * 91, 109)
    log = read_log(decisions, rewards=decisions[100:].select("id", "time"), wait=9)
    assert any("The rewards start at 100" in note for note in log.notes)


def test_several_objectives_and_a_second_delivery():
    rewards = table(
        "event_id reward_id click spend",
        ("a", 1, 1, 0),
        ("a", 2, None, 30),
        ("a", 2, None, 30),
        ("b", 3, 1, None),
    )
    for repeats in ("first", "sum"):
        log = read_log(
            DECISIONS.with_columns(click=1), rewards=rewards, reward="click,spend", repeats=repeats
        )
        assert (log.objectives, log.rewards[:3].tolist()) == (("click", "spend"), [[1, 30], [1, 0], [0, 0]])
        assert log.contexts.columns == ["age"]


@pytest.mark.parametrize(
    "rewards", [table("id slot", ("a", 2), ("b", 1)), table("id arm", ("a", "y"), ("b", "y"))]
)
def test_slots_of_lists(rewards):
    log = read_log(PAGES, rewards=rewards)
    assert (log.rewards.tolist(), log.pages.tolist(), log.contexts) == ([0, 1, 1, 0], [0, 0, 1, 1], None)


@pytest.mark.parametrize(
    ("decisions", "rewards", "options", "message"),
    [
        (DECISIONS, REWARDS, {}, "--wait.*99% came within 11 seconds"),
        (DECISIONS, REWARDS, {"wait": "soon"}, "wait is 'soon'"),
        (DECISIONS, REWARDS, {"wait": 500}, "No decision's wait is over"),
        (DECISIONS, REWARDS, {"wait": 0}, "No reward came within"),
        (DECISIONS, REWARDS, {"wait": 9, "repeats": "frist"}, "Did you mean 'first'"),
        (DECISIONS, None, {"wait": 9}, "--rewards"),
        (DECISIONS.drop("time"), REWARDS, {"wait": 9}, "--time"),
        (DECISIONS.rename({"event_id": "key"}), REWARDS, {"wait": 9}, "--join-on"),
        (DECISIONS.vstack(DECISIONS[1]), REWARDS, {"wait": 9}, "row 6, column 'event_id'.*same id"),
        (DECISIONS, table("event_id", ("q",)), {}, "No id in column 'event_id'"),
        (DECISIONS, table("event_id kind", ("a", "view")), {}, "--reward.*--ignore"),
        (DECISIONS, table("event_id time", ("d", 3)), {"wait": 9}, "row 0, column 'time'.*time zone"),
        (DECISIONS, table("event_id reward", ("a", "1"), ("b", "x")), {}, "rewards, row 1, column 'reward'"),
        (PAGES, table("id", ("a",)), {}, "which slot"),
        (PAGES, table("id slot", ("a", 0)), {}, "row 0, column 'slot'.*no such slot"),
    ],
)
def test_refusals(decisions, rewards, options, message):
    with pytest.raises(InputError, match=message):
        read_log(decisions, rewards=rewards, **options)


def test_bad_rows_of_either_table_can_be_skipped():
    decisions = DECISIONS.reverse().with_columns(prob=pl.Series([1, 1, 1, 1, 7, 1]))
    rewards = REWARDS.vstack(table("event_id time reward", ("d", 1, 1)))
    log = read_log(decisions, rewards=rewards, wait=10, skip_bad_rows=True)
    assert (log.times.tolist(), log.rewards.tolist(), log.counts["skipped"]) == ([30, 20, 0], [0, 1, 3], 2)


def test_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DECISIONS.rename({"event_id": "key"}).write_csv("shown.csv")
    REWARDS.write_parquet("clicks.parquet")
    command = (
        "train shown.csv --rewards clicks.parquet --join-on key,event_id --wait 10 --policy uniform --json -o"
    )
    result = json.loads(CliRunner().invoke(app, [*command.split(), "out.model"]).stdout)
    assert (result["rows"], any("late: 1" in note for note in result["notes"])) == (4, True)
    assert "this command reads that file" in str(
        CliRunner().invoke(app, [*command.split(), "clicks.parquet"]).exception
    )


@pytest.mark.parametrize("cells", [[None, None, None], ["", "NA", ""], [None, None, 1]])
@pytest.mark.parametrize("reward", ["spend", "click,spend"])
def test_an_empty_column_of_rewards_is_refused(cells, reward):
    rewards = pl.DataFrame({"event_id": list("abz"), "click": 1, "spend": cells})
    with pytest.raises(InputError, match="column 'spend' is empty"):
        read_log(DECISIONS, rewards=rewards, reward=reward)


def test_rows_of_rewards_with_no_value_are_counted():
    log = read_log(DECISIONS, rewards=table("event_id reward", ("a", 2), ("b", None)))
    assert log.rewards.tolist() == [2, 0, 0, 0, 0, 0]
    assert "Took 1 row with no value as no reward." in " ".join(log.notes)
