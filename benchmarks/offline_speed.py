"""The time to fit each of the Dual Bandit paper's losses, beside a dense PyTorch L-BFGS of the same loss.

Ours is the whole call of `Bandit.fit`, with compiled code ready. PyTorch's is its optimiser alone, on all
cores: offline_torch.py has it. With --memory, it measures the peak memory of one large fit instead.
"""

import argparse
import json
import logging
import multiprocessing
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from machine import HERE, clean_environment, describe, peak_megabytes, print_table
from manyarm import Bandit, Log
from manyarm.worlds import RecoWorld
from manyarm.worlds.reco import LOGGERS
from peers import python_of

LOSSES = ("mle", "ips-mle", "cb", "log-cb", "poem", "log-poem", "dual-bandit", "log-dual-bandit")
ALPHA, LAM = 0.99, 0.5
ITERATIONS = 200
LADDER = (5, 10, 20, 35, 50, 100, 200, 400)
FORMS = ("matmul", "gather", "grouped")
# Products and rows.
SPEED_SHAPE, MEMORY_SHAPE = (100, 1_000_000), (1000, 10_000_000)
MEMORY_POLICY = "log-dual-bandit"
WARM_ROWS = 20_000
# A little under the mean, so that the first guess at the number of users is nearly always enough.
ROWS_PER_USER = 78


class Fit(NamedTuple):
    seconds: float
    loss: float
    iterations: int
    form: str = ""

    def cells(self) -> list[str]:
        return [f"{self.seconds:.3g}", f"{self.loss:.7g}", str(self.iterations)]


def log_of(products: int, rows: int, logger: str) -> Log:
    users = rows // ROWS_PER_USER + 100
    while len(log := RecoWorld(products).logged(users, logger)) < rows:
        users += users // 10
    return log[:rows]


def fitted(spec: str, log: Log) -> Fit:
    # Each short fit would say that it had not converged.
    logging.getLogger("manyarm").setLevel(logging.ERROR)
    start = time.perf_counter()
    bandit = Bandit(spec, seed=0).fit(log)
    return Fit(time.perf_counter() - start, bandit.training.loss, bandit.training.iterations)


def spec_of(loss: str, iterations: int) -> str:
    """The paper's loss exactly, with nothing left to tune."""
    own = (
        f",alpha={ALPHA}" if loss.endswith("dual-bandit") else f",lam={LAM}" if loss.endswith("poem") else ""
    )
    return f"{loss}:l2=0,clip=1e12,landmarks=0,iterations={iterations}{own}"


def torch_fit(loss: str, path: Path, options: argparse.Namespace) -> Fit:
    if not (python := python_of("obp")).exists():
        raise SystemExit("PyTorch comes with obp, which is not installed: run benchmarks/install_peers.py.")
    job = {"loss": loss, "alpha": ALPHA, "lam": LAM, "log": str(path), "threads": describe()["cores"]}
    job |= {"iterations": options.torch_iterations, "forms": options.forms}
    command = [python, HERE / "offline_torch.py", json.dumps(job)]
    answer = subprocess.run(command, env=clean_environment(), stdout=subprocess.PIPE, text=True)
    if answer.returncode:
        raise SystemExit(f"PyTorch failed on {loss}.")
    return Fit(**json.loads(answer.stdout))


def compare(log: Log, options: argparse.Namespace) -> None:
    full, matched = [], []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log.npz"
        contexts = np.concatenate([np.asarray(chunk.contexts, np.float32) for chunk in log.chunks])
        np.savez(path, contexts=contexts, arms=log.arms, clicks=log.rewards, propensities=log.propensities)
        del contexts
        for loss in options.only:
            theirs = torch_fit(loss, path, options)
            fitted(spec_of(loss, LADDER[0]), log)
            ours = fitted(spec_of(loss, ITERATIONS), log)
            rungs = (ours if rung == ITERATIONS else fitted(spec_of(loss, rung), log) for rung in LADDER)
            least = next((fit for fit in rungs if fit.loss <= theirs.loss), None)
            for rows, fit in ((full, ours), (matched, least)):
                cells = [*fit.cells(), f"{theirs.seconds / fit.seconds:.1f}x"] if fit else ["not reached"] * 4
                rows.append([loss, *theirs.cells(), theirs.form, *cells])
                print(*rows[-1], sep=" | ", file=sys.stderr)
    header = ["Loss", "PyTorch, s", "Its loss", "Its iterations", "Its form"]
    header += ["manyarm, s", "Our loss", "Our iterations", "Speed-up"]
    print(f"With up to {ITERATIONS} iterations of ours:")
    print_table(header, full)
    print(f"With the fewest of {', '.join(map(str, LADDER))} that reach PyTorch's loss:")
    print_table(header, matched)


def memory_cells(products: int, rows: int, logger: str) -> list[str]:
    start = time.perf_counter()
    log = log_of(products, rows, logger)
    seconds, before = time.perf_counter() - start, peak_megabytes()
    fit = fitted(MEMORY_POLICY, log)
    return [f"{seconds:.1f}", f"{before:,.0f}", f"{fit.seconds:.1f}", f"{peak_megabytes():,.0f}"]


def measure_memory(products: int, rows: int, logger: str) -> None:
    # Compiling here fills the cache, which keeps the compiler's time and memory out of the measured process.
    fitted(MEMORY_POLICY, log_of(products, WARM_ROWS, logger))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        cells = fresh.submit(memory_cells, products, rows, logger).result()
    header = ["Policy", "Making the log, s", "Peak by then, MB", "Fitting, s", "Peak of the process, MB"]
    print_table(header, [[MEMORY_POLICY, *cells]])


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not at least 1")
    return number


def parsed_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=LOSSES, default=LOSSES, metavar="LOSS", help=", ".join(LOSSES))
    add("--memory", action="store_true", help=f"only measure {MEMORY_POLICY} with its defaults")
    for name, speed, memory in zip(("--products", "--rows"), SPEED_SHAPE, MEMORY_SHAPE, strict=True):
        add(name, type=positive, help=f"default: {speed:,}, or {memory:,} with --memory")
    add("--logger", choices=LOGGERS, default="popularity", help="default: %(default)s")
    add("--torch-iterations", type=positive, default=ITERATIONS, metavar="N", help="default: %(default)s")
    add(
        "--forms",
        nargs="+",
        choices=FORMS,
        default=FORMS[:2],
        help="PyTorch scores the logged arms by the fastest of these; grouped sorts the rows by arm first "
        "(default: matmul gather)",
    )
    return parser.parse_args()


def main() -> None:
    options = parsed_options()
    products, rows = MEMORY_SHAPE if options.memory else SPEED_SHAPE
    products, rows = options.products or products, options.rows or rows
    print("{cpu}, {cores} cores, Python {python}.".format(**describe()), end=" ")
    print(f"{rows:,} rows of the {options.logger} logger, over {products:,} products.")
    if options.memory:
        measure_memory(products, rows, options.logger)
    else:
        compare(log_of(products, rows, options.logger), options)


if __name__ == "__main__":
    main()
