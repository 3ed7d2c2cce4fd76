"""Shortcuts for single calls give what the long way gives."""

import copy
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from bandits import ARMS, beliefs, fit_rows, play, refused
from msgspec.structs import replace

import manyarm as ma

X = np.ones(2)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="there are no interval timers")
def test_an_interrupt_never_leaves_the_bandit_locked():
    bandit = ma.Bandit("linucb", ARMS, seed=0)
    play(bandit, [X] * 50, lambda *_: 0.5)
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for _ in range(200):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 0.0005)
                while True:
                    bandit.learn(bandit.choose(X), 0.5)
    finally:
        signal.signal(signal.SIGALRM, before)
    with ThreadPoolExecutor(1) as other:
        assert other.submit(bandit._lock.acquire, blocking=False).result()


def test_a_pool_that_is_a_reused_list_teaches_the_right_arm():
    bandit, ids = ma.Bandit("linucb"), ["a", "b"]
    for arm, reward in (("a", 0.0), ("b", 0.0), ("a", 100.0)):
        bandit.learn(ma.Decision((arm,), (0.5,), X, ids, offered=True), reward)
        ids.reverse()
    assert {arm: score.mean for arm, score in bandit.scores(X).items()} == pytest.approx({"a": 40, "b": 0})


def test_a_decision_needs_a_pool():
    bandit = ma.Bandit("linucb:objectives=a+b", ARMS)
    bandit.learn(decision := bandit.choose(X), {"a": 1, "b": 7})
    with refused("pool", leaving=bandit):
        bandit.learn(replace(decision, pool=None), 1.0)


def test_items_of_unequal_widths_are_refused_before_any_is_learned():
    bandit = ma.Bandit("auto", ["a"])
    play(bandit, [{"u": 1.0}], lambda *_: 1.0)
    with refused("widths", leaving=bandit):
        bandit.add_arms({"a": [1.0, 2.0, 3.0], "b": [1.0, 2.0]})
    decision = bandit.choose({"u": 1.0}, {"a": [1.0], "b": {"price": 2.0}})
    with refused("item features", leaving=bandit):
        bandit.learn(decision, 1.0)


def test_a_pandas_row_in_a_decision_is_a_mapping():
    bandit = ma.Bandit("linucb", ["a"])
    play(bandit, [{"u": 1.0}, {"u": 2.0}], lambda *_: 1.0)
    twin, decision = copy.deepcopy(bandit), bandit.choose({"u": 3.0})
    bandit.learn(replace(decision, context=pd.Series({"u": 3.0})), 0.0)
    twin.learn(decision, 0.0)
    assert (beliefs(bandit, [{"u": 1.0}]) == beliefs(twin, [{"u": 1.0}])).all()


@pytest.mark.parametrize("size", [1e-150, 1e-99, 1.0])
def test_a_batch_of_tiny_contexts_is_chosen_as_single_ones_are(size):
    rng, bandit = np.random.default_rng(0), ma.Bandit("linucb", [0, 1, 2], seed=0)
    fit_rows(bandit, rng.normal(size=(60, 12)), rng.integers(3, size=60), rng.random(60))
    twin, contexts = copy.deepcopy(bandit), rng.normal(size=(200, 12)) * size
    batch = bandit.choose_many(contexts)
    assert list(zip(*batch, strict=True)) == [(it.arm, it.propensity) for it in map(twin.choose, contexts)]


@pytest.mark.parametrize("policy", ["linucb", "sparse-ts"])
def test_a_context_that_is_changed_in_place_is_read_again(policy):
    bandit, context = ma.Bandit(policy, ARMS, seed=0), {"device": "phone", "tags": {"age": 3.0}}
    play(bandit, [context, {"device": "desk", "tags": {"age": 9.0}}] * 9, lambda x, _: x["device"] == "desk")
    for given in (context, {"device": "phone", "tags.age": 3.0}):
        before = beliefs(bandit, [given])
        given["device"] = "desk"
        after = beliefs(bandit, [given])
        assert (after != before).any()
        assert (after == beliefs(copy.copy(bandit), [given])).all()


def test_remembered_items_are_shared_only_while_they_are_the_same():
    bandit, items = ma.Bandit("hybrid-linucb", seed=0), {"a": {"price": 1.0}, "b": {"price": 5.0}}
    play(bandit, [{"u": 1.0}] * 9, lambda _, arm: arm == "b", items)
    twin, decision = copy.copy(bandit), bandit.choose({"u": 1.0}, dict(reversed(items.items())))
    items["a"]["price"] = 9.0
    assert decision.items == ({"price": 5.0}, {"price": 1.0})
    play(bandit, [{"u": 1.0}], lambda *_: 0.0, items)
    assert bandit.choose({"u": 1.0}).items[0] == {"price": 9.0}
    assert twin.choose({"u": 1.0}).items[0] == {"price": 1.0}
    with refused("price", leaving=bandit):
        bandit.choose({"u": 1.0}, {"a": {"price": np.inf}, "b": {"price": np.ones(2)}})


def test_bounds_stay_exact_as_sparse_and_dense_contexts_alternate():
    rng, bandit = np.random.default_rng(0), ma.Bandit("linucb:alpha=3", range(8), seed=0)
    for row in range(400):
        x = rng.normal(size=40) * (rng.random(40) < (0.1 if row % 7 > 1 else 1.0))
        bounds = beliefs(bandit, [x])[0] @ (1.0, 3.0)
        bandit.learn(decision := bandit.choose(x), x[0])
        assert bounds[decision.arm] == pytest.approx(bounds.max(), rel=1e-9)


def test_very_wide_contexts_are_scored_exactly_singly_and_in_a_batch():
    rng = np.random.default_rng(0)
    x, arms, new = rng.normal(size=(900, 260)), np.arange(900) % 3, rng.normal(size=(80, 260))
    bandit = fit_rows(ma.Bandit("linucb:alpha=2", range(3), seed=0), x, arms, x[:, 0])
    inverses = [np.linalg.inv(np.eye(260) + x[arms == arm].T @ x[arms == arm]) for arm in range(3)]
    found = beliefs(bandit, new)
    assert found[..., 1] == pytest.approx(np.sqrt(np.einsum("ri,aij,rj->ra", new, inverses, new)), rel=1e-8)
    assert (bandit.choose_many(new).arms == (found @ (1.0, 2.0)).argmax(axis=1)).all()


def test_many_untried_items_are_scored_as_each_would_be_alone():
    rng = np.random.default_rng(0)
    items = {arm: {"price": rng.normal(), "topic": f"t{arm % 3}"} for arm in range(30)}
    bandit, context = ma.Bandit("hybrid-linucb", items, seed=0), {"age": 40.0}
    fit_rows(bandit, pd.DataFrame({"age": rng.normal(30, 9, 60)}), np.arange(60) % 6, rng.random(60))
    alone = [beliefs(bandit, [context], [arm])[0, 0] for arm in items]
    assert beliefs(bandit, [{"age": 3.0}, context])[1] == pytest.approx(np.array(alone), rel=1e-10)
