"""An audience of segments, whose tastes no linear model of the raw columns can fit."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

import numpy as np

from manyarm.errors import whole, within
from manyarm.logs.log import Log, Pools
from manyarm.worlds.base import (
    Rounds,
    World,
    drawn_rewards,
    log_odds_of,
    played_uniformly,
    rates_of,
    spans,
    streams,
)
from manyarm.worlds.readers import Readers

if TYPE_CHECKING:
    import polars as pl

# Deviations of the parts of a click's log-odds.
_QUALITY = 0.3  # the arm's own, for everyone
_TASTE = 0.6  # a segment's, for this arm
_KEENNESS = 0.25  # a segment's, for every arm
# The readers from whom a column's levels and quantiles are taken.
_SAMPLE = 2000
_COLUMNS = 5


@dataclass(frozen=True)
class SegmentWorld(World):
    """Arms 0, 1, ... and the news world's readers, whom a tree of `depth` questions sorts into segments.

    Each question asks whether a category is among some levels, or a number within a band. Each segment has
    its own rate for each arm, around `click_rate`.
    """

    arms: int = 12
    _: KW_ONLY
    depth: int = 3
    click_rate: float = 0.03

    def __post_init__(self) -> None:
        whole("arms", self.arms, 2)
        within("depth", whole("depth", self.depth, 1), 1, _COLUMNS)
        within("click_rate", self.click_rate, 1e-6, 0.5)

    def blocks(self, rounds: int, seed: int) -> Iterator[Rounds]:
        truth, visitors, luck, logger = streams(seed, 4)
        sample, count = Readers.drawn(truth, _SAMPLE).frame(), 2**self.depth
        segment = _tree(truth, sample, self.depth).alias("segment")
        log_odds = truth.normal(log_odds_of(self.click_rate), _TASTE, (count, self.arms))
        log_odds += truth.normal(0.0, _QUALITY, self.arms) + truth.normal(0.0, _KEENNESS, (count, 1))
        header = Log([], tuple(range(self.arms)), Pools.of([range(self.arms)]), ("click",))
        for span in spans(rounds, max(self.arms, _COLUMNS)):
            contexts = Readers.drawn(visitors, len(span)).frame()
            rates = rates_of(log_odds)[contexts.select(segment).to_series().to_numpy()]
            yield played_uniformly(header, logger, contexts, rates, drawn_rewards(luck, rates))


def _tree(random: np.random.Generator, sample: pl.DataFrame, depth: int) -> pl.Expr:
    """A reader's segment, from 0 to 2^depth - 1. No path asks about a column twice."""
    import polars as pl

    if not depth:
        return pl.lit(0)
    column = sample.to_series(int(random.integers(sample.width)))
    if column.dtype == pl.String:
        levels = random.permutation(column.unique().sort().to_list()).tolist()
        question = pl.col(column.name).is_in(levels[: len(levels) // 2])
    else:
        low = random.uniform(0.0, 0.5)
        question = pl.col(column.name).is_between(column.quantile(low), column.quantile(low + 0.5))
    yes, no = (_tree(random, sample.drop(column.name), depth - 1) for _ in range(2))
    return pl.when(question).then(yes + 2 ** (depth - 1)).otherwise(no)
