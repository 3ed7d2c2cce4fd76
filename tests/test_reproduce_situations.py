"""The situations experiment on a tiny plan, and its verdicts on planted results."""

import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import manyarm as ma
from manyarm.cli.commands import app
from manyarm.papers import reproduce, situations
from manyarm.papers.situations import experiment, methods
from manyarm.papers.situations.claims import claims
from manyarm.papers.situations.findings import KINDS, Figures, Line, Play, Traffic, Trial
from manyarm.papers.situations.notes import notes
from manyarm.papers.situations.playing import Arena
from manyarm.worlds import DiaryWorld

WORLD = DiaryWorld(60)
TINY = experiment.Plan(WORLD, 400, 1, 2, 2)
CLOSE = "too close to call"


@pytest.fixture(scope="module", autouse=True)
def tiny():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(situations, "PAPER", replace(situations.PAPER, quick=TINY))
        yield


@pytest.fixture(scope="module")
def result():
    return reproduce("situations", quick=True, seed=1)


def test_a_run_adds_up_the_true_rates_of_what_was_shown(monkeypatch):
    world, pages, choose = DiaryWorld(30, turnover=1), [], ma.Bandit.choose

    def recorded(bandit, context, k):
        pages.append((context, choose(bandit, context, k=k)))
        return pages[-1][1]

    monkeypatch.setattr(ma.Bandit, "choose", recorded)
    arena = Arena(world, 200, 0)
    play, diary = arena.play(methods.policy(world, methods.GREEDY, {"epsilon": 0.2})), arena.diary
    clicks, regret = np.zeros((2, 10)), np.zeros(2)
    for number, (context, page) in enumerate(pages):
        entry, pool = diary.situations.index(context), diary.pools[number // 10]
        assert set(page.arms) <= set(pool)
        rates, side = diary.rates[entry], int(not diary.critical[entry])
        clicks[side, number // 20] += (earned := sum(rates[arm] for arm in page.arms))
        regret[side] += sum(sorted(rates[pool])[-10:]) - earned
    assert_allclose([it.clicks for it in play], clicks)
    assert_allclose([it.regret for it in play], regret)
    assert play.of("all").ctr == pytest.approx(clicks.sum() / 2000)


def test_blind_slots_are_counted_and_a_guard_keeps_them_from_critical_traffic():
    arena = Arena(DiaryWorld(500), 1000, 0)
    random, some, guarded = (
        arena.play(methods.policy(WORLD, *entrant))
        for entrant in [
            (methods.GREEDY, {"epsilon": 1}),
            (methods.GREEDY, {"epsilon": 0.3}),
            (methods.CONTEXTUAL, {}),
        ]
    )
    assert random.of("all").blind == 10_000
    assert random.critical.blind_regret == pytest.approx(random.critical.regret)
    assert some.of("all").blind == pytest.approx(3000, rel=0.07)
    # With nothing learned, every document ties.
    assert guarded.critical.blind <= 20 < 500 < guarded.other.blind
    assert some.of("all").ctr > 1.5 * random.of("all").ctr


def test_an_oracle_shows_the_best_ten_of_each_kind_and_a_head_start_is_not_counted():
    arena = Arena(DiaryWorld(200, turnover=1), 300, 0)
    kinds = range(len(arena.diary.situations)), arena.diary.activities, arena.diary.critical
    exact, by_activity, one_list = (arena.oracle(it).of("all").regret for it in kinds)
    assert exact == pytest.approx(0, abs=1e-9)
    assert 1 < by_activity < one_list
    policy = methods.policy(WORLD, methods.DIRECTED, {})
    cold, warm = (Arena(WORLD, 100, 0).play(policy, rounds).of("all") for rounds in (0, 1000))
    assert_allclose(warm.best, cold.best)
    assert warm.regret < 0.8 * cold.regret


def test_every_method_is_tuned_over_the_same_case_bases():
    grids = methods.settings(1000)
    models = [[methods.policy(WORLD, method, it).model for it in grid] for method, grid in grids.items()]
    tried = {tuple((it.prior, it.neighbours) for it in own) for own in models}
    assert len(tried) == 1
    assert len(set(*tried)) > 1


def test_tuning_is_even_and_apart_from_judging(result):
    found = result.findings
    assert (found.tuning_seeds, found.judging_seeds) == ([3], [4, 5])
    assert {len(grid) for grid in methods.settings(1000).values()} == {experiment.FULL.settings}
    line = found.lines[methods.DECREASING]
    policy = methods.policy(WORLD, line.method, line.options)
    ctrs = [Arena(WORLD, TINY.rounds, seed).play(policy).of("all").ctr for seed in (3, 4, 5)]
    assert ctrs == [max(it.ctr for it in found.trials if it.method == line.method), *line.traffic["all"].ctrs]


def test_the_best_is_by_ctr_and_the_safest_by_critical_regret():
    trials = [
        Trial(method, {"number": number}, ctr, regret - 10 * (method == methods.FIRST))
        for method in (*methods.BASELINES, *methods.GUARDED)
        for number, (ctr, regret) in enumerate([(0.2, 50), (0.3, 60), (0.1, 40)])
    ]
    chosen = experiment.chosen(trials, 0.7)
    assert chosen[methods.EG] == (methods.EG, {"number": 1})
    assert chosen[methods.SAFEST_BASELINE] == (methods.FIRST, {"number": 2})
    assert chosen[methods.SAFEST_GUARDED] == (methods.CONTEXTUAL, {"number": 2})


def planted(critical, other):
    """A line with these CTRs, give or take luck that all lines share. The best ten earn 0.7."""

    def traffic(ctr, rounds):
        return Traffic(np.full(10, rounds), np.full(10, 10 * rounds * ctr), np.full(10, 7.0 * rounds), 0, 0.0)

    plays = [
        Play(traffic(critical + luck, 2), traffic(own + luck, 8))
        for luck, own in zip([-0.02, 0, 0.02], np.broadcast_to(other, 3), strict=True)
    ]
    return Line("planted", {}, {kind: Figures.of([it.of(kind) for it in plays]) for kind in KINDS})


@pytest.mark.parametrize(
    ("critical", "other", "verdicts"),
    [
        (0.6, 0.41, ("holds", "holds", "holds", "holds")),
        (0.5, 0.41, ("fails", "holds", "fails", "holds")),
        (0.6, 0.3, ("holds", "fails", "fails", "fails")),
        (0.6, [0.3, 0.35, 0.4], ("holds", CLOSE, CLOSE, CLOSE)),
    ],
)
def test_verdicts_follow_the_results(result, critical, other, verdicts):
    lines = {name: planted(0.2, 0.2) for name in result.findings.lines}
    lines |= {methods.EG: planted(0.4, 0.4), methods.FIRST: planted(0.3, 0.1)}
    findings = replace(
        result.findings, lines=lines | dict.fromkeys(methods.GUARDED, planted(critical, other))
    )
    said = claims(findings)
    assert said.best_baseline == methods.EG
    assert (said.half_the_regret, said.ctr_no_lower, said.target, said.contextual_is_best["all"]) == verdicts
    paper = claims(replace(findings, lines=findings.lines | {methods.CONTEXTUAL: planted(0.1, 0.1)}))
    assert (paper.target, paper.contextual_is_best["all"]) == (said.target, "fails")
    assert said.first_is_worst == {"all": "holds", "critical": "fails"}
    assert f"{said.target}. Against EG-greedy" in notes(findings)[0]


def test_the_command_repeats_the_run_and_draws_it(result, tmp_path):
    command = ["reproduce", "situations", "--quick", "--seed", "1", "-o", str(tmp_path)]
    document = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    assert document | {"figures": []} == result.to_dict()
    assert [path.read_bytes()[:4] for path in tmp_path.iterdir()] == [b"\x89PNG"] * 2
    printed = " ".join(CliRunner().invoke(app, command).stdout.split())
    assert f"{result.findings.lines[methods.DIRECTED].traffic['critical'].ctr.value:.3f} ±" in printed
    assert "model-labelled" in printed


def test_a_log_is_refused(tmp_path):
    with pytest.raises(ma.InputError, match="takes no log"):
        reproduce("situations", log=WORLD.log(10), folder=tmp_path / "figures")
    assert not any(tmp_path.iterdir())
