"""Times one contender, in that contender's environment. speed.py starts it, and reads its JSON lines."""

import gc
import importlib
import importlib.metadata
import itertools
import json
import sys
import tempfile
import time
import traceback
from pathlib import Path

import threadpoolctl

from contenders import CONTENDERS, Contender
from workload import LOG_ROWS, Rows, Shape

REPEATS = 3
# A call should take no longer than this. A fit gets more, as its cost for each arm needs many rows to repay.
LONGEST_CALL = {"rounds": 0.2, "dicts": 0.2, "choose_many": 0.6, "replay": 0.6, "fit": 1.5}
# Shorter calls are repeated, and their times summed.
SHORTEST_REPEAT = 0.05
LIVE_PATHS = ("rounds", "dicts")
WARM_ROWS = 4


def seconds_for(contender: Contender, path: str, rows: Rows, count: int) -> float:
    """One call on the first `count` rows, always from the same trained state."""
    ready = getattr(contender, path)
    if path == "fit":
        call = ready(rows[:count])
    else:
        model = contender.model_for(path)
        if path in LIVE_PATHS:
            # A fresh copy of a model may put off some work until its first rounds.
            ready(model, rows[len(rows.payoffs) - WARM_ROWS : len(rows.payoffs)])()
        call = ready(model, rows[:count])
    # Otherwise the collector would charge the contender for walking the harness's own objects.
    gc.freeze()
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    gc.unfreeze()
    del result
    return seconds


def sizes(contender: Contender, path: str, rows: Rows) -> list[int]:
    """Row counts, rising fourfold to the one that everybody gets who is fast enough."""
    shape = contender.shape
    if path in LIVE_PATHS:
        full = len(rows.payoffs) - WARM_ROWS
    elif path == "choose_many":
        full = min(max(2**34 // (shape.arms * shape.features**2), 1024), LOG_ROWS)
    else:
        full = LOG_ROWS
    every_arm = path == "fit" or (path == "replay" and contender.pool_from_log)
    least = min(shape.arms if every_arm else 2, full)
    return [full // 4**step for step in range(10, -1, -1) if full // 4**step >= least]


def calibrate(contender: Contender, path: str, rows: Rows, counts: list[int]) -> int:
    """The most rows that fit the time box. It doubles as the warm-up."""
    seconds_for(contender, path, rows, counts[0])
    before = seconds_for(contender, path, rows, counts[0])
    for count in counts[1:-1]:
        # A second look before stopping, since a new size may compile code, or meet a hiccup.
        for _ in range(2):
            seconds = seconds_for(contender, path, rows, count)
            # While a fixed cost dominates, stopping would understate the rate.
            if seconds < 2 * before or seconds + 4 * (seconds - before) < LONGEST_CALL[path]:
                break
        else:
            return count
        before = seconds
    return counts[-1]


def rate_of(contender: Contender, path: str, rows: Rows, count: int) -> float:
    calls, seconds, deadline = 0, 0.0, time.perf_counter() + 3 * SHORTEST_REPEAT
    while not calls or (seconds < SHORTEST_REPEAT and time.perf_counter() < deadline):
        calls, seconds = calls + 1, seconds + seconds_for(contender, path, rows, count)
    return calls * count / seconds


def measure(contender: Contender, path: str, rows: Rows) -> dict:
    if not getattr(contender, path, None):
        return {"status": "no such path"}
    best, count, counts = {"rate": 0.0}, 0, sizes(contender, path, rows)
    for route, threads in itertools.product(contender.routes.get(path, [""]), contender.blas_threads):
        contender.route = route
        with threadpoolctl.threadpool_limits(threads, user_api="blas"):
            count = count or calibrate(contender, path, rows, counts)
            for _ in range(REPEATS):
                rate = rate_of(contender, path, rows, count)
                if rate > best["rate"]:
                    best = {"rate": rate, "rows": count, "route": route, "blas_threads": threads}
                elif rate < best["rate"] / 2:
                    break
    return {"status": "ok", **best}


def main() -> None:
    job = json.loads(sys.argv[1])
    entry, folder = CONTENDERS[job["contender"]], Path(job["folder"])
    kind = getattr(importlib.import_module(f"contenders.{entry.module}"), entry.class_name)

    def report(**record: object) -> None:
        with Path(job["output"]).open("a") as file:
            print(json.dumps(record), file=file)

    for shape in map(Shape._make, job["shapes"]):
        training, rows = (Rows.load(folder / f"{shape}-{part}.npz") for part in ("training", "timed"))
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            contender = kind(shape, training, Path(scratch))
            for path in job["paths"]:
                start = time.perf_counter()
                try:
                    result = measure(contender, path, rows)
                except Exception as error:
                    traceback.print_exc()
                    result = {"status": "failed", "error": repr(error)}
                contender.route = ""
                report(shape=str(shape), path=path, **result)
                if result["status"] == "ok":
                    took = time.perf_counter() - start
                    print(f"  {shape} {path}: {result['rate']:,.0f}/s (took {took:.1f} s)", file=sys.stderr)
            if job["check"] and hasattr(contender, "difference"):
                report(shape=str(shape), difference=contender.difference(rows))
    pools = [pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]
    report(
        versions={name: importlib.metadata.version(name) for name in (entry.package, "numpy")},
        blas=sorted({f"{p['internal_api']} {p['version']} {p.get('architecture', '')}" for p in pools}),
    )


if __name__ == "__main__":
    main()
