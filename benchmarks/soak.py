"""Long runs: scores after a million single updates, and memory after a million distinct ids."""

import argparse
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import manyarm as ma
from machine import peak_megabytes, print_table

ARMS, FEATURES, ITEM_FEATURES = 10, 8, 3
BLOCK = 10_000
TOLERANCE = 1e-8


def design(contexts: np.ndarray, arms: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Rows of the joint regression: x in the arm's own columns, then x ⊗ item features, if there are any."""
    terms = np.hstack([np.eye(ARMS), items])[arms]
    return (terms[:, :, None] * contexts[:, None, :]).reshape(len(contexts), -1)


def drift(policy: str, item_features: int, updates: int) -> tuple[float, float]:
    """The largest differences of the mean and of the sd from one direct ridge solve."""
    random = np.random.default_rng(1)
    items = random.normal(size=(ARMS, item_features))
    bandit = ma.Bandit(policy, dict(enumerate(items)) if item_features else list(range(ARMS)), seed=1)
    # Correlated features in unequal units, since rounding builds up fastest where V is ill conditioned.
    mixing = (np.eye(FEATURES) + 0.5) * np.geomspace(0.1, 10, FEATURES)
    truth = random.normal(size=(FEATURES, ARMS)) / np.abs(mixing).sum(axis=0)[:, None]
    width = FEATURES * (ARMS + item_features)
    # Extended precision keeps the reference's own rounding out of the difference.
    gram, moment = np.eye(width, dtype=np.longdouble), np.zeros(width, np.longdouble)
    for start in range(0, updates, BLOCK):
        contexts = random.normal(size=(min(BLOCK, updates - start), FEATURES)) @ mixing
        payoffs, arms = contexts @ truth + random.normal(size=(len(contexts), ARMS)), []
        for x, payoff in zip(contexts, payoffs.tolist(), strict=True):
            decision = bandit.choose(x)
            bandit.learn(decision, payoff[decision.arm])
            arms.append(decision.arm)
        rows = design(contexts, np.array(arms), items)
        gram += rows.T @ rows
        moment += rows.T @ payoffs[np.arange(len(arms)), arms]
    probes = random.normal(size=(100, FEATURES)) @ mixing
    rows = design(probes.repeat(ARMS, axis=0), np.tile(np.arange(ARMS), len(probes)), items)
    solved = solve(gram, rows.T)
    means, sds = moment @ solved, np.sqrt((rows.T * solved).sum(axis=0))
    scores = np.array([(score.mean, score.sd) for x in probes for score in bandit.scores(x).values()])
    return float(np.abs(scores[:, 0] - means).max()), float(np.abs(scores[:, 1] - sds).max())


def solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    """LAPACK works in float64, so one step of refinement recovers the rest."""
    rough = np.linalg.solve(matrix.astype(float), right).astype(matrix.dtype)
    return rough + np.linalg.solve(matrix.astype(float), (right - matrix @ rough).astype(float))


def distinct_ids(count: int) -> list[list[str]]:
    """The encoder's width and the process's peak memory, as every round brings an id never seen before."""
    random, bandit = np.random.default_rng(1), ma.Bandit("linucb", ["a", "b", "c"], seed=1)
    rows = []
    for seen in range(1, count + 1):
        decision = bandit.choose({"user": f"user-{seen}", "age": random.uniform(18, 80)})
        bandit.learn(decision, float(random.random() < 0.1))
        if seen in (count // 100, count // 10, count):
            # The width is not public: it is read from the state that pickling would write.
            rows.append([f"{seen:,}", str(bandit.__getstate__().contexts.width), f"{peak_megabytes():.0f}"])
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=1_000_000, help="and ids; default: %(default)s")
    updates = parser.parse_args().updates
    if updates < 1:
        parser.error("--updates must be at least 1")
    gaps = {
        "linucb": drift("linucb", 0, updates),
        "hybrid-linucb": drift("hybrid-linucb", ITEM_FEATURES, updates),
    }
    print_table(
        [f"Largest difference from a direct solve after {updates:,} updates", "mean", "sd"],
        [[policy, *(f"{gap:.1e}" for gap in pair)] for policy, pair in gaps.items()],
    )
    # A new process, whose peak owes nothing to the runs above.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        print_table(
            ["Distinct ids", "Encoder width", "Peak MB"], process.submit(distinct_ids, updates).result()
        )
    return not np.max(list(gaps.values())) <= TOLERANCE


if __name__ == "__main__":
    sys.exit(main())
