"""Inputs at the edges of real use, as plain values that any library's environment can read."""

import random
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    arms: int
    numbers: int = 6  # beside two categories
    levels: int = 30  # of the second category
    item_features: bool = False
    pool: int | None = None  # how many of the arms come with each call
    k: int = 1


CASES = {
    "5 arms, 3 values": Case(5, numbers=1),
    "50 arms": Case(50),
    "10,000 arms": Case(10_000),
    "300 of 10,000 arms a call": Case(10_000, pool=300),
    "20 of 200 items a call": Case(200, item_features=True, pool=20),
    "300 of 100,000 items a call": Case(100_000, item_features=True, pool=300),
    "100,000 items": Case(100_000, item_features=True),
    "1,000 features, 20 arms": Case(20, numbers=1_000),
    "A million levels, 50 arms": Case(50, levels=10**6),
    "Lists of 3 from 50": Case(50, k=3),
    "Lists of 20 from 1,000": Case(1_000, k=20),
}
PATHS = {
    "first": "A new bandit's first rounds",
    "fit": "Rows fitted",
    "rounds": "Rounds after that",
    "batch": "Rows chosen for in a batch",
}
LOG_ROWS, FEW_ROUNDS, MOST_ROUNDS = 20_000, 1_000, 20_000


class Visit(NamedTuple):
    context: dict
    pool: list | dict | None
    clicks: list[int]


class Logged(NamedTuple):
    """A uniform logger's rows."""

    contexts: dict[str, np.ndarray]
    shown: np.ndarray
    clicks: np.ndarray


def catalogue(case: Case) -> list | dict:
    draw, ids = random.Random(0), [f"item{number}" for number in range(case.arms)]
    if not case.item_features:
        return ids
    return {
        arm: {"topic": f"t{draw.randrange(12)}", "price": draw.lognormvariate(3, 1), "age": draw.random()}
        for arm in ids
    }


def logged(case: Case, rows: int, seed: int) -> Logged:
    draw = np.random.default_rng(seed)
    contexts = {f"x{number}": draw.normal(size=rows) for number in range(case.numbers)}
    contexts["device"] = draw.choice(["phone", "desktop"], rows)
    contexts["place"] = np.char.add("p", draw.integers(case.levels, size=rows).astype(str))
    clicks = draw.random((rows, case.k)) < np.where(contexts["x0"] > 0, 0.15, 0.05)[:, None]
    return Logged(contexts, draw.integers(case.arms, size=rows), clicks.astype(int))


def mappings(contexts: dict[str, np.ndarray]) -> Iterator[dict]:
    for row in zip(*(column.tolist() for column in contexts.values()), strict=True):
        yield dict(zip(contexts, row, strict=True))


def visits(case: Case, arms: list | dict, seed: int = 1) -> Iterator[Visit]:
    draw, ids = random.Random(seed), list(arms)
    while True:
        rows = logged(case, 200, draw.getrandbits(32))
        for context, clicks in zip(mappings(rows.contexts), rows.clicks.tolist(), strict=True):
            pool = draw.sample(ids, case.pool) if case.pool else None
            if pool and case.item_features:
                pool = {arm: arms[arm] for arm in pool}
            yield Visit(context, pool, clicks)


def rounds_a_second(play: Callable[[Visit], object], stream: Iterator[Visit], seconds: float) -> float:
    """By CPU time. Making the visits is off the clock."""
    rounds, spent = 0, 0.0
    # A slow case gets longer, so that one pause does not make its figure.
    while rounds < MOST_ROUNDS and spent < seconds * (1 if rounds > FEW_ROUNDS else 3):
        batch = [next(stream) for _ in range(min(rounds // 4 + 1, 50))]
        start = time.process_time()
        for visit in batch:
            play(visit)
        rounds, spent = rounds + len(batch), spent + time.process_time() - start
    return rounds / spent


def rows_a_second(prepared: Callable[[int], Callable[[], object]], seconds: float) -> float:
    """By CPU time, on ever larger batches. `prepared` gives the job for so many rows, off the clock."""
    rows, spent = 1, 0.0
    while rows < LOG_ROWS and spent < seconds / 2:
        job = prepared(rows := min(4 * rows, LOG_ROWS))
        spent = cpu_seconds(job)
    return rows / spent


def cpu_seconds(job: Callable[[], object]) -> float:
    start = time.process_time()
    job()
    return time.process_time() - start
