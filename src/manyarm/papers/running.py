"""What the experiments share in running: their seeds, their search, their threads and their log."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

from manyarm import progress
from manyarm.errors import InputError
from manyarm.evaluation.replay import acceptance_rates
from manyarm.evaluation.trial import only
from manyarm.logs.log import Log

# The earliest rows of a log tune the policies, and the rest judge them.
TUNING_SHARE = 0.2
# Each replay under way holds a few numbers for every row.
_MOST_THREADS = 4


type Options = dict[str, float]


def seeds_for(seed: int, tuning: int, judging: int) -> tuple[list[int], list[int]]:
    """So many that tune and so many that judge, none of which a run with another `seed` has."""
    seeds = list(range(seed * (tuning + judging), (seed + 1) * (tuning + judging)))
    return seeds[:tuning], seeds[tuning:]


def tuned(grids: Mapping[str, Sequence[float]], score: Callable[[Options], float]) -> Options:
    """The highest score that is found by sweeping each option in turn, from the first value of each."""
    once = functools.cache(lambda values: score(dict(zip(grids, values, strict=True))))
    best = tuple(values[0] for values in grids.values())
    for place, values in enumerate(grids.values()):
        if values[1:]:
            best = max(((*best[:place], value, *best[place + 1 :]) for value in values), key=once)
    return dict(zip(grids, best, strict=True))


@contextmanager
def quiet_workers() -> Iterator[ThreadPoolExecutor]:
    """One bar serves a whole experiment, so the workers' own jobs report to no one."""
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    workers = ThreadPoolExecutor(threads, initializer=progress.listener.set, initargs=(None,))
    try:
        yield workers
    finally:
        workers.shutdown(cancel_futures=True)


def clicks_in_order(log: Log) -> Log:
    if len(log.objectives) > 1:
        note = f"Only the first reward is used: {log.objectives[0]!r}."
        log = replace(only(log, log.objectives[:1]), notes=(*log.notes, note))
    if (least := log.rewards.min(initial=0.0)) < 0:
        raise InputError(
            f"The log has a reward of {least:g}. The experiment reports ratios of mean rewards, "
            "so it needs rewards of 0 or more, such as clicks."
        )
    return log.in_time_order()


def expected_matches(tuning: Log) -> float:
    """How many rows replay keeps. It must be enough to try each arm of a pool once."""
    matches = float((acceptance_rates(tuning) / tuning.pool_sizes).sum())
    needed = tuning.pools.sizes.max()
    if matches < needed:
        raise InputError(
            f"The log is too short: replay would keep about {matches:.0f} of its {len(tuning):,} tuning "
            f"rows, fewer than the {needed:,} arms in a pool. Give a longer log."
        )
    return matches
