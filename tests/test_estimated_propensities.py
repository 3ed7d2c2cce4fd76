"""A model of the logger stands in for propensities that were not logged, and says so."""

import numpy as np
import planted
import polars as pl
import pytest
import sites

import manyarm as ma
from manyarm.logs.log import ESTIMATED


def fitted(table, **options):
    return ma.read_log(table.drop("propensity"), propensity="estimate", **options)


@pytest.mark.parametrize("logger", ["skewed", "softmax", "greedy", "gaps", "lists", "users"])
def test_the_estimates_are_near_the_truth(logger):
    table = sites.site(15_000, logger)
    log, truth = fitted(table), ma.read_log(table).propensities
    assert np.median(np.abs(log.propensities / truth - 1)) < 0.06
    assert (log.propensities[truth == 1] == 1).all()
    used = "no feature" if logger in ("skewed", "users") else "'device', 'taste'"
    assert log.notes[-2] == ESTIMATED
    assert log.notes[-1].startswith(f"The model of the logger uses {used}")


def test_pools_and_affinities_are_heeded():
    rng = np.random.default_rng(0)
    affinities, closed = rng.normal(size=(6_000, 3)), rng.random(6_000) < 0.5
    shares = np.exp(affinities) * np.where(closed[:, None], [1, 1, 0], 1)
    shares /= shares.sum(axis=1, keepdims=True)
    arms = sites.drawn(shares, rng.random(6_000))
    table = pl.DataFrame(
        {"arm": arms, "click": 0, "pool": np.where(closed, "0|1", "0|1|2")}
        | {f"user-item_affinity_{arm}": affinities[:, arm] for arm in range(3)}
    )
    log = ma.read_log(table, propensity="estimate")
    assert np.abs(log.propensities - shares[np.arange(6_000), arms]).mean() < 0.015


def test_a_rows_estimate_does_not_know_its_arm():
    """Fitted to the same rows, 300 columns of noise would seem to foretell the arm."""
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.normal(size=(300, 300))).with_columns(arm=rng.integers(2, size=300), click=0)
    assert np.log(ma.read_log(table, propensity="estimate").propensities).mean() < np.log(0.51)


def test_they_undo_the_bias_of_a_contextual_logger():
    rates = planted.RATES + np.array([[0.4], [0.0]])
    table, always_c = planted.table(40_000, planted.SKEWED, rates), np.tile([0.0, 0, 1], (40_000, 1))
    assert table.filter(arm="c")["click"].mean() > 0.42
    result = ma.estimate(always_c, log := fitted(table), "ips")
    assert result.value == pytest.approx(0.35, abs=0.012)
    assert ma.check(log).leaks == []


def test_an_outcome_is_kept_from_the_model_of_the_logger():
    table = sites.site(10_000, "softmax")
    log = fitted(sites.with_leak(table, "purchase"))
    np.testing.assert_array_equal(log.propensities, fitted(table).propensities)
    assert ma.screened(log)[1].leaks == ["later"]


def test_a_feature_of_the_item_shown_is_put_to_the_user():
    checks = ma.check(fitted(sites.with_leak(sites.site(5_000), "price")))
    assert (checks["leaks"].status, checks.leaks) == ("fail", ["later"])


def test_a_poor_fit_is_reported():
    table = sites.site(20_000, "softmax").drop("propensity").with_columns(estimated_propensity=0.2)
    finding = ma.check(ma.read_log(table))["propensities"]
    assert "fit imperfectly" in finding.message
    assert finding.message.endswith("The logger seems to use 'device' and 'taste'.")


@pytest.mark.parametrize("logger", ["skewed", "lists"])
def test_the_label_survives_slicing_and_writing(logger, tmp_path):
    log = fitted(
        sites.site(1_500, logger),
        propensity_kind="marginal" if logger == "lists" else None,
        ignore="pinned" if logger == "lists" else None,
    )[:900]
    log.write(tmp_path / "log.csv")
    again = ma.read_log(tmp_path / "log.csv")
    assert (again.estimated, ESTIMATED in again.notes, again.propensity_kind) == (
        True,
        True,
        log.propensity_kind,
    )
    np.testing.assert_array_equal(again.propensities, log.propensities)
    checks = ma.check(again)
    assert (checks.estimated, checks["propensities"].status) == (True, "warn")
