"""Very wide one-hot contexts: every way in, and what a bounded table can learn."""

import json

import numpy as np
import polars as pl
import pytest
from bandits import ARMS, JIT_OFF, beliefs, fit_rows, refused, reloaded, saved, teach, teach_rows
from numpy.testing import assert_allclose
from scipy import sparse
from typer.testing import CliRunner

import manyarm as ma
from manyarm.cli.commands import app
from manyarm.features.hashed import Hashed, active_features

MILLION = 1_070_866
SMALL = "sparse-ts:bits=12"
compiled_only = pytest.mark.skipif(JIT_OFF, reason="too long for plain Python")


def active(x):
    return sorted(active_features(x))


def features(context):
    return active(Hashed("context").vector(context))


def one_hot(columns):
    rows, count = columns.shape
    starts = np.arange(rows + 1) * count
    return sparse.csr_array((np.ones(columns.size), columns.ravel(), starts), (rows, MILLION))


def planted(rows, seed=0):
    """Each row has one of 60 features that favour an arm, among 15 of a million that do nothing."""
    rng = np.random.default_rng(seed)
    telling, arms = rng.integers(60, size=rows), rng.integers(3, size=rows)
    x = one_hot(np.c_[telling * 17_000, rng.integers(MILLION, size=(rows, 15))])
    clicks = rng.random(rows) < np.where(arms == telling % 3, 0.15, 0.03)
    return ma.Log.from_arrays(x, arms, clicks, 1 / 3), x, telling % 3


@compiled_only
@pytest.mark.parametrize("bits", [20, 12], ids=["roomy", "overflowing"])
def test_planted_effects_are_found_among_a_million_features(bits):
    log, x, _ = planted(60_000)
    assert len(np.unique(x.indices)) > 500_000
    bandit = ma.Bandit(f"sparse-ts:bits={bits}", seed=0).fit(log)
    _, fresh, best = planted(2000, seed=1)
    assert np.mean(bandit.choose_many(fresh).arms == best) > 0.95
    rates = [bandit.scores(fresh[row])[best[row]].mean for row in range(100)]
    assert 0.09 < np.mean(rates) < 0.18
    assert sum(map(len, saved(bandit).values())) < 32 * 2**bits + 2000


@compiled_only
def test_replay_and_compare_take_sparse_rows():
    log = planted(30_000)[0]
    assert ma.replay("sparse-ts:bits=16", log).low > 1.1 * log.rewards.mean()
    verdict = ma.compare(log, "sparse-ts:bits=16,q0=1").verdict
    assert (verdict.decision, verdict.policy) == ("ship", "sparse-ts:bits=16,q0=1")


@compiled_only
def test_a_half_life_follows_a_jump():
    rng = np.random.default_rng(0)
    users, arms = rng.integers(3, size=(2, 33_000))
    liked = (users + (np.arange(len(users)) >= 30_000)) % 3
    clicks = rng.random(len(users)) < np.where(arms == liked, 0.3, 0.1)
    contexts = pl.DataFrame({"user": users})
    for option, right in (("", 0.0), (",half_life=3000", 1.0)):
        bandit = fit_rows(ma.Bandit(SMALL + option, seed=0), contexts, arms, clicks)
        assert np.mean(bandit.choose_many(contexts[-500:]).arms == liked[-500:]) == pytest.approx(
            right, abs=0.15
        )


@compiled_only
def test_it_learns_live_from_a_frame():
    run = ma.simulate(SMALL, ma.worlds.DriftWorld("still", arms=4, click_rate=0.2), 30_000)
    assert run.regret < 0.4 * run.uniform_regret


def test_a_full_table_still_learns_a_new_arm():
    bandit = ma.Bandit("sparse-ts:bits=8", ARMS)
    fit_rows(bandit, [{"user": f"u{row}"} for row in range(600)], ["a", "b"] * 300, [0, 0, 0, 1, 1] * 120)
    before = bandit.scores({})
    assert before["c"].sd > 2 * before["a"].sd
    fit_rows(bandit, [{"user": f"v{row}"} for row in range(40)], ["c"] * 40, [1] * 40)
    assert bandit.probabilities({})["c"] > 0.99


def test_a_frame_gives_the_features_of_its_rows():
    frame = pl.DataFrame(
        {
            "user": ["u1", None, "7.0", "é"],
            "age": [31.0, 2.0, None, -0.37],
            "empty": pl.Series([None] * 4, dtype=pl.Float64),
        }
    )
    assert list(map(active, Hashed("context").raw(frame, 4))) == list(map(features, frame.to_dicts()))
    assert Hashed("context").raw(frame[:0], 0).shape[0] == 0


def test_what_counts_as_one_feature():
    assert features({"query": ["red", "shoes"]}) == features({"query": ["shoes", "red"]})
    assert features({"new": True}) == features({"new": 1}) == features({"new": "true"})
    assert features({"price": 10.5}) == features({"price": 11.9}) != features({"price": 12.1})
    assert features({"price": 10.5}) != features({"price": -10.5})
    assert set(features({"id": "1234"})) < set(features({"id": 1234})) != set(features({"id": 1235}))
    assert features({"a": "x"}) != features({"b": "x"})
    # Saved models depend on these very hashes.
    assert features({"user": "u123"}) == [2480889238, 2**32]


@pytest.mark.parametrize("width", [8, 600])
def test_arrays_sparse_rows_and_mappings_are_one_context(width):
    rng = np.random.default_rng(0)
    x = rng.choice([1.0, 2.5], (20, width)) * (rng.random((20, width)) < 2 / width)
    rows, arms, rewards = sparse.csr_matrix(x), rng.choice(ARMS, 20), rng.integers(2, size=20)
    mappings = [{int(column): row[column] for column in np.flatnonzero(row)} for row in x]
    expected = beliefs(teach_rows(ma.Bandit(SMALL, ARMS), x, arms, rewards), x)
    for train, contexts in (
        (fit_rows, x),
        (fit_rows, rows.tocoo()),
        (teach_rows, rows),
        (teach_rows, mappings),
    ):
        bandit = reloaded(train(ma.Bandit(SMALL, ARMS), contexts, arms, rewards))
        assert_allclose(beliefs(bandit, rows), expected, rtol=1e-12)
    decision = bandit.choose(rows[0])
    assert_allclose(
        beliefs(bandit, [ma.Decision.from_json(decision.to_json()).context]), beliefs(bandit, x[:1])
    )


def test_a_sparse_log_is_cut_and_sorted_by_rows():
    x = one_hot(np.arange(12).reshape(6, 2))
    log = ma.Log.from_arrays(x, ["a"] * 6, np.zeros(6), 1.0, times=[5, 4, 3, 2, 1, 0])
    joined = type(log.chunks[0]).joined([log.chunks[0][4:], log.chunks[0][:1]]).contexts
    assert log.in_time_order()[1:3].contexts.mapping(1) == {"6": 1.0, "7": 1.0}
    assert [list(joined.mapping(row)) for row in range(3)] == [["8", "9"], ["10", "11"], ["0", "1"]]


def test_the_command_line_trains_and_chooses(tmp_path):
    users = [f"u{row % 2}" for row in range(400)]
    arms = ["ab"[row // 2 % 2] for row in range(400)]
    clicks = [int((user == "u0") == (arm == "a")) for user, arm in zip(users, arms, strict=True)]
    log, model = str(tmp_path / "log.csv"), str(tmp_path / "model")
    pl.DataFrame({"user": users, "arm": arms, "reward": clicks, "propensity": 0.5}).write_csv(log)
    assert CliRunner().invoke(app, ["train", log, "--policy", SMALL, "-o", model]).exit_code == 0
    chosen = json.loads(CliRunner().invoke(app, ["choose", model, log, "--json"]).stdout)["arms"]
    assert chosen == ["a", "b"] * 200


def test_bad_wide_input_is_named():
    bandit, x = ma.Bandit(SMALL, ARMS), one_hot(np.array([[3, 9], [4, 700]]))
    teach(bandit, {"user": "u1"}, "a", 1.0)
    with refused("2,049 active values", "2,048", leaving=bandit):
        bandit.choose(np.ones(2049))
    with refused("2,100 active values", leaving=bandit):
        bandit.choose_many(np.ones((1, 2100)))
    with refused("context['age']", "nan", leaving=bandit):
        teach(bandit, {"age": np.nan}, "a", 1.0)
    with refused("(2, 1070866)", "choose_many"):
        bandit.choose(x)
    with refused("1,070,866 columns", "linucb", "sparse-ts"):
        ma.Bandit("linucb", ARMS).choose_many(x)
    x.data[3] = np.inf
    with refused("contexts[1, 700] is inf", leaving=bandit):
        bandit.choose_many(x)


def test_numbers_in_a_frame_are_binned_as_they_are_one_by_one():
    rng = np.random.default_rng(0)
    values = [*(rng.normal(size=200) * 10.0 ** rng.integers(-3, 5, 200)).tolist(), 0.0, 3.0, -8.0, 8.5, None]
    rows, maker = [{"x": value, "none": None} for value in values], Hashed("context")
    table = maker.raw(pl.DataFrame(rows, {"x": pl.Float64, "none": pl.Float64}), len(rows))
    assert [active_features(x).tolist() for x in table] == [
        active_features(maker.vector(row)).tolist() for row in rows
    ]
