"""From a log's rows to the scores that a `Trained` model serves."""

from typing import NamedTuple

import numpy as np

from manyarm.logs.log import Pools
from manyarm.models.trained import Trained
from manyarm.numerics.arrays import Floats, spread_over
from manyarm.training.bends import Bends
from manyarm.training.heldout import Split
from manyarm.training.losses import Loss, Terms
from manyarm.training.rows import Part, Rows
from manyarm.training.scores import Weights
from manyarm.training.solver import Solution, solve
from manyarm.training.tables import Entries, add_scores
from manyarm.training.tuning import tuned, untuned

FEWEST_REWARDS = 40
_MOST_TUNING_ROWS = 2_000_000
_TOLERANCE = 0.01
_CALIBRATION_REWARDS, _CALIBRATION_ITERATIONS = 5000, 30
# In logits for one deviation of the scores. At 0, all arms would tie.
_LEAST_SLOPE = 1e-3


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
    solution = solve(Loss(Terms(rows, model), model), model.iterations, _TOLERANCE)
    weights = solution.weights if model.alpha == 1.0 else _calibrated(solution.weights, rows)
    tables = [np.column_stack([np.zeros(len(weights.own)), weights.own]), weights.shared]
    own, shared = map(bends.unwhitened, tables) if bends else tables
    return Scores(own, shared, weights.affinities), solution


def _calibrated(weights: Weights, rows: Rows) -> Weights:
    """A policy term's scores only rank. Scaled, and with a part that all arms share, they predict too."""
    part, counts = rows.sample(_CALIBRATION_REWARDS)
    scores, first = part.shown_affinities @ weights.affinities, np.zeros(len(counts), np.int64)
    add_scores(Entries.of(part.x), part.arms, weights.by_arm(rows.items), scores)
    centre, spread = scores.mean(), scores.std() or 1.0
    # The scores are an item feature of one lone arm, and a row's propensity is its chance of being sampled.
    standard = ((scores - centre) / spread)[:, None, None]
    lone = Rows(
        [Part(part.x, first, part.rewards, 1.0 / counts, first, standard)], Pools.of([[0]]), np.ones((1, 1))
    )
    model = Trained(alpha=1.0, ips=True, l2=1.0)
    found = solve(Loss(Terms(lone, model), model), _CALIBRATION_ITERATIONS, 1.0).weights
    slope = max(found.affinities[0], _LEAST_SLOPE) / spread
    result = Weights.of(rows, slope * weights.flat)
    result.shared[0] += found.by_arm(lone.items)[0]
    result.shared[0, 0] -= slope * centre
    return result
