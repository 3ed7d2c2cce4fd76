import numpy as np
import planted
import polars as pl
import pytest

import manyarm as ma
from manyarm.evaluation.candidates import labelled


def named(result):
    return {one.policy: one for one in result.policies}


def test_auto_is_judged_with_a_floor_that_leaves_the_next_comparison_something():
    floors = {name: policy.floor for name, policy in labelled(["auto", "auto:floor=0.001"]).items()}
    assert (floors["auto"], floors["auto:floor=0.001"]) == (0.02, 0.001)


def test_a_better_policy_is_shipped_at_its_true_value():
    log = planted.log(30_000, planted.SKEWED)
    result = ma.compare(log)
    assert list(named(result)) == ["uniform", "best-fixed", "linucb", "auto", "log-dual-bandit"]
    assert (result.rows, result.arms, result.logged_value) == (30_000, 3, pytest.approx(log.rewards.mean()))
    assert result.verdict.decision == "ship"
    assert result.verdict.beats_best_fixed
    winner, truth = named(result)[result.verdict.policy], planted.value_of(0.98 * planted.BEST + 0.02 / 3)
    assert winner.low < truth < winner.high
    assert winner.lift_low < truth - planted.value_of(planted.SKEWED) < winner.lift_high
    assert winner.lift == pytest.approx(winner.value - result.judged_logged_value)
    assert winner.joint_lift.low < winner.lift_low


def test_a_logger_that_cannot_be_beaten_is_kept():
    log = planted.log(30_000, 0.7 * planted.BEST + 0.1)
    assert ma.compare(log, ["epsilon-greedy"]).verdict.decision == "keep"


def test_noise_is_seldom_shipped():
    logs = (planted.log(1500, planted.SKEWED, np.full((2, 3), 0.1), seed) for seed in range(30))
    assert sum(ma.compare(log, ["linucb:alpha=0.1,ridge=1"]).verdict.decision == "ship" for log in logs) <= 2


class Remembers:
    """Shows each user the arm that they have been seen to click."""

    def __init__(self):
        self.liked = {}

    def probabilities(self, context, arms):
        return {self.liked.get(context["row"], arms[0]): 1.0}

    def learn(self, context, arm, reward):
        if reward:
            self.liked[context["row"]] = arm


def test_no_row_is_judged_by_a_policy_that_has_seen_it():
    table = planted.table(3000, rates=np.full((2, 3), 0.3)).with_row_index("row")
    result = named(ma.compare(ma.read_log(table), [Remembers]))["Remembers"]
    assert result.low < 0.3 < result.high


def test_later_rows_change_neither_tuning_nor_order():
    table = planted.table(6000).with_row_index("time")
    flipped = table.with_columns(
        click=pl.when(pl.col("time") < 1800).then("click").otherwise(1 - pl.col("click"))
    )
    results = [ma.compare(ma.read_log(it), "linucb") for it in (table, flipped, table.reverse())]
    assert len({named(result)["linucb"].spec for result in results}) == 1
    assert results[0].to_dict() == results[2].to_dict()


def test_what_is_saved_is_what_was_judged():
    log = planted.log(6000)
    result = ma.compare(log, ["linucb:alpha=0.3", "linucb:floor=0.3"])
    for one in result.policies:
        bandit, context = result.fitted(one.policy), {"device": "desk", "age": 30}
        assert bandit.policy == one.judged
        assert bandit.updates == len(log)
        assert bandit.probabilities(context) == ma.Bandit(one.spec).fit(log).probabilities(context)
        assert min(bandit.probabilities(context).values()) >= 0.02 / 3 - 1e-12
    assert named(result)["linucb:alpha=0.3"].judged.rule.alpha == 0.3
    assert named(result)["linucb:floor=0.3"].judged.floor == 0.3


def test_one_tiny_propensity_is_named_and_decides_nothing():
    table = planted.table(100_000)
    row = table.with_row_index().filter(click=1, arm="c")["index"][-5]
    clean = ma.compare(ma.read_log(table), "linucb")
    table[row, "propensity"] = 1e-9
    marred = ma.compare(ma.read_log(table), "linucb")
    assert any("1e-09" in note and f"{row + 1:,}" in note for note in marred.notes)
    assert (marred.verdict.decision, marred.verdict.policy) == ("ship", "linucb")
    for name, one in named(clean).items():
        assert named(marred)[name].value == pytest.approx(one.value, abs=0.006)
    context = {"device": "desk", "age": 30}
    assert marred.fitted("best-fixed").probabilities(context)["c"] < 0.01


def test_a_few_heavy_rows_are_inconclusive():
    rare = np.tile([0.9998, 1e-4, 1e-4], (2, 1))
    table = planted.table(2000, rare)
    table[1900, "arm"], table[1900, "propensity"], table[1900, "click"] = "b", 1e-4, 1
    result = ma.compare(ma.read_log(table))
    assert result.verdict.decision == "inconclusive"
    assert "covers only" in named(result)["uniform"].doubt


def test_a_logger_that_never_explores_supports_no_verdict():
    result = ma.compare(planted.log(10_000, planted.BEST[::-1]))
    assert result.verdict.decision == "inconclusive"


def test_propensities_that_are_too_small_are_doubted():
    table = planted.table(10_000).with_columns(propensity=0.1)
    result = ma.compare(ma.read_log(table), "linucb")
    assert result.verdict.decision == "inconclusive"
    assert "fails its check of propensities" in result.verdict.reason
    assert "propensities look wrong" in result.leader.doubt


@pytest.mark.parametrize("column", ["arm", "click"])
@pytest.mark.parametrize("days", [0, 1, 2])
def test_a_file_sorted_by_its_outcome_gives_the_same_answer(column, days):
    table = planted.table(30_000)
    if days:
        table = table.with_columns(time=pl.int_range(pl.len()) % days)
    result = ma.compare(ma.read_log(table.sort(column)), "linucb")
    assert result.verdict.policy == "linucb"
    assert named(result)["linucb"].value == pytest.approx(0.297, abs=0.02)


def test_bad_input_is_named():
    with pytest.raises(ma.InputError, match="at least 10"):
        ma.compare(planted.log(5))
    with pytest.raises(ma.InputError, match="Did you mean 'linucb'"):
        ma.compare(planted.log(50), ["linucp"])
    with pytest.raises(ma.InputError, match="There is no file"):
        ma.compare("log.csv")


def test_hillstrom_is_shipped_with_no_claim_over_the_best_fixed_arm(data):
    options = {"arm": "segment", "reward": "visit", "propensity": "uniform", "ignore": "conversion,spend"}
    result = ma.compare(ma.read_log(data / "hillstrom/hillstrom.csv.gz", **options))
    assert result.logged_value == pytest.approx(0.147, abs=5e-4)
    assert result.verdict.decision == "ship"
    assert result.leader.value == pytest.approx(0.18, abs=0.01)
    assert not result.verdict.beats_best_fixed


def test_69_clicks_cannot_tell(data):
    folder = data / "obd/bts/men"
    result = ma.compare(ma.read_log(folder / "men.csv.gz", items=folder / "item_context.csv"))
    assert result.verdict.decision == "inconclusive"
    assert "hybrid-linucb" in named(result)


def with_fallback(rows, seed):
    """No arm is better than another. Strangers always get the first, and rarely click."""
    rng = np.random.default_rng(seed)
    stranger = rng.random(rows) < 0.08
    arms = np.where(stranger, 0, rng.integers(3, size=rows))
    clicks = rng.random(rows) < np.where(stranger, 0.005, 0.1)
    return ma.Log.from_arrays(
        pl.DataFrame({"stranger": stranger}), arms, clicks, np.where(stranger, 1, 1 / 3)
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_segment_that_was_never_explored_gives_no_false_lift(seed):
    result = ma.compare(with_fallback(100_000, seed), "linucb")
    assert result.verdict.decision == "inconclusive"
    assert all(one.lift_low < 0 < one.lift_high for one in result.policies)
    assert any("covers 95% of uniform's choices" in note for note in result.notes)


@pytest.mark.parametrize("method", ["ips", "snips", "dm", "dr"])
def test_an_estimate_allows_for_choices_that_were_never_logged(method):
    log = with_fallback(200_000, 0)
    result = ma.estimate(np.full((len(log), 3), 1 / 3), log, method)
    # Had the other arms been shown to strangers, they might have earned anything.
    covered, rest = 0.92 * 0.1 + 0.08 / 3 * 0.005, 0.08 * 2 / 3
    assert covered - 0.005 < result.low < covered
    assert covered + rest < result.high < covered + rest + 0.005


def test_an_uneven_split_that_is_sorted_by_arm_is_shuffled():
    logger, rates = np.tile([0.36, 0.32, 0.32], (2, 1)), np.tile([0.1, 0.05, 0.02], (2, 1))
    result = ma.compare(ma.read_log(planted.table(30_000, logger, rates).sort("arm")), [])
    assert result.verdict.policy == "best-fixed"
    assert named(result)["uniform"].lift_high < 0


def test_a_logger_that_favours_one_arm_at_a_time_keeps_its_order():
    rng, favourite = np.random.default_rng(0), np.arange(6000) // 2000
    arms = np.where(rng.random(6000) < 0.03, rng.integers(3, size=6000), favourite)
    log = ma.Log.from_arrays(None, arms, rng.random(6000) < 0.2, np.where(arms == favourite, 0.98, 0.01))
    assert (ma.compare(log, [], seed=2**63).log.arms == arms).all()


def test_tiny_propensities_rarely_give_a_false_lift():
    """Every arm is as good, but a linear model flatters each one where the logger hardly shows it."""

    def false_lifts(seed):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=5000)
        shares = np.exp(np.outer(x, np.linspace(-1.5, 1.5, 5)))
        shares /= shares.sum(axis=1, keepdims=True)
        arms = (shares.cumsum(axis=1)[:, :-1] < rng.random((5000, 1))).sum(axis=1)
        stayed = rng.random(5000) > 1 / (1 + np.exp(4.5 - 1.2 * x))
        log = ma.Log.from_arrays(pl.DataFrame({"x": x}), arms, stayed, shares[np.arange(5000), arms])
        return [one.lift_low > 0 for one in ma.compare(log, []).policies]

    assert np.mean([false_lifts(seed) for seed in range(50)]) <= 0.04
