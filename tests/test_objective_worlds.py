"""The worlds with several objectives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manyarm as ma
from manyarm.worlds import MusicWorld, TradeOffWorld, base

BOTH = pytest.mark.parametrize("world", [MusicWorld(6), TradeOffWorld(4, 3, 7)], ids=["music", "trade-off"])


def correlations(world, seeds):
    """Between objectives, over the arms of a round."""
    tables = np.concatenate([next(world.blocks(50, seed)).means for seed in range(seeds)])
    return np.corrcoef((tables - tables.mean(axis=1, keepdims=True)).reshape(-1, tables.shape[2]).T)


@BOTH
def test_blocks_are_bounded_seeded_and_logged_truly(world, monkeypatch):
    monkeypatch.setattr(base, "_BLOCK_CELLS", 3000)
    blocks = list(world.blocks(500, 1))
    assert sum(len(block.log) for block in blocks) == 500
    for (log, means, rewards), again, other in zip(
        blocks, world.blocks(500, 1), world.blocks(500, 2), strict=True
    ):
        assert means.shape == rewards.shape == (len(log), len(log.arm_ids), len(log.objectives))
        assert means.size <= 3000
        assert_array_equal(log.rewards, rewards[np.arange(len(log)), log.arms])
        assert_array_equal(rewards, again.rewards)
        assert not np.array_equal(means, other.means)


@BOTH
def test_rewards_average_to_the_means(world):
    errors = np.concatenate([(it.rewards - it.means)[:, 1] for it in world.blocks(160_000, 0)])
    assert (abs(errors.mean(axis=0)) <= 4 * errors.std(axis=0) / 400).all()


def test_listening_follows_a_click_and_the_artists_shares_are_item_features():
    log = MusicWorld().log(2000)
    click, seconds, songs, diversity, promoted = log.rewards.T
    assert_array_equal(click, songs >= 1)
    assert_array_equal(click, seconds > 0)
    assert_array_equal(songs, songs.round())
    assert_array_equal(diversity, [log.items[arm]["gender_diversity"] for arm in log.arms])
    assert_array_equal(promoted, [log.items[arm]["promoted"] for arm in log.arms])


def test_user_metrics_agree_and_promotion_conflicts():
    found = correlations(MusicWorld(), 100)
    assert found[:3, :3].min() > 0.6
    assert abs(found[3, :3]).max() < 0.1
    assert found[4, :3].max() < -0.15


@pytest.mark.parametrize("conflict", [0, 0.5, 1])
def test_conflict_sets_the_correlation(conflict):
    found = correlations(TradeOffWorld(conflict=conflict), 100)
    assert_allclose(found[np.triu_indices(3, 1)], -conflict / (3 - conflict), atol=0.06)


def test_objectives_differ_in_units_and_ease_and_are_linear():
    world = TradeOffWorld(400)
    log, means, _ = next(world.blocks(500, 4))
    assert_allclose(means[:, 7], log.contexts @ world.weights(4)[7])
    assert_allclose(means.mean(axis=(0, 1)), [0.05, 100, 3], rtol=0.03)
    assert_allclose(means.std(axis=(0, 1)) / [0.05, 100, 3], [0.1, 0.2, 0.4], rtol=0.06)


def test_a_world_can_keep_some_objectives():
    world = MusicWorld()
    whole, two, one = (
        next(it.blocks(50, 0)) for it in (world, world.only("promoted", "click"), world.only("songs"))
    )
    assert two.log.objectives == ("promoted", "click")
    assert_array_equal(two.means, whole.means[:, :, [4, 0]])
    assert_array_equal(two.rewards, whole.rewards[:, :, [4, 0]])
    assert_array_equal(one.means, whole.means[:, :, 2])
    assert_array_equal(one.log.rewards, whole.log.rewards[:, 2])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: MusicWorld(1), "playlists is 1"),
        (lambda: MusicWorld(click_rate=0), "click_rate is 0"),
        (lambda: TradeOffWorld(objectives=1), "objectives is 1"),
        (lambda: TradeOffWorld(conflict=1.5), "conflict is 1.5"),
        (lambda: MusicWorld().only("clik").log(5), "Did you mean 'click'"),
        (lambda: MusicWorld().only("click", "click"), "each once"),
        (lambda: MusicWorld().only(), "one or more"),
    ],
)
def test_bad_options_are_named(make, message):
    with pytest.raises(ma.InputError, match=message):
        make()
