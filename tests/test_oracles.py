"""The engine against the naive form of each algorithm."""

import naive
import numpy as np
import pytest
from bandits import ARMS, beliefs, fit_rows, shares, sized, teach, teach_rows
from numpy.testing import assert_allclose

import manyarm as ma

COUNT = 4


def dense(rng, rows, width):
    return rng.normal(size=(rows, width))


def sparse(rng, rows, width):
    return (rng.random((rows, width)) < 1.5 / width) * rng.uniform(0.5, 2, (rows, width))


def badly_scaled(rng, rows, width):
    return (rng.normal(size=(rows, width)) + 1) * np.logspace(-3, 3, width)


def collinear(rng, rows, width):
    """An intercept beside a full set of one-hot columns."""
    return np.c_[np.ones(rows), np.eye(width - 1)[rng.integers(width - 1, size=rows)]]


def outcomes(rng, x, count=COUNT):
    """Arms and linear rewards. The last arm is never shown."""
    arms = rng.integers(count - 1, size=len(x))
    weights = rng.normal(size=(count, x.shape[1])) / np.maximum(abs(x).max(axis=0), 1e-9)
    return arms, np.sum(x * weights[arms], axis=1) + rng.normal(0, 0.3, len(x))


def mixed(bandit, x, arms, rewards):
    for turn, rows in enumerate(np.array_split(np.arange(len(x)), 5)):
        (fit_rows if turn % 2 else teach_rows)(bandit, x[rows], arms[rows], rewards[rows])


def bandit_and_oracle(name, rng, ridge):
    items = rng.normal(size=(COUNT, 2))
    bandit = ma.Bandit(f"{name}:ridge={ridge}", dict(enumerate(items)), seed=0)
    oracle, arms = {
        "linucb": (naive.disjoint, COUNT),
        "lints": (naive.normal_inverse_gamma, COUNT),
        "hybrid-linucb": (naive.hybrid, items),
    }[name]
    return bandit, lambda x, shown, rewards, queries: oracle(x, shown, rewards, arms, ridge, queries)


def tolerance(name, draw):
    """Crossing columns that lie a million apart with item features costs the hybrid model two digits."""
    limit = 1e-6 if (name, draw) == ("hybrid-linucb", badly_scaled) else 1e-8
    return {"rtol": limit, "atol": limit}


@pytest.mark.parametrize("train", [teach_rows, fit_rows, mixed])
@pytest.mark.parametrize(
    ("draw", "width"), [(dense, 1), (dense, 5), (dense, 13), (sparse, 20), (badly_scaled, 6), (collinear, 9)]
)
@pytest.mark.parametrize("name", ["linucb", "lints", "hybrid-linucb"])
def test_scores_equal_a_direct_solve(name, draw, width, train):
    rng = np.random.default_rng(1)
    bandit, oracle = bandit_and_oracle(name, rng, ridge=2.5)
    x, queries = draw(rng, sized(300, 60), width), draw(rng, 8, width)
    arms, rewards = outcomes(rng, x)
    train(bandit, x, arms, rewards)
    assert_allclose(beliefs(bandit, queries), oracle(x, arms, rewards, queries), **tolerance(name, draw))


@pytest.mark.parametrize("draw", [dense, badly_scaled, collinear])
@pytest.mark.parametrize("name", ["linucb", "lints", "hybrid-linucb"])
def test_rounding_does_not_build_up(name, draw):
    rng = np.random.default_rng(2)
    bandit, oracle = bandit_and_oracle(name, rng, ridge=1.0)
    x, queries = draw(rng, sized(40_000, 200), 6), draw(rng, 8, 6)
    arms, rewards = outcomes(rng, x)
    teach_rows(bandit, x, arms, rewards)
    assert_allclose(beliefs(bandit, queries), oracle(x, arms, rewards, queries), **tolerance(name, draw))


def test_what_choose_and_learn_keep_is_the_ridge_solution():
    rng = np.random.default_rng(3)
    bandit, x = ma.Bandit("linucb:alpha=0.7", range(COUNT), seed=0), dense(rng, sized(1000, 80), 14)
    arms, rewards = np.zeros(len(x), int), rng.normal(size=len(x))
    for row, context in enumerate(x):
        decision = bandit.choose(context)
        bounds = naive.disjoint(x[:row], arms[:row], rewards[:row], COUNT, 1.0, context[None])[0] @ [1, 0.7]
        assert bounds[decision.arm] == pytest.approx(bounds.max(), abs=1e-10)
        arms[row] = decision.arm
        bandit.learn(decision, rewards[row])
    assert_allclose(beliefs(bandit, x[:5]), naive.disjoint(x, arms, rewards, COUNT, 1.0, x[:5]), atol=1e-8)


def assert_chooses_the_highest_bound(bandit, queries, expected, alpha):
    bounds = expected @ [1, alpha]
    for chosen in ([bandit.choose(query).arm for query in queries], bandit.choose_many(queries).arms):
        assert_allclose(bounds[np.arange(len(queries)), chosen], bounds.max(axis=1), rtol=1e-10, atol=0)


@pytest.mark.parametrize("alpha", [0.05, 1.0, 20.0])
@pytest.mark.parametrize("train", [fit_rows, mixed])
@pytest.mark.parametrize(
    ("draw", "width"),
    [(dense, 11), (dense, 12), (dense, 40), (sparse, 24), (badly_scaled, 12), (collinear, 13)],
)
def test_pruning_never_changes_the_choice(draw, width, train, alpha):
    rng, count = np.random.default_rng(4), sized(40, 6)
    x, queries = draw(rng, sized(3000, 60), width), draw(rng, sized(300, 64), width)
    arms, rewards = outcomes(rng, x, count + 1)
    bandit = ma.Bandit(ma.policies.linucb(alpha), range(count), seed=0)
    train(bandit, x, arms, rewards)
    assert_chooses_the_highest_bound(
        bandit, queries, naive.disjoint(x, arms, rewards, count, 1, queries), alpha
    )


@pytest.mark.parametrize("gap", [1e-2, 1e-4, 1e-6, 1e-8])
@pytest.mark.parametrize("size", [1e-20, 1.0, 1e6])
@pytest.mark.parametrize("width", [12, 33])
def test_pruning_settles_near_ties(width, size, gap):
    """Every arm has seen nearly the same rows, so the bounds differ by less than a sketch can tell."""
    rng, count, rows = np.random.default_rng(5), sized(12, 3), 50
    x = np.tile(dense(rng, rows, width), (count, 1)) + gap * dense(rng, rows * count, width)
    arms, rewards = np.repeat(range(count), rows), np.tile(rng.normal(0, 0.1, rows), count)
    bandit = fit_rows(ma.Bandit("linucb", range(count), seed=0), x, arms, rewards)
    queries = size * dense(rng, sized(300, 64), width)
    assert_chooses_the_highest_bound(bandit, queries, naive.disjoint(x, arms, rewards, count, 1, queries), 1)


@pytest.mark.parametrize("width", [3, 16])
def test_arms_with_the_same_rows_tie_exactly(width):
    rng = np.random.default_rng(6)
    x, rewards, queries = dense(rng, 30, width), rng.normal(size=30), dense(rng, 70, width)
    bandit = ma.Bandit("linucb", ARMS, seed=0)
    for arm in ARMS:
        teach_rows(bandit, x, [arm] * 30, rewards)
    assert_allclose(shares(bandit, queries), 1 / 3)
    assert_allclose(bandit.choose_many(queries).propensities, 1 / 3)


@pytest.mark.parametrize("train", [teach_rows, fit_rows])
def test_counts_and_epsilon_greedy(train):
    bandit = train(
        ma.Bandit("epsilon-greedy:epsilon=0.3", ARMS), [{}] * 6, list("aaaabc"), [1, 0, 0, 2, 3, -1]
    )
    assert bandit.scores() == {"a": (0.75, 0.5), "b": (3, 1), "c": (-1, 1)}
    assert bandit.probabilities() == pytest.approx({"a": 0.1, "b": 0.8, "c": 0.1})
    teach(bandit, None, "c", 7)
    assert bandit.probabilities() == pytest.approx({"a": 0.1, "b": 0.45, "c": 0.45})


def test_ucb_tries_every_arm_and_then_follows_its_bound():
    bandit = teach_rows(ma.Bandit("ucb:alpha=2", ARMS), [None] * 4, list("aaaa"), [1.0] * 4)
    assert bandit.probabilities() == {"a": 0, "b": 0.5, "c": 0.5}
    teach_rows(bandit, [None] * 2, list("bc"), [0.01, -0.01])
    assert bandit.probabilities() == {"a": 0, "b": 1, "c": 0}
    assert bandit.probabilities(arms=["a", "c"]) == {"a": 1, "c": 0}


def test_best_fixed_weighs_rows_by_inverse_propensity():
    log = ma.Log.from_arrays(None, list("aab"), [1.0, 0.0, 0.3], [0.8, 0.2, 0.5])
    bandit = ma.Bandit("best-fixed").fit(log)
    assert bandit.scores()["a"].mean == pytest.approx(0.2)
    assert bandit.probabilities() == {"a": 0, "b": 1}


@pytest.mark.parametrize("train", [teach_rows, fit_rows])
@pytest.mark.parametrize("named", [False, True])
def test_each_segment_keeps_its_own_means(named, train):
    rng = np.random.default_rng(7)
    x = np.c_[rng.dirichlet(np.ones(3), 150), np.ones(150)]
    segments, arms, rewards = x[:, :3].argmax(axis=1), rng.integers(3, size=150), rng.normal(size=150)
    contexts = [{"group": int(s), "noise": n} for s, n in zip(segments, x[:, 0], strict=True)] if named else x
    bandit = ma.Bandit(f"segment-epsilon-greedy:{'by=group' if named else 'segments=3'}", range(3))
    train(bandit, contexts, arms, rewards)
    cells = [
        [rewards[(segments == segment) & (arms == arm)] for arm in range(3)] for segment in segments[:12]
    ]
    expected = np.array([[(cell.mean(), len(cell) ** -0.5) for cell in row] for row in cells])
    assert_allclose(beliefs(bandit, contexts[:12]), expected)
    assert_allclose(
        shares(bandit, contexts[:12]), [naive.epsilon_greedy(row, 0.1) for row in expected[..., 0]]
    )


def test_a_warm_start_adds_mean_errors_to_a_fixed_offset():
    rng = np.random.default_rng(8)
    items, x = rng.normal(size=(3, 2)), dense(rng, 90, 3)
    arms, rewards = outcomes(rng, x)
    bandit = ma.Bandit("warm-epsilon-greedy:ridge=2", dict(enumerate(items)))
    teach_rows(fit_rows(bandit, x[:60], arms[:60], rewards[:60]), x[60:], arms[60:], rewards[60:])
    offsets = naive.hybrid(x[:60], arms[:60], rewards[:60], items, 2, x[60:])[..., 0]
    errors = [(rewards[60:] - offsets[:, arm])[arms[60:] == arm] for arm in range(3)]
    found = beliefs(bandit, x[60:])
    assert_allclose(found[..., 0], offsets + [each.mean() for each in errors], atol=1e-8)
    assert_allclose(found[0, :, 1], [len(each) ** -0.5 for each in errors])


@pytest.mark.parametrize("train", [teach_rows, fit_rows])
@pytest.mark.parametrize("gamma", [0.0, 0.5, 10.0])
def test_squarecb_weighs_by_inverse_gaps(gamma, train):
    rng = np.random.default_rng(9)
    x = dense(rng, 80, 4)
    arms, rewards = outcomes(rng, x)
    bandit = train(ma.Bandit(ma.policies.squarecb(gamma), range(COUNT)), x, arms, rewards + 5)
    means = naive.disjoint(x, arms, rewards + 5, COUNT, 1, x[:10])[..., 0]
    assert_allclose(shares(bandit, x[:10]), [naive.squarecb(row, gamma, rewards) for row in means], atol=1e-9)
