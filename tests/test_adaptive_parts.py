"""The adaptive model's parts, each against the textbook formula."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from manyarm.models.adaptive import common as cm
from manyarm.models.adaptive import filters as fl
from manyarm.models.adaptive import order, units
from manyarm.models.adaptive import surface as sf
from manyarm.models.base import Layout
from manyarm.models.landmarks import closeness, soften
from manyarm.numerics.jit import kernel
from manyarm.numerics.packed import unpack


@kernel
def update(filters, x, home, targets, row, tick):
    fl.update_filters(filters, x, home, targets, row, tick)


@kernel
def learn_point(surface, x, targets, errors):
    sf.locate(surface, x)
    sf.update_surface(surface, 0, targets, errors)


def bank(priors, homes=2):
    filters = fl.bind_filters(fl.start_filters(homes, 1, len(priors), 1.0))
    filters.priors[:] = priors
    return filters


def covariance(filters, home, which):
    dense = len(filters.nonzeros)
    return np.diag(filters.priors[:dense]) - unpack(filters.explained[home], dense)[which]


def ridge(x, y, priors, prior_mean=0.0):
    posterior = np.linalg.inv(x.T @ x + np.diag(1 / priors))
    return posterior @ (x.T @ y + prior_mean / priors), posterior


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    return rng.normal(size=(60, 4)), rng.normal(size=60), np.array([0.5, 2.0, 0.1, 1.0])


def taught(x, y, priors, ticks=None, rate=0.0, birth=0.0):
    filters = bank(priors)
    filters.hypotheses[fl.RATE, 1], filters.hypotheses[fl.BIRTH, fl.FIRST_RESTARTED] = rate, birth
    for row in range(len(y)):
        update(filters, x[row], 1, y[row : row + 1], row + 1.0, 0.0 if ticks is None else ticks[row])
    return filters


def test_the_still_filter_is_ridge_regression_and_a_restarted_one_forgets_what_came_before(rows):
    x, y, priors = rows
    filters = taught(x, y, priors, birth=40.0)
    for which, kept in ((fl.STILL, slice(None)), (fl.FIRST_RESTARTED, slice(40, None))):
        mean, posterior = ridge(x[kept], y[kept], priors)
        assert_allclose(filters.weights[1, which, 0], mean, atol=1e-12)
        assert_allclose(covariance(filters, 1, which), posterior, atol=1e-12)


def test_a_drifting_filter_is_a_kalman_filter_that_returns_to_the_still_one(rows):
    x, y, priors = rows
    ticks = np.cumsum(np.random.default_rng(1).exponential(3.0, len(y)))
    mean, posterior = np.zeros(4), np.diag(priors)
    for row in range(len(y)):
        kept = np.exp(-0.05 * (ticks[row] - ticks[row - 1])) if row else 1.0
        mean = kept * mean + (1 - kept) * ridge(x[:row], y[:row], priors)[0]
        posterior = kept**2 * posterior + (1 - kept**2) * np.diag(priors)
        gain = posterior @ x[row] / (1 + x[row] @ posterior @ x[row])
        mean, posterior = (
            mean + gain * (y[row] - x[row] @ mean),
            posterior - np.outer(gain, x[row] @ posterior),
        )
    filters = taught(x, y, priors, ticks, rate=0.05)
    assert_allclose(filters.weights[1, 1, 0], mean, atol=1e-12)
    assert_allclose(covariance(filters, 1, 1), posterior, atol=1e-12)


def test_restating_a_filter_equals_starting_from_the_new_prior(rows):
    x, y, priors = rows
    filters, new, shifts = taught(x, y, priors), priors * [10, 0.01, 1, 3], np.zeros((2, 1, 4))
    shifts[1, 0] = [1.0, -2.0, 0.5, 0.0]
    fl.restate_arms(filters, shifts, new)
    mean, posterior = ridge(x, y, new, shifts[1, 0])
    assert_allclose(filters.weights[1, fl.STILL, 0] + shifts[1, 0], mean, atol=1e-11)
    assert_allclose(covariance(filters, 1, fl.STILL), posterior, atol=1e-11)


def test_features_past_the_dense_ones_are_exact_when_they_come_one_at_a_time():
    rng, width = np.random.default_rng(0), fl.DENSE + 3
    x, y = np.eye(width)[rng.integers(fl.DENSE, width, 30)], rng.normal(size=30)
    filters, new, shifts = taught(x, y, np.ones(width)), np.full(width, 0.2), np.ones((2, 1, width))
    fl.restate_arms(filters, shifts, new)
    mean, posterior = ridge(x, y, new, 1.0)
    assert_allclose(filters.weights[1, fl.STILL, 0] + 1.0, mean, atol=1e-12)
    assert_allclose(0.2 - filters.explained_rest[1, fl.STILL], posterior.diagonal()[fl.DENSE :], atol=1e-12)


def test_shared_weights_are_those_of_one_joint_regression(rows):
    x, y, priors = rows
    rng = np.random.default_rng(2)
    homes, items = rng.integers(0, 5, len(y)), np.c_[np.ones(5), rng.normal(size=5)]
    filters = bank(priors, 5)
    common = cm.bind_common(cm.start_common(Layout(5, 1, 4, 2, (0, 1, 2, 3), (0, 1)), {}))
    common.weights[:] = rng.normal(size=8)
    z = x[:, common.terms[:, 0]] * items[homes][:, common.terms[:, 1]]
    for row, home in enumerate(homes):
        update(filters, x[row], home, y[row] - common.weights @ z[row], row + 1.0, 0.0)
        cm.update_common(common, filters, x[row], items[home], home)
    own = (np.eye(5)[homes][:, :, None] * x[:, None]).reshape(len(y), -1)
    joint, _ = ridge(np.c_[z, own], y, np.r_[np.ones(8), np.tile(priors, 5)])
    found = np.linalg.solve(unpack(common.precision[None], 8)[0] + np.eye(8), common.pull[0])
    assert_allclose(found, joint[:8], atol=1e-10)


def surface_of(x, y, amplitude):
    learned = sf.start_surface(1, 1, x.shape[1], {}) | sf.empty_surface(1, x.shape[1], 1)
    surface = sf.bind_surface(learned | {"shared_projection": np.eye(x.shape[1])})
    surface.status[sf.AMPLITUDE] = amplitude
    for row in range(len(y)):
        learn_point(surface, x[row], y[row : row + 1], np.zeros(1))
    return surface


def beliefs_at(surface, queries):
    found = []
    for query in queries:
        sf.locate(surface, query)
        found.append(sf.surface_belief(surface, 0, 0, True))
    return np.array(found).T


def gaussian_process(x, y, queries, amplitude):
    def prior(left, right):
        squares = np.square(soften(left)[:, None] - soften(right)).sum(axis=2)
        return amplitude * (sf.LEVEL + 1 / (1 + squares / 2))

    across = np.linalg.solve(prior(x, x) + np.eye(len(x)), prior(x, queries))
    return across.T @ y, amplitude * (sf.LEVEL + 1) - np.sum(across * prior(x, queries), axis=0)


@pytest.mark.parametrize(("count", "tolerance"), [(40, 1e-3), (1500, 0.15)])
def test_the_surface_is_a_gaussian_process_until_it_is_full_and_near_one_after(count, tolerance):
    rng = np.random.default_rng(0)
    x, queries = rng.normal(size=(count, 3)), 0.7 * rng.normal(size=(30, 3))
    y = 2 * np.sin(2 * x[:, 0]) * x[:, 1] + rng.normal(size=count)
    surface = surface_of(x, y, 3.0)
    assert surface.counts[0, sf.SIZE] == min(count, sf.LANDMARKS)
    error = beliefs_at(surface, queries) - gaussian_process(x, y, queries, 3.0)
    assert np.sqrt(np.mean(error**2, axis=1)).max() < tolerance


def test_thousands_of_swaps_leave_the_surface_sound():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 6)) * np.linspace(0.05, 3, 20_000)[:, None]
    surface = surface_of(x, 10 * np.sign(x[:, 0] * x[:, 1]), 20.0)
    points = surface.landmarks[0].T
    prior = 20 * (sf.LEVEL + closeness(np.square(points[:, None] - points).sum(axis=2)))
    prior += 20 * sf.JITTER * np.eye(len(points))
    assert_allclose(unpack(surface.inverse, sf.LANDMARKS)[0] @ prior, np.eye(sf.LANDMARKS), atol=1e-5)
    explained = np.linalg.eigvals(unpack(surface.explained, sf.LANDMARKS)[0] @ prior).real
    assert explained.min() > -1e-6
    assert explained.max() < 1


@pytest.mark.parametrize(
    ("values", "centre", "scale"),
    [
        ([7.0] * 9, 7.0, None),
        ([0.0] * 97 + [500.0] * 3, 0.0, 500.0),
        ([*np.linspace(-1, 1, 999), 1e12], 0.0, 0.58),
        ([0.0] * 990 + [*np.linspace(90, 110, 10)], 0.0, 6.4),
    ],
)
def test_units_of_constant_two_valued_wild_and_mostly_zero_columns(values, centre, scale):
    table = units.bind_units("x", units.start_units("x", 2, [(1, 0, False)]))
    units.measure_units(table, np.c_[values, values], False, 1.0)
    assert table.table[1, units.CENTRE] == pytest.approx(centre, abs=0.01)
    assert table.table[1, units.GAIN] == pytest.approx(1 / scale if scale else 0.0, rel=0.05)


@pytest.mark.parametrize("shuffled", [False, True])
def test_untimed_rewards_after_timed_ones_are_late_only_if_out_of_order(shuffled):
    state, numbers = order.new_order(), np.arange(100, 1000)
    for row in range(1, 100):
        order.note_arrival(state, 1.7e9 + row, 0, row)
    for row, number in enumerate(numbers[::-1] if shuffled else numbers, 100):
        order.note_arrival(state, np.nan, number, row)
        order.note_error(state, 1.0, row)
    assert order.is_sorted(state) == shuffled
