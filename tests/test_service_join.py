"""The reward join and the learner, on both stores."""

import asyncio

import numpy as np
import pytest
from serving import ARMS, on_both_stores, site  # noqa: F401

import manyarm as ma
from manyarm.bandit import bandit_with
from manyarm.service.messages import Choose
from manyarm.service.records import Receipt
from manyarm.service.store.database import Unavailable
from manyarm.service.store.journal import Rewarded
from manyarm.service.store.shelf import Shelf
from manyarm.service.store.store import Store

pytestmark = on_both_stores


def test_a_click_is_held_for_the_whole_wait_and_silence_is_the_default(site, kind):
    service = site.start("epsilon-greedy", default_reward=-0.5)
    clicked, _ = service.choose(arms=["a"]), service.choose(arms=["b"])
    assert service.reward(clicked, 1) == "counted"
    service.settle(599)
    assert service.counts("decisions rewards waiting learned") == [2, 1, 2, 0]
    service.settle(1)
    assert service.counts("waiting learned silent") == [0, 2, 1]
    assert site.rows()["reward"].to_list() == [1, -0.5]
    assert service.choose(arms=["b", "a"])["version"] == clicked["version"] + 1
    scores = bandit_with(site.memory()).scores(None, ["a", "b"])
    assert scores["a"].mean > scores["b"].mean


def test_a_repeated_id_gets_the_same_decision_from_any_worker(site, kind):
    one, other = site.start("uniform"), site.start("uniform")
    first = one.choose(arms=list(range(1000)), k=3, id="é/1")
    assert other.choose(arms=["x"], id="é/1") == first

    async def at_once():
        request = Choose(arms=tuple(range(1000)), id="twin")
        return await asyncio.gather(*(one.worker.choose("default", [request]) for _ in range(5)))

    assert len({page[0][1].arms for page in one.http.portal.call(at_once)}) == 1
    assert other.counts("decisions") == [2]


def test_a_reward_that_shares_a_commit_with_its_decision_counts(site, kind):
    worker = site.start().worker
    made = worker.choosers["default"].decide("x", Choose(arms=("a",), id="x"), False)
    events = [Rewarded("x", Receipt(1.0)), made, *(made._replace(id=str(it)) for it in range(1500))]
    assert site.store.write([("default", it) for it in events])[0] == "counted"
    assert len(list(site.store["default"].journal.read(0, 2000))) == 1501


def test_a_number_and_its_text_are_one_id(site, kind):
    service = site.start(repeats="sum")
    assert service.choose(id=0) == service.choose(id="0")
    assert [service.reward({"id": 0}, 1, reward_id=it) for it in (7, "7")] == ["counted", "repeated"]


def test_workers_and_versions_do_not_share_a_stream(site, kind):
    one, other = site.start("uniform"), site.start("uniform")
    draws = [it.choose(arms=list(range(1000)), k=4)["arms"] for it in (one, other)]
    one.post("settings")
    draws.append(one.choose(arms=list(range(1000)), k=4)["arms"])
    assert len(set(map(tuple, draws))) == 3


def test_the_first_reward_counts_for_each_slot(site, kind):
    service = site.start()
    page = service.choose(k=3)
    sent = [(1, {"slot": 0}), (1, {"slot": 0}), (5, {"slot": 0}), (2, {"slot": 1}), ([7, None, 3], {})]
    fates = [service.reward(page, reward, **options) for reward, options in sent]
    assert fates == ["counted", "repeated", "repeated", "counted", "counted"]
    service.settle()
    assert site.rows()["reward"].to_list() == [1, 2, 3]
    assert service.counts("rewards repeated learned") == [3, 2, 1]


def test_sums_are_over_distinct_reward_ids(site, kind):
    service = site.start(repeats="sum")
    decision = service.choose()
    for reward, name in [(1, "x"), (1, "x"), (9, "x"), (2, "y"), (4, None), (4, None)]:
        service.reward(decision, reward, reward_id=name)
    service.settle()
    assert site.rows()["reward"].to_list() == [7]
    assert service.counts("rewards repeated") == [3, 3]


def test_late_and_orphan_rewards_are_kept_and_counted_once(site, kind):
    service = site.start()
    slow, quick = service.choose(), service.choose()
    service.reward(quick, 1)
    # It is late by the clock, whether or not the learner has come to it.
    site.now += 600
    for _ in range(2):
        fates = [service.reward(it, 1) for it in (slow, quick, {"id": "nobody"})]
        assert fates == ["late", "repeated", "orphan"]
    service.settle()
    assert service.counts("rewards late orphan learned") == [1, 1, 1, 2]
    assert site.rows()["reward"].to_list() == [0, 1]
    kept = {id_: it.fate for id_, _, it in site.store["default"].journal.receipts()}
    assert kept == {slow["id"]: "late", quick["id"]: "counted", "nobody": "orphan"}


def test_a_clock_that_steps_back_cannot_reopen_a_wait(site, kind):
    service = site.start()
    decision = service.choose()
    service.settle()
    site.now -= 601
    assert service.reward(decision, 1) == "late"


def test_a_shorter_wait_and_a_clock_that_was_ahead_hold_nothing_up(site, kind):
    service = site.start(wait="10d", retention="1h")
    early = service.choose()
    service.post("settings", wait="10m")
    site.now += 1e7
    service.choose()
    site.now -= 1e7
    for _ in range(5):
        service.choose()
    service.settle(599)
    assert service.reward(early, 1) == "counted" and service.counts("learned") == [0]
    waiting = service.choose()
    service.settle(2)
    assert service.counts("learned waiting") == [7, 1] and service.reward(waiting, 1) == "counted"
    assert [it.decisions for it in site.store["default"].shelf.head().ledger.minutes] == [6]
    service.settle(3600)
    assert site.rows()["id"].to_list() == [waiting["id"]]


def test_a_cancelled_decision_is_neither_learned_nor_exported_whichever_came_first(site, kind):
    service = site.start()
    assert service.post("cancel", id="slow") == {"status": "orphan"}
    _, unseen, shown = (service.choose(id=it) for it in ("slow", "unseen", "shown"))
    assert [service.post("cancel", id="unseen")["status"] for _ in range(2)] == ["counted", "repeated"]
    service.reward(unseen, 1)
    service.settle()
    assert service.post("cancel", id=shown["id"]) == {"status": "late"}
    assert service.counts("learned unshown orphan late") == [1, 2, 0, 0]
    assert site.rows()["id"].to_list() == ["shown"]


def test_a_deferred_decision_is_learned_only_if_activated_in_time(site, kind):
    service = site.start()
    shown, unseen = service.choose(defer=True), service.choose(defer=True)
    service.reward(unseen, 1)
    assert service.post("activate", id=shown["id"]) == {"status": "counted"}
    service.settle()
    assert service.post("activate", id=unseen["id"]) == {"status": "late"}
    assert service.counts("learned unshown") == [1, 1]
    assert site.rows()["id"].to_list() == [shown["id"]]


def test_one_learner_leads_and_its_successor_repeats_only_unpublished_work(site, kind, monkeypatch):
    service, plain = site.start(publish_every=1000), ma.Bandit("linucb")
    first, first_store, second = site.learner, site.learner_store, site.new_learner()

    def visit(count):
        for number in range(count):
            context, reward = [1.0, number / 7], float(number % 3 == 0)
            service.reward(made := service.choose(context), reward)
            shown = tuple(made["arms"]), tuple(made["propensities"])
            plain.learn(ma.Decision(*shown, np.array(context), tuple(ARMS), site.now, True), reward)
        site.now += 600

    visit(10)
    assert first.step() and not second.step()
    visit(10)
    assert first.step() and service.counts("learned") == [10]
    first_store.database.close()
    visit(10)
    with monkeypatch.context() as patch:
        patch.setattr(Shelf, "publish", lambda *_: (_ for _ in ()).throw(Unavailable("full")))
        while not site.learner_store.database.lead():
            pass
        second.step()
    assert second.step() and not first.step()
    assert service.counts("learned") == [30] and bandit_with(site.memory()).updates == 30
    assert bandit_with(site.memory()).scores([1, 2], ARMS) == plain.scores([1, 2], ARMS)


def test_a_version_built_on_a_stale_one_is_not_published(site, kind):
    site.start()
    shelf = site.store["default"].shelf
    version, snapshot = shelf.fetch_head()
    version.number, large = 2, snapshot + bytes(1_200_000)
    assert shelf.publish(version, large) and not shelf.publish(version, bytes(1_200_000))
    assert shelf.fetch_head()[1] == large
    assert site.store.database.run("SELECT count(*) FROM manyarm_parts") == [(6,)]


def test_a_model_that_does_not_fit_on_the_disk_gives_its_room_back(site, kind, monkeypatch):
    site.start()
    shelf, database = site.store["default"].shelf, site.store.database
    insert = database.insert

    def filling(table, rows):
        if rows[0][1] > 3e6:
            raise Unavailable("full")
        insert(table, rows)

    monkeypatch.setattr(database, "insert", filling)
    with pytest.raises(Unavailable):
        shelf.publish(shelf.head(), bytes(4_000_000))
    assert database.run("SELECT count(*) FROM manyarm_parts") == [(1,)]


def test_a_decision_that_the_model_cannot_take_is_set_aside(site, kind):
    service = site.start()
    for context in ({"a\0ge": 31}, {"a\0ge": "old"}, {"a\0ge": 45}):
        service.choose(context)
    service.settle()
    assert service.counts("learned refused") == [2, 1]
    assert site.rows(everything=True)["state"].to_list() == ["learned", "refused", "learned"]
    assert "has held numbers" in service.refusal("choose", context={"a\0ge": "old"}, arms=ARMS)


def test_a_fault_in_the_engine_costs_one_decision_and_logs_no_context(site, kind, monkeypatch, caplog):
    service, learn = site.start(), ma.Bandit.learn

    def fragile(bandit, decision, reward):
        learn(bandit, decision, reward)
        if decision.context["name"] != "plain":
            raise ArithmeticError(str(decision.context))

    monkeypatch.setattr(ma.Bandit, "learn", fragile)
    monkeypatch.setattr("manyarm.service.faults._said", {})
    for name in ("plain", "secret", "plain"):
        service.choose({"name": name})
    service.settle()
    service.settle()
    assert service.counts("learned refused") == [2, 1] and bandit_with(site.memory()).updates == 2
    assert "ArithmeticError" in caplog.text and "secret" not in caplog.text


def test_retention_deletes_only_what_is_old_and_learned(site, kind):
    service = site.start(retention="1h", wait="1d")
    old = service.choose()
    service.reward(old, 1)
    service.reward({"id": "nobody"}, 1)
    service.settle(7200)
    assert site.rows(everything=True).height == 1
    assert [id_ for id_, _, _ in site.store["default"].journal.receipts()] == [old["id"]]
    new = service.choose()
    service.settle(86_400)
    assert site.rows()["id"].to_list() == [new["id"]]
    assert list(site.store["default"].journal.receipts()) == []
    assert service.counts("decisions learned rewards") == [2, 2, 1]
    assert [it["version"] for it in service.get("/versions")] == [2]


def test_versions_thin_out_with_age(site, kind):
    service = site.start("epsilon-greedy", wait=0)
    for _ in range(40):
        service.choose()
        service.settle(60)
    kept = [it["version"] for it in service.get("/versions")]
    assert kept[:3] == [41, 40, 39] and kept[-1] == 1 and 6 <= len(kept) <= 10
    assert site.store.database.run("SELECT count(*) FROM manyarm_parts") == [(len(kept),)]


def test_expired_arms_are_forgotten_but_declared_ones_stay(site, kind):
    service = site.start(max_arms=20, arms=["evergreen"])
    service.choose([1.0], ["evergreen"])
    for number in range(60):
        service.choose([1.0], [f"item-{number}"])
        site.now += 1
    service.settle()
    memory = site.memory()
    assert {"evergreen", "item-59", "item-45"} <= memory.homes.keys()
    assert len(memory.homes) <= 20 and memory.capacity < 35


def test_an_arm_that_comes_just_after_others_were_forgotten_is_remembered(site, kind):
    service = site.start(max_arms=3)
    for number in range(8):
        service.choose([1.0], [f"item-{number}"])
        site.now += 1
    service.settle()
    assert sorted(site.memory().arms) == ["item-5", "item-6", "item-7"]


def test_a_newer_schema_is_refused(site, kind):
    with site.store.database.writing():
        site.store.database.run("UPDATE manyarm_schema SET version = 99")
    with pytest.raises(ma.InputError, match="has schema 99"):
        Store(site.address, create=True)


def test_a_failed_commit_is_a_503_and_keeps_nothing(site, kind, monkeypatch):
    service, database = site.start(), type(site.store.database)

    def failing(self):
        raise database.FAILURE("disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(database, "_commit", failing)
        response = service.send("choose", arms=ARMS, id="x")
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")
    assert service.http.get("/health").status_code == 503 and service.counts("decisions") == [0]
    service.choose(id="x")
    assert service.http.get("/health").status_code == 200 and service.counts("decisions") == [1]
