"""Coverage, width and mean squared error of `estimate`'s methods, on logs whose truth is known.

Runs are cached in blocks, so the study can be stopped and taken up again. Clear the cache after a change.
"""

import argparse
import json
import os
import subprocess
import time
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

import manyarm as ma
from known_truth import CLICK_WORLDS, CONTRARY, LOGGERS, Drawn, drawn, population
from machine import DATA, HERE, print_table
from manyarm.estimators.methods import DEFAULT_METHOD, METHODS, Estimator, Terms
from manyarm.estimators.values import BLENDED, linearised
from manyarm.evaluation.reward_model import cross_fitted
from offline_logs import TABLES
from peers import python_of

# For each kind of problem and length of log, the runs in a cell. They are made in blocks.
RUNS = {
    ("tables", 1_000): 1000,
    ("tables", 10_000): 200,
    ("tables", 100_000): 10,
    ("tables", 1_000_000): 1,
    ("clicks", 1_000): 1000,
    ("clicks", 10_000): 500,
    ("clicks", 100_000): 50,
    ("clicks", 1_000_000): 5,
}
BLOCKS = 10
# With fewer runs a cell's own figures are mostly noise, so its row is pooled.
FEWEST_RUNS = 40
# A normal interval is the yardstick only where the evidence holds so many rewards, and as many misses.
NORMAL_FROM = 10
RIVAL_ROWS, RIVAL_LOGS = 1000, {1_000: 5, 10_000: 3}
RIVAL_MODELS = {"logistic": ("logistic",), "best model": ("logistic", "boosted", "forest")}


class Cell(NamedTuple):
    group: str
    rows: int
    problem: str
    logger: str

    def __str__(self) -> str:
        return f"{self.problem}-{self.logger}-{self.rows}"


def cells() -> list[Cell]:
    kinds = {"tables": (TABLES, LOGGERS), "clicks": (CLICK_WORLDS, (*LOGGERS, CONTRARY))}
    return [
        Cell(*key, name, logger) for key in RUNS for name in kinds[key[0]][0] for logger in kinds[key[0]][1]
    ]


def one_run(target: np.ndarray, made: Drawn, checked: bool) -> dict[str, float]:
    """All methods share one fit of the reward model, so they are called under `estimate`, not through it."""
    log, (chunk,) = made.log, made.log.chunks
    predictions, logged = cross_fitted(log)(chunk, 0), (np.arange(len(log)), chunk.arms)
    modelled = np.einsum("ra,ra->r", target, predictions), predictions[logged]
    terms = Terms(target[logged] / chunk.propensities, log.rewards, modelled, users=chunk.users)
    estimator = Estimator.on(log)
    evidence = estimator.evidence(terms)
    default = estimator.estimate(evidence)
    if checked:
        public = ma.estimate(target, log)
        np.testing.assert_allclose(
            [public.value, public.low, public.high], [default.value, default.low, default.high], 1e-6, 1e-9
        )
    run = {DEFAULT_METHOD: default.value, "low": default.low, "high": default.high, "ess": default.ess}
    for method in METHODS[1:]:
        other = Estimator(method, len(log), estimator.scale)
        own = evidence if other.basis == method else other.evidence(terms._replace(users=None))
        run[method] = other.value(own)
    return run | {BLENDED: linearised(BLENDED, evidence.sums, evidence.ess)[0]}


def block(cell: Cell, number: int, options: argparse.Namespace) -> dict:
    people, runs = population(cell.problem, options.data, options.seed), []
    for run in range(number, RUNS[cell[:2]], BLOCKS):
        made = drawn(people, cell.logger, cell.rows, options.seed * 10_000 + run)
        runs.append(one_run(people.target[made.rows], made, checked=run == 0 and cell.rows <= 100_000))
    return {"truth": people.value} | {name: [run[name] for run in runs] for name in runs[0]}


def rival(cell: Cell, options: argparse.Namespace, obp: subprocess.Popen) -> dict:
    """For each of obp's reward models, the variance of its DR as a share of DR's with our model."""
    people, answers = population(cell.problem, options.data, options.seed), []
    for run in range(RIVAL_LOGS[cell.rows]):
        log, rows, shares = drawn(people, cell.logger, cell.rows, options.seed * 10_000 + run)
        held = np.arange(0, cell.rows, 4)
        arrays = {
            "contexts": log.contexts,
            "arms": log.chunks[0].arms,
            "rewards": log.rewards,
            "shares": shares,
        }
        arrays |= {"target": people.target[rows], "means": people.means[rows]}
        arrays |= {
            "taught": np.delete(np.arange(cell.rows), held),
            "held": held[:: -(-len(held) // RIVAL_ROWS)],
        }
        arrays["predictions"] = cross_fitted(log)(log.chunks[0], 0)
        np.savez(path := options.cache / "question.npz", **arrays)
        print(path, file=obp.stdin, flush=True)
        answers.append(json.loads(obp.stdout.readline()))
        for method, theirs in answers[-1].pop("values").items():
            ours = ma.estimate(arrays["target"], log, method, predictions=arrays["predictions"])
            np.testing.assert_allclose(ours.value, theirs, 1e-9, 1e-12)
    return {
        model: sum(it[model] for it in answers) / sum(it["ours"] for it in answers) for model in answers[0]
    }


def fill_cache(options: argparse.Namespace) -> None:
    deadline = time.monotonic() + options.seconds
    if options.obp:
        command, pipe = [python_of("obp"), HERE / "estimates_obp.py"], subprocess.PIPE
        # On fits this small, boosting's threads only wait for each other.
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment) as obp:
            for cell in cells():
                # The exact variance takes rows as independent, which users' are not.
                wanted = cell.rows in RIVAL_LOGS and cell.problem != "users"
                if (
                    wanted
                    and not (path := options.cache / f"{cell}-obp.json").exists()
                    and time.monotonic() < deadline
                ):
                    path.write_text(json.dumps(rival(cell, options, obp)))
        return
    for number in range(options.blocks):
        for cell in (it for it in cells() if it.rows <= options.longest and number < RUNS[it[:2]]):
            if not (path := options.cache / f"{cell}-{number}.json").exists() and time.monotonic() < deadline:
                path.write_text(json.dumps(block(cell, number, options)))


class Result:
    def __init__(self, cell: Cell, cache: Path) -> None:
        blocks = [json.loads(path.read_text()) for path in sorted(cache.glob(f"{cell}-[0-9].json"))]
        self.cell, truth = cell, blocks[0].pop("truth")
        runs = {name: np.concatenate([it[name] for it in blocks]) for name in blocks[0]}
        self.errors = {
            method: np.nan_to_num(runs[method] - truth, nan=truth) ** 2 for method in (*METHODS, BLENDED)
        }
        self.covered = (runs["low"] <= truth) & (truth <= runs["high"])
        self.width = (runs["high"] - runs["low"]).mean() / (3.92 * np.sqrt(self.errors[BLENDED].mean()))
        self.normal = np.median(runs["ess"]) * min(truth, 1 - truth) >= NORMAL_FROM
        path = cache / f"{cell}-obp.json"
        self.rivals = json.loads(path.read_text()) if path.exists() else None

    def ratio(self, over: str, method: str = DEFAULT_METHOD) -> float:
        return self.errors[method].mean() / self.errors[over].mean()

    def against_obp(self, models: tuple[str, ...]) -> float:
        """The default's error over that of obp's DR, with whichever of these models suits this cell."""
        return self.ratio("dr") / min(self.rivals[model] for model in models)

    def clearly_behind(self, over: str) -> bool:
        gaps = self.errors[DEFAULT_METHOD] - self.errors[over]
        return gaps.mean() > 2 * gaps.std() / np.sqrt(len(gaps))

    @property
    def clearly_short(self) -> bool:
        return self.covered.mean() < 0.93 - 2 * np.sqrt(0.93 * 0.07 / len(self.covered))


def spread(values: list[float]) -> str:
    return f"{geometric_mean(values):.2f} ({max(values):.2f})" if values else ""


def coverage(shares: list[float]) -> str:
    return f"{np.mean(shares):.1%} ({min(shares):.1%})"


def row_of(name: str, own: list[Result]) -> list[str]:
    runs = min(len(it.covered) for it in own)
    if runs < FEWEST_RUNS:
        errors = {method: sum(it.errors[method].mean() for it in own) for method in own[0].errors}
        # Each error counts in its own interval's half-width, so that no problem outweighs the rest.
        width = np.mean([it.width**-2 for it in own]) ** -0.5
        ratios = (f"{errors[DEFAULT_METHOD] / errors[over]:.2f}" for over in ("ips", "dr"))
        covered = np.mean([it.covered.mean() for it in own])
        return [name, f"{len(own)} x {runs}", f"{covered:.1%}", f"{width:.2f}", "", *ratios, "", ""]
    return [
        name,
        f"{len(own)} x {runs:,}",
        coverage([it.covered.mean() for it in own]),
        *(spread([it.width for it in own if it.normal == normal]) for normal in (True, False)),
        *(spread([it.ratio(over) for it in own]) for over in ("ips", "dr")),
        *(spread([it.against_obp(m) for it in own if it.rivals]) for m in RIVAL_MODELS.values()),
    ]


def report(cache: Path, every_cell: bool) -> None:
    results = [Result(cell, cache) for cell in cells() if (cache / f"{cell}-0.json").exists()]
    groups = {key: [it for it in results if it.cell[:2] == key] for key in RUNS}
    groups = {f"{kind}, {rows:,}": own for (kind, rows), own in groups.items() if own}
    if every_cell:
        groups = {str(it.cell): [it] for it in results}
    print_table(
        [
            "Logs",
            "Cells x runs",
            "Coverage (least)",
            "Width (most)",
            "Sparse cells' width",
            "MSE / IPS",
            "/ DR",
            *(f"/ obp's DR, {name}" for name in RIVAL_MODELS),
        ],
        [row_of(name, own) for name, own in groups.items()],
    )
    results = [it for it in results if len(it.covered) >= FEWEST_RUNS]
    # Where the target never errs and weights take two values, beta-ips is exact, and would zero the mean.
    varied = [it for it in results if it.ratio("ips", "beta-ips") > 1e-12]
    kinds = {kind: [it for it in varied if it.cell.group == kind] for kind in ("tables", "clicks")}
    print_table(
        ["MSE / IPS (most)", *kinds],
        [
            [method, *(spread([it.ratio("ips", method) for it in own]) for own in kinds.values())]
            for method in METHODS
        ],
    )
    print("Under 93% by over two standard errors:", [str(it.cell) for it in results if it.clearly_short])
    for name, models in RIVAL_MODELS.items():
        ratios = {str(it.cell): it.against_obp(models) for it in results if it.rivals}
        behind = {cell: f"{ratio:.2f}" for cell, ratio in ratios.items() if ratio > 1.05}
        print(f"Over 5% behind obp's DR, {name}:", behind)
    for over in ("ips", "dr"):
        print(
            f"Behind {over} by over two standard errors:",
            [str(it.cell) for it in results if it.clearly_behind(over)],
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--blocks", type=int, default=BLOCKS, choices=range(BLOCKS + 1), help="tenths of the runs")
    add("--longest", type=int, default=10**6, help="make only runs of up to so many rows")
    add("--seconds", type=float, default=np.inf, help="start no block after this long")
    add("--obp", action="store_true", help="instead, fit obp's models and check against obp")
    add("--cells", action="store_true", help="print every cell")
    add("--seed", type=int, default=3, help="the methods were developed on 0, 1, 2 and 100")
    add("--data", type=Path, default=DATA, help="the folder of public data sets")
    add("--cache", type=Path, default=HERE / ".regret-cache" / "estimates")
    options = parser.parse_args()
    options.cache /= str(options.seed)
    options.cache.mkdir(parents=True, exist_ok=True)
    fill_cache(options)
    report(options.cache, options.cells)


if __name__ == "__main__":
    main()
