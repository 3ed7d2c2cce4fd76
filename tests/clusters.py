"""Partitioned logs, and what the tests of clusters send to workers."""

import os
import signal
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import planted
import polars as pl
import psutil
import pytest

from manyarm.logs import long

ROWS, FILES = 4800, 4


def table():
    """Its last file brings a new arm, a new category and missing numbers, and its ages drift."""
    row = pl.int_range(pl.len())
    late = row > 0.8 * ROWS
    return planted.table(ROWS, planted.SKEWED).with_columns(
        time=1.7e9 + row,
        user_id=pl.format("u{}", row * row % 701),
        arm=pl.when(late, arm="c").then(pl.lit("d")).otherwise("arm"),
        pool=pl.when(late).then(pl.lit("a|b|d")).otherwise(pl.lit("a|b|c")),
        device=pl.when(late & (row % 3 == 0)).then(pl.lit("watch")).otherwise("device"),
        age=pl.when(~late | (row % 5 > 0)).then(pl.col("age") + row / 40),
    )


def write(folder, frame):
    folder.mkdir(exist_ok=True)
    for number, part in enumerate(frame.iter_slices(ROWS // FILES)):
        part.write_parquet(folder / f"part-{number}.parquet")
    return folder


@contextmanager
def short_stretches(rows=600):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(long, "LONG_FROM", 1000)
        patch.setattr(long, "_STRETCH_ROWS", rows)
        yield


def assert_alike(one, other, path=""):
    """Documents and arrays, with every number to 1e-9."""
    if isinstance(one, dict):
        assert one.keys() == other.keys(), path
        for key in one:
            assert_alike(one[key], other[key], f"{path}/{key}")
    elif isinstance(one, list | tuple):
        for place, pair in enumerate(zip(one, other, strict=True)):
            assert_alike(*pair, f"{path}/{place}")
    elif isinstance(one, float | np.ndarray):
        np.testing.assert_allclose(one, other, rtol=1e-9, atol=1e-12, err_msg=path)
    else:
        assert one == other, path


def dying_once(job, mark):
    """The job, but the first worker to reach it leaves its id in the file `mark`, and is killed."""

    def run(*arguments):
        with suppress(FileExistsError), Path(mark).open("x") as file:
            print(os.getpid(), file=file, flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
        return job(*arguments)

    return run


def family(process):
    return [parent := psutil.Process(process), *parent.children(recursive=True)]


def survivors(processes):
    deadline = time.monotonic() + 20
    while (processes := list(filter(words, processes))) and time.monotonic() < deadline:
        time.sleep(0.05)
    return processes


def sockets(process):
    with suppress(psutil.NoSuchProcess):
        return process.net_connections("inet")
    return []


def words(process):
    """Its command line, which is empty once it has ended."""
    with suppress(psutil.NoSuchProcess):
        return process.cmdline()
    return []
