"""A click probability whose logit is normal, and the Laplace approximation after one more reward."""

import math

from manyarm.numerics.jit import kernel, step

# A step moves the logit by about 1 at the least, and no variance is wide enough to need more.
_MOST_STEPS = 200


@step
def sigmoid(logit: float) -> float:
    odds = math.exp(-abs(logit))
    return (1.0 if logit >= 0.0 else odds) / (1.0 + odds)


@step
def probability_sd(logit: float, sd: float) -> float:
    """Half the range of probabilities within one deviation of the logit."""
    # The two ends mirror each other, and floats are finer near 0.
    low = -abs(logit)
    return 0.5 * (sigmoid(low + sd) - sigmoid(low - sd))


@step
def damping(variance: float) -> float:
    """The expected probability is about sigmoid(damping · logit), by MacKay's approximation."""
    return 1.0 / math.sqrt(1.0 + math.pi / 8.0 * variance)


@kernel
def laplace_step(logit: float, variance: float, reward: float) -> tuple[float, float]:
    """The slope and curvature of the log likelihood at the new mode, which is logit + variance · slope."""
    far = logit + variance * (reward - sigmoid(logit))
    # From the side of the inflection at 0, Newton's method cannot overshoot.
    mode = min(max(0.0, min(logit, far)), max(logit, far))
    slope = curvature = 0.0
    for _ in range(_MOST_STEPS):
        rarer = sigmoid(-abs(mode))
        error = reward - rarer if mode < 0.0 else rarer - (1.0 - reward)
        curvature = rarer * (1.0 - rarer)
        slope = (error + curvature * (mode - logit)) / (1.0 + variance * curvature)
        before, mode = mode, logit + variance * slope
        if abs(mode - before) <= 1e-11 * (1.0 + abs(logit) + abs(mode)):
            break
    return slope, curvature
