"""The logistic, bootstrap and sparse models against their naive forms, and under hard input."""

import numpy as np
import pytest
from bandits import (
    ARMS,
    assert_frequencies,
    beliefs,
    fit_rows,
    play,
    refused,
    shares,
    sized,
    teach,
    teach_rows,
)
from naive import win_probabilities
from naive_clicks import diagonal_adf, laplace, mode, spread
from numpy.testing import assert_allclose
from scipy import special, stats

import manyarm as ma
from manyarm import models, rules
from manyarm.numerics.logit import laplace_step
from manyarm.numerics.random import derive, uniform

# One preset for each pair of kernels, to keep compiling short.
POLICIES = ["logistic-ucb", "logistic-ts", "bootstrap", "sparse-ts:bits=10"]
YEAR = 365 * 86_400.0


def clicks(rows, width=3, seed=0):
    rng = np.random.default_rng(seed)
    x, arms = np.c_[rng.normal(size=(rows, width - 1)), np.ones(rows)], rng.integers(2, size=rows)
    weights = rng.normal(size=(2, width))
    return x, arms, (rng.random(rows) < special.expit((x * weights[arms]).sum(axis=1))).astype(float), weights


@pytest.mark.parametrize("variance", [0.0, 1e-9, 0.3, 50.0, 1e14])
@pytest.mark.parametrize("logit", [-800.0, -6.0, 0.0, 2.0, 50.0])
def test_the_laplace_step_finds_the_mode(logit, variance):
    for reward in (0.0, 0.3, 1.0):
        slope, curvature = laplace_step(logit, variance, reward)
        found = mode(logit, variance, reward)
        assert logit + variance * slope == pytest.approx(found, abs=1e-7)
        assert curvature == pytest.approx(special.expit(found) * special.expit(-found), abs=1e-10)


@pytest.mark.parametrize("train", [teach_rows, fit_rows])
@pytest.mark.parametrize("options", [{}, {"diagonal": False}, {"rate": 0.7}], ids=str)
def test_logistic_equals_its_naive_form(options, train):
    x, arms, rewards, _ = clicks(80)
    bandit = ma.Bandit(ma.Policy(models.Logistic(0.5, **options), rules.Thompson()), range(3))
    train(bandit, x, arms, rewards)
    fits = [laplace(x[arms == arm], rewards[arms == arm], 0.5, **options) for arm in range(3)]
    for query in clicks(3, seed=1)[0]:
        logits = np.array([query @ weights for weights, _ in fits])
        sds = np.sqrt([query @ covariance @ query for _, covariance in fits])
        assert_allclose(beliefs(bandit, [query])[0], np.c_[special.expit(logits), spread(logits, sds)], 1e-8)
        # Thompson sampling draws the weights, so it is the logits that are normal.
        assert_allclose(shares(bandit, [query])[0], win_probabilities(stats.norm(logits, sds)), atol=3e-6)


def test_bootstrap_equals_its_naive_form():
    x, arms, rewards, _ = clicks(60)
    levels = [[uniform(derive(0, row), 1 + replica) for replica in range(5)] for row in range(60)]
    repeats = stats.poisson(1).ppf(levels)
    bandit = fit_rows(ma.Bandit("bootstrap:replicas=5", range(2)), x, arms, rewards)
    for arm in range(2):
        own = x[arms == arm], rewards[arms == arm]
        weights, covariance = laplace(*own, 1.0, diagonal=False)
        replicas = [laplace(*own, 1.0, diagonal=False, repeats=each)[0] for each in repeats[arms == arm].T]
        mean = special.expit(x[0] @ weights)
        ratio = mean * (1 - mean) * x[0] @ covariance @ x[0]
        imagined = (ratio / (1 + ratio)) ** 2 * (mean**2 + (1 - mean) ** 2)
        sd = np.sqrt(np.mean((special.expit(replicas @ x[0]) - mean) ** 2) + imagined)
        assert bandit.scores(x[0])[arm] == pytest.approx((mean, sd), rel=1e-8)


def test_bootstrap_spreads_as_the_estimate_does():
    rows = sized(4000, 300)
    rewards = np.random.default_rng(0).random(rows) < 0.3
    bandit = fit_rows(ma.Bandit("bootstrap:replicas=64", ["a"]), None, ["a"] * rows, rewards)
    assert bandit.scores()["a"].sd == pytest.approx(np.sqrt(0.3 * 0.7 / rows), rel=0.3)


def test_bootstrap_propensities_are_shares_of_replicas_and_untried_arms_differ():
    bandit = ma.Bandit("bootstrap", list("abcd"), seed=0)
    teach(bandit, None, "a", 1.0)
    expected = bandit.probabilities()
    assert all(0 < share * 32 == round(share * 32) for share in expected.values())
    arms, propensities = bandit.choose_many([{}] * sized(5000, 100))
    assert propensities.tolist() == [expected[arm] for arm in arms]
    assert_frequencies([np.sum(arms == arm) for arm in expected], list(expected.values()))


@pytest.mark.parametrize("half_life", [None, 30.0])
def test_sparse_equals_its_naive_form(half_life):
    rng = np.random.default_rng(0)
    contexts = [{"user": f"u{user}", "ad": f"a{ad}"} for user, ad in rng.integers(6, size=(100, 2))]
    arms, rewards = rng.choice(ARMS[:2], 100).tolist(), rng.integers(2, size=100)
    bandit = ma.Bandit(ma.policies.sparse_ts(q0=2.0, bits=12, half_life=half_life), ARMS)
    fit_rows(bandit, contexts, arms, rewards)
    score = diagonal_adf(contexts, arms, rewards, 2.0, half_life or np.inf)
    for query in (contexts[0], {"user": "u1", "ad": "new"}, {}):
        assert_allclose(beliefs(bandit, [query])[0], [score(query, arm) for arm in ARMS], rtol=1e-6)


@pytest.mark.parametrize("policy", ["logistic-ucb", "logistic-ts", "logistic-ts-nr", "bootstrap"])
def test_raw_columns_in_any_unit_give_the_true_click_rates(policy):
    x, arms, rewards, weights = clicks(sized(20_000, 1500))
    contexts = [{"spend": 1e6 + 5e4 * first, "depth": 1e-3 * second, "site": 7.0} for first, second, _ in x]
    bandit = fit_rows(ma.Bandit(policy, range(2)), contexts, arms, rewards)
    errors = beliefs(bandit, contexts[:50])[:, :, 0] - special.expit(x[:50] @ weights.T)
    assert abs(errors).mean() < sized(0.02, 0.06)


@pytest.mark.parametrize("policy", POLICIES)
def test_a_log_whose_columns_come_and_go_is_fitted_as_it_is_learned(policy):
    x, arms, rewards, _ = clicks(120)
    contexts = [{"trend": row**2 + own[0], "flat": 3.5} for row, own in enumerate(x)]
    for row, context in enumerate(contexts):
        context |= {"late": 40 * x[row, 1] + 900, "city": f"c{row % 7}"} if row > 30 else {}
        context |= {"flat": None} if row % 50 == 49 else {}
    fitted, taught = (
        train(ma.Bandit(policy, range(2)), contexts, arms, rewards) for train in (fit_rows, teach_rows)
    )
    assert_allclose(beliefs(fitted, contexts[-3:]), beliefs(taught, contexts[-3:]), rtol=1e-6)


@pytest.mark.parametrize("policy", ["logistic-ts", "bootstrap", "sparse-ts:bits=10"])
def test_the_best_arm_recovers_from_early_zeros(policy):
    rng, rates = np.random.default_rng(0), {"a": 0.3, "b": 0.15}
    bandit = fit_rows(
        ma.Bandit(policy, list(rates), seed=0), None, ["a"] * 20 + ["b"] * 20, [0] * 37 + [1] * 3
    )
    decisions = play(bandit, [None] * sized(4000, 2000), lambda _, arm: float(rng.random() < rates[arm]))
    assert np.mean([decision.arm == "a" for decision in decisions[-300:]]) > 0.9


@pytest.mark.parametrize("policy", [*POLICIES, "sparse-ts:bits=10,half_life=500"])
def test_wild_times_and_a_constant_column_leave_it_learning(policy):
    rng, rounds = np.random.default_rng(0), sized(1200, 400)
    times = (
        1.7e9 + np.arange(rounds) - rng.integers(50, size=rounds) + YEAR * (np.arange(rounds) > rounds // 3)
    )
    bandit, right = ma.Bandit(policy, ARMS, seed=0), []
    for time in times:
        liked = str(rng.choice(ARMS))
        decision = bandit.choose({"likes": liked, "constant": 5.0}, time=time)
        right.append(decision.arm == liked)
        bandit.learn(decision, float(rng.random() < (0.7 if right[-1] else 0.1)))
    assert np.isfinite(beliefs(bandit, [{"likes": "a"}])).all()
    assert np.mean(right[-100:]) > 0.75


@pytest.mark.parametrize("policy", POLICIES)
def test_a_huge_reward_is_refused_and_a_removed_arm_starts_afresh(policy):
    bandit, x = ma.Bandit(policy, ARMS, seed=0), np.array([1.0, 2.0])
    teach_rows(bandit, [x] * 10, ["a"] * 10, [1.0] * 10)
    with refused("1e+06", "from 0 to 1", leaving=bandit):
        teach(bandit, x, "a", 1e6)
    with refused("1e+06", "from 0 to 1", leaving=bandit):
        fit_rows(bandit, [x], ["a"], [1e6])
    assert bandit.scores(x)["a"].mean > bandit.scores(x)["b"].mean
    bandit.remove_arms(["a"])
    bandit.add_arms(["a"])
    assert bandit.scores(x)["a"] == bandit.scores(x)["b"]


@pytest.mark.parametrize("policy", POLICIES)
def test_huge_features_give_finite_scores(policy):
    x, arms, rewards, _ = clicks(50)
    bandit = fit_rows(ma.Bandit(policy, range(3)), 1e6 * x, arms, rewards)
    assert np.isfinite(beliefs(bandit, 1e6 * x)).all()
    assert_allclose(shares(bandit, np.r_[1e6 * x, 0 * x[:1]]).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        ("logistic-ts:q0=0", ["q0 is 0"]),
        ("logistic-ts-nr:rate=-1", ["rate is -1"]),
        ("bootstrap:replicas=1", ["replicas is 1"]),
        ("bootstrap:replicas=65", ["replicas is 65", "64"]),
        ("sparse-ts:bits=40", ["bits is 40"]),
        ("sparse-ucb:half_life=0", ["half_life is 0"]),
        (lambda: models.Logistic(diagonal="no"), ["diagonal", "'no'"]),
        (lambda: models.Logistic(diagonal=False, rate=1), ["rate is 1", "diagonal"]),
    ],
)
def test_bad_options(make, words):
    with refused(*words):
        make() if callable(make) else ma.Bandit(make)
