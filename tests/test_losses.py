"""The eight losses against a naive version and finite differences, and the parts that tune them."""

from dataclasses import replace

import naive_losses
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import manyarm as ma
from manyarm.logs.log import Pools
from manyarm.numerics.sparse_rows import SparseRows
from manyarm.training import losses, scores
from manyarm.training.heldout import Appraisal, Judge, splits
from manyarm.training.losses import Loss, Terms
from manyarm.training.rows import Part, Rows
from manyarm.training.scores import Weights

SPECS = ["mle", "ips-mle", "cb", "log-cb", "poem:lam=0.7", "log-poem:lambda=0.7"]
SPECS += ["dual-bandit:alpha=0.8", "log-dual-bandit:alpha=0.8"]
ROWS, ARMS, WIDTH = 90, 5, 4


def problem(form, seed=0):
    """`plain` is the paper's. `rich` has pools, item features, affinities and rewards between 0 and 1."""
    rng, rich = np.random.default_rng(seed), form == "rich"
    x = rng.poisson(0.7, (ROWS, WIDTH)).astype(float)
    pools = Pools.of([[3, 0, 1], [1, 2, 3], [4]] if rich else [range(ARMS)])
    kinds = rng.integers(len(pools), size=ROWS)
    arms = np.array([rng.choice(pools[kind]) for kind in kinds])
    rewards = (rng.random(ROWS) < 0.4) * (rng.random(ROWS) if rich else 1.0)
    whole = Part(
        x, arms, rewards, rng.uniform(0.05, 0.9, ROWS), kinds, rng.normal(size=(ROWS, ARMS, 2 * rich))
    )
    parts = [Part(*(column[rows] for column in whole)) for rows in (slice(40), slice(40, None))]
    if form == "sparse":
        parts = [part._replace(x=SparseRows.of(part.x)) for part in parts]
    items = np.column_stack([np.ones(ARMS), rng.normal(size=(ARMS, 2 * rich))])
    rows = Rows(parts, pools, items, np.float64, constants=rich)
    return rows, whole, rng.normal(0, 0.4, len(Weights.of(rows).flat))


def naive(rows, whole, flat, model):
    weights, x = Weights.of(rows, flat), np.column_stack([np.ones(ROWS), whole.x])
    table = (
        x[:, not rows.constants :] @ weights.own.T
        + x @ weights.shared.T @ rows.items.T
        + whole.affinities @ weights.affinities
    )
    options = {name: getattr(model, name) for name in ("alpha", "lam", "log", "ips")}
    pools = [rows.pools[kind] for kind in whole.pools]
    return naive_losses.loss(table, pools, *whole[1:4], **options, clip=model.clip or np.inf)


def loss_of(rows, spec, **options):
    model = replace(ma.Bandit(spec).policy.model, **options)
    return Loss(Terms(rows, model), model), model


@pytest.mark.parametrize("clip", [None, 2.0])
@pytest.mark.parametrize("form", ["plain", "sparse", "rich"])
@pytest.mark.parametrize("spec", SPECS)
def test_a_loss_equals_the_naive_one_and_its_gradient_finite_differences(spec, form, clip):
    rows, whole, flat = problem(form)
    loss, model = loss_of(rows, spec, l2=0.0, clip=clip)
    assert loss(flat)[0] == pytest.approx(naive(rows, whole, flat, model), rel=1e-12)
    loss, _ = loss_of(rows, spec, l2=3.0, clip=clip)
    differences = [(loss(flat + step)[0] - loss(flat - step)[0]) / 2e-6 for step in 1e-6 * np.eye(len(flat))]
    assert_allclose(loss(flat)[1], differences, atol=1e-8)
    single = loss_of(replace(rows, precision=np.float32), spec, l2=3.0, clip=clip)[0](flat)
    assert single[0] == pytest.approx(loss(flat)[0], rel=1e-6)
    assert_allclose(single[1], differences, atol=1e-6)


@pytest.mark.parametrize("form", ["plain", "rich"])
def test_small_blocks_and_a_second_pass_change_nothing(form, monkeypatch):
    rows, _, flat = problem(form)
    expected = loss_of(rows, "poem:lam=1")[0](flat)
    for module, name in [(scores, "_CELLS"), (scores, "_FEWEST_ROWS"), (losses, "_KEPT_CELLS")]:
        monkeypatch.setattr(module, name, 3)
    monkeypatch.setattr(scores, "_MIXED_CELLS", 20)
    found = loss_of(rows, "poem:lam=1")[0](flat)
    assert found[0] == pytest.approx(expected[0], rel=1e-12)
    assert_allclose(found[1], expected[1], atol=1e-13)


def test_l2_is_a_prior_precision_that_spares_b():
    rows, _, flat = problem("plain")
    squares = flat @ flat - Weights.of(rows, flat).shared[0, 0] ** 2
    penalty = loss_of(rows, "mle", l2=3.0)[0](flat)[0] - loss_of(rows, "mle", l2=0.0)[0](flat)[0]
    assert ROWS * penalty == pytest.approx(1.5 * squares)


@pytest.mark.parametrize("spec", SPECS)
def test_huge_scores_and_a_lone_click_stay_finite(spec):
    rows, _, flat = problem("plain")
    lone = rows.changed(rewards=lambda part: 1.0 * (np.arange(len(part.arms)) == 45))
    for case in (rows, lone):
        value, gradient = loss_of(replace(case, precision=np.float32), spec)[0](1e4 * flat)
        assert np.isfinite([value, *gradient]).all()


@pytest.mark.parametrize("spec", ["mle", "ips-mle", "log-cb", "log-dual-bandit:alpha=0.8"])
def test_fit_finds_the_optimum_of_the_papers_own_model(spec):
    rng = np.random.default_rng(1)
    x, arms, propensities = rng.poisson(1.0, (300, 2)), rng.integers(3, size=300), rng.uniform(0.1, 0.9, 300)
    clicks = 1.0 * (rng.random(300) < 0.2 + 0.4 * (arms == x.argmax(axis=1)))
    policy = ma.Bandit(f"{spec}{',' if ':' in spec else ':'}l2=0,floor=0").policy
    options = {name: getattr(policy.model, name) for name in ("alpha", "log", "ips")}

    def paper(flat):
        table = x @ flat[1:].reshape(2, 3) + flat[0]
        return naive_losses.loss(table, [[0, 1, 2]] * 300, arms, clicks, propensities, **options)

    best = minimize(paper, np.zeros(7), tol=1e-5)
    bandit = ma.Bandit(policy).fit(ma.Log.from_arrays(x, arms, clicks, propensities))
    assert bandit.training.loss == pytest.approx(best.fun, rel=1e-4)
    queries = rng.normal(size=(20, 2))
    assert (bandit.choose_many(queries).arms == (queries @ best.x[1:].reshape(2, 3)).argmax(axis=1)).all()


def test_a_split_keeps_users_whole_and_the_future_out():
    users, times = np.random.default_rng(0).integers(50, size=2000), np.arange(2000.0)[::-1]
    held, by = next(splits(2000, users, times, 0))
    assert by == "user"
    assert not set(users[held]) & set(users[~held])
    for lone_user in (None, np.zeros(2000, int)):
        held, by = next(splits(2000, lone_user, times, 0))
        assert by == "time"
        assert times[held].min() > times[~held].max()
    held, by = next(splits(2000, None, np.zeros(2000), 0))
    assert by == "lot"
    assert_allclose(held.reshape(4, -1).mean(axis=1), 0.25, atol=0.1)


def test_the_judge_is_unbiased_even_with_a_useless_adviser():
    rng, rates, logger = np.random.default_rng(0), np.array([0.05, 0.1, 0.3]), np.array([0.6, 0.3, 0.1])
    arms = rng.choice(3, 60_000, p=logger)
    rewards = 1.0 * (rng.random(60_000) < rates[arms])
    part = Part(np.ones((60_000, 1)), arms, rewards, logger[arms], 0 * arms, np.empty((60_000, 3, 0)))
    rows = Rows([part], Pools.of([range(3)]), np.ones((3, 1)))
    judge = Judge(rows, [Weights.of(rows)], np.inf)
    for liked, truth in (([0, 0, 1], 0.3), ([1, 1, 0], 0.075)):
        weights = Weights.of(rows)
        weights.own[:, 0] = liked
        appraisal = judge.appraise(weights)
        assert appraisal.direct + appraisal.corrections.sum() == pytest.approx(truth, rel=0.08)


def test_one_heavy_row_hardly_overrules_the_reward_model():
    rival = Appraisal(0.10, np.zeros(100))
    assert Appraisal(0.09, np.r_[0.05, np.zeros(99)]).lead_over(rival) < 0
    assert Appraisal(0.09, np.full(100, 0.0005)).lead_over(rival) == pytest.approx(0.04, rel=0.1)
