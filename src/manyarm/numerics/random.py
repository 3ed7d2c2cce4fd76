"""Counter-based random numbers: each is a pure function of a key, so there is no state to keep.

Keys derive from (seed, event number, stream), which makes single calls, batches and restored runs agree.
The mixing function is SplitMix64's finaliser.
"""

import math
from statistics import NormalDist

import numpy as np

from manyarm.numerics.arrays import Floats
from manyarm.numerics.jit import kernel, slow_step, step

# Streams: the separate uses of one event's key. Slot i of a list draws from stream i.
ACCEPTANCE, LEARNING, DEPLOYMENT, WEIGHT_DRAWS, FLOOR, SEEN = -1, -2, -3, -4, -5, -6

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST = np.uint64(0xBF58476D1CE4E5B9)
_SECOND = np.uint64(0x94D049BB133111EB)
_QUANTILES = np.array([NormalDist().inv_cdf((rank + 0.5) / 2048) for rank in range(2048)])


@kernel
def derive(key: int, counter: int) -> int:
    """A new key, of 63 bits, that is independent of those from other counters."""
    # Ufuncs wrap around silently when this runs as plain Python; operators would warn.
    bits = np.add(np.uint64(key), np.multiply(np.uint64(np.int64(counter) + 8), _GOLDEN))
    bits = np.multiply(bits ^ (bits >> np.uint64(30)), _FIRST)
    bits = np.multiply(bits ^ (bits >> np.uint64(27)), _SECOND)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@step
def uniform(key: int, counter: int) -> float:
    """A draw from the open interval (0, 1)."""
    return ((derive(key, counter) >> 11) + 0.5) * 2.0**-52


@step
def normal(key: int) -> float:
    return math.sqrt(-2.0 * math.log(uniform(key, 0))) * math.cos(2.0 * math.pi * uniform(key, 1))


@step
def coarse_normal(key: int, counter: int) -> float:
    """One of 2,048 equally likely normal quantiles: ten times as fast, where tails do not matter."""
    return _QUANTILES[derive(key, counter) >> 52]  # type: ignore[no-any-return]


@step
def coarse_normals(key: int, out: Floats) -> None:
    """Fill a table, whose rows hold a multiple of four, with such draws. Each hash gives four."""
    for row in range(len(out)):
        for first in range(0, out.shape[1], 4):
            bits = derive(key, row * out.shape[1] + first)
            for part in range(4):
                out[row, np.uint64(first + part)] = _QUANTILES[np.uint64((bits >> (11 * part)) & 2047)]


@slow_step
def gamma(key: int, shape: float) -> float:
    """A Gamma(shape, 1) draw for a shape of at least 1, by Marsaglia and Tsang's rejection method."""
    centre = shape - 1.0 / 3.0
    attempt = 0
    while True:
        attempt += 1
        draw = normal(derive(key, 2 * attempt))
        cube = (1.0 + draw / math.sqrt(9.0 * centre)) ** 3
        if cube > 0.0:
            chance = uniform(key, 2 * attempt + 1)
            # This squeeze accepts most draws with no logarithm, and only those that the full test would.
            if chance < 1.0 - 0.0331 * draw**4:
                return centre * cube
            if math.log(chance) < 0.5 * draw * draw + centre * (1.0 - cube + math.log(cube)):
                return centre * cube
