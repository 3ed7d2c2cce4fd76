"""The Gini experiment on a tiny plan, and its verdicts on planted results."""

import json
from dataclasses import replace

import numpy as np
from bandits import refused
from typer.testing import CliRunner

import manyarm as ma
from manyarm.cli.commands import app
from manyarm.papers import gini, reproduce
from manyarm.papers.gini import experiment, methods
from manyarm.papers.gini.claims import claims
from manyarm.papers.gini.findings import Findings, Line
from manyarm.papers.running import tuned
from manyarm.worlds import MusicWorld
from manyarm.worlds.music import OBJECTIVES

TINY = experiment.Plan(MusicWorld(6), 1500, 1, 2, 1)


def test_the_command_plays_every_method_and_draws_the_heat_map(monkeypatch, tmp_path):
    monkeypatch.setattr(gini, "PAPER", replace(gini.PAPER, quick=TINY))
    done = CliRunner().invoke(app, ["reproduce", "gini", "--quick", "--json", "-o", str(tmp_path)])
    document = json.loads(done.stdout)
    assert not set(document["tuning_seeds"]) & set(document["judging_seeds"])
    assert (tmp_path / "gini-correlations.png").read_bytes().startswith(b"\x89PNG")
    logged = np.array(document["logged_correlations"])
    assert logged[1, 2] > 0.8
    assert logged[0, 4] < 0
    users, _, promoting = document["stages"].values()
    assert list(users) == [*methods.SINGLES, *methods.SEVERAL]
    for method in (methods.LINCB, methods.OURS):
        assert np.mean(promoting[method]["lifts"]["promoted"]) > np.mean(users[method]["lifts"]["promoted"])
        assert all(np.less(promoting[method]["ginis"], promoting[method]["optima"]))


def test_verdicts_follow_the_figures():
    noise = np.array([0.001, -0.001, 0.0])

    def line(value, lift=0.3):
        return Line({}, dict.fromkeys(OBJECTIVES, lift * (1 + noise)), value * (1 + noise), [2] * 3)

    lines = dict.fromkeys([*methods.SINGLES, *methods.SEVERAL], line(1.2)) | {methods.LINCB: line(1.4, 0.5)}
    stages = dict.fromkeys(methods.STAGES, lines) | {methods.PROMOTING: lines | {methods.LINCB: line(1.1)}}
    findings = Findings(6, 100, [0], [1, 2, 3], stages, [], [])
    found = {(it.claim, it.measure): list(it.verdicts.values()) for it in claims(findings)}
    assert found["Context helps", "MO-LinCB less MO-OGDE"] == ["holds", "holds", "fails"]
    assert found["MO-OGDE is no better than random", "MO-OGDE less uniform"] == ["fails"] * 3
    assert found["Diversity costs little", "MO-LinCB, on adding it"] == ["holds"] * 3
    assert found["Ours: promotion costs little", "MO-LinCB, on adding it"] == ["fails"] * 3
    flat = dict.fromkeys(methods.STAGES, lines | {methods.OGDE: line(1.0)})
    assert set(claims(replace(findings, stages=flat))[3].verdicts.values()) == {"holds"}
    del lines[methods.OURS]
    quick = dict.fromkeys(methods.STAGES, lines)
    assert len(claims(replace(findings, stages=quick))) == len(found) - 3
    assert "gini has its default" not in " ".join(gini.PAPER.tell(replace(findings, stages=quick)).notes)


def test_tuning_varies_one_option_at_a_time():
    choices = {"a": (1, 2, 3), "b": (0, 5)}
    assert tuned(choices, lambda it: it["b"] - abs(it["a"] - 2)) == {"a": 2, "b": 5}


def test_a_log_is_refused():
    with refused("compare"):
        reproduce("gini", log=ma.Log.from_arrays(None, ["a", "b"], [0, 1], 0.5))
