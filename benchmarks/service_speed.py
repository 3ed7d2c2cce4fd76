"""The service against a bare handler at 100 arms x 32 features, and its memory over a million decisions.

    python benchmarks/service_speed.py speed [--policy auto] [--postgres]
    python benchmarks/service_speed.py memory

The store is put in the temporary folder, which must be on a real disk. It needs Linux.
"""

import argparse
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx2
import numpy as np
import psutil

import manyarm as ma
from machine import HERE, describe, print_table
from service_load import ARMS, CLICKS, FEATURES, POOL, Load

sys.path.append(str(HERE.parent / "tests"))

from servers import Postgres, Server, free_port, until

WAIT = 2


def trained(policy: str, path: Path) -> Path:
    random, rows = np.random.default_rng(1), 20_000
    contexts = random.normal(size=(rows, FEATURES)) / FEATURES**0.5
    log = ma.Log.from_arrays(
        contexts, random.choice(POOL, rows).tolist(), random.random(rows) < CLICKS, 1 / ARMS
    )
    ma.Bandit(policy, POOL, seed=0).fit(log).save(path)
    return path


def standing(server: Server) -> dict:
    return httpx2.get(f"{server.url}/v1/bandits/default", trust_env=False).json()


def start_bare(
    model: Path, store: Path | str, cleanup: ExitStack, *whole: str
) -> tuple[int, subprocess.Popen]:
    port = free_port()
    process = subprocess.Popen([sys.executable, HERE / "service_bare.py", model, store, str(port), *whole])
    cleanup.callback(process.wait)
    cleanup.callback(process.terminate)

    def listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    until(listens)
    return port, process


def speed(options, folder: Path, cleanup: ExitStack) -> None:
    model = trained(options.policy, folder / "start.model")
    store, bare_store = folder / "store.db", folder / "bare.db"
    if options.postgres:
        cleanup.callback((database := Postgres()).close)
        store, bare_store = database.new_store(), database.new_store()
    server = cleanup.enter_context(Server(store, "--model", model, "--wait", WAIT))
    ours, bare = (
        Load(server.port, rewards=True),
        Load(start_bare(model, bare_store, cleanup)[0], rewards=False),
    )

    def measured(load: Load, rate: float | None):
        """Ours is timed once the learner is at work, and the bare handler once that has stopped."""
        until(lambda: standing(server)["waiting"] == 0)
        load.run(WAIT + 0.3 if load is ours else 0.3, rate)
        result = load.run(options.seconds, rate)
        return *result, standing(server)["behind"]

    ours.run(0.2)
    rows = []
    for _ in range(options.rounds):
        (bare_rate, _, _), (rate, _, behind) = (measured(load, None) for load in (bare, ours))
        (bare_median, bare_tail), (median, tail) = (
            1000 * np.quantile(measured(load, rate / 2)[1], [0.5, 0.99]) for load in (bare, ours)
        )
        rows.append(
            [
                bare_rate,
                rate,
                rate / bare_rate,
                behind,
                bare_median,
                median,
                bare_tail,
                tail,
                tail / bare_tail,
            ]
        )
    heads = [
        "Bare, a second",
        "Service",
        "Ratio",
        "Learner behind, s",
        "Bare p50, ms",
        "Service",
        "Bare p99",
        "Service",
    ]
    print_table([*heads, "Ratio"], [[f"{it:,.2f}" for it in row] for row in [*rows, np.median(rows, axis=0)]])
    print("The last row has the medians. Latencies are at half of the service's throughput.")


def memory(options, folder: Path, cleanup: ExitStack) -> None:
    config = folder / "bandits.toml"
    config.write_text(
        f'[bandits.default]\npolicy = "{options.policy}"\nwait = {WAIT}\nretention = "20s"\nmax_arms = 500\n'
    )
    server = cleanup.enter_context(Server(folder / "store.db", "--config", config))
    processes, load = [psutil.Process(server.process.pid), *server.children()], Load(server.port, True, 100)
    print("Decisions, learned; then MB of the worker, the learner and the store")
    for stop in np.linspace(0, options.decisions, 11)[1:]:
        while load.sent < stop:
            load.run(1)
        sizes = [it.memory_info().rss for it in processes] + [
            sum(it.stat().st_size for it in folder.glob("store*"))
        ]
        print(load.sent, standing(server)["learned"], *(round(size / 1e6) for size in sizes), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=["speed", "memory"])
    parser.add_argument("--policy", default="linucb")
    parser.add_argument("--postgres", action="store_true", help="for both handlers, in place of SQLite")
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--decisions", type=int, default=1_000_000)
    options = parser.parse_args()
    print(describe())
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        {"speed": speed, "memory": memory}[options.study](options, folder, cleanup)


if __name__ == "__main__":
    main()
