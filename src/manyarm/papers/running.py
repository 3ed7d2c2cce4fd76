"""What the experiments share in running: their log, their threads and their files."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from manyarm import progress
from manyarm.errors import InputError
from manyarm.evaluation.replay import acceptance_rates
from manyarm.evaluation.trial import only
from manyarm.files import PathLike, check_output
from manyarm.logs.log import Log
from manyarm.worlds.writing import output_folder

# The earliest rows of a log tune the policies, and the rest judge them.
TUNING_SHARE = 0.2
# Each replay under way holds a few numbers for every row.
_MOST_THREADS = 4


@contextmanager
def quiet_workers() -> Iterator[ThreadPoolExecutor]:
    """One bar serves a whole experiment, so the workers' own jobs report to no one."""
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    workers = ThreadPoolExecutor(threads, initializer=progress.listener.set, initargs=(None,))
    try:
        yield workers
    finally:
        workers.shutdown(cancel_futures=True)


def figure_paths(folder: PathLike | None, names: Sequence[str]) -> tuple[Path, ...]:
    """Refuses, before the long work, a place that cannot be written."""
    paths = () if folder is None else tuple(output_folder(folder) / name for name in names)
    for path in paths:
        check_output(path)
    return paths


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
