"""Shadow mode, the hold-out, versions, and what a restart may change."""

import numpy as np
import pytest
from serving import ARMS, on_both_stores, site  # noqa: F401

import manyarm as ma
from manyarm.bandit import bandit_with
from manyarm.service.config import read_config
from manyarm.service.ledger import Lift

GINI = "gini:objectives=click+seconds"


def teach(service, good, count=30):
    for _ in range(count):
        for arm in ARMS:
            service.reward(service.choose(arms=[arm]), float(arm == good))
    service.settle()
    return service.get()["version"]


def best(site):
    scores = bandit_with(site.memory()).scores(None, ARMS)
    return max(scores, key=lambda arm: scores[arm].mean)


def test_shadow_mode_serves_the_callers_order_and_logs_its_own(site):
    service = site.start("epsilon-greedy:epsilon=0")
    teach(service, "c", 3)
    service.post("settings", shadow=True)
    page = service.choose(arms=["x", "b", "a", "c"], k=3, exclude=["x"], pin={"1": "b"})
    assert (page["arms"], page["propensities"], page["group"]) == (["a", "b", "c"], [1, 1, 1], "shadow")
    service.settle()
    rows = site.rows().tail(3)
    assert rows["arm", "shadow_arm", "pinned"].rows() == [
        ("a", "c", True),
        ("b", "b", True),
        ("c", "a", True),
    ]
    assert service.counts("shadow_agreement learned") == [0, 10]


@pytest.mark.parametrize("baseline", ["first", "uniform"])
def test_the_holdout_gets_the_baseline_is_not_learned_and_shows_the_lift(site, baseline):
    service = site.start("epsilon-greedy:epsilon=0")
    teach(service, "c", 3)
    service.post("settings", holdout=0.4, baseline=baseline)
    for _ in range(400):
        made = service.choose()
        if made["arms"] == ["c"]:
            service.reward(made, 1)
    service.settle()
    held = site.rows().filter(group="holdout")
    assert 130 < held.height < 190 and held["learned"].count() == 0
    assert service.counts("learned") == [409 - held.height]
    expected = {("a", 1, True)} if baseline == "first" else {(arm, 1 / 3, False) for arm in ARMS}
    assert set(held["arm", "propensity", "pinned"].rows()) == expected
    lift = service.get()["lift"]["reward"]
    assert 0 < lift["low"] < (1 if baseline == "first" else 2 / 3) < lift["high"]
    service.post("settings", holdout=0.2)
    assert service.get()["lift"] == {}


def test_the_lifts_interval_holds_at_every_look_while_rates_move():
    random, rounds, misses, found = np.random.default_rng(0), 4000, 0, 0
    base = 0.2 + 0.15 * np.sin(np.arange(rounds) / 300)
    gain = np.linspace(0, 0.4, rounds)
    truth = np.cumsum(gain) / np.arange(1, rounds + 1)
    for _ in range(60):
        held = random.random(rounds) < 0.2
        rewards, lift, missed = 100.0 + (random.random(rounds) < base + gain * ~held), Lift(0.2), False
        for number, (reward, out) in enumerate(zip(rewards.tolist(), held.tolist(), strict=True)):
            lift.add(reward, out, False)
            if number % 50 == 49 and (interval := lift.interval()):
                missed |= not interval.low <= truth[number] <= interval.high
        misses, found = misses + missed, found + (interval.low > 0)
    assert misses <= 3 and found == 60


def test_slots_that_share_a_group_do_not_narrow_the_interval():
    random, single, triple = np.random.default_rng(0), Lift(0.5), Lift(0.5)
    for reward, held in (random.random((2000, 2)) < 0.5).tolist():
        single.add(reward, held, False)
        for slot in range(3):
            triple.add(reward, held, slot > 0)
    assert triple.interval() == pytest.approx(single.interval(), abs=1e-3)


def test_exploration_changes_and_what_was_learned_stays(site):
    service = site.start("epsilon-greedy:epsilon=0.9")
    teach(service, "c", 3)
    changed = service.post("settings", exploration={"epsilon": 0.3})
    assert (changed["policy"], changed["learned"]) == ("epsilon-greedy:epsilon=0.3", 9)
    made = [service.choose() for _ in range(60)]
    assert {it["version"] for it in made} == {changed["version"]}
    assert {(it["arms"][0], round(it["propensities"][0], 9)) for it in made} == {
        ("a", 0.1),
        ("b", 0.1),
        ("c", 0.8),
    }
    service.settle()
    assert service.counts("policy learned") == ["epsilon-greedy:epsilon=0.3", 69]
    assert site.rows()["pool_probabilities"][-1].to_list() == pytest.approx([0.1, 0.1, 0.8])


@on_both_stores
def test_a_rollback_forgets_all_that_was_decided_since(site, kind):
    service = site.start("epsilon-greedy")
    good = teach(service, "a", 2)
    teach(service, "b", 5)
    service.reward(service.choose(arms=["b"]), 100)
    assert best(site) == "b"
    assert service.post("rollback", version=good)["cause"] == "rolled back"
    service.choose(arms=["c"])
    service.settle()
    assert best(site) == "a" and bandit_with(site.memory()).updates == 7
    assert site.rows()["learned"].drop_nulls().to_list() == [0, 1, 2, 3, 4, 5, 22]


def test_learning_can_be_paused(site):
    service = site.start("epsilon-greedy", learn=False)
    teach(service, "a", 1)
    assert service.counts("learned waiting") == [0, 0] and site.rows()["state"].to_list() == ["settled"] * 3


def test_a_restart_applies_only_what_its_declaration_changes(site):
    service = site.start("epsilon-greedy", wait=5, shadow=True, arms=["a"])
    teach(service, "b", 1)
    version = service.post("settings", wait=9, exploration={"epsilon": 0.5})["version"]
    assert site.start("epsilon-greedy", wait=5, shadow=True, arms=["a"]).counts("version") == [version]
    standing = site.start(None, wait=5, arms=["b"]).get()
    assert (standing["settings"]["wait"], standing["settings"]["shadow"]) == (9, False)
    assert standing["policy"] == "epsilon-greedy:epsilon=0.5"
    service = site.start("epsilon-greedy:epsilon=0.2")
    assert best(site) == "b" and service.choose(arms=None)["arms"] == ["b"]


def test_a_new_model_takes_the_place_of_learning_only_when_told_to(site, tmp_path):
    ma.Bandit("epsilon-greedy", ARMS).save(path := tmp_path / "start.model")
    teach(site.start(None, model=str(path)), "b", 1)
    site.start(None, model=str(path), replace=True)
    assert bandit_with(site.memory()).updates == 3
    with pytest.raises(ma.InputError, match="--replace"):
        site.start("linucb")
    service = site.start("linucb", replace=True)
    assert service.counts("policy") == ["linucb:floor=0.02"] and site.memory().untaught
    service.post("rollback", version=2)
    assert best(site) == "b"


def test_what_was_decided_before_a_replacement_is_not_learned_by_it(site):
    site.start("epsilon-greedy").choose({"stray": 1})
    service = site.start("linucb", replace=True)
    service.choose([1.0, 2.0])
    service.settle()
    assert site.rows()["state"].to_list() == ["settled", "learned"]


def test_a_rule_that_never_draws_gets_a_floor_unless_it_names_one(site, tmp_path):
    ma.Bandit("linucb").save(path := tmp_path / "start.model")
    service = site.start("linucb")
    teach(service, "c", 3)
    service.choose()
    assert site.rows(everything=True)["pool_probabilities"][-1].min() == pytest.approx(0.02 / 3)
    assert site.start("linucb:floor=0").choose()["propensities"] == [1]
    assert site.start(None, model=str(path), replace=True).counts("policy") == ["linucb"]


def test_an_objective_that_did_not_come_gets_the_default_unless_that_leaves_it_out(site, monkeypatch):
    lessons, learn = [], ma.Bandit.learn
    monkeypatch.setattr(ma.Bandit, "learn", lambda *given: (lessons.append(given[2]), learn(*given)))
    service = site.start(GINI)
    assert "mapping" in service.refusal("reward", id=service.choose()["id"], reward=1)
    for default in (0, {"click": 0}):
        service.post("settings", default_reward=default)
        both, one = service.choose(), service.choose()
        for decision, reward in [(both, {"click": 1}), (both, {"seconds": 30}), (one, {"seconds": 4})]:
            assert service.reward(decision, reward) == "counted"
    service.choose()
    service.settle()
    whole, part = {"click": 1, "seconds": 30}, {"click": 0, "seconds": 4}
    assert lessons == [{"click": 0, "seconds": 0}, whole, part, whole, part, {"click": 0}]
    assert service.counts("learned") == [6]
    rows = site.rows()
    assert rows["missing"].to_list() == [None] * 5 + ["seconds"]
    assert ma.read_log(rows).objectives == ("click", "seconds") and ma.read_log(rows).contexts is None


def test_a_policy_that_needs_every_objective_gets_the_default_for_the_rest(site):
    service = site.start("linucb:objectives=click+seconds")
    service.reward(service.choose(k=2), [{"seconds": 4}, {"click": 1}])
    service.settle()
    assert site.rows()["reward.click", "reward.seconds"].rows() == [(0, 4), (1, 0)]
    assert service.counts("learned mean_reward") == [1, {"click": 1, "seconds": 4}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[bandits.news]\nwiat = 3", "bandit 'news'.*wiat"),
        ("[bandits.news]\npolicy = 'linucp'", "Did you mean 'linucb'"),
        ("[bandits.news]\nmodel = 'none.model'", "no model file"),
        ("[bandits.news]\narms = ['a', 'a']", "twice"),
        ("[bandits.news]\nwait = nan", "wait"),
        ("[bandits.news]\nretention = 90", "write 90d or 90s"),
        ("[bandits.'a/b']", "A name is"),
        ("[news]", r"\[bandits.news\]"),
        ("[bandits", "line 1"),
    ],
)
def test_a_bad_config_names_its_fault(tmp_path, text, message):
    (path := tmp_path / "bandits.toml").write_text(text + "\n")
    with pytest.raises(ma.InputError, match=message):
        read_config(path, {})


def test_a_config_may_come_from_windows_and_finds_its_model_beside_it(tmp_path):
    ma.Bandit("linucb").save(tmp_path / "shop.model")
    text = (
        "\ufeff[bandits.news]\r\nwait = '2m'\r\n[bandits.shop]\r\nmodel = 'shop.model'\r\nholdout = 0.5\r\n"
    )
    (path := tmp_path / "bandits.toml").write_bytes(text.encode())
    news, shop = read_config(path, {"holdout": 0.1}).values()
    assert news.settings == {"wait": 120, "holdout": 0.1} and shop.settings == {"holdout": 0.1}
    assert shop.bandit.policy.name == "linucb"
