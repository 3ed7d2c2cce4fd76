"""Time and peak memory of `manyarm compare`, with its default candidates, on long Parquet logs."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from machine import print_table

ARMS, STRETCH = 10, 1_000_000


def stretch(start: int, rows: int, users: int, dated: bool) -> pl.DataFrame:
    """A skewed logger, so that a trained policy is among the candidates. Each country has its best arm."""
    random, chances = np.random.default_rng(start), 0.85 ** np.arange(ARMS) / (0.85 ** np.arange(ARMS)).sum()
    arms, country = random.choice(ARMS, rows, p=chances), random.integers(5, size=rows)
    numbers, seconds = random.normal(size=(4, rows)), 1_700_000_000 + (start + np.arange(rows)) // 10
    return pl.DataFrame(
        {
            "time": seconds // 86_400 * 86_400 if dated else seconds,
            "user_id": random.integers(users, size=rows),
            "country": pl.Series(["de", "fr", "gb", "jp", "us"]).gather(country),
            "device": pl.Series(["phone", "tablet", "desk"]).gather(random.integers(3, size=rows)),
            **{f"x{place}": column for place, column in enumerate(numbers)},
            "arm": pl.Series([f"article-{arm}" for arm in range(ARMS)]).gather(arms),
            "propensity": chances[arms],
            "click": random.random(rows) < 0.03 + 0.01 * (arms == country) + 0.005 * np.tanh(numbers[0]),
        }
    )


def write(path: Path, rows: int, dated: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for start in range(0, rows, STRETCH):
            stretch(start, min(STRETCH, rows - start), rows // 10, dated).write_parquet(
                f"{folder}/{start:012}.pq"
            )
        pl.scan_parquet(f"{folder}/*.pq").sink_parquet(path)


def measured(path: Path) -> list[str]:
    program = "import atexit, sys, machine, manyarm.cli\n"
    program += "atexit.register(lambda: print(machine.peak_megabytes()))\nmanyarm.cli.main()"
    command, start, before = (
        [sys.executable, "-c", program, "compare", path, "--json"],
        time.perf_counter(),
        os.times(),
    )
    output = subprocess.run(command, cwd=Path(__file__).parent, stdout=subprocess.PIPE, check=True, text=True)
    seconds, busy = time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])
    document, _, peak = output.stdout.rstrip().rpartition("\n")
    result = json.loads(document)
    figures = f"{seconds:.0f}", f"{busy:.0f}", f"{1e6 * busy / result['rows']:.1f}", f"{float(peak):,.0f}"
    return [f"{result['rows']:,}", *figures, f"{result['verdict']['decision']} {result['verdict']['policy']}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[2_000_000, 20_000_000])
    parser.add_argument("--dated", action="store_true", help="give only dates, so that rows must be shuffled")
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir()), help="keeps the logs")
    options, table = parser.parse_args(), []
    for rows in options.rows:
        if not (
            path := options.folder.absolute() / f"long-{rows}{'-dated' * options.dated}.parquet"
        ).exists():
            write(path, rows, options.dated)
        table.append(measured(path))
    print_table(["Rows", "Seconds", "CPU seconds", "CPU µs a row", "Peak MB", "Verdict"], table)


if __name__ == "__main__":
    main()
