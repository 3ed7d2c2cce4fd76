"""Self-tuned `log-dual-bandit` in the RecoGym world, beside the best alpha of the paper's grid in hindsight.

Each alpha is fitted to the same log with the L2 that the self-tuned policy chose, and meets the same users.
"""

import argparse
import itertools
import logging
import sys

import numpy as np

from machine import print_table
from manyarm import Bandit
from manyarm.training.report import NOTES_LOGGER
from manyarm.worlds import RecoWorld
from manyarm.worlds.reco import LOGGERS

ALPHAS = (0, 0.8, 0.85, 0.9, 0.925, 0.95, 0.975, 0.99, 0.999, 0.9999, 1)
SPEC = "log-dual-bandit:floor=0"
TEST_USERS = 10_000


def click_rates(world: RecoWorld, logger: str, users: int, seed: int) -> list[float]:
    """The self-tuned policy's, then each alpha's."""
    log = world.logged(users, logger, seed)
    own = Bandit(SPEC, seed=seed).fit(log)
    print(world.products, logger, seed, own.training.options, file=sys.stderr)
    l2 = own.training.options["l2"]
    bandits = [own, *(Bandit(f"{SPEC},alpha={alpha},l2={l2}", seed=seed).fit(log) for alpha in ALPHAS)]
    return [world.ab_test(bandit, TEST_USERS, seed, deterministic=True).value for bandit in bandits]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--products", type=int, nargs="+", default=[10, 25, 100])
    parser.add_argument("--users", type=int, default=16_000, help="in each log")
    parser.add_argument("--seeds", type=int, nargs="+", default=[3, 4, 5])
    options, rows, ratios = parser.parse_args(), [], []
    logging.getLogger(NOTES_LOGGER).disabled = True
    for products, logger in itertools.product(options.products, LOGGERS):
        world = RecoWorld(products)
        own, *others = np.mean([click_rates(world, logger, options.users, seed) for seed in options.seeds], 0)
        best = int(np.argmax(others))
        ratios.append(own / others[best])
        figures = f"{own:.3%}", f"{others[best]:.3%}", str(ALPHAS[best]), f"{ratios[-1] - 1:+.1%}"
        rows.append([str(products), logger, *figures])
        print(*rows[-1], sep=" | ", file=sys.stderr)
    print_table(["Products", "Logger", "Self-tuned", "Best in hindsight", "Its alpha", "Gap"], rows)
    print(f"Mean gap {np.mean(ratios) - 1:+.1%}, worst {min(ratios) - 1:+.1%}.")


if __name__ == "__main__":
    main()
