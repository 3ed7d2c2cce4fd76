"""A log in the parts that workers take: the stretches of a long one, and any other as a whole."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from manyarm.cluster.tasks import mapped
from manyarm.logs.log import Chunk, Log
from manyarm.logs.stored import StoredChunks

# Some chunks, and the row at which they begin.
type _Partition = tuple[Sequence[Chunk], int]


def is_partitioned(log: Log) -> bool:
    return isinstance(log.chunks, StoredChunks) and len(log.chunks) > 1


def over_partitions[R](job: Callable[[Log, int], R], log: Log) -> Iterator[R]:
    """The results of `job`, given each partition and the row at which it begins.

    A lone partition is not worth sending anywhere.
    """
    return (mapped if is_partitioned(log) else map)(*partition_tasks(job, log))


def partition_tasks[R](
    job: Callable[[Log, int], R], log: Log
) -> tuple[Callable[[_Partition], R], list[_Partition]]:
    """A job and its items. What all partitions share goes with the job, which is sent only once."""
    parts = (
        [log.chunks[at : at + 1] for at in range(len(log.chunks))] if is_partitioned(log) else [log.chunks]
    )
    starts = itertools.accumulate((len(replace(log, chunks=part)) for part in parts), initial=0)
    return functools.partial(_on, job, replace(log, chunks=[])), list(zip(parts, starts, strict=False))


def _on[R](job: Callable[[Log, int], R], shared: Log, partition: _Partition) -> R:
    return job(replace(shared, chunks=partition[0]), partition[1])


def outcomes_only(log: Log) -> Log:
    """For a pass that needs only what was offered, shown and earned, and when. Nothing else is read."""
    if not isinstance(log.chunks, StoredChunks):
        return log
    return replace(log, chunks=log.chunks.without("contexts", "affinities", "users"))


def of_partitions[R](summary: Callable[[Log], R], log: Log) -> list[R]:
    """A summary of each partition's `outcomes_only`, so that no column of a long log is ever held whole."""
    return list(over_partitions(lambda part, _: summary(part), outcomes_only(log)))
