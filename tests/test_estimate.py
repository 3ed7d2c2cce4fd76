import numpy as np
import planted
import pytest

import manyarm as ma
from manyarm.estimators.methods import METHODS
from manyarm.estimators.sums import Sums
from manyarm.evaluation import weighing
from manyarm.evaluation.reward_model import cross_fitted


def test_each_method_follows_its_formula():
    rng = np.random.default_rng(0)
    target, predictions = rng.dirichlet(np.ones(4), 500), rng.random((500, 4))
    arms, rewards, propensities = rng.integers(4, size=500), rng.normal(size=500), rng.uniform(0.1, 1, 500)
    log = ma.Log.from_arrays(None, arms, rewards, propensities)
    weights, direct = target[range(500), arms] / propensities, (target * predictions).sum(axis=1)
    expected = {
        "ips": (weights * rewards).mean(),
        "snips": (weights * rewards).sum() / weights.sum(),
        "dm": direct.mean(),
        "dr": (direct + weights * (rewards - predictions[range(500), arms])).mean(),
    }
    for method, value in expected.items():
        result = ma.estimate(target, log, method, predictions=predictions)
        assert result.value == pytest.approx(value, abs=1e-12)
        assert result.low < value < result.high
        assert result.ess == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
        assert result.top_weight == weights.max()


def test_one_rows_term_is_its_reward_times_its_weight():
    log = ma.Log.from_arrays(None, [0], [1.0], [0.5], pools=[[0, 1]])
    assert ma.estimate([[0.975, 0.025]], log, "ips").value == pytest.approx(1.95)


@pytest.mark.parametrize("method", ["ips", "snips"])
def test_the_logger_as_target_gets_the_logs_mean(method):
    log = planted.log(2000, planted.SKEWED)
    result = ma.estimate(planted.shares(planted.SKEWED, log), log, method)
    assert result.value == pytest.approx(log.rewards.mean())
    assert result.ess == pytest.approx(2000)


@pytest.fixture(scope="module")
def skewed_logs():
    """Each with the reward model's predictions, which all methods would otherwise fit again."""
    logs = [planted.log(1500, planted.SKEWED, seed=seed) for seed in range(100)]
    return [(log, planted.shares(planted.BEST, log), cross_fitted(log)(log.chunks[0], 0)) for log in logs]


@pytest.mark.parametrize("method", METHODS)
def test_intervals_cover_the_truth_and_are_no_wider_than_they_need_be(method, skewed_logs):
    results = [ma.estimate(target, log, method, predictions=own) for log, target, own in skewed_logs]
    assert ma.estimate(*skewed_logs[0][1::-1], method).value == pytest.approx(results[0].value)
    assert sum(it.low <= 0.3 <= it.high for it in results) >= 90
    if method != "dm":
        needed = 2 * 1.96 * np.std([it.value for it in results])
        assert np.mean([it.high - it.low for it in results]) < 1.3 * needed


def test_policies_that_make_the_same_choices_get_the_same_estimate():
    log = planted.log(3000, planted.SKEWED)
    bandit = ma.Bandit("linucb:alpha=0").fit(planted.log(20_000, seed=1))
    targets = [bandit, planted.ByDevice, planted.shares(planted.BEST, log)]
    assert len({ma.estimate(target, log) for target in targets}) == 1


def test_the_cross_fitted_model_never_sees_the_row_it_predicts():
    # With 60 features and 300 rows of noise, a model that saw its own rows would explain some of them.
    rng = np.random.default_rng(0)
    contexts, rewards = rng.normal(size=(300, 60)), rng.normal(size=300)
    log = ma.Log.from_arrays(contexts, np.arange(300) // 2 % 2, rewards, 0.5)
    in_hindsight = np.eye(2)[np.where(rewards > 0, log.arms, 1 - log.arms)]
    assert abs(ma.estimate(in_hindsight, log, "dm").value) < 0.15


def test_batches_merge_to_the_same_result(monkeypatch):
    log = planted.log(1001, planted.SKEWED)
    target = planted.shares(planted.BEST, log)
    whole = [ma.estimate(target, log, method) for method in METHODS]
    monkeypatch.setattr(weighing, "_BATCH_CELLS", 3 * 77)
    for one in whole:
        merged = ma.estimate(target, log, one.method)
        assert (merged.value, merged.low, merged.ess) == pytest.approx((one.value, one.low, one.ess))


def test_sums_keep_their_precision_far_from_zero():
    values = 1e9 + np.random.default_rng(0).normal(size=1000)
    merged = Sums.of(values[:300]) + Sums.of(values[300:])
    assert merged.error(np.ones(1)) == pytest.approx(values.std(ddof=1) / 1000**0.5, rel=1e-5)


def test_no_clicks_is_not_certainty():
    log = ma.Log.from_arrays(None, [0, 1] * 100, np.zeros(200), 0.5)
    result = ma.estimate("uniform", log, "ips")
    assert (result.value, result.low) == (0, 0)
    assert 0.01 < result.high < 0.03


def test_arms_are_in_numeric_order_and_follow_each_rows_pool():
    log = ma.Log.from_arrays(None, [10, 2], [1.0, 3.0], 0.5, pools=[[10, 9], [10, 2]])
    assert ma.estimate([[0, 0.5, 0.5], [1, 0, 0]], log, "ips").value == pytest.approx((1 + 6) / 2)
    with pytest.raises(ma.InputError, match=r"target\[0\]"):
        ma.estimate([[1, 0, 0], [1, 0, 0]], log, "ips")


@pytest.mark.parametrize(
    ("target", "method", "message"),
    [
        (np.full((50, 3), 1 / 3), "snps", "Did you mean 'snips'"),
        (np.full((50, 2), 1 / 2), "ips", "3 arms"),
        (np.full((50, 3), 1 / 2), "ips", "sum to 1"),
        (np.full((50, 3), np.nan), "ips", "nan"),
        (np.tile([2.0, -1, 0], (50, 1)), "ips", "probabilities"),
    ],
)
def test_bad_input_is_named(target, method, message):
    with pytest.raises(ma.InputError, match=message):
        ma.estimate(target, planted.log(50), method)


def test_open_bandit_has_the_known_weights(data):
    log = ma.read_log(data / "obd/bts/men/men.csv.gz")
    result = ma.estimate(np.full((len(log), 34, 3), 1 / 34), log, "ips")
    assert result.value == pytest.approx(0.0030, abs=5e-5)
    assert (round(result.ess), round(result.top_weight), round(result.mean_weight, 2)) == (656, 178, 0.94)
    assert result.low < 0.0046 < result.high


@pytest.mark.parametrize("judge", [ma.estimate, ma.replay])
def test_a_bandit_is_judged_on_its_own_arms(judge):
    log = planted.log(20_000, planted.SKEWED)
    for arms, truth in ((["c"], 0.15), (["b", "c"], 0.175)):
        result = judge(ma.Bandit("uniform", arms, seed=0), log)
        assert result.value == pytest.approx(truth, abs=0.012)
    with pytest.raises(ma.InputError, match="none of the log's arms"):
        judge(ma.Bandit("uniform", ["A"]), log)
