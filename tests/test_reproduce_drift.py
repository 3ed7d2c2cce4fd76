"""The drift experiment, on a small plan. Few of its policies run, since each has kernels to compile."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

import manyarm as ma
from manyarm.cli.commands import app
from manyarm.estimators.sums import Interval
from manyarm.evaluation.repeats import over_seeds
from manyarm.papers import drift, reproduce
from manyarm.papers.drift import experiment
from manyarm.papers.drift.arenas import Replayed
from manyarm.papers.drift.methods import BASELINE, METHODS, TRACKERS
from manyarm.papers.drift.notes import claims, notes
from manyarm.report.results import as_text
from manyarm.worlds import DriftWorld

BY_NAME = {method.name: method for method in METHODS}
METHODS_RUN = [BY_NAME["LinUCB"]._replace(role=BASELINE), BY_NAME["TVUCB"]]
PLAN = experiment.Plan(["wandering"], 3_000, 10_000, 10_000, 200, 1, 3, 1, (8, 16), METHODS_RUN, moments=20)


@pytest.fixture(scope="module", autouse=True)
def small_plan():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(drift, "PAPER", replace(drift.PAPER, quick=PLAN))
        yield


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return reproduce("drift", quick=True, folder=tmp_path_factory.mktemp("figures"))


@pytest.fixture(scope="module")
def log():
    return DriftWorld("jumping", 3, 3, click_rate=0.3, pace=2, paper_features=True).log(60_000, 1)


@pytest.mark.parametrize("method", [*METHODS, *TRACKERS], ids=lambda method: method.name)
def test_every_setting_of_every_method_is_a_policy(method):
    best, tried = method.tuned(lambda spec: ma.Bandit(spec).updates, 0.3, len(method.grids))
    assert ma.Bandit(best).policy.name == method.preset
    assert len(tried) == (1 + sum(len(values) - 1 for values in method.grids.values()) if method.grids else 0)


def test_tuning_sweeps_each_option_in_turn():
    def score(spec):
        options = ma.Bandit(spec).policy.options
        return -abs(options["alpha"] - 2) - abs(options["q0"] - 5)

    assert BY_NAME["GenUCB"].tuned(score, 0.3, 2)[0] == "logistic-ucb:alpha=2,q0=5"
    assert BY_NAME["GenUCB"].tuned(score, 0.3, 1)[0] == "logistic-ucb:alpha=2,q0=1"


@pytest.mark.parametrize("seeds", [2, 3, 4, 5])
def test_intervals_over_seeds_are_students(seeds):
    values = np.random.default_rng(0).normal(size=seeds)
    assert over_seeds(values)[1:] == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval(), rel=1e-3
    )


def test_a_result_is_the_simulation_of_its_policy_on_seeds_that_did_not_tune_it(result):
    world = DriftWorld("wandering", 60, 4, click_rate=0.1, paper_features=True)

    def relative(spec, seed):
        run = ma.simulate(spec, world, 3_000, seed=seed)
        return run.value / (run.value + (run.regret - run.uniform_regret) / 3_000)

    baseline, proposed = result.findings.contests[0].lines
    ours, theirs = (
        np.array([relative(one.policy, seed) for seed in (1, 2, 3)]) for one in (proposed, baseline)
    )
    assert proposed.ctr.value == pytest.approx(ours.mean())
    assert proposed.lift.value == pytest.approx((ours / theirs - 1).mean())
    assert proposed.tuning[proposed.policy] == max(proposed.tuning.values())
    assert proposed.tuning[proposed.policy] == pytest.approx(relative(proposed.policy, 0))
    assert proposed.curve[-1].value > proposed.curve[0].value


def test_models_of_drift_track_a_wave_and_lose_little_on_still_weights(result):
    tracks = {tracking.world: tracking.tracks for tracking in result.findings.tracking}
    still_model, *drifting = tracks["seasonal"]
    assert all(track.gain.low > 0 and track.coverage > 0.7 > still_model.coverage for track in drifting)
    assert all(track.gain.value > -0.3 and track.coverage > 0.9 for track in tracks["still"])


def test_the_output_is_whole(result):
    document, text = json.loads(json.dumps(result.to_dict(), allow_nan=False)), as_text(result)
    assert (document["paper"], document["simulated"]) == ("drift", True)
    simulation, replay = document["contests"]
    assert (simulation["by"], replay["by"]) == ("simulation", "replay")
    assert simulation["arms"] > 50 > replay["arms"]
    assert [(cost["method"], cost["particles"]) for cost in document["costs"]] == [
        ("TVUCB", 8),
        ("TVUCB", 16),
    ]
    assert len(document["claims"]) == 2 + 3
    assert text.startswith("The data is simulated")
    assert all(f"{one['ctr']['value']:.3f} ±" in text for one in replay["lines"])
    assert [path.read_bytes()[:4] for path in result.figures] == [b"\x89PNG"] * 3


@pytest.mark.parametrize(("lift", "verdict"), [(0.1, "holds"), (0.01, "too close to call"), (-0.1, "fails")])
def test_the_claims_follow_the_run(result, lift, verdict):
    contest = result.findings.contests[0]
    planted = [replace(one, lift=Interval(lift, lift - 0.05, lift + 0.05)) for one in contest.lines]
    findings = replace(result.findings, contests=[replace(contest, lines=planted)])
    assert claims(findings)[0].verdict == verdict
    assert f"{lift:+.1%}" in notes(findings)[0]
    assert notes(findings)[0].endswith(f"{verdict}.")


def test_replaying_in_windows_is_one_replay(log):
    whole, play = ma.replay(ma.Bandit("linucb", seed=4), log), Replayed(log, "all", 14, 4).play("linucb")
    assert play.overall.matched == whole.matched
    assert play.overall.value == pytest.approx(whole.value / log.rewards.mean(), rel=5e-3)
    assert play.overall.margin == pytest.approx((whole.high - whole.value) / log.rewards.mean(), rel=0.1)


def test_a_users_log_is_tuned_on_its_early_rows_and_judged_on_the_rest(log):
    found = reproduce("drift", quick=True, log=log).findings
    assert ([(it.by, it.rounds) for it in found.contests], found.tracking) == ([("replay", 48_000)], [])
    assert claims(found)[0].verdict == "holds"
    rewards = np.r_[log.rewards[:12_000], 1 - log.rewards[12_000:]]
    other = ma.Log.from_arrays(log.contexts, log.arms, rewards, 1 / 3, times=log.times)
    (changed,) = reproduce("drift", quick=True, log=other).findings.contests
    for ours, theirs in zip(found.contests[0].lines, changed.lines, strict=True):
        assert ours.tuning == theirs.tuning
        assert ours.ctr != theirs.ctr


def test_the_command_reads_a_log_and_leaves_out_what_refuses_it(tmp_path, monkeypatch):
    plan = PLAN._replace(methods=[BY_NAME["GenUCB"], BY_NAME["TVUCB"]])
    monkeypatch.setattr(drift, "PAPER", replace(drift.PAPER, quick=plan))
    rng, path = np.random.default_rng(0), tmp_path / "log.csv"
    # Rewards are so rare that some windows have none.
    rows = [f"{rng.choice(['a', 'b'])},{25 * (row % 130 < 8)},{rng.choice(['x', 'y'])}" for row in range(600)]
    path.write_text("\n".join(["shown,spend,city", *rows]))
    options = ["--log", str(path), "--arm", "shown", "--reward", "spend", "--propensity", "uniform"]
    run = CliRunner().invoke(app, ["reproduce", "drift", "--quick", *options, "-o", str(tmp_path), "--json"])
    document = json.loads(run.stdout)
    (only,) = document["contests"][0]["lines"]
    assert "from 0 to 1" in document["contests"][0]["left_out"]["GenUCB"]
    assert (only["method"], only["lift"], document["claims"]) == ("TVUCB", None, [])
    assert None in [point["value"] for point in only["curve"]]
    assert sorted(it.name for it in tmp_path.glob("*.png")) == ["drift-cost.png", "drift-ctr.png"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"log": "clicks.csv"}, "give a Log"),
        ({"log": ma.Log.from_arrays(None, [0, 1] * 3, [1] * 6, 0.5)}, "too short"),
        ({"log": ma.Log.from_arrays(None, [0, 1] * 50, [0] * 100, 0.5)}, "no reward above 0"),
        ({"log": ma.Log.from_arrays(np.full((100, 1), 1e9), [0, 1] * 50, [1] * 100, 0.5)}, "No policy can"),
        ({"seed": -1}, "seed is -1"),
        ({"folder": __file__}, "Cannot make the folder"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ma.InputError, match=message):
        reproduce("drift", quick=True, **options)
