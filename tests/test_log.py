import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from manyarm.errors import InputError
from manyarm.logs.log import Log, Pools


def small_log(**changes):
    arguments = {
        "contexts": [{"x": 0}, {"x": 1}, {"x": 2}, {"x": 3}],
        "arms": [10, 9, "10", 2],
        "rewards": [1, 0, 0, 1],
        "propensities": 0.5,
    }
    return Log.from_arrays(**arguments | changes)


def test_arrays_do_not_import_polars():
    script = """
import sys
from manyarm.logs.log import Log
Log.from_arrays([[1]], [0], [1], 1)
assert "polars" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_ids_are_compared_by_text_and_sorted_as_numbers():
    log = small_log()
    assert list(map(str, log.arm_ids)) == ["2", "9", "10"]
    assert log.chunks[0].arms.tolist() == [2, 1, 2, 0]
    assert small_log(arms=np.array([7, 3, 7, 3])).arms.tolist() == [7, 3, 7, 3]


def test_pools_add_arms_that_were_never_shown():
    log = small_log(pools=[[10, 5], [9], [10, 5], [2, 9, 10]])
    assert list(map(str, log.arm_ids)) == ["2", "5", "9", "10"]
    assert log.pool_sizes.tolist() == [2, 1, 2, 3]


def test_places_and_table_agree_with_the_pools():
    rng = np.random.default_rng(0)
    lists = [rng.permutation(8)[: rng.integers(1, 6)].tolist() for _ in range(10)]
    pools, which, arms = Pools.of(lists), rng.integers(0, 10, 200), rng.integers(0, 8, 200)
    expected = [lists[p].index(arm) if arm in lists[p] else -1 for p, arm in zip(which, arms, strict=True)]
    assert pools.places(which, arms).tolist() == expected
    assert [row[row >= 0].tolist() for row in pools.table(which)] == [lists[p] for p in which]


def test_ranges_and_time_order_cross_chunks():
    log = small_log(times=[3, 1, 1, 0])
    log = replace(log, chunks=list(log.batches(3)))
    assert log[2:].contexts["x"].to_list() == [2, 3]
    assert len(log[3:1]) == 0
    assert log.in_time_order().contexts["x"].to_list() == [3, 1, 2, 0]


def test_contexts_without_features_keep_their_rows():
    log = small_log(contexts=[{}] * 4, times=[3, 1, 1, 0])
    log = replace(log, chunks=list(log.batches(3)))
    assert [len(part.contexts) for part in (log, log[1:], log.in_time_order())] == [4, 3, 4]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"propensities": None}, "propensities is None"),
        ({"propensities": [1, 1, 0, 1]}, r"propensities\[2\] is 0"),
        ({"rewards": [1, np.nan, 0, 0]}, r"rewards\[1\] is nan"),
        ({"rewards": [1]}, "rewards has 1 rows"),
        ({"arms": [1, 2, None, 3]}, "Arm id None"),
        ({"pools": [[10]] * 4}, r"arms\[1\] is 9"),
        ({"pools": []}, "pools has 0 rows"),
        ({"pools": [[10], [9], [10], []]}, "pool is empty"),
        ({"items": {"z": {}}}, "none of the log's arms"),
    ],
)
def test_bad_arrays_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        small_log(**changes)


@pytest.mark.parametrize(
    "users", [["007", 7, "7", "007"], np.array([2**62, -1, -1, 2**62]), [3.0, 1.5, 1.5, 3], list("baab")]
)
def test_users_are_numbered_and_follow_their_rows(users):
    log = small_log(users=users, times=[4, 2, 3, 1])
    assert (log.users.tolist(), log[1:].users.tolist()) == ([0, 1, 1, 0], [1, 1, 0])
    assert small_log(users=users, times=[2, 3, 4, 1]).in_time_order().users.tolist() == [0, 0, 1, 1]
    assert small_log().users is None


@pytest.mark.parametrize(
    ("users", "message"),
    [
        (["a", None, "b", "c"], r"users\[1\] is None"),
        (np.array([1, 2, np.nan, 3]), r"users\[2\] is nan"),
        ([1, 2], "users has 2 rows"),
        ("user_id", "users has shape"),
    ],
)
def test_bad_users_are_refused(users, message):
    with pytest.raises(InputError, match=message):
        small_log(users=users)
