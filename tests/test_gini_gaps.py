"""Balancing when rewards are late or missing, and when arms are pinned or gone."""

import math

import numpy as np
import pytest
from bandits import refused, reloaded
from numpy.testing import assert_allclose

import manyarm as ma
from manyarm.policies import gini

NAMES = ["click", "save"]
RATES = np.array([[0.5, 0.05], [0.1, 0.25], [0.15, 0.05]])
SONGS = {name: {"genre": genre, "promoted": name == "c"} for name, genre in zip("abcd", "xxyz", strict=True)}


def played(comes, rounds, seed=0, **options):
    """A bandit that is told of saves in the turns for which `comes` holds."""
    bandit, rng = (
        ma.Bandit(gini(NAMES, [1, 0.1], **options), range(3), seed=seed),
        np.random.default_rng(seed),
    )
    for turn in range(rounds):
        decision = bandit.choose()
        click, save = (1.0 * (rng.random(2) < RATES[decision.arm])).tolist()
        bandit.learn(decision, {"click": click, "save": save if comes(turn) else None})
    return bandit


def saves(bandit):
    return [it["save"] for it in bandit.expected().values()]


@pytest.mark.parametrize("seed", [1, 2])
def test_an_objective_that_starts_late_is_learned_and_owed_nothing(seed):
    bandit = played(lambda turn: turn >= 3000, 8000, seed)
    assert_allclose(saves(bandit)[:2], RATES[:2, 1], atol=0.04)
    assert_allclose([it.scale for it in bandit.balance.values()], RATES.mean(axis=0), rtol=0.25)
    assert bandit.balance["save"].value == pytest.approx(bandit.balance["click"].value, abs=0.1)
    assert reloaded(bandit).expected() == bandit.expected()


def test_a_model_of_rates_does_not_take_a_missing_objective_for_its_prior():
    bandit = played(lambda turn: turn % 10 == 9, 6000, model="thompson")
    assert_allclose(saves(bandit)[:2], RATES[:2, 1], atol=0.05)


def test_an_objective_that_never_came_has_no_mean():
    standing = played(lambda turn: False, 50).balance
    assert math.isnan(standing["save"].mean)
    assert standing["click"].mean > 0


def test_pinned_arms_do_not_set_the_scales():
    bandit, rng = ma.Bandit(gini(NAMES, visibility=[1]), ["ad", "a", "b"], seed=0), np.random.default_rng(0)
    for _ in range(600):
        bandit.learn(bandit.choose(k=2, pin={0: "ad"}), [[0, 100], [rng.random() < 0.3, 1 + rng.random()]])
    assert bandit.balance["click"].scale == pytest.approx(0.3, abs=0.04)


def test_a_reward_counts_after_other_arms_are_removed():
    bandit = ma.Bandit(gini(["click"], known=["promoted"], diversity="genre", visibility=[1]), SONGS, seed=0)
    page = bandit.choose(arms=list(SONGS), k=3, pin={0: "a", 1: "d", 2: "c"})
    bandit.remove_arms(["b", "d"])
    with refused("'d'", "removed", leaving=bandit):
        bandit.learn(page, [1, 1, 1])
    bandit.learn(page, [None, None, 1])
    assert [it.mean for it in bandit.balance.values()] == pytest.approx([1, 1, 1])
    assert bandit.arms == ["a", "c"]


@pytest.mark.parametrize(
    "reward", [[[1, 0], [None, None]], [{"click": 1}, {"click": None}], {"click": [1, None]}]
)
def test_a_slot_may_have_no_reward_yet(reward):
    bandit = ma.Bandit(gini(NAMES), range(3), seed=0)
    bandit.learn(bandit.choose(k=2), reward)
    assert bandit.updates == 1


def test_an_unknown_objective_is_refused_even_without_values():
    bandit = ma.Bandit(gini(NAMES), range(3), seed=0)
    page = bandit.choose(k=2)
    with refused("'saved'", "save", leaving=bandit):
        bandit.learn(page, {"saved": [None, None]})
