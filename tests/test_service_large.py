"""What the service keeps and does follows the job, however large the pool or the model."""

import json

import pytest
from serving import on_both_stores, site  # noqa: F401

import manyarm as ma
from manyarm.bandit import bandit_with
from manyarm.service import learner
from manyarm.service.store.database import Unavailable

IDS = [f"{number * 2_654_435_761 % 2**32:x}" for number in range(12_000)]


def pools(site):
    return site.store.database.run("SELECT count(*) FROM manyarm_pools")[0][0]


@on_both_stores
def test_a_large_pool_is_kept_once_and_for_as_long_as_a_decision_needs_it(site, kind):
    service = site.start("epsilon-greedy", arms=IDS, retention="1h", wait=0)
    items = {arm: {"size": len(arm)} for arm in IDS[:1500]}
    first = service.choose(arms=None, id="first")
    service.choose(arms=items)
    service.settle(3000)
    assert service.choose(arms=["other"], id="first") == first
    service.choose(arms=None, exclude=IDS[:1])
    sizes = site.store.database.run("SELECT length(record) FROM manyarm_decisions_1")
    assert pools(site) == 2 and max(sizes) < (200,)
    service.settle(0)
    rows = site.rows()
    assert list(map(json.loads, rows["pool"])) == [IDS, IDS[:1500], IDS[1:]]
    assert rows["pool_probabilities"].to_list() == [None] * 3 and service.counts("learned") == [3]
    assert next(site.store["default"].journal.read(1, 2)).record.item_features == tuple(items.values())
    service.settle(1000)
    assert pools(site) == 1 and list(map(json.loads, site.rows()["pool"])) == [IDS[1:]]
    service.settle(3000)
    assert pools(site) == 0
    service.choose(arms=None)
    service.settle(0)
    assert pools(site) == 1 and service.counts("learned") == [4]


def test_a_pool_that_is_missing_is_not_passed_over(site):
    site.start("epsilon-greedy").choose(arms=IDS[:2000])
    site.store.database.run("DELETE FROM manyarm_pools")
    with pytest.raises(Unavailable, match="damaged"):
        site.rows(everything=True)


def test_personalizer_ranks_a_pool_of_any_size(site):
    request = {"actions": [{"id": arm} for arm in IDS[:1250]], "eventId": "e"}
    http = site.start("epsilon-greedy").http
    ranked, again = (http.post("/personalizer/rank", json=request).json() for _ in range(2))
    assert ranked == again and [it["probability"] for it in ranked["ranking"]] == pytest.approx([8e-4] * 1250)


def test_a_version_leaves_out_a_models_empty_room(site):
    site.start("sparse-ts")
    assert len(site.store["default"].shelf.fetch_head()[1]) < 100_000


def test_a_model_keeps_its_arms_unless_a_limit_is_set(site, tmp_path):
    ma.Bandit("epsilon-greedy").fit(ma.Log.from_arrays(None, IDS, [1] * len(IDS), 0.5)).save(
        path := tmp_path / "start.model"
    )
    service = site.start(None, model=str(path))
    service.choose(arms=IDS[:9000])
    service.choose(arms=IDS[9000:])
    service.settle()
    assert len(site.memory().homes) == len(IDS) > 10_000
    service.post("settings", max_arms=100)
    service.choose(arms=IDS[:200])
    service.settle()
    assert site.memory().homes.keys() == set(IDS[:200])


def test_arms_are_forgotten_by_age_and_one_that_is_offered_again_goes_last(site, monkeypatch):
    service = site.start("epsilon-greedy", max_arms=3, forget_after="1d")
    for arm in "abcad":
        service.choose(arms=[arm])
    service.settle(86_000)
    assert sorted(site.memory().homes) == list("acd")
    monkeypatch.setattr(learner, "_THOROUGH_EVERY", 1)
    for arm in "ca":
        service.choose(arms=[arm])
        service.settle(601)
    assert sorted(site.memory().homes) == list("ac")


def test_a_slow_learner_publishes_as_it_goes(site, monkeypatch):
    monkeypatch.setattr(learner, "_STINT_SECONDS", -1)
    monkeypatch.setattr(learner, "_STINT", 2)
    service, learned = site.start("epsilon-greedy", wait=0), []
    for _ in range(5):
        service.choose()
    while site.learner.step(at_once=True):
        learned += service.counts("learned")
    assert learned == [2, 4, 5] and bandit_with(site.memory()).updates == 5
