"""The Generalized Gini Index, and the best that it can reach. docs/objectives.md is the manual."""

from typing import Any

import numpy as np

from manyarm.errors import InputError, shown, unknown_name, within
from manyarm.numerics.arrays import Floats, floats
from manyarm.numerics.gini import slate_for, solve_mixture

__all__ = ["best_mixture", "gini_index", "gini_weights", "long_run_optimum"]

SOLVERS = "simplex", "highs"
_CLOSE, _MOST_CUTS = 1e-7, 2000


def gini_weights(weights: Any, count: int) -> Floats:
    """Checked weights, the worst-off objective's first. By default they halve, and sum to 1."""
    if weights is None:
        halving = 0.5 ** np.arange(count)
        return halving / halving.sum()  # type: ignore[no-any-return]
    given = np.atleast_1d(floats("weights", weights, 0, 1))
    if len(given) != count:
        raise InputError(f"weights is {shown(weights)}: give one for each of the {count} objectives.")
    if given.min() < 0.0 or not given.any():
        raise InputError(f"weights is {shown(weights)}: none may be negative, and the first must be above 0.")
    if (given[1:] > given[:-1]).any():
        raise InputError(
            f"weights is {shown(weights)}, but they must not increase: the first goes to whichever objective "
            "is worst off. To favour one objective, raise its entry in scales."
        )
    return given


def gini_index(values: Any, weights: Any = None) -> Any:
    """The weighted sum of the sorted values, lowest first, over the last axis."""
    table = floats("values", values, 1, 2, 3)
    if not table.shape[-1]:
        raise InputError("values is empty: give one for each objective.")
    return np.sort(table) @ gini_weights(weights, table.shape[-1])


def best_mixture(means: Any, weights: Any = None, *, floor: float = 0.0, solver: str = "simplex") -> Floats:
    """The probabilities of arms that maximise the index of the mean reward. `means` is arms x objectives.

    `floor` is a share of the choices that is uniform. Both solvers are exact; "highs" is SciPy's.
    """
    table, floor = floats("means", means, 2), within("floor", floor, 0.0, 1.0)
    if not table.size:
        raise InputError(
            f"means has shape {table.shape}: give a row for each arm, and a column an objective."
        )
    if solver not in SOLVERS:
        raise unknown_name("solver", solver, SOLVERS)
    if floor:
        table = floor * table.mean(axis=0) + (1.0 - floor) * table
    checked = gini_weights(weights, table.shape[1])
    shares = _by_highs(table, checked) if solver == "highs" else _by_simplex(table, checked)[0]
    return floor / len(table) + (1.0 - floor) * shares if floor else shares


def long_run_optimum(means: Any, weights: Any = None) -> Floats:
    """The mean reward vector with the highest index that any policy reaches over all these rounds.

    `means` is rounds x arms x objectives, with NaN for an arm that a round does not offer. The optimum
    mixes policies that each play the best arm at some prices, and each mixture's prices find the next.
    """
    absent = np.isnan(table := np.asarray(means, np.float64))
    table = floats("means", np.where(absent, 0.0, table), 3)
    offered: Any = ~absent.any(axis=2)
    if not table.size or not offered.any(axis=1).all():
        raise InputError("means must be rounds x arms x objectives, with an arm on offer in every round.")
    checked, rounds = gini_weights(weights, table.shape[2]), np.arange(len(table))
    prices, reached = np.full(len(checked), checked.mean()), np.empty((0, len(checked)))
    best = np.full(len(checked), np.nan)
    for _ in range(_MOST_CUTS):
        point = table[rounds, np.where(offered, table @ prices, -np.inf).argmax(axis=1)].mean(axis=0)
        if prices @ (point - best) <= _CLOSE * checked.sum() * np.abs(point).max():
            break
        reached = np.vstack([reached, point])
        shares, prices = _by_simplex(reached, checked)
        best = shares @ reached
    return best


def _by_simplex(means: Floats, weights: Floats) -> tuple[Floats, Floats]:
    shares, slate = np.empty(len(means)), slate_for(len(weights))
    solve_mixture(means.T.copy(), weights.copy(), slate, shares)
    return shares, slate.prices[:-1]


def _by_highs(means: Floats, weights: Floats) -> Floats:
    from scipy.optimize import linprog

    (arms, count), steps = means.shape, -np.diff(weights, append=0.0)
    # The shares; a threshold for each level; and each objective's shortfall from each threshold.
    gains = np.r_[np.zeros(arms), steps * np.arange(1, count + 1), -np.repeat(steps, count)]
    scaled = means.T / (np.abs(means).max() or 1.0)
    shortfalls = np.hstack(
        [-np.tile(scaled, (count, 1)), np.repeat(np.eye(count), count, 0), -np.eye(count**2)]
    )
    is_share, bounds = np.arange(len(gains)) < arms, np.tile([0.0, np.inf], (len(gains), 1))
    bounds[arms : arms + count, 0] = -np.inf
    found = linprog(-gains, shortfalls, np.zeros(count**2), is_share[None], [1.0], bounds, method="highs")
    if not found.success:
        raise ArithmeticError(f"HiGHS found no mixture: {found.message}")
    shares: Floats = found.x[:arms].clip(0.0)
    shares /= shares.sum()
    return shares
