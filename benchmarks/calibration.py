"""How often compare says ship, and how often its lift intervals miss, on logs whose truth is known.

It judges the default candidates. Each log's result is cached, so clear the cache after a change.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import polars as pl

import manyarm as ma
from known_truth import chosen, learned
from machine import HERE, print_table

ARMS = 5


def uniform(x, kind, time):
    return np.ones((len(x), ARMS)), 0.03


def skewed(x, kind, time):
    return np.tile(0.4 ** np.arange(ARMS), (len(x), 1)), 0.01


def epsilon_greedy(x, kind, time):
    return 0.02 + 0.9 * np.eye(ARMS)[kind], 0.005


def drifting(x, kind, time):
    return 0.04 + 0.8 * np.eye(ARMS)[(time * ARMS).astype(int)], (0.005 + 0.04 * time)[:, None]


def fallback(x, kind, time):
    strangers = (x > 1.4)[:, None]
    return np.where(strangers, np.eye(ARMS)[0], 1.0), np.where(strangers, 0.005, 0.1)


def softmax(x, kind, time):
    return np.exp(np.outer(x, np.linspace(-1.5, 1.5, ARMS))), 1 / (1 + np.exp(4.5 - 1.2 * x[:, None]))


def softmax_reversed(x, kind, time):
    odds, rates = softmax(x, kind, time)
    return odds, 1 - rates


def learning(x, kind, time):
    return None, 0.05


def repeated_users(x, kind, time):
    return np.tile(0.7 ** np.arange(ARMS), (len(x), 1)), 0.05


def real_gain(x, kind, time):
    return np.ones((len(x), ARMS)), 0.03 + 0.05 * np.eye(ARMS)[kind]


# Each gives the logger's odds, unless it learns, and the click rates. Only in the last do arms differ.
DESIGNS = {
    "Uniform logger, 3% clicks": uniform,
    "Skewed logger, 1% clicks": skewed,
    "Contextual epsilon-greedy logger, 0.5% clicks": epsilon_greedy,
    "Drifting logger and click rate": drifting,
    "8% of users always get one arm, and rarely click": fallback,
    "Softmax logger with tiny propensities, 2% clicks": softmax,
    "The same, 98% rewarded": softmax_reversed,
    "A logger that learns, with decaying exploration, 5% clicks": learning,
    "20 rows a user, each with tastes of their own": repeated_users,
    "A real gain: each kind of user has an arm at 8%, not 3%": real_gain,
}


def drawn(design, rows: int, seed: list[int]) -> ma.Log:
    random = np.random.default_rng(seed)
    x, kind = random.normal(size=rows), random.integers(3, size=rows)
    users, tastes = None, 1.0
    if design is repeated_users:
        users = random.integers(rows // 20, size=rows)
        x, kind, tastes = x[users], kind[users], 3 * random.beta(0.5, 1, (rows // 20, ARMS))[users]
    odds, rates = design(x, kind, np.arange(rows) / rows)
    clicks, draws = random.random((rows, ARMS)) < rates * tastes, random.random((rows, 1))
    if odds is None:
        shares, arms = learned(kind, clicks, draws)
    else:
        shares = odds / odds.sum(axis=1, keepdims=True)
        arms = chosen(shares, draws)
    shown, contexts = (np.arange(rows), arms), pl.DataFrame({"x": x, "kind": np.array(["a", "b", "c"])[kind]})
    return ma.Log.from_arrays(contexts, arms, clicks[shown], shares[shown], users=users)


def outcome(log: ma.Log) -> dict:
    result = ma.compare(log)
    misses = {one.policy: not one.lift_low <= 0 <= one.lift_high for one in result.policies}
    return {"shipped": result.verdict.policy, "blocked": not result.checks.ok, "misses": misses}


def summary(name: str, results: list[dict], null: bool) -> list[str]:
    ships, blocked = (np.mean([bool(it[key]) for it in results]) for key in ("shipped", "blocked"))
    misses = np.mean([miss for it in results for miss in it["misses"].values()])
    return [name, str(len(results)), f"{ships:.1%}", f"{misses:.1%}" if null else "", f"{blocked:.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=200)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--seconds", type=float, default=np.inf, help="start no round of logs after this long"
    )
    parser.add_argument("--cache", type=Path, default=HERE / ".regret-cache" / "calibration")
    options, start, results = parser.parse_args(), time.monotonic(), {name: [] for name in DESIGNS}
    options.cache.mkdir(parents=True, exist_ok=True)
    for turn in range(options.logs):
        if not (path := options.cache / f"{options.seed}-{options.rows}-{turn}.json").exists():
            if time.monotonic() - start > options.seconds:
                break
            logs = (
                drawn(it, options.rows, [options.seed, turn, number])
                for number, it in enumerate(DESIGNS.values())
            )
            path.write_text(json.dumps(list(map(outcome, logs))))
        for own, result in zip(results.values(), json.loads(path.read_text()), strict=True):
            own.append(result)
    nulls = [result for name, own in results.items() if DESIGNS[name] is not real_gain for result in own]
    table = [summary(name, own, DESIGNS[name] is not real_gain) for name, own in results.items()]
    heads = ["Design", "Logs", "ship", "Lift intervals that miss", "A check fails"]
    print_table(heads, [*table, summary("All with nothing to win", nulls, True)])
    table = []
    for policy in dict.fromkeys(policy for result in nulls for policy in result["misses"]):
        own = [it for it in nulls if policy in it["misses"]]
        rates = np.mean([(it["shipped"] == policy, it["misses"][policy]) for it in own], axis=0)
        table.append([policy, str(len(own)), *(f"{rate:.1%}" for rate in rates)])
    print_table(["Candidate", "Logs with nothing to win", "Shipped", "Lift interval misses"], table)


if __name__ == "__main__":
    main()
