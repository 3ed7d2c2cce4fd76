"""Bad requests, limits, keys and overload."""

import asyncio
import base64
import threading

import pytest
from msgspec import structs
from serving import ARMS, site  # noqa: F401

import manyarm as ma
from manyarm.service import committer
from manyarm.service.access import ADMIN_KEY, API_KEY, Keys
from manyarm.service.records import Receipt
from manyarm.service.store.database import Unavailable
from manyarm.service.store.journal import Rewarded
from manyarm.service.store.store import Store

CHOOSE, VERSIONS = "/v1/bandits/default/choose", "/v1/bandits/default/versions"
KEYS = Keys("caller-key-0123456789", "admin-key-0123456789")
DEEP = {"a": {"a": {"a": {"a": {"a": {"a": {"a": {"a": {"a": 1}}}}}}}}}
MALFORMED = [
    ("choose", {}, "arms"),
    ("choose", {"arms": []}, "arms"),
    ("choose", {"arms": [1, "1"]}, "arms"),
    ("choose", {"arms": [1.5]}, "arms"),
    ("choose", {"arms": list(range(10_001))}, "arms"),
    ("choose", {"arms": {"a": {"size": 1e31}}}, "arms"),
    ("choose", {"arms": {"a": DEEP}}, "arms"),
    ("choose", {"arms": ARMS, "context": DEEP}, "context"),
    ("choose", {"arms": ARMS, "context": "phone"}, "context"),
    ("choose", {"arms": ARMS, "context": [0] * 1025}, "context"),
    ("choose", {"arms": ARMS, "context": {"age": 10**400}}, "context"),
    ("choose", {"arms": ARMS, "context": {f"k{it}": 1 for it in range(2049)}}, "context"),
    ("choose", {"arms": ARMS, "contxt": {}}, "contxt"),
    ("choose", {"arms": ARMS, "k": 0}, "k"),
    ("choose", {"arms": ARMS, "id": "a\0"}, "id"),
    ("choose", {"arms": ARMS, "pin": {"0": "z"}}, "pin"),
    ("choose", {"arms": ARMS, "pin": {"0": "a"}, "exclude": ["a"]}, "exclude"),
    ("choose", {"arms": ARMS, "exclude": ARMS}, "exclude"),
    ("choose", {"arms": ARMS, "situation": {"place": "home"}}, "situation"),
    ("reward", {"reward": 1}, "id"),
    ("reward", {"id": "nobody", "reward": {"x" * 201: 1}}, "reward"),
    ("reward", {"id": "page"}, "reward"),
    ("reward", {"id": "page", "reward": "1", "slot": 0}, "reward"),
    ("reward", {"id": "page", "reward": 1e31, "slot": 0}, "reward"),
    ("reward", {"id": "page", "reward": 1}, "slot"),
    ("reward", {"id": "page", "reward": 1, "slot": 2}, "slot"),
    ("reward", {"id": "page", "reward": [1, 0, 0]}, "reward"),
    ("reward", {"id": "page", "reward": [None, None]}, "reward"),
    ("reward", {"id": "page", "reward": [1, 0], "slot": 0}, "slot"),
    ("reward", {"id": "page", "reward": {"clck": 1}, "slot": 0}, "clck"),
    ("settings", {"wait": "soon"}, "wait"),
    ("settings", {"retention": "1y"}, "retention"),
    ("settings", {"holdout": 1}, "holdout"),
    ("settings", {"default_reward": {"click": 0}}, "default_reward"),
    ("settings", {"shadow": True, "exploration": {"alpha": -1}}, "exploration"),
    ("settings", {"exploration": {"ridge": 5}}, "exploration"),
    ("settings", {"exploration": {"epsilon": 0.1}}, "epsilon"),
    ("rollback", {"version": 9}, "version"),
]


def test_a_malformed_request_names_its_field_and_changes_nothing(site):
    service = site.start()
    service.choose(k=2, id="page")
    before = service.get()
    for route, body, field in MALFORMED:
        assert field in service.refusal(route, **body), body
    for content in (b"", b"{", b"[]", b"\xff", b'{"context": {"a": NaN}}', b'{"id": "\\ud800"}'):
        assert service.http.post(CHOOSE, content=content).status_code == 400
    assert service.http.post(CHOOSE, content=b'{"context": {"a": ' + b"[" * 500_000).status_code == 400
    for content in (b" " * (2**20 + 1), iter([b" " * 2**19] * 3)):
        assert service.http.post(CHOOSE, content=content).status_code == 413
    missing = service.http.post("/v1/bandits/defualt/choose", json={})
    assert missing.status_code == 404 and "Did you mean 'default'" in missing.text
    wrong = service.http.get(CHOOSE), service.http.post("/choose")
    assert [it.json()["error"]["code"] for it in wrong] == ["method_not_allowed", "not_found"]
    assert service.get() == before
    assert service.http.post(CHOOSE, content='{"arms": ["a"]}'.encode("utf-8-sig")).status_code == 200


def test_one_bad_reward_does_not_fail_those_committed_with_it(site):
    site.start().choose(id="x")
    results = site.store.write([("default", Rewarded("x", Receipt(1.0, slot, None))) for slot in (5, 0)])
    assert isinstance(results[0], ma.InputError) and results[1] == "counted"


def test_keys_divide_callers_from_administrators(site):
    http = site.start(keys=KEYS).http

    def statuses(headers):
        answers = http.post(CHOOSE, json={"arms": ARMS}, headers=headers), http.get(VERSIONS, headers=headers)
        return [it.status_code for it in answers]

    assert statuses({}) == statuses({"Authorization": f"Bearer {KEYS.api}x"}) == [401, 401]
    assert statuses({"Authorization": b"Basic \xff"}) == statuses({"Authorization": "Bearer"}) == [401, 401]
    assert statuses({"Authorization": f"Bearer {KEYS.api}"}) == [200, 403]
    assert statuses({"Ocp-Apim-Subscription-Key": KEYS.api}) == [200, 403]
    assert statuses({"Authorization": b"Basic " + base64.b64encode(f"me:{KEYS.admin}".encode())}) == [
        200,
        200,
    ]
    assert [http.get(path).status_code for path in ("/", "/metrics", "/health")] == [401, 401, 200]
    http = site.start(keys=Keys(KEYS.api)).http
    assert statuses({"Authorization": f"Bearer {KEYS.api}"}) == [200, 403]
    http = site.start(keys=Keys(None, KEYS.admin)).http
    assert statuses({}) == [200, 401]


def test_a_page_in_a_browser_cannot_use_a_service_without_keys(site):
    http = site.start().http
    for headers, status in [
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "127.0.0.1.other.example:8000"}, 403),
        ({"Host": "localhost:8000", "Origin": "http://localhost:8000"}, 200),
        ({"Host": "[::1]:8000"}, 200),
    ]:
        assert http.get(VERSIONS, headers=headers).status_code == status


def test_any_address_but_loopback_needs_a_good_key(monkeypatch):
    """`Keys.for_host` only reads the text: nothing is bound or looked up."""
    for name in (API_KEY, ADMIN_KEY):
        monkeypatch.delenv(name, raising=False)
    assert Keys.for_host("127.0.0.1") == Keys.for_host("::1") == Keys.for_host("localhost") == Keys()
    for host in ("0.0.0.0", "::", "", "shop.example"):
        with pytest.raises(ma.InputError, match=API_KEY):
            Keys.for_host(host)
    for api, admin, message in [("", KEYS.admin, "at least 16"), (KEYS.api, KEYS.api, "of its own")]:
        monkeypatch.setenv(API_KEY, api)
        monkeypatch.setenv(ADMIN_KEY, admin)
        with pytest.raises(ma.InputError, match=message):
            Keys.for_host("127.0.0.1")
    monkeypatch.setenv(ADMIN_KEY, KEYS.admin)
    assert Keys.for_host("shop.example") == KEYS and KEYS.api not in repr(KEYS)


def test_commits_are_grouped_and_a_full_queue_or_a_stalled_store_refuses_at_once(monkeypatch):
    monkeypatch.setattr(committer, "MOST_WAITING", 3)
    gate, groups = threading.Event(), []

    def write(events):
        gate.wait()
        groups.append(events)
        return [-it for it in events]

    async def scenario():
        queue = committer.Committer(write)
        waiting = [queue.commit([1])]
        await asyncio.sleep(0)
        waiting += [queue.commit([2, 3]), queue.commit([4]), queue.commit([5])]
        with pytest.raises(committer.Overloaded):
            queue.admit()
        assert not waiting[0].done()
        gate.set()
        assert await asyncio.gather(*waiting) == [[-1], [-2, -3], [-4], [-5]]
        assert groups == [[1], [2, 3, 4, 5]]

        gate.clear()
        monkeypatch.setattr(committer, "PATIENCE_SECONDS", 0.01)
        with pytest.raises(Unavailable):
            await queue.commit([6])
        with pytest.raises(Unavailable):
            queue.admit()
        gate.set()
        monkeypatch.setattr(committer, "PATIENCE_SECONDS", 60)
        assert await queue.commit([7]) == [-7]
        queue.admit()
        queue.close()

    try:
        asyncio.run(scenario())
    finally:
        gate.set()


def test_a_commit_that_ended_while_the_loop_was_busy_is_no_stall(monkeypatch):
    monkeypatch.setattr(committer, "PATIENCE_SECONDS", 0)

    async def scenario():
        queue = committer.Committer(list)
        answer = queue.commit([1])
        # This holds the loop until the commit has ended, by when its alarm is due.
        asyncio.get_running_loop().call_soon(queue.close)
        return await answer

    assert asyncio.run(scenario()) == [1]


def test_overload_is_a_429(site, monkeypatch):
    service = site.start()
    monkeypatch.setattr(committer, "MOST_WAITING", 0)
    response = service.send("choose", arms=ARMS)
    assert (response.status_code, response.headers["retry-after"]) == (429, "1")
    assert service.counts("decisions") == [0]


def test_a_store_is_private_and_its_address_is_never_quoted(site, tmp_path):
    site.start().choose()
    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("store.db*")} == {0o600}
    for address in ("mysql://me:hunter2@127.0.0.1/db", "postgresql://me:hunter2%zz@127.0.0.1/db"):
        with pytest.raises(ma.InputError) as raised:
            Store(address)
        assert "hunter2" not in str(raised.value)
    (log := tmp_path / "log.csv").write_text(text := "arm,reward\n" * 100)
    with pytest.raises(Unavailable, match="not a database"):
        Store(str(log), create=True)
    assert log.read_text() == text


def test_a_multi_slot_reward_with_one_bad_value_keeps_none(site):
    service = site.start("epsilon-greedy")
    served = service.worker.choosers["default"]
    served.terms = structs.replace(served.terms, low=0.0, high=1.0)
    slots = [{"id": arm, "baselineAction": arm} for arm in ARMS]
    request = {"eventId": "e", "actions": [{"id": arm} for arm in ARMS], "slots": slots}
    assert service.http.post("/personalizer/multislot/rank", json=request).status_code == 201
    values = [{"slotId": "a", "value": 1}, {"slotId": "b", "value": -1}]
    response = service.http.post("/personalizer/multislot/events/e/reward", json={"reward": values})
    assert response.status_code == 400 and service.counts("decisions rewards") == [3, 0]
