"""The news world's articles: when each is on offer, and who likes it."""

from typing import NamedTuple, Self

import numpy as np

from manyarm.logs.log import Pools
from manyarm.numerics.arrays import Floats, Ints
from manyarm.worlds.readers import CLUSTERS

TOPICS = ("business", "entertainment", "politics", "science", "sport")
# An article's mean time in the pool, in days.
LIFE = 0.75
_USUAL_WORDS = 600.0

# Deviations of the parts of a click's log-odds.
_QUALITY = 0.22  # the article's own, for everyone
_SHARED_TASTE = 0.35  # a cluster's, for a topic
_OWN_TASTE = 0.2  # a cluster's, for this article: no item feature explains it
# The log-odds lost by an article e times as long as usual.
_LENGTH_COST = 0.15


class Schedule(NamedTuple):
    """Articles are numbered in order of arrival. Times are in days from the start."""

    arrivals: Floats
    changes: Floats  # when each pool takes over
    pools: Pools

    @classmethod
    def drawn(cls, random: np.random.Generator, slots: int, days: float) -> Self:
        """Each slot holds one article after another. Gaps and overlaps vary the pool's size."""
        # Enough for the shortest lives, after a start early enough that the first pool is of mixed ages.
        lives = LIFE * random.uniform(0.5, 1.5, (slots, int(2 * days / LIFE) + 8))
        handovers = lives.cumsum(axis=1) - LIFE * random.uniform(2.0, 3.0, (slots, 1))
        overlaps = LIFE * random.uniform(-0.1, 0.1, lives.shape)
        # One slot has no gaps, so the pool is never empty.
        overlaps[0] = np.abs(overlaps[0])
        arrivals, exits = handovers[:, :-1].ravel(), (handovers + overlaps)[:, 1:].ravel()
        order = np.argsort(arrivals)
        order = order[(exits[order] > 0) & (arrivals[order] < days)]
        arrivals, exits = arrivals[order], exits[order]
        changes = np.unique(np.r_[arrivals, exits].clip(0.0))
        changes = changes[changes < days]
        return cls(
            arrivals, changes, Pools.of(np.flatnonzero((arrivals <= at) & (at < exits)) for at in changes)
        )

    def pools_at(self, days: Floats) -> Ints:
        return np.searchsorted(self.changes, days, side="right") - 1


class Articles(NamedTuple):
    topics: Floats  # articles x topics: soft memberships
    words: Floats
    appeal: Floats  # clusters x articles, in log-odds

    @classmethod
    def drawn(cls, random: np.random.Generator, count: int) -> Self:
        taste = random.normal(0.0, _SHARED_TASTE, (CLUSTERS, len(TOPICS)))
        topics = random.dirichlet(np.full(len(TOPICS), 0.15), count)
        length = random.normal(0.0, 0.5, count)
        quality = random.normal(0.0, _QUALITY, count) - _LENGTH_COST * length
        appeal = quality + taste @ topics.T + random.normal(0.0, _OWN_TASTE, (CLUSTERS, count))
        return cls(topics, np.round(_USUAL_WORDS * np.exp(length)), appeal)

    def described(self) -> tuple[dict[str, float | str], ...]:
        """Each article as a site would list it."""
        pairs = zip(self.topics.argmax(axis=1).tolist(), self.words.tolist(), strict=True)
        return tuple({"topic": TOPICS[topic], "words": words} for topic, words in pairs)
