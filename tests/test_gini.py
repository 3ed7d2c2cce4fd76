"""Policies that balance several objectives."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from bandits import assert_frequencies, refused, reloaded, saved
from numpy.testing import assert_allclose

import manyarm as ma
from manyarm.balance import best_mixture, gini_index
from manyarm.policies import gini

NAMES = ["click", "seconds"]
UNITS = np.array([0.05, 100.0])
# Balancing each round takes the fair arm and earns 0.4. Taking turns with the lopsided ones earns 0.5.
LOPSIDED = {
    "left": {"lopsided": (1, 0), "fair": (0.4, 0.4)},
    "right": {"lopsided": (0, 1), "fair": (0.4, 0.4)},
}
# A sum always takes "a". The index, on these scales, takes it a third of the time.
UNEVEN = {"any": {"a": (2.0, 0.2), "b": (0.2, 1.1), "c": (0.3, 0.3)}}


def run(policy, truth, rounds=3000, units=UNITS, noise=0.1, delay=0, bandit=None):
    """The bandit, its arms, and its mean expected reward in the later half."""
    rng, sides = np.random.default_rng(0), list(truth)
    bandit = bandit or ma.Bandit(policy, list(truth[sides[0]]), seed=1)
    arms, earned, waiting = [], [], []
    for side in rng.choice(sides, rounds).tolist():
        decision = bandit.choose({"side": side})
        arms.append(decision.arm)
        earned.append(truth[side][decision.arm])
        reward = (earned[-1] + noise * rng.uniform(0, 1, 2) - noise / 2) * units
        waiting.append((decision, dict(zip(NAMES, reward.tolist(), strict=True))))
        if len(waiting) > delay:
            bandit.learn(*waiting.pop(0))
    return bandit, arms, np.mean(earned[rounds // 2 :], axis=0)


def uniform_log(truth, rows=3000):
    rng, sides = np.random.default_rng(0), list(truth)
    sides, arms = rng.choice(sides, rows).tolist(), rng.choice(list(truth[sides[0]]), rows).tolist()
    means = np.array([truth[side][arm] for side, arm in zip(sides, arms, strict=True)])
    rewards = (means + rng.uniform(0, 0.01, means.shape)) * UNITS
    contexts = [{"side": side} for side in sides]
    return ma.Log.from_arrays(contexts, arms, dict(zip(NAMES, rewards.T, strict=True)), 1 / len(set(arms)))


def served(bandit, truth):
    """The mean reward of a bandit that learns no more."""
    return np.mean(
        [
            sum(share * np.array(arms[arm]) for arm, share in bandit.probabilities({"side": side}).items())
            for side, arms in truth.items()
        ],
        axis=0,
    )


def test_the_long_run_beats_the_best_balance_of_each_round():
    assert gini_index(run(gini(NAMES), LOPSIDED)[2]) == pytest.approx(0.5, abs=0.02)
    assert gini_index(run(gini(NAMES, per_round=True), LOPSIDED)[2]) == pytest.approx(0.4, abs=0.02)


@pytest.mark.parametrize("delay", [0, 200])
def test_it_holds_the_best_mixture_where_a_sum_takes_one_arm(delay):
    options = {"weights": [0.9, 0.1], "scales": UNITS}
    # Late rewards make the mixture swing slowly, so it needs a long run to average out.
    assert_allclose(run(gini(NAMES, **options), UNEVEN, 16_000, delay=delay)[2], [0.8, 0.8], atol=0.05)
    assert run(ma.policies.weighted_sum(NAMES, scales=UNITS), UNEVEN)[2][0] > 1.9


def test_it_shows_the_scales_that_it_chose():
    standing = run(gini(NAMES), UNEVEN, 6000)[0].balance
    uniform = np.mean(list(UNEVEN["any"].values()), axis=0) * UNITS
    assert_allclose([standing[name].scale for name in NAMES], uniform, rtol=0.1)
    assert sum(it.price for it in standing.values()) == pytest.approx(1)


def test_scales_stay_true_of_arms_that_the_policy_has_left():
    """One arm's seconds are rare and long, so its first rows make it look worthless."""
    ratios = []
    for seed in range(4):
        bandit, rng = ma.Bandit(gini(NAMES), ["short", "long"], seed=seed), np.random.default_rng(seed)
        for _ in range(4000):
            decision = bandit.choose()
            click, seconds = (0.8, 10) if decision.arm == "short" else (0.1, 900 * (rng.random() < 0.1))
            bandit.learn(decision, {"click": float(rng.random() < click), "seconds": seconds})
        ratios.append(bandit.balance["seconds"].scale / 50)
    assert_allclose(ratios, 1, atol=0.2)


def test_replay_takes_its_scales_from_the_log():
    log = uniform_log(UNEVEN)
    standing = ma.replay(gini(NAMES), log).bandit.balance
    assert_allclose([it.scale for it in standing.values()], log.rewards.mean(axis=0))
    assert min(it.value for it in standing.values()) > 1.1


@pytest.mark.parametrize("spec", ["gini", "gini:per_round=1", "mo-lincb", "mo-ogde"])
def test_multiplying_an_objective_by_1024_changes_no_decision(spec):
    spec = spec + (",", ":")[":" not in spec] + "objectives=click+seconds"
    truth = LOPSIDED | {"left": {"lopsided": (1, 0.1), "fair": (0.5, 0.4)}}
    plain = run(spec, truth, 1500)[1]
    for factors in ([1024, 1], [1, 1024], [1 / 1024, 1024]):
        assert run(spec, truth, 1500, UNITS * factors)[1] == plain
    assert len(set(plain)) == 2


@pytest.mark.parametrize("constant", [[0.0], [0.001], [7.0], [0.3, 0.1 + 0.2, np.float32(0.3)]])
def test_a_constant_objective_does_not_capture_the_policy(constant):
    bandit, rng = ma.Bandit(gini(NAMES, weights=[1, 0]), ["a", "b"], seed=0), np.random.default_rng(0)
    for turn in range(1500):
        decision = bandit.choose()
        click = float(rng.random() < {"a": 0.1, "b": 0.4}[decision.arm])
        bandit.learn(decision, {"click": click, "seconds": constant[turn % len(constant)]})
    assert bandit.probabilities()["b"] > 0.9
    assert math.isnan(bandit.balance["seconds"].value)


def test_an_objective_can_be_minimised():
    truth = {"any": {"dear": (1.0, 3.0), "cheap": (0.95, 0.5), "poor": (0.1, 0.45)}}
    assert Counter(run(gini(NAMES, minimise=["seconds"]), truth)[1][1500:])["cheap"] > 1400
    assert Counter(run(gini(NAMES), truth)[1][1500:])["dear"] > 1400


def test_a_missing_objective_is_not_taken_as_zero():
    bandit, rng = ma.Bandit(gini(NAMES), ["a", "b"], seed=0), np.random.default_rng(0)
    for turn in range(2000):
        arm = "ab"[turn % 2]
        reward = {"click": rng.random(), "seconds": rng.normal(100, 5)}
        if arm == "a" and rng.random() < 0.8:
            del reward["seconds"]
        bandit.learn(ma.Decision((arm,), (0.5,), None, ("a", "b")), reward)
    assert_allclose([it["seconds"] for it in bandit.expected().values()], 100, atol=5)


def test_objectives_may_arrive_at_different_times():
    truth = UNEVEN["any"]
    bandit, late, earned = ma.Bandit(gini(NAMES, [0.9, 0.1], UNITS), list(truth), seed=0), [], []
    rng = np.random.default_rng(0)
    for _ in range(6000):
        decision = bandit.choose()
        earned.append(truth[decision.arm])
        click, seconds = (earned[-1] + rng.uniform(-0.1, 0.1, 2)) * UNITS
        bandit.learn(decision, {"click": click})
        late.append((decision, {"seconds": seconds}))
        if len(late) > 50:
            bandit.learn(*late.pop(0))
    assert_allclose(np.mean(earned[3000:], axis=0), [0.8, 0.8], atol=0.08)
    assert_allclose(list(bandit.expected()["a"].values()), truth["a"] * UNITS, rtol=0.1)


def test_a_known_objective_is_read_from_item_features():
    arms = {"hit": {"promoted": 0.0}, "new": {"promoted": 1.0}}
    bandit = ma.Bandit(gini(["click"], [1, 0], known=["promoted"], scales=[0.4, 1.0]), arms, seed=0)
    rng, shown = np.random.default_rng(0), []
    for _ in range(6000):
        decision = bandit.choose()
        shown.append(decision.arm == "new")
        bandit.learn(decision, float(rng.random() < (0.1 if shown[-1] else 0.4)))
    # Scaled, clicks are 1 - 0.75 s and promotion is s.
    assert np.mean(shown[3000:]) == pytest.approx(4 / 7, abs=0.05)
    with refused("promoted", "'old'", leaving=bandit):
        bandit.choose(arms={"hit": {"promoted": 0.0}, "old": {}})
    with refused("promoted", "'old'", leaving=bandit):
        bandit.add_arms(["old"])


GENRES = {f"{genre}{number}": {"genre": genre} for genre in ("pop", "jazz", "folk") for number in range(3)}


def listening(policy, pages=1200):
    bandit, rng, decisions = ma.Bandit(policy, GENRES, seed=0), np.random.default_rng(0), []
    for _ in range(pages):
        decisions.append(page := bandit.choose(k=3))
        bandit.learn(page, [float(rng.random() < (0.5 if "pop" in arm else 0.35)) for arm in page.arms])
    return bandit, decisions


def test_diversity_belongs_to_the_list():
    def genres(policy):
        return np.mean([len({arm[:-1] for arm in page.arms}) for page in listening(policy)[1][600:]])

    assert genres(ma.policies.auto(visibility=[1])) < 1.4
    assert genres(gini(["click"], diversity="genre", visibility=[1])) > 2.5


def test_a_diverse_list_has_true_propensities_and_is_weighed_by_them():
    bandit = listening(gini(["click"], diversity="genre", visibility=[1], floor=0.3), 300)[0]
    pages = [bandit.choose(k=2) for _ in range(6000)]
    chances = {page.arms: math.prod(page.propensities) for page in pages}
    counts = Counter(page.arms for page in pages)
    assert sum(chances.values()) > 0.98
    assert_frequencies(
        [*map(counts.get, chances), 0], [*chances.values(), max(1 - sum(chances.values()), 0.0)]
    )
    own = ma.estimate(bandit, ma.Log.from_decisions(pages[:200], [[0, 1]] * 200), "ips")
    assert (own.top_weight, own.mean_weight) == pytest.approx((1, 1), abs=1e-6)


def test_a_fitted_policy_is_balanced_without_learning_more():
    bandit = ma.Bandit(gini(NAMES, [0.9, 0.1], UNITS), seed=0).fit(uniform_log(UNEVEN))
    assert_allclose(served(bandit, UNEVEN), [0.8, 0.8], atol=0.08)
    bandit = ma.Bandit(gini(NAMES), seed=0).fit(log := uniform_log(LOPSIDED))
    assert_allclose([it.scale for it in bandit.balance.values()], log.rewards.mean(axis=0))
    assert gini_index(served(bandit, LOPSIDED)) > 0.48


def test_a_saved_policy_goes_on_as_if_it_had_not_stopped():
    bandit = run(gini(NAMES, minimise=["seconds"]), UNEVEN, 300)[0]
    again = reloaded(bandit)
    assert (again.policy, again.balance) == (bandit.policy, bandit.balance)
    assert run(None, UNEVEN, 200, bandit=again)[1] == run(None, UNEVEN, 200, bandit=bandit)[1]
    assert saved(again) == saved(bandit)


def test_it_follows_drift():
    bandit = run(gini(NAMES), {"any": {"a": (1, 1), "b": (0.5, 0.5)}}, noise=0.5)[0]
    after = run(None, {"any": {"a": (0.5, 0.5), "b": (1, 1)}}, noise=0.5, bandit=bandit)[2]
    assert after.min() > 0.95


def simplex_projection(point):
    """By bisection, which shares nothing with the sort that the product uses."""
    low, high = point.min() - 1, point.max()
    for _ in range(80):
        middle = (low + high) / 2
        low, high = (middle, high) if np.maximum(point - middle, 0).sum() > 1 else (low, middle)
    return np.maximum(point - low, 0)


def taught_table(policy):
    """A bandit that has learned five arms, and its table of their scaled means."""
    bandit, rng = ma.Bandit(policy, range(5), seed=0), np.random.default_rng(3)
    means = rng.random((5, 3))
    for arm, _ in itertools.product(range(5), range(30)):
        reward = dict(zip("xyz", means[arm] + rng.normal(0, 0.01, 3), strict=True))
        bandit.learn(ma.Decision((arm,), (0.2,), None, tuple(range(5))), reward)
    table = np.array([list(it.values()) for it in bandit.expected().values()])
    assert_allclose(table, means, atol=0.05)
    return np.array(list(bandit.probabilities().values())), table


def test_per_round_rules_follow_their_formulas():
    options = {"objectives": list("xyz"), "weights": [0.6, 0.3, 0.1], "scales": [1, 1, 1]}
    weights = np.array(options["weights"])
    found, table = taught_table(ma.policies.mo_lincb(**options, steps=7, rate=0.8, floor=0))
    shares = np.full(5, 0.2)
    for _ in range(7):
        shares = simplex_projection(shares + 0.8 * table @ weights[(shares @ table).argsort().argsort()])
    assert_allclose(found, shares, atol=1e-9)
    found, table = taught_table(ma.policies.mo_epsilon_greedy(**options, epsilon=0.2))
    assert_allclose(found, 0.04 + 0.8 * np.eye(5)[gini_index(table, weights).argmax()])
    found, table = taught_table(gini(**options, per_round=True, floor=0))
    best = best_mixture(table, weights, solver="highs")
    assert gini_index(found @ table, weights) == pytest.approx(gini_index(best @ table, weights), rel=0.005)


def test_mo_ogde_finds_one_mixture_for_all():
    policy = ma.policies.mo_ogde(NAMES, [0.9, 0.1], UNITS)
    assert_allclose(run(policy, UNEVEN, 6000)[2], [0.8, 0.8], atol=0.08)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"weights": [0.3, 0.7]}, ["weights", "must not increase"]),
        ({"weights": [1, -1]}, ["weights", "negative"]),
        ({"weights": [3, 2, 1]}, ["weights", "click"]),
        ({"scales": [1, 0]}, ["scales"]),
        ({"minimise": ["second"]}, ["'second'", "seconds"]),
        ({"known": NAMES}, ["at least one"]),
        ({"minimise": np.array(NAMES)}, ["minimise", "list"]),
        ({"known": ["diversity"], "diversity": "genre"}, ["known", "rename"]),
    ],
)
def test_bad_options_are_refused_by_name(options, words):
    with refused(*words):
        gini(NAMES, **options)


@pytest.mark.parametrize(
    ("reward", "words"),
    [
        ({"click": 1, "second": 2}, ["'second'", "seconds"]),
        ([1, 2, 3], ["[1, 2, 3]", "seconds"]),
        (1.0, ["click", "seconds"]),
        ({}, ["click", "seconds"]),
        ({"click": math.nan, "seconds": 1}, ["click"]),
    ],
)
def test_bad_rewards_are_refused_by_name(reward, words):
    bandit = run(gini(NAMES), UNEVEN, 20)[0]
    decision = bandit.choose({"side": "any"})
    with refused(*words, leaving=bandit):
        bandit.learn(decision, reward)
