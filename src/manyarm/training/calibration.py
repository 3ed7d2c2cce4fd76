"""Turning scores that only rank into logits that predict rewards."""

import numpy as np

from manyarm.logs.log import Pools
from manyarm.models.trained import Trained
from manyarm.numerics.arrays import Floats
from manyarm.training.losses import Loss, Terms
from manyarm.training.rows import Part, Rows
from manyarm.training.scores import Weights
from manyarm.training.solver import solve
from manyarm.training.tables import Table

_REWARDS, _ITERATIONS = 2500, 30
# In logits for one deviation of the scores. At 0, all arms would tie.
_LEAST_SLOPE = 1e-3


def regressed(
    scores: Floats, rewards: Floats, counts: Floats, x: Table | None = None
) -> tuple[Floats, Floats]:
    """A logistic regression on rows that each stand for `counts`.

    Returns the weights on a constant and `x`, and those on the columns of `scores`.
    """
    centres, spreads, first = scores.mean(axis=0), scores.std(axis=0), np.zeros(len(counts), np.int64)
    spreads[spreads <= 1e-6 * np.abs(centres)] = np.inf
    # To the value term, scores are the item features of a lone arm, and counts are inverse propensities.
    standard, x = ((scores - centres) / spreads)[:, None], np.empty((len(counts), 0)) if x is None else x
    lone = Rows([Part(x, first, rewards, 1.0 / counts, first, standard)], Pools.of([[0]]), np.ones((1, 1)))
    model = Trained(alpha=1.0, ips=True, l2=1.0)
    found = solve(Loss(Terms(lone, model), model), _ITERATIONS, 0.1).weights
    (shared,), slopes = found.by_arm(lone.items), found.affinities / spreads
    shared[0] -= slopes @ centres
    return shared, slopes


def calibrated(weights: Weights, rows: Rows) -> Weights:
    """Scaled, and with a part that all arms share. Neither changes the order of arms."""
    part, counts = rows.sample(_REWARDS)
    scores = weights.shown_scores(part, rows.items)
    shared, (found,) = regressed(scores[:, None], part.rewards, counts, part.x)
    slope = max(found, _LEAST_SLOPE / (scores.std() or 1.0))
    result = Weights.of(rows, slope * weights.flat)
    result.shared[0] += shared
    result.shared[0, 0] += (found - slope) * scores.mean()
    return result
