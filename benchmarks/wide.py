"""The sparse policies on a million one-hot features: regret, calibration, speed and memory.

Run `python benchmarks/wide.py [SPEC]...`.
"""

import pickle
import sys
import time

import numpy as np
import polars as pl

import manyarm as ma
from manyarm.logs.log import Log, Pools
from manyarm.worlds.base import World, drawn_rewards, played_uniformly, spans, streams

ARMS, COLUMNS, VALUES = 10, 30, 35_000
ROUNDS, SINGLE_ROUNDS = 300_000, 20_000


class Ads(World):
    """Each column has a Zipf-like vocabulary. Every value moves the click rate, and a tenth favour an arm."""

    def blocks(self, rounds, seed):
        truth, users, luck, logger = streams(seed, 4)
        shape, columns = (COLUMNS, VALUES), np.arange(COLUMNS)
        common, favourites = truth.normal(0, 0.1, shape), truth.integers(ARMS, size=shape)
        pulls, levels = (
            truth.normal(0, 0.7, shape) * (truth.random(shape) < 0.1),
            truth.normal(-3.3, 0.1, ARMS),
        )
        header = Log([], tuple(range(ARMS)), Pools.of([range(ARMS)]))
        for span in spans(rounds, COLUMNS):
            values = (VALUES ** users.random((len(span), COLUMNS))).astype(int) - 1
            logits = levels + common[columns, values].sum(axis=1, keepdims=True)
            np.add.at(logits, (span[:, None] - span[0], favourites[columns, values]), pulls[columns, values])
            rates = 1 / (1 + np.exp(-logits))
            contexts = pl.DataFrame({f"c{i}": "v" + pl.Series(values[:, i]).cast(str) for i in columns})
            yield played_uniformly(header, logger, contexts, rates, drawn_rewards(luck, rates, None))


def rate(count, job):
    start = time.process_time()
    job()
    return f"{count / (time.process_time() - start):,.0f}"


def report(spec):
    run = ma.simulate(spec, Ads(), ROUNDS)
    bandit, log = run.bandit, Ads().log(ROUNDS + SINGLE_ROUNDS)[ROUNDS:]
    contexts, clicks = log.contexts.to_dicts(), log.rewards.tolist()
    predicted = np.mean([[score.mean for score in bandit.scores(it).values()] for it in contexts])

    def play():
        for context, click in zip(contexts, clicks, strict=True):
            bandit.learn(bandit.choose(context), click)

    jobs = {
        "choose + learn": play,
        "choose_many": lambda: bandit.choose_many(log),
        "fit": lambda: bandit.fit(log),
    }
    print(f"{spec}: regret {run.regret / run.uniform_regret:.1%} of uniform's")
    print(f"  click rate {log.rewards.mean():.4f}, predicted {predicted:.4f}")
    print(f"  state: {len(pickle.dumps(bandit)) / 2**20:.1f} MiB")
    for name, job in jobs.items():
        job()
        print(f"  {name}: {rate(len(log), job)} rows per CPU second", flush=True)


if __name__ == "__main__":
    for spec in sys.argv[1:] or ["sparse-ts", "sparse-ucb", "linucb:alpha=0.2"]:
        report(spec)
