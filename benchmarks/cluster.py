"""The cost of a row on a local Ray cluster: for the workers, and for the driver, which does not scale."""

import argparse
import json
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

from long_log import stretch
from machine import describe, peak_megabytes, print_table

FILE_ROWS = 250_000
LINUCB = "linucb:alpha=0.1,ridge=30"
JOBS = {
    "`train --policy linucb`": ["train", "--policy", LINUCB],
    "`train --policy log-dual-bandit`": [
        "train",
        "--policy",
        "log-dual-bandit:alpha=0.9,l2=300,landmarks=0,iterations=20",
    ],
    "`compare --policy linucb`": ["compare", "--policy", LINUCB],
}


def written(root: Path, rows: int) -> Path:
    if not (folder := root / f"partitions-{rows}").exists():
        folder.mkdir(parents=True)
        for start in range(0, rows, FILE_ROWS):
            frame = stretch(start, min(FILE_ROWS, rows - start), rows // 10, dated=False)
            frame.write_parquet(folder / f"part-{start // FILE_ROWS}.parquet")
    return folder


def drive(words: list[str]) -> None:
    """Run a command, and print what it cost. Ray does not wait for its workers, so they are polled."""
    from manyarm.cli.commands import app

    driver, seen = psutil.Process(), {}

    def watch() -> None:
        while True:
            for child in driver.children(recursive=True):
                try:
                    seen[child.pid] = sum(child.cpu_times()[:2])
                except psutil.NoSuchProcess:
                    continue
            time.sleep(0.2)

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    start = time.perf_counter()
    app(words, standalone_mode=False)
    own = time.process_time() - time.clock_gettime(time.pthread_getcpuclockid(watcher.ident))
    print(json.dumps([time.perf_counter() - start, own, sum(seen.values()), peak_megabytes()]))


def measured(job: list[str], folder: Path, cluster: list[str]) -> tuple[dict, list[float]]:
    """The result; then the seconds, the driver's and the others' CPU seconds, and the driver's MB."""
    output = ["-o", str(folder.parent / "trained.model")] if job[0] == "train" else []
    command = [
        sys.executable,
        __file__,
        "--drive",
        job[0],
        str(folder),
        *job[1:],
        *output,
        *cluster,
        "--json",
    ]
    if not (
        saved := folder.parent / f"{'-'.join([folder.name, *job, *cluster])}.json".replace(":", "-")
    ).exists():
        saved.write_bytes(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    result, figures = saved.read_bytes().splitlines()
    return json.loads(result) | {"notes": None}, json.loads(figures)


def largest_gap(one: object, other: object) -> float:
    if isinstance(one, dict):
        one, other = list(one.values()), list(other.values())
    if isinstance(one, list):
        return max((largest_gap(*pair) for pair in zip(one, other, strict=True)), default=0.0)
    if one == other:
        return 0.0
    return abs(one - other) / max(abs(one), abs(other)) if isinstance(one, float) else float("inf")


def main() -> None:
    if sys.argv[1:2] == ["--drive"]:
        return drive(sys.argv[2:])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs=2, default=[1_250_000, 5_000_000])
    parser.add_argument("--jobs", type=int, nargs="+", default=range(len(JOBS)), help="by number, from 0")
    parser.add_argument("--folder", type=Path, help="keeps the logs and each run's figures, to go on from")
    options, runs, slopes = parser.parse_args(), [], []
    print(describe())
    scratch = tempfile.TemporaryDirectory()
    for name, job in (list(JOBS.items())[number] for number in options.jobs):
        ends = []
        for rows in options.rows:
            folder = written((options.folder or Path(scratch.name)).absolute(), rows)
            (one, alone), (other, shared) = (measured(job, folder, it) for it in ([], ["--cluster", "local"]))
            ends.append([alone[1], shared[2], shared[1], shared[3]])
            figures = [f"{it:,.0f}" for it in (rows, *alone[:2], alone[3], *shared)]
            runs.append([name, *figures, f"{largest_gap(one, other):.0e}"])
        # The difference of two lengths leaves out start-up, and the work that is done on a sample.
        per_row = [1e6 * (b - a) / (options.rows[1] - options.rows[0]) for a, b in zip(*ends, strict=True)]
        slopes.append([name, *(f"{it:.2f}" for it in per_row[:3]), f"{per_row[3]:.0f}"])
    one, cluster = (
        ["Seconds alone", "CPU s", "MB"],
        ["Seconds on Ray", "Driver CPU s", "Other CPU s", "Driver MB"],
    )
    print_table(["Job", "Rows", *one, *cluster, "Largest relative gap"], runs)
    print_table(["Job", "One process, µs a row", "Workers, µs", "Driver, µs", "Driver, bytes a row"], slopes)
    return None


if __name__ == "__main__":
    main()
