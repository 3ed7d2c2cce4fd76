"""The checks pass sound logs, find planted faults, and say what they are."""

import itertools
import json
import re
from dataclasses import replace

import numpy as np
import planted
import polars as pl
import pytest
import scipy.sparse
import scipy.stats
import sites
from typer.testing import CliRunner

import manyarm as ma
from manyarm.cli.commands import app
from manyarm.evaluation.checking import draws, repeats
from manyarm.logs.bins import Bins
from manyarm.logs.lists import open_arms, taken_arms

HILLSTROM = {"arm": "segment", "reward": "visit", "propensity": "uniform"}


def checked(table, **options):
    return ma.check(ma.read_log(table, **options))


def problems(checks):
    return {one.name: one.status for one in checks.problems}


@pytest.fixture(scope="module")
def table():
    return sites.site(20_000)


@pytest.mark.parametrize("logger", sites.LOGGERS)
def test_a_sound_log_passes_whatever_its_logger_reads(logger):
    for seed in range(3):
        checks = checked(sites.site(20_000, logger, seed))
        assert problems(checks) == ({"support": "warn"} if logger == "gaps" else {})
        assert (checks.ok, checks.leaks, checks.doubt) == (True, [], None)


@pytest.mark.parametrize("column", ["arm", "click"])
def test_sorting_a_file_is_no_fault(table, column):
    for rows in (table.drop("time", "taste"), table.with_columns(pl.col("time") // sites.DAY * sites.DAY)):
        assert problems(checked(rows.sort(column))) == {}


@pytest.mark.parametrize("arms", [2_000, 10_000, 100_000])
def test_arms_that_are_known_only_for_being_shown_raise_no_alarm(arms):
    rng = np.random.default_rng(0)
    shown, clicks = rng.integers(arms, size=20_000), rng.random(20_000) < 0.1
    assert problems(ma.check(ma.Log.from_arrays(rng.random((20_000, 3)), shown, clicks, 1 / arms))) == {}


def test_evidence_is_chernoffs_bound_for_equal_weights():
    tally = draws.Showings(*np.array([[267.0], [267 * 3], [267 * 9], [578]]))
    assert tally.evidence(1.0)[0] == pytest.approx(578 * scipy.stats.entropy([267, 311], [1, 2]))
    assert tally.evidence(1.4)[0] == 0


def test_taken_arms_are_those_above_and_the_pins():
    log = ma.Log.from_arrays(
        None, [3, 1, 0, 2, 0], [0] * 5, [1 / 3, 0.5, 1, 0.25, 1 / 3],
        positions=[0, 1, 2, 0, 1], pages=[7, 7, 7, 8, 8], pinned=[0, 0, 1, 0, 0],
    )  # fmt: skip
    taken = [sorted(row[row >= 0].tolist()) for row in taken_arms(log.chunks[0], True)]
    assert taken == [[0], [0, 3], [1, 3], [], [2]]
    assert draws.Draws.of(log).open_arms.tolist() == open_arms(log)[~log.pinned].tolist()


def test_a_group_of_bins_holds_what_its_description_says():
    values = np.array([np.nan, -1, 0, 0, 0, 2])
    bins = Bins.of(values)
    members = bins.groups()[bins.codes(values)].T > 0
    found = {bins.described(group): np.flatnonzero(rows).tolist() for group, rows in enumerate(members)}
    wanted = {"missing": [0], "0": [2, 3, 4], "not 0": [0, 1, 5], "above 0": [5], "under 0": [1], "2": [5]}
    assert {name: found[name] for name in wanted} == wanted


@pytest.mark.parametrize("logger", ["uniform", "learning", "pools"])
def test_propensities_that_are_too_low_fail_and_accuse_no_feature(logger):
    checks = checked(sites.misstated(sites.site(30_000, logger), 1.5))
    assert (problems(checks), checks.leaks) == ({"propensities": "fail"}, [])
    assert checks.doubt == "the log fails its check of propensities"


def test_a_small_error_is_a_warning_and_rounding_is_none():
    thirds = planted.table(300_000)
    assert problems(checked(thirds.with_columns(propensity=0.33))) == {}
    assert problems(checked(thirds.with_columns(propensity=0.315))) == {"propensities": "warn"}


def test_a_contextual_logger_taken_for_uniform_has_its_features_named_and_kept():
    checks = checked(sites.site(20_000, "softmax"), propensity="uniform")
    assert (problems(checks), checks.leaks) == ({"propensities": "fail"}, [])
    assert "seems to use 'device' and 'taste'" in checks["propensities"].message


def test_a_hidden_logger_that_balances_its_arms_is_not_passed_off_as_a_leak():
    mirrored = np.array([[0.55, 0.35, 0.1], [0.35 / 3, 0.95 / 3, 1.7 / 3]])
    log = planted.log(20_000, mirrored)
    assert ma.check(log).ok
    _, checks = ma.screened(ma.read_log(planted.table(20_000, mirrored), propensity="uniform"))
    assert problems(checks)["leaks"] == "fail"
    assert "the logger may instead have used 'device'" in checks["leaks"].message


def test_propensities_that_are_stale_for_a_while_fail(table):
    early = pl.int_range(pl.len()) < len(table) // 2
    lopsided = pl.when(pl.col("arm") < 2).then(early.cast(int)).otherwise("arm")
    assert "stretch of time" in checked(table.with_columns(arm=lopsided))["propensities"].message


def test_propensities_that_are_too_high_and_pools_left_unsaid_fail(table):
    for rows in (table.with_columns(propensity=0.4), sites.site(20_000, "pools").drop("pool")):
        checks = checked(rows)
        assert (problems(checks), checks.leaks) == ({"propensities": "fail"}, [])
        assert "--pool" in checks["propensities"].remedy


def test_lower_slots_are_held_to_the_arms_that_were_left():
    shown = np.array(list(itertools.permutations(range(4), 2)) * 500)
    lists = {"positions": np.tile([0, 1], len(shown)), "pages": np.arange(len(shown)).repeat(2)}
    rewards = np.random.default_rng(0).random(shown.size) < 0.1
    for second, wanted in ((1 / 3, {}), (1 / 4, {"propensities": "fail"})):
        log = ma.Log.from_arrays(None, shown.ravel(), rewards, np.tile([1 / 4, second], len(shown)), **lists)
        assert problems(ma.check(log)) == wanted


def test_one_impossible_propensity_is_named_and_accuses_nothing(table):
    odd = pl.when(pl.int_range(pl.len()) == 41).then(1e-9).otherwise("propensity")
    checks = checked(table.with_columns(propensity=odd))
    assert problems(checks) == {"propensities": "warn"}
    assert "Row 42 of the data has a propensity of 1e-09" in checks["propensities"].message


def test_arms_without_support_are_named(table):
    checks = checked(table.with_columns(pool=pl.lit("0|1|2|3|4|new")))
    assert problems(checks) == {"support": "warn"}
    assert "never showed arm 'new'" in checks["support"].message
    gaps = checked(sites.site(50_000, "gaps"))["support"].message
    assert re.search(r"arms [01] and [01] in only about 6[5-9]% of the rows", gaps)


@pytest.mark.parametrize("propensity", [None, "estimate"])
def test_a_deterministic_logger_fails(table, propensity):
    rule = table.with_columns(arm=pl.col("device").rank("dense"), propensity=1.0)
    assert "deterministic" in checked(rule, propensity=propensity)["exploration"].message
    checks = checked(sites.with_copies(rule, 0.5))
    assert problems(checks) == {"exploration": "fail"}
    assert {checks[name].status for name in ("support", "leaks", "duplicates")} == {"skipped"}


def test_a_fallback_for_some_rows_is_a_warning(table):
    fixed = pl.col("device") == "phone"
    rows = table.with_columns(
        arm=pl.when(fixed).then(0).otherwise("arm"), propensity=pl.when(fixed).then(1).otherwise(0.2)
    )
    assert problems(checked(rows)) == {"exploration": "warn", "support": "warn"}


def test_logs_of_only_the_clicks_fail(table):
    assert "only the clicks" in checked(table.filter(click=1))["rewards"].message
    assert problems(checked(table.with_columns(click=0))) == {"rewards": "fail"}
    pages = sites.site(20_000, "lists").filter(pl.max("click").over("page_id") == 1)
    assert "only the pages that were clicked" in checked(pages)["rewards"].message
    assert problems(checked(table.with_columns(click=pl.col("click") + pl.col("age")))) == {}


def test_every_objective_needs_rewards(table):
    rare = table.with_columns(sale=pl.int_range(pl.len()) % 1000 == 0)
    assert "20 rows have a reward 'sale'" in checked(rare, reward="click,sale")["rewards"].message
    pages = sites.site(20_000, "lists").with_columns(sale=0)
    assert checked(pages, reward="click,sale")["rewards"].status == "warn"
    clicked = pages.filter(pl.max("click").over("page_id") == 1)
    assert checked(clicked, reward="click,sale")["rewards"].status == "fail"


@pytest.mark.parametrize(("share", "status"), [(0.01, "warn"), (0.2, "fail"), (1.0, "fail")])
def test_copies_are_counted_and_cause_no_other_alarm(table, share, status):
    checks = checked(sites.with_copies(table, share))
    assert problems(checks) == {"duplicates": status}
    assert f"About {share * len(table):,.0f} rows" in checks["duplicates"].message


def test_rows_that_are_equal_by_chance_are_no_copies(table):
    coarse = table.drop("time", "taste")
    assert coarse.is_duplicated().mean() > 0.2
    assert problems(checked(coarse)) == {}
    assert problems(checked(sites.with_copies(coarse, 0.2))) == {"duplicates": "fail"}
    assert problems(checked(sites.with_leak(coarse, "price"))) == {"leaks": "fail"}
    assert checked(planted.table(20_000))["duplicates"].status == "skipped"


def test_rewards_still_to_come_are_noticed_and_a_wait_cures_it(table):
    cut = sites.unfinished(table, 6 * 3600)
    assert problems(checked(cut)) == {"window": "warn"}
    shown = table.with_row_index("id")
    delays = np.random.default_rng(0).uniform(0, 6 * 3600, len(table))
    clicks = shown.with_columns(pl.col("time") + delays).filter(pl.col("time") < table["time"].max(), click=1)
    options = {"rewards": clicks.select("id", "time")}
    assert "wait was not over" in checked(shown.drop("click"), wait="6h", **options)["window"].message
    assert "came after the wait" in checked(shown.drop("click"), wait="3h", **options)["window"].message


@pytest.mark.parametrize("kind", ["purchase", "dwell", "visit", "price", "latency"])
@pytest.mark.parametrize("logger", ["uniform", "lists", "pools"])
def test_a_leak_is_left_out_and_nothing_else(logger, kind):
    sound = sites.site(
        60_000 if kind in ("visit", "latency", "dwell") and logger != "uniform" else 20_000, logger
    )
    log, checks = ma.screened(ma.read_log(sites.with_leak(sound, kind)))
    assert (checks.leaks, problems(checks)) == (["later"], {"leaks": "warn"})
    assert checks["leaks"].message.startswith("Left out 'later'")
    assert log.contexts.equals(ma.read_log(sound).contexts)


def test_text_and_gaps_leak_too(table):
    clicked = pl.col("click") == 1
    rows = table.with_columns(
        button=pl.when(clicked).then(pl.lit("top")),
        seconds=pl.when(clicked).then("age"),
        title="t" + pl.col("arm").cast(str),
    )
    assert checked(rows).leaks == ["button", "seconds", "title"]


def test_a_feature_that_foretells_the_reward_is_no_leak(table):
    right_arm = table.with_columns(click=pl.col("arm") == pl.col("device").rank("dense"))
    gated = table.with_columns(member=pl.col("age") > 60, click=pl.col("click") * (pl.col("age") > 60))
    paying = table.with_columns(plan=pl.col("age") > 70, click=pl.col("click") + 9 * (pl.col("age") > 70))
    assert [checked(rows).leaks for rows in (right_arm, gated, paying)] == [[], [], []]


def test_a_column_that_foretells_too_well_without_proof_stays_with_a_warning(table):
    rare = table.with_columns(cart=pl.col("age") > 72, click=pl.col("click") * (pl.col("age") > 72)).drop(
        "age"
    )
    checks = checked(rare)
    assert (problems(checks), checks.leaks) == ({"leaks": "warn"}, [])
    assert "'cart' marks 100% of the rewarded rows" in checks["leaks"].message
    assert problems(checked(rare, keep="cart")) == {}


def test_the_user_can_keep_a_column(table):
    leaky = sites.with_leak(table, "purchase")
    log, checks = ma.screened(ma.read_log(leaky, keep="Later"))
    assert ("later" in log.contexts, checks.leaks, problems(checks)) == (True, [], {"leaks": "warn"})
    with pytest.raises(ma.InputError, match=r"--keep.*Did you mean 'later'"):
        ma.read_log(leaky, keep="latter")


@pytest.mark.parametrize("width", [3, 2_000])
def test_an_array_keeps_its_width(table, width):
    dense = sites.with_leak(table, "purchase").select("taste", "later", "age").to_numpy()
    wide = scipy.sparse.hstack(
        [scipy.sparse.csr_array(dense), scipy.sparse.csr_array((len(dense), width - 3))]
    )
    log = ma.Log.from_arrays(wide, table["arm"].to_numpy(), table["click"].to_numpy(), 0.2)
    cleared, checks = ma.screened(log)
    assert (checks.leaks, cleared.contexts.shape[1]) == (["1"], width)
    np.testing.assert_array_equal(np.asarray(cleared[:500].contexts)[:, :3], dense[:500] * [1, 0, 1])
    assert np.asarray(log[:500].contexts)[:, 1].any()
    assert ma.check(log.keeping(1)).leaks == []
    assert problems(ma.check(replace(cleared, chunks=cleared.chunks * 2))) == {"duplicates": "fail"}


def test_a_long_log_is_sampled_from_all_its_chunks(monkeypatch):
    monkeypatch.setattr(draws, "_MOST_ROWS", 10_000)
    monkeypatch.setattr(repeats, "_MOST_ROWS", 10_000)
    log = ma.read_log(sites.with_leak(sites.site(60_000, "lists"), "purchase"))
    parts = [log[start : start + 7_000].chunks[0] for start in range(0, len(log), 7_000)]
    checks = ma.check(replace(log, chunks=parts + parts[:2]))
    assert (checks.leaks, problems(checks)) == (["later"], {"leaks": "fail", "duplicates": "fail"})
    assert 8_000 < checks.tested_rows < 10_000


@pytest.mark.parametrize("rows", [1, 2, 7])
def test_a_tiny_log_is_checked_without_error(table, rows):
    odd = table.head(rows).with_columns(gap=pl.lit(None, pl.Float64), blank=pl.lit(None, pl.String), same=1)
    assert not checked(odd).leaks
    with pytest.raises(ma.InputError, match="give a Log with rows"):
        ma.check(ma.read_log(odd)[:0])


@pytest.mark.parametrize("reward", ["visit", "conversion", "spend"])
def test_hillstroms_other_outcomes_are_found(data, reward):
    checks = checked(data / "hillstrom/hillstrom.csv.gz", **HILLSTROM | {"reward": reward})
    assert ({*checks.leaks, reward}, problems(checks)) == (
        {"visit", "conversion", "spend"},
        {"leaks": "fail"},
    )


@pytest.mark.parametrize("logger", ["random", "bts"])
def test_open_bandit_lacks_only_clicks(data, logger):
    assert problems(checked(data / f"obd/{logger}/men/men.csv.gz")) == {"rewards": "warn"}


def test_the_command_says_by_its_exit_status_whether_the_log_is_fit(table, tmp_path):
    def run(rows, *options):
        rows.write_parquet(tmp_path / "log.parquet")
        return CliRunner().invoke(app, ["check", str(tmp_path / "log.parquet"), *options])

    sound = run(table)
    assert (sound.exit_code, sound.stdout.splitlines()[-1]) == (0, "Fit to learn from.")
    run(table.filter(click=1), "--report", str(tmp_path / "page.html"))
    assert "only the clicks" in (tmp_path / "page.html").read_text(encoding="utf-8")
    leaky = sites.with_leak(table, "purchase").rename({"later": "[red]<b>"})
    failed, document = run(leaky), json.loads(run(leaky, "--json").stdout)
    assert (failed.exit_code, "'[red]<b>' seems to be" in failed.stdout) == (1, True)
    assert (document["ok"], document["leaks"], len(document["findings"])) == (False, ["[red]<b>"], 7)
    assert [run(leaky, "--keep", "[red]<b>", *more).exit_code for more in ([], ["--strict"])] == [0, 1]
