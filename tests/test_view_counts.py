"""View counts as of each decision."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import manyarm as ma

VIEWS = {"user": ["a", "b", "a"], "time": [1, 2, 3], "item": ["x", "y", "x"]}
DECISIONS = {"user": ["a", "b"], "time": [5, 5]}


def counted(views=(), decisions=(), **options):
    return ma.view_counts(
        pl.DataFrame(VIEWS | dict(views)), pl.DataFrame(DECISIONS | dict(decisions)), **options
    )


def rows(counts):
    return counts.contexts.toarray().tolist()


@pytest.mark.parametrize("seed", range(5))
def test_counts_are_those_of_strictly_earlier_views(seed):
    random = np.random.default_rng(seed)
    views = random.integers([0, 0, 0], [30, 12, 11], (400, 3))
    decisions = random.integers([5, 0], [40, 12], (80, 2))
    counts = ma.view_counts(
        pd.DataFrame(views, columns=["user", "time", "item"]), pl.DataFrame(decisions, ["user", "time"])
    )
    expected = [
        np.bincount(views[(views[:, 0] == user) & (views[:, 1] < time), 2], minlength=11)
        for user, time in decisions
    ]
    assert counts.items == tuple(range(11))
    assert_array_equal(counts.contexts.toarray(), expected)
    assert_array_equal(counts.contexts.columns, np.nonzero(expected)[1])


def test_the_worlds_events_give_its_logs_contexts():
    world = ma.worlds.RecoWorld(100)
    events, log = world.events(300, "popularity"), world.logged(300, "popularity")
    views = events.filter(kind="organic").sample(fraction=1, shuffle=True, seed=0)
    counts = ma.view_counts(views, events.filter(kind="bandit"), items=range(100))
    assert_array_equal(counts.contexts.toarray(), log.contexts.toarray())


def test_files_keep_their_ids_and_zones(tmp_path):
    (views := tmp_path / "views.csv").write_text(
        "Visitor ID,Timestamp,SKU\n007,2024-01-31T12:00:00+02:00,01\n"
        "7,2024-01-31 09:00,1\n007,2024-01-31T11:00Z,1\n"
    )
    (decisions := tmp_path / "log.csv").write_text(
        "who,ts\n007,1706698800000\n7,1706698800000\n8,1706698800000\n"
    )
    counts = ma.view_counts(views, decisions, user=("visitor_id", "who"))
    assert (counts.items, rows(counts)) == (("01", "1"), [[1, 0], [0, 1], [0, 0]])
    assert "No earlier view for 1 of the 3 decisions." in counts.notes
    views.write_text("user,time,item\n")
    assert rows(ma.view_counts(views, decisions, user=("user", "who"), items=["x"])) == [[0]] * 3


def test_a_tie_is_a_tie_in_any_unit():
    moments = 1_706_698_800_000_000 + np.random.default_rng(0).integers(10**12, size=500)
    views = pl.DataFrame({"user": range(500), "time": moments * 1000, "item": 0})
    for delay in (0, 1):
        decisions = pl.DataFrame({"user": range(500), "time": pl.Series(moments + delay).cast(pl.Datetime)})
        assert rows(ma.view_counts(views, decisions, items=[0])) == [[delay]] * 500


@pytest.mark.parametrize("day", [datetime.date(2024, 1, 31), "2024-01-31", 20240131])
def test_a_days_views_count_from_the_next_day(day):
    assert rows(counted({"time": day}, {"time": ["2024-02-01", "2024-01-31"]})) == [[2, 0], [0, 0]]
    with pytest.raises(ma.InputError, match="a date does not say"):
        counted({"time": day}, {"time": "2024-01-31 10:00"})
    assert rows(counted({"time": "2024-01-31 00:00"}, {"time": "2024-01-31 10:00"})) == [[2, 0], [0, 1]]


def test_given_items_fix_the_columns_for_training_and_serving():
    counts = counted(items=["z", "x"])
    assert (counts.items, rows(counts)) == (("z", "x"), [[0, 2], [0, 0]])
    assert any("not in items, such as 'y'" in note for note in counts.notes)
    counter = ma.ViewCounter(counts.items)
    assert [counter.context(viewed).tolist() for viewed in (["x", "y", "x"], [])] == rows(counts)
    assert ma.ViewCounter([3, 7]).context(["7", np.int64(7)]).tolist() == [0, 2]
    assert rows(counted(decisions={"user": "new"}, items=["x"])) == [[0], [0]]


def test_a_model_trained_on_the_counts_serves_a_live_user():
    users = np.arange(2000)
    views = pl.DataFrame({"user": users, "time": 0, "item": np.array(["hat", "shoe"])[users % 2]})
    counts = ma.view_counts(views, pl.DataFrame({"user": users, "time": 1}))
    arms = users // 2 % 2
    bandit = ma.Bandit("mle:l2=1,floor=0", seed=0).fit(
        ma.Log.from_arrays(counts.contexts, arms, arms == users % 2, 0.5)
    )
    counter = ma.ViewCounter(counts.items)
    assert [bandit.choose(counter.context([item])).arm for item in ("hat", "shoe")] == [0, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: counted({"user": ["a", None, "a"]}), "views, row 1, column 'user' is missing"),
        (lambda: counted({"item": ["x", "y", ""]}), "row 2, column 'item'.*an item's id"),
        (lambda: counted(decisions={"time": [5, None]}), "decisions, row 1, column 'time' is missing"),
        (lambda: counted({"time": "yesterday"}, time="time"), "needs a time.*remove the row"),
        (lambda: counted({"time": "2024-01-31 10:00"}), "one clock"),
        (lambda: counted({"user": [7, 12, 7]}, {"user": ["007", "12"]}), "leading zeros"),
        (lambda: counted({"item": [7, 12, 7]}, items=["007", "12"]), "leading zeros"),
        (lambda: counted(decisions={"user": "c"}), "No view has a user with a decision"),
        (lambda: counted(decisions={"time": 1}), "No view is earlier"),
        (lambda: counted({"uid": 1}), "clearly the user"),
        (lambda: counted(item="items"), "Did you mean 'item'"),
        (lambda: counted(time=("a", "b", "c")), "or a pair"),
        (lambda: counted(items=["x", "x"]), "distinct ids"),
        (lambda: counted(items={"x", "y"}), "give a list"),
        (lambda: ma.ViewCounter([7]).context([7.0]), "viewed has 7.0"),
        (lambda: ma.ViewCounter(["x"]).context("x"), "give a list"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ma.InputError, match=message):
        call()
