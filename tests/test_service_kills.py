"""A short version of benchmarks/service_kills.py."""

import sys

import pytest
from serving import postgres

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the faults use Linux's signals and limits")


@pytest.fixture
def killing():
    import killing

    return killing


def test_nothing_is_lost_or_learned_twice_in_sqlite(killing, tmp_path):
    ordeal = killing.Ordeal(tmp_path / "store.db", tmp_path, seed=0)
    counted = ordeal.run(["kill_learners", "fill_disk", "kill_parent"])
    assert counted["rewards"] > 0 and counted["503s"] > 0


def test_nothing_is_lost_or_learned_twice_in_postgres(killing, tmp_path):
    ordeal = killing.Ordeal(postgres().new_store(), tmp_path, seed=0, database=postgres())
    counted = ordeal.run(["kill_database", "kill_server"])
    assert counted["rewards"] > 0 and counted["503s"] > 0
