"""The methods that go beyond IPS and DR, and intervals on logs that are not independent draws."""

import tracemalloc

import numpy as np
import planted
import pytest

import manyarm as ma
from manyarm.estimators.forest import Forest
from manyarm.estimators.methods import METHODS, Estimator, Terms
from manyarm.estimators.sums import Sums, at_any_time, critical
from manyarm.estimators.values import RewardScale
from manyarm.evaluation.folds import Folds
from manyarm.evaluation.reward_model import cross_fitted
from manyarm.numerics import threads

CLICKS = RewardScale(0.0, 1.0, True)


def estimated(method, terms, sequences=0):
    estimator = Estimator(method, len(terms.weights), CLICKS)
    return estimator.estimate(estimator.evidence(terms), sequences)


def heavy_rows(seed, rows=2000, rate=0.05, model=0.05):
    """Half of the target's traffic is logged once in 100 rows."""
    rng = np.random.default_rng(seed)
    chance = np.where(rng.random(rows) < 0.5, 0.01, 0.5)
    weights, predicted = (rng.random(rows) < chance) / chance, np.full(rows, model)
    return Terms(weights, (rng.random(rows) < rate).astype(float), (predicted, predicted))


def test_the_baseline_and_smoothing_follow_their_formulas():
    terms = heavy_rows(0, rate=0.4)
    w, r = terms[:2]
    baseline = np.cov(w * r, w)[0, 1] / w.var(ddof=1)
    assert estimated("beta-ips", terms).value == pytest.approx(baseline + (w * (r - baseline)).mean())
    bend = len(w) ** -0.5
    assert estimated("ls", terms).value == pytest.approx(np.log1p(bend * w * r).mean() / bend)


@pytest.mark.parametrize("method", ["shrunk-dr", "switch-dr"])
def test_shrinking_picks_the_threshold_of_least_estimated_error(method):
    w, r, (q, _), *_ = terms = heavy_rows(1)
    limits = 2.0 ** np.arange(1, 14)[:, None]
    kept = w * (w <= limits) if method == "switch-dr" else limits**2 * w / (w**2 + limits**2)
    tried = q + np.vstack([kept, w]) * (r - q)
    errors = (tried.mean(axis=1) - tried[-1].mean()) ** 2 + tried.var(axis=1) / len(w)
    assert errors.argmin() < 13
    assert estimated(method, terms).value == pytest.approx(tried[errors.argmin()].mean())


@pytest.mark.parametrize(("rate", "model", "most"), [(0.05, 0.05, 0.8), (0.6, 0.1, 0.6)])
def test_the_default_beats_ips_and_dr_on_heavy_weights_and_still_covers(rate, model, most):
    runs = [heavy_rows(seed, rate=rate, model=model) for seed in range(300)]
    results = {method: [estimated(method, terms) for terms in runs] for method in ("tempered", "ips", "dr")}
    errors = {method: np.mean([(it.value - rate) ** 2 for it in own]) for method, own in results.items()}
    assert errors["tempered"] < most * min(errors["ips"], errors["dr"])
    assert np.mean([it.low <= rate <= it.high for it in results["tempered"]]) >= 0.93


def test_a_model_of_pure_noise_is_left_out_of_the_default():
    rng, log = np.random.default_rng(0), planted.log(5000)
    noise, target = rng.normal(size=(5000, 3)), planted.shares(planted.BEST, log)
    results = {method: ma.estimate(target, log, method, predictions=noise) for method in METHODS}
    widths = {method: it.high - it.low for method, it in results.items()}
    assert widths["tempered"] < 1.01 * widths["snips"] < 0.6 * widths["dr"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rewards", [[0.0] * 4, [1.0] * 4, [-3.0, 2.0, 7.0, 1e9]])
@pytest.mark.parametrize("target", [[0.5, 0.5], [0.0, 1.0]])
def test_odd_logs_give_an_interval_and_no_warning(method, rewards, target):
    log = ma.Log.from_arrays(np.ones((4, 1)), [0] * 4, rewards, 0.5, pools=[[0, 1]] * 4)
    result = ma.estimate([target] * 4, log, method)
    assert result.low < result.high
    assert (method, target[0]) == ("snips", 0) or result.low <= result.value <= result.high


def test_the_reward_model_can_bend():
    rng = np.random.default_rng(0)
    x, arms = rng.normal(size=(4000, 2)), rng.integers(2, size=4000)
    means = np.eye(2)[(x[:, 0] * x[:, 1] > 0).astype(int)]
    log = ma.Log.from_arrays(x, arms, means[range(4000), arms], 0.5)
    assert ((cross_fitted(log)(log.chunks[0], 0) - means) ** 2).mean() < 0.08


def test_the_reward_model_finds_a_narrow_rule_among_useless_features():
    rng = np.random.default_rng(0)
    x, arms = rng.lognormal(size=(4000, 6)), rng.integers(2, size=4000)
    means = np.eye(2)[((x[:, 3] > 0.8) & (x[:, 3] < 1.2)).astype(int)]
    log = ma.Log.from_arrays(x, arms, means[range(4000), arms], 0.5)
    assert ((cross_fitted(log)(log.chunks[0], 0) - means) ** 2).mean() < 0.1 * means[:, 0].var()


def test_trees_do_not_learn_a_row_by_heart_or_pass_noise_on():
    rng = np.random.default_rng(0)
    x, arms, clicks = rng.normal(size=(4000, 3)), rng.integers(2, size=4000), rng.random(4000) < 0.3
    log = ma.Log.from_arrays(x, arms, clicks, 0.5)
    assert np.abs(cross_fitted(log)(log.chunks[0], 0) - 0.3).mean() < 0.02


def test_a_forest_averages_rows_that_it_cannot_tell_apart():
    x, rewards = np.array([[0.0], [0.0], [1.0], [np.nextafter(1, 2)]]), np.array([1.0, 3.0, 5.0, 7.0])
    means = Forest(x, np.zeros(4, int), rewards, 2).means(x)
    np.testing.assert_allclose(means, [[2, 0], [2, 0], [5, 0], [7, 0]])


@pytest.mark.parametrize("items", [None, {0: {"price": 1}, 1: {"price": 2}}])
def test_later_rows_teach_the_model_only_if_the_logger_stood_still(items):
    rng = np.random.default_rng(0)
    times, x, draws = rng.permutation(4000), rng.normal(size=(4000, 1)), rng.random(4000)

    def early_gap(first_arm):
        arms = (draws > first_arm).astype(int)
        rewards = np.where(times < 2400, arms, 1 - arms)
        chances = np.where(arms, 1 - first_arm, first_arm)
        log = ma.Log.from_arrays(x, arms, rewards, chances, times=times, items=items)
        means = cross_fitted(log)(log.chunks[0], 0)[(times > 1500) & (times < 2300)]
        return (means[:, 1] - means[:, 0]).mean()

    assert early_gap(0.5 + 0.4 * times / 4000) > 0.6
    assert early_gap(np.full(4000, 0.7)) < 0.3


def test_a_logger_that_only_changes_its_favourite_counts_as_learning():
    rng, favourite = np.random.default_rng(0), np.arange(3000) // 1500
    arms = np.where(rng.random(3000) < 0.8, favourite, 1 - favourite)
    log = ma.Log.from_arrays(None, arms, np.zeros(3000), np.where(arms == favourite, 0.8, 0.2))
    assert not Folds.fair(log, 4).teachers[0].any()


def test_repeated_users_widen_the_interval_as_far_as_they_must():
    covered, widths, values = {True: [], False: []}, [], []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        users, arms = rng.integers(60, size=3000), rng.integers(2, size=3000)
        rewards = rng.random(3000) < rng.beta(1, 3, (60, 2))[users, arms]
        for named in (False, True):
            log = ma.Log.from_arrays(None, arms, rewards, 0.5, users=users if named else None)
            result = ma.estimate(np.tile([1.0, 0], (3000, 1)), log, "snips")
            covered[named].append(result.low <= 0.25 <= result.high)
        widths.append(result.high - result.low)
        values.append(result.value)
    assert np.mean(covered[False]) < 0.7 < 0.92 <= np.mean(covered[True])
    assert np.mean(widths) < 1.2 * 3.92 * np.std(values)


def test_sums_by_user_merge_and_one_user_proves_nothing():
    rng = np.random.default_rng(0)
    users = np.sort(rng.integers(30, size=500))
    column, one = 1e6 + rng.normal(size=30)[users] + rng.normal(size=500), np.ones(1)
    merged = Sums.of(column[:140], users=users[:140]) + Sums.of(column[140:], users=users[140:])
    totals = np.bincount(users, column - column.mean())
    expected = np.sqrt((totals**2 / (1 - np.bincount(users) / 500)).sum()) / 500
    assert merged.error(one) == pytest.approx(expected, rel=0.002)
    assert Sums.of(column, users=0 * users).margin(one) == np.inf


def test_a_confidence_sequence_holds_for_those_who_keep_looking():
    misses, looks = np.zeros(2), np.geomspace(200, 20_000, 25).astype(int)
    for seed in range(100):
        rng = np.random.default_rng(seed)
        terms = 4.0 * (rng.random(20_000) < 0.25), (rng.random(20_000) < 0.3).astype(float)
        seen = [Terms(*(column[:rows] for column in terms)) for rows in looks]
        misses += [
            any(not it.low <= 0.3 <= it.high for it in (estimated("snips", own, sequences) for own in seen))
            for sequences in (0, 1)
        ]
    assert misses[1] <= 5 < 20 < misses[0]
    assert critical(at_any_time(16_000)) == pytest.approx(3.04, abs=0.01)
    log = planted.log(4000)
    once, always = (ma.estimate("uniform", log, anytime=anytime) for anytime in (False, True))
    assert always.low < once.low < once.value == always.value < once.high < always.high
    assert always.anytime and not once.anytime


@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_the_callers_arrays_are_never_copied_whole(kind):
    rows, arms = 200_000, 80
    log = ma.Log.from_arrays(None, np.arange(rows) % arms, np.arange(rows) % 3 == 0, 1 / arms)
    table = np.full((rows, arms), 1 / arms, kind)
    ma.estimate(table[:100], log[:100], predictions=table[:100])
    tracemalloc.start()
    result, peak = ma.estimate(table, log, predictions=table), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.value == pytest.approx(1 / 3, abs=1e-5)
    assert peak < 0.4 * rows * arms * 8


@pytest.mark.parametrize("field", ["target", "predictions"])
def test_a_bad_number_deep_in_an_array_is_named(field):
    log = ma.Log.from_arrays(None, np.arange(70_000) % 2, np.zeros(70_000), 0.5)
    arrays = {name: np.full((70_000, 2), 0.5) for name in ("target", "predictions")}
    arrays[field][69_000, 1] = np.inf
    with pytest.raises(ma.InputError, match=rf"{field}\[69000, 1\] is inf"):
        ma.estimate(log=log, **arrays)


@pytest.mark.parametrize("method", ["tempered", "snips"])
def test_threads_give_what_one_pass_does(method, monkeypatch):
    rng = np.random.default_rng(0)
    log = ma.Log.from_arrays(None, np.arange(900) % 3, rng.random(900), 1 / 3, users=np.arange(900) // 7)
    target, predictions = rng.dirichlet(np.ones(3), 900), rng.random((900, 3))
    whole = ma.estimate(target, log, method, predictions=predictions)
    monkeypatch.setattr(threads, "_WORK_PER_THREAD", 100)
    shared = ma.estimate(target, log, method, predictions=predictions)
    assert (shared.value, shared.low, shared.ess) == pytest.approx((whole.value, whole.low, whole.ess))
