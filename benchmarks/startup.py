"""How long manyarm takes to import, to print its help, and to run compare with a cold and a warm cache."""

import argparse
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from machine import DATA, clean_environment, print_table

LOG_OPTIONS = [
    "--arm",
    "segment",
    "--reward",
    "visit",
    "--propensity",
    "uniform",
    "--ignore",
    "conversion,spend",
]


def timed(command: list, cache: str) -> tuple[float, subprocess.CompletedProcess]:
    environment, start = clean_environment() | {"MANYARM_CACHE_DIR": cache}, time.perf_counter()
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    return time.perf_counter() - start, done


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--log", type=Path, default=DATA / "hillstrom/hillstrom.csv.gz", help="Hillstrom's file"
    )
    log, program = parser.parse_args().log, shutil.which("manyarm", path=sysconfig.get_path("scripts"))
    if not program:
        parser.error("the manyarm command is not installed beside this Python")
    if not log.exists():
        parser.error(f"there is no {log}: give --log")
    compare = [program, "compare", log, *LOG_OPTIONS]
    # A name, the command, its runs, its limit in seconds, and whether it must say that it is compiling.
    cases = [
        ("import manyarm", [sys.executable, "-c", "import manyarm"], 3, 0.5, False),
        ("manyarm --help", [program, "--help"], 3, 0.5, False),
        ("manyarm compare, cold", compare, 1, 45, True),
        ("manyarm compare, warm", compare, 3, 5, False),
    ]
    rows, broken = [], False
    with tempfile.TemporaryDirectory() as cache:
        for name, command, count, limit, compiles in cases:
            times, runs = zip(*(timed(command, cache) for _ in range(count)), strict=True)
            if failures := [run for run in runs if run.returncode]:
                print(failures[0].stderr, file=sys.stderr)
                rows.append([name, "failed", f"{limit}", "", ""])
                broken = True
                continue
            wrong = any(("compiling" in run.stderr.lower()) != compiles for run in runs)
            notice = ("yes" if compiles != wrong else "no") + (" **wrongly**" if wrong else "")
            rows.append(
                [name, f"{min(times):.2f}", f"{limit}", "met" if min(times) < limit else "**missed**", notice]
            )
            broken |= wrong
    print_table(["Whole process", "Seconds", "Under", "Target", "Says it is compiling"], rows)
    return broken


if __name__ == "__main__":
    sys.exit(main())
