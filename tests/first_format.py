"""Model files of format 1, as its first release wrote them. test_storage.py runs this with the JIT off.

Never write an entry of the archive again. For a new kind of policy, add it to KINDS and run this file as a
script, which adds only what the archive lacks.
"""

import json
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from bandits import beliefs, shares

import manyarm as ma

ARCHIVE = Path(__file__).parent / "models" / "format-1.zip"
GUARD = {"ontologies": {"city": {"Oslo": "north", "Rome": "south"}}, "critical": [{"city": "Oslo"}]}
SEVERAL = {"objectives": ["click", "seconds"]}
KINDS = {
    "auto": "auto",
    "linucb": "linucb:alpha=0.5",
    "lints": "lints",
    "hybrid": "hybrid-linucb",
    "thompson": "thompson",
    "first": "epsilon-first:horizon=100",
    "decreasing": "epsilon-decreasing:epsilon0=5",
    "eg": "eg-greedy",
    "squarecb": "squarecb",
    "warm": "warm-ucb",
    "kalman": "kalman-ts",
    "particles": "tvucb:particles=4",
    "logistic": "logistic-ts",
    "bootstrap": "bootstrap:replicas=3",
    "sparse": "sparse-ts:bits=8",
    "trained": "log-dual-bandit:alpha=0.5,l2=1,landmarks=3",
    "cases": {"name": "contextual-epsilon", "grow": True, **GUARD},
    "mixture": {"name": "gini", "per_round": True, "model": "linucb", **SEVERAL},
    "ascent": {"name": "mo-lincb", **SEVERAL},
    "pure": {"name": "mo-epsilon-greedy", **SEVERAL},
    "ogde": {"name": "mo-ogde", **SEVERAL},
    "whole": {"name": "gini", "known": ["price"], "start": "mle:l2=1", **SEVERAL, **GUARD},
}
ITEMS = {1: {"price": 3.0, "kind": "book"}, "007": {"price": 9.0, "kind": "film"}, "c": {"price": 5.0}}
USERS = [{"age": 20 + 7 * turn % 50, "city": ["Oslo", "Rome"][turn % 2]} for turn in range(20)]
QUERIES = [{"age": 31, "city": "Oslo"}, {"age": 64, "city": "Rome"}, {}]


def reward_of(bandit, user, arm):
    click = float((user["age"] > 40) == (arm == 1))
    return {"click": click, "seconds": 9.0 * (arm == "c")} if bandit.policy.objectives else click


def play(bandit, users):
    for user in users:
        page = bandit.choose(user, k=2)
        bandit.learn(page, [reward_of(bandit, user, arm) for arm in page.arms])


def meaning(bandit):
    tables = {"beliefs": beliefs(bandit, QUERIES), "shares": shares(bandit, QUERIES)}
    return {name: it.tolist() for name, it in tables.items()} | {"updates": bandit.updates}


def opened(kind):
    with zipfile.ZipFile(ARCHIVE) as archive, tempfile.TemporaryDirectory() as folder:
        return ma.load(archive.extract(f"{kind}.model", folder)), json.loads(archive.read(f"{kind}.json"))


@pytest.mark.parametrize("kind", KINDS)
def test_it_opens_means_the_same_and_goes_on_learning(kind):
    bandit, expected = opened(kind)
    assert (bandit.policy, bandit.arms) == (ma.Bandit(KINDS[kind]).policy, list(ITEMS))
    for name, found in meaning(bandit).items():
        np.testing.assert_allclose(found, expected[name], rtol=1e-7, atol=1e-7)
    play(bandit, USERS[:1])
    assert bandit.updates == expected["updates"] + 2


def test_every_model_and_rule_has_a_file():
    policies = [ma.Bandit(policy).policy for policy in KINDS.values()]
    parts = {type(part).__name__ for policy in policies for part in (policy.model, policy.rule)}
    assert parts == {*ma.models.__all__, *ma.rules.__all__} - {"Model", "Rule"}


if __name__ == "__main__":
    with zipfile.ZipFile(ARCHIVE, "a", zipfile.ZIP_LZMA) as archive, tempfile.TemporaryDirectory() as folder:
        for kind in (kind for kind in KINDS if f"{kind}.model" not in archive.namelist()):
            bandit, logger = ma.Bandit(KINDS[kind], ITEMS, seed=3), ma.Bandit("uniform", ITEMS, seed=3)
            logged = list(map(logger.choose, USERS))
            rewards = [reward_of(bandit, it.context, it.arm) for it in logged]
            play(bandit.fit(ma.Log.from_decisions(logged, rewards)), USERS[:5])
            bandit.save(path := Path(folder, "model"))
            archive.writestr(f"{kind}.model", path.read_bytes())
            archive.writestr(f"{kind}.json", json.dumps(meaning(bandit)))
