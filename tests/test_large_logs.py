"""What is done differently on logs with very many features or arms."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import scipy.sparse

import manyarm as ma
from manyarm.evaluation import trial
from manyarm.evaluation.candidates import usual_candidates, usual_policy
from manyarm.evaluation.extent import Extent
from manyarm.evaluation.weighing import Weigher
from manyarm.logs import limits
from manyarm.policies import mle
from manyarm.training import focus

ROWS, KINDS = 3000, 3


@pytest.fixture(scope="module")
def queries():
    """The first three columns say which arm a user likes. The other 997 are words that say nothing."""
    random = np.random.default_rng(0)
    kinds, arms = random.integers(KINDS, size=(2, 2 * ROWS))
    words = np.column_stack([kinds, random.integers(KINDS, 1000, size=(2 * ROWS, 100))])
    x = scipy.sparse.csr_array((np.ones(words.size), (np.arange(2 * ROWS).repeat(101), words.ravel())))
    clicks = random.random(2 * ROWS) < np.where(arms == kinds, 0.2, 0.05)
    return ma.Log.from_arrays(x[:ROWS], arms[:ROWS], clicks[:ROWS], 1 / KINDS), x[ROWS:], kinds[ROWS:]


def test_words_that_say_nothing_do_not_drown_the_features_that_do(queries, monkeypatch):
    log, x, kinds = queries

    def right():
        return np.mean(ma.Bandit("mle:floor=0", seed=0).fit(log).choose_many(x).arms == kinds)

    assert right() > 0.95
    monkeypatch.setattr(focus, "_FEW_FEATURES", 1000)
    assert right() < 0.9


@pytest.mark.parametrize("click_rate", [lambda x: 0.1, lambda x: 0.05 + 0.3 * (x[:, 0] > 0)])
def test_features_that_tell_arms_apart_alike_keep_one_prior(click_rate, monkeypatch):
    random = np.random.default_rng(0)
    x, arms = random.normal(size=(ROWS, 130)), random.integers(3, size=ROWS)
    log = ma.Log.from_arrays(x, arms, random.random(ROWS) < click_rate(x), 1 / 3)
    scores = ma.Bandit("mle:l2=30").fit(log).scores(x[0])
    monkeypatch.setattr(focus, "_FEW_FEATURES", 1000)
    assert ma.Bandit("mle:l2=30").fit(log).scores(x[0]) == scores


def test_landmarks_and_two_objectives_each_keep_their_own_features():
    random = np.random.default_rng(0)
    x, arms = random.normal(size=(2 * ROWS, 130)) * 50, random.integers(2, size=2 * ROWS)
    x[:, 1] += 100
    rewards = {"a": (x[:, 0] > 0) == arms, "b": (x[:, 129] > 0) == arms}
    log = ma.Log.from_arrays(x, arms, rewards, 0.5)
    for names in ("ab", "ba"):
        bandit = ma.Bandit(mle(l2=1, landmarks=32, floor=0, objectives=list(names)), seed=0).fit(log[:ROWS])
        column = x[ROWS:, 0 if names == "ab" else 129]
        assert np.mean(bandit.choose_many(x[ROWS:]).arms == (column > 0)) > 0.95


def cities(arms, rows=1200, **options):
    contexts = pl.DataFrame({"city": [f"c{n % 300}" for n in range(rows)]})
    return ma.Log.from_arrays(contexts, np.arange(rows) % arms, np.zeros(rows), 1 / arms, **options)


@pytest.mark.parametrize(
    ("arms", "candidates", "trained", "left_out"),
    [
        (10, ["linucb", "auto"], "auto", None),
        (400, ["auto", "log-dual-bandit"], "log-dual-bandit", "linucb"),
        (1200, ["auto"], "auto", "linucb, log-dual-bandit"),
    ],
)
def test_the_usual_policies_are_those_that_the_log_can_afford(arms, candidates, trained, left_out):
    log, notes = cities(arms), []
    assert (usual_candidates(log, Extent.of(log), notes), usual_policy(log)) == (candidates, trained)
    assert [note.partition(", as too slow")[0] for note in notes] == [f"Left out {left_out}"] * bool(left_out)


def test_a_longer_log_affords_more():
    extent = Extent.of(cities(400))
    assert (extent.affords_linear, replace(extent, rows=10**6).affords_linear) == (False, True)


def test_too_many_scores_are_refused_before_any_work():
    log = ma.Log.from_arrays(None, np.arange(40_000), np.zeros(40_000), 1 / 40_000)
    with pytest.raises(ma.InputError, match=r"40,000 arms for each of 40,000 rows.*latest 25,000 rows"):
        ma.compare(log)


@pytest.mark.parametrize(("arms", "slots", "scores"), [(80, 3, 80 * 16 * 2), (1000, 20, 1000 * 10.5)])
def test_long_lists_from_large_pools_follow_one_path(arms, slots, scores):
    rows = np.arange(6000)
    log = ma.Log.from_arrays(None, rows % arms, rows % 2, 1 / arms, positions=rows % slots)
    assert Weigher(log).scores_a_row == scores


def test_settings_that_borrow_a_model_are_judged_as_if_they_had_fitted_it(monkeypatch):
    log, values = ma.worlds.LinearWorld(3, 3).log(600), []
    walk_forward = trial.walk_forward

    def both_ways(*arguments):
        for given in (arguments[:-1], arguments):
            (tally,) = walk_forward(*given)
            values.append(list(map(tally.value, range(6))))
        assert len(arguments[-1]) == 3
        return [tally]

    monkeypatch.setattr(trial, "walk_forward", both_ways)
    ma.compare(log, "linucb")
    assert values[0] == values[1]
    assert len(set(values[0])) == 6


def test_affinities_of_small_pools_in_a_large_catalogue_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "FREE_AFFINITIES", 1000)
    rows = [
        {"arm": f"a{n}", "pool": [f"a{n}", f"b{n}"], "pool_affinity.score": [1, 2], "reward": n % 2}
        for n in range(30)
    ]
    assert len(ma.read_log(rows[:20], propensity="uniform").chunks[0].affinities) == 1
    with pytest.raises(ma.InputError, match="1,800 pairs of a row and an arm"):
        ma.read_log(rows, propensity="uniform")
    assert len(ma.read_log(rows, propensity="uniform", ignore="affinity")) == 30
