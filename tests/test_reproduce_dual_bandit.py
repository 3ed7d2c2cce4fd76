"""The Dual Bandit experiment on a tiny plan, and its verdicts on planted results."""

import json
import logging
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

import manyarm as ma
from manyarm.cli.commands import app
from manyarm.evaluation.repeats import jackknifed, over_seeds
from manyarm.papers import dual_bandit, reproduce
from manyarm.papers.dual_bandit import Plan
from manyarm.papers.dual_bandit.claims import claims
from manyarm.papers.dual_bandit.findings import Findings, Line, Panel
from manyarm.papers.dual_bandit.methods import METHODS, NAMES, OURS
from manyarm.papers.dual_bandit.notes import notes
from manyarm.report.results import as_text

TINY = Plan(
    products=[4],
    loggers=["uniform", "popularity"],
    sizes=[60, 150],
    repeats=3,
    test_users=100,
    tuning_users=80,
    tuning_repeats=2,
    validation_users=120,
    alphas=[0, 0.9, 1],
    lams=[0],
)
PLANTED = Plan(sizes=[1000, 2000, 4000])
CLOSE = "too close to call"
# Over five repeats: luck that every method shares, and luck that one may have to itself.
SHARED, OWN = np.array([[0.0, 1, -1, 2, -2], [1, -1, 1, -1, 0]])[:, :, None]


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return reproduce("dual-bandit", plan=TINY, folder=tmp_path_factory.mktemp("figures"))


def ctr_of(spec, logger, size, users, seed):
    world = ma.worlds.RecoWorld(4)
    bandit = ma.Bandit(spec, seed=seed).fit(world.logged(size, logger, seed))
    return world.ab_test(bandit, users, seed, deterministic=True).value


def planted(changes, products=10):
    """Every method rises alike with the size, but for the changes, which are in hundredths of a point."""
    base = np.array([140.0, 150.0, 160.0]) + SHARED
    lines = {name: Line(name, (1e-4 * (base + changes.get(name, 0))).tolist()) for name in (*NAMES, OURS)}
    return Panel(products, "uniform", lines)


def judged(changes):
    return claims(Findings(PLANTED, [planted(changes)]))[0]


def test_a_point_is_a_fit_and_a_test_on_seeds_that_tuning_never_saw(result):
    lines = result.findings.panels[1].lines
    assert list(lines) == [*NAMES, OURS, "logger", "skyline"]
    assert lines["CB"].ctrs[0][1] == ctr_of("cb:l2=0,clip=1e12,floor=0", "popularity", 150, 100, 2)
    assert lines[OURS].ctrs[2][0] == ctr_of("log-dual-bandit:floor=0", "popularity", 60, 100, 4)
    assert lines["logger"].ctrs[1] == [ma.worlds.RecoWorld(4).ab_test("popularity", 100, 3).value] * 2
    assert all(np.less(lines[name].ctrs, lines["skyline"].ctrs).all() for name in NAMES)


def test_tuning_keeps_the_value_with_the_highest_mean_ctr(result):
    line = result.findings.panels[0].lines["Log-DB"]
    spec = "log-dual-bandit:l2=0,clip=1e12,floor=0,alpha={}".format
    ctrs = {
        it: np.mean([ctr_of(spec(it), "uniform", 80, 120, seed) for seed in (0, 1)]) for it in TINY.alphas
    }
    assert dict(line.tuning.ctrs) == pytest.approx(ctrs)
    assert line.tuning.value == max(ctrs, key=ctrs.get)
    assert line.ctrs[0][0] == ctr_of(spec(line.tuning.value), "uniform", 60, 100, 2)


def test_the_end_of_a_grid_is_the_simpler_method_that_it_is_said_to_be(result):
    for method in METHODS:
        for value, simpler in method.ends.items():
            spec = f"{method.preset}:{method.option}={value},l2=0,clip=1e12,floor=0"
            assert ctr_of(spec, "popularity", 60, 50, 0) == ctr_of(simpler.spec(), "popularity", 60, 50, 0)
    assert result.findings.panels[0].lines["POEM"].tuning.same_as == "CB"


def test_the_result_prints_and_draws(result):
    text = as_text(result)
    assert f"{100 * np.mean(result.findings.panels[0].lines['MLE'].ctrs, axis=0)[-1]:.3f} ±" in text
    assert "…" not in text
    assert "repeats 3 (paper: 5)" in " ".join(text.split())
    assert result.figures[0].read_bytes().startswith(b"\x89PNG")


def test_the_command_gives_json_for_its_seed_and_no_training_notes(result, tmp_path, monkeypatch, caplog):
    paper = replace(dual_bandit.PAPER, quick=replace(TINY, loggers=["popularity"]))
    monkeypatch.setattr(dual_bandit, "PAPER", paper)
    caplog.set_level(logging.WARNING)
    options = ["--quick", "--json", "--seed", "1", "-o", str(tmp_path)]
    run = CliRunner().invoke(app, ["reproduce", "dual-bandit", *options])
    document = json.loads(run.stdout)
    assert "manyarm.training" not in {record.name for record in caplog.records}
    assert document["figures"] == [str(tmp_path / "dual-bandit-ctr.png")]
    assert document["claims"][0]["panel"] == "4 popularity"
    line = document["panels"][0]["lines"]["MLE"]
    assert line["curve"][1]["value"] == pytest.approx(np.mean(line["ctrs"], axis=0)[1])
    assert line["ctrs"][0][0] == ctr_of(line["policy"], "popularity", 60, 100, 7)
    assert not logging.getLogger("manyarm.training").filters


def test_a_log_is_refused_with_a_pointer_to_compare(tmp_path):
    (path := tmp_path / "log.csv").write_text("arm,reward,propensity\na,1,0.5\nb,0,0.5\n")
    run = CliRunner().invoke(
        app, ["reproduce", "dual-bandit", "--log", str(path), "-o", str(tmp_path / "out")]
    )
    assert isinstance(run.exception, ma.InputError)
    assert "compare FILE --policy" in str(run.exception)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repeats": 2}, "repeats is 2"),
        ({"sizes": []}, "at least one"),
        ({"sizes": 1000}, "give a list"),
        ({"sizes": [0]}, "a size is 0"),
        ({"loggers": "uniform"}, "give a list"),
        ({"loggers": ["unifrom"]}, "uniform"),
        ({"alphas": [1.5]}, "an alpha is 1.5"),
    ],
)
def test_a_bad_plan_is_refused(options, message):
    with pytest.raises(ma.InputError, match=message):
        Plan(**options)


def test_a_plan_orders_its_sizes_and_excludes_quick():
    assert Plan(sizes=np.array([400, 100, 400])).changes() == {"sizes": ((100, 400), Plan().sizes)}
    with pytest.raises(ma.InputError, match="not both"):
        reproduce("dual-bandit", quick=True, plan=TINY)


def test_the_jackknife_of_a_mean_is_students_interval():
    values = np.random.default_rng(0).normal(size=8)
    expected = (values.mean(), *stats.t.interval(0.95, 7, values.mean(), stats.sem(values)))
    assert tuple(over_seeds(values)) == pytest.approx(expected)
    assert tuple(jackknifed(np.mean, values)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        # Far less than the luck of a repeat, so only pairing can see it.
        ({"Log-DB": 0.2 + 0.01 * OWN, "CB": 0.1}, ("Log-DB", "CB", "holds")),
        ({"DB": 1, "Log-DB": -5, "MLE": 0.5}, ("DB", "MLE", "holds")),
        ({"DB": 1, "POEM": 2 + 0.1 * OWN}, ("DB", "POEM", "fails")),
        ({"DB": 1 + 3 * OWN, "CB": 0.5}, ("DB", "CB", CLOSE)),
        # Clear of the highest rival, but not of a noisy one.
        ({"DB": 2, "CB": 1, "MLE": 5 * OWN}, ("DB", "CB", CLOSE)),
        # The higher form is clearly behind, but the other is not.
        ({"DB": 1, "Log-DB": 5 * OWN, "CB": 2}, ("DB", "CB", CLOSE)),
        ({"DB": 1 + OWN, "CB": 1 + OWN}, ("DB", "CB", "ties")),
    ],
)
def test_whether_dual_bandit_is_best(changes, expected):
    lead = judged(changes).best[-1]
    assert (lead.method, lead.rival, lead.verdict) == expected


def test_each_size_is_judged_and_our_policy_is_no_rival():
    found = judged({"DB": np.array([-1, 2, 3]), "Log-DB": -2, OURS: 2.5})
    assert [(it.size, it.verdict) for it in found.best] == [(1000, "fails"), (2000, "holds"), (4000, "holds")]
    assert [it.verdict for it in found.ours] == ["holds", "holds", "fails"]
    assert found.best[-1].lead.value == pytest.approx(3e-4)


FALLING, SCATTERED = np.array([0, -14, 0]), 20 * OWN


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({"POEM": FALLING}, "holds"),
        ({"POEM": SCATTERED}, "holds"),
        ({"Log-POEM": FALLING}, "fails"),
        ({"Log-POEM": SCATTERED}, "fails"),
        ({"POEM": FALLING, "Log-POEM": SCATTERED}, "mixed"),
        ({"POEM": 0.2 * OWN}, CLOSE),
        # One repeat's fall proves nothing.
        ({"POEM": FALLING * (SHARED == 0)}, CLOSE),
    ],
)
def test_whether_a_log_form_is_steadier(changes, verdict):
    assert {it.method: it.verdict for it in judged(changes).steadier}["Log-POEM"] == verdict


def test_steadiness_is_measured_as_defined():
    found = judged({"CB": FALLING + SHARED}).steadier[0]
    assert (found.falls.plain, found.falls.log) == pytest.approx((4e-4, 0))
    assert (found.scatter.plain, found.scatter.log) == pytest.approx((2e-4 * 2.5**0.5, 1e-4 * 2.5**0.5))


def test_the_notes_name_each_panel_and_count_unconverged_fits():
    panels = [planted({"DB": 1}), planted({"CB": 1}, 25), planted({"DB": 1 + 3 * OWN}, 100)]
    assert "Every tested fit converged." in notes(Findings(PLANTED, panels))
    panels[1].lines["MLE"] = replace(panels[1].lines["MLE"], unconverged=4)
    said = notes(Findings(PLANTED, panels))
    assert (
        "The claim that Dual Bandit is best with 4,000 users holds in 1 of 3 panels (10 uniform); fails in 1 "
        "of 3 panels (25 uniform); is too close to call in 1 of 3 panels (100 uniform)."
    ) in said
    assert "Of each method's 45 tested fits, these ran out of iterations: MLE 4." in said
