"""The service in the test's own process, with a clock and a learner that move only when told to."""

import atexit
import functools
import os
import random
import types
from contextlib import ExitStack

import pytest
import servers
from starlette.testclient import TestClient

from manyarm.service import chooser
from manyarm.service.access import Keys
from manyarm.service.app import application
from manyarm.service.changes import declare
from manyarm.service.config import declaration
from manyarm.service.export import Export
from manyarm.service.learner import Learner
from manyarm.service.store.postgres import Postgres
from manyarm.service.store.sqlite import SQLite
from manyarm.service.store.store import Store
from manyarm.service.versions import Snapshot
from manyarm.service.worker import Worker

ARMS = ["a", "b", "c"]
on_both_stores = pytest.mark.parametrize("kind", ["sqlite", "postgres"])


@functools.cache
def postgres():
    """One for each process of the test run."""
    if servers.postgres_programs() is None:
        # A silent skip in CI would hide that half of the store was never tried.
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL's programs are not installed")
    atexit.register((database := servers.Postgres()).close)
    return database


def new_store(kind, folder):
    return postgres().new_store() if kind == "postgres" else str(folder / "store.db")


class Service:
    """One worker."""

    def __init__(self, site, keys):
        self.site, self.worker = site, Worker(site.address, ["default"], random.Random(site.seeds.random()))
        self.app = application(self.worker, keys)
        self.http = site.exits.enter_context(TestClient(self.app, "http://127.0.0.1"))

    def send(self, route, **body):
        return self.http.post(f"/v1/bandits/default/{route}", json=body)

    def post(self, route, **body):
        response = self.send(route, **body)
        assert response.status_code == 200, response.text
        return response.json()

    def refusal(self, route, **body):
        response = self.send(route, **body)
        assert response.status_code == 400, response.text
        return response.json()["error"]["message"]

    def choose(self, context=None, arms=ARMS, **body):
        return self.post("choose", context=context, arms=arms, **body)

    def reward(self, decision, reward, **body):
        return self.post("reward", id=decision["id"], reward=reward, **body)["status"]

    def get(self, route=""):
        return self.http.get(f"/v1/bandits/default{route}").json()

    def counts(self, names):
        standing = self.get()
        return [standing[name] for name in names.split()]

    def settle(self, seconds=601):
        """Let time pass, learn what is then due, and serve the result."""
        self.site.now += seconds
        while self.site.learner.step(at_once=True):
            pass
        self.http.portal.call(self.worker.refresh)


class Site:
    def __init__(self, address, exits):
        self.address, self.exits, self.now, self.seeds = address, exits, 1.8e9, random.Random(0)
        self.store = exits.enter_context(Store(address, create=True))
        self.learner = self.new_learner()

    def new_learner(self):
        self.learner_store = self.exits.enter_context(Store(self.address))
        return Learner(self.learner_store)

    def start(self, policy="linucb", replace=False, keys=None, **options):
        declare(self.store.enrol("default"), "default", declaration({"policy": policy, **options}), replace)
        return Service(self, keys or Keys())

    def memory(self):
        return Snapshot.read(self.store["default"].shelf.fetch_head()[1]).memory()

    def rows(self, **options):
        return Export(self.store, "default", **options).log()


@pytest.fixture
def site(request, tmp_path, monkeypatch):
    kind = getattr(getattr(request.node, "callspec", None), "params", {}).get("kind")
    made = types.SimpleNamespace(now=1.8e9)
    for database in (SQLite, Postgres):
        monkeypatch.setattr(database, "now", lambda _: made.now)
    begin = Postgres._begin
    monkeypatch.setattr(Postgres, "_begin", lambda *given: (made.now, begin(*given)[1]))
    monkeypatch.setattr(chooser, "time", types.SimpleNamespace(time=lambda: made.now))
    # It would compile kernels that a test never calls.
    monkeypatch.setattr(chooser, "warm_up", lambda _: None)
    with ExitStack() as exits:
        made = Site(new_store(kind, tmp_path), exits)
        yield made
