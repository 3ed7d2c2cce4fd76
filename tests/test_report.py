"""What a comparison's page, notebook output and frames say. test_report_browser.py has how pages look."""

import html
import math
import re
from dataclasses import replace

import numpy as np
import planted
import polars as pl
import pytest
from rich.console import Console

import manyarm as ma
from manyarm.estimators.sums import Interval
from manyarm.evaluation.check import ESTIMATED
from manyarm.evaluation.simulate import simulate_each
from manyarm.papers.telling import cell
from manyarm.report import results, verdict
from manyarm.report.charts import Axis, Bars
from manyarm.report.parts import Say, Table
from manyarm.report.private import without_home, without_secrets
from manyarm.report.reproduction import Account, Exhibit, Reproduction
from manyarm.report.segments import splits


def words(markup):
    return " ".join(html.unescape(re.sub(r"<style>.*</style>|<[^>]*>", " ", markup, flags=re.S)).split())


def written(result, folder):
    result.report(folder / "page.html")
    return (folder / "page.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def result():
    return ma.compare(planted.log(6000), ["linucb"])


def test_the_page_leads_with_the_verdict_and_its_lift(result, tmp_path):
    said = words(written(result, tmp_path))
    lift = result.leader.lift / result.judged_logged_value
    assert lift == pytest.approx(
        planted.value_of(planted.BEST) / planted.value_of(planted.UNIFORM) - 1, abs=0.15
    )
    assert said.startswith(f"Ship linucb: it should raise the click rate by about {lift:.0%}.")
    assert result.verdict.reason in said


def test_a_result_prints_as_the_command_does(result):
    assert result.verdict.reason in str(result) and "95% interval" in str(result)


def test_candidates_in_doubt_come_last(result):
    doubted = [replace(it, doubt="no") if it is result.leader else it for it in result.policies]
    assert replace(result, policies=doubted).to_frame()["policy"][-1] == "linucb"


def test_the_terminal_a_notebook_and_the_page_have_the_same_table(result, tmp_path):
    (table,) = [part for part in verdict.brief(result) if isinstance(part, Table)]
    assert table.rows[0][:2] == ("linucb", f"{result.leader.value:.3f}")
    for markup in (written(result, tmp_path), result._repr_html_()):
        assert " ".join(filter(None, (cell for row in table.rows for cell in row))) in words(markup)


def test_no_lift_is_claimed_where_there_is_none(tmp_path):
    flat = ma.compare(planted.log(2000, rates=np.full((2, 3), 0.2)), ["linucb"])
    more = f"About {flat.verdict.rows_needed:,} more rows"
    assert words(written(flat, tmp_path)).startswith(
        f"This log does not show that any candidate beats today's policy. {more}"
    )


def test_a_failed_check_comes_before_any_figure(tmp_path):
    wrong = planted.table(3000, planted.SKEWED).with_columns(propensity=1 / 3)
    result = ma.compare(ma.read_log(wrong), ["linucb"])
    failure = result.checks["propensities"].message
    said, terminal = words(written(result, tmp_path)), verdict.brief(result)
    assert said.startswith("No verdict can be given: the log fails its check of propensities")
    assert said.index(failure) < said.index("Do not act on the figures")
    assert (
        "1 failed" in terminal[0].text
        and sum(failure in it.text for it in terminal if isinstance(it, Say)) == 1
    )
    assert all(failure in words(it) for it in (result.checks._repr_html_(), written(result.checks, tmp_path)))
    assert result.checks.to_frame().filter(status="fail")["message"][0] == failure


def test_results_say_that_they_rest_on_estimated_propensities(tmp_path):
    log = ma.read_log(planted.table(6000).drop("propensity"), propensity="estimate")
    compared = ma.compare(log, ["linucb"])
    assert words(written(compared, tmp_path)).startswith(
        "Ship linucb, if the estimated propensities are right"
    )
    estimate = ma.estimate(planted.shares(planted.BEST, log), log, "ips")
    for one in (compared, compared.checks, estimate, ma.replay("linucb", log)):
        assert ESTIMATED in words(one._repr_html_()) and ESTIMATED in words(written(one, tmp_path))


def test_a_lift_in_costs_is_not_given_in_percent(tmp_path):
    costs = ma.compare(ma.read_log(planted.table(6000).with_columns(pl.col("click") - 1)), ["linucb"])
    assert f"by about {costs.leader.lift:.3f}." in words(written(costs, tmp_path))


def test_the_page_finds_the_segments_that_were_planted(result):
    parts = [part for section in verdict.page(result).sections for part in section.parts]
    bars = next(part for part in parts if isinstance(part, Bars))
    title, rows = bars.groups[1]
    assert title == "linucb, by device"
    assert {row.name: bars.keys[np.argmax(row.shares)][0] for row in rows} == {"phone": "a", "desk": "b"}
    assert all(sum(row.shares) == pytest.approx(1, abs=1e-5) for _, rows in bars.groups for row in rows)


def test_a_rare_value_is_never_named(result):
    rows = len(result.detail.sample)
    contexts = pl.DataFrame(
        {
            "email": [f"user{row}@example.org" for row in range(rows)],
            "^plan$": ["secret" if row < 5 else ["free", "paid", None][row % 3] for row in range(rows)],
            "spend": [float(row % 100) if row % 2 else 0.0 for row in range(rows)],
        }
    )
    found = splits(replace(result.detail, sample=replace(result.detail.sample, contexts=contexts)))
    assert {it.column: it.names for it in found} == {
        "^plan$": ["free", "paid", "(others)", "(missing)"],
        "spend": ["0", "1 to 49", "51 to 99"],
    }


def test_a_comparison_converts_to_frames(result):
    top = result.to_frame().row(0, named=True)
    leader = result.leader
    assert (top["policy"], top["lift"], top["joint_lift_low"]) == (
        "linucb",
        leader.lift,
        leader.joint_lift.low,
    )
    periods = result.to_frame("over_time").filter(policy="linucb")
    assert np.average(periods["value"], weights=periods["rows"]) == pytest.approx(leader.value, abs=0.005)
    shown = result.to_frame("segments").filter(policy="linucb", column="device", segment="desk", arm="b")
    assert shown["share"].item() > 0.8
    heavy = result.to_frame("weights").filter(policy="linucb", weight="2 to 5")
    assert heavy["share_of_rows"].item() == pytest.approx(1 / 3, abs=0.03)
    with pytest.raises(ma.InputError, match="Did you mean 'weights'"):
        result.to_frame("weight")


def test_estimates_replays_and_simulations_show_themselves(tmp_path):
    log = planted.log(600)
    estimate = ma.estimate(planted.shares(planted.BEST, log), log, "ips")
    replay = ma.replay("linucb", log, deployment=True)
    run = ma.simulate("linucb", "linear", 333)
    for one in (estimate, replay, run):
        assert one.to_frame()["value"][0] == one.value
        figure = f"{one.value:.4g}" if one is run else f"{one.value:.3f}"
        assert figure in words(one._repr_html_()) and figure in words(written(one, tmp_path))
    assert replay.to_frame()["matched"].to_list() == [replay.matched, replay.deployment.matched]
    curve = run.to_frame("over_time")
    assert curve["regret"].to_list() == pytest.approx(np.r_[0, run.regrets.cumsum()][curve["round"]])


def test_a_simulation_with_several_objectives_has_lifts_and_a_trade_off(tmp_path):
    runs = simulate_each(["uniform", "linucb"], ma.worlds.MusicWorld().only("click", "promoted"), 300)
    lift = runs.runs[1].balance.objectives["promoted"].lift
    assert runs.to_frame("objectives").filter(policy="linucb", objective="promoted")["lift"].item() == lift
    assert runs.to_frame("trade_off").height == 2 * len(runs.trade_off)
    said = words(written(runs, tmp_path))
    assert all(it in said for it in (f"{lift:+.1%}", "lift in promoted", runs.trade_off[-1].spec))


def test_a_reproduction_has_its_tables_figures_and_a_frame(tmp_path):
    (tmp_path / "figure.png").write_bytes(b"\x89PNG")
    ctr = "(α=0.5) " + cell(Interval(0.5, 0.4, 0.6), ".1%", ".1%")
    rows = [["ours", ctr, "+0.2 (-0.1 to +0.5)", "1,000", "holds"], ["", "-", "", "2,000"]]
    exhibit = Exhibit("Rates", "Of clicks.", ["policy", "ctr", "lead", "users", "verdict"], rows)
    account = Account("Invented.", [exhibit], ["A note."], {})
    experiment = Reproduction("toy", True, True, 0, {}, account, (tmp_path / "figure.png",))
    markup = written(experiment, tmp_path)
    assert "base64,iVBORw==" in markup and str(tmp_path) not in markup
    assert all(
        it in words(text)
        for it in ("ours (α=0.5) 50.0% ±10.0%", "A note.")
        for text in (markup, experiment._repr_html_())
    )
    assert experiment.to_frame().select("row", "column", "value", "low", "high").rows() == [
        ("ours", "ctr", 0.5, 0.4, 0.6),
        ("ours", "lead", 0.2, -0.1, 0.5),
        ("ours", "users", 1000, None, None),
        ("ours", "verdict", None, None, None),
        ("ours", "users", 2000, None, None),
    ]


@pytest.mark.parametrize(
    "values",
    [[], [0], [5, 5], [1e-30, 3e-30], [-1e30, 1e30], [1e12, 1e12 + 1], [math.nan, math.inf, -2, 70_000]],
)
def test_an_axis_holds_any_values_and_has_a_few_distinct_ticks(values):
    axis = Axis.over(values)
    assert all(axis.low <= it <= axis.high for it in values if math.isfinite(it))
    assert 2 <= len({label for _, label in axis.ticks}) == len(axis.ticks) <= 7
    assert (axis.at(-math.inf), axis.at(math.inf)) == (0, 100)


def test_secrets_and_the_home_folder_are_left_out(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    assert without_secrets("s3://me:p@ss@host/a.csv?sig=abc&id=3") == "s3://***@host/a.csv?sig=***&id=3"
    assert without_secrets("mine:api_key=abc,alpha=1 monkey=2") == "mine:api_key=***,alpha=1 monkey=2"
    assert without_home("x=/home/ann/a /home/anna/b /old/home/ann/c") == "x=~/a /home/anna/b /old/home/ann/c"


def test_a_name_cannot_drive_the_terminal():
    name, console = "[red]\x1b[2J\u202e\udc80", Console(force_terminal=False)
    with console.capture() as printed:
        console.print(Say(name), Table([name], [[name]]))
    assert printed.get().count(r"[red]\x1b[2J\u202e\udc80") == 3


def test_a_page_never_replaces_another_kind_of_file(result, tmp_path):
    with pytest.raises(ma.InputError, match=r"end its name with \.html"):
        result.report(tmp_path / "log.csv")
    with pytest.raises(ma.InputError, match="give one of manyarm's"):
        results.write("a verdict", tmp_path / "page.html")
    assert not any(tmp_path.iterdir())
