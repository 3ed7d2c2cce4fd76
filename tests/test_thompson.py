"""Thompson sampling's probabilities against quadrature."""

import naive
import numpy as np
import pytest
from bandits import assert_frequencies, beliefs, fit_rows, shares, sized
from numpy.testing import assert_allclose
from scipy import stats

import manyarm as ma

ONE = np.ones(1)
TOLERANCE = 1e-5


def clicked(hits, trials, policy="thompson"):
    bandit = ma.Bandit(policy, range(len(hits)), seed=0)
    rewards = np.concatenate([np.arange(count) < won for won, count in zip(hits, trials, strict=True)])
    return fit_rows(bandit, None, np.repeat(range(len(hits)), trials), rewards)


def with_rewards(policy, means, counts, noise=1.0):
    """A bandit whose only feature is a constant, after `counts` rewards around each of `means`."""
    arms = np.repeat(range(len(counts)), counts)
    rewards = np.asarray(means)[arms] + noise * np.random.default_rng(0).normal(size=len(arms))
    return fit_rows(ma.Bandit(policy, range(len(counts)), seed=0), np.ones((len(arms), 1)), arms, rewards)


@pytest.mark.parametrize(
    ("hits", "trials"),
    [
        ([1, 0], [1, 0]),
        ([0, 0, 0], [1, 10, 1000]),
        ([1, 10, 1000], [1, 10, 1000]),
        ([3, 5, 4, 0, 9], [10, 12, 9, 2, 30]),
        ([0, 20, 4000], [0, 1000, 200_000]),
        ([0, 1, 2, 0], [50_000, 80_000, 100_000, 100]),
        ([49_999, 30_000, 5], [50_000, 30_000, 5]),
        ([0, 900], [1000, 1000]),
        ([arm % 7 for arm in range(60)], [50 + 3 * arm for arm in range(60)]),
        ([1] + [0] * 199, [2] + [0] * 199),
    ],
)
def test_beta_posteriors(hits, trials):
    posteriors = stats.beta(1 + np.array(hits), 1 + np.array(trials) - hits)
    bandit = clicked(hits, trials)
    assert_allclose(beliefs(bandit, [None])[0], np.c_[posteriors.mean(), posteriors.std()], rtol=1e-10)
    assert_allclose(shares(bandit, [None])[0], naive.win_probabilities(posteriors), atol=TOLERANCE)


@pytest.mark.parametrize("rewards", [[0.3, 0.1, 0.9], [0.05, 0.0, 0.2], [0.95, 1.0, 0.7]])
@pytest.mark.parametrize(("a", "b"), [(1, 1), (1.5, 40)])
def test_beta_posteriors_with_fractional_rewards_and_priors(a, b, rewards):
    bandit = fit_rows(ma.Bandit(ma.policies.thompson(a, b), range(3)), None, range(3), rewards)
    posteriors = stats.beta(a + np.array(rewards), b + 1 - np.array(rewards))
    assert_allclose(shares(bandit, [None])[0], naive.win_probabilities(posteriors), atol=TOLERANCE)


SHAPES = [
    ([0.0, 0.5], [3, 3]),
    ([0.0, 0.1, 0.2, 0.3, 0.4], [40, 30, 20, 10, 0]),
    ([0.0, 0.002, 0.0, -1.0], [200_000, 100_000, 0, 2]),
    ([0.0, 50.0], [100, 100]),
    ([0.0] * 80, [arm**2 // 10 for arm in range(80)]),
]


@pytest.mark.parametrize("width", [0.1, 1.0, 4.0])
@pytest.mark.parametrize(("means", "counts"), SHAPES)
def test_normal_posteriors(means, counts, width):
    bandit = with_rewards(ma.Policy(ma.models.Linear(0.01), ma.rules.Thompson(width)), means, counts)
    mean, sd = beliefs(bandit, [ONE])[0].T
    assert_allclose(
        shares(bandit, [ONE])[0], naive.win_probabilities(stats.norm(mean, width * sd)), atol=TOLERANCE
    )


@pytest.mark.parametrize(("a", "noise"), [(1.05, 1.0), (3.0, 1.0), (3.0, 1e-3), (500.0, 1.0)])
@pytest.mark.parametrize(("means", "counts"), SHAPES)
def test_student_posteriors(means, counts, a, noise):
    bandit = with_rewards(ma.policies.lints(a=a), means, counts, noise)
    posteriors = naive.student(*beliefs(bandit, [ONE])[0].T, 2 * a + np.array(counts))
    assert_allclose(shares(bandit, [ONE])[0], naive.win_probabilities(posteriors), atol=TOLERANCE)


def test_a_thousand_equal_arms_share_equally_against_one_that_differs():
    bandit = with_rewards(
        ma.Policy(ma.models.Linear(), ma.rules.Thompson()), [3.0] + [0] * 1000, [50] + [0] * 1000
    )
    mean, sd = bandit.scores(ONE)[0]
    own = stats.norm(mean, sd).expect(lambda y: stats.norm.cdf(y) ** 1000, lb=mean - 8 * sd, ub=mean + 8 * sd)
    assert_allclose(shares(bandit, [ONE])[0], [own] + [(1 - own) / 1000] * 1000, atol=TOLERANCE)


def test_a_context_of_zeros_leaves_every_arm_equal():
    assert_allclose(
        shares(with_rewards("lints", [0, 1, 2], [5, 50, 0]), [np.zeros(1)]), 1 / 3, atol=TOLERANCE
    )


def test_single_and_batch_draws_follow_the_win_probabilities():
    hits, trials = np.array([3, 5, 4, 0, 9]), np.array([10, 12, 9, 2, 30])
    bandit, exact = clicked(hits, trials), naive.win_probabilities(stats.beta(1 + hits, 1 + trials - hits))
    singles = [bandit.choose().arm for _ in range(sized(20_000, 100))]
    assert_frequencies(np.bincount(singles, minlength=5), exact)
    batch = bandit.choose_many(np.zeros((sized(100_000, 100), 1)))
    assert_frequencies(np.bincount(batch.arms, minlength=5), exact)
    assert_allclose(batch.propensities, exact[batch.arms], atol=TOLERANCE)


def test_shared_weights_are_drawn_jointly():
    """Over many seeds, the shares of joint draws average to the chance under the joint posterior."""
    rng = np.random.default_rng(1)
    items = np.array([[3.0], [3.3], [-1.0]])
    arms, rewards = np.array([2]), np.array([-0.5])
    design = np.c_[np.eye(3), items]
    covariance = np.linalg.inv(np.eye(4) + design[arms].T @ design[arms])
    draws = rng.multivariate_normal(covariance @ design[arms].T @ rewards, covariance, 200_000) @ design.T
    policy = ma.Policy(ma.models.Hybrid(), ma.rules.Thompson())
    found = [
        shares(
            fit_rows(ma.Bandit(policy, dict(enumerate(items)), seed=seed), ONE[None], arms, rewards), [ONE]
        )
        for seed in range(200)
    ]
    assert_allclose(np.mean(found, axis=0)[0], np.bincount(draws.argmax(axis=1)) / len(draws), atol=0.025)
