"""The client against a service that fails. Its transport is a function, so no socket is opened."""

import functools
import json
import queue

import httpx2
import pytest

import manyarm as ma
from manyarm.service.client import Client, ServiceError

CHOSEN = {"id": "x", "arms": ["b"], "propensities": [0.5], "version": 3, "group": "bandit"}


@pytest.fixture
def scripted(monkeypatch):
    monkeypatch.setattr("manyarm.service.client._FIRST_PAUSE", 0)
    monkeypatch.setattr("manyarm.service.client._CANCEL_PAUSE", 0)

    def make(*answers, cancel=lambda id_: 200):
        sent, script = [], iter(answers)

        def answer(request):
            if request.url.path.endswith("cancel"):
                return httpx2.Response(cancel(json.loads(request.content)["id"]), json={"status": "counted"})
            sent.append(json.loads(request.content))
            if isinstance(step := next(script), Exception):
                raise step
            return (
                httpx2.Response(step, text="<html>")
                if isinstance(step, int)
                else httpx2.Response(200, json=step)
            )

        with monkeypatch.context() as patch:
            patch.setattr(
                httpx2, "Client", functools.partial(httpx2.Client, transport=httpx2.MockTransport(answer))
            )
            return Client(), sent

    return make


def test_retries_keep_their_ids(scripted):
    client, sent = scripted(httpx2.ReadTimeout(""), 503, CHOSEN, 429, {"status": "counted"})
    choice = client.choose({"age": 31}, ["a", "b"])
    assert (choice.arm, choice.version, client.reward(choice, 1)) == ("b", 3, "counted")
    assert sent[0] == sent[1] == sent[2] and sent[0]["id"] and sent[3] == sent[4] and sent[3]["reward_id"]


def test_the_fallback_keeps_pins_and_exclusions_and_earns_nothing(scripted):
    client, sent = scripted(httpx2.ConnectError(""), 200, 502, 401)
    page = client.choose(None, ["a", "b", "c", "d"], k=2, pin={0: "d"}, exclude=["a"])
    assert (page.id, page.arms, page.group) == (None, ("d", "b"), "fallback")
    assert client.reward(page, 1, slot=0) == "ignored" and len(sent) == 3
    assert client.choose(fallback=["z"]).arm == "z"


def test_a_decision_that_may_have_been_kept_but_was_not_shown_is_cancelled(scripted):
    tries, cancelled = iter([503] * 4 + [200] * 9), queue.Queue()

    def cancel(id_):
        if (status := next(tries)) == 200:
            cancelled.put(id_)
        return status

    down, slow = httpx2.ConnectError(""), httpx2.ReadTimeout("")
    client, _ = scripted(down, down, down, slow, slow, slow, slow, down, down, cancel=cancel)
    assert client.choose(None, ["a"], id="never sent").id is None
    with pytest.raises(ServiceError):
        client.choose(id="may be asked for again")
    assert client.choose(None, ["a"], id="doubtful").id is None
    assert cancelled.get(timeout=60) == "doubtful"
    client.close()
    assert cancelled.empty()


def test_failures_that_cannot_be_papered_over_are_raised(scripted):
    client, sent = scripted(400, *[503] * 6)
    with pytest.raises(ma.InputError):
        client.choose(None, ["a"])
    with pytest.raises(ServiceError, match="3 time"):
        client.choose()
    with pytest.raises(ServiceError, match="503"):
        client.reward("x", 1)
    for call in (
        lambda: client.choose({"when": object()}, ["a"]),
        lambda: client.reward("x", [float("nan"), 1]),
    ):
        with pytest.raises(ma.InputError, match="JSON"):
            call()
    assert len(sent) == 7
