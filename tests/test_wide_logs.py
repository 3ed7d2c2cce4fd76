"""Models of wide logs cost what the columns in use do, and serve the contexts that their users have."""

import json

import numpy as np
import pytest
import scipy.sparse

import manyarm as ma
from manyarm.cli.deciding import decide

FIXED = "mle:l2=1,floor=0"


def context(n):
    return {"user": {"likes": ["all", "ab"[n % 2]], "size": [1, n % 3]}, "query": {"_text": f"w{n} w{n + 1}"}}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """100 arms are offered, and a user clicks on the first if they like `a`, and else on the second."""
    path, places = (
        tmp_path_factory.mktemp("wide") / "log.json",
        np.random.default_rng(0).integers(3, size=900),
    )
    with path.open("w") as stream:
        for n, place in enumerate(places.tolist()):
            label = {"_labelIndex": place, "_label_cost": -(place == n % 2), "_label_probability": 1 / 3}
            actions = [{"_tag": tag} for tag in ("a", "b", f"c{n % 98}")]
            print(json.dumps(label | context(n) | {"_multi": actions}), file=stream)
    return path


@pytest.mark.parametrize("policy", [FIXED, "sparse-ts:floor=0,bits=14,width=0.01"])
def test_a_model_of_a_hashed_log_takes_named_values_and_files(path, policy, tmp_path):
    log = ma.read_log(path)
    ma.Bandit(policy, seed=0).fit(log).save(tmp_path / "model")
    bandit = ma.load(tmp_path / "model")
    for n in (4, 7):
        named, hashed = (bandit.scores(it)["a"] for it in (context(n), log.contexts[n : n + 1].toarray()[0]))
        assert named == pytest.approx(hashed)
    assert bandit.choose_many([context(5000), context(5001)], ["a", "b"]).arms.tolist() == ["a", "b"]
    bandit.learn(bandit.choose(context(0), ["a", "b"]), 1)
    log.write(tmp_path / "log.csv")
    for source in (path, tmp_path / "log.csv"):
        chosen = decide(bandit, str(source), None, None, None, 1)[0].arms
        assert np.mean(chosen == np.resize(["a", "b"], 900)) > 0.9


def test_only_the_commonest_hashed_features_are_trained(path, monkeypatch):
    monkeypatch.setattr("manyarm.engine.training._HASHED_WEIGHTS", 0)
    bandit = ma.Bandit(FIXED).fit(ma.read_log(path))
    weights = bandit.weights()["a"]
    assert (len(weights), max(weights, key=lambda name: weights[name].mean)) == (128, "user.likes=a")
    assert "reads the 128 commonest" in bandit.training.notes[-1]


def test_unused_columns_change_nothing():
    random = np.random.default_rng(0)
    x, arms = random.poisson(0.1, (500, 30)), random.integers(2, size=500)
    places, wide = np.arange(30) * 100_000 + 7, scipy.sparse.lil_array((500, 3_000_000))
    wide[:, places] = x
    narrow, spread = (
        ma.Bandit(FIXED).fit(ma.Log.from_arrays(it, arms, x[:, 0] > arms, 0.5)) for it in (x, wide.tocsr())
    )
    assert spread.scores(wide[[3]]) == narrow.scores(x[3])
    assert spread.weights()[0]["x100007"].mean == narrow.weights()[0]["x1"].mean
