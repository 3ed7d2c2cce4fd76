"""A target's probabilities by place in each row's pool, from a bandit or from an array."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from manyarm.engine.feed import Feed, as_served
from manyarm.engine.memory import Memory
from manyarm.errors import LARGEST_VALUE, InputError, bad_number, shown
from manyarm.estimators.scan import SUM_TOLERANCE
from manyarm.logs.log import Chunk, Log, Pools
from manyarm.numerics.arrays import Array, Floats, Ints, first_beyond, floats

# For a chunk and the row at which it begins, a number for each place in each row's pool.
ByPlace = Callable[[Chunk, int], Floats]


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


def by_place(pools: Pools, chunk: Chunk, by_arm: Floats) -> Floats:
    if offers_all(pools, by_arm.shape[1]):
        return by_arm
    arms = pools.table(chunk.pools)
    return np.where(arms >= 0, np.take_along_axis(by_arm, arms, axis=1), 0.0)


def offers_all(pools: Pools, arms: int) -> bool:
    """Whether a place is the same as an arm."""
    return len(pools) == 1 and np.array_equal(pools.members, np.arange(arms))


class Given:
    """The caller's array of rows x arms, or x positions too. It is read in place, and checked as it is."""

    def __init__(self, field: str, values: Any, log: Log, distribution: bool = False) -> None:
        in_place = (
            type(values) in (np.ndarray, np.memmap) and values.dtype.kind in "biuf" and values.ndim in (2, 3)
        )
        table, shape = (
            np.asarray(values) if in_place else floats(field, values, 2, 3),
            (len(log), len(log.arm_ids)),
        )
        if table.shape[:2] != shape:
            raise InputError(
                f"{field} has shape {table.shape}, but the log has {shape[0]} rows and {shape[1]} arms."
            )
        self._positions = np.unique([0] if log.positions is None else log.positions)
        if table.ndim == 3 and table.shape[2] != len(self._positions):
            raise InputError(
                f"{field} has {table.shape[2]} positions, but the log has {len(self._positions)}."
            )
        self._field, self._table, self._pools, self._distribution = field, table, log.pools, distribution

    def unchecked(self, chunk: Chunk, start: int) -> Array:
        """A number for each arm, in float64 or else the caller's float32."""
        part = self._table[start : start + len(chunk)]
        if part.ndim == 3 and part.shape[2] > 1:
            assert chunk.positions is not None
            part = part[np.arange(len(chunk)), :, np.searchsorted(self._positions, chunk.positions)]
        kind = np.float32 if part.dtype == np.float32 else np.float64
        return np.ascontiguousarray(part.reshape(part.shape[:2]), kind)

    def __call__(self, chunk: Chunk, start: int) -> Floats:
        stored = np.asarray(self._table[start : start + len(chunk)], np.float64)
        if (index := first_beyond(stored, LARGEST_VALUE)) is not None:
            raise bad_number(f"{self._field}{[start + index[0], *index[1:]]}", stored[tuple(index)])
        part = by_place(self._pools, chunk, np.asarray(self.unchecked(chunk, start), np.float64))
        if self._distribution and (part.min() < 0 or np.abs(part.sum(axis=1) - 1).max() > SUM_TOLERANCE):
            row = int(np.argmax((part.min(axis=1) < 0) | (np.abs(part.sum(axis=1) - 1) > SUM_TOLERANCE)))
            raise InputError(
                f"{self._field}[{start + row}] is {shown(part[row].tolist())} over that row's pool: "
                "it must hold probabilities that sum to 1."
            )
        return part
