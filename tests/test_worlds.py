import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manyarm as ma
from manyarm.worlds import (
    WORLDS,
    ABTestWorld,
    DriftWorld,
    LinearWorld,
    MusicWorld,
    NewsWorld,
    RadioWorld,
    RecoWorld,
    SegmentWorld,
    TableWorld,
    TradeOffWorld,
    as_world,
    base,
)


def shapes(rows=600):
    """A table whose label follows from `sides`."""
    sides = np.arange(rows) % 3
    kinds = np.array(["disc", "square", "wedge"])[sides]
    return pl.DataFrame({"row": np.arange(rows), "sides": [f"s{n}" for n in sides], "kind": kinds})


EVERY_WORLD = pytest.mark.parametrize(
    "world",
    [
        NewsWorld(),
        NewsWorld(paper_features=True, pool=2),
        LinearWorld(),
        LinearWorld(3, 2, clicks=True),
        TableWorld(shapes(), "kind"),
        DriftWorld("jumping", 4, 3),
        SegmentWorld(),
        RecoWorld(),
        ABTestWorld(
            [[90, 90, 0], [70, 80, 90]] * 4, np.arange(24).reshape(8, 3) * ([[1, 1, 0], [1, 1, 1]] * 4)
        ),
    ],
    ids=["news", "paper", "linear", "clicks", "table", "drift", "segments", "reco", "tests"],
)


def only_block(world, rounds, seed=0):
    (block,) = world.blocks(rounds, seed)
    return block


@EVERY_WORLD
def test_blocks_are_bounded_and_their_logs_tell_the_truth(world, monkeypatch):
    monkeypatch.setattr(base, "_BLOCK_CELLS", 700)
    blocks = list(world.blocks(600, 3))
    assert len(blocks) > 1
    assert sum(len(block.log) for block in blocks) == 600
    for log, means, rewards in blocks:
        (chunk,) = log.chunks
        places = log.pools.places(chunk.pools, chunk.arms)
        assert means.size <= 700
        assert log.arm_ids == blocks[0].log.arm_ids
        assert (places >= 0).all()
        assert_array_equal(chunk.rewards, rewards[np.arange(len(log)), places])
        assert_array_equal(log.propensities, 1 / log.pool_sizes)
        assert_array_equal(np.isfinite(means), np.arange(means.shape[1]) < log.pool_sizes[:, None])
        assert 0 <= np.nanmin(means) < np.nanmax(means) <= 1


@EVERY_WORLD
def test_the_seed_decides_the_rounds(world):
    first, again, other = (only_block(world, 500, seed) for seed in (1, 1, 2))
    assert_array_equal(first.means, again.means)
    assert_array_equal(first.rewards, again.rewards)
    assert_array_equal(first.log.arms, again.log.arms)
    assert not np.array_equal(first.means, other.means, equal_nan=True)


@pytest.mark.parametrize("world", [NewsWorld(), LinearWorld(noise=0.5), LinearWorld(clicks=True)])
def test_rewards_average_to_the_means_and_the_logger_is_uniform(world):
    log, means, rewards = only_block(world, 40_000)
    for place in (0, 5):
        errors = rewards[:, place, 0] - means[:, place]
        assert abs(errors.mean()) < 4 * errors.std() / 200
    shares = (log.pools.places(log.chunks[0].pools, log.chunks[0].arms) + 0.5) / log.pool_sizes
    assert shares.mean() == pytest.approx(0.5, abs=0.006)
    assert shares.var() == pytest.approx(1 / 12, abs=0.003)


def test_news_articles_come_and_go_and_readers_differ():
    log, means, _ = only_block(NewsWorld(), 40_000)
    first, last = (set(log.pools[pool]) for pool in log.chunks[0].pools[[0, -1]])
    assert not first & last
    assert 18 < log.pool_sizes.mean() < 22
    assert np.ptp(log.pool_sizes) > 0
    assert 0.02 < log.rewards.mean() < 0.07
    assert (np.diff(log.times) >= 0).all()
    assert np.ptp(log.times) == pytest.approx(2 * 86_400, abs=10)
    assert 0.1 < log.contexts["age"].null_count() / len(log) < 0.2
    pools = log.chunks[0].pools
    best_for_all = sum(np.nanmax(means[pools == pool].sum(axis=0)) for pool in np.unique(pools))
    assert np.nanmax(means, axis=1).sum() > 1.05 * best_for_all > 1.3 * np.nanmean(means, axis=1).sum()


def test_the_two_views_of_the_news_are_one_traffic():
    raw, paper = (only_block(NewsWorld(paper_features=view), 2_000) for view in (False, True))
    assert_array_equal(raw.means, paper.means)
    assert_array_equal(raw.log.arms, paper.log.arms)
    assert_array_equal(raw.log.rewards, paper.log.rewards)
    for vectors in (paper.log.contexts, np.array(paper.log.items)):
        assert vectors.shape[1] == 6
        assert vectors.min() >= 0
        assert_allclose(vectors[:, :5].sum(axis=1), 1)
        assert_array_equal(vectors[:, 5], 1)


def test_a_written_log_reads_back_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(base, "_BLOCK_CELLS", 20_000)
    log_path, items_path = NewsWorld().write_log(tmp_path / "new", 3_000, 4)
    read, made = ma.read_log(log_path, items=items_path), NewsWorld().log(3_000, 4)
    for field in ("arm_ids", "items", "objectives"):
        assert getattr(read, field) == getattr(made, field)
    for column in ("arms", "rewards", "propensities", "times"):
        assert_array_equal(getattr(read, column), getattr(made, column))
    assert read.contexts.equals(made.contexts)
    assert_array_equal(
        *(log.pools.table(np.concatenate([chunk.pools for chunk in log.chunks])) for log in (read, made))
    )
    assert set(log_path.parent.iterdir()) == {log_path, items_path}


def test_a_failed_write_leaves_the_old_files(tmp_path):
    (tmp_path / "news.csv").write_text("old")
    (tmp_path / "articles.csv").mkdir()
    with pytest.raises(ma.InputError, match=r"articles\.csv"):
        NewsWorld().write_log(tmp_path, 100)
    assert (tmp_path / "news.csv").read_text() == "old"
    with pytest.raises(ma.InputError, match="Cannot make the folder"):
        NewsWorld().write_log(tmp_path / "news.csv", 100)


def test_least_squares_recovers_the_linear_world():
    world = LinearWorld(3, 4)
    log = world.log(9_000, 5)
    for arm, truth in enumerate(world.weights(5)):
        rows = log.arms == arm
        assert_allclose(np.linalg.lstsq(log.contexts[rows], log.rewards[rows])[0], truth, atol=0.015)


def test_a_table_plays_each_row_once_and_hides_the_label(tmp_path):
    shapes().write_csv(tmp_path / "shapes.csv")
    world = TableWorld(tmp_path / "shapes.csv", "Kind")
    log, means, _ = only_block(world, world.rows)
    order = log.contexts["row"].to_numpy().astype(int)
    assert log.contexts.columns == ["row", "sides"]
    assert log.arm_ids == ("disc", "square", "wedge")
    assert sorted(order) == list(range(600)) != list(order)
    assert_array_equal(means, np.eye(3)[order % 3])
    assert TableWorld(shapes(), "kind", ignore="row").log(5).contexts.columns == ["sides"]
    assert ma.simulate("linucb", world, 600).regret < 30


def test_a_table_can_keep_its_order():
    log = TableWorld(shapes(), "kind", shuffle=False).log(100, seed=3)
    assert log.contexts["row"].to_list() == list(range(100))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: as_world("nws"), "Did you mean 'news'"),
        (lambda: as_world(3), "world is 3"),
        (lambda: NewsWorld(pool=1), "pool is 1"),
        (lambda: NewsWorld(days=0), "days is 0"),
        (lambda: NewsWorld(click_rate=4), "click_rate is 4"),
        (lambda: NewsWorld(paper_features="no"), "paper_features is 'no'"),
        (lambda: NewsWorld().log(0), "rounds is 0"),
        (lambda: LinearWorld(arms=2.5), "arms is 2.5"),
        (lambda: LinearWorld(noise=float("nan")), "noise is nan"),
        (lambda: TableWorld(shapes(), "kinds"), "Did you mean 'kind'"),
        (lambda: TableWorld(shapes(), "kind,sides"), "one column"),
        (lambda: TableWorld(shapes(), "row"), "600 distinct"),
        (lambda: TableWorld(shapes(1), "kind"), "at least two classes"),
        (lambda: TableWorld(pl.DataFrame({"kind": ["a", None, "b"]}), "kind"), "row 1.*missing"),
        (lambda: ma.simulate("uniform", TableWorld(shapes(), "kind"), 601), "at most 600"),
    ],
)
def test_bad_options_are_named(make, message):
    with pytest.raises(ma.InputError, match=message):
        make()


def test_worlds_are_found_by_name_without_heavy_imports():
    drifting = map(DriftWorld, ["still", "wandering", "jumping", "seasonal"])
    assert [as_world(name) for name in WORLDS] == [
        NewsWorld(),
        LinearWorld(),
        *drifting,
        SegmentWorld(),
        RecoWorld(),
        MusicWorld(),
        TradeOffWorld(),
        RadioWorld(),
    ]
    code = "import sys, manyarm.worlds, manyarm.papers; print({'polars', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_simulate_accounts_for_every_round(monkeypatch):
    monkeypatch.setattr(base, "_BLOCK_CELLS", 100_000)
    world, rounds = NewsWorld(paper_features=True), 20_000
    means = np.concatenate([block.means for block in world.blocks(rounds, 2)])
    best = np.nanmax(means, axis=1)
    run = ma.simulate("uniform", world, rounds, seed=2)
    # Each round's regret is that of an arm in its pool.
    assert_allclose(np.nanmin(abs(best[:, None] - means - run.regrets[:, None]), axis=1), 0, atol=1e-12)
    assert run.regret == pytest.approx(best.sum() - run.value * rounds)
    assert run.uniform_regret == pytest.approx((best - np.nanmean(means, axis=1)).sum())
    assert run.regret == pytest.approx(run.uniform_regret, rel=0.02)
    assert run.reward == pytest.approx(run.value, abs=0.006)
    assert run.bandit.updates == rounds


def test_linucb_stops_losing_in_the_linear_world():
    run = ma.simulate("linucb:alpha=0.5", "linear", 5_000)
    assert run.regret < 0.1 * run.uniform_regret
    # Regret that grows as the square root puts a quarter as much in the last fifth as in the first.
    assert run.regrets[-1000:].sum() < 0.25 * run.regrets[:1000].sum()


@pytest.mark.parametrize(
    ("world", "pool"),
    [(LinearWorld(5, 4, clicks=True), 5), (NewsWorld(pool=5, click_rate=0.3, paper_features=True), 5)],
)
def test_replay_agrees_with_a_live_run(world, pool):
    rounds, policy, gaps, gains = 4_000, "linucb:alpha=0.7", [], []
    for seed in range(24):
        # Replay learns from one row in a pool's worth, so it gets that many times the rows.
        log = world.log(rounds * pool, seed)
        live = ma.simulate(policy, world, rounds, seed=seed).value
        gaps.append(ma.replay(ma.Bandit(policy, seed=seed), log).value - live)
        gains.append(live - log.rewards.mean())
    margin = 3.5 * np.std(gaps, ddof=1) / np.sqrt(len(gaps))
    assert abs(np.mean(gaps)) < margin < np.mean(gains) / 4
