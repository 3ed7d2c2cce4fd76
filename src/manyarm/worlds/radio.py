"""A music app's home page, with all that the five papers are for. Its constants are invented.

It has the music world's listeners, playlists and objectives, the drift world's moving tastes, the news
world's turnover, and situations as in the diary world. A page has five slots, and an older recommender has
left a log.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from manyarm.errors import InputError, shown, whole, within
from manyarm.logs.log import Chunk, Log
from manyarm.numerics.arrays import Floats, Ints
from manyarm.worlds import drift, music
from manyarm.worlds.articles import LIFE, Schedule
from manyarm.worlds.base import Rounds, World, event_times, played_uniformly, spans, streams
from manyarm.worlds.tastes import wandering

OBJECTIVES = music.CLICK, music.SECONDS, music.PROMOTED
_COLUMNS = [music.OBJECTIVES.index(name) for name in OBJECTIVES]
# The chance that each slot is looked at.
VISIBILITY = tuple(1.0 / math.sqrt(slot) for slot in range(1, 6))
ONTOLOGIES = {
    "place": {"car": "travel", "train": "travel", "sofa": "home", "kitchen": "home", "desk": "work"},
    "company": {"alone": "nobody", "partner": "family", "children": "family", "guests": "others"},
}
# A driver cannot look for something better, and a host would rather not.
CRITICAL = ({"place": "car"}, {"company": "guests"})
_SHARES = {"place": (0.15, 0.15, 0.25, 0.2, 0.25), "company": (0.6, 0.2, 0.13, 0.07)}
# A deviation in log-odds: how a playlist suits a kind of place, or of company.
_SUITS = 0.3
# In weeks: the older recommender's time, and a playlist's mean stay.
_PAST, _STAY = 2.0, 4.0
# The older recommender draws by the exponential of this, in a playlist's lasting fit and cover.
_EAGERNESS = 1.5


class Visit(NamedTuple):
    """One listener's visit. The tables have a row for each playlist of the pool, in its order."""

    context: dict[str, Any]
    pool: dict[str, dict[str, Any]]  # the same object for as long as it stays the same
    time: float
    critical: bool
    means: Floats  # each objective's expected reward, if the playlist is looked at
    outcomes: Floats  # what it would then earn
    looks: Ints  # whether each slot is looked at

    def rewards(self, arms: Sequence[Any]) -> list[dict[str, float]]:
        """What `learn` takes for a page of these playlists. A slot that is not looked at earns nothing."""
        earned = self.outcomes[self._places(arms), :2] * self.looks[: len(arms), None]
        return [dict(zip(OBJECTIVES, slot, strict=False)) for slot in earned.tolist()]

    def worth(self, arms: Sequence[Any]) -> Floats:
        """The page's expected reward for each look, for each objective."""
        looks = np.array(VISIBILITY[: len(arms)])
        return looks @ self.means[self._places(arms)] / looks.sum()  # type: ignore[no-any-return]

    def _places(self, arms: Sequence[Any]) -> list[int]:
        ids = list(self.pool)
        if not 0 < len(arms) <= len(VISIBILITY) or not all(arm in self.pool for arm in arms):
            raise InputError(f"arms is {shown(arms)}: give 1 to {len(VISIBILITY)} of this visit's pool.")
        return list(map(ids.index, arms))


class _Stretch(NamedTuple):
    rounds: Rounds
    lasting: Floats  # rows x places: the part of the log-odds that the older recommender knows
    random: np.random.Generator  # for what is still to be drawn


@dataclass(frozen=True, kw_only=True)
class RadioWorld(World):
    """About `pool` playlists at a time, over so many `weeks`. `history` is of the two weeks before those."""

    pool: int = 20
    weeks: float = 4.0
    click_rate: float = 0.25

    def __post_init__(self) -> None:
        within("pool", whole("pool", self.pool, 10), 10, 200)
        within("weeks", self.weeks, 0.0, 52.0, above=True)
        within("click_rate", self.click_rate, 1e-6, 0.5)

    @property
    def ontologies(self) -> dict[str, dict[str, str]]:
        return {name: dict(tree) for name, tree in ONTOLOGIES.items()}

    @property
    def critical(self) -> list[dict[str, str]]:
        return list(map(dict, CRITICAL))

    def blocks(self, rounds: int, seed: int) -> Iterator[Rounds]:
        """Each round is a page's first slot."""
        return (stretch.rounds for stretch in self._stretches(rounds, seed, past=False))

    def visits(self, count: int, seed: int = 0) -> Iterator[Visit]:
        """The rounds of `blocks`, as pages."""
        for (log, means, outcomes), _, random in self._stretches(count, seed, past=False):
            chunk: Any = log.chunks[0]
            items: Any = log.items
            pools = {
                number: {str(log.arm_ids[arm]): items[arm] for arm in log.pools[number]}
                for number in set(chunk.pools.tolist())
            }
            looks = _looks(random, len(chunk))
            for row, context in enumerate(chunk.contexts.iter_rows(named=True)):
                pool, time = pools[chunk.pools[row]], float(chunk.times[row])
                critical = any(context.items() >= situation.items() for situation in CRITICAL)
                tables = means[row, : len(pool)], outcomes[row, : len(pool)], looks[row]
                yield Visit(context, pool, time, critical, *tables)

    def history(self, pages: int, seed: int = 0) -> Log:
        """The older recommender's pages. It knows lasting tastes, but no trend and no situation."""
        chunks, done, slots = [], 0, len(VISIBILITY)
        for (log, _, outcomes), lasting, random in self._stretches(pages, seed, past=True):
            count, eagerness = len(lasting), np.nan_to_num(np.exp(_EAGERNESS * lasting))
            # Sorting by weights over exponential draws is drawing by weight, one slot after another.
            places = np.argsort(-eagerness / random.exponential(size=eagerness.shape))[:, :slots]
            drawn = np.take_along_axis(eagerness, places, axis=1)
            left = eagerness.sum(axis=1, keepdims=True) - drawn.cumsum(axis=1) + drawn
            rows = np.arange(count).repeat(slots)
            chunk: Chunk = log.chunks[0][rows]
            chunks.append(
                replace(
                    chunk,
                    arms=log.pools.members[log.pools.starts[chunk.pools] + places.ravel()],
                    rewards=outcomes[rows, places.ravel(), :2] * _looks(random, count).reshape(-1, 1),
                    propensities=np.minimum(drawn / left, 1.0).ravel(),
                    positions=np.tile(np.arange(slots), count),
                    pages=done + rows,
                )
            )
            done += count
        return replace(log, chunks=chunks, objectives=OBJECTIVES[:2], conditional=True)

    def _stretches(self, rounds: int, seed: int, past: bool) -> Iterator[_Stretch]:
        import polars as pl

        editors, curators, fashion, before, after = streams(seed, 5)
        visitors, luck, logger, rest = (before if past else after).spawn(4)
        schedule = Schedule.drawn(editors, self.pool, (_PAST + self.weeks) * LIFE / _STAY)
        count = len(schedule.arrivals)
        lists = music.Playlists.drawn(curators, count)
        ids = tuple(f"p{number:0{len(str(count))}}" for number in range(1, count + 1))
        header = Log([], ids, schedule.pools, OBJECTIVES, lists.described())
        suits = {name: _suits(curators, tree, count) for name, tree in ONTOLOGIES.items()}
        # Each playlist's trend with all listeners, and then with each genre's fans.
        trends = wandering(fashion, (count, 1 + len(lists.tastes)), _PAST + self.weeks)
        start, length = (0.0, _PAST) if past else (_PAST, self.weeks)
        for span in spans(rounds, count * (1 + len(lists.tastes))):
            weeks, rows = start + span * (length / rounds), np.arange(len(span))
            listeners, trend = music.Listeners.drawn(visitors, len(span)), trends(weeks)
            frame, lasting = listeners.frame(), lists.fit(listeners)
            moving = drift.QUALITY * trend[:, :, 0] + drift.TASTE * trend[rows, :, 1 + listeners.genres]
            fit = lasting + math.sqrt(drift.MOVING) * moving
            for name, shares in _SHARES.items():
                concepts = visitors.choice(len(shares), len(span), p=shares)
                frame = frame.with_columns(pl.Series(name, list(ONTOLOGIES[name])).gather(concepts))
                fit += suits[name][concepts]
            pools = schedule.pools_at(weeks * LIFE / _STAY)
            table = schedule.pools.table(pools)
            means, outcomes = (
                np.where(table[:, :, None] < 0, np.nan, it[:, :, _COLUMNS][rows[:, None], table])
                for it in lists.played(listeners, fit, self.click_rate, luck, alike=False)
            )
            known = np.where(table < 0, np.nan, (lasting + lists.covers)[rows[:, None], table])
            played = played_uniformly(header, logger, frame, means, outcomes, pools, event_times(7 * weeks))
            yield _Stretch(played, known, rest)


def _suits(random: np.random.Generator, tree: dict[str, str], count: int) -> Floats:
    """Concepts x playlists. Concepts with one parent are alike."""
    parents = np.unique(list(tree.values()), return_inverse=True)[1]
    return random.normal(0.0, _SUITS, (parents.max() + 1, count))[parents]


def _looks(random: np.random.Generator, pages: int) -> Ints:
    """A listener reads down the page, and stops somewhere."""
    return (random.random((pages, 1)) < VISIBILITY).astype(np.int64)
