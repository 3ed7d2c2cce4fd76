"""Bad input is refused with its field and value, and leaves the bandit exactly as it was."""

import copy
import datetime
import math

import msgspec
import numpy as np
import polars as pl
import pytest
from bandits import ARMS, fit_rows, play, refused, saved

import manyarm as ma

X = np.array([1.0, 2.0, 3.0])
USER = {"age": 31.0, "city": "Oslo"}
NAN, INF = math.nan, math.inf


def trained(policy, context, arms=ARMS):
    """Trained on its own decisions, so that the next call takes the shortest path."""
    bandit = ma.Bandit(policy, arms, seed=0)
    play(bandit, [context] * 20, lambda *_: 0.5)
    return bandit


def altered(decision, **fields):
    return msgspec.structs.replace(decision, **fields)


def assert_refused_everywhere(bandit, good, words, **bad):
    """Each call that takes these arguments refuses them, and the bandit goes on as if it never saw them."""
    decision = bandit.choose(good)
    twin, arguments = copy.deepcopy(bandit), {"context": good} | bad
    for call in (bandit.choose, bandit.probabilities, bandit.scores):
        with refused(*words, leaving=bandit):
            call(**arguments)
    if "arms" not in bad:
        with refused(*words, leaving=bandit):
            bandit.learn(altered(decision, **bad), 1.0)
    assert play(bandit, [good] * 3, lambda *_: 1.0) == play(twin, [good] * 3, lambda *_: 1.0)
    assert saved(bandit) == saved(twin)


@pytest.mark.parametrize("policy", ["linucb", "auto"])
@pytest.mark.parametrize(
    ("context", "words"),
    [
        (np.array([1, NAN, 3]), ["context[1]", "nan"]),
        (np.array([1, 2, -INF]), ["context[2]", "-inf"]),
        (np.array([1e200, 2, 3]), ["context[0]", "1e+200"]),
        (np.array([1, INF, 3], np.float32), ["context[1]", "inf"]),
        ([1, None, 3], ["context[1]"]),
        ([1, 10**400, 3], ["context"]),
        (np.ones(2), ["context", "2", "3"]),
        (np.ones(4), ["context", "4", "3"]),
        (np.ones(0), ["context", "0"]),
        (np.ones((1, 3)), ["context", "(1, 3)"]),
        (np.array([1j, 2, 3]), ["context"]),
        (np.ma.array(X, mask=[0, 1, 0]), ["context"]),
        (["1", "2", "3"], ["context", "'1'"]),
        (np.array(["1", 2, 3], object), ["context", "'1'"]),
        ([[1, 2], 3, 4], ["context"]),
        ("phone", ["context", "'phone'"]),
        (5.0, ["context"]),
        (USER, ["context", "arrays of 3"]),
    ],
)
def test_bad_arrays(policy, context, words):
    assert_refused_everywhere(trained(policy, X), X, words, context=context)


@pytest.mark.parametrize("policy", ["linucb", "auto", "thompson"])
@pytest.mark.parametrize(
    ("context", "words"),
    [
        (USER | {"age": NAN}, ["'age'", "nan"]),
        (USER | {"age": -INF}, ["'age'", "-inf"]),
        (USER | {"age": 10**400}, ["'age'", "1000"]),
        (USER | {"city": NAN}, ["'city'", "nan"]),
        (USER | {"new": np.float32(INF)}, ["'new'", "inf"]),
        ({"user": {"scores": [1, NAN]}}, ["'user.scores.1'", "nan"]),
        ({"user": {"age": 1}, "user.age": 2}, ["'user.age'"]),
        (USER | {"seen": datetime.date(2020, 1, 2)}, ["'seen'", "2020"]),
        (USER | {"tags": {"x"}}, ["'tags'", "'x'"]),
        (USER | {"blob": b"x"}, ["'blob'", "b'x'"]),
        (USER | {"age": 1j}, ["'age'", "1j"]),
    ],
)
def test_bad_mappings(policy, context, words):
    assert_refused_everywhere(trained(policy, USER), USER, words, context=context)


def looped():
    context = {}
    context["self"] = context
    return context


@pytest.mark.parametrize(
    ("context", "words"),
    [
        (USER | {"age": "old"}, ["'age'", "'old'"]),
        (X, ["context", "array", "'age'"]),
        (dict.fromkeys(map(str, range(5000)), 1.0), ["context", "5,000"]),
        (looped(), ["context", "nested"]),
    ],
)
def test_mappings_that_the_encoder_cannot_take(context, words):
    assert_refused_everywhere(trained("auto", USER), USER, words, context=context)


@pytest.mark.parametrize(
    ("arms", "words"),
    [
        ([], ["empty"]),
        ({}, ["empty"]),
        (["a", "b", "a"], ["'a'", "twice"]),
        ([1, "1"], ["'1'", "twice"]),
        (["a", 1.5], ["1.5"]),
        ([True], ["True"]),
        (["a", None], ["None"]),
        ([["a"]], ["['a']"]),
        ("abc", ["arms", "'abc'"]),
        (3, ["arms", "3"]),
        (np.array(3), ["arms", "3"]),
        ({"a": {"price": NAN}}, ["'a'", "'price'", "nan"]),
        ({"a": [1.0, INF]}, ["'a'", "inf"]),
        ({"a": "cheap"}, ["'a'", "'cheap'"]),
    ],
)
def test_bad_pools(arms, words):
    bandit = trained("linucb", X)
    assert_refused_everywhere(bandit, X, words, arms=arms)
    for call in (bandit.add_arms, lambda it: bandit.choose_many([X], it), lambda it: ma.Bandit("auto", it)):
        with refused(*words, leaving=bandit):
            call(arms)


@pytest.mark.parametrize(
    ("policy", "good", "bad", "words"),
    [
        ("hybrid-linucb", [1.0, 2.0], [1.0], ["item features", "1", "2"]),
        ("hybrid-linucb", [1.0, 2.0], {"price": 1.0}, ["item features", "mapping"]),
        ("hybrid-linucb", [1.0, 2.0], None, ["item features", "None"]),
        ("auto", {"price": 1.0}, {"price": "low"}, ["'price'", "'low'"]),
        ("auto", {"price": 1.0}, [1.0], ["item features", "array"]),
    ],
)
def test_item_features_of_the_wrong_form(policy, good, bad, words):
    bandit = trained(policy, X, dict.fromkeys(ARMS, good))
    assert_refused_everywhere(bandit, X, words, arms={"a": good, "new": bad})
    with refused(*words, leaving=bandit):
        bandit.fit(ma.Log.from_arrays([X, X], ["a", "new"], [1, 0], 0.5, items={"a": good, "new": bad}))
    # If these were let in, every later choice from the default pool would fail.
    with refused(*words, leaving=bandit):
        bandit.add_arms({"new": bad})


@pytest.mark.parametrize("context", [X, USER], ids=["array", "mapping"])
@pytest.mark.parametrize("time", [NAN, INF, "noon", np.datetime64("NaT", "s"), [1.0]], ids=repr)
def test_bad_times(time, context):
    assert_refused_everywhere(trained("linucb", context), context, ["time"], time=time)


@pytest.mark.parametrize("k", [0, -1, 1.0, 1.5, True, "2", None])
def test_bad_list_lengths(k):
    bandit = trained("linucb", X)
    for call, context in ((bandit.choose, X), (bandit.choose_many, [X])):
        with refused("k is", str(k), leaving=bandit):
            call(context, k=k)


@pytest.mark.parametrize("context", [X, USER], ids=["array", "mapping"])
@pytest.mark.parametrize(
    ("reward", "word"),
    [
        (NAN, "nan"),
        (INF, "inf"),
        (np.float32(-INF), "-inf"),
        (np.float16(INF), "inf"),
        (1e200, "1e+200"),
        (10**400, "1000"),
        (None, "None"),
        ("1", "'1'"),
        (1j, "1j"),
        (np.complex128(1j), "1j"),
        (np.timedelta64(5, "s"), "5"),
        ([], "[]"),
        ([1, 0], "[1, 0]"),
        ([[1]], "[1]"),
        ({"click": 1, "seconds": 2}, "'seconds'"),
        ({"click": NAN}, "nan"),
        ({"click": [[1], 2]}, "[[1], 2]"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_bad_rewards(reward, word, context):
    bandit = trained("linucb", context)
    decision = bandit.choose(context)
    with refused("reward", word, leaving=bandit):
        bandit.learn(decision, reward)


@pytest.mark.parametrize("reward", [1.0, [1.0], [1.0, NAN], [1.0, 2.0], [1.0, 0.0, 1.0]], ids=repr)
def test_a_list_is_learned_whole_or_not_at_all(reward):
    bandit = trained("thompson", None)
    decision = bandit.choose(k=2)
    with refused("reward", leaving=bandit):
        bandit.learn(decision, reward)


@pytest.mark.parametrize("reward", [-1, 25])
def test_beta_bernoulli_refuses_rewards_outside_its_range(reward):
    bandit = trained("thompson", None)
    decision = bandit.choose()
    with refused("reward", str(reward), "0 to 1", leaving=bandit):
        bandit.learn(decision, reward)
    with refused("reward", str(reward), "0 to 1", leaving=bandit):
        fit_rows(bandit, None, ["a", "new"], [1, reward])


@pytest.mark.parametrize(
    ("reward", "word"),
    [(1.0, "click"), ({"click": 1}, "'seconds'"), ({"click": 1, "seconds": 1, "likes": 1}, "'likes'")],
)
def test_reward_vectors_must_name_the_objectives(reward, word):
    bandit = ma.Bandit("epsilon-greedy:objectives=click+seconds", ARMS)
    decision = bandit.choose()
    with refused(word, leaving=bandit):
        bandit.learn(decision, reward)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"arms": (9,)}, ["9", "never offered"]),
        ({"arms": (-1,)}, ["-1", "never offered"]),
        ({"arms": (9,), "pool": (0, 9)}, ["9", "never offered"]),
        ({"arms": (True,)}, ["True"]),
        ({"arms": (1.0,)}, ["1.0"]),
        ({"pool": ()}, ["empty"]),
        ({"propensities": (0.0,)}, ["propensity", "0.0"]),
        ({"propensities": (1.5,)}, ["propensity", "1.5"]),
        ({"propensities": (NAN,)}, ["propensity", "nan"]),
        ({"propensities": (None,)}, ["propensity", "None"]),
        ({"propensities": ()}, ["propensit"]),
        ({"propensities": (0.5, 0.5)}, ["propensit"]),
        ({"items": ([1.0],)}, ["item"]),
    ],
    ids=repr,
)
def test_bad_decisions(fields, words):
    bandit = trained("linucb", X, range(3))
    decision = altered(bandit.choose(X), **fields)
    with refused(*words, leaving=bandit):
        bandit.learn(decision, 1.0)


@pytest.mark.parametrize("text", ["", "{", '{"arms": ["a"]}', "[1]"])
def test_json_that_is_not_a_decision(text):
    with pytest.raises(ValueError, match=r"truncated|missing|Expected"):
        ma.Decision.from_json(text)


@pytest.mark.parametrize(
    ("good", "contexts", "words"),
    [
        (X, np.array([X, [1, NAN, 3]]), ["contexts[1, 1]", "nan"]),
        (X, np.ones((2, 4)), ["4", "3"]),
        (X, X, ["contexts", "(3,)"]),
        (X, [[1, 2, 3], [1, 2]], ["contexts"]),
        (X, [USER, USER], ["arrays of 3"]),
        (X, "contexts.csv", ["contexts"]),
        (USER, np.ones((2, 2)), ["array", "'age'"]),
        (USER, [USER, {"age": INF}], ["age", "inf"]),
        (USER, [USER, 5], ["5"]),
        (USER, pl.DataFrame({"new": [1, 2], "age": ["old", "young"]}), ["'age'", "'old'"]),
    ],
)
@pytest.mark.parametrize("policy", ["linucb", "auto"])
def test_bad_batches(policy, good, contexts, words):
    bandit = trained(policy, good)
    with refused(*words, leaving=bandit):
        bandit.choose_many(contexts)
    with refused(*words, leaving=bandit):
        fit_rows(bandit, contexts, ["a", "new"], [1, 0])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda bandit: bandit.learn("a", 1.0), ["decision", "'a'"]),
        (lambda bandit: bandit.fit("log.csv"), ["log", "'log.csv'"]),
        (lambda bandit: bandit.choose_many(None), ["contexts", "None"]),
        (lambda bandit: bandit.remove_arms(["a", "zebra"]), ["'zebra'"]),
        (lambda bandit: bandit.choose(None), ["context", "None"]),
    ],
)
def test_arguments_of_the_wrong_kind(call, words):
    bandit = trained("linucb", X)
    with refused(*words, leaving=bandit):
        call(bandit)


@pytest.mark.parametrize("seed", [-1, 1.5, "1", True])
def test_bad_seeds(seed):
    with refused("seed", str(seed)):
        ma.Bandit(seed=seed)


def test_a_bandit_with_no_arms_says_so():
    with refused("no arms"):
        ma.Bandit().choose(USER)


@pytest.mark.parametrize("policy", ["linucb", "auto"])
@pytest.mark.parametrize("context", [{"age": NAN}, np.array([NAN]), np.ones((2, 2))], ids=repr)
def test_a_refused_first_call_leaves_a_fresh_bandit_fresh(policy, context):
    bandit = ma.Bandit(policy, ARMS, seed=0)
    with refused("context", leaving=bandit):
        bandit.choose(context)


def test_nothing_fixes_the_form_of_contexts_until_something_is_learned():
    bandit = ma.Bandit("linucb", ARMS, seed=0)
    first, second = bandit.choose(X), bandit.choose(USER)
    bandit.choose_many(np.ones((2, 7)))
    bandit.learn(first, 1.0)
    with refused("mapping", leaving=bandit):
        bandit.learn(second, 1.0)


@pytest.mark.parametrize("policy", ["linucb", "lints", "hybrid-linucb", "squarecb"])
def test_a_raw_timestamp_in_an_array_is_refused(policy):
    """One update with it would cancel every digit of the model."""
    bandit, stamped = trained(policy, X), np.array([1, 1.7e9, 3])
    assert_refused_everywhere(bandit, X, ["context[1]", "1.7e+09"], context=stamped)
    with refused("context", "1.7e+09", leaving=bandit):
        fit_rows(bandit, [X, stamped], ["a", "b"], [1, 0])


@pytest.mark.parametrize("width", [3, 40])
@pytest.mark.parametrize(
    ("policy", "size"),
    [("linucb", 1e7), ("lints", 1e7), ("hybrid-linucb", 1e7), ("squarecb", 1e7), ("auto", 1e30)],
)
def test_the_largest_values_allowed_leave_a_working_model(policy, size, width):
    rng = np.random.default_rng(0)
    bandit = ma.Bandit(policy, dict(zip(ARMS, rng.uniform(-size, size, (3, 2)), strict=True)), seed=0)
    x = rng.uniform(-size, size, (600, width))
    decisions = play(bandit, x, lambda context, _: context[0] / size)
    assert all(0 < decision.propensity <= 1 for decision in decisions)
    assert bandit.scores(x[-1])[decisions[-1].arm].mean == pytest.approx(x[-1, 0] / size, abs=0.2)
    assert sum(bandit.probabilities(x[0]).values()) == pytest.approx(1)
