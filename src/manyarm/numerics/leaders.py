"""Keeping the few highest of many values."""

from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.jit import slow_step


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
