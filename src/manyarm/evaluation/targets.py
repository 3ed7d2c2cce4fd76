"""A target's probabilities by place in each row's pool, from a bandit or from an array."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from manyarm.engine.feed import Feed, as_served
from manyarm.engine.memory import Memory
from manyarm.errors import InputError, shown
from manyarm.logs.log import Chunk, Log, Pools
from manyarm.numerics.arrays import Array, Floats, Ints, floats

# For a chunk and the row at which it begins, a number for each place in each row's pool.
ByPlace = Callable[[Chunk, int], Floats]

_TOLERANCE = 1e-4


class Served:
    """A bandit that learns nothing. With `own_arms`, it keeps to those that it was given."""

    def __init__(self, memory: Memory, log: Log, own_arms: bool = False) -> None:
        self._memory, self._log = memory, log
        self._own = as_served(memory, log) if own_arms else log

    def eligible(self, chunk: Chunk) -> Array:
        """A mask of the places that it may choose in each row."""
        arms = self._log.pools.table(chunk.pools)
        return arms >= 0 if self._own is self._log else np.isin(arms, self._own.pools[0])

    def shares(self, chunk: Chunk, left: Array | None = None) -> Floats:
        """Its probabilities, if only the places that `left` marks are on offer."""
        if left is None and self._own is self._log:
            return Feed(self._memory, self._log).shares(chunk)
        left = self.eligible(chunk) if left is None else left
        shares, sizes = np.zeros(left.shape), left.sum(axis=1)
        if not len(chunk):
            return shares
        pools = Pools(np.r_[0, np.cumsum(sizes)], self._log.pools.table(chunk.pools)[left])
        pages, chunk = self._pages(chunk, left), replace(chunk, pools=np.arange(len(chunk)))
        packed = Feed(self._memory, replace(self._log, chunks=[chunk], pools=pools)).shares(chunk, pages)
        shares[left] = packed[np.arange(packed.shape[1]) < sizes[:, None]]
        return shares

    def _pages(self, chunk: Chunk, left: Array) -> Ints | None:
        """The arms that each row's list already holds, for a policy that minds them."""
        balance = self._memory.policy.balance
        if balance is None or not balance.diversity:
            return None
        taken = np.where(self.eligible(chunk) & ~left, self._log.pools.table(chunk.pools), -1)
        return np.column_stack([(taken >= 0).sum(axis=1), -np.sort(-taken)])


def given(field: str, values: Any, log: Log, distribution: bool = False) -> ByPlace:
    table, shape = floats(field, values, 2, 3), (len(log), len(log.arm_ids))
    if table.shape[:2] != shape:
        raise InputError(
            f"{field} has shape {table.shape}, but the log has {shape[0]} rows and {shape[1]} arms."
        )
    positions = np.unique([0] if log.positions is None else log.positions)
    if table.ndim == 3 and table.shape[2] != len(positions):
        raise InputError(f"{field} has {table.shape[2]} positions, but the log has {len(positions)}.")
    every_arm = np.array_equal(log.pools.members, np.arange(shape[1])) and len(log.pools) == 1

    def by_place(chunk: Chunk, start: int) -> Floats:
        part = table[start : start + len(chunk)]
        if part.ndim == 3:
            slots = 0 if chunk.positions is None else np.searchsorted(positions, chunk.positions)
            part = part[np.arange(len(chunk)), :, slots]
        if not every_arm:
            arms = log.pools.table(chunk.pools)
            part = np.where(arms >= 0, np.take_along_axis(part, arms, axis=1), 0.0)
        if distribution and (part.min() < 0 or np.abs(part.sum(axis=1) - 1).max() > _TOLERANCE):
            row = int(np.argmax((part.min(axis=1) < 0) | (np.abs(part.sum(axis=1) - 1) > _TOLERANCE)))
            raise InputError(
                f"{field}[{start + row}] is {shown(part[row].tolist())} over that row's pool: "
                "it must hold probabilities that sum to 1."
            )
        return part

    return by_place
