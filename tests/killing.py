"""Faults under load, and then an audit of the store against what callers were told."""

import itertools
import random
import resource
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress

import httpx2
import numpy as np
import polars as pl
import psutil
from servers import Server, kill_all, until
from typer.testing import CliRunner

import manyarm as ma
from manyarm.cli.commands import app

ARMS = [f"arm-{number}" for number in range(8)]
BANDIT = "/v1/bandits/default"


class Visitors:
    """Each sends a request until it is answered, to any of the servers, and remembers the answer."""

    def __init__(self, urls, seed, count):
        self.decisions, self.rewards, self.statuses = {}, {}, Counter()
        self._urls, self._leaving = urls, threading.Event()
        self._threads = [threading.Thread(target=self._visit, args=(f"{seed}-{it}",)) for it in range(count)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, raised, *details):
        self._abandoned = raised is not None
        self._leaving.set()
        for thread in self._threads:
            thread.join()

    def _visit(self, name):
        draws = random.Random(name)
        with httpx2.Client(timeout=20, trust_env=False) as http, suppress(InterruptedError):
            for number in itertools.takewhile(lambda _: not self._leaving.is_set(), itertools.count()):
                id_, context = f"{name}-{number}", [1.0, *(draws.gauss() for _ in range(3))]
                made = self._post(http, draws, "choose", id=id_, context=context, arms=ARMS)
                self.decisions[id_] = made["arms"][0], made["propensities"][0]
                if draws.random() < (0.6 if context[1 + ARMS.index(made["arms"][0]) % 3] > 0 else 0.1):
                    reward = draws.randint(1, 3)
                    # Rewards are summed, so one that counted twice would show.
                    for _ in range(draws.randint(1, 2)):
                        status = self._post(http, draws, "reward", id=id_, reward=reward, reward_id="r")[
                            "status"
                        ]
                    self.rewards[id_] = reward, "counted" if status == "repeated" else status
                time.sleep(0.02)

    def _post(self, http, draws, route, **body):
        while not (self._leaving.is_set() and self._abandoned):
            with suppress(httpx2.TransportError):
                # Otherwise a worker that has been restarted would never be called again.
                headers = {"Connection": "close"} if draws.random() < 0.2 else {}
                response = http.post(
                    f"{draws.choice(self._urls)}{BANDIT}/{route}", json=body, headers=headers
                )
                self.statuses[response.status_code] += 1
                if response.is_success:
                    return response.json()
            time.sleep(0.05)
        raise InterruptedError


class Ordeal:
    """`disk` is a small file system that holds the store. Without one, a limit on file sizes stands in."""

    def __init__(self, store, folder, *, seed, machines=1, workers=1, database=None, disk=None):
        config = folder / "bandits.toml"
        config.write_text('[bandits.default]\npolicy = "linucb"\nwait = 0.3\nrepeats = "sum"\n')
        self.servers = [Server(store, "--config", config, "--workers", workers) for _ in range(machines)]
        self.visitors = Visitors([server.url for server in self.servers], seed, 4)
        self._store, self._folder, self._database, self._disk = store, folder, database, disk
        self._random, self._processes = random.Random(seed), workers
        self._http = httpx2.Client(timeout=20, trust_env=False)

    def run(self, faults):
        """Each fault is the name of a method. Returns what the audit counted."""
        with ExitStack() as running, self._http:
            for server in self.servers:
                running.enter_context(server)
            with self.visitors:
                for fault in faults:
                    self._await_learning()
                    time.sleep(self._random.uniform(0, 0.3))
                    getattr(self, fault)(self._random.choice(self.servers))
                self._await_learning()
            until(lambda: self._count("waiting") == 0)
            learned = self._count("learned")
        return self._audit(learned)

    def kill_server(self, server):
        server.kill()
        until(server.start)

    def kill_parent(self, server):
        server.kill(children_too=False)
        until(server.start)

    def kill_learners(self, server):
        """All of them, as any may be the one that leads."""
        kill_all([self._learner_of(it) for it in self.servers])

    def kill_children(self, server):
        """Each at a moment of its own, and a worker only once it has callers."""
        children, learner = self._children_of(server), self._learner_of(server)
        for child in self._random.sample(children, len(children)):
            until(
                lambda it=child: (
                    it == learner
                    or any(c.raddr and c.laddr.port == server.port for c in it.net_connections())
                )
            )
            time.sleep(self._random.uniform(0, 0.3))
            kill_all([child])

    def lose_machine(self, server):
        """Another must take over before it is back."""
        server.kill()
        self._await_learning()
        until(server.start)

    def kill_database(self, server):
        self._database.crash()
        self._database.start()

    def kill_on_full_disk(self, server):
        before = self.visitors.statuses[503]
        with self._full_disk(server):
            until(lambda: self.visitors.statuses[503] > before + 5)
            server.kill()
        self._restart_database()
        until(server.start)

    def fill_disk(self, server):
        before = self.visitors.statuses[503]
        with self._full_disk(server):
            until(lambda: self.visitors.statuses[503] > before + 5)
        self._restart_database()

    def _restart_database(self):
        """PostgreSQL stops when it cannot write its log."""
        if self._database is not None:
            self._database.start()

    @contextmanager
    def _full_disk(self, server):
        with ExitStack() as undo:
            if self._disk is not None:
                undo.callback((self._disk / "ballast").unlink)
                with suppress(OSError), (self._disk / "ballast").open("wb", 0) as ballast:
                    while ballast.write(bytes(2**20)):
                        pass
            else:
                for process in (psutil.Process(server.process.pid), *self._children_of(server)):
                    limits = process.rlimit(resource.RLIMIT_FSIZE)
                    process.rlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
                    undo.callback(_restore, process, limits)
            yield

    def _children_of(self, server):
        return until(lambda: len(found := server.children()) == self._processes and found)

    def _learner_of(self, server):
        def learners():
            return [
                it
                for it in self._children_of(server)
                if not any(c.laddr.port == server.port for c in it.net_connections())
            ]

        return until(lambda: len(found := learners()) == 1 and found[0])

    def _count(self, name):
        for server in self.servers:
            with suppress(httpx2.TransportError):
                if (response := self._http.get(server.url + BANDIT)).is_success:
                    return response.json()[name]
        return None

    def _await_learning(self):
        before = until(lambda: (count := self._count("learned")) is not None and [count])[0]
        until(lambda: (self._count("learned") or 0) > before)

    def _audit(self, learned):
        paths = {name: self._folder / f"{name}.parquet" for name in ("output", "rewards", "model")}
        options = [f"--{name}={path}" for name, path in paths.items()]
        CliRunner().invoke(app, ["export", "--store", str(self._store), *options], catch_exceptions=False)
        rows, kept = pl.read_parquet(paths["output"]), pl.read_parquet(paths["rewards"])
        told, rewards = self.visitors.decisions, self.visitors.rewards

        assert set(self.visitors.statuses) <= {200, 503}
        assert {id_: (arm, chance) for id_, arm, chance in rows["id", "arm", "propensity"].rows()} == told
        assert sorted(kept["id", "status"].rows()) == sorted((id_, it[1]) for id_, it in rewards.items())
        counted = {id_: reward for id_, (reward, status) in rewards.items() if status == "counted"}
        assert dict(rows.filter(pl.col("reward") != 0)["id", "reward"].rows()) == counted
        assert rows["learned"].to_list() == list(range(len(told)))

        recovered, refitted = ma.load(paths["model"]), ma.Bandit("linucb")
        log = ma.read_log(paths["output"])
        for x, arm, chance, reward in zip(log.contexts, log.arms, log.propensities, log.rewards, strict=True):
            refitted.learn(ma.Decision((str(arm),), (float(chance),), x, tuple(ARMS), None, True), reward)
        assert recovered.updates == learned == len(told)
        for x in np.random.default_rng(0).normal(size=(20, 4)):
            assert recovered.scores(x, ARMS) == refitted.scores(x, ARMS)
        late, refusals = len(rewards) - len(counted), self.visitors.statuses[503]
        return {"decisions": len(told), "rewards": len(counted), "late": late, "503s": refusals}


def _restore(process, limits):
    with suppress(psutil.NoSuchProcess):
        process.rlimit(resource.RLIMIT_FSIZE, limits)
