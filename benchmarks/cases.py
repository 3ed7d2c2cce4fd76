"""A top-10 decision of `contextual-epsilon` over many cases and documents, beside a vectorised NumPy scan.

The scan does only what the paper asks: the nearest case, epsilon, and that case's best documents. It has its
similarities worked out in advance, takes concepts as numbers and checks nothing. Ours is the whole of
`Bandit.choose`, which also pools cases and says why.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import manyarm as ma
from machine import describe, print_table

# How many children each level of an ontology has.
BRANCHES = {"place": (4, 5, 10), "time": (2, 4, 6), "company": (3, 4, 5)}
SLOTS, CRITICAL, THRESHOLD, MAX_EPSILON = 10, 5, 0.8, 0.5
QUERIES, REPEATS = 1000, 5


def tree_of(branches: tuple[int, ...]) -> tuple[dict[str, str], list[str]]:
    """A mapping of child to parent, and the leaves. A concept's name is its path."""
    parents, level = {}, ["any"]
    for count in branches:
        children = {f"{parent}.{child}": parent for parent in level for child in range(count)}
        parents, level = parents | children, list(children)
    return parents, level


def similarities_of(leaves: list[str]) -> np.ndarray:
    paths = np.array([leaf.split(".") for leaf in leaves])
    shared = np.cumprod(paths[:, None] == paths, axis=2).sum(axis=2)
    return (shared / paths.shape[1] / len(BRANCHES)).astype(np.float32)


class Scan:
    def __init__(self, tables, cases, critical, case_of_row, documents, clicks, count) -> None:
        self.tables, self.cases, self.critical, self.count = tables, cases, critical, count
        pairs, pair_of_row = np.unique(case_of_row * count + documents, return_inverse=True)
        self.rates = (np.bincount(pair_of_row, clicks) + 1) / (np.bincount(pair_of_row) + 20)
        self.documents, self.starts = (
            pairs % count,
            np.searchsorted(pairs // count, np.arange(cases.shape[1] + 1)),
        )
        self.rng = np.random.default_rng(0)
        self.total, self.part = np.empty((2, cases.shape[1]), np.float32)

    def choose(self, concepts) -> tuple[list[int], float]:
        rows = [table[concept] for table, concept in zip(self.tables, concepts, strict=True)]
        rows[0].take(self.cases[0], out=self.total, mode="clip")
        for row, column in zip(rows[1:], self.cases[1:], strict=True):
            self.total += row.take(column, out=self.part, mode="clip")
        case = self.total.argmax()
        nearness = sum(row[column] for row, column in zip(rows, self.critical, strict=True)).max()
        own = slice(self.starts[case], self.starts[case + 1])
        best = iter(self.documents[own][np.argsort(-self.rates[own])[:SLOTS]].tolist())
        blind = self.rng.random(SLOTS) < MAX_EPSILON * (1 - nearness / THRESHOLD)
        others = self.rng.integers(self.count, size=SLOTS).tolist()
        return [
            other if draw else next(best, other) for draw, other in zip(blind, others, strict=True)
        ], self.total[case]


def seconds_each(jobs) -> list[float]:
    """The best of several turns for each (function, inputs), taken in alternation."""

    def turn(function, inputs) -> float:
        start = time.perf_counter()
        for each in inputs:
            function(each)
        return (time.perf_counter() - start) / len(inputs)

    return np.min([[turn(*job) for job in jobs] for _ in range(REPEATS)], axis=0).tolist()


def measure(case_count: int, documents: int, rows_a_case: int, neighbours: int) -> list[str]:
    rng = np.random.default_rng(0)
    trees, leaves = zip(*map(tree_of, BRANCHES.values()), strict=True)
    sizes = tuple(map(len, leaves))

    def drawn(count: int) -> np.ndarray:
        return np.array(np.unravel_index(rng.choice(np.prod(sizes), count, replace=False), sizes))

    def named(concepts: np.ndarray) -> pl.DataFrame:
        return pl.DataFrame(
            {key: pl.Series(own)[it] for key, own, it in zip(BRANCHES, leaves, concepts, strict=True)}
        )

    cases, critical, queries = drawn(case_count), drawn(CRITICAL), drawn(QUERIES)
    case_of_row = rng.permutation(np.arange(case_count * rows_a_case) % case_count)
    shown = rng.integers(documents, size=len(case_of_row))
    clicks = rng.random(len(shown)) < rng.beta(1, 15, documents)[shown]
    options = {
        "threshold": THRESHOLD,
        "max_epsilon": MAX_EPSILON,
        "half_life": None,
        "neighbours": neighbours,
    }
    policy = ma.policies.contextual_epsilon(
        dict(zip(BRANCHES, trees, strict=True)), named(critical).to_dicts(), **options
    )
    bandit = ma.Bandit(policy, range(documents), seed=0)
    bandit.fit(ma.Log.from_arrays(named(cases[:, case_of_row]), shown, clicks, 1 / documents))
    scan = Scan(list(map(similarities_of, leaves)), cases, critical, case_of_row, shown, clicks, documents)
    contexts, numbers = named(queries).to_dicts(), queries.T.tolist()
    gaps = [
        bandit.choose(one, k=SLOTS).why.case_similarity - scan.choose(other)[1]
        for one, other in zip(contexts, numbers, strict=True)
    ]
    ours, theirs = seconds_each(
        [(lambda context: bandit.choose(context, k=SLOTS), contexts), (scan.choose, numbers)]
    )
    with tempfile.TemporaryDirectory() as folder:
        bandit.save(path := Path(folder, "model"))
        size = path.stat().st_size
    counts = [f"{count:,}" for count in (case_count, documents, len(scan.documents), neighbours)]
    times = [f"{1e6 * ours:.1f}", f"{1e6 * theirs:.0f}", f"{theirs / ours:.1f}x"]
    return [*counts, *times, f"{np.abs(gaps).max():.0e}", f"{size / len(scan.documents):.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    shapes = ["100000x10000x10", "100000x10000x40", "1000x10000x1000", "10000x100x10"]
    parser.add_argument("--neighbours", nargs="+", type=int, default=[1, ma.models.Cases.neighbours])
    parser.add_argument("--shapes", nargs="+", default=shapes, metavar="CASESxDOCUMENTSxROWS_A_CASE")
    asked = parser.parse_args()
    rows = [measure(*map(int, shape.split("x")), it) for shape in asked.shapes for it in asked.neighbours]
    print(describe())
    header = ["Cases", "Documents", "Pairs", "Cases read", "manyarm, µs", "NumPy, µs", "Speed-up"]
    print_table([*header, "Largest gap in similarity", "Saved bytes a pair"], rows)


if __name__ == "__main__":
    main()
