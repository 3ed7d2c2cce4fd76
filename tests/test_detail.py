from dataclasses import replace

import numpy as np
import planted
import pytest
from numpy.testing import assert_allclose

import manyarm as ma
from manyarm.evaluation.detail import WEIGHT_EDGES, Details


def gathered(log, start, shares, batch=10_000):
    """The detail of one candidate, whose terms are those of IPS."""
    details, judged, done = Details(log, start, 1), log[start:], start
    for chunk in judged.batches(batch):
        own = shares[done : (done := done + len(chunk))]
        weights = own[np.arange(len(chunk)), log.pools.places(chunk.pools, chunk.arms)] / chunk.propensities
        details.begin(chunk)
        details.add(0, weights * chunk.rewards[:, 0], weights, own)
    return details.finished(["best"])


@pytest.mark.parametrize("batch", [37, 10_000])
def test_windows_and_weights_are_those_of_the_whole_log(batch):
    log = planted.log(3000, planted.SKEWED)
    log = replace(log, chunks=[replace(log.chunks[0], times=np.arange(3000.0))])
    shares = planted.shares(planted.BEST, log)
    detail = gathered(log, 1000, shares, batch)
    weights = (shares[np.arange(3000), log.chunks[0].arms] / log.propensities)[1000:]
    seen, terms = detail.candidates["best"], (weights * log.rewards[1000:]).reshape(10, -1)
    assert_allclose(seen.trace.means, terms.mean(axis=1))
    assert_allclose(seen.trace.errors, terms.std(axis=1, ddof=1) / np.sqrt(200))
    assert_allclose(detail.logger.means, log.rewards[1000:].reshape(10, -1).mean(axis=1))
    assert_allclose(detail.times, detail.first_rows + 99.5)
    edges = [0, *WEIGHT_EDGES, np.inf]
    assert_allclose(seen.rows_by_weight, np.histogram(weights, edges)[0] / 2000)
    assert_allclose(seen.weight_by_weight, np.histogram(weights, edges, weights=weights)[0] / weights.sum())
    assert_allclose(seen.shares, shares[1000:])


def test_a_long_log_keeps_only_a_sample_whose_rows_line_up():
    log = planted.log(100_000)
    detail = gathered(log, 0, planted.shares(planted.BEST, log))
    assert 19_000 < len(detail.sample) <= 20_000
    assert_allclose(detail.candidates["best"].shares, planted.shares(planted.BEST, detail.sample))


def test_a_tiny_log_with_large_rewards_keeps_its_precision():
    log = ma.Log.from_arrays(None, [0] * 8, 1e12 + np.arange(8), 1.0)
    detail = gathered(log, 1, np.ones((8, 1)))
    assert detail.logger.means.tolist() == log.rewards[1:].tolist()
    assert (detail.times, detail.sample.contexts) == (None, None)
