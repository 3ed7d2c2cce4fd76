"""Inputs at the edges of real use, as plain Python values that any library's environment can read."""

import random
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple


class Case(NamedTuple):
    arms: int
    numbers: int = 6  # beside two categories
    levels: int = 30  # of the second category
    item_features: bool = False
    pool: int | None = None  # how many of the arms come with each call
    k: int = 1


CASES = {
    "5 arms": Case(5, numbers=1),
    "10,000 arms": Case(10_000),
    "300 of 10,000 arms a call": Case(10_000, pool=300),
    "100,000 items with features": Case(100_000, item_features=True),
    "300 of 100,000 items a call": Case(100_000, item_features=True, pool=300),
    "1,000 features": Case(20, numbers=1_000),
    "A million-level category": Case(50, levels=10**6),
    "Lists of 20 from 1,000": Case(1_000, k=20),
}
WARM_ROUNDS, WARM_SECONDS = 300, 3.0


class Visit(NamedTuple):
    context: dict
    pool: list | dict | None
    clicks: list[int]


def catalogue(case: Case) -> list | dict:
    draw, ids = random.Random(0), [f"item{number}" for number in range(case.arms)]
    if not case.item_features:
        return ids
    return {
        arm: {"topic": f"t{draw.randrange(12)}", "price": draw.lognormvariate(3, 1), "age": draw.random()}
        for arm in ids
    }


def visits(case: Case, arms: list | dict) -> Iterator[Visit]:
    draw, ids = random.Random(1), list(arms)
    while True:
        context = {f"x{number}": draw.gauss(0, 1) for number in range(case.numbers)}
        context |= {"device": draw.choice(["phone", "desktop"]), "place": f"p{draw.randrange(case.levels)}"}
        pool = draw.sample(ids, case.pool) if case.pool else None
        if pool and case.item_features:
            pool = {arm: arms[arm] for arm in pool}
        rate = 0.15 if context["x0"] > 0 else 0.05
        yield Visit(context, pool, [int(draw.random() < rate) for _ in range(case.k)])


def rounds_a_second(play: Callable[[Visit], object], stream: Iterator[Visit], seconds: float) -> float:
    """By CPU time, after a warm-up. Making the visits is off the clock."""

    def timed(most_rounds: float, most_seconds: float) -> float:
        rounds, spent = 0, 0.0
        while rounds < most_rounds and spent < most_seconds:
            batch = [next(stream) for _ in range(min(rounds + 1, 50))]
            start = time.process_time()
            for visit in batch:
                play(visit)
            rounds, spent = rounds + len(batch), spent + time.process_time() - start
        return rounds / spent

    play(next(stream))
    timed(WARM_ROUNDS, WARM_SECONDS)
    return timed(5_000, seconds)
