"""The distinct pools of a log."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from manyarm.numerics.arrays import Ints, joined_ranges


@dataclass(frozen=True)
class Pools:
    """Pool p is `members[starts[p] : starts[p + 1]]`, as indices of arms."""

    starts: Ints
    members: Ints

    @classmethod
    def of(cls, pools: Iterable[Sequence[int] | Ints]) -> Self:
        arrays = [np.asarray(pool, np.int64) for pool in pools]
        return cls(
            np.cumsum([0, *map(len, arrays)], dtype=np.int64),
            np.concatenate(arrays or [np.zeros(0, np.int64)]),
        )

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, pool: int) -> Ints:
        return self.members[self.starts[pool] : self.starts[pool + 1]]

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.starts)

    def sizes_of(self, pools: Ints) -> Ints:
        return np.broadcast_to(self.sizes, len(pools)) if len(self) == 1 else self.sizes.take(pools)

    def places(self, pools: Ints, arms: Ints) -> Ints:
        """Where each arm stands in its row's pool, or -1 if it is not there."""
        span = int(max(self.members.max(), arms.max(initial=0))) + 1
        if len(self) == 1:
            if np.array_equal(self.members, np.arange(span)):
                return arms
            lookup = np.full(span, -1)
            lookup[self.members] = np.arange(len(self.members))
            return lookup[arms]
        keys, order = self._index
        wanted = (pools << 32) + arms
        found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        return np.where(keys[found] == wanted, order[found] - self.starts[pools], -1)

    def table(self, pools: Ints) -> Ints:
        """A row of arm indices for each of `pools`, filled out with -1 to the size of the largest."""
        places = np.arange(self.sizes.max())
        entries = np.minimum(self.starts[pools, None] + places, len(self.members) - 1)
        return np.where(places < self.sizes[pools, None], self.members[entries], -1)

    def offers(self, pools: Ints) -> tuple[Ints, Ints]:
        """A row and an arm, for each place of each row's pool."""
        sizes = self.sizes[pools]
        return np.repeat(np.arange(len(pools)), sizes), self.members[joined_ranges(self.starts[pools], sizes)]

    @cached_property
    def _index(self) -> tuple[Ints, Ints]:
        keys = (np.repeat(np.arange(len(self)), self.sizes) << 32) + self.members
        order = np.argsort(keys)
        return keys[order], order
