"""The RecoGym world, against the facts of the original."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manyarm as ma
from manyarm.numerics.sparse_rows import SparseRows
from manyarm.worlds import RecoWorld, base, reco
from manyarm.worlds.catalogue import Catalogue, click_rate, flipped
from manyarm.worlds.visits import exponential

WORLD = RecoWorld()
LAWS = {
    "uniform": np.ones_like,
    "popularity": lambda counts: counts,
    "epsilon-greedy": lambda counts: np.where(counts > 0, 1, 0.01),
}


class Rule:
    def __init__(self, arms_of):
        self.arms_of, self.rows = arms_of, 0

    def choose_many(self, contexts):
        self.rows += len(contexts)
        return SimpleNamespace(arms=self.arms_of(contexts))


def most_viewed():
    return Rule(lambda counts: counts.argmax(axis=1))


def test_the_catalogue_is_recogyms():
    catalogue = Catalogue.drawn(10, 5, 42)
    partners = [9, 6, 3, 2, 8, 5, 1, 7, 4, 0]
    assert_allclose(catalogue.view_factors[:, 0], [0.4967, -0.1383, 0.6477, 1.5230, -0.2342], atol=5e-5)
    assert_array_equal(catalogue.click_factors, catalogue.view_factors[:, partners])
    assert_array_equal(catalogue.click_bases, catalogue.view_bases[partners])
    assert_allclose(click_rate(np.array([-200.0, 0, 200])), [0.00448, 0.00942, 0.02931], atol=5e-6)


@pytest.mark.parametrize(("products", "flips"), [(2, 1), (7, 0), (25, 3), (25, 12), (100, 50)])
def test_flips_are_those_of_a_walk_down_all_pairs(products, flips):
    factors = np.random.default_rng(products).normal(size=(products, 5))
    likeness = factors @ factors.T * (1 - np.eye(products))
    partners, picks = np.arange(products), []
    for pair in zip(*np.divmod(np.argsort(-likeness, axis=None), products), strict=True):
        if len(picks) < flips and not np.isin(pair, picks).any():
            partners[list(pair)] = pair[::-1]
            picks.append(pair)
    assert_array_equal(flipped(factors, flips), partners)


def test_fresh_users_click_at_recogyms_rates():
    rates = WORLD.click_rates(np.random.default_rng(0).normal(size=(200_000, 5)))
    found = rates.mean(), rates.mean(axis=0).max(), rates.max(axis=1).mean()
    assert_allclose(found, [0.0113, 0.0151, 0.0179], atol=6e-5)


def test_the_exponential_is_close():
    points = np.linspace(-60, 60, 1001)
    assert_allclose(exponential(points), np.exp(points), rtol=1e-6)


def test_visits_follow_the_chain():
    events = WORLD.events(20_000, seed=1).with_columns(
        pl.col("kind").cast(pl.String).shift(-1).over("user").fill_null("gone").alias("next")
    )
    assert events.filter(time=0)["kind"].to_list() == ["organic"] * 20_000
    assert events.filter(click=1)["next"].unique().to_list() == ["organic"]
    chain = []
    for rows, law in (
        (events.filter(kind="organic"), [0.74, 0.25, 0.01]),
        (events.filter(click=0), [0.05, 0.94, 0.01]),
    ):
        chain.append([(rows["next"] == kind).mean() for kind in ("organic", "bandit", "gone")])
        assert_allclose(chain[-1], law, rtol=0.05)
    # Organic and bandit events for each user, were there no clicks.
    assert_allclose(np.linalg.inv(np.eye(2) - np.array(chain)[:, :2])[0], [19.4, 80.6], rtol=0.025)


@pytest.mark.parametrize("products", [10, 37])
def test_first_views_follow_the_softmax(products):
    catalogue = Catalogue.drawn(products, 0, 42)
    tastes = np.random.default_rng(0).normal(size=(100_000, 5))
    weights = np.exp(tastes @ catalogue.view_factors + catalogue.view_bases)
    first = RecoWorld(products).events(20_000).filter(time=0)["item"]
    shares = (weights / weights.sum(axis=1, keepdims=True)).mean(axis=0)
    assert_allclose(np.bincount(first, minlength=products) / 20_000, shares, rtol=0.03, atol=0.004)


def test_tastes_drift_only_on_a_drawn_move_to_organic():
    ((_, crowd, tape),) = WORLD._recorded(2000, "uniform", 0)
    users, rows = np.repeat(np.arange(2000), crowd.clocks), np.flatnonzero(tape.bandit)
    same = np.diff(users[rows]) == 0
    steps, views = np.diff(tape.tastes[rows], axis=0)[same], np.diff(rows)[same] - 1
    clicked = tape.clicks[rows[:-1]][same]
    assert not steps[views == 0].any()
    drawn = ~clicked & (views > 0)
    assert (steps[drawn] / np.sqrt(views[drawn, None])).std() == pytest.approx(0.1, rel=0.02)
    assert steps[clicked & (views == 1)].any(axis=1).mean() == pytest.approx(0.05, abs=0.035)


@pytest.mark.parametrize("logger", LAWS)
def test_logs_hold_the_events_with_their_counts_and_true_propensities(logger):
    world = RecoWorld(25)
    events, log = world.events(2500, logger, 3), world.logged(2500, logger, 3)
    shown = events.filter(kind="bandit")
    counts = events.select(
        "kind",
        *(
            ((pl.col("item") == it) & (pl.col("kind") == "organic")).cum_sum().over("user").alias(str(it))
            for it in range(25)
        ),
    )
    counts = counts.filter(kind="bandit").drop("kind").to_numpy().astype(float)
    assert (len(log.chunks), log.objectives, type(log.contexts)) == (2, ("click",), SparseRows)
    assert_array_equal(log.contexts.toarray(), counts)
    assert_array_equal(log.contexts.columns, np.nonzero(counts)[1])
    assert_array_equal(np.c_[log.users, log.arms, log.rewards, log.propensities], shown.drop("time", "kind"))
    weights = LAWS[logger](counts)
    chances = weights / weights.sum(axis=1, keepdims=True)
    assert_allclose(log.propensities, chances[np.arange(len(log)), log.arms])
    expected = chances.sum(axis=0)
    assert (abs(np.bincount(log.arms, minlength=25) - expected) <= 4 * np.sqrt(expected)).all()
    assert log.propensities.mean() == pytest.approx((chances**2).sum(axis=1).mean(), rel=0.01)


def test_visits_do_not_depend_on_how_they_are_batched(monkeypatch):
    events, test = WORLD.events(300), WORLD.ab_test(most_viewed(), 300)
    monkeypatch.setattr(base, "_BLOCK_CELLS", 700)
    monkeypatch.setattr(reco, "_ROOM", 5)
    assert WORLD.events(300).equals(events)
    assert WORLD.ab_test(most_viewed(), 300) == test


def test_rounds_are_the_start_of_the_uniform_log():
    dense, sparse = WORLD.log(5000, 2), WORLD.logged(200, seed=2)[:5000]
    assert_array_equal(dense.contexts, sparse.contexts.toarray())
    assert_array_equal(np.c_[dense.arms, dense.rewards], np.c_[sparse.arms, sparse.rewards])


@pytest.mark.parametrize("logger", LAWS)
def test_a_test_finds_the_rate_of_drawn_clicks_on_other_users(logger):
    log, test = WORLD.logged(20_000, logger), WORLD.ab_test(logger, 20_000)
    assert test.value == pytest.approx(log.rewards.mean(), abs=3e-4)
    assert 0 < abs(test.events - len(log)) < 0.04 * len(log)


def test_intervals_match_the_spread_between_seeds():
    values, lows, highs, _ = np.array([WORLD.ab_test("popularity", 300, seed) for seed in range(400)]).T
    assert 0.92 <= np.mean((lows < values.mean()) & (values.mean() < highs)) <= 0.98


def test_policies_meet_the_same_users():
    values = np.array(
        [[WORLD.ab_test(it, 300, seed).value for it in ("popularity", most_viewed())] for seed in range(30)]
    )
    assert np.corrcoef(values.T)[0, 1] > 0.8


def test_a_chooser_is_asked_at_each_event_or_each_run():
    each, once = most_viewed(), most_viewed()
    test = WORLD.ab_test(each, 500)
    assert WORLD.ab_test(once, 500, deterministic=True) == test
    assert each.rows == test.events > 10 * once.rows
    random = np.random.default_rng(0)
    by_counts = Rule(lambda counts: (counts / random.exponential(size=counts.shape)).argmax(axis=1))
    assert WORLD.ab_test(by_counts, 2000).value == pytest.approx(
        WORLD.ab_test("popularity", 2000).value, abs=3e-5
    )


def test_the_skyline_beats_every_fixed_product():
    fixed = [
        WORLD.ab_test(Rule(lambda x, arm=arm: [str(arm)] * len(x)), 2000, deterministic=True)
        for arm in range(10)
    ]
    assert max(fixed).value == pytest.approx(0.0151, abs=5e-4)
    assert WORLD.ab_test("skyline", 2000).value == pytest.approx(0.0179, abs=6e-4)


def test_a_bandit_can_be_tested():
    bandit = ma.Bandit("uniform", arms=range(10), seed=0)
    assert WORLD.ab_test(bandit, 300).value == pytest.approx(WORLD.ab_test("uniform", 300).value, abs=2e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: RecoWorld(1), "products is 1"),
        (lambda: RecoWorld(10, 6), "flips is 6: it must be at most 5"),
        (lambda: RecoWorld(catalogue=2**32), "catalogue is"),
        (lambda: WORLD.events(0), "users is 0"),
        (lambda: WORLD.logged(5, "skyline"), "no logger 'skyline'"),
        (lambda: WORLD.logged(5, seed=-1), "seed is -1"),
        (lambda: [WORLD.logged(1, seed=seed) for seed in range(300)], "each left before"),
        (lambda: WORLD.click_rates([[1, 2]]), "give 5 numbers"),
        (lambda: WORLD.ab_test("skylin", 5), "Did you mean 'skyline'"),
        (lambda: WORLD.ab_test(len, 5), "give a Bandit"),
        (lambda: WORLD.ab_test("uniform", 1), "users is 1"),
        (lambda: WORLD.ab_test(Rule(lambda x: np.full(len(x), 10)), 5), "chose 10"),
        (lambda: WORLD.ab_test(Rule(lambda x: ["a"] * len(x)), 5), "chose 'a'"),
        (lambda: WORLD.ab_test(Rule(lambda x: x), 5), "give one for each"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ma.InputError, match=message):
        call()
