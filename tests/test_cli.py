import csv
import html
import io
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import planted
import polars as pl
import pytest

import manyarm as ma
from manyarm.cli import main
from manyarm.policies.specs import PRESETS


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    planted.table(6000).write_csv("log.csv")
    (tmp_path / "users.csv").write_text("device,age\nphone,31\ndesk,\ntablet,50\n")

    def run(command):
        monkeypatch.setattr(sys, "argv", ["manyarm", *command.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        return Run(ended.value.code or 0, *capsys.readouterr())

    return run


def test_compare_prints_one_json_document_and_saves_the_winner(run):
    result = run("compare log.csv --policy linucb --json --save best.model")
    document = json.loads(result.out)
    assert (result.status, document["rows"], document["arms"]) == (0, 6000, 3)
    assert (document["verdict"]["decision"], document["verdict"]["policy"]) == ("ship", "linucb")
    for row in document["policies"]:
        assert row["low"] < row["value"] < row["high"]
        assert row["lift_low"] < row["lift"] < row["lift_high"]
        assert row["ess"] > 1000
    assert ma.load("best.model").policy.spec == document["policies"][-1]["spec"]


def test_compare_prints_a_table_and_a_verdict(run):
    out = run("compare log.csv --policy linucb").out
    assert all(
        word in out
        for word in ("Checks of the log", "uniform", "best-fixed", "ESS", "replay", "Verdict: ship linucb")
    )


def test_anytime_widens_the_intervals_and_says_so(run):
    once, daily = (
        json.loads(run(f"compare log.csv --policy linucb --json {it}").out) for it in ("", "--anytime")
    )
    assert (once["anytime"], daily["anytime"]) == (False, True)
    narrow, wide = (it["policies"][-1]["high"] - it["policies"][-1]["low"] for it in (once, daily))
    assert wide > 1.2 * narrow
    assert "however often you look" in run("compare log.csv --policy linucb --anytime").out


def test_train_then_choose_matches_the_library(run):
    assert run("train log.csv --policy linucb:alpha=0.1,floor=0.003 -o my.model").status == 0
    contexts = [{"device": "phone", "age": 31}, {"device": "desk"}, {"device": "tablet", "age": 50}]
    expected = ma.load("my.model").choose_many(contexts)
    assert list(expected.arms[:2]) == ["a", "b"]
    document = json.loads(run("choose my.model users.csv --json").out)
    assert document == {"arms": list(expected.arms), "propensities": list(expected.propensities)}
    run("choose my.model users.csv -k 2 --arms b,c,new -o lists.csv")
    lists = pl.read_csv("lists.csv")
    assert lists.select("row", "slot").rows() == [(row, slot) for row in (1, 2, 3) for slot in (1, 2)]
    assert set(lists["arm"]) <= {"b", "c", "new"}


def test_a_seed_gives_choose_new_draws(run):
    run("train log.csv --policy uniform -o my.model")
    first, again, other = (run(f"choose my.model log.csv {seed}").out for seed in ("", "", "--seed 1"))
    assert first == again != other


def test_choose_serves_a_model_that_learned_from_arrays(run):
    log = ma.Log.from_arrays(np.eye(2)[[0, 1, 0, 1]], [7, 7, 8, 8], [1, 0, 0, 1], 0.5)
    ma.Bandit("linucb").fit(log).save("my.model")
    pl.DataFrame({"x": [0, 1], "y": [1, 0]}).write_csv("numbers.csv")
    assert json.loads(run("choose my.model numbers.csv --json").out)["arms"] == [8, 7]
    assert "learned from arrays" in run("choose my.model users.csv").err


def test_an_arm_stays_text_in_a_spreadsheet(run):
    ma.Bandit("uniform", ["=1+1", -3, 'a,"b']).save("my.model")
    rows = csv.DictReader(io.StringIO(run("choose my.model users.csv -k 3").out))
    assert {row["arm"] for row in rows} == {"'=1+1", "-3", 'a,"b'}


def test_train_keeps_the_rewards_that_a_policy_names(run):
    run("train log.csv --reward click --reward age --policy linucb:objectives=click+age -o my.model")
    assert ma.load("my.model").policy.objectives == ("click", "age")


def test_simulate_reports_regret(run):
    planted.table(2000).write_csv("table.csv")
    for world in ("linear --rounds 5000", "table.csv --label device"):
        uniform, linucb = json.loads(run(f"simulate {world} --policy uniform --policy linucb --json").out)[
            "policies"
        ]
        assert uniform["regret"] == pytest.approx(uniform["uniform_regret"], rel=0.1)
        assert 0 < linucb["regret"] < (1.1 if "label" in world else 0.7) * uniform["regret"]


def test_demo_writes_a_log_that_compare_reads_again(run):
    demo = json.loads(run("demo --rows 5000 --json").out)
    assert "simulated" in demo["notes"][0]
    again = json.loads(run(demo["notes"][1].partition(": manyarm ")[2] + " --json").out)
    assert again["policies"] == demo["policies"]
    assert "This log is simulated" in Path(demo["report"]).read_text(encoding="utf-8")


def test_a_report_repeats_the_command_and_no_more_of_its_paths(run, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "logs").mkdir()
    planted.table(500).write_csv("logs/<script>.csv")
    options = "--policy linucb --report logs/page.html --json --ignore age --skip-bad-rows"
    # The second is what a shell makes of ~/logs.
    for given, shown in (("logs/<script>.csv", "'logs/<script>.csv'"), (tmp_path / "logs", "~/logs")):
        assert json.loads(run(f"compare {given} {options}").out)["report"] == "logs/page.html"
        page = (tmp_path / "logs/page.html").read_text(encoding="utf-8")
        assert f"<pre>manyarm compare {shown} {options}</pre>" in html.unescape(page)
        assert "<script" not in page and tmp_path.name not in page


def test_reproduce_writes_a_report_beside_its_figures(run):
    assert run("reproduce linucb --quick --log log.csv -o new --report new/page.html").status == 0
    page = Path("new/page.html").read_text(encoding="utf-8")
    assert (page.count("data:image/png;base64,iVBOR"), page.count("<table>")) == (2, 2)


def test_simulate_writes_a_report(run):
    assert "page.html" in run("simulate linear --rounds 500 --policy linucb --report page.html").out
    assert "500 simulated rounds of linear" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("compare log.csv --reward clik --save old.model", "Did you mean 'click'"),
        ("compare log.csv --policy linucb:alpah=1 --save old.model", "Did you mean 'alpha'"),
        ("compare log.csv --policy linucb:ridge=0 --save old.model", "ridge is 0"),
        ("compare log.csv --policy old.model", "ma.estimate(ma.load(path), log)"),
        ("compare log.csv --policy=--cb_explore_adf", "docs/vowpal-wabbit.md"),
        ("policies lin-ucb", "Did you mean 'linucb'"),
        ("compare bare.csv --save old.model", "--propensity uniform"),
        ("compare wrong.csv --json --save old.model", "line 4"),
        ("compare missing.csv", "missing.csv"),
        ("compare log.csv --save nowhere/my.model", "no folder"),
        ("compare log.csv --report nowhere/page.html --save old.model", "no folder"),
        ("compare log.csv --report old.model", "end its name with .html"),
        ("compare log.csv --report one.html --save one.html", "its own file"),
        ("simulate news --report log.csv", "end its name with .html"),
        ("reproduce drift --report nowhere/page.html", "no folder"),
        ("compare log.csv --rewrd click", "--reward"),
        ("train log.csv -o log.csv", "reads that file"),
        ("train l*.csv -o log.csv", "reads that file"),
        ("train log.csv --policy thompson --reward age -o old.model", "from 0 to 1"),
        ("choose cut.model users.csv", "truncated"),
        ("choose old.model misspelt.csv -o users.csv", "Did you mean 'devise'"),
        ("simulate nwes", "Did you mean 'news'"),
        ("simulate log.csv", "--label"),
        ("simulate news --in-order", "--label"),
        ("reproduce linucp", "Did you mean 'linucb'"),
    ],
)
def test_bad_input_exits_with_2_and_changes_no_file(run, tmp_path, command, message):
    table = planted.table(50)
    ma.Bandit("linucb").fit(ma.read_log(table)).save("old.model")
    (tmp_path / "cut.model").write_bytes((tmp_path / "old.model").read_bytes()[:-9])
    table.drop("propensity").write_csv("bare.csv")
    table.rename({"device": "devise"}).write_csv("misspelt.csv")
    table[2, "propensity"] = 1.5
    table.write_csv("wrong.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run(command)
    assert (result.status, result.out) == (2, "")
    assert message in result.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_help_imports_nothing_heavy():
    code = "import sys, manyarm, manyarm.cli; print({'numba', 'numpy', 'polars'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_choose_finds_the_pool_under_the_name_that_the_log_gave_it(run):
    planted.table(500).with_columns(eligible=pl.lit("a|b|c")).write_csv("named.csv")
    run("train named.csv --pool eligible --policy linucb -o my.model")
    for name, option in (("eligible", ""), ("allowed", "--pool allowed")):
        pl.DataFrame({"device": ["phone", "desk"], "age": 30, name: ["c", "a"]}).write_csv("users.csv")
        assert json.loads(run(f"choose my.model users.csv {option} --json").out)["arms"] == ["c", "a"]
    assert "--pool is 'alowed'" in run("choose my.model users.csv --pool alowed").err


def test_a_misspelt_pool_option_does_not_fall_back_on_a_usual_name(run):
    run("train log.csv --policy linucb -o my.model")
    pl.DataFrame({"device": ["phone"], "age": 30, "pool": "a|b", "allowed": "c"}).write_csv("users.csv")
    refusal = run("choose my.model users.csv --pool alowed")
    assert (refusal.status, "--pool is 'alowed'" in refusal.err) == (2, True)


def test_choose_reads_items_as_training_did(run):
    planted.table(2000).rename({"arm": "offer"}).write_csv("offers.csv")
    items = pl.DataFrame({"offer": planted.ARMS, "brand": ["x", "y", "x"], "price": [1, 5, 9]})
    items.write_csv("items.csv")
    items.rename(str.title).write_csv("capitals.csv")
    items.drop("price").write_csv("fewer.csv")
    run("train offers.csv --arm offer --items items.csv -o my.model")
    remembered = run("choose my.model log.csv")
    assert run("choose my.model log.csv --items capitals.csv")[:2] == (0, remembered.out)
    assert "'price'" in run("choose my.model log.csv --items fewer.csv").err


def test_choose_needs_even_a_column_that_had_gaps(run):
    planted.table(500).with_columns(age=pl.when(pl.col("age") > 20).then("age")).write_csv("gaps.csv")
    run("train gaps.csv --policy linucb -o my.model")
    pl.DataFrame({"device": ["phone"], "user_age": [30]}).write_csv("users.csv")
    refusal = run("choose my.model users.csv")
    assert (refusal.status, "called 'age'" in refusal.err) == (2, True)


def test_choose_takes_a_shorter_list_than_training_had(run, tmp_path):
    ma.Bandit("linucb").fit(ma.Log.from_arrays([{"tags": ["x", "y"]}], ["a"], [1], 1.0)).save("my.model")
    (tmp_path / "users.jsonl").write_text('{"tags": ["x"]}\n')
    assert json.loads(run("choose my.model users.jsonl --json").out)["arms"] == ["a"]


def test_choose_serves_a_model_that_had_no_features(run):
    planted.table(500).drop("device", "age").write_csv("bare.csv")
    run("train bare.csv --policy linucb -o my.model")
    assert len(json.loads(run("choose my.model users.csv --json").out)["arms"]) == 3


def test_output_is_utf8_in_any_locale(run):
    ma.Bandit("uniform", ["café"]).save("my.model")
    command = [sys.executable, "-m", "manyarm", "choose", "my.model", "users.csv"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "café" in done.stdout.decode()


def test_simulate_can_leave_out_a_column_that_gives_the_label_away(run):
    planted.table(1000).with_columns(copy="device").write_csv("table.csv")
    command = "simulate table.csv --label device --policy linucb --json"
    leaky, fair = (json.loads(run(f"{command} {option}").out) for option in ("", "--ignore copy"))
    assert 10 * leaky["policies"][0]["regret"] < fair["policies"][0]["regret"]


def test_train_says_what_it_tuned_and_where_the_log_has_gaps(run):
    planted.table(6000, np.array([[0.5, 0.5, 0.0], [0.3, 0.3, 0.4]])).write_csv("gaps.csv")
    command = "train gaps.csv --policy log-dual-bandit:floor=0 -o dual.model"
    result = run(command)
    assert "Rows held out by lot chose alpha=" in result.out
    assert (result.out + result.err).count("In some contexts the logger never") == 1
    assert json.loads(run(command + " --json").out)["training"]["converged"]
    assert json.loads(run("choose dual.model users.csv --json").out)["arms"][:2] == ["a", "b"]


def test_choose_reads_times_and_concepts_as_a_guard_needs_them(run, tmp_path):
    (tmp_path / "o.toml").write_text('[time.calendar]\nzone = "UTC"\n[v]\n"1.10" = "new"\n"1.1" = "old"\n')
    spec = "epsilon-greedy:epsilon=1,ontologies=o.toml,threshold=1,critical=time:weekend|v:1.10"
    assert "6,000 row(s) have no known concept of 'v'" in run(f"train log.csv --policy {spec} -o m").out
    (tmp_path / "q.csv").write_text(
        "time,V\n2024-07-06T09:00Z,1.1\n2024-07-01T09:00Z,1.10\n2024-07-01T09:00Z,7\n"
    )
    result = run("choose m q.csv --json")
    assert [share == 1 for share in json.loads(result.out)["propensities"]] == [True, True, False]
    assert "1 row(s) have no known concept of 'v'" in result.err
    assert run("choose m users.csv").status == 2


def test_policies_lists_every_preset_with_the_defaults_that_it_has(run):
    listed = json.loads(run("policies --json").out)["policies"]
    assert [it["name"] for it in listed] == list(PRESETS)
    assert all(it["about"].endswith(".") for it in listed)
    (lints,) = json.loads(run("policies lints --json").out)["policies"]
    assert ma.policies.lints(**lints["options"]).model == ma.policies.lints().model
    assert "ridge" in run("policies lints").out


def test_a_policy_file_may_quote_numbers_and_its_spec_may_name_a_file_beside_it(run, tmp_path):
    (folder := tmp_path / "conf").mkdir()
    (folder / "trees.toml").write_text('[device]\nphone = "small"\ndesk = "large"\n')
    (folder / "spec.toml").write_text('policy = "linucb:ontologies=trees.toml,critical=device:phone"')
    (folder / "quoted.toml").write_text('name = "linucb"\nalpha = "0.5"\nridge = 30.0')
    assert ma.Bandit("conf/spec.toml").critical == [{"device": "phone"}]
    assert ma.Bandit("conf/quoted.toml").policy.spec == "linucb:alpha=0.5,ridge=30"
