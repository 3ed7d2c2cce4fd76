"""The bandit of docs/combining.md in each way that it can be written, and its start from Dual Bandit.

test_combining.py runs this with the JIT off.
"""

import copy
import json
import shlex
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from bandits import beliefs, brief_settling, refused, reloaded, shares, teach
from numpy.testing import assert_allclose
from serving import Keys, Service, site  # noqa: F401
from test_docs import ROOT, blocks
from typer.testing import CliRunner

import manyarm as ma
from manyarm.bandit import bandit_with
from manyarm.cli.commands import app
from manyarm.models.started import TRUST
from manyarm.policies.specs import as_policy, with_options
from manyarm.service.changes import declare
from manyarm.service.config import read_config

pytestmark = pytest.mark.usefixtures(brief_settling.__name__)
PAGE, WORLD = ROOT / "docs" / "combining.md", ma.worlds.RadioWorld(pool=10)
POLICY = ma.policies.gini(
    ["click", "seconds"],
    known=["promoted"],
    start="log-dual-bandit",
    ontologies=WORLD.ontologies,
    critical=WORLD.critical,
)


@pytest.fixture
def config(tmp_path):
    (path := tmp_path / "radio.toml").write_text(*blocks(PAGE, "toml"))
    return path


def test_python_a_spec_and_a_file_make_the_same_policy(config, monkeypatch):
    table = tomllib.loads(config.read_text())["bandits"]["default"]["policy"]
    (config.parent / "trees.json").write_text(json.dumps(table["ontologies"]))
    alone = config.with_name("alone.TOML")
    options = table | {"ontologies": "trees.json", "critical": "place:car|company:guests"}
    lines = [f"{name} = {json.dumps(value)}\r\n" for name, value in options.items()]
    alone.write_bytes(("\ufeff" + "".join(lines)).encode())
    assert as_policy(config) == as_policy(str(alone)) == as_policy(table) == POLICY
    assert with_options(POLICY, floor=0.1) == replace(POLICY, floor=0.1)
    assert as_policy(table | {"start": {"name": "mle", "l2": 3}}).options["start"] == "mle:l2=3"
    monkeypatch.chdir(config.parent)
    assert as_policy(*map(str.strip, blocks(PAGE, "text"))) == POLICY


def test_the_service_starts_it_from_the_log_and_learns_as_python_does(config, site):  # noqa: F811
    WORLD.history(6).write(config.with_name("history.parquet"), items=config.with_name("playlists.csv"))
    declare(site.store.enrol("default"), "default", read_config(config, {})["default"], False)
    service, twin = Service(site, Keys()), bandit_with(site.memory())
    assert (twin.policy, twin.updates, twin.training is None) == (POLICY, 30, False)
    lessons = []
    for visit in (next(it for it in WORLD.visits(50) if it.critical is kind) for kind in (True, False)):
        page = service.choose(visit.context, visit.pool, k=5)
        scores = twin.scores(visit.context, visit.pool, time=site.now)
        if visit.critical:
            assert page["arms"] == sorted(scores, key=lambda arm: -scores[arm].mean)[:5]
        rewards = visit.rewards(page["arms"])
        assert service.reward(page, rewards) == "counted"
        lessons.append((page, visit, rewards))
    for number, (page, visit, rewards) in enumerate(lessons):
        made = twin.choose(visit.context, visit.pool, k=5, time=site.now)
        own = {"arms": tuple(page["arms"]), "propensities": tuple(page["propensities"]), "number": number}
        twin.learn(copy.replace(made, **own), rewards)
    service.settle()
    served = bandit_with(site.memory())
    assert served.updates == 40
    assert_allclose(*(beliefs(it, [visit.context], visit.pool) for it in (served, twin)), rtol=1e-6)

    config.with_name("history.parquet").unlink()
    declare(site.store["default"], "default", read_config(config, {})["default"], False)
    assert bandit_with(site.memory()).updates == 40
    config.write_text(config.read_text().replace('company = "guests"', 'company = "children"'))
    WORLD.history(1).write(config.with_name("history.parquet"), items=config.with_name("playlists.csv"))
    with refused("--replace"):
        declare(site.store["default"], "default", read_config(config, {})["default"], False)


def test_the_commands_read_the_same_file(config, monkeypatch):
    monkeypatch.chdir(config.parent)
    WORLD.history(6).write("history.parquet", items="playlists.csv")
    commands = [shlex.split(line)[1:] for line in blocks(PAGE, "sh")[0].splitlines() if "serve" not in line]
    for command in commands:
        result = CliRunner().invoke(app, command + ["--rounds", "5"] * (command[0] == "simulate"))
        assert result.exit_code == 0, result.output
    assert len(commands) == 2 and ma.load("radio.model").policy == POLICY


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("alpha = 1", "give it a name"),
        ("name = 'linucb'\nalhpa = 1", "Did you mean 'alpha'"),
        ("name = 'auto'\nstart = 'linucb'", "trained policy"),
        ("name = 'auto'\nstart = 3", "start"),
        ("name = 'auto'\ndrift = 'no'", "True or False"),
        ("name = 'gini'\nmodel = 'lints'\nstart = 'mle'", "model of auto"),
        ("name = 'gini'\nmodel = 'bad.toml'", "write that policy here"),
        ("policy = 'bad.toml'", "only names"),
        ("[bandits.a]\npolicy = 'auto'\n[bandits.b]\npolicy = 'auto'", "just one policy"),
        ("", "just one policy"),
        ("name = linucb", "not valid TOML"),
    ],
)
def test_a_bad_policy_file_names_its_fault(tmp_path, text, words):
    (path := tmp_path / "bad.toml").write_text(text)
    with refused("bad.toml", words):
        ma.Bandit(str(path))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("log = 'a.csv'\nmodel = 'a.model'", "not both"),
        ("log = { source = 'a.csv', rewadr = 'x' }", "Did you mean 'reward'"),
        ("log = { reward = 'x' }", "needs a file"),
        ("policy = 'none.toml'", "Cannot read"),
    ],
)
def test_a_bad_start_names_its_fault(tmp_path, text, words):
    (path := Path(tmp_path, "bandits.toml")).write_text(f"[bandits.news]\n{text}")
    with refused("'news'", words):
        read_config(path, {})


@pytest.mark.parametrize("named", [True, False])
def test_the_start_is_the_trained_policys_own_and_leaves_auto_as_it_was(named):
    rng, arms = np.random.default_rng(0), list("abc")
    x, items = rng.normal(40, 9, (24, 2)), dict(zip(arms, rng.normal(5, 2, (3, 2)), strict=True))
    if named:
        x = [{"age": age, "city": "NS"[int(side > 40)]} | {"score": side} for age, side in x]
        x[3].pop("age")
        items = {arm: {"price": it[0], "kind": arm} for arm, it in items.items()}
    log = ma.Log.from_arrays(x, arms[::-1] * 8, rng.random(24), 1 / 3, items=items)
    start = "log-dual-bandit:alpha=0.5,l2=0.1,landmarks=3"
    both, *alone = (
        ma.Bandit(it, seed=0).fit(log) for it in ({"name": "auto", "start": start}, "auto", start)
    )
    live, trained = (beliefs(it, x[:5])[..., 0] for it in alone)
    assert np.ptp(live - trained) > 0.05 and both.training == alone[1].training
    assert_allclose(beliefs(reloaded(both), x[:5])[..., 0], (live + trained) / 2)
    new = {"new": items["a"]}
    assert_allclose(beliefs(both, x[:2], new), beliefs(alone[0], x[:2], new))
    assert shares(both, x[:1]).sum() == pytest.approx(1)


@pytest.mark.parametrize("right", [True, False])
def test_later_rewards_say_how_far_the_trained_scores_are_trusted(right):
    rng = np.random.default_rng(0)
    log = ma.Log.from_arrays(None, ["a", "b"] * 40, rng.normal([1, 0] * 40, 0.1), 0.5)
    # So much L2 makes the trained scores take both arms for alike.
    bandit = ma.Bandit("auto:start=mle:l2=1e6,drift=0", seed=0).fit(log)
    for arm, mean in zip("ab" * 3, [0.5, 0.5] * 3 if right else [1, 0] * 3, strict=True):
        teach(bandit, None, arm, mean)
    assert bandit._memory.learned["shared_trust"][TRUST, 0] == pytest.approx(float(right), abs=0.15)
