"""The export reads back with no options, and tells the truth."""

import json

import numpy as np
import polars as pl
import pytest
from serving import ARMS, on_both_stores, site  # noqa: F401
from typer.testing import CliRunner

import manyarm as ma
from manyarm.bandit import bandit_with
from manyarm.cli.commands import app
from manyarm.service import export as exporting

ODD = ["=1+1", "007", "a|b", 'say "é"', "7"]


@pytest.fixture
def export(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(options):
        arguments = ["export", "--json", "--store", site.address, *options.split()]
        return json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)

    return run


@pytest.mark.parametrize("name", ["log.parquet", "log.csv", "log.csv.gz"])
def test_lists_pins_exclusions_and_odd_names_come_back(site, export, name):
    service, context = site.start(), {"version": "2.1", "learned": 3, "user": {"id": "007"}, "reward": None}
    pages = [service.choose(context, ODD, k=2, pin={"1": "007"}, exclude=["7"]), service.choose({}, ODD)]
    service.reward(pages[0], True, slot=1)
    service.settle()
    service.post("settings", shadow=True)
    pages.append(service.choose(context, ODD))
    service.settle()
    service.choose(context)
    said = export(f"-o {name}")
    assert (said["rows"], said["notes"]) == (4, ["Left out 1 decision whose wait is not over."])
    log = ma.read_log(name)
    assert log.arms.tolist() == [arm for page in pages for arm in page["arms"]]
    assert log.propensities.tolist() == [it for page in pages for it in page["propensities"]]
    assert log.rewards.tolist() == [0, 1, 0, 0] and log.pinned.tolist() == [False, True, False, True]
    assert log.pool_sizes.tolist() == [4, 4, 5, 5] and log.pages.tolist() == [0, 0, 1, 2] and log.conditional
    assert log.contexts.row(0, named=True) == {"version": "2.1", "learned": 3, "user.id": "007"}
    assert log.times.tolist() == [1.8e9] * 3 + [1.8e9 + 601]


def test_another_table_keeps_its_column_called_version_as_a_feature():
    table = pl.DataFrame({"arm": ARMS, "reward": 1, "propensity": 0.5, "version": [1, 2, 3], "state": "NY"})
    assert ma.read_log(table).contexts.columns == ["version", "state"]


@on_both_stores
def test_items_rewards_and_the_model_have_files_of_their_own(site, export, kind):
    service = site.start()
    for size in (1, 2):
        service.reward(service.choose([1, size], {"a": {"size": size}, "b": {"topic": "x"}}), 1)
    service.reward({"id": "nobody"}, {"click": 2})
    service.settle()
    assert "--items" in export("-o log.csv")["notes"][0]
    export("-o log.csv --items items.csv --rewards rewards.parquet --model live.model")
    log = ma.read_log("log.csv", items="items.csv")
    assert np.array_equal(log.contexts, [[1, 1], [1, 2]]) and list(log.items) == [{"size": 2}, {"topic": "x"}]
    assert ("nobody", '{"click": 2.0}', "orphan") in pl.read_parquet("rewards.parquet")[
        "id", "reward", "status"
    ].rows()
    assert ma.load("live.model").updates == 2


def test_a_key_that_held_text_and_numbers_is_one_category(site, export, monkeypatch):
    monkeypatch.setattr(exporting, "_AT_ONCE", 2)
    service = site.start()
    for size in ("XL", 42, 40, None, None, None, 41.5):
        service.choose({"size": size})
    service.settle()
    export("-o log.csv")
    assert ma.read_log("log.csv").contexts["size"].to_list() == ["XL", "42", "40", None, None, None, "41.5"]


def test_keys_without_end_do_not_stop_an_export(site, export, monkeypatch):
    monkeypatch.setattr(exporting, "MOST_CONTEXT_COLUMNS", 3)
    service = site.start("epsilon-greedy")
    for number in range(5):
        service.choose({"age": number, "seen": {f"item-{number}": 1}})
    service.settle()
    assert "Left out 3 values" in export("-o log.csv")["notes"][0]
    assert ma.read_log("log.csv").contexts.columns == ["age", "seen.item-0", "seen.item-1"]


def test_a_situation_is_read_learned_and_logged_and_no_context_can_spoil_the_log(site, tmp_path):
    places = {"place": {"office": "anywhere", "home": "anywhere"}}
    ma.Bandit(ma.policies.contextual_epsilon(ontologies=places, critical=[{"place": "office"}])).save(
        path := tmp_path / "start.model"
    )
    service = site.start(None, model=str(path))
    service.reward(service.choose({"age": 31}, ["b"], situation={"place": "home"}), 1)
    for body in ({"context": {"age": 1e31}}, {"context": [1e31]}, {"situation": {"age": 1e31}}):
        assert "1e+31" in service.refusal("choose", arms=ARMS, **body)
    service.settle()
    assert site.rows()["context.age", "context.place"].rows() == [(31, "home")]
    page = service.choose(k=2, situation={"place": "home"})
    assert page["propensities"][0] in site.rows(everything=True)["pool_probabilities"][1]
    assert bandit_with(site.memory()).choose({"place": "home"}).why.case == {"place": "home"}


def test_a_stopped_services_due_decisions_are_exported_and_since_cuts_the_log(site, export):
    service = site.start()
    for _ in range(3):
        service.choose()
        site.now += 400
    assert export("-o log.csv")["decisions"] == {"settled": 2, "waiting": 1}
    export("-o log.parquet --all --since 2027-01-15T08:01")
    assert pl.read_parquet("log.parquet")["state", "reward"].rows() == [("settled", 0), ("waiting", None)]


def test_bad_options_write_nothing(site, export, tmp_path):
    service = site.start()
    service.choose()
    with pytest.raises(ma.InputError, match="1 decision must first wait"):
        export("-o log.csv")
    service.settle()
    for options, message in [
        ("", "Name the file"),
        ("-o log.txt", "end its name"),
        ("--model store.db", "reads that file"),
        ("-o log.csv --rewards log.csv", "same name"),
        ("-o log.csv --items items.csv", "No decision has item features"),
        ("-o log.csv --bandit news", "no bandit"),
        ("-o log.csv --since yesterday", "--since"),
        ("-o log.csv --store other.db", "no store"),
    ]:
        with pytest.raises(ma.InputError, match=message):
            export(options)
    assert [path.name for path in tmp_path.iterdir() if not path.name.startswith("store.db")] == []


def test_logged_distributions_are_those_of_the_version_that_decided(site):
    service = site.start("linucb:floor=0.1")
    for number in range(9):
        service.reward(service.choose([1, number], [ARMS[number % 3]]), number % 2)
    service.settle()
    model, arms = bandit_with(site.memory()), ["d", *ARMS]
    for options in ({}, {"exclude": ["d"]}, {"k": 2}, {"k": 2, "exclude": ["d", "b"]}):
        made = service.choose([1, 4], arms, **options)
        row = site.rows(everything=True).filter(id=made["id"], slot=0).row(0, named=True)
        logged = dict(zip(json.loads(row["pool"]), row["pool_probabilities"], strict=True))
        true = model.probabilities([1, 4], arms, exclude=options.get("exclude"))
        assert logged == {arm: chance for arm, chance in true.items() if chance}
        assert logged[row["arm"]] == row["propensity"] and len(set(logged.values())) == 2
