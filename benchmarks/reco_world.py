"""manyarm's RecoGym world beside the real package: click rates, the mix of events, and speed."""

import argparse
import json
import subprocess
import sys
import time
from typing import Any

import numpy as np

from machine import clean_environment, describe, peak_megabytes, print_table
from peers import python_of

LOGGERS = ("uniform", "popularity", "epsilon-greedy")
ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "POLARS_MAX_THREADS"), "1")


def theirs(products: int, logger: str, users: int) -> dict[str, Any]:
    """Driven by `step`, since `generate_logs` ends each visit with a row that was never played.

    Only the time inside the package counts: not the logger's, and no table is built.
    """
    from recogym import env_1_args
    from recogym.envs import RecoEnv1
    from recogym.envs.reco_env_v1 import ff

    ff(np.zeros(products))  # compiles it
    env = RecoEnv1()
    env.init_gym(env_1_args | {"random_seed": 42, "num_products": products, "number_of_flips": products // 2})
    env.reset_random_seed(1)
    random, tallies, seconds = np.random.default_rng(0), np.zeros((users, 4)), 0.0
    for user, tally in enumerate(tallies):
        env.reset(user)
        counts, arm, done = np.zeros(products), None, False
        while not done:
            start = time.process_time()
            observation, click, done, _ = env.step(arm)
            seconds += time.process_time() - start
            views = [view["v"] for view in observation.sessions()]
            rate = 0.0 if arm is None else ff(env.cached_state_seed)[arm]
            tally += len(views), arm is not None, click or 0, rate
            if views:
                np.add.at(counts, views, 1)
                laws = np.ones(products), counts, np.where(counts > 0, 1, 0.01)
                bounds = np.cumsum(laws[LOGGERS.index(logger)])
            arm = int(bounds.searchsorted(random.random() * bounds[-1], "right"))
    return summary(tallies[:, :3], percent(tallies[:, 3], tallies[:, 1]), seconds)


def ours(products: int, logger: str, users: int) -> dict[str, Any]:
    """The time includes the logger, and building the frame."""
    from manyarm.worlds import RecoWorld

    world = RecoWorld(products)
    world.events(10)
    start = time.process_time()
    events = world.events(users, logger)
    seconds = time.process_time() - start
    shown = events["kind"] == "bandit"
    columns = ~shown, shown, events["click"].fill_null(0)
    tallies = np.column_stack([np.bincount(events["user"], column) for column in columns])
    test = world.ab_test(logger, 20_000)
    return summary(tallies, (100 * test.value, 100 * (test.high - test.value) / 1.96), seconds)


def mean_of(values: np.ndarray) -> tuple[float, float]:
    return values.mean(), values.std(ddof=1) / len(values) ** 0.5


def percent(clicks: np.ndarray, shown: np.ndarray) -> tuple[float, float]:
    rate = clicks.sum() / shown.sum()
    return mean_of(100 * (rate + (clicks - rate * shown) / shown.mean()))


def summary(tallies: np.ndarray, true_rate: tuple[float, float], seconds: float) -> dict[str, Any]:
    """Means with their standard errors, from each user's organic events, bandit events and clicks."""
    organic, shown, clicks = tallies.T
    return {
        "figures": [true_rate, percent(clicks, shown), mean_of(organic), mean_of(shown)],
        "speed": (organic.sum() + shown.sum()) / seconds,
    }


def costs(products: int, logger: str, users: int) -> dict[str, Any]:
    """A/B tests of 10,000 users, with a policy that costs next to nothing, and then one long log."""
    from manyarm.decision import Decisions
    from manyarm.worlds import RecoWorld

    class First:
        def choose_many(self, contexts: np.ndarray) -> Decisions:
            return Decisions(np.zeros(len(contexts), int), np.ones(len(contexts)))

    world, seconds = RecoWorld(products), []
    world.logged(10)
    for deterministic in (True, False):
        start = time.process_time()
        world.ab_test(First(), 10_000, deterministic=deterministic)
        seconds.append(time.process_time() - start)
    start = time.process_time()
    rows = len(world.logged(users, logger))
    return {"seconds": [*seconds, time.process_time() - start], "rows": rows, "peak": peak_megabytes()}


def measured(job: str, *arguments: object) -> dict[str, Any]:
    python = python_of("recogym") if job == "theirs" else sys.executable
    command = [python, __file__, "--job", json.dumps([job, *arguments])]
    run = subprocess.run(
        command, env=clean_environment() | ONE_THREAD, capture_output=True, text=True, check=False
    )
    if run.returncode:
        sys.exit(run.stderr)
    return json.loads(run.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--products", type=int, nargs="+", default=[10, 100])
    parser.add_argument("--loggers", nargs="+", choices=LOGGERS, default=LOGGERS[:2])
    parser.add_argument("--users", type=int, default=130_000, help="in manyarm's world")
    parser.add_argument("--peer-users", type=int, default=2000, help="in the real package")
    parser.add_argument("--job", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        job, *arguments = json.loads(options.job)
        print(json.dumps({"theirs": theirs, "ours": ours, "costs": costs}[job](*arguments)))
        return
    if not python_of("recogym").exists():
        parser.error("recogym is not installed: run benchmarks/install_peers.py recogym")
    print(describe(), "CPU time on one thread; ± is one standard error")
    rows, cost_rows = [], []
    for products in options.products:
        for logger in options.loggers:
            real = measured("theirs", products, logger, options.peer_users)
            own = measured("ours", products, logger, options.users)
            for name, result in (("recogym", real), ("manyarm", own)):
                figures = zip(result["figures"], (3, 3, 1, 1), strict=True)
                cells = [f"{mean:.{places}f} ± {error:.{places}f}" for (mean, error), places in figures]
                speed = f"{round(result['speed'], -2):,.0f}"
                ratio = f" ({own['speed'] / real['speed']:.0f}x)" if result is own else ""
                rows.append([f"{products:,}", logger, name, *cells, speed + ratio])
                print(*rows[-1], sep="  ", file=sys.stderr)
        cost = measured("costs", products, "uniform", options.users)
        seconds = [f"{it:.2f} s" for it in cost["seconds"]]
        cost_rows.append([f"{products:,}", *seconds, f"{cost['rows']:,}", f"{cost['peak']:,.0f} MB"])
        print(*cost_rows[-1], sep="  ", file=sys.stderr)
    print_table(
        [
            "Products",
            "Logger",
            "World",
            "True CTR, %",
            "Drawn CTR, %",
            "Organic",
            "Bandit",
            "Events a second",
        ],
        rows,
    )
    print_table(
        ["Products", "`ab_test`, deterministic", "`ab_test`", "`logged`", "Its rows", "Peak memory"],
        cost_rows,
    )


if __name__ == "__main__":
    main()
