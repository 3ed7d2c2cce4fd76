"""A news site's front page, modelled on the Yahoo! Today module of Li et al. 2010.

Click rates are logistic, fade as an article ages, and depend on things that the features leave out,
so no policy's model of this world is exactly right.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from manyarm.errors import whole, within
from manyarm.files import PathLike
from manyarm.logs.log import Log
from manyarm.numerics.arrays import Floats, Ints
from manyarm.worlds.articles import LIFE, Articles, Schedule
from manyarm.worlds.base import (
    Rounds,
    World,
    check_flag,
    drawn_rewards,
    event_times,
    log_odds_of,
    played_uniformly,
    rates_of,
    spans,
    streams,
    with_constant,
)
from manyarm.worlds.readers import Readers
from manyarm.worlds.writing import output_folder, write_csv

# In log-odds: what an article loses over a usual life, and what a deviation of keenness adds.
_FADE = 0.3
_KEENNESS = 0.25


@dataclass(frozen=True, kw_only=True)
class NewsWorld(World):
    """About `pool` articles at a time, which a typical reader clicks at about `click_rate`.

    The rounds are spread evenly over `days`, so more rounds are heavier traffic on the same articles.
    With `paper_features`, contexts and items are five soft memberships and a constant 1. Without, they are
    raw columns. The traffic is the same in both.
    """

    pool: int = 20
    days: float = 2.0
    click_rate: float = 0.04
    paper_features: bool = False

    def __post_init__(self) -> None:
        within("pool", whole("pool", self.pool, 2), 2, 200)
        within("days", self.days, 0.0, 100.0, above=True)
        within("click_rate", self.click_rate, 1e-6, 0.5)
        check_flag("paper_features", self.paper_features)

    def blocks(self, rounds: int, seed: int) -> Iterator[Rounds]:
        editors, writers, visitors, luck, logger = streams(seed, 5)
        schedule = Schedule.drawn(editors, self.pool, self.days)
        count = len(schedule.arrivals)
        articles = Articles.drawn(writers, count)
        ids = tuple(f"a{number:0{len(str(count))}}" for number in range(1, count + 1))
        items = tuple(with_constant(articles.topics)) if self.paper_features else articles.described()
        header = Log([], ids, schedule.pools, ("click",), items)
        for span in spans(rounds, int(schedule.pools.sizes.max())):
            days: Floats = span.astype(np.float64) * (self.days / rounds)
            readers = Readers.drawn(visitors, len(span))
            pools = schedule.pools_at(days)
            rates = self._click_rates(schedule, articles, readers, days, pools)
            contexts = with_constant(readers.memberships) if self.paper_features else readers.frame()
            times = event_times(days)
            yield played_uniformly(header, logger, contexts, rates, drawn_rewards(luck, rates), pools, times)

    def write_log(self, folder: PathLike, rounds: int, seed: int = 0) -> tuple[Path, Path]:
        """Write a uniform logger's log and its items as CSV files, with raw features. Returns their paths."""
        log = replace(self, paper_features=False).log(rounds, seed)
        place = output_folder(folder)
        paths = place / "news.csv", place / "articles.csv"
        write_csv(log, *paths)
        return paths

    def _click_rates(
        self, schedule: Schedule, articles: Articles, readers: Readers, days: Floats, pools: Ints
    ) -> Floats:
        # The fade splits into a part for the row and a part for the article, and is nil at mid-life.
        by_row = _KEENNESS * readers.keenness - _FADE * (days / LIFE - 0.5)
        by_row += log_odds_of(self.click_rate)
        appeal, memberships = articles.appeal + _FADE * schedule.arrivals / LIFE, readers.memberships
        log_odds = np.full((len(days), schedule.pools.sizes.max()), np.nan)
        starts = np.flatnonzero(np.diff(pools, prepend=-1))
        for start, stop in zip(starts, [*starts[1:], len(days)], strict=True):
            offered = schedule.pools[pools[start]]
            log_odds[start:stop, : len(offered)] = memberships[start:stop] @ appeal[:, offered]
        return rates_of(by_row[:, None] + log_odds)
