"""One pass over a target's probabilities and a model's predictions, which checks them as it goes."""

import numpy as np

from manyarm.errors import LARGEST_VALUE
from manyarm.numerics.arrays import Array, Floats, Ints
from manyarm.numerics.jit import loop

SUM_TOLERANCE = 1e-4


def scanned(shares: Array, predictions: Array | None, arms: Ints) -> Floats | None:
    """The logged arm's share, and what the model expects of the target and of that arm. None on a fault."""
    out = np.empty((1 if predictions is None else 3, len(arms)))
    return out if _scan(shares, predictions, arms, SUM_TOLERANCE, LARGEST_VALUE, out) else None


@loop
def _scan(
    shares: Array, predictions: Array | None, arms: Ints, tolerance: float, largest: float, out: Floats
) -> bool:
    for row in range(len(arms)):
        own, total, direct, faults = shares[row], 0.0, 0.0, 0
        for arm in range(len(own)):
            total += own[arm]
            faults += own[arm] < 0.0
            if predictions is not None:
                direct += own[arm] * predictions[row, arm]
                faults += not abs(predictions[row, arm]) <= largest
        if faults or not abs(total - 1.0) <= tolerance:
            return False
        out[0, row] = own[arms[row]]
        if predictions is not None:
            out[1, row], out[2, row] = direct, predictions[row, arms[row]]
    return True
