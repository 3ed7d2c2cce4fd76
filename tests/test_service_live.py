"""Real servers on loopback: the tutorial, Schemathesis, Personalizer's own client, and ours."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import httpx2
import numpy as np
import pytest
from azure.ai.personalizer import PersonalizerClient
from azure.core.credentials import AzureKeyCredential
from azure.core.exceptions import ClientAuthenticationError, HttpResponseError
from fuzzing import fuzz
from servers import Server, has_ended
from typer.testing import CliRunner

import manyarm as ma
from manyarm.cli.commands import app
from manyarm.service.client import Client, ServiceError
from manyarm.service.export import Export
from manyarm.service.store.store import Store

KEY, ADMIN = "caller-key-0123456789", "admin-key-0123456789"
ACTIONS = [{"id": name, "features": [{"length": len(name)}, {"_note": name}]} for name in ("a", "bb", "ccc")]
# On a busy machine the learner may take longer than the tutorial allows, so the test waits for it.
AWAIT_LEARNING = (
    "while httpx2.get('http://127.0.0.1:8000/v1/bandits/default').json()['waiting']: time.sleep(0.3)"
)
CONFIG = """
[bandits.default]
policy = "linucb"
repeats = "sum"
[bandits.news]
policy = "linucb"
[bandits.fuzzed]
policy = "linucb"
arms = ["a", "b"]
[bandits.spare]
policy = "linucb"
"""


def test_the_tutorial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parent.parent / "docs" / "going-live.md").read_text(encoding="utf-8")
    scripts = dict(re.findall(r"`(\w+\.py)`:\n\n```py\n(.*?)^```", page, re.M | re.S))
    lines = "".join(re.findall(r"^```sh\n(.*?)^```", page, re.M | re.S)).splitlines()
    make, pick, serve, visit, export, judge = (shlex.split(line)[1:] for line in lines)

    def python(arguments):
        return subprocess.run([sys.executable, *arguments], check=True, capture_output=True, text=True).stdout

    def manyarm(arguments):
        return json.loads(CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False).stdout)

    server = Server("manyarm.db", *serve[1:-2])
    for name, script in scripts.items():
        script = script.replace("time.sleep(3)", AWAIT_LEARNING).replace("import time", "import httpx2, time")
        Path(name).write_text(script.replace("http://127.0.0.1:8000", server.url))
    python(make)
    yesterday = manyarm(pick)
    assert yesterday["verdict"]["decision"] == "ship" and round(yesterday["logged_value"], 1) == 0.2
    with server:
        (learner,) = server.children()
        rates = [float(rate) for rate in re.findall(r"CTR (\S+)", python(visit))]
    assert server.status == 0 and has_ended(learner) and not Path("manyarm.db-wal").exists()
    assert rates[0] == pytest.approx(0.35, abs=0.1) and rates[2] == pytest.approx(0.55, abs=0.1)
    assert manyarm(export)["rows"] == 1500
    today = manyarm(judge)
    assert today["logged_value"] == pytest.approx(np.mean(rates))
    log = ma.read_log("today.parquet")
    assert log.contexts.columns == ["device"]
    assert ma.estimate(ma.load("live.model"), log[1000:], method="snips").value == pytest.approx(
        rates[2], abs=0.06
    )


def test_a_server_with_keys_and_two_workers(tmp_path, subtests):
    """One test takes them all, so that one process of the test run starts the server."""
    (tmp_path / "bandits.toml").write_text(CONFIG)
    keys, store = {"MANYARM_API_KEY": KEY, "MANYARM_ADMIN_KEY": ADMIN}, tmp_path / "store.db"
    with Server(store, "--config", tmp_path / "bandits.toml", "--workers", 2, keys=keys) as server:
        for check in (personalizer_ranks, personalizer_fills_slots, our_client_works, a_head_has_a_limit):
            with subtests.test(check.__name__), Store(str(store)) as opened:
                check(server.url, opened)
        with subtests.test("schemathesis"):
            standing, answers = fuzz(server.url, store, tmp_path, ADMIN, "examples,fuzzing", few=3, many=100)
            assert standing["learned"] >= 30 and standing["rewards"] >= 15, answers
        children = server.children()
    assert len(children) == 2 and all(map(has_ended, children))
    assert [line for line in server.log.splitlines() if "compiling" not in line] == []


def personalizer_ranks(url, store):
    client = PersonalizerClient(url, AzureKeyCredential(KEY))
    context = [{"user": {"age": 31, "_id": "x"}}, {"user": "again"}]
    request = {"actions": ACTIONS, "contextFeatures": context, "excludedActions": ["a"], "eventId": "e 1"}
    ranked = client.rank(request | {"deferActivation": True})
    assert ranked["eventId"] == "e 1" and ranked["rewardActionId"] in ("bb", "ccc")
    assert {it["id"]: it["probability"] for it in ranked["ranking"]} == {"a": 0, "bb": 0.5, "ccc": 0.5}
    assert client.rank(request) == ranked and ranked["ranking"][0]["id"] == ranked["rewardActionId"]
    client.activate("e 1")
    for _ in range(2):
        client.reward("e 1", {"value": 0.25})
    (logged,) = store["default"].journal.read(0, 9)
    assert json.loads(logged.record.context) == {"user": {"age": 31}, "user#1": "again"}
    assert [(it.reward, it.fate) for it in logged.receipts] == [(it, "counted") for it in (None, 0.25, 0.25)]
    with pytest.raises(HttpResponseError, match="actions"):
        client.rank({"actions": ACTIONS * 2})
    with pytest.raises(ClientAuthenticationError):
        PersonalizerClient(url, AzureKeyCredential("wrong")).rank(request)
    older = httpx2.post(
        f"{url}/personalizer/v1.0/rank", json=request, headers={"Ocp-Apim-Subscription-Key": KEY}
    )
    assert (older.status_code, older.json()) == (201, ranked)


def personalizer_fills_slots(url, store):
    client = PersonalizerClient(f"{url}/v1/bandits/news", AzureKeyCredential(KEY))
    slots = [
        {"id": "top", "baselineAction": "bb", "excludedActions": ["a"], "features": [{"size": "large"}]},
        {"id": "side", "baselineAction": "a"},
    ]
    request = {"actions": ACTIONS, "slots": slots, "eventId": "page", "deferActivation": True}
    filled = client.rank_multi_slot(request)
    top, side = (slot["rewardActionId"] for slot in filled["slots"])
    assert top not in ("a", side) and client.rank_multi_slot(request) == filled
    client.activate_multi_slot("page")
    client.reward_multi_slot("page", {"reward": [{"slotId": "side", "value": 1}]})
    rows = Export(store, "news", everything=True).log()
    assert rows["id", "arm", "propensity"].rows() == [("page/top", top, 0.5), ("page/side", side, 0.5)]
    assert rows["context.slot.size"].to_list() == ["large", None]
    assert [[it.reward for it in one.receipts] for one in store["news"].journal.read(0, 9)] == [
        [None],
        [None, 1],
    ]


def a_head_has_a_limit(url, store):
    with httpx2.Client(base_url=url, headers={"Authorization": f"Bearer {KEY}"}) as http:
        # The limit is for each request, and a body is no part of it.
        for _ in range(3):
            body = b'{"arms": ["a"]}'.ljust(300_000)
            answer = http.post("/v1/bandits/spare/choose", content=body, headers={"Cookie": "x" * 60_000})
            assert answer.status_code == 200
        for headers in ({"Cookie": "x" * 66_000}, {f"x-{number}": "x" * 100 for number in range(620)}):
            refusal = http.get("/health", headers=headers)
            assert refusal.status_code == 431 and "65,536" in refusal.json()["error"]["message"]


def our_client_works(url, store):
    with Client(url, "news", key=KEY, timeout=20) as client:
        page = client.choose(
            {"seen": np.ones(2)}, {1: None, 2: None, 3: None}, k=2, pin={0: 3}, exclude=[1], defer=True
        )
        assert (page.arms, page.propensities, page.group) == ((3, 2), (1, 1), "bandit")
        assert [client.activate(page), client.reward(page, 1, slot=1)] == ["counted", "counted"]
        with pytest.raises(ma.InputError, match="slot"):
            client.reward(page.id, 1)
    upgrading = {"Authorization": f"Bearer {KEY}", "Connection": "Upgrade", "Upgrade": "h2c"}
    assert "HTTP/1.1" in httpx2.post(f"{url}/v1/bandits/news/choose", json={}, headers=upgrading).text
    with Client(url, "news", timeout=20) as client, pytest.raises(ServiceError, match="401"):
        client.choose()
