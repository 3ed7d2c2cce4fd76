"""Lists: their propensities, pins and exclusions, and position bias."""

import itertools
import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from bandits import assert_frequencies, beliefs, refused, reloaded, teach
from numpy.testing import assert_allclose

import manyarm as ma

ARMS = list("abcde")
VISIBILITY = np.array([1.0, 0.5, 0.25])
RATES = np.array([[0.5, 0.4, 0.3], [0.3, 0.4, 0.5]])
USERS = [{"device": "phone"}, {"device": "desk"}]


def taught(spec, means=(0.9, 0.5, 0.5, 0.5, 0.1)):
    bandit = ma.Bandit(spec, ARMS, seed=0)
    for _, (arm, mean) in itertools.product(range(2), zip(ARMS, means, strict=True)):
        teach(bandit, None, arm, mean)
    return bandit


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("spec", ["epsilon-greedy:epsilon=0.4,floor=0.1", "thompson", "guarded"])
def test_a_whole_list_comes_as_often_as_the_product_of_its_propensities(spec, k):
    bandit = taught("thompson" if spec == "guarded" else spec)
    if spec == "guarded":
        bandit = bandit.guarded({"place": {"office": "work", "work": "any"}}, "place:office")
    arms, propensities = bandit.choose_many([{"other": 1.0}] * 40_000, k=k)
    logged = dict(zip(map(tuple, arms), propensities.prod(axis=1), strict=True))
    counts, lists = Counter(map(tuple, arms)), list(itertools.permutations(ARMS, k))
    expected = [
        math.prod(bandit.probabilities(exclude=page[:slot])[arm] for slot, arm in enumerate(page))
        for page in lists
    ]
    assert set(counts) <= set(lists)
    assert_allclose([logged.get(page, own) for page, own in zip(lists, expected, strict=True)], expected)
    assert_frequencies([counts[page] for page in lists], expected)


@pytest.mark.parametrize("spec", ["auto", "linucb:floor=0.3", "lints:floor=0.1", "thompson"])
@pytest.mark.parametrize("size", [40, 400])
def test_a_slot_is_weighed_as_a_pool_without_the_slots_above_would_be(spec, size):
    rng = np.random.default_rng(0)
    tried = [*range(size * 3 // 8), *range(size * 6 // 8, size * 7 // 8)]
    x, arms = rng.normal(size=(8 * size, 14)), rng.choice(tried, 8 * size)
    log = ma.Log.from_arrays(x, arms, x[:, 0] * arms > size / 8, 1 / size)
    bandit = ma.Bandit(spec, range(size), seed=0).fit(log)
    for context in x[:8]:
        page = bandit.choose(context, k=20)
        for slot, (arm, propensity) in enumerate(zip(page.arms, page.propensities, strict=True)):
            rest = bandit.probabilities(context, exclude=page.arms[:slot])
            assert propensity == pytest.approx(rest[arm], rel=1e-4)


def test_each_slot_explores_for_itself():
    bandit = ma.Bandit("epsilon-greedy:epsilon=0.1", range(1000), seed=0)
    bandit.fit(ma.Log.from_arrays(None, range(1000), np.arange(1000), 0.001))
    arms, propensities = bandit.choose_many([{"other": 1.0}] * 2000, k=10)
    assert (np.diff(np.sort(arms), axis=1) > 0).all()
    assert_allclose((propensities < 0.01).mean(axis=0), 0.1, atol=0.025)


@pytest.mark.parametrize("spec", ["epsilon-greedy", "thompson"])
def test_a_k_above_the_pool_gives_the_whole_pool(spec):
    bandit = taught(spec)
    decision = bandit.choose(k=10**30)
    assert sorted(decision.arms) == ARMS
    bandit.learn(decision, [0] * 5)
    assert bandit.choose(None, ["c"], k=3).arms == ("c",)
    log = ma.Log.from_arrays(None, ["a", "a"], [0, 0], 1, pools=[["a"], ["a", "b"]])
    arms, propensities = bandit.choose_many(log, k=7)
    assert (arms[0].tolist(), sorted(arms[1])) == (["a", None], ["a", "b"])
    assert np.isnan(propensities[0, 1])


@pytest.mark.parametrize("spec", ["epsilon-greedy:epsilon=0.5", "thompson"])
def test_pins_and_exclusions_leave_the_rest_as_a_smaller_pool_would(spec):
    bandit, twin = taught(spec), taught(spec)
    for _ in range(50):
        decision = bandit.choose(k=3, pin={1: "e"}, exclude={"a", "long gone"})
        rest = twin.choose(None, ["b", "c", "d"], k=2)
        assert decision.arms == (rest.arms[0], "e", rest.arms[1])
        assert decision.propensities == (rest.propensities[0], 1.0, rest.propensities[1])
    assert (decision.pinned, decision.excluded) == ((1,), ("a",))
    assert bandit.probabilities(exclude=["a"]) == {"a": 0} | twin.probabilities(None, ARMS[1:])
    bandit.learn(ma.Decision.from_json(decision.to_json()), [0, 1, 0])
    assert bandit.scores()["a"] == twin.scores()["a"]
    assert bandit.scores()["e"].mean > twin.scores()["e"].mean


def test_a_pin_moves_up_when_the_pool_runs_out():
    decision = taught("thompson").choose(None, ["a", "b"], k=5, pin={4: "a"})
    assert (decision.arms, decision.pinned) == (("b", "a"), (1,))
    assert taught("thompson").choose(pin={0: "e"}).arms == ("e",)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"pin": {2: "a"}}, "slot 2"),
        ({"pin": {0: "z"}}, "'z'"),
        ({"pin": {0: "a", 1: "a"}}, "twice"),
        ({"pin": ["a"]}, "pin is"),
        ({"pin": {0: "a"}, "exclude": ["a"]}, "both pinned and excluded"),
        ({"exclude": ARMS}, "no arm"),
        ({"exclude": "a"}, "exclude is 'a'"),
    ],
)
def test_bad_pins_and_exclusions_are_refused(options, words):
    bandit = taught("thompson")
    with refused(words, leaving=bandit):
        bandit.choose(k=2, **options)


def browsed(bandit, visibility, pages, rates=RATES):
    """Returns the pages as a log."""
    rng, decisions, rewards = np.random.default_rng(0), [], []
    for kind in rng.integers(len(rates), size=pages):
        decisions.append(bandit.choose(USERS[kind], k=3))
        rewards.append(rng.random(3) < rates[kind, list(decisions[-1].arms)] * visibility)
        bandit.learn(decisions[-1], rewards[-1])
    return ma.Log.from_decisions(decisions, rewards)


def test_slot_3_does_not_make_an_arm_look_bad_live_or_from_a_log():
    spec = "linear-epsilon-greedy:epsilon=0.3"
    live, blind = (ma.Bandit(spec + more, range(3), seed=0) for more in ("", ",visibility=1"))
    log = browsed(live, VISIBILITY, 6000)
    fits = [ma.Bandit(name, seed=0).fit(log) for name in (spec, "mle:landmarks=0", "logistic-ts")]
    for bandit in (reloaded(live), *fits):
        assert_allclose(bandit.visibility, VISIBILITY, atol=0.06)
        assert_allclose(beliefs(bandit, USERS)[..., 0], RATES, atol=0.07)
        assert bandit.updates == 18_000
    assert blind.fit(log).scores(USERS[0])[2].mean < 0.17


@pytest.mark.parametrize("spec", ["linucb:alpha=0.3", "auto"])
def test_a_policy_that_explores_little_probes_for_position_bias_and_then_stops(spec):
    rates = np.random.default_rng(0).permuted(np.tile(0.6 * 0.8 ** np.arange(10), (2, 1)), axis=1)
    bandit, told = (ma.Bandit(it, range(10), seed=0) for it in (spec, {"name": "linucb", "visibility": [1]}))
    for it in (bandit, told):
        browsed(it, VISIBILITY, 20, rates)
    assert min(reloaded(bandit).probabilities(USERS[0]).values()) > 0.015
    assert min(told.probabilities(USERS[0]).values()) == 0
    browsed(bandit, VISIBILITY, 1500, rates)
    # The rows from before it showed make the first estimates understate it.
    assert_allclose(bandit.visibility, VISIBILITY, rtol=0.5)
    assert min(bandit.probabilities(USERS[0]).values()) < 0.001


def test_a_good_order_is_not_mistaken_for_position_bias():
    bandit = ma.Bandit("linear-epsilon-greedy", range(3), seed=0)
    log = browsed(bandit, np.ones(3), 4000, np.array([[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]]))
    # A policy that reads no context knows less than the logger did.
    assert bandit.visibility == ma.Bandit("thompson").fit(log).visibility == [1, 1, 1]


def test_marginal_propensities_tell_a_good_order_from_position_bias():
    rng, kinds = np.random.default_rng(0), np.arange(20_000) % 2
    slots = np.arange(20_000) // 2 % 2
    arms = (kinds + slots + (blind := rng.random(20_000) < 0.2)) % 2
    for visibility in ([1, 1], [1, 0.5]):
        clicks = rng.random(20_000) < np.where(arms == kinds, 0.5, 0.1) * np.take(visibility, slots)
        log = ma.Log.from_arrays(None, arms, clicks, np.where(blind, 0.2, 0.8), positions=slots)
        assert_allclose(ma.Bandit("thompson", seed=0).fit(log).visibility, visibility, atol=0.06)


def test_the_rest_of_a_page_is_learned_after_one_of_its_arms_is_removed():
    bandit = taught("thompson")
    page = bandit.choose(k=2, pin={0: "a", 1: "b"})
    bandit.remove_arms(["a"])
    bandit.learn(page, [None, 1])
    assert bandit.updates == 11


def test_a_stated_visibility_holds_from_the_first_page_even_for_a_beta_model():
    bandit, rng = ma.Bandit("thompson:visibility=1+0.2", ["a", "b"], seed=0), np.random.default_rng(0)
    page = bandit.choose(k=2, pin={0: "a", 1: "b"})
    for number in range(4000):
        bandit.learn(
            ma.Decision(page.arms, page.propensities, None, page.pool, number=number),
            rng.random(2) < [0.4, 0.1],
        )
    assert_allclose(beliefs(bandit, [None])[0, :, 0], [0.4, 0.5], atol=0.05)
    assert reloaded(bandit).visibility == [1, 0.2]
    with refused("visibility is 0"):
        replace(bandit.policy, visibility=[1, 0])


@pytest.mark.parametrize("visibility", [np.ones(3), VISIBILITY])
def test_a_log_of_short_lists_from_a_long_pool_shows_its_bias_and_no_more(visibility):
    rates = np.random.default_rng(0).permuted(np.tile(0.6 * 0.8 ** np.arange(16), (2, 1)), axis=1)
    log = browsed(ma.Bandit("linear-epsilon-greedy:epsilon=0.3", range(16), seed=0), visibility, 4000, rates)
    assert_allclose(ma.Bandit("thompson", seed=0).fit(log).visibility, visibility, atol=0.07)
