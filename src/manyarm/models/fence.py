"""Keeps one absurd reward from wrecking an arm for good.

A reward far outside the range of all before it is learned as the end of that range. Each such reward moves
the fence out tenfold, so a real change of scale is soon believed.
"""

import numpy as np

from manyarm.numerics.arrays import Floats
from manyarm.numerics.jit import step

_LOWEST, _HIGHEST, _SEEN, _DOUBTED = range(4)
# The fence stands this many ranges beyond each end.
_RANGES = 4.0
# The range of the first few rewards says little, so they get this many units between them.
_FIRST_UNITS = 1000.0


def new_fences(objectives: int) -> Floats:
    return np.zeros((objectives, _DOUBTED + 1))


@step
def fenced(fence: Floats, reward: float, unit: float) -> float:
    """The reward to learn, which the fence takes note of. `unit` is the noise that the prior expects."""
    fence[_SEEN] += 1.0
    inside = min(max(reward, fence[_LOWEST]), fence[_HIGHEST])
    if inside == reward:
        return reward
    reach = _RANGES * max(fence[_HIGHEST] - fence[_LOWEST], unit) + _FIRST_UNITS * unit / fence[_SEEN]
    if abs(reward - inside) > reach * 10.0 ** fence[_DOUBTED]:
        fence[_DOUBTED] += 1.0
        return float(inside)
    if abs(reward - inside) > reach:
        fence[_DOUBTED] = 0.0
    fence[_LOWEST], fence[_HIGHEST] = min(reward, fence[_LOWEST]), max(reward, fence[_HIGHEST])
    return reward
