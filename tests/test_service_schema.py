"""stores/ has a store of each schema. Every later release must go on from it."""

import json
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from serving import Service, on_both_stores, site  # noqa: F401

from manyarm.bandit import bandit_with
from manyarm.service.access import Keys
from manyarm.service.export import Export
from manyarm.service.store.store import SCHEMA_VERSION, Store

LARGE_POOL = [f"{number**7 % 1_000_003:x}" for number in range(2, 1002)]
STORES = Path(__file__).parent / "stores"


def statements(version):
    return (STORES / f"schema-{version}.sql").read_text(encoding="utf-8").splitlines()


def restore(database, version):
    with database.writing():
        for table in ("schema", "bandits", "versions", "parts", "refusals", "pools"):
            database.run(f"DROP TABLE manyarm_{table}")
        for statement in statements(version):
            if database.TYPES["number"] == "BIGINT":
                statement = re.sub(r"X'(\w*)'", r"'\\x\1'", statement)
                statement = statement.replace("id TEXT", 'id TEXT COLLATE "C"')
                statement = statement.replace("number INTEGER", "number BIGINT")
            database.run(statement)


@on_both_stores
@pytest.mark.parametrize("version", range(1, SCHEMA_VERSION + 1))
def test_a_store_of_each_schema_is_served_learned_from_and_exported(site, kind, version):
    restore(site.store.database, version)
    site.now += 1203
    with Store(site.address) as unserved:
        assert Export(unserved, "default").log().height == 6
        assert unserved.database.run("SELECT version FROM manyarm_schema") == [(version,)]
    with Store(site.address, create=True) as upgraded:
        assert upgraded.database.run("SELECT version FROM manyarm_schema") == [(SCHEMA_VERSION,)]
    service = Service(site, Keys())
    counts = service.counts("version decisions waiting learned unshown refused rewards late orphan")
    assert counts == [5, 8, 1, 3, 1, 1, 4, 1, 1]
    again = service.choose(id="numbers")
    assert (again["arms"], again["propensities"], again["version"]) == ([2], [0.5], 1)
    assert service.reward({"id": "waiting"}, 2, reward_id="more") == "counted"
    service.settle()
    rows = site.rows(everything=True)
    assert rows["id", "arm", "reward", "state", "group", "context.age"].rows() == [
        ("plain", "b", 3, "settled", "holdout", 31),
        ("list", "b", 0, "settled", "holdout", 45),
        ("list", "c", 1, "settled", "holdout", 45),
        ("deferred", "b", 0, "learned", "bandit", 20),
        ("cancelled", "b", None, "unshown", "bandit", 21),
        ("numbers", "2", 0, "learned", "bandit", 60),
        ("shadow", "a", 0, "settled", "shadow", None),
        ("refused", "a", 0, "refused", "shadow", None),
        ("waiting", "a", 3, "learned", "shadow", 33),
    ]
    assert rows["pool"][1] == '["b","c"]' and rows["pool_probabilities"][5].to_list() == [0.5, 0.5]
    assert bandit_with(site.memory()).updates == 3 and service.post("rollback", version=1)["version"] == 7
    (situated,) = site.store["places"].journal.read(0, 1)
    assert situated.record.why.situation == {"place": "home"}
    assert Export(site.store, "places").log()["context.place"].to_list() == ["home"]
    if version > 1:
        assert json.loads(Export(site.store, "large").log()["pool"][0]) == LARGE_POOL


def test_the_tables_have_not_changed_without_a_new_version(tmp_path):
    with Store(str(tmp_path / "new.db"), create=True) as store:
        store.enrol("default"), store.enrol("places"), store.enrol("large")
        made = store.database.run("SELECT sql || ';' FROM sqlite_schema WHERE sql IS NOT NULL")
    assert {sql for (sql,) in made} == {it for it in statements(SCHEMA_VERSION) if it.startswith("CREATE")}


def test_a_turn_at_sqlite_outlasts_its_commit_and_so_its_checkpoint(tmp_path):
    def is_free():
        try:
            other.executescript("BEGIN IMMEDIATE; ROLLBACK")
        except sqlite3.OperationalError:
            return False
        return True

    with (
        Store(str(tmp_path / "store.db"), create=True) as store,
        closing(sqlite3.connect(tmp_path / "store.db-turn", timeout=0, autocommit=True)) as other,
    ):
        seen = []
        store.database._file._connection.set_trace_callback(lambda sql: seen.append((sql, is_free())))
        with store.database.aside():
            pass
        with pytest.raises(KeyError), store.database.writing():
            raise KeyError
        assert ("COMMIT", False) in seen and is_free()
