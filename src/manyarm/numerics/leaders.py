"""Keeping the few highest of many values."""

import math

from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.jit import slow_step

_BLOCK = 32


@slow_step
def admit(values: Floats, leaders: Ints, index: int) -> float:
    """Put an index among the leaders instead of the last, and return the value of the one that is last now.

    They stand by falling value, and then by rising index.
    """
    rank, value = len(leaders) - 1, values[index]
    while rank:
        ahead = leaders[rank - 1]
        if values[ahead] > value or (values[ahead] == value and ahead < index):
            break
        leaders[rank], rank = ahead, rank - 1
    leaders[rank] = index
    return values[leaders[-1]]  # type: ignore[no-any-return]


@slow_step
def highest_sums(left: Floats, right: Floats, sums: Floats, leaders: Ints) -> float:
    """Fill `leaders` with the indices of the highest sums, and return the last of them. `sums` is scratch."""
    least = -math.inf
    for start in range(0, len(left), _BLOCK):
        one, other, higher = left[start : start + _BLOCK], right[start : start + _BLOCK], 0
        # Most blocks have no leader, which a loop with no branch finds out several times as fast.
        for i in range(len(one)):
            higher += one[i] + other[i] > least
        for i in range(len(one) if higher else 0):
            if one[i] + other[i] > least:
                sums[start + i] = one[i] + other[i]
                last = admit(sums, leaders[: start + i + 1], start + i)
                least = last if start + i + 1 >= len(leaders) else least
    return least
