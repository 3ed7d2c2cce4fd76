"""Reading off weights, and their history."""

import json

import numpy as np
import polars as pl
import pytest
from bandits import fit_rows, refused, reloaded, teach
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import manyarm as ma
from manyarm.cli.commands import app
from manyarm.models.trail import SNAPSHOTS

ITEMS = {"a": {"price": 3.0}, "b": {"price": 9.0}, "c": {"price": 4.0}}
DRIFTING = pytest.mark.parametrize("policy", ["kalman-ucb", "tvucb:drift=0.001"])


def visitors(rows):
    rng = np.random.default_rng(0)
    contexts = [{"age": rng.normal(40, 10), "os": "xy"[row % 2], "one": 7} for row in range(rows)]
    for context in contexts[rows // 2 :: 2]:
        context["spend"] = rng.normal(5000, 900)
    del contexts[9]["age"]
    return contexts, np.array([0.02 * it.get("age", 40) for it in contexts]) + rng.normal(0, 0.1, rows)


@pytest.mark.parametrize("policy", ["linucb", "lints", "hybrid-linucb", "kalman-ucb", "tvucb"])
def test_weights_on_raw_values_give_the_scores(policy):
    contexts, rewards = visitors(300)
    bandit = fit_rows(ma.Bandit(policy, ITEMS), contexts, ["a", "a", "b"] * 100, rewards)
    weights = bandit.weights()
    cases = [
        ({"age": 55, "os": "y", "one": 7}, {"age": 55, "os=y": 1, "one": 7}),
        (
            {"os": "x", "spend": 10, "one": 7},
            {"age (missing)": 1, "os=x": 1, "spend": 10, "spend (given)": 1},
        ),
    ]
    for arm in ITEMS:
        for context, values in cases:
            total = sum(weights[arm][name].mean * it for name, it in (values | {"(intercept)": 1}).items())
            assert total == pytest.approx(bandit.scores(context)[arm].mean)
        assert weights[arm]["(intercept)"] == pytest.approx(bandit.scores({"age": 0, "one": 7})[arm])
    assert weights["a"]["age"].mean == pytest.approx(0.02, abs=0.003)


@pytest.mark.parametrize("model", [ma.models.Logistic(), ma.models.Logistic(diagonal=False)])
def test_a_logistic_models_weights_are_on_the_logit(model):
    contexts, rewards = visitors(100)
    bandit = fit_rows(
        ma.Bandit(ma.Policy(model, ma.rules.UCB())), contexts, ["a"] * 100, 1.0 * (rewards > 0.8)
    )
    weights, rate = bandit.weights()["a"], bandit.scores({"age": 50, "one": 7})["a"].mean
    assert weights["(intercept)"].mean + 50 * weights["age"].mean == pytest.approx(np.log(rate / (1 - rate)))
    assert 0 < weights["age"].sd < weights["age"].mean / 2


@DRIFTING
def test_weights_of_arrays_follow_the_time_and_the_objective(policy):
    rng, spec = np.random.default_rng(0), f"{policy}{',' if ':' in policy else ':'}objectives=up+down"
    x = rng.normal(size=(200, 2))
    log = ma.Log.from_arrays(x, [5] * 200, {"up": x[:, 1], "down": -x[:, 1]}, 1.0, times=np.arange(200.0))
    bandit = ma.Bandit(spec).fit(log)
    for time in (None, 1e6):
        assert bandit.weights(time)[5]["x1"] == pytest.approx(bandit.scores([0, 1], time=time)[5])
    assert bandit.weights(1e6)[5]["x1"].sd > 2 * bandit.weights()[5]["x1"].sd
    assert bandit.weights(objective="down")[5]["x1"].mean == pytest.approx(-1, abs=0.05)
    last = bandit.weight_history(objective="down").frame.row(-1, named=True)
    assert (last["arm"], last["time"], last["mean"]) == (5, last["round"] - 1, pytest.approx(-1, abs=0.05))


@DRIFTING
def test_the_history_is_bounded_evenly_spaced_and_follows_a_planted_turn(policy):
    rng, rows = np.random.default_rng(0), 3000
    ages, slopes = rng.normal(40, 10, rows), np.linspace(0.02, -0.02, rows)
    rewards = slopes * (ages - 40) + rng.normal(0, 0.2, rows)
    bandit = fit_rows(ma.Bandit(policy, ["a", "b"]), pl.DataFrame({"age": ages}), ["a"] * rows, rewards)
    frame = reloaded(bandit).weight_history().frame.filter(feature="age")
    assert SNAPSHOTS // 2 < len(frame) <= SNAPSHOTS
    assert frame["round"].to_list() == list(range(1, rows + 1, 64))
    assert frame["time"].null_count() == len(frame)
    errors = (frame["mean"] - slopes[frame["round"] - 1])[2:]
    assert errors.abs().mean() < 0.004
    assert (errors.abs() < 3 * frame["sd"][2:]).mean() > 0.9


@DRIFTING
def test_snapshots_keep_their_values_through_rescaling_and_growth(policy):
    contexts, rewards = visitors(60)
    bandit, seen = ma.Bandit(policy, ["a"]), []
    for context, reward in zip(contexts, rewards, strict=True):
        teach(bandit, context, "a", reward)
        seen.append(bandit.weights()["a"])
    frame = bandit.weight_history().frame
    assert frame.filter(feature="spend")["round"].min() == 31
    # The first snapshot was taken before age had a scale.
    for feature in ("age", "os=y", "(intercept)"):
        kept = frame.filter(pl.col("round") > 1, feature=feature)
        assert_allclose(kept["mean"], [it[feature].mean for it in seen[1:]], atol=1e-4)
    assert_allclose(frame.filter(feature="age")["sd"][1:], [it["age"].sd for it in seen[1:]], rtol=0.2)


def test_what_has_no_weights_or_history_says_so(tmp_path):
    with refused("Counts has no weights"):
        ma.Bandit("ucb").weights()
    with refused("linucb keeps no history"):
        ma.Bandit("linucb", ["a"]).weight_history()
    bandit = ma.Bandit("kalman-ucb", ["a"])
    assert bandit.weights() == {"a": {}}
    with refused("nothing to plot"):
        bandit.weight_history().plot(tmp_path / "w.png")
    teach(bandit, {"age": 1.0}, "a", 1.0)
    for words, call in {
        "no arm 'z'": lambda: bandit.weights(arms=["z"]),
        "no objective 'z'": lambda: bandit.weight_history(objective="z"),
        "time is 'z'": lambda: bandit.weights("z"),
        "no feature 'z'": lambda: bandit.weight_history().plot(tmp_path / "w.png", ["z"]),
        ".png, .svg or .pdf": lambda: bandit.weight_history().plot(tmp_path / "w.z"),
    }.items():
        with refused(words, leaving=bandit):
            call()
    assert not list(tmp_path.iterdir())


def test_the_command_prints_and_plots_users_text_as_it_is(tmp_path):
    arms, key = ["_$\\bad{$", "[red]"], "$a^b^c$"
    contexts = [{key: float(row % 7), "os": "x", "os=x": row % 2} for row in range(40)]
    times = 1.7e9 + 86400.0 * np.arange(40)
    log = ma.Log.from_arrays(contexts, arms * 20, np.linspace(0, 1, 40), 0.5, times=times)
    bandit = ma.Bandit("kalman-ucb", arms).fit(log)
    bandit.save(model := str(tmp_path / "model"))
    result = CliRunner().invoke(app, ["weights", model, "--json", "--plot", str(tmp_path / "w.svg")])
    rows = json.loads(result.stdout)["weights"]
    assert len(rows) == 8
    assert all(bandit.weights()[it["arm"]][it["feature"]] == (it["mean"], it["sd"]) for it in rows)
    assert all(text in (tmp_path / "w.svg").read_text() for text in [*arms, key, "Dec"])
    printed = CliRunner().invoke(app, ["weights", model, "--arms", "[red]"]).stdout
    assert printed.count("[red]") == 4
    assert arms[0] not in printed
