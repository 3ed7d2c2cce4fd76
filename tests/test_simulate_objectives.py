"""`simulate` in worlds with several objectives."""

import json
import tracemalloc
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import manyarm as ma
from manyarm.balance import gini_index, long_run_optimum
from manyarm.cli.commands import app
from manyarm.evaluation import reach
from manyarm.logs.log import Log, Pools
from manyarm.policies.specs import as_policy, for_objectives
from manyarm.worlds import MusicWorld, TradeOffWorld, World, base

WORLD = TradeOffWorld(5, 3)


@dataclass
class Lopsided(World):
    """Two contexts take turns. Each has an arm for one objective, and one with a little of both."""

    def blocks(self, rounds, seed):
        header, turns = Log([], (0, 1, 2), Pools.of([[0, 1], [0, 1, 2]]), ("a", "b")), np.arange(rounds) % 2
        table = np.array([[[1, 0], [0.4, 0.4], [np.nan] * 2], [[0, 1], [0.4, 0.4], [0.2, 0.7]]]) * [1, 100]
        yield base.played_uniformly(
            header,
            np.random.default_rng(seed),
            np.eye(2)[turns],
            table[turns],
            np.nan_to_num(table[turns]),
            turns,
        )


class Always:
    def __init__(self, arm):
        self.arm = arm

    def probabilities(self, context, arms):
        return {self.arm: 1.0}


def true_means(world, rounds, seed=0):
    return np.concatenate([block.means for block in world.blocks(rounds, seed)])


def test_the_index_is_of_the_mean_rewards_and_the_optimum_is_the_long_runs():
    even = ma.policies.gini(["a", "b"], scales=[1, 100])
    world = reach.Reach(Lopsided(), 100, 0)
    yardstick = world.yardstick(even)
    assert_allclose(world.optimum(yardstick), [0.5, 50])
    assert_allclose(world.uniform, [0.45, 45])
    # Round by round, the lopsided arms have an index of only 0.74.
    run = ma.simulate(Always(0), Lopsided(), 100).balance
    assert run.gini == pytest.approx(0.5 / 0.45)
    assert (run.share, run.regret) == pytest.approx((1, 0))
    assert ma.simulate(Always(1), Lopsided(), 100).balance.share == pytest.approx(0.8)


def test_every_round_counts_for_every_objective(monkeypatch):
    monkeypatch.setattr(base, "_BLOCK_CELLS", 2000)
    means, run = true_means(WORLD, 1000), ma.simulate(Always(2), WORLD, 1000)
    found, uniform, own = run.balance, means.mean(axis=(0, 1)), means[:, 2].mean(axis=0)
    assert_allclose([it.mean for it in found.objectives.values()], own)
    assert_allclose([it.lift for it in found.objectives.values()], own / uniform - 1)
    assert_allclose(found.history, means[:, 2].reshape(20, 50, 3).mean(axis=1))
    assert found.optimum == pytest.approx(gini_index(long_run_optimum(means / uniform)))
    assert run.regret == pytest.approx((means.max(axis=1) - means[:, 2])[:, 0].sum())


def test_the_interval_of_a_lift_has_the_spread_of_repeats():
    runs = [ma.simulate(ma.Bandit("uniform", seed=seed), WORLD, 300).balance for seed in range(40)]
    lifts = [it for run in runs for it in run.objectives.values()]
    assert np.std([it.lift / (it.lift_high - it.lift) * 1.96 for it in lifts]) == pytest.approx(1, abs=0.2)


def test_a_policy_with_one_objective_plays_as_if_there_were_no_other():
    world = MusicWorld(5)
    for name, policy in (("click", "linucb"), ("songs", "linucb:objectives=songs")):
        alone, among = (ma.simulate(policy, it, 500) for it in (world.only(name), world))
        assert (alone.balance, len(alone.regrets)) == (None, 500)
        assert among.balance.objectives[name].mean == pytest.approx(alone.value)
        assert (among.reward, among.regret) == pytest.approx((alone.reward, alone.regret))


def test_a_policy_is_judged_by_what_it_states():
    spec = "mo-lincb:objectives=objective_3+objective_1,weights=3+1,scales=2+0.1,minimise=objective_3"
    run, means = ma.simulate(spec, WORLD, 500).balance, true_means(WORLD, 500)
    first, _, third = (it.mean for it in run.objectives.values())
    assert run.gini == pytest.approx(gini_index([2 - third / 2, first / 0.1], [3, 1]))
    scaled = np.stack([2 - means[:, :, 2] / 2, means[:, :, 0] / 0.1], axis=2)
    assert run.optimum == pytest.approx(gini_index(long_run_optimum(scaled, [3, 1]), [3, 1]))
    (*_, less, more), (third, first) = run.trade_off(), run.reach.optimum(run.yardstick)
    assert less.means["objective_3"] < third
    assert more.means["objective_1"] > first
    assert "minimise=objective_3" in less.spec


def test_stretches_lose_next_to_nothing_and_bound_the_memory(monkeypatch):
    def optimum(rounds):
        return ma.simulate("uniform", WORLD, rounds).balance.optimum

    exact, peaks = optimum(20_000), []
    monkeypatch.setattr(base, "_BLOCK_CELLS", 15_000)
    monkeypatch.setattr(reach, "_STRETCH_CELLS", 60_000)
    assert exact * 0.9995 < optimum(20_000) <= exact * (1 + 1e-6)
    for rounds in (20_000, 80_000):
        tracemalloc.start()
        optimum(rounds)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


def test_each_point_of_the_curve_is_the_optimum_of_its_spec(monkeypatch):
    monkeypatch.setattr(reach, "_SAMPLE_CELLS", 30_000)
    world = reach.Reach(WORLD, 6000, 1)
    points = world.trade_off(world.yardstick())
    for point in points:
        aim = world.yardstick(for_objectives(as_policy(point.spec), world.objectives))
        assert_allclose(list(point.means.values()), world.optimum(aim), rtol=0.015)
    lifts = np.array([list(point.lifts.values()) for point in points])
    assert lifts[0].sum() > lifts[4].sum() + 0.05
    assert lifts[0].min() < lifts[4].min() - 0.02
    assert lifts[5:].argmax(axis=0).tolist() == [0, 1, 2]


def test_the_command_reports_the_chosen_objectives():
    def printed(options):
        command = f"simulate music --rounds 400 --policy uniform {options}"
        return CliRunner().invoke(app, command.split(), catch_exceptions=False).stdout

    two = "--reward songs --reward promoted --policy mo-lincb:weights=1+0.1"
    found = json.loads(printed(f"{two} --json"))
    uniform, lincb = found["policies"]
    assert list(lincb["objectives"]) == list(found["trade_off"][0]["lifts"]) == ["songs", "promoted"]
    assert uniform["yardstick"] == found["yardstick"] != lincb["yardstick"]
    assert uniform["gini_regret"] == pytest.approx(uniform["optimum"] - uniform["gini"])
    assert "weights=1+0.1 *" in printed(two)
    assert set(json.loads(printed("--reward songs --json"))["policies"][0]) > {"value", "uniform_regret"}
    with pytest.raises(ma.InputError, match="Did you mean 'songs'"):
        printed("--reward song")
