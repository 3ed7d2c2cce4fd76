"""A log as training sees it: encoded, with rewards from 0 to 1."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple, Self

import numpy as np

from manyarm.logs.log import Pools
from manyarm.numerics.arrays import Array, Floats, Ints, spread_over
from manyarm.training.tables import Entries, Table, add_by_arm, joined

# Does a job on the layout of each partition, and gives the results in order.
type Runner[L] = Callable[[Callable[[L], Any]], Iterable[Any]]

_UNREWARDED, _FEWEST_UNREWARDED = 2, 10_000


class Part(NamedTuple):
    """Consecutive rows. Each field has one entry for each."""

    x: Table
    arms: Ints
    rewards: Floats
    propensities: Floats
    pools: Ints
    affinities: Floats  # rows x arms x the item features that differ from row to row

    @property
    def shown_affinities(self) -> Floats:
        return self.affinities[np.arange(len(self.arms)), self.arms]

    def only(self, rows: Ints) -> Part:
        return Part._make(column[rows] for column in self)


def joined_parts(parts: Sequence[Part]) -> Part:
    x, *others = map(list, zip(*parts, strict=True))
    return Part(joined(x), *map(np.concatenate, others))


@dataclass(frozen=True)
class Rows:
    """Held in this process, as one partition. `SpreadRows` has several."""

    parts: Sequence[Part]
    pools: Pools
    items: Floats  # arms x (a constant, then the item features that do not differ from row to row)
    # That of scores for whole pools. Single halves their time, and sums over blocks are still in double.
    precision: type[np.floating] = np.float32
    constants: bool = False  # whether each arm has a constant of its own, as the paper's do not

    def __len__(self) -> int:
        return sum(self.sizes)

    @property
    def sizes(self) -> list[int]:
        return [len(part.arms) for part in self.parts]

    @property
    def width(self) -> int:
        return int(self.parts[0].x.shape[1])

    def column(self, name: str) -> Array:
        return np.concatenate([getattr(part, name) for part in self.parts])

    def changed(self, **changes: Callable[[Part], Any]) -> Self:
        parts = [part._replace(**{name: made(part) for name, made in changes.items()}) for part in self.parts]
        return replace(self, parts=parts)

    def with_constants(self) -> Self:
        return replace(self, constants=True)

    def with_rewards(self, rewards: Floats) -> Self:
        pieces = iter(np.split(rewards, np.cumsum(self.sizes)))
        return self.changed(rewards=lambda _: next(pieces))

    def each[R](self, job: Callable[[Rows], R]) -> Iterable[R]:
        """Its result on each partition."""
        return [job(self)]

    def laid_out[L](self, layout: Callable[[Rows], L], *, costly: bool) -> Runner[L]:
        """For jobs that come again and again. A layout that is not `costly` may be made anew for each."""
        own = layout(self)
        return lambda job: [job(own)]

    def by_part(self, rows: Ints) -> list[Ints]:
        """These rows, whose numbers must rise, as each part numbers its own."""
        starts = np.cumsum([0, *self.sizes[:-1]])
        shares = np.split(rows, np.searchsorted(rows, starts[1:]))
        return [own - start for own, start in zip(shares, starts, strict=True)]

    def taken(self, rows: Ints) -> Part:
        """A copy of these rows, whose numbers must rise."""
        return joined_parts(list(map(Part.only, self.parts, self.by_part(rows), strict=True)))

    def only(self, rows: Ints) -> Rows:
        return replace(self, parts=[self.taken(rows)])

    def sample(self, most: int) -> tuple[Part, Floats]:
        """Up to so many rewarded rows and a few others for each, with how many rows each stands for."""
        rewards = self.column("rewards")
        counts = np.zeros(len(rewards))
        for kind in (np.flatnonzero(rewards), np.flatnonzero(rewards == 0.0)):
            kept = kind[spread_over(len(kind), most)]
            counts[kept], most = (
                len(kind) / max(len(kept), 1),
                max(_UNREWARDED * len(kept), _FEWEST_UNREWARDED),
            )
        return self.taken(np.flatnonzero(counts)), counts[counts > 0.0]

    def sums(self, costs: Callable[[Part], Floats], *, squared: bool = False) -> Floats:
        """Arms x (a constant, then features): the weighted sums over each arm's rows."""

        def summed(rows: Rows) -> Floats:
            sums = np.zeros((len(rows.items), 1 + rows.width))
            for part in rows.parts:
                add_by_arm(Entries.of(part.x), part.arms, costs(part), squared, sums)
            return sums

        return reduce(np.add, self.each(summed))

    def squares(self, costs: Callable[[Part], Floats]) -> Floats:
        return self.sums(costs, squared=True)

    @cached_property
    def evidence(self) -> Floats:
        return self.squares(lambda part: np.ones(len(part.arms)))

    @cached_property
    def rewarded(self) -> Rows:
        return self.only(np.flatnonzero(self.column("rewards")))

    @cached_property
    def mean_reward(self) -> float:
        return sum(self.each(lambda rows: sum(float(it.rewards.sum()) for it in rows.parts))) / len(self)

    @property
    def mean_square(self) -> float:
        """The mean squared length of a row's features."""
        return float(self.evidence[:, 1:].sum()) / len(self) or 1.0
