"""The five papers in one bandit: a short version of benchmarks/combining.py.

Every bandit here has the same kinds of parts, so that only one is compiled.
"""

import copy
import runpy
from collections import Counter
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from bandits import refused, run_interpreted
from numpy.testing import assert_allclose

from manyarm.rules.base import CRITICAL
from manyarm.worlds.radio import VISIBILITY

study = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "combining.py")))
WORLD, Variant = study.WORLD, study.Variant
# Tuning would take most of the time.
QUICK = {"start": "log-dual-bandit:alpha=0.999,l2=20,landmarks=0"}


def test_it_can_be_written_in_every_way():
    run_interpreted("combining_paths.py")


def test_it_is_worse_without_the_log_or_with_clicks_alone():
    def value(options, **rest):
        return study.value(study.play(Variant(QUICK | options, **rest), 0, 1000, 500))

    whole = value({})
    assert value({"visibility": VISIBILITY}, log=False) < whole - 0.03
    assert value({"name": "weighted-sum", "priorities": [1, 0, 0]}) < whole - 0.03


def test_it_is_worse_in_critical_visits_without_contexts_or_the_guard():
    """A short run cannot average out the luck of learning, so all learn from the whole's own pages."""
    log, losses = WORLD.history(500), []
    whole, blind = (study.started(Variant(QUICK, contexts=it), log, 0) for it in (True, False))
    # One critical context for all visits keeps the blind one from exploring.
    scales, car = study.scales_of(log), {"place": "car"}
    for visit in WORLD.visits(2000):
        page = whole.choose(visit.context, visit.pool, k=5, time=visit.time)
        if visit.critical:
            assert page.why.exploration == 0
            prices = np.array([it.price for it in whole.balance.values()]) / scales
            rivals = blind.choose(car, visit.pool, k=5, time=visit.time), unguarded(whole, visit)
            losses.append([prices @ (visit.worth(page.arms) - visit.worth(it.arms)) for it in rivals])
        whole.learn(page, visit.rewards(page.arms))
        blind.learn(copy.replace(page, context=car), visit.rewards(page.arms))
    np.testing.assert_array_less(3 * np.std(losses, axis=0) / np.sqrt(len(losses)), np.mean(losses, axis=0))
    assert_allclose(whole.visibility, VISIBILITY, atol=0.15)


def test_without_drift_it_clings_to_what_the_log_taught():
    """The world's own drift needs a long run to tell, so here the log's favourites fall silent at once."""
    log, first, shown = WORLD.history(2000), next(WORLD.visits(1)), []
    favourites = [arm for arm, _ in Counter(log.arms).most_common() if arm in first.pool][:5]
    for model in ("auto", "auto:drift=0"):
        bandit, count = study.started(Variant(QUICK | {"model": model}), log, 0), 0
        for visit in islice(WORLD.visits(7000), 500):
            page = bandit.choose(visit.context, visit.pool, k=5, time=visit.time)
            slots = zip(page.arms, visit.rewards(page.arms), strict=True)
            bandit.learn(page, [[0, 0] if arm in favourites else reward for arm, reward in slots])
            count += len(set(page.arms) & set(favourites))
        shown.append(count)
    assert shown[0] < 0.9 * shown[1]


def unguarded(bandit, visit):
    """What it would show if it had no critical situations."""
    tally, count = bandit._memory.tally, len(bandit.critical)
    tally[CRITICAL] = 0
    page = bandit.choose(visit.context, visit.pool, k=5, time=visit.time)
    tally[CRITICAL] = count
    return page


def test_a_bias_that_shows_late_corrects_the_scales_from_the_log():
    log = WORLD.history(100)
    bandit = study.started(Variant(QUICK), log, 0)
    assert bandit.visibility == [1] * 5
    for visit in WORLD.visits(700):
        page = bandit.choose(visit.context, visit.pool, k=5)
        bandit.learn(page, visit.rewards(page.arms))
    assert_allclose([it.scale for it in bandit.balance.values()], study.scales_of(log), rtol=0.15)


def test_a_pool_may_grow_and_its_items_may_change_between_calls():
    bandit, visit = study.started(Variant(QUICK), WORLD.history(50), 0), next(WORLD.visits(1))
    pool = {}
    for arm, item in [*visit.pool.items(), *((f"new {arm}", item) for arm, item in visit.pool.items())]:
        pool[arm] = dict(item)
        fresh = copy.deepcopy(bandit).choose(visit.context, pool, k=5)
        assert bandit.choose(visit.context, pool, k=5) == fresh
    # The kernels do not check bounds, so the scratch space must have grown too.
    agent = bandit._counter.bench.agent
    assert min(len(agent.rule.spare), agent.model.outlook.table.shape[1]) >= len(pool)
    pool[arm]["promoted"] = 99.0
    assert bandit.choose({"place": "car"}, pool).arm == arm


def test_the_worlds_pages_earn_what_they_should_and_its_log_has_true_propensities():
    visits, log = list(WORLD.visits(5000)), WORLD.history(5000)
    earned = [[[*it.values()] for it in visit.rewards(list(visit.pool)[:5])] for visit in visits]
    worth = np.mean([visit.worth(list(visit.pool)[:5]) for visit in visits], axis=0)
    assert_allclose(np.mean(earned, axis=(0, 1)) / np.mean(VISIBILITY), worth[:2], rtol=0.06)
    assert np.mean([visit.critical for visit in visits]) == pytest.approx(1 - 0.85 * 0.93, abs=0.02)
    assert visits[0].pool.keys() & set(log.arms) and visits[-1].pool.keys() - set(log.arms)
    assert log.times[-1] < visits[0].time
    inverses = 1 / (log.propensities * (log.pool_sizes - log.positions))
    assert_allclose(inverses.reshape(-1, 5).mean(axis=0), 1, atol=0.06)
    with refused("this visit's pool"):
        visits[0].rewards(["none"])
