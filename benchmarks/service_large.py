"""What the service adds to a bandit's own work, for each kind of policy and on large inputs.

    python benchmarks/service_large.py policies|inputs [--only TEXT]
    python benchmarks/service_large.py journal

docs/service-speed.md has the method. The store is put in the temporary folder. It needs Linux.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import cycle, islice
from pathlib import Path
from random import Random

import numpy as np
import psutil

import manyarm as ma
from large_cases import Case, catalogue, visits
from machine import HERE, describe, print_table
from manyarm.service.changes import declare
from manyarm.service.chooser import Chooser, warm_up
from manyarm.service.config import declaration
from manyarm.service.learner import Pupil
from manyarm.service.messages import read_choose
from manyarm.service.standing import standing_of
from manyarm.service.status import status_page
from manyarm.service.store.store import Store
from service_load import Load, usual_bodies
from service_speed import Server, start_bare

GUARD = {"ontologies": {"device": {"phone": "any", "desktop": "any"}}, "critical": "device:phone"}
PAGE = Case(200, item_features=True, pool=20)
NAMES = "thompson linucb hybrid-linucb lints logistic-ts sparse-ts kalman-ucb tvucb log-cb auto"
POLICIES = [
    *((name, name, PAGE) for name in NAMES.split()),
    ("contextual-epsilon", {"name": "contextual-epsilon", **GUARD}, PAGE),
    ("gini", "gini:objectives=click+seconds", PAGE),
]
# A quick policy shows the service's share best. `auto` has the largest models and distributions.
INPUTS = [
    ("10,000 arms, linucb", "linucb", Case(10_000)),
    ("10,000 arms, auto", "auto", Case(10_000)),
    ("100,000 items", "hybrid-linucb", Case(100_000, item_features=True)),
    ("300 of 100,000 items a call", "hybrid-linucb", Case(100_000, item_features=True, pool=300)),
    ("1,000 features", "sparse-ts", Case(20, numbers=1_000)),
    ("A million levels", "sparse-ts", Case(50, levels=10**6)),
    ("20 of 1,000, linucb", "linucb", Case(1_000, k=20)),
    ("20 of 1,000, auto", "auto", Case(1_000, k=20)),
]
BODIES, CALLERS = 1000, 8


def cpu_seconds(job):
    start = time.process_time()
    result = job()
    return time.process_time() - start, result


def trained(policy, case: Case, arms) -> ma.Bandit:
    """Most of the first 10,000 arms have had a reward."""
    random, rows = np.random.default_rng(0), min(max(2 * case.arms, 300), 10_000)
    past = list(islice(visits(case._replace(pool=None, k=1), arms), rows))
    bandit = ma.Bandit(policy, None if case.pool else arms, seed=0)
    rewards = {name: [it.clicks[0] for it in past] for name in bandit.policy.objectives or ["reward"]}
    shown = random.choice(list(arms)[:10_000], rows).tolist()
    items = {arm: arms[arm] for arm in shown} if case.item_features else None
    return bandit.fit(ma.Log.from_arrays([it.context for it in past], shown, rewards, 1e-4, items=items))


def answering(process_id: int, load: Load, seconds: float) -> tuple[float, int]:
    """The process's CPU seconds for a decision, and how many it made."""
    process, sent = psutil.Process(process_id), load.sent
    before = sum(process.cpu_times()[:2])
    load.run(seconds)
    return (sum(process.cpu_times()[:2]) - before) / (load.sent - sent), load.sent - sent


def learning(bandit: ma.Bandit, stream: list, warm: int, count: int) -> float:
    """CPU seconds to learn a decision's silence, in one process. As in the service, choosing comes first."""
    silence = dict.fromkeys(bandit.policy.objectives, 0.0) if bandit.policy.balance else 0.0
    slots, now = len(stream[0].clicks), time.time()
    made = cycle([bandit.choose(it.context, it.pool, k=slots, time=now) for it in stream[: warm + count]])

    def learn(decisions: int) -> None:
        for decision in islice(made, decisions):
            bandit.learn(decision, silence if slots == 1 else [silence] * slots)

    learn(warm)
    return cpu_seconds(lambda: learn(count))[0] / count


def stored_bytes(store: Store) -> int:
    """Of the pages that the journal's tables and indexes take."""
    query = "SELECT sum(pgsize) FROM dbstat WHERE name NOT LIKE '%parts%' AND name NOT LIKE '%versions%'"
    return store.database.run(query)[0][0]


def measured(policy, case: Case, folder: Path, seconds: float) -> list[str]:
    arms, model, address = catalogue(case), folder / "start.model", folder / "store.db"
    (bandit := trained(policy, case, arms)).save(model)
    stream = list(islice(visits(case, arms), BODIES))
    bodies = [json.dumps({"context": it.context, "arms": it.pool, "k": case.k}).encode() for it in stream]
    with Server(address, "--model", model, "--wait", 0) as server, Store(str(address)) as store:
        # Its work is done here instead, and timed apart.
        (learner,) = server.children()
        learner.suspend()
        try:
            load, kept = Load(server.port, False, bodies=bodies, callers=CALLERS), store["default"]
            pupil, (_, warm) = Pupil(kept, set()), answering(server.process.pid, load, seconds / 4)
            list(iter(pupil.study, False))
            size = stored_bytes(store)
            ours, count = answering(server.process.pid, load, seconds)
        finally:
            learner.kill()
        server.stop()
        studying, _ = cpu_seconds(lambda: list(iter(pupil.study, False)))
        assert pupil.version.ledger.learned == warm + count
        size = stored_bytes(store) - size
        publishing, _ = cpu_seconds(lambda: pupil.publish(at_once=True))
        warm_up(bandit.policy)
        loading, _ = cpu_seconds(lambda: Chooser(*kept.shelf.fetch_head(), Random()))
        snapshot = len(kept.shelf.fetch_head()[1])
    with ExitStack() as cleanup:
        port, process = start_bare(model, folder / "bare.db", cleanup, "whole")
        load = Load(port, False, bodies=bodies, callers=CALLERS)
        answering(process.pid, load, seconds / 4)
        bare, _ = answering(process.pid, load, seconds)
    plain = learning(bandit, stream, warm, count)
    return [
        *(f"{1e6 * it:,.0f}" for it in (ours, bare, studying / count, plain)),
        f"{size / count / 1e3:,.1f}",
        f"{np.mean(list(map(len, bodies))) / 1e3:,.1f}",
        f"{snapshot / 1e6:,.1f} of {model.stat().st_size / 1e6:,.1f}",
        f"{1e3 * publishing:,.0f} + {1e3 * loading:,.0f}",
    ]


def print_cases(cases: list, options) -> None:
    heads = "Answering, µs", "Bare", "Learning, µs", "In Python", "Stored, kB", "Body", "Version, MB", "ms"
    print_table(["", *heads], [])
    for name, policy, case in cases:
        if options.only in name:
            with tempfile.TemporaryDirectory() as folder:
                cells = measured(policy, case, Path(folder), options.seconds)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


def print_journal(sizes: list[int], folder: Path) -> None:
    address, rows, done = str(folder / "store.db"), [], 0
    requests = [read_choose(bytearray(it)) for it in usual_bodies()]
    with Store(address, create=True) as store:
        declare(store.enrol("default"), "default", declaration({"policy": "linucb", "wait": 0}), False)
        kept = store["default"]
        pupil = Pupil(kept, set())
        for size in sizes:
            while done < size:
                chooser = Chooser(*kept.shelf.fetch_head(), Random(done))
                numbers = range(done, done := min(done + 5000, size))
                made = [chooser.decide(f"{it:032x}", requests[it % len(requests)], False) for it in numbers]
                store.write([("default", it) for it in made])
                list(iter(pupil.study, False))
                pupil.publish(at_once=True)
            with Server(address) as server:
                starting = sum(psutil.Process(server.process.pid).cpu_times()[:2])
            status_page(store, ["default"])
            status, _ = cpu_seconds(lambda: (standing_of(store, "default"), status_page(store, ["default"])))
            seconds, peak = exported(address, folder / "log.parquet")
            cells = f"{size:,} {stored_bytes(store) / 1e6:,.0f} {starting:.1f} {1e3 * status:.0f}"
            rows.append([*cells.split(), f"{seconds:.1f}", f"{peak:,.0f}"])
    print_table(["Decisions", "Store, MB", "Start, s", "Status, ms", "Export, s", "Its peak, MB"], rows)


def exported(address: str, path: Path) -> tuple[float, float]:
    script = (
        "import atexit, time, machine, manyarm.cli;"
        "atexit.register(lambda: print(time.process_time(), machine.peak_megabytes())); manyarm.cli.main()"
    )
    command = [sys.executable, "-c", script, "export", "--store", address, "-o", path]
    said = subprocess.run(command, cwd=HERE, capture_output=True, text=True, check=True).stdout
    seconds, peak = map(float, said.split()[-2:])
    return seconds, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=["policies", "inputs", "journal"])
    parser.add_argument("--only", default="", help="the cases whose names hold this")
    parser.add_argument("--seconds", type=float, default=1)
    parser.add_argument("--decisions", type=int, nargs="+", default=[40_000, 400_000])
    options = parser.parse_args()
    print(describe())
    if options.study == "journal":
        with tempfile.TemporaryDirectory() as folder:
            print_journal(options.decisions, Path(folder))
    else:
        print_cases(POLICIES if options.study == "policies" else INPUTS, options)


if __name__ == "__main__":
    main()
