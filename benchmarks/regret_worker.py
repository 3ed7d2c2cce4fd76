"""Runs Vowpal Wabbit, in its own environment. Each line of input is a job, answered by its total cost."""

import json
import random
import sys
from pathlib import Path

from vowpalwabbit import Workspace


def native(options: str, files: list[str]) -> float:
    workspace = Workspace(f"{options} --quiet", arg_list=files)
    cost = workspace.get_sum_loss()
    workspace.finish()
    return cost


def looped(options: str, examples: str, seed: int) -> float:
    """A plain choose and learn loop over examples with a line per arm, to check the native driver."""
    workspace, draws, total = Workspace(f"{options} --quiet"), random.Random(seed), 0
    for example in Path(examples).read_text().strip().split("\n\n"):
        labels, lines = zip(*(line.split(" ", 1) for line in example.splitlines()), strict=True)
        if ":" not in labels[0]:
            continue
        lines = list(lines)
        shares = workspace.predict(lines)
        (action,) = draws.choices(range(len(lines)), shares)
        cost = int(labels[action].partition(":")[2])
        lines[action] = f"0:{cost - 1}:{shares[action]} {lines[action]}"
        workspace.learn(lines)
        total += cost
    workspace.finish()
    return total


if __name__ == "__main__":
    for job, *arguments in map(json.loads, sys.stdin):
        print({"native": native, "looped": looped}[job](*arguments), flush=True)
