"""What a verdict says beyond its decision, and verdicts on repeated users and repeated looks."""

from dataclasses import replace

import numpy as np
import planted
import polars as pl
import pytest

import manyarm as ma
from manyarm.estimators.sums import Interval
from manyarm.evaluation.check import ESTIMATED
from manyarm.evaluation.order import steps
from manyarm.evaluation.verdict import leader, verdict_on

LINUCB = "linucb:alpha=0.1,ridge=30"


def test_the_rows_that_an_inconclusive_verdict_asks_for_settle_it():
    rates = np.tile([0.112, 0.1, 0.088], (2, 1))
    verdict = ma.compare(planted.log(4000, rates=rates), []).verdict
    assert verdict.decision == "inconclusive"
    assert f"about {verdict.rows_needed:,} more rows" in verdict.reason
    # The true lift is 0.012, and its terms have a variance of about 0.2.
    assert 0.25 < verdict.rows_needed / (((2.24 + 0.84) / 0.012) ** 2 * 0.2 / 0.7) < 15
    longer = ma.compare(planted.log(4000 + verdict.rows_needed, rates=rates), []).verdict
    assert (longer.decision, longer.rows_needed) == ("ship", None)


def test_a_gap_that_is_only_rounding_is_given_as_zero():
    result = ma.compare(planted.log(1000), [])
    winner = replace(result.leader, policy="twin", doubt=None, joint_lift=Interval(0.1, 0.05, 0.15))
    winner = replace(winner, over_best_fixed=Interval(-5.55e-17, -0.01, 0.01))
    assert "the gap is +0 (-0.01 to +0.01)" in verdict_on([winner], result.checks).reason


def test_no_number_of_rows_is_promised_where_the_logger_never_explores():
    rng = np.random.default_rng(0)
    stranger = rng.random(20_000) < 0.08
    arms, clicks = np.where(stranger, 0, rng.integers(3, size=20_000)), rng.random(20_000) < 0.1
    log = ma.Log.from_arrays(None, arms, clicks & (arms > 0), np.where(stranger, 1, 1 / 3))
    result = ma.compare(log, [])
    unsure = replace(result.leader, joint_lift=Interval(0.01, -0.01, 0.1), lacks_support=True)
    assert result.policies[0].lacks_support
    verdict = verdict_on([unsure], result.checks)
    assert (verdict.decision, verdict.rows_needed) == ("inconclusive", None)
    assert "with a floor" in verdict.reason


@pytest.mark.parametrize(
    ("rates", "finding"), [(planted.RATES, "pays"), (np.tile([0.3, 0.1, 0.1], (2, 1)), "is not shown to pay")]
)
def test_ship_says_whether_personalising_pays(rates, finding):
    verdict = ma.compare(planted.log(10_000, rates=rates), LINUCB).verdict
    assert (verdict.decision, verdict.beats_best_fixed) == ("ship", finding == "pays")
    assert f"personalising {finding}" in verdict.reason.lower()


def test_of_two_winners_of_equal_value_the_one_with_lighter_weights_is_named():
    result = ma.compare(planted.log(10_000), [LINUCB, f"{LINUCB},floor=0.4"])
    greedy, cautious = result.policies[2:]
    assert greedy.value - greedy.cautious_value > cautious.value - cautious.cautious_value > 0
    assert result.leader is greedy
    gap = greedy.value - cautious.value
    level = replace(cautious, value=greedy.value, cautious_value=cautious.cautious_value + gap)
    assert leader([greedy, level]) is level


def test_a_few_users_own_tastes_are_not_a_lift():
    """Over all users no arm is better, but among the 40 of any one log, one is."""
    ships = {True: 0, False: 0}
    for seed in range(15):
        rng = np.random.default_rng(seed)
        users, arms = rng.integers(40, size=20_000), rng.integers(2, size=20_000)
        rewards = rng.random(20_000) < rng.random((40, 2))[users, arms]
        for named in ships:
            log = ma.Log.from_arrays(None, arms, rewards, 0.5, users=users if named else None)
            ships[named] += ma.compare(log, []).verdict.decision == "ship"
    assert ships[True] <= 2 < 8 <= ships[False]


def test_a_look_at_a_longer_log_only_adds_steps():
    log = planted.log(12_000)
    shorter, longer = (steps(log[:rows], rows, anytime=True) for rows in (5000, 12_000))
    assert shorter[0] == 1024
    assert shorter[:-1] == longer[: len(shorter) - 1]
    once, always = (ma.compare(log, LINUCB, anytime=anytime) for anytime in (False, True))
    assert (always.anytime, always.verdict.decision, once.anytime) == (True, "ship", False)
    margins = [it.leader.lift - it.leader.lift_low for it in (once, always)]
    assert 1.5 < margins[1] / margins[0] < 2.2
    assert ma.compare(log[:10], [], anytime=True).verdict.decision == "inconclusive"


def test_the_detail_follows_the_judged_rows():
    result = ma.compare(planted.log(5000), LINUCB)
    detail = result.detail
    assert detail.rows.sum() == result.judged_rows
    assert detail.logger.means.mean() == pytest.approx(result.judged_logged_value)
    for one in result.policies:
        assert detail.candidates[one.policy].trace.means.mean() == pytest.approx(one.value, abs=0.003)


def test_a_column_recorded_after_the_decision_is_left_out_and_inflates_nothing():
    table = planted.table(10_000, rates=np.full((2, 3), 0.2))
    leaky = table.with_columns(read=pl.when(click=1).then("arm").otherwise(pl.lit("nothing")))
    clean, result = (ma.compare(ma.read_log(it), LINUCB) for it in (table, leaky))
    assert (result.checks.leaks, result.log.contexts.columns) == (["read"], ["device", "age"])
    assert result.policies == clean.policies
    assert result.to_dict()["checks"]["leaks"] == ["read"]
    estimates = [ma.estimate("uniform", ma.read_log(it)) for it in (table, leaky)]
    assert (estimates[1].value, estimates[1].leaks) == (estimates[0].value, ("read",))


def test_a_failed_check_blocks_ship():
    table = planted.table(10_000).with_row_index("time")
    assert ma.compare(ma.read_log(table), LINUCB).verdict.decision == "ship"
    verdict = ma.compare(ma.read_log(pl.concat([table, table])), LINUCB).verdict
    assert (verdict.decision, verdict.policy, verdict.rows_needed) == ("inconclusive", None, None)
    assert "fails its check of duplicates" in verdict.reason


def test_results_that_rest_on_estimated_propensities_say_so():
    log = ma.read_log(planted.table(5000), propensity="estimate")
    result = ma.compare(log, [])
    assert result.estimated
    assert result.verdict.reason.endswith(ESTIMATED)
    assert ma.estimate(planted.shares(planted.BEST, log), log, "ips").estimated
