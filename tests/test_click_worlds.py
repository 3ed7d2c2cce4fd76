import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manyarm as ma
from manyarm.worlds import ABTestWorld, DriftWorld, SegmentWorld, base

KINDS = ("still", "wandering", "jumping", "seasonal")


def means_of(world, rounds, seed=0):
    return np.concatenate([block.means for block in world.blocks(rounds, seed)])


def unexplained(features, targets):
    """The share of the targets' variance that a linear fit leaves."""
    x = np.column_stack([features, np.ones(len(targets))])
    return (targets - x @ np.linalg.lstsq(x, targets)[0]).var(axis=0).sum() / targets.var(axis=0).sum()


@pytest.mark.parametrize("kind", KINDS)
def test_the_weights_give_the_means_across_blocks(kind, monkeypatch):
    monkeypatch.setattr(base, "_BLOCK_CELLS", 20_000)
    for link, mean_of in [("logistic", lambda z: 1 / (1 + np.exp(-z))), ("linear", lambda z: z.clip(0))]:
        world = DriftWorld(kind, link=link, paper_features=True)
        weights = world.weights(1000, 4)
        scores = np.einsum("raf,rf->ra", weights, world.log(1000, 4).contexts)
        assert_allclose(means_of(world, 1000, 4), mean_of(scores))
        assert_array_equal(world.weights(1000, 4, every=50), weights[::50])
        assert 0.02 < mean_of(scores).mean() < 0.06


def test_each_kind_moves_in_its_own_way():
    still, wandering, jumping, seasonal = (DriftWorld(kind, 200, clock=False).weights(280) for kind in KINDS)
    assert (still == still[0]).all()
    steps = np.diff(wandering, axis=0)
    assert 0 < abs(steps).min() <= abs(steps).max() < 0.2
    # Three quarters of the variance moves, and keeps 1/e of its past over the two weeks.
    kept = np.corrcoef(wandering[0, :, -1], wandering[-1, :, -1])[0, 1]
    assert kept == pytest.approx(0.25 + 0.75 / np.e, abs=0.15)
    assert np.diff(jumping, axis=0).any(axis=2).sum() / 200 == pytest.approx(2, abs=0.3)
    assert_allclose(seasonal[:140], seasonal[140:])
    assert abs(seasonal[0] - seasonal[70]).mean() > 0.2
    for weights in (still, wandering, jumping, seasonal):
        assert weights[[0, -1], :, -1].std(axis=1) == pytest.approx(0.45, rel=0.2)


def test_pace_multiplies_the_speed():
    usual, fast, stopped = (DriftWorld("seasonal", pace=pace, clock=False).weights(100) for pace in (1, 2, 0))
    assert_allclose(fast[:50], usual[::2])
    assert (stopped == usual[0]).all()


def test_the_clock_is_busier_by_day():
    times = DriftWorld().log(20_000).times
    by_hour = np.bincount((times % 86_400 // 3600).astype(int))
    assert (np.diff(times) >= 0).all()
    assert times[-1] - times[0] == pytest.approx(14 * 86_400, rel=0.01)
    assert by_hour[12] / by_hour[0] == pytest.approx(4, rel=0.1)
    assert DriftWorld(clock=False).log(5).times is None


def test_raw_columns_are_the_papers_features_in_other_units():
    raw, paper = (DriftWorld(features=8, paper_features=flag).log(10_000).contexts for flag in (False, True))
    assert raw.columns == ["age", "device", "spend", "scroll_depth", "visitor", "age_2", "device_2"]
    assert raw["spend"].std() > 1000 * raw["scroll_depth"].std()
    assert_allclose(paper.mean(axis=0), [0] * 7 + [1], atol=0.04)
    assert_allclose(paper.std(axis=0), [1] * 7 + [0], atol=0.04)
    assert unexplained(raw.to_dummies(pl.selectors.string()).to_numpy(), paper) < 1e-12


def test_gaussian_rewards_have_the_noise_asked_for():
    (block,) = DriftWorld(clicks=False, noise=0.3, link="linear").blocks(5000, 0)
    assert (block.rewards[:, :, 0] - block.means).std() == pytest.approx(0.3, rel=0.05)


def test_segments_have_tastes_that_are_not_linear():
    world = SegmentWorld()
    for seed in range(3):
        means, contexts = means_of(world, 5000, seed), world.log(5000, seed).contexts
        assert len(np.unique(means, axis=0)) == 8
        assert unexplained(contexts.to_dummies(pl.selectors.string()).fill_null(0).to_numpy(), means) > 0.2


def test_past_tests_keep_their_rates_and_lengths_but_not_their_order():
    world, firsts = ABTestWorld([[10, 10, 20], [50, 50, 0]], [[5, 2, 2], [20, 15, 0]]), set()
    for seed in range(40):
        ((log, means, _),) = world.blocks(world.rows, seed)
        assert len(log.arm_ids) == 5
        assert not set(log.pools[0]) & set(log.pools[1])
        assert np.count_nonzero(np.diff(log.pool_sizes)) == 1
        assert_array_equal(np.sort(means[log.pool_sizes == 3]), [[0.1, 0.2, 0.5]] * 40)
        assert_array_equal(np.sort(means[log.pool_sizes == 2]), [[0.3, 0.4, np.nan]] * 100)
        firsts.add(means[0, 0])
    assert len(firsts) == 5


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: DriftWorld("jumpy"), "Did you mean 'jumping'"),
        (lambda: DriftWorld(link="logit"), "no link 'logit'"),
        (lambda: DriftWorld(pace=-1), "pace is -1"),
        (lambda: DriftWorld(clock="yes"), "clock is 'yes'"),
        (lambda: DriftWorld().weights(10, every=0), "every is 0"),
        (lambda: SegmentWorld(depth=6), "depth is 6"),
        (lambda: ABTestWorld([[5, 5]], [[1, 1, 1]]), "must match"),
        (lambda: ABTestWorld([[5, 5]], [[1, 6]]), "column 1 has 6 clicks in 5"),
        (lambda: ABTestWorld([[5, 0]], [[1, 0]]), "needs two"),
        (lambda: ABTestWorld([[5, 5]], [[1, 2]]).log(11), "at most 10"),
    ],
)
def test_bad_options_are_named(make, message):
    with pytest.raises(ma.InputError, match=message):
        make()
