"""The index's properties, and its solvers against HiGHS."""

import itertools

import numpy as np
import pytest
from bandits import refused
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import nnls

from manyarm.balance import best_mixture, gini_index, gini_weights, long_run_optimum
from manyarm.numerics.gini import project_prices, project_shares, slate_for

VALUES = st.lists(st.floats(-100, 100), min_size=2, max_size=6).map(np.array)
seeded = settings(derandomize=True, deadline=None)


def test_the_worst_off_objective_weighs_most():
    assert gini_index([3, 1, 2], [1, 0.5, 0.25]) == 1 + 1 + 0.75
    assert_allclose(gini_index([[7, 0, 0], [1, 1, 1]]), [1, 1])
    assert_allclose(gini_weights(None, 3), np.array([4, 2, 1]) / 7)


@seeded
@given(VALUES, st.integers(0, 5), st.floats(0.01, 10))
def test_more_of_any_objective_is_better(values, which, more):
    assert gini_index(values + more * (np.arange(len(values)) == which % len(values))) > gini_index(values)


@seeded
@given(VALUES, st.floats(0.05, 0.95), st.randoms())
def test_a_transfer_from_a_richer_objective_to_a_poorer_one_is_better(values, share, random):
    poorer, richer = sorted(random.sample(range(len(values)), 2), key=values.__getitem__)
    values[richer] += 1
    moved = values.copy()
    moved[[poorer, richer]] += np.array([1, -1]) * share * (values[richer] - values[poorer])
    assert gini_index(moved) > gini_index(values)
    assert gini_index(moved[::-1]) == gini_index(moved)


@pytest.mark.parametrize("kind", ["uniform", "signed", "tied", "conflicting", "tiny"])
@pytest.mark.parametrize(("arms", "objectives"), [(50, 5), (1, 3), (7, 1), (3, 8), (40, 16)])
def test_the_simplex_reaches_what_highs_does(kind, arms, objectives):
    rng = np.random.default_rng(arms)
    for turn in range(12):
        means = {
            "uniform": rng.random((arms, objectives)),
            "signed": rng.normal(size=(arms, objectives)),
            "tied": rng.integers(3, size=(arms, objectives)),
            "conflicting": rng.dirichlet(np.ones(objectives), arms),
            "tiny": 1e-12 * rng.random((arms, objectives)),
        }[kind]
        weights = [None, np.eye(objectives)[0], np.ones(objectives), -np.sort(-rng.random(objectives))][
            turn % 4
        ]
        ours, theirs = (
            best_mixture(means, weights, floor=0.1 * (turn % 3), solver=it) for it in ("simplex", "highs")
        )
        assert ours.min() >= 0.1 * (turn % 3) / arms - 1e-12
        assert ours.sum() == pytest.approx(1)
        gap = gini_index(ours @ means, weights) - gini_index(theirs @ means, weights)
        assert abs(gap) <= 1e-6 * np.abs(means).max()


@pytest.mark.parametrize("solver", ["simplex", "highs"])
def test_a_mixture_beats_every_single_arm(solver):
    assert_allclose(best_mixture([[1, 0], [0.4, 0.4], [0, 1]], solver=solver), [0.5, 0, 0.5], atol=1e-9)


def test_equal_arms_share_alike():
    assert_allclose(best_mixture([[1, 0], [0, 1], [1, 0]]), [0.25, 0.5, 0.25])
    assert_allclose(best_mixture(np.zeros((4, 3))), 0.25)


def test_the_long_run_beats_the_best_of_each_round():
    rounds = np.array([[[1, 0], [0.4, 0.4]], [[0, 1], [0.4, 0.4]]])
    assert gini_index(np.mean([best_mixture(it) @ it for it in rounds], axis=0)) == pytest.approx(0.4)
    assert_allclose(long_run_optimum(rounds), [0.5, 0.5])


def test_the_long_run_optimum_is_the_best_mixture_of_all_policies():
    means = np.random.default_rng(0).dirichlet(np.ones(4), (5, 3)) * [1, 1.3, 0.8, 1]
    means[0, 2] = np.nan
    points = np.array([means[range(5), it].mean(axis=0) for it in itertools.product(range(3), repeat=5)])
    points = points[~np.isnan(points[:, 0])]
    expected = gini_index(best_mixture(points, solver="highs") @ points)
    assert gini_index(long_run_optimum(means)) == pytest.approx(expected)


def test_projections_find_the_nearest_point():
    def nearest(corners, point):
        mixture = nnls(np.vstack([corners.T, np.full(len(corners), 1e5)]), np.r_[point, 1e5])[0]
        return mixture @ corners

    rng, weights = np.random.default_rng(0), gini_weights(None, 4)
    for size in (0.05, 0.3, 3.0) * 10:
        point = rng.normal(0.25, size, 4)
        prices, shares = point.copy(), point.copy()
        project_prices(prices, weights, slate_for(4))
        project_shares(shares, 0.1)
        assert_allclose(prices, nearest(np.array(list(itertools.permutations(weights))), point), atol=1e-6)
        assert_allclose(shares, nearest(0.1 + 0.6 * np.eye(4), point), atol=1e-6)
    project_shares(shares, 0.9)
    assert_allclose(shares, 0.25)


@pytest.mark.parametrize(
    ("weights", "words"),
    [([1, 2], "must not increase"), ([1, -1], "negative"), ([0, 0], "above 0"), ([1], "each of the 2")],
)
def test_bad_weights_are_refused(weights, words):
    with refused("weights", words):
        gini_index([1, 2], weights)
