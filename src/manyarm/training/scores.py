"""The linear scores that all losses share, and how they are worked out for whole pools.

An arm's score is (its own weights + the shared ones times its item features) · (a constant, the context).
The paper's b is the shared weight of the two constants.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from manyarm.numerics.arrays import Array, Floats, Ints
from manyarm.training.rows import Part, Rows
from manyarm.training.tables import Entries, add_scores, as_matrix

# The most scores in a block, if its rows share a pool, and if most of them are thrown away.
_CELLS, _MIXED_CELLS = 2**17, 2**15
_FEWEST_ROWS = 512


class Weights(NamedTuple):
    """Views of one flat vector."""

    flat: Floats
    own: Floats  # arms x (a constant if they have one, features)
    shared: Floats  # (a constant, item features) x (a constant, features)
    affinities: Floats

    @classmethod
    def of(cls, rows: Rows, flat: Floats | None = None) -> Self:
        (arms, traits), width = rows.items.shape, rows.width
        ends = np.cumsum(
            [arms * (rows.constants + width), traits * (1 + width), rows.parts[0].affinities.shape[2]]
        )
        flat = np.zeros(ends[-1]) if flat is None else flat
        own, shared, affinities = np.split(flat, ends[:-1])
        return cls(
            flat, own.reshape(arms, rows.constants + width), shared.reshape(traits, 1 + width), affinities
        )

    def by_arm(self, items: Floats) -> Floats:
        """Each arm's weights in all, with the constant's first."""
        table = items @ self.shared
        self.own_part(table)[:] += self.own
        return table

    def own_part(self, table: Floats) -> Floats:
        """The columns that `own` stands for, of a table like `by_arm`'s."""
        return table[:, table.shape[1] - self.own.shape[1] :]

    def shown_scores(self, part: Part, items: Floats) -> Floats:
        scores = part.shown_affinities @ self.affinities
        add_scores(Entries.of(part.x), part.arms, self.by_arm(items), scores)
        return scores


def by_feature(by_arm: Floats, rows: Rows) -> Array:
    """The weights as blocks take them."""
    return np.ascontiguousarray(by_arm.T, rows.precision)


class Block(NamedTuple):
    """Some rows, and every arm that is in any of their pools."""

    rows: Ints
    x: Any  # an array or a SciPy matrix
    transposed: Any
    arms: Ints | slice
    places: Ints  # each row's shown arm, among those
    closed: Array | None  # rows x those arms: whether it is out of the row's pool
    affinities: Floats

    def scores(self, table: Array, affinities: Floats) -> Array:
        """Rows x arms."""
        weights = table[:, self.arms]
        scores: Array = self.x @ weights[1:]
        scores += weights[0]
        if len(affinities):
            scores += self.affinities @ affinities
        if self.closed is not None:
            np.copyto(scores, -np.inf, where=self.closed)
        return scores


def blocks_of(part: Part, rows: Rows) -> Iterator[Block]:
    """Rows go in the order of their pools, so that a block has few arms, however many the log has."""
    order, pools, start = np.argsort(part.pools, kind="stable"), rows.pools, 0
    ordered = part.pools[order]
    while start < len(order):
        size = int(pools.sizes[ordered[start]])
        count = min(
            max(_CELLS // size, _FEWEST_ROWS), np.searchsorted(ordered, ordered[start], "right") - start
        )
        count = max(count, int((_MIXED_CELLS / size) ** 0.5))
        if count * size >= len(rows.items):
            # More rows can then add few arms, and each block costs a pass over its arms' weights.
            count = max(count, _CELLS // len(rows.items))
        own, start = order[start : start + count], start + count
        kinds, kind_of_row = np.unique(part.pools[own], return_inverse=True)
        members = [pools[kind] for kind in kinds]
        arms = np.unique(np.concatenate(members))
        closed = np.array([~np.isin(arms, it) for it in members])[kind_of_row] if len(kinds) > 1 else None
        x = as_matrix(part.x[own]).astype(rows.precision, copy=False)
        columns = slice(None) if len(arms) == len(rows.items) else arms
        places = np.searchsorted(arms, part.arms[own])
        yield Block(own, x, x.T, columns, places, closed, part.affinities[own][:, columns])
