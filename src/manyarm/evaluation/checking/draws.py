"""A sample of the logger's draws, and the one test that most checks share: is an arm shown too often?

Weigh each row by 1 / its propensity. In any set of rows that is fixed before their arms are drawn, an
arm's weights add up, on average, to the number of rows in which it was open. That holds for a logger that
reads the context, learns, or has changing pools. Where it never shows the arm, or a weight is capped, the
sum can only fall short. So the test is one-sided, and only an excess counts against the log.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from manyarm.logs.lists import taken_arms
from manyarm.logs.log import Chunk, Log
from manyarm.logs.samples import row_width, sampled
from manyarm.logs.support import weight_cap
from manyarm.numerics.arrays import Array, Floats, Ints

# Evidence is minus the log of a bound on the chance of so large an excess. Each check needs this much.
ENOUGH = -math.log(0.005)
# Propensities may be off by this factor, as by rounding, however long the log.
TOLERANCE = 1.02

_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 5_000, 500_000, 10_000_000
_MOST_POOL_VISITS = 100_000_000
_FEWEST_SHOWN = 5
_SLOPES = np.linspace(0.0, 0.99, 100)


class Showings(NamedTuple):
    """Each is arms x sets of rows."""

    shown: Floats
    weights: Floats
    squares: Floats
    offered: Floats

    def merged(self, groups: Array) -> Showings:
        return Showings(*(table @ groups for table in self))

    @property
    def ratios(self) -> Floats:
        """For each arm over all the sets, how often it is shown against how often the propensities say."""
        ratios: Floats = self.weights.sum(axis=1) / np.maximum(self.offered.sum(axis=1), 1)
        return ratios

    def evidence(self, allowed: Floats | float) -> Floats:
        """Against the weights' being at most `allowed` times the rows offered.

        It is the log of what a bet on the arm in each row would win, at the best stake. The sums do not
        give each row's odds, so they are taken at their worst. For equal weights it is Chernoff's bound.
        """
        gains = self.weights / allowed - self.shown
        squares = self.squares / allowed**2 - 2 * self.weights / allowed + self.shown
        losses = np.maximum(self.offered - self.shown, 1e-9)
        evidence, over = np.zeros(gains.shape), (gains > losses + 1e-6) & (squares > 0)
        gains, losses, odds = gains[over], losses[over], squares[over] / gains[over]
        stakes = np.minimum((gains - losses) / (gains + odds * losses), 1 - 1e-12)
        evidence[over] = gains / odds * np.log1p(stakes * odds) + losses * np.log1p(-stakes)
        return evidence


class Excess(NamedTuple):
    """The evidence from all arms and sets of rows together, and the pair that has the most."""

    evidence: float
    arm: int
    group: int
    shown: int
    offered: int
    ratio: float


@dataclass(frozen=True)
class Draws:
    log: Log
    rows: Chunk  # none of them pinned
    weights: Floats
    taken: Ints  # for each row, the arms of its pool that other slots had taken, filled out with -1
    repetition: float = 1.0  # how many rows count as one draw

    @classmethod
    def of(cls, log: Log) -> Draws:
        width = row_width(log) + 1
        most = min(_MOST_CELLS // width, _MOST_ROWS)
        # Where few rows share a pool, each column's test goes through every row's.
        if 8 * len(log.pools.members) * width > _MOST_POOL_VISITS:
            most = min(most, int(_MOST_POOL_VISITS / width / log.pools.sizes.mean()))
        rows, _ = sampled(log, max(most, _FEWEST_ROWS), affinities=False)
        weights = 1 / np.maximum(rows.propensities, 1 / weight_cap(log))
        draws = cls(log, rows, weights, taken_arms(rows, log.conditional))
        return draws if rows.pinned is None else draws.only(np.flatnonzero(~rows.pinned))

    def __len__(self) -> int:
        return len(self.rows)

    def only(self, rows: Ints) -> Draws:
        return replace(self, rows=self.rows[rows], weights=self.weights[rows], taken=self.taken[rows])

    @cached_property
    def open_arms(self) -> Ints:
        counts: Ints = self.log.pools.sizes[self.rows.pools] - (self.taken >= 0).sum(axis=1)
        return counts

    @cached_property
    def totals(self) -> Showings:
        return self.showings(np.zeros(len(self), np.int64), 1)

    def showings(self, codes: Ints, count: int) -> Showings:
        """`codes` puts each row in one of `count` sets."""
        pools, arms = self.log.pools, len(self.log.arm_ids)

        def table(cells: Ints, values: Array | None = None) -> Floats:
            return np.bincount(cells, values, arms * count).reshape(arms, count).astype(np.float64)

        if len(pools) * count <= len(self):
            uses = np.bincount(self.rows.pools * count + codes)
            pairs = np.flatnonzero(uses)
            uses = uses[pairs]
        else:
            pairs, uses = np.unique(self.rows.pools * count + codes, return_counts=True)
        pool, code = np.divmod(pairs, count)
        pair, members = pools.offers(pool)
        offered = table(members * count + code[pair], uses[pair])
        if self.taken.size:
            offered -= table((self.taken * count + codes[:, None])[self.taken >= 0])
        cells = self.rows.arms * count + codes
        return Showings(table(cells), table(cells, self.weights), table(cells, self.weights**2), offered)

    def excess(self, showings: Showings, groups: Array | None = None, usual: Floats | None = None) -> Excess:
        """Over the sets of `showings` and `groups` of them, beyond each arm's `usual` ratio, or else 1."""
        # Groups overlap so much that they add little to the number of tries.
        cells = int(np.count_nonzero(showings.offered))
        # Of a large catalogue most arms are never shown, and have no excess. The first stands for them.
        arms = np.union1d(np.flatnonzero(showings.shown.any(axis=1)), [0])
        showings = Showings(*(table[arms] for table in showings))
        allowed = TOLERANCE if usual is None else TOLERANCE * np.maximum(usual[arms], 1e-9)[:, None]
        merged = showings if groups is None else showings.merged(groups)
        each = merged.evidence(allowed) / self.repetition
        arm, group = np.unravel_index(each.argmax(), each.shape)
        largest = each[arm, group] - math.log(cells or 1)
        # Many small excesses add up. By chance, half have none and the rest half a chi-squared.
        # An arm is often known only for being shown, so among very many a showing or two is no excess.
        total = showings.evidence(allowed)[showings.shown >= _FEWEST_SHOWN].sum() / self.repetition
        summed = (_SLOPES * total - cells * np.log((1 + (1 - _SLOPES) ** -0.5) / 2)).max()
        shown, weights, _, offered = (table[arm, group] for table in merged)
        evidence = max(largest, summed) - math.log(2)
        return Excess(
            evidence, int(arms[arm]), int(group), int(shown), int(offered), weights / max(offered, 1)
        )


def chance(evidence: float) -> str:
    """A bound on the chance of what was seen, were the log sound."""
    return f"by chance, under 1 in {10 ** min(max(int(evidence / math.log(10)), 2), 9):,}"
