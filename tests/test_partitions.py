"""In one process, sums over partitions give what one pass over the whole log gives."""

import clusters
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from test_losses import loss_of, problem

import manyarm as ma
from manyarm.cluster.tasks import in_memory
from manyarm.engine import summing
from manyarm.evaluation.simulate import simulate_each
from manyarm.features.scaling import COUNT
from manyarm.logs.partitions import is_partitioned
from manyarm.training.spread import HeldParts, SpreadRows

ITEMS = {arm: {"length": 3.0 * place, "kind": "xy"[place % 2]} for place, arm in enumerate("abcd")}


def both(folder, frame, **options):
    whole = ma.read_log(clusters.write(folder, frame), **options)
    with clusters.short_stretches():
        parts = ma.read_log(folder, **options)
    assert is_partitioned(parts)
    return whole, parts


@pytest.mark.parametrize(
    "spec", ["linucb:ridge=1e-6", "lints:ridge=1e-6", "hybrid-linucb:ridge=1e-4", "best-fixed", "thompson"]
)
def test_merged_sums_give_the_whole_logs_model(spec, tmp_path):
    """With next to no ridge, as the two may stop at different scalings."""
    logs = both(tmp_path, clusters.table(), items=ITEMS)
    one, other = (ma.Bandit(spec, seed=0).fit(log[:3000]).fit(log[3000:]) for log in logs)
    assert one.updates == other.updates == clusters.ROWS
    for context in ({"device": "phone", "age": 120}, {"device": "watch"}):
        theirs = other.scores(context, ["a", "b", "d"])
        for arm, score in one.scores(context, ["a", "b", "d"]).items():
            assert theirs[arm] == pytest.approx(score, abs=1e-5)
    ours, theirs = (it.__getstate__() for it in (one, other))
    assert_allclose(ours.tally, theirs.tally)
    if spec.startswith("lin"):
        assert ours.contexts.columns == theirs.contexts.columns
        assert_allclose(*(it.contexts.scaling.stats[:, COUNT:] for it in (ours, theirs)), rtol=1e-10)


def test_a_typo_that_opens_a_partition_does_not_flatten_its_column(tmp_path):
    frame = clusters.table()
    frame[2400, "age"] = 1e9
    rare = pl.when(pl.int_range(pl.len()) % 1500 == 1499).then(5.0).otherwise(0.0)
    _, log = both(tmp_path, frame.with_columns(rare=rare))
    contexts = ma.Bandit("linucb").fit(log).__getstate__().contexts
    young, old = (contexts.vector({"age": age, "rare": age // 100}).copy() for age in (40, 140))
    gaps = {name: (old - young)[feature] for name, feature in contexts.columns.numbers.items()}
    assert 1.0 < gaps["age"] < 6.0
    assert gaps["rare"] > 1.0


def test_a_log_no_longer_than_the_opening_is_fitted(tmp_path):
    _, log = both(tmp_path, clusters.table())
    assert ma.Bandit("linucb").fit(log[: summing._OPENING_ROWS]).updates == summing._OPENING_ROWS


@pytest.mark.parametrize("spec", ["ips-mle", "poem:lam=0.7", "log-dual-bandit:alpha=0.6"])
@pytest.mark.parametrize("form", ["sparse", "rich"])
def test_summed_gradients_are_the_whole_logs(spec, form):
    rows, _, flat = problem(form)
    unrewarded = rows.parts[0].only(np.flatnonzero(rows.parts[0].rewards == 0.0))
    rows = type(rows)([unrewarded, *rows.parts], rows.pools, rows.items, rows.precision, rows.constants)
    fields = [{name: in_memory(it) for name, it in part._asdict().items()} for part in rows.parts]
    spread = SpreadRows(HeldParts(fields, rows.sizes), rows.pools, rows.items, rows.precision, rows.constants)
    one, other = (loss_of(it, spec, l2=2.0, clip=3.0)[0] for it in (rows, spread))
    assert other(flat)[0] == pytest.approx(one(flat)[0], rel=1e-12)
    assert_allclose(other(flat)[1], one(flat)[1], atol=1e-13)
    assert_allclose(other.curvature(), one.curvature(), rtol=1e-12)


def test_partitions_are_judged_as_the_whole_log_is(tmp_path):
    frame = clusters.table().drop("user_id")
    one, other = (ma.compare(log, []) for log in both(tmp_path, frame))
    for ours, theirs in zip(one.policies, other.policies, strict=True):
        assert (ours.ess, ours.mean_weight) == pytest.approx((theirs.ess, theirs.mean_weight), rel=1e-12)
        assert ours.joint_lift == pytest.approx(theirs.joint_lift, abs=1e-3)
    assert_allclose(one.detail.logger, other.detail.logger)
    assert_allclose(one.detail.sample.times, other.detail.sample.times)
    assert_allclose(*(it.detail.candidates["best-fixed"].shares for it in (one, other)))


def test_seeds_are_the_single_runs():
    result = simulate_each(["uniform", "linucb"], "linear", 200, seed=4, seeds=3)
    for repeated in result.over_seeds:
        singles = [ma.simulate(repeated.policy, "linear", 200, seed=seed).regret for seed in (4, 5, 6)]
        assert repeated.by_seed == singles
        margin = 4.302653 * np.std(singles, ddof=1) / 3**0.5
        assert (repeated.low, repeated.high) == pytest.approx(np.mean(singles) + np.array([-margin, margin]))
