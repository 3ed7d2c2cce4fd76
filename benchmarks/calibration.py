"""How often compare says ship, and how often its lift intervals miss, on logs whose truth is known."""

import argparse
from collections import Counter

import numpy as np
import polars as pl

import manyarm as ma
from machine import print_table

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


def real_gain(x, kind, time):
    return np.ones((len(x), ARMS)), 0.03 + 0.05 * np.eye(ARMS)[kind]


# Each gives the logger's odds and the true click rates. In all but the last, every arm is as good.
DESIGNS = {
    "Uniform logger, 3% clicks": uniform,
    "Skewed logger, 1% clicks": skewed,
    "Contextual epsilon-greedy logger, 0.5% clicks": epsilon_greedy,
    "Drifting logger and click rate": drifting,
    "8% of users always get one arm, and rarely click": fallback,
    "Softmax logger with tiny propensities, 2% clicks": softmax,
    "The same, 98% rewarded": softmax_reversed,
    "A real gain: each kind of user has an arm at 8%, not 3%": real_gain,
}


def drawn(design, rows: int, seed: int) -> ma.Log:
    random = np.random.default_rng(seed)
    x, kind = random.normal(size=rows), random.integers(3, size=rows)
    odds, rates = design(x, kind, np.arange(rows) / rows)
    shares = odds / odds.sum(axis=1, keepdims=True)
    arms = (shares.cumsum(axis=1)[:, :-1] < random.random((rows, 1))).sum(axis=1)
    shown = np.arange(rows), arms
    clicks = random.random(rows) < np.broadcast_to(rates, shares.shape)[shown]
    contexts = pl.DataFrame({"x": x, "kind": np.array(["a", "b", "c"])[kind]})
    return ma.Log.from_arrays(contexts, arms, clicks, shares[shown])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=int, default=200)
    parser.add_argument("--rows", type=int, default=10_000)
    options, table = parser.parse_args(), []
    for name, design in DESIGNS.items():
        results = [
            ma.compare(drawn(design, options.rows, seed), ["linucb", "auto"]) for seed in range(options.logs)
        ]
        ships = np.mean([result.verdict.decision == "ship" for result in results])
        misses = Counter(
            one.policy
            for result in results
            for one in result.policies
            if not one.lift_low <= 0 <= one.lift_high
        )
        worst = max(misses.values(), default=0) / options.logs
        table.append([name, f"{ships:.1%}", "" if design is real_gain else f"{worst:.1%}"])
    print_table(["Design", "ship", "Lift interval misses, worst candidate"], table)


if __name__ == "__main__":
    main()
