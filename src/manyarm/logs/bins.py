"""A column cut into a few bins, so that numbers and categories can be tested and modelled alike."""

from dataclasses import dataclass

import numpy as np

from manyarm.errors import shown
from manyarm.logs.samples import Column
from manyarm.numerics.arrays import Array, Floats, Ints, spread_over

_LOOKED_AT = 10_000
_MOST_LEVELS = 30
# A value that fills this share of a column has a bin to itself.
_COMMON = 0.05


@dataclass(frozen=True)
class Bins:
    """Bin 0 has the missing values. Then come numbers up to each edge, or each level, and last the rest."""

    edges: Floats | None
    levels: tuple[str, ...] = ()
    discrete: bool = False  # whether each edge is the one value in its bin

    @classmethod
    def of(cls, column: Column, parts: int = 8) -> Bins:
        if not isinstance(column, np.ndarray):
            counts = column.alias("level").drop_nulls().value_counts()
            common = counts.sort("count", "level", descending=[True, False]).head(_MOST_LEVELS)
            return cls(None, tuple(common["level"]))
        some = column[spread_over(len(column), _LOOKED_AT)]
        some = np.sort(some[~np.isnan(some)])
        distinct, counts_of = np.unique(some, return_counts=True)
        if not len(distinct):
            return cls(np.zeros(0))
        usual = distinct[counts_of.argmax()]
        alone = [np.nextafter(usual, -np.inf), usual] if counts_of.max() >= _COMMON * len(some) else []
        if not (discrete := len(distinct) <= 1.5 * parts):
            others = some[some != usual]
            distinct = others[np.arange(1, parts) * len(others) // parts]
        return cls(np.unique(np.r_[distinct, alone]), discrete=discrete)

    def __len__(self) -> int:
        return 2 + len(self.levels if self.edges is None else self.edges)

    def codes(self, column: Column) -> Ints:
        if not isinstance(column, np.ndarray):
            import polars as pl

            found = column.cast(pl.Enum(self.levels), strict=False).to_physical().fill_null(len(self.levels))
            return np.where(column.is_null().to_numpy(), 0, found.to_numpy().astype(np.int64) + 1)
        assert self.edges is not None
        # For so few edges, comparisons are several times as fast as a search.
        codes = (~np.isnan(column)).astype(np.uint8)
        for edge in self.edges:
            codes += column > edge
        return codes.astype(np.int64)

    def groups(self) -> Array:
        """As bins x groups, sets of bins that may differ from the rest: each bin, its opposite, and runs."""
        single = np.eye(len(self))
        if self.edges is None:
            return np.hstack([single, 1 - single])
        below = np.triu(np.ones((len(self), len(self))))[:, 1:-1]
        above = 1 - below
        below[0] = 0
        return np.hstack([single, 1 - single, below, above])

    def described(self, group: int) -> str:
        """The values in one of `groups`, to follow the word "is"."""
        kind, own = divmod(group, len(self))
        if kind >= 2:
            assert self.edges is not None
            above, edge = divmod(group - 2 * len(self), len(self.edges))
            return self._bound(edge, bool(above))
        if not own:
            text = "missing"
        elif self.edges is None:
            text = shown(self.levels[own - 1]) if own <= len(self.levels) else "a rare value"
        elif (
            own <= len(self.edges)
            and not self._just_under(own - 1)
            and (self.discrete or (own > 1 and self._just_under(own - 2)))
        ):
            text = f"{self.edges[own - 1]:.6g}"
        else:
            lower = [self._bound(own - 2, True)] if own > 1 else []
            upper = [self._bound(own - 1, False)] if own <= len(self.edges) else []
            text = " and ".join(lower + upper) or "a number"
        return f"not {text}" if kind else text

    def _just_under(self, edge: int) -> bool:
        assert self.edges is not None
        return bool(np.nextafter(self.edges[edge], np.inf) in self.edges)

    def _bound(self, edge: int, above: bool) -> str:
        assert self.edges is not None
        if self._just_under(edge):
            return f"{'at least' if above else 'under'} {self.edges[edge + 1]:.6g}"
        return f"{'above' if above else 'at most'} {self.edges[edge]:.6g}"
