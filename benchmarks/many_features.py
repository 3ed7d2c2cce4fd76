"""What `log-dual-bandit` earns on logs with many features, with a prior for each and with one for all.

Each figure is the share of the way from uniform choice to the best arm, on new rows whose truth is known.
"""

import argparse
import time
from unittest.mock import patch

import numpy as np
import scipy.sparse
from scipy.special import expit, softmax

import manyarm as ma
from machine import print_table

ARMS, WORDS, NEW_ROWS = 10, 5_000, 3_000


def queries(random: np.random.Generator, rows: int) -> scipy.sparse.csr_array:
    """Twenty draws by Zipf's law."""
    words = (WORDS ** random.random(20 * rows)).astype(int)
    counts = scipy.sparse.csr_array((np.ones(len(words)), (np.arange(rows).repeat(20), words)), (rows, WORDS))
    return counts.minimum(1.0)


def numbers(random: np.random.Generator, rows: int) -> np.ndarray:
    return random.normal(size=(rows, 300))


def embeddings(random: np.random.Generator, rows: int) -> np.ndarray:
    return random.normal(size=(rows, 10)) @ random.normal(size=(10, 300)) / 3 + numbers(random, rows) / 3


# The contexts, and which of their columns bear on the reward.
PROBLEMS = {
    "20 of 5,000 words": (queries, slice(10, 30)),
    "All 5,000 words": (queries, slice(None)),
    "5 of 300 numbers": (numbers, slice(5)),
    "All 300 numbers": (numbers, slice(None)),
    "300 numbers from 10 factors": (embeddings, slice(None)),
}


def measured(problem: str, rows: int, seed: int) -> np.ndarray:
    """The logger's share, then the policy's share and CPU seconds, each way."""
    (draw, telling), random = PROBLEMS[problem], np.random.default_rng(seed)
    x = draw(random, rows + NEW_ROWS)
    effects = x[:, telling] @ random.normal(size=(x[:, telling].shape[1], ARMS))
    effects -= effects.mean(axis=0)
    rates = expit(effects / effects.std() - 2.8)
    chances = 0.3 / ARMS + 0.7 * softmax(effects / effects.std(), axis=1)
    arms = (chances.cumsum(axis=1) < random.random((len(rates), 1))).sum(axis=1)[:rows]
    shown = np.arange(rows), arms
    log, truth = (
        ma.Log.from_arrays(x[:rows], arms, random.random(rows) < rates[shown], chances[shown]),
        rates[rows:],
    )

    def share(values: np.ndarray) -> float:
        return (values.mean() - truth.mean()) / (truth.max(axis=1).mean() - truth.mean())

    def trained() -> list[float]:
        start, bandit = time.process_time(), ma.Bandit("log-dual-bandit:floor=0", seed=0).fit(log)
        seconds = time.process_time() - start
        return [share(truth[np.arange(NEW_ROWS), bandit.choose_many(x[rows:]).arms]), seconds]

    with patch("manyarm.training.focus.Focus.learned", return_value=None):
        alike = trained()
    return np.array([share((chances[rows:] * truth).sum(axis=1)), *alike, *trained()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--seeds", type=int, default=2)
    options, table = parser.parse_args(), []
    for problem in PROBLEMS:
        logger, *figures = np.mean(
            [measured(problem, options.rows, it) for it in range(options.seeds)], axis=0
        )
        cells = (f"{share:.0%}, {seconds:.1f} s" for share, seconds in (figures[:2], figures[2:]))
        table.append([problem, f"{logger:.0%}", *cells])
    print_table(["What bears on the reward", "The logger", "One prior", "A prior for each feature"], table)


if __name__ == "__main__":
    main()
