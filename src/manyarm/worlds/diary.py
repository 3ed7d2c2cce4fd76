"""Documents read in recurring situations, after the diary study of Bouneffouf et al. 2012."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np

from manyarm.errors import whole, within
from manyarm.logs.log import Log, Pools
from manyarm.numerics.arrays import Floats, Ints
from manyarm.situations import Situations
from manyarm.worlds import diary_routines as routines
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

# Deviations of the parts of a click's log-odds.
_QUALITY = 0.6  # the document's own, everywhere
_TASTE = 0.3  # a concept's, for this document. A situation is under nine concepts
_SPECIFIC = 0.3  # a situation's, for this document
_VARIANTS = 30  # an activity's situations
_EDITIONS = 20  # the pools of a run with turnover
_MOST_DOCUMENTS = 100_000


class Diary(NamedTuple):
    """What one seed draws. Documents are numbered in order of arrival."""

    situations: list[dict[str, str]]
    activities: list[str]  # each situation's
    critical: list[bool]
    shares: Floats  # each situation's, of the traffic
    rates: Floats  # situations x documents
    pools: list[range]  # they take turns, each for an equal part of the run

    def entries(self, random: np.random.Generator, count: int) -> Ints:
        """The situations of so many rounds."""
        return random.choice(len(self.shares), count, p=self.shares)

    def pools_at(self, numbers: Ints, rounds: int) -> Ints:
        return numbers * len(self.pools) // rounds

    @property
    def groups(self) -> dict[str, list[dict[str, str]]]:
        """The situations of each activity, for `pick_threshold`. No person labelled them."""
        groups: dict[str, list[dict[str, str]]] = {}
        for activity, situation in zip(self.activities, self.situations, strict=True):
            groups.setdefault(activity, []).append(situation)
        return groups


@dataclass(frozen=True)
class DiaryWorld(World):
    """A context is a place, a time and company. The more concepts two share, the more alike their tastes.

    `documents` are on offer at a time. Over a run, that many times `turnover` arrive, and the oldest leave.
    """

    documents: int = 10_000
    _: KW_ONLY
    click_rate: float = 0.05
    turnover: float = 0.0

    def __post_init__(self) -> None:
        within("documents", whole("documents", self.documents, 2), 2, _MOST_DOCUMENTS)
        within("click_rate", self.click_rate, 1e-6, 0.5)
        within("turnover", self.turnover, 0.0, 2.0)

    @property
    def ontologies(self) -> Situations:
        return routines.ontologies()

    @property
    def critical(self) -> list[dict[str, str]]:
        return list(map(dict, routines.CRITICAL))

    def diary(self, seed: int = 0) -> Diary:
        """The truth behind this seed's rounds."""
        habits, tastes = streams(seed, 2)
        situations, activities, shares = [], [], []
        for name, activity in routines.ACTIVITIES.items():
            possible = activity.situations()
            drawn = habits.permutation(len(possible))[:_VARIANTS]
            zipf = 1.0 / np.arange(1, len(drawn) + 1)
            situations += [possible[number] for number in drawn]
            activities += [name] * len(drawn)
            shares.append(activity.share * zipf / zipf.sum())
        firsts = np.unique(np.linspace(0, self.turnover * self.documents, _EDITIONS).round().astype(int))
        pools = [range(first, first + self.documents) for first in firsts.tolist()]
        count = pools[-1].stop
        general = tastes.normal(log_odds_of(self.click_rate), _QUALITY, count)
        by_concept = tastes.normal(0.0, _TASTE, (len(self.ontologies.tree.parents), count))
        rates = np.empty((len(situations), count))
        for row, situation in zip(rates, situations, strict=True):
            inherited = by_concept[routines.lineage(situation)].sum(axis=0)
            row[:] = rates_of(general + inherited + tastes.normal(0.0, _SPECIFIC, count))
        critical = list(map(routines.is_critical, situations))
        return Diary(situations, activities, critical, np.concatenate(shares), rates, pools)

    def blocks(self, rounds: int, seed: int) -> Iterator[Rounds]:
        import polars as pl

        # The first two are the diary's.
        diary, (*_, visits, luck, logger) = self.diary(seed), streams(seed, 5)
        contexts = pl.DataFrame(diary.situations)
        header = Log([], tuple(range(diary.pools[-1].stop)), Pools.of(diary.pools), ("click",))
        for span in spans(rounds, self.documents):
            entries, pools = diary.entries(visits, len(span)), diary.pools_at(span, rounds)
            rates = diary.rates[entries[:, None], header.pools.table(pools)]
            yield played_uniformly(
                header, logger, contexts[entries], rates, drawn_rewards(luck, rates), pools
            )
