"""From a log's rows to the scores that a `Trained` model serves."""

from typing import NamedTuple

import numpy as np

from manyarm.models.trained import Trained
from manyarm.numerics.arrays import Floats, spread_over
from manyarm.progress import reporter
from manyarm.training.bends import Bends
from manyarm.training.calibration import calibrated
from manyarm.training.heldout import Split
from manyarm.training.losses import Loss, Terms
from manyarm.training.rows import Rows
from manyarm.training.solver import Solution, solve
from manyarm.training.tuning import tuned, untuned

FEWEST_REWARDS = 40
_MOST_TUNING_ROWS = 2_000_000
_TOLERANCE = 0.01


class Scores(NamedTuple):
    """Logits, whose terms are a constant, the closeness to each landmark, and the features."""

    own: Floats  # arms x terms
    shared: Floats  # (a constant, item features) x terms
    affinities: Floats


def settled(model: Trained, rows: Rows, split: Split) -> tuple[Trained, bool]:
    """`model` with every option set, and whether there were rewards enough to tune it by."""
    used, rewards = spread_over(len(rows), _MOST_TUNING_ROWS), rows.column("rewards")
    kept, held = used[~split.held[used]], used[split.held[used]]
    if min(np.count_nonzero(rewards[kept]), 4 * np.count_nonzero(rewards[held])) < FEWEST_REWARDS:
        return untuned(model, rows), False
    return tuned(model, rows.only(kept), rows.only(held)), True


def trained(model: Trained, rows: Rows, bends: Bends | None) -> tuple[Scores, Solution]:
    """`model` must have every option set, and the rewards must vary."""
    rows = bends.added_to(rows) if bends else rows
    report = reporter("Training", model.iterations)
    solution = solve(Loss(Terms(rows, model), model), model.iterations, _TOLERANCE, report=report)
    report(model.iterations)
    weights = solution.weights if model.alpha == 1.0 else calibrated(solution.weights, rows)
    tables = [np.column_stack([np.zeros(len(weights.own)), weights.own]), weights.shared]
    own, shared = map(bends.unwhitened, tables) if bends else tables
    return Scores(own, shared, weights.affinities), solution
