"""SciPy's L-BFGS, on weights that are scaled by the loss's curvature."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from manyarm.numerics.arrays import Floats
from manyarm.training.losses import Loss
from manyarm.training.scores import Weights

# A fit stops once so many iterations have gained less than its tolerance, in nats. One that runs out of
# iterations has still converged if they gained a negligible amount.
_PATIENCE, _NEGLIGIBLE = 3, 0.5
_EXTREME = 1e-9


class Solution(NamedTuple):
    weights: Weights
    loss: float
    iterations: int
    converged: bool


def solve(
    loss: Loss,
    iterations: int,
    tolerance: float,
    start: Weights | None = None,
    report: Callable[[int], None] | None = None,
) -> Solution:
    """The last iterate is the best, since every step lowers the loss."""
    if start is None:
        start, rate = Weights.of(loss.rows), min(max(loss.rows.mean_reward, _EXTREME), 1.0 - _EXTREME)
        start.shared[0, 0] = math.log(rate / (1.0 - rate))
    strides = np.sqrt(loss.unit / loss.curvature())
    history: list[float] = []

    def scaled(position: Floats) -> tuple[float, Floats]:
        value, gradient = loss(position * strides)
        return value / loss.unit, gradient * strides / loss.unit

    def settled(least: float) -> bool:
        return len(history) > _PATIENCE and history[-1 - _PATIENCE] - history[-1] < least

    def watch(intermediate_result: Any) -> None:
        history.append(intermediate_result.fun)
        if report:
            report(len(history))
        if settled(tolerance):
            raise StopIteration

    options = {"maxiter": iterations, "maxfun": 20 * iterations, "ftol": 0.0, "gtol": 1e-7}
    result = minimize(
        scaled, start.flat / strides, jac=True, method="L-BFGS-B", callback=watch, options=options
    )
    weights = Weights.of(loss.rows, result.x * strides)
    return Solution(
        weights, result.fun * loss.unit, result.nit, settled(_NEGLIGIBLE) or result.nit < iterations
    )
