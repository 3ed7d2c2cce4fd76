"""Sharing a batch between the cores.

Plain threads over kernels that release the GIL: unlike Numba's own pools, they survive a fork.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import threadpoolctl

# Roughly the multiplications that repay starting a thread.
_WORK_PER_THREAD = 4_000_000
_MOST_THREADS = 8
_cores_in_use = threading.Lock()


@functools.cache
def _blas() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController()


@contextmanager
def one_core() -> Iterator[None]:
    """For a process that has been given one core: inside this, batches are not shared out."""
    with _cores_in_use, _blas().limit(limits=1, user_api="blas"):
        yield


def in_parallel[T](job: Callable[[int, int], T], count: int, work: float) -> list[T]:
    """The results of `job(start, stop)` over ranges that cover `count` things costing `work` in all."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(cores, _MOST_THREADS, count, int(work // _WORK_PER_THREAD))
    if threads < 2 or not _cores_in_use.acquire(blocking=False):
        return [job(0, count)]
    try:
        first, *others = pairwise(np.linspace(0, count, threads + 1).astype(int).tolist())
        # BLAS's own threads would fight ours for the same cores.
        with _blas().limit(limits=1, user_api="blas"), ThreadPoolExecutor(threads - 1) as workers:
            pending = [workers.submit(job, *bounds) for bounds in others]
            return [job(*first), *(result.result() for result in pending)]
    finally:
        _cores_in_use.release()
