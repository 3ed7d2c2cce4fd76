"""Whole commands on very small and very large logs, at two lengths, beside Vowpal Wabbit's.

Each cell has a process of its own, and gives its CPU seconds, start-up included, and its peak memory.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from large_log_cases import CASES, Case, write
from machine import HERE, clean_environment, peak_megabytes, print_table
from peers import python_of

JOBS = ("VW", "check", "train", "compare", "estimate", "replay")
GROWTH = 4
DRIVER = """
import json, sys, time, machine, vowpalwabbit
vowpalwabbit.Workspace(arg_list=sys.argv[1:]).finish()
print(json.dumps([time.process_time(), machine.peak_megabytes()]))
"""


def learner(case: Case) -> list[str]:
    """One pass, which like ours gives each arm its own weights on the context."""
    if case.pool:
        return ["--cb_adf", "-q", "ua", "-b", "22"]
    return ["--cb", str(case.arms), "--cb_force_legacy", "--cb_type", "ips", "-b", "22"]


def work(job: str, case: Case, folder: Path) -> None:
    import manyarm as ma
    from manyarm.cli.commands import app

    source, model = folder / ("log.vw" if case.words else "log.parquet"), folder / "trained.model"
    items = folder / "items.parquet" if case.item_features else None
    if job == "estimate":
        ma.estimate(ma.load(model), ma.read_log(source, items=items))
    elif job == "replay":
        ma.replay("sparse-ts" if case.words else "auto", ma.read_log(source, items=items))
    else:
        words = [job, source, *(["--items", items] if items else []), *(["-o", model] * (job == "train"))]
        app([*map(str, words), "--json"], standalone_mode=False)
    print(json.dumps([time.process_time(), peak_megabytes()]))


def measured(job: str, name: str, folder: Path, again: bool = False) -> list[float]:
    command = [sys.executable, __file__, "--jobs", job, "--cases", name, "--work", folder]
    if job == "VW":
        options = ["-d", folder / "log.vw", "--quiet", *learner(CASES[name])]
        command = [python_of("vowpalwabbit"), "-c", DRIVER, *options]
    if not (saved := folder / f"{job}.txt").exists():
        done = subprocess.run(command, cwd=HERE, env=clean_environment(), capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        if "is compiling" in done.stderr and not again:
            return measured(job, name, folder, again=True)
        saved.write_text(done.stdout)
        print(folder.name, job, done.stdout.splitlines()[-1], file=sys.stderr)
    return json.loads(saved.read_text().splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--jobs", nargs="+", default=JOBS, choices=JOBS, help="estimate needs train's model")
    parser.add_argument("--folder", type=Path, help="keeps the logs and each run's figures, to go on from")
    parser.add_argument("--work", type=Path, help=argparse.SUPPRESS)
    options, table = parser.parse_args(), []
    if options.work:
        return work(options.jobs[0], CASES[options.cases[0]], options.work)
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.cases:
            for rows in (CASES[name].rows, GROWTH * CASES[name].rows):
                folder = (options.folder or Path(scratch)).absolute() / re.sub(r"\W+", "-", f"{name} {rows}")
                if not folder.exists():
                    write(CASES[name], rows, folder)
                cells = ("{:.1f} s, {:,.0f} MB".format(*measured(job, name, folder)) for job in options.jobs)
                table.append([name, f"{rows:,}", *cells])
    return print_table(["Log", "Rows", *options.jobs], table)


if __name__ == "__main__":
    main()
