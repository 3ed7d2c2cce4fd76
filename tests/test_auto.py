"""What `auto` promises, on planted truths."""

import numpy as np
import polars as pl
import pytest
from bandits import ARMS, beliefs, fit_rows, reloaded, shares, teach, teach_rows
from numpy.testing import assert_allclose

import manyarm as ma
from manyarm.models.adaptive import filters, rebuild, recent, surface

DAY, YEAR = 86_400.0, 365 * 86_400.0


def auto(arms=ARMS):
    return ma.Bandit(arms=arms, seed=0)


def arrays(bandit):
    return bandit._memory.learned


def awake(bandit):
    return bool(arrays(bandit)["shared_surface_status"][surface.AWAKE])


def logged(rows, truth, noise=0.3, width=3, seed=0):
    """A uniform logger's rows, where `truth` gives every arm's mean for each."""
    rng = np.random.default_rng(seed)
    x, arms = rng.normal(size=(rows, width)), rng.integers(0, 3, rows)
    return x, np.array(ARMS)[arms], truth(x)[np.arange(rows), arms] + noise * rng.normal(size=rows)


def linear(x):
    return 0.5 * x[:, :3]


def curved(x):
    return np.c_[np.sign(x[:, 0] * x[:, 1]), -np.sign(x[:, 0] * x[:, 1]), np.cos(2 * x[:, 0])]


def error_of(bandit, truth, width=3):
    queries = np.random.default_rng(9).normal(size=(200, width))
    return np.sqrt(np.mean((beliefs(bandit, queries)[:, :, 0] - truth(queries)) ** 2))


def live(bandit, rates, rounds, times=None, context=None, seed=0):
    """Play clicks at these rates. Returns the share of the last quarter that went to the best arm."""
    luck, best = np.random.default_rng(seed).random(rounds), []
    for turn in range(rounds):
        decision = bandit.choose(context, time=None if times is None else float(times[turn]))
        bandit.learn(decision, float(luck[turn] < rates[decision.arm]))
        best.append(decision.arm == max(rates, key=rates.get))
    assert np.isfinite(list(bandit.scores(context).values())).all()
    return np.mean(best[-rounds // 4 :])


BEFORE, AFTER = {"a": 0.4, "b": 0.2, "c": 0.1}, {"a": 0.1, "b": 0.2, "c": 0.5}


def test_it_is_the_default_and_has_a_floor():
    bandit = fit_rows(ma.Bandit(), *logged(500, linear))
    assert bandit.policy == ma.policies.auto()
    assert min(bandit.probabilities([3.0, -3.0, -3.0]).values()) == pytest.approx(bandit.policy.floor / 3)
    assert bandit.policy.floor > 0


@pytest.mark.parametrize("truth", [linear, curved])
def test_units_of_features_and_rewards_change_nothing(truth):
    x, arms, rewards = logged(3000, truth)
    scale, shift = np.array([1e-6, 1.0, 1e9]), np.array([0.0, 1e5, -3e9])
    plain, other = (
        fit_rows(auto(), x, arms, rewards),
        fit_rows(auto(), x * scale + shift, arms, 1e6 * rewards - 5e7),
    )
    expected = beliefs(plain, x[:20]) * 1e6 - [5e7, 0]
    assert_allclose(beliefs(other, x[:20] * scale + shift), expected, atol=100)
    assert_allclose(shares(other, x[:20] * scale + shift), shares(plain, x[:20]), atol=1e-3)


def test_fitting_equals_learning_row_by_row_as_columns_come_go_and_change_their_scale():
    x, arms, rewards = logged(4000, curved)
    contexts = [
        {"u": u * (1 if row < 2500 else 50), "v": v, "city": f"c{row // 700}"}
        | ({"late": w} if row > 2200 and row % 3 else {})
        for row, (u, v, w) in enumerate(x)
    ]
    fitted, taught = fit_rows(auto(), contexts, arms, rewards), teach_rows(auto(), contexts, arms, rewards)
    assert_allclose(beliefs(fitted, contexts[-30:]), beliefs(taught, contexts[-30:]), atol=1e-6)
    assert (beliefs(reloaded(taught), contexts[-30:]) == beliefs(taught, contexts[-30:])).all()


def test_a_simulation_makes_the_choices_that_single_calls_make():
    world = ma.worlds.LinearWorld(4, 3)
    (block,), bandit, regret = world.blocks(400, 0), auto(range(4)), 0.0
    for x, means, rewards in zip(block.log.chunks[0].contexts, block.means, block.rewards, strict=True):
        decision = bandit.choose(x)
        bandit.learn(decision, rewards[decision.arm, 0])
        regret += means.max() - means[decision.arm]
    assert ma.simulate(auto(range(4)), world, 400).regret == pytest.approx(regret)


def test_the_surface_sleeps_while_rewards_are_linear_and_wakes_when_they_are_not():
    bandit = fit_rows(auto(), *logged(3000, linear))
    assert not awake(bandit)
    assert error_of(bandit, linear) < 0.03
    fit_rows(bandit, *logged(40_000, curved, seed=1))
    assert awake(bandit)
    assert (
        error_of(bandit, curved)
        < 0.5
        < error_of(fit_rows(ma.Bandit("linucb"), *logged(4000, curved)), curved)
    )


def test_length_scales_see_past_features_that_do_not_matter():
    assert error_of(fit_rows(auto(), *logged(8000, curved, width=12)), curved, 12) < 0.55


def test_it_learns_how_large_effects_are():
    def doubt_about_a_stranger(size):
        bandit = fit_rows(auto(), *logged(6000, lambda x: size * x, noise=1.0))
        return bandit.scores([1.0, 1.0, 1.0], ["new"])["new"].sd

    assert doubt_about_a_stranger(3.0) > 3.0 > 6 * doubt_about_a_stranger(0.01)


def test_it_claims_no_certainty_before_rewards_have_differed():
    assert auto().scores()["a"].sd > 1e30


@pytest.mark.parametrize(("batch", "timed"), [(100, False), (2000, False), (2000, True)])
def test_batches_of_rewards_with_their_clicks_first_are_not_taken_for_drift(batch, timed):
    bandit, rng, rates = auto(), np.random.default_rng(0), {"a": 0.03, "b": 0.04, "c": 0.08}
    for start in range(0, 20_000, batch):
        decisions = [bandit.choose(time=float(start + i) if timed else None) for i in range(batch)]
        clicks = [float(rng.random() < rates[decision.arm]) for decision in decisions]
        for i in np.argsort(np.negative(clicks), kind="stable"):
            bandit.learn(decisions[i], clicks[i])
    assert bandit.probabilities()["c"] > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_a_jump_in_the_level_of_all_rewards_is_got_over(seed):
    bandit, rng, regrets = auto(range(3)), np.random.default_rng(seed), []
    for turn in range(9000):
        x = rng.normal(size=3)
        decision = bandit.choose(x)
        bandit.learn(decision, x[decision.arm] + 100 * (turn > 2500) + 0.3 * rng.normal())
        regrets.append(x.max() - x[decision.arm])
        if 2500 < turn < 2600:
            assert abs(beliefs(bandit, [x])[..., 0]).max() < 1000
    # Choosing at random loses 0.85.
    assert np.mean(regrets[-1500:]) < 0.05


@pytest.mark.parametrize(("arm", "wild"), [("a", -1e6), ("c", 1e6)])
def test_a_few_wild_rewards_do_not_vouch_for_each_other(arm, wild):
    bandit = auto()
    for seed, rounds in enumerate((100, 100, 2500, 1500)):
        live(bandit, BEFORE, rounds, seed=seed)
        teach(bandit, None, arm, wild)
    assert live(bandit, BEFORE, 3000, seed=9) > 0.8


def test_a_steady_arm_does_not_hide_a_better_one_that_varies():
    found = 0
    for seed in range(10):
        bandit, rng = ma.Bandit(arms=["safe", "risky"], seed=seed), np.random.default_rng(seed)
        teach_rows(bandit, [None] * 4, ["risky"] * 4, [4.0, 0.0, 0.0, 0.0])
        for _ in range(3000):
            decision = bandit.choose()
            bandit.learn(decision, 1.0 if decision.arm == "safe" else 4.0 * (rng.random() < 0.5))
        found += bandit.probabilities()["risky"] > 0.9
    assert found >= 9


def test_a_sentinel_in_many_rows_leaves_the_other_values_their_scale():
    x, arms, rewards = logged(6000, linear)
    x[np.random.default_rng(1).random(x.shape) < 0.1] = -999_999
    assert error_of(fit_rows(auto(), x, arms, rewards), linear) < 0.15


def test_rare_clicks_outlast_the_rows_that_are_kept():
    rewards = np.zeros(60_000)
    rewards[[300, 600, 900]] = 1
    scores = fit_rows(auto(), None, ARMS * 20_000, rewards).scores()
    assert scores["a"].mean > scores["b"].mean


def test_a_new_item_starts_warm_even_after_the_items_that_taught_it_have_gone():
    rng = np.random.default_rng(0)
    items = {f"i{i}": {"price": 100 + 20 * rng.normal()} for i in range(30)}
    ids, ages = rng.choice(list(items), 1500), rng.normal(40, 10, 1500)
    rewards = [(items[i]["price"] - 100) / 20 * (age - 40) / 10 for i, age in zip(ids, ages, strict=True)]
    bandit = fit_rows(auto(items), [{"age": age} for age in ages], ids, rewards + 0.3 * rng.normal(size=1500))
    bandit.remove_arms(list(items)[1:])
    for _ in range(400):
        teach(bandit, {"age": 40.0}, "i0", 0.3 * rng.normal())
    scores = bandit.scores({"age": 50.0}, {"dear": {"price": 120.0}, "cheap": {"price": 80.0}})
    assert [score.mean for score in scores.values()] == pytest.approx([1, -1], abs=0.2)


def test_an_arm_in_a_removed_arms_place_knows_nothing_of_it():
    x, arms, rewards = logged(600, lambda x: curved(x) + np.array([5, 0, 0]))
    bandit = fit_rows(auto(), x, arms, rewards)
    bandit.remove_arms(["a"])
    bandit.add_arms(["d"])
    fit_rows(bandit, x, np.where(arms == "a", "d", arms), np.where(arms == "a", -5.0, rewards))
    assert_allclose(beliefs(bandit, x[:20], ["d"])[:, 0, 0], -5, atol=0.5)


def test_an_idle_arm_grows_uncertain_up_to_the_prior_and_no_further():
    rng = np.random.default_rng(0)
    arms, levels = rng.integers(0, 3, 9000), np.cumsum(rng.normal(0, 0.02, (9000, 3)), axis=0)
    rewards = levels[np.arange(9000), arms] + rng.normal(0, 0.3, 9000)
    bandit = auto().fit(
        ma.Log.from_arrays(None, np.array(ARMS)[arms], rewards, 1 / 3, times=np.arange(9000.0))
    )
    sds = [bandit.scores(time=9000 + gap)["a"].sd for gap in (0, 300, 3000, YEAR, 100 * YEAR)]
    assert 2 * sds[0] < sds[2]
    assert sds == sorted(sds)
    assert sds[-1] == pytest.approx(bandit.scores(arms=["new"])["new"].sd, rel=0.05)


@pytest.mark.parametrize("kind", ["wandering", "jumping"])
def test_it_beats_linucb_under_drift(kind):
    world = ma.worlds.DriftWorld(kind, arms=6, click_rate=0.2)
    ours, rival = (ma.simulate(name, world, 30_000, seed=11).regret for name in ("auto", "linucb:alpha=0.5"))
    assert ours < 0.75 * rival


def test_it_stops_exploring_where_the_leader_is_at_the_ceiling_but_tries_a_new_arm():
    bandit = auto()
    live(bandit, {"a": 1.0, "b": 0.3, "c": 0.3}, 2000)
    assert bandit.probabilities()["a"] > 0.999
    assert bandit.probabilities(arms=[*ARMS, "new"])["new"] > 0.05


def test_the_first_arm_to_lead_does_not_pass_for_all_arms():
    for seed in range(12):
        run = ma.simulate("auto", ma.worlds.LinearWorld(10, 6), 2000, seed=seed)
        assert run.regret < 0.12 * run.uniform_regret


def test_a_long_run_of_equal_rewards_after_varied_ones_stays_finite():
    bandit = fit_rows(auto(), *logged(300, curved))
    x, arms, _ = logged(30_000, curved)
    assert np.isfinite(beliefs(fit_rows(bandit, x, arms, np.zeros(30_000)), x[:5])).all()


def test_intervals_cover_a_planted_truth():
    held = []
    for seed in range(10):
        weights = np.random.default_rng(seed).normal(0, 0.2, (3, 3))
        x, arms, rewards = logged(1000, lambda x, weights=weights: x @ weights, seed=seed)
        means, sds = beliefs(fit_rows(auto(), x, arms, rewards), x[:50]).transpose(2, 0, 1)
        held.append(abs(means - x[:50] @ weights) < 1.96 * sds)
    assert 0.9 < np.mean(held) < 0.995


@pytest.mark.parametrize(
    "times",
    [
        np.arange(4000.0) - np.random.default_rng(0).exponential(500, 4000),
        np.arange(4000.0)[::-1],
        np.arange(4000.0) + YEAR * (np.arange(4000) > 1500),
        np.arange(4000.0) + 1e12 * (np.arange(4000) == 100),
        np.arange(4000) // 500 * DAY,
    ],
    ids=["late", "backwards", "a gap of a year", "one wrong stamp", "daily stamps"],
)
def test_odd_times_lock_no_arm_in(times):
    bandit = auto()
    assert live(bandit, BEFORE, 2000, times[:2000], {"always": 3.0}) > 0.8
    assert live(bandit, AFTER, 2000, times[2000:], {"always": 3.0}) > 0.8


@pytest.mark.parametrize("before", [0, 1, 40, 3000])
@pytest.mark.parametrize(("arm", "wild"), [("c", 1e6), ("a", -1e6), ("b", 1e30)])
def test_a_wild_reward_neither_locks_an_arm_in_nor_kills_one(before, arm, wild):
    bandit = auto()
    if before:
        live(bandit, BEFORE, before)
    teach(bandit, None, arm, wild)
    assert live(bandit, BEFORE, 2000, seed=1) > 0.8
    assert bandit.scores()["a"].mean == pytest.approx(0.4, abs=0.05)


def test_a_wild_reward_after_a_long_silence_is_outgrown():
    bandit = fit_rows(auto(), None, ARMS * 2000, np.zeros(6000))
    assert bandit.probabilities() == pytest.approx(dict.fromkeys(ARMS, 1 / 3))
    teach(bandit, None, "c", 1e6)
    assert live(bandit, BEFORE, 4000) > 0.8


def test_rare_large_rewards_that_are_real_count_in_full():
    rng = np.random.default_rng(0)
    arms, luck = rng.choice(["clicks", "sales"], 30_000), rng.random(30_000)
    rewards = np.where(arms == "clicks", luck < 0.3, 200.0 * (luck < 0.005))
    scores = fit_rows(ma.Bandit(), None, arms, rewards).scores()
    assert scores["sales"].mean == pytest.approx(rewards[arms == "sales"].mean(), rel=0.2)


@pytest.mark.parametrize("row", [0, 1, 3000])
def test_a_wild_feature_does_not_flatten_its_column(row):
    x, arms, rewards = logged(4000, linear)
    x[row, 0] = 1e15
    assert error_of(fit_rows(auto(), x, arms, rewards), linear) < 0.04


def test_a_log_sorted_by_a_feature_is_learned_over_all_its_range():
    x, arms, rewards = logged(60_000, linear)
    order = np.argsort(x[:, 0])
    assert error_of(fit_rows(auto(), x[order], arms[order], rewards[order]), linear) < 0.08


def test_features_past_the_dense_ones_are_learned_in_bounded_memory():
    def truth(x):
        return x[:, -3:]

    bandit = fit_rows(auto(), *logged(9000, truth, width=300))
    assert error_of(bandit, truth, 300) < 0.25
    assert arrays(bandit)["explained"].shape[2] == filters.DENSE * (filters.DENSE + 1) // 2


def test_memory_stops_growing():
    rng = np.random.default_rng(0)
    x, arms = rng.normal(size=(40_000, 2)), rng.integers(0, 100, 40_000)
    log = ma.Log.from_arrays(x, arms, np.sign(x[:, 0] * x[:, 1]), 0.01)
    bandit = ma.Bandit().fit(log)
    shapes = {name: array.shape for name, array in arrays(bandit).items()}
    assert shapes["shared_landmarks"][0] == rebuild.SLOTS
    assert shapes["shared_recent_facts"][0] == recent.MOST_ROWS
    assert {name: array.shape for name, array in arrays(bandit.fit(log)).items()} == shapes


def test_weights_and_their_history_are_in_the_users_units():
    rng = np.random.default_rng(0)
    age, arms, known = rng.normal(40, 10, 8000), rng.choice(ARMS, 8000), rng.random(8000) < 0.9
    slope = np.where(arms == "a", np.where(np.arange(8000) < 4000, 0.1, -0.1), 0.0)
    frame = pl.DataFrame({"age": np.where(known, age, np.nan)}).fill_nan(None)
    bandit = fit_rows(auto(), frame, arms, 5 + slope * (age - 40) * known + rng.normal(0, 0.3, 8000))
    weights = {name: score.mean for name, score in bandit.weights()["a"].items()}
    assert weights == pytest.approx({"(intercept)": 9, "age": -0.1, "age (missing)": -4}, rel=0.05)
    history = bandit.weight_history(arms=["a"]).frame.filter(feature="age")
    assert_allclose(history.filter(pl.col("round").is_between(500, 4000))["mean"], 0.1, atol=0.02)
    assert_allclose(history.filter(pl.col("round") > 4500)["mean"], -0.1, atol=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_clicks_at_once_and_misses_after_a_wait_are_not_taken_for_drift(seed):
    rng, rates = np.random.default_rng(seed), [0.4, 0.3, 0.2, 0.15, 0.1, 0.1, 0.05, 0.05]
    bandit, decisions, clicks = ma.Bandit("auto", range(8), seed=seed), [], []
    for turn in range(3000):
        decisions.append(bandit.choose())
        clicks.append(rng.random() < rates[decisions[-1].arm])
        if clicks[-1]:
            bandit.learn(decisions[-1], 1.0)
        if turn >= 50 and not clicks[turn - 50]:
            bandit.learn(decisions[turn - 50], 0.0)
    assert np.mean([rates[decision.arm] for decision in decisions[1500:]]) > 0.37


def test_replay_that_matches_no_row_learns_nothing():
    log = ma.Log.from_arrays(np.ones((3, 1)), [0, 1, 2], [0, 1, 0], 1e-3, pools=[range(1000)] * 3)
    assert ma.replay(ma.Bandit("auto", seed=0), log).matched == 0
