"""How fast Vowpal Wabbit's formats load, beside its own driver. Run `python benchmarks/formats.py`.

Each side is timed in a process that is already running, in turns, and keeps its best run. The driver is timed
learning, and in the fastest of its ways through a file: learning, testing (-t), and only parsing (--noop).
Its two threads are sometimes faster on one core, so it gets the better of one and two. This needs Linux.
"""

import argparse
import json
import random
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import manyarm as ma
from machine import clean_environment, describe, print_table
from peers import python_of

DRIVER = """
import os, sys, time, vowpalwabbit
cores = sorted(os.sched_getaffinity(0))
for line in sys.stdin:
    count, *options = line.strip().split("\\t")
    os.sched_setaffinity(0, cores[: int(count)])
    start = time.perf_counter()
    vowpalwabbit.Workspace(arg_list=options).finish()
    print(time.perf_counter() - start, flush=True)
"""
MODES = [[], ["-t"], ["--noop"]]
ARMS, ARTICLES = 10, 40

Features = dict[str, float | str]


def user(draws: random.Random) -> Features:
    """No two users are alike, so nothing is saved by their repeating."""
    numbers = {f"x{index}": round(draws.gauss(0, 1), 4) for index in range(8)}
    return {
        "id": f"u{draws.randrange(50_000)}",
        "device": draws.choice(["phone", "desk", "tablet"]),
        **numbers,
    }


def pool(draws: random.Random, changing: bool) -> list[Features]:
    items: list[Features] = [
        {"id": f"a{item}", "topic": f"t{item % 7}", "length": 100 + item}
        for item in draws.sample(range(ARTICLES), ARMS)
    ]
    return [item | {"score": round(draws.random(), 4)} for item in items] if changing else items


def label(draws: random.Random) -> tuple[int, int, float]:
    return draws.randrange(ARMS), -(draws.random() < 0.1), round(draws.uniform(0.05, 0.9), 6)


def spelt(features: Features) -> str:
    return " ".join(
        f"{name}{'=' if isinstance(value, str) else ':'}{value}" for name, value in features.items()
    )


def cb(draws: random.Random) -> str:
    place, cost, chance = label(draws)
    return f"{place + 1}:{cost}:{chance} |user {spelt(user(draws))}\n"


def words(draws: random.Random) -> str:
    place, cost, chance = label(draws)
    query = " ".join(f"w{int(100_000 ** draws.random())}" for _ in range(30))
    return f"{place + 1}:{cost}:{chance} |query {query}\n"


def adf(draws: random.Random, changing: bool = False) -> str:
    place, cost, chance = label(draws)
    lines = [f"|item {spelt(item)}\n" for item in pool(draws, changing)]
    lines[place] = f"0:{cost}:{chance} {lines[place]}"
    return f"shared |user {spelt(user(draws))}\n{''.join(lines)}\n"


def ccb(draws: random.Random) -> str:
    actions = "".join(f"ccb action |item {spelt(item)}\n" for item in pool(draws, False))
    slots = "".join(
        "ccb slot {}:{}:{} |\n".format(at, *label(draws)[1:]) for at in draws.sample(range(ARMS), 3)
    )
    return f"ccb shared |user {spelt(user(draws))}\n{actions}{slots}\n"


def dsjson(draws: random.Random, changing: bool = False) -> str:
    place, cost, chance = label(draws)
    event = {
        "_label_cost": cost,
        "_label_probability": chance,
        "_label_Action": place + 1,
        "_labelIndex": place,
        "Timestamp": f"2024-05-01T10:{draws.randrange(60):02}:00.{draws.randrange(10**7):07}Z",
        "EventId": f"{draws.getrandbits(128):032x}",
        "a": [place + 1, *(other + 1 for other in range(ARMS) if other != place)],
        "c": {"user": user(draws), "_multi": [{"item": item} for item in pool(draws, changing)]},
        "p": [chance, *[round((1 - chance) / (ARMS - 1), 6)] * (ARMS - 1)],
        "VWState": {"m": "v7"},
    }
    return json.dumps(event, separators=(",", ":")) + "\n"


# The older code for cb does not copy the features for each arm.
CB = [f"--cb {ARMS}", f"--cb {ARMS} --cb_force_legacy"]
CASES: dict[str, tuple[Callable[[random.Random], str], list[str]]] = {
    "cb": (cb, CB),
    "cb, 30 words of 100,000": (words, CB),
    "cb_adf": (adf, ["--cb_adf"]),
    "cb_adf, changing actions": (partial(adf, changing=True), ["--cb_adf"]),
    "CCB, 3 slots": (ccb, ["--ccb_explore_adf"]),
    "DSJSON": (dsjson, ["--cb_adf --dsjson"]),
    "DSJSON, changing actions": (partial(dsjson, changing=True), ["--cb_adf --dsjson"]),
}


def files(folder: Path, sizes: list[int], only: str) -> Iterator[tuple[str, int, Path, list[str]]]:
    for name, (event, learners) in CASES.items():
        for size in sizes if only in name else ():
            draws, path = random.Random(0), folder / "log.txt"
            with path.open("w") as stream:
                stream.writelines(event(draws) for _ in range(size))
            yield name, size, path, learners


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, nargs="+", default=[40_000])
    parser.add_argument("--only", default="", help="Part of a case's name.")
    parser.add_argument("--runs", type=int, default=5)
    arguments, table = parser.parse_args(), []
    command = [python_of("vowpalwabbit"), "-c", DRIVER]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": clean_environment()}
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen(command, **pipes) as driver:

        def theirs(options: list[str]) -> float:
            for cores in (1, 2):
                print(cores, *options, "--quiet", sep="\t", file=driver.stdin, flush=True)
            return min(float(driver.stdout.readline()) for _ in (1, 2))

        def ours(path: Path) -> float:
            start = time.perf_counter()
            ma.read_log(path)
            return time.perf_counter() - start

        for name, size, path, learners in files(Path(folder), arguments.events, arguments.only):
            ways = [["-d", str(path), *learner.split(), *mode] for learner in learners for mode in MODES]
            trials = sorted((theirs(way), way) for way in ways)
            learning = next(way for _, way in trials if [way[-1]] not in MODES)
            runs = [
                (ours(path), theirs(learning), theirs(trials[0][1]))
                for _ in range(arguments.runs * (10 if size < 5_000 else 1))
            ]
            own, learns, best = map(min, zip(*runs, strict=True))
            best = min(best, learns, trials[0][0])
            cells = [f"{size:,}", f"{path.stat().st_size / 1e6:.2f}", f"{own * 1e3:.1f}"]
            table.append(
                [name, *cells, f"{learns / own:.2f}x", f"{best / own:.2f}x", " ".join(trials[0][1][2:])]
            )
    print(describe())
    print_table(
        ["Format", "Events", "MB", "read_log, ms", "Against learning", "Against its best way", "Which is"],
        table,
    )


if __name__ == "__main__":
    main()
