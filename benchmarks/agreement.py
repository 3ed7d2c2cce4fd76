"""manyarm's estimators against obp's, on the Open Bandit files. Each side reads the files for itself."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from machine import DATA, HERE, clean_environment, peak_megabytes, print_table
from peers import python_of

FILES = ("random/all/all.csv.gz", "random/men/men.csv.gz", "bts/all/all.csv.gz", "bts/men/men.csv.gz")
METHODS = ("ips", "snips", "dm", "dr")
TIMED_METHODS = ("ips", "snips", "dr")
TOLERANCE = 1e-9
# obp's intervals are bootstraps. This is the default of its OffPolicyEvaluation; its estimators' is 10,000.
RESAMPLES = 100


def manyarm_values(file: Path, arrays: dict) -> dict:
    import manyarm as ma

    log = ma.read_log(file)
    return {
        m: ma.estimate(arrays["target"], log, m, predictions=arrays["predictions"]).value for m in METHODS
    }


def manyarm_intervals(arrays: dict):
    import manyarm as ma

    def intervals():
        log = ma.Log.from_arrays(None, arrays["arms"], arrays["rewards"], arrays["propensities"])
        for method in TIMED_METHODS:
            ma.estimate(arrays["target"], log, method, predictions=arrays["predictions"])

    return intervals


def obp_estimators() -> dict:
    from obp import ope

    kinds = (
        ope.InverseProbabilityWeighting,
        ope.SelfNormalizedInverseProbabilityWeighting,
        ope.DirectMethod,
        ope.DoublyRobust,
    )
    return {method: kind() for method, kind in zip(METHODS, kinds, strict=True)}


def obp_inputs(arrays: dict) -> dict:
    names = {"action": "arms", "reward": "rewards", "pscore": "propensities", "position": "positions"}
    return {theirs: arrays.get(ours) for theirs, ours in names.items()} | {
        "action_dist": np.atleast_3d(arrays["target"]),
        "estimated_rewards_by_reg_model": np.atleast_3d(arrays["predictions"]),
    }


def read_with_pandas(file: Path) -> dict:
    """The columns as obp's loader takes them; the loader itself fails on pandas 3."""
    import pandas as pd

    frame = pd.read_csv(file)
    return {
        "arms": frame["item_id"].to_numpy(),
        "rewards": frame["click"].to_numpy(),
        "propensities": frame["propensity_score"].to_numpy(),
        "positions": frame["position"].rank(method="dense").to_numpy(int) - 1,
    }


def obp_values(file: Path, arrays: dict) -> dict:
    inputs = obp_inputs(arrays | read_with_pandas(file))
    return {method: float(one.estimate_policy_value(**inputs)) for method, one in obp_estimators().items()}


def obp_intervals(arrays: dict):
    inputs, estimators = obp_inputs(arrays), obp_estimators()

    def intervals():
        for method in TIMED_METHODS:
            estimators[method].estimate_interval(**inputs, n_bootstrap_samples=RESAMPLES, random_state=1)

    return intervals


SIDES = {"manyarm": (manyarm_values, manyarm_intervals), "obp": (obp_values, obp_intervals)}


def work(side: str, folder: str, *files: str) -> None:
    """One side's values for the files or, given none, its time for the large log."""
    values, intervals = SIDES[side]
    if files:
        result = [values(Path(file), dict(np.load(Path(folder, f"{n}.npz")))) for n, file in enumerate(files)]
    else:
        arrays = dict(np.load(Path(folder, "large.npz")))
        call, times, inputs = intervals(arrays), [], sum(it.nbytes for it in arrays.values()) / 1e6
        for _ in range(3):
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        result = {"seconds": min(times), "megabytes": peak_megabytes(), "inputs": inputs}
    print(json.dumps(result))


def ask(side: str, *arguments: Path):
    python = python_of(side) if side == "obp" else sys.executable
    command = [python, HERE / "agreement.py", "--side", side, *arguments]
    done = subprocess.run(command, env=clean_environment(), stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def question(random: np.random.Generator, *shape: int) -> dict:
    """A target and reward predictions that differ in every row, arm and position."""
    target = random.exponential(size=shape) ** 2
    target /= target.sum(axis=1, keepdims=True)
    return {"target": target, "predictions": random.uniform(0.0, 0.02, shape)}


def compare_values(data: Path, folder: Path, random: np.random.Generator) -> float:
    import polars as pl

    files = [data / name for name in FILES]
    for number, file in enumerate(files):
        frame = pl.read_csv(file, columns=["item_id", "position"])
        shape = len(frame), frame["item_id"].n_unique(), frame["position"].n_unique()
        np.savez(folder / f"{number}.npz", **question(random, *shape))
    rows, gaps = [], []
    for name, ours, theirs in zip(FILES, *(ask(side, folder, *files) for side in SIDES), strict=True):
        for method in METHODS:
            gaps.append(abs(ours[method] - theirs[method]))
            rows.append([name, method, f"{ours[method]:.12f}", f"{theirs[method]:.12f}", f"{gaps[-1]:.1e}"])
    print_table(["File", "Method", *SIDES, "Difference"], rows)
    return float(np.max(gaps))


def compare_times(folder: Path, random: np.random.Generator, rows: int = 1_000_000, arms: int = 80) -> None:
    np.savez(
        folder / "large.npz",
        arms=random.integers(arms, size=rows),
        rewards=(random.random(rows) < 0.01).astype(float),
        propensities=np.full(rows, 1 / arms),
        **question(random, rows, arms),
    )
    results = {side: ask(side, folder) for side in SIDES}
    print_table(
        [
            f"IPS, SNIPS and DR with intervals, {rows:,} rows x {arms} arms",
            "Seconds",
            "Peak MB",
            "Less the inputs",
        ],
        [
            [side, f"{r['seconds']:.3f}", f"{r['megabytes']:,.0f}", f"{r['megabytes'] - r['inputs']:,.0f}"]
            for side, r in results.items()
        ],
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA / "obd", help="the Open Bandit folder")
    parser.add_argument("--time", action="store_true", help="also time both on a million rows x 80 arms")
    parser.add_argument("--side", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        work(*options.side)
        return 0
    if not python_of("obp").exists():
        parser.error("obp is not installed: run benchmarks/install_peers.py obp")
    if missing := [name for name in FILES if not (options.data / name).exists()]:
        parser.error(f"{options.data} lacks {', '.join(missing)}: give --data")
    random = np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as folder:
        gap = compare_values(options.data, Path(folder), random)
        print(f"Largest difference: {gap:.1e} (limit {TOLERANCE:.0e})")
        if options.time:
            compare_times(Path(folder), random)
    return not gap <= TOLERANCE


if __name__ == "__main__":
    sys.exit(main())
