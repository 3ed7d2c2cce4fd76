"""A long Parquet log stays on disk, and is in every other way the log that a whole read gives."""

import pickle

import numpy as np
import planted
import polars as pl
import pytest

import manyarm as ma
from manyarm.estimators.methods import Estimator
from manyarm.evaluation.order import in_fair_order
from manyarm.evaluation.replay import expected_matches
from manyarm.logs import long
from manyarm.logs.census import Census
from manyarm.logs.chunk import Chunk
from manyarm.logs.stored import StoredChunks

ROWS = 6000
ROW = pl.int_range(pl.len())
TABLES = {
    "plain": ({}, {}),
    "shuffled times": ({"time": 1.7e9 + ROW * 7919 % ROWS}, {}),
    "days": ({"time": 1.7e9 + 86_400 * (ROW // 1500)}, {}),
    "a late arm": (
        {"arm": pl.when(ROW > 5000, arm="c").then(pl.lit("007")).otherwise("arm")},
        {"propensity": "uniform"},
    ),
    "pools": ({"pool": pl.when(ROW % 2500 < 900).then(pl.lit("c|b|a")).otherwise(pl.lit("a|b|c|d"))}, {}),
    "users": ({"user_id": pl.when(ROW % 9 > 0).then(pl.format("u{}", ROW * ROW % 701))}, {}),
    "bad rows": ({"click": pl.when(ROW % 999 > 0).then("click")}, {"skip_bad_rows": True}),
    "two rewards": ({"seconds": pl.col("click") * 3.5 + ROW % 5}, {"reward": ["click", "seconds"]}),
    "a leak": ({"read": pl.when(click=1).then("arm").otherwise(pl.lit("nothing"))}, {}),
}


def both(source, monkeypatch, **options):
    whole = ma.read_log(source, **options)
    monkeypatch.setattr(long, "LONG_FROM", 1000)
    monkeypatch.setattr(long, "_STRETCH_ROWS", 700)
    return whole, ma.read_log(source, **options)


def with_users_in_order(fields):
    """Only who is who matters, so each user is named by their first row."""
    if fields["users"] is None:
        return fields
    _, firsts, users = np.unique(fields["users"], return_index=True, return_inverse=True)
    return fields | {"users": firsts[users]}


def assert_same(one, other):
    assert (len(one), one.arm_ids, one.notes, one.counts) == (
        len(other),
        other.arm_ids,
        other.notes,
        other.counts,
    )
    np.testing.assert_array_equal(one.pools.members, other.pools.members)
    ours, theirs = (vars(Chunk.joined(log.chunks)) for log in (one, other))
    assert ours.pop("contexts").equals(theirs.pop("contexts"))
    np.testing.assert_equal(*map(with_users_in_order, (ours, theirs)))


@pytest.mark.parametrize("name", TABLES)
def test_stretches_give_the_whole_files_log(name, tmp_path, monkeypatch):
    columns, options = TABLES[name]
    planted.table(ROWS).with_columns(**columns).write_parquet(path := tmp_path / "log.parquet")
    whole, stored = both(path, monkeypatch, **options)
    path.unlink()
    assert isinstance(stored.chunks, StoredChunks)
    for view in (lambda log: log[650:2100], lambda log: log[9:9], ma.Log.in_time_order):
        assert isinstance(view(stored).chunks, StoredChunks)
        assert_same(view(stored), view(whole))
    assert_same(pickle.loads(pickle.dumps(stored)), whole)
    if name in ("days", "users", "a leak"):
        ours, theirs = (ma.compare(log, "linucb:alpha=0.1,ridge=30") for log in (stored, whole))
        assert isinstance(ours.log.chunks, StoredChunks)
        assert ours.checks.leaks == theirs.checks.leaks
        for one, other in zip(ours.policies, theirs.policies, strict=True):
            assert one.joint_lift == pytest.approx(other.joint_lift, abs=2e-3)


@pytest.mark.parametrize("differ", [False, True])
def test_daily_files_are_read_whole_if_their_columns_differ(differ, tmp_path, monkeypatch):
    for day in range(3):
        table = planted.table(900 * day, seed=day)
        (table.drop("age") if differ and day == 2 else table).write_parquet(tmp_path / f"day-{day}.parquet")
    whole, stored = both(tmp_path, monkeypatch)
    assert isinstance(stored.chunks, StoredChunks) != differ
    assert_same(stored, whole)


def test_a_list_that_grows_late_in_the_file_is_not_cut_short(tmp_path, monkeypatch):
    tags = pl.when(ROW > 5000).then(pl.lit([1.0, 2.0])).otherwise(pl.lit([1.0]))
    planted.table(ROWS).with_columns(tags=tags).write_parquet(path := tmp_path / "log.parquet")
    assert_same(*both(path, monkeypatch))


def test_a_bad_row_is_named_by_its_place_in_the_file(tmp_path, monkeypatch):
    table = planted.table(ROWS)
    table[4321, "propensity"] = 7.0
    table.write_parquet(path := tmp_path / "log.parquet")
    monkeypatch.setattr(long, "LONG_FROM", 1000)
    monkeypatch.setattr(long, "_STRETCH_ROWS", 700)
    with pytest.raises(ma.InputError, match="row 4321, column 'propensity'"):
        ma.read_log(path)


def test_a_stray_spelling_of_an_arm_is_found_across_stretches(tmp_path, monkeypatch):
    arms = ["tech"] * 1400 + ["food"] * 699 + ["Tech "]
    pl.DataFrame({"arm": arms, "click": 0, "propensity": 0.5}).write_parquet(tmp_path / "log.parquet")
    whole, read = both(tmp_path / "log.parquet", monkeypatch, skip_bad_rows=True)
    assert (read.arm_ids, read.counts) == (whole.arm_ids, whole.counts) == (("food", "tech"), {"skipped": 1})


@pytest.mark.parametrize("order", ["time", "click", "arm"])
def test_what_is_summed_up_by_partition_is_what_whole_columns_give(order, tmp_path, monkeypatch):
    table = pl.DataFrame(
        {
            "time": 1.7e9 + np.minimum(np.arange(ROWS), 1300) + np.maximum(np.arange(ROWS), 1370),
            "arm": np.arange(ROWS) * 7 % 3,
            "click": np.arange(ROWS) * 7919 % 13 // 12 * np.where(np.arange(ROWS) < 700, 0.0, 0.5),
            "propensity": np.where(np.arange(ROWS) == 4321, 1e-4, 1 / 3),
        }
    )
    (table if order == "time" else table.sort(order).drop("time")).write_parquet(tmp_path / "log.parquet")
    whole, stored = both(tmp_path / "log.parquet", monkeypatch)
    np.testing.assert_equal(vars(Census.of(stored)), vars(Census.of(whole)))
    assert Estimator.on(stored) == Estimator.on(whole)
    assert expected_matches(stored) == pytest.approx(expected_matches(whole))
    assert stored.in_time_order() is stored
    # The one long run of equal times, of 71 rows, is cut in two by a partition's end.
    assert in_fair_order(stored, 0, []) is not stored
