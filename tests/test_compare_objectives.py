"""`compare` and `train` with several rewards."""

import json
import shlex

import numpy as np
import polars as pl
import pytest
from bandits import refused
from typer.testing import CliRunner

import manyarm as ma
from manyarm.balance import gini_index
from manyarm.cli.commands import app
from manyarm.report.comparison import brief

# Arms x (click, seconds), for each of two kinds of reader. Bait wins clicks and loses reading time.
ARMS = ["bait", "news", "essay"]
TRUTH = np.array([[(0.6, 10), (0.4, 80), (0.1, 30)], [(0.6, 10), (0.1, 30), (0.4, 80)]])


def table(rows=6000, truth=TRUTH, seed=0):
    rng = np.random.default_rng(seed)
    kinds, arms = rng.integers(2, size=rows), rng.integers(3, size=rows)
    means = truth[kinds, arms]
    return pl.DataFrame(
        {
            "reader": np.array(["quick", "slow"])[kinds],
            "arm": np.array(ARMS)[arms],
            "propensity": 1 / 3,
            "click": (rng.random(rows) < means[:, 0]).astype(int),
            "seconds": rng.exponential(means[:, 1]),
        }
    )


def log_of(frame, **options):
    return ma.read_log(frame, reward=["click", "seconds"], **options)


def true_means(bandit):
    shares = [[bandit.probabilities({"reader": it})[arm] for arm in ARMS] for it in ("quick", "slow")]
    return np.einsum("ka,kao->o", shares, TRUTH) / 2


@pytest.fixture(scope="module")
def result():
    return ma.compare(log_of(table()))


def test_each_objective_has_a_lift_whose_interval_holds_the_truth(result):
    judged = {one.policy: one for one in result.policies}
    assert list(judged) == ["uniform", "best-fixed", "auto", "weighted-sum", "gini"]
    for name in ("auto", "gini"):
        lifts = true_means(result.fitted(name)) - TRUTH.mean(axis=(0, 1))
        for effect, lift in zip(judged[name].objectives.values(), lifts, strict=True):
            assert effect.lift.low < lift < effect.lift.high
        value = gini_index(1 + lifts / TRUTH.mean(axis=(0, 1)))
        assert judged[name].low < value < judged[name].high
    assert [it.harmed for it in judged["auto"].objectives.values()] == [False, True]
    assert result.judged_logged_value == pytest.approx(1)
    assert (result.verdict.decision, result.verdict.harmed) == ("ship", ())
    assert result.verdict.policy in ("gini", "weighted-sum")
    assert result.verdict.beats_best_fixed


def test_the_curve_trades_one_objective_for_the_other_and_a_point_can_be_picked(result):
    points = {point.aim: point for point in result.trade_off}
    clicks, seconds = (points[f"favouring {name}"].objectives for name in ("click", "seconds"))
    even = points["each weight 0.1 of the last"]
    assert even.objectives["click"].lift.value > seconds["click"].lift.value + 0.01
    assert even.objectives["seconds"].lift.value < seconds["seconds"].lift.value - 3
    assert clicks["click"].lift.value >= seconds["click"].lift.value
    picked = ma.compare(result.log, even.spec).policies[-1]
    for name, effect in even.objectives.items():
        assert picked.objectives[name].relative_lift.value == pytest.approx(
            effect.relative_lift.value, abs=0.05
        )


def test_the_verdict_names_a_harmed_objective():
    # Seconds more than double, at the cost of a fifth of the clicks.
    truth = np.array([[(0.55, 5), (0.4, 80), (0.55, 5)]] * 2)
    verdict = ma.compare(log_of(table(truth=truth)), "gini:weights=1+1").verdict
    assert (verdict.decision, verdict.harmed) == ("ship", ("click",))
    assert "It harms click, by -" in verdict.reason


def test_a_rise_harms_an_objective_that_is_minimised():
    result = ma.compare(log_of(table()), ["gini:minimise=seconds", "auto:objectives=seconds"])
    cheap, dear = result.policies[2:]
    assert cheap.low > 1.4 > 1 > dear.high
    assert [it.objectives["seconds"].harmed for it in (cheap, dear)] == [False, True]


def test_what_one_candidate_minimises_is_a_cost_to_all():
    result = ma.compare(log_of(table(1500)), ["weighted-sum", "gini:minimise=seconds"])
    assert result.yardstick.minimise == ("seconds",)
    assert [it.objectives["seconds"].lift.high < 0 for it in result.policies[2:]] == [True, True]


def test_a_constant_objective_does_not_hide_a_gain_and_many_objectives_fit_the_terminal():
    flat = {f"flat {number}": float(number) for number in range(5)}
    log = ma.read_log(table(1000).drop("seconds").with_columns(**flat), reward=["click", *flat])
    result = ma.compare(log, "gini:weights=1+0+0+0+0+0")
    assert (result.yardstick.objectives, result.verdict.decision) == (("click",), "ship")
    heads = [it.heads[1:] for it in brief(result) if getattr(it, "heads", [0])[0] == "aim"]
    assert heads == [log.objectives[:5], log.objectives[5:]]


def test_each_printed_point_can_be_pasted_into_a_shell():
    names = ["it's a $click", "seconds, read+skimmed"]
    log = ma.read_log(table(300).rename(dict(zip(["click", "seconds"], names, strict=True))), reward=names)
    lines = [it.text for it in brief(ma.compare(log, "gini")) if getattr(it, "tone", None) == "code"]
    assert len(lines) == 7
    for line in lines:
        (spec,) = shlex.split(line.partition(": --policy ")[2])
        assert ma.Bandit(spec).policy.objectives == tuple(names)


def test_nothing_is_shipped_where_no_arm_is_better():
    flat = np.broadcast_to([0.3, 40], TRUTH.shape)
    assert ma.compare(log_of(table(3000, flat))).verdict.decision == "inconclusive"


def test_a_known_objective_is_judged_beside_one_reward():
    items = pl.DataFrame({"arm": ARMS, "promoted": [0.0, 1.0, 0.0]})
    log = ma.read_log(table(3000).drop("seconds"), reward="click", items=items)
    result = ma.compare(log, ["auto", "gini:known=promoted"])
    assert list(result.logged_means) == ["click", "promoted"]
    assert [one.objectives["promoted"].harmed for one in result.policies[2:]] == [True, False]


def test_objectives_that_the_log_lacks_are_refused():
    with refused("'sales'", "seconds"):
        ma.compare(log_of(table(100)), "gini:objectives=click+sales")
    with refused("gini", "several rewards"):
        ma.compare(ma.read_log(table(100).drop("seconds"), reward="click"), "gini")


def test_the_commands_take_several_rewards(tmp_path):
    table(2000).write_csv(path := tmp_path / "log.csv")

    def run(*words):
        done = CliRunner().invoke(app, [*map(str, words), "--reward", "click", "--reward", "seconds"])
        assert done.exit_code == 0, done.output
        return done.stdout

    assert "favouring seconds: --policy weighted-sum:" in run("compare", path)
    document = json.loads(run("compare", path, "--json", "--save", tmp_path / "best"))
    assert document["policies"][2]["objectives"]["seconds"]["harmed"]
    assert ma.load(tmp_path / "best").policy.objectives == ("click", "seconds")
    document = json.loads(run("train", path, "-o", tmp_path / "model", "--json"))
    assert document["scales"] == pytest.approx(table(2000)["click", "seconds"].mean().row(0, named=True))
    assert gini_index(true_means(ma.load(tmp_path / "model")) / TRUTH.mean(axis=(0, 1))) > 1.3
    judged = document["comparison"]["policies"][-1]
    assert "floor=0.001" in judged["spec"]
    assert judged["low"] > 1
    assert judged["objectives"]["seconds"]["lift"]["low"] > 0
    assert "favouring seconds: --policy" in run("train", path, "-o", tmp_path / "model")
    table(2000)[:9].write_csv(short := tmp_path / "short.csv")
    assert "saved, but not judged" in run("train", short, "-o", tmp_path / "small")
    assert "pursues only 'click'" in run("train", path, "-o", tmp_path / "model", "--policy", "auto")


def test_a_reward_may_have_a_comma_in_its_name(tmp_path):
    table(300).rename({"seconds": "time, s"}).write_csv(path := tmp_path / "log.csv")
    words = ["train", str(path), "--reward", "click", "--reward", "time, s", "-o", str(tmp_path / "model")]
    assert CliRunner().invoke(app, words).exit_code == 0
    assert ma.load(tmp_path / "model").policy.objectives == ("click", "time, s")
