import math
import pickle

import numpy as np
import planted
import polars as pl
import pytest

import manyarm as ma
from manyarm.evaluation.checking.glance import may_leak


class Recorder:
    """Always the first arm."""

    def __init__(self):
        self.seen = []

    def probabilities(self, context, arms):
        return {arms[0]: 1.0}

    def learn(self, context, arm, reward):
        self.seen.append((context["age"], arm, reward))


def test_linucb_keeps_the_rows_that_the_papers_algorithm_keeps():
    rng = np.random.default_rng(0)
    contexts, arms, rewards = rng.normal(size=(3200, 14)), rng.integers(4, size=3200), rng.normal(size=3200)
    log = ma.Log.from_arrays(contexts, arms, rewards, 0.25)
    # Starting from some data leaves no ties to break at random.
    bandit, kept = ma.Bandit("linucb", seed=0).fit(log[:200]), list(range(200))
    for row in range(200, 3200):
        scores = []
        for arm in range(4):
            own = [earlier for earlier in kept if arms[earlier] == arm]
            spread = np.linalg.solve(np.eye(14) + contexts[own].T @ contexts[own], contexts[row])
            scores.append(spread @ contexts[own].T @ rewards[own] + math.sqrt(spread @ contexts[row]))
        if np.argmax(scores) == arms[row]:
            kept.append(row)
    result = ma.replay(bandit, log[200:])
    assert result.matched == len(kept) - 200
    assert result.value == pytest.approx(rewards[kept[200:]].mean())
    assert result.bandit.updates == len(kept)


@pytest.mark.parametrize("policy", ["linucb:alpha=0.5", "auto", "epsilon-greedy:epsilon=0.5"])
def test_replay_agrees_with_a_live_run(policy):
    replayed = ma.replay(ma.Bandit(policy, seed=0), planted.log(30_000))
    rng, bandit, earned = np.random.default_rng(1), ma.Bandit(policy, planted.ARMS, seed=1), []
    for _ in range(replayed.matched):
        kind = rng.integers(2)
        decision = bandit.choose({"device": ["phone", "desk"][kind], "age": int(rng.integers(18, 80))})
        earned.append(planted.RATES[kind, planted.ARMS.index(decision.arm)])
        bandit.learn(decision, rng.random() < earned[-1])
    assert replayed.value == pytest.approx(np.mean(earned), abs=0.015)
    assert replayed.matched == pytest.approx(10_000, rel=0.04)


def test_a_non_uniform_log_is_thinned_first():
    rates = np.array([[0.6, 0.1, 0.1], [0.1, 0.1, 0.1]])
    result = ma.replay(Recorder, planted.log(20_000, planted.SKEWED, rates))
    # Plain matching would give 0.24, as the logger shows this arm mostly to those who dislike it.
    assert result.low < 0.35 < result.high < 0.38
    assert result.matched == pytest.approx(0.2 * 20_000, rel=0.05)


def test_rows_with_large_pools_count_as_much_as_the_others():
    rng = np.random.default_rng(0)
    sizes = rng.choice([2, 10], 20_000)
    log = ma.Log.from_arrays(None, rng.integers(sizes), sizes == 10, 1 / sizes, pools=map(range, sizes))
    assert ma.replay("uniform", log).value == pytest.approx(0.5, abs=0.03)


def test_one_tiny_propensity_does_not_empty_the_log():
    table = planted.table(9000)
    table[5, "propensity"] = 1e-9
    assert ma.replay("uniform", ma.read_log(table)).matched == pytest.approx(3000, rel=0.05)


def test_a_users_policy_learns_the_matching_rows_in_time_order():
    table = planted.table(60).with_columns(time=pl.int_range(60, 0, -1))
    result = ma.replay(ma.Bandit(Recorder()), ma.read_log(table))
    expected = table.sort("time").filter(arm="a").select("age", "arm", "click").rows()
    assert result.bandit.policy.model.policy.seen == expected


def test_the_deployment_bucket_does_not_explore():
    result = ma.replay("linear-epsilon-greedy:epsilon=1", planted.log(60_000), deployment=True)
    assert result.value == pytest.approx(planted.value_of(planted.UNIFORM), abs=0.01)
    assert result.deployment.value == pytest.approx(0.3, abs=0.012)


def test_sparse_data_limits_learning_but_not_evaluation():
    result = ma.replay("uniform", planted.log(30_000), learn_fraction=0.1)
    assert result.matched == pytest.approx(10_000, rel=0.03)
    assert result.bandit.updates == pytest.approx(1000, rel=0.1)


def test_the_callers_bandit_is_left_alone():
    bandit, log = ma.Bandit("linucb", planted.ARMS, seed=0), planted.log(500)
    before = pickle.dumps(bandit)
    assert ma.replay(bandit, log) == ma.replay(bandit, log)
    assert pickle.dumps(bandit) == before


def test_no_match_gives_no_value():
    log = ma.Log.from_arrays([{"age": 1}] * 3, ["b"] * 3, [1, 1, 1], 0.5, pools=[["a", "b"]] * 3)
    result = ma.replay(Recorder, log)
    assert result.matched == 0
    assert math.isnan(result.value)


def leaky_log(leak, as_frame):
    """Both arms earn 0.3 whatever the context. Its last column is filled in afterwards."""
    random = np.random.default_rng(0)
    arms, clicks = random.integers(2, size=6000), random.random(6000) < 0.3
    after = {"spend": clicks * random.uniform(1, 2, 6000), "price": arms + 1.0, "none": random.random(6000)}
    contexts = np.column_stack([np.ones(6000), random.normal(size=6000), after[leak]])
    return ma.Log.from_arrays(
        pl.DataFrame(contexts, list("012")) if as_frame else contexts, arms, clicks, 0.5
    )


@pytest.mark.parametrize("as_frame", [False, True])
@pytest.mark.parametrize("leak", ["spend", "price"])
def test_a_leak_is_left_out_unless_it_is_kept(leak, as_frame, caplog):
    log = leaky_log(leak, as_frame)
    result = ma.replay("linucb", log)
    assert (result.leaks, "Left out '2'" in caplog.text) == (("2",), True)
    assert result.value == ma.replay("linucb", ma.screened(log)[0]).value == pytest.approx(0.3, abs=0.02)
    kept = ma.replay("linucb", log.keeping("2"))
    assert (kept.leaks, kept.matched != result.matched) == ((), True)


def test_a_sound_array_is_spared_the_checks():
    assert not may_leak(leaky_log("none", as_frame=False))
