"""One policy's run in one diary, through `choose` and `learn`."""

from collections.abc import Sequence

import numpy as np

from manyarm.bandit import Bandit
from manyarm.numerics.arrays import Floats, Ints
from manyarm.papers.situations.findings import SLOTS, WINDOWS, Play, Traffic
from manyarm.policies import Policy
from manyarm.worlds import DiaryWorld
from manyarm.worlds.base import streams


class Arena:
    """Every policy meets the same situations in the same order, and each slot has the same luck."""

    def __init__(self, world: DiaryWorld, rounds: int, seed: int) -> None:
        self.diary = diary = world.diary(seed)
        # The first two are the diary's.
        *_, visits, luck = streams(seed, 4)
        self.seed, self.entries = seed, diary.entries(visits, rounds)
        self.luck = luck.random((rounds, SLOTS))
        self.pools = diary.pools_at(np.arange(rounds), rounds)
        tops = np.array([_top(diary.rates[:, pool.start : pool.stop]) for pool in diary.pools])
        self.best = tops[self.pools, self.entries]

    def play(self, policy: Policy, head_start: int = 0) -> Play:
        """The rounds of a `head_start` come first, on the first pool, and are not counted."""
        diary, pool = self.diary, self.diary.pools[0]
        bandit = Bandit(policy, pool, seed=self.seed)
        early = streams(self.seed, 5)[-1]
        for entry in diary.entries(early, head_start).tolist():
            page = bandit.choose(diary.situations[entry], k=SLOTS)
            clicks = early.random(SLOTS) < diary.rates[entry][list(page.arms)]
            bandit.learn(page, clicks.astype(float).tolist())
        rates, propensities = np.empty_like(self.luck), np.empty_like(self.luck)
        for number, entry in enumerate(self.entries.tolist()):
            if (fresh := diary.pools[self.pools[number]]) is not pool:
                bandit.add_arms(fresh)
                bandit.remove_arms(range(pool.start, min(pool.stop, fresh.start)))
                pool = fresh
            page = bandit.choose(diary.situations[entry], k=SLOTS)
            rates[number], propensities[number] = diary.rates[entry][list(page.arms)], page.propensities
            bandit.learn(page, (self.luck[number] < rates[number]).astype(float).tolist())
        # A document that the policy prefers has more than an even share among those that are left.
        blind = propensities * (len(pool) - np.arange(SLOTS)) < 1 + 1e-9
        return self._summed(rates, blind)

    def oracle(self, kinds: Sequence[object]) -> Play:
        """Show each kind of situation the ten documents that are truly best for that kind as a whole."""
        diary, kind_of = self.diary, np.unique(np.array(kinds), return_inverse=True)[1]
        means = (np.eye(kind_of.max() + 1)[kind_of].T * diary.shares) @ diary.rates
        lists = np.array(
            [it.start + means[:, it.start : it.stop].argsort()[:, -SLOTS:] for it in diary.pools]
        )
        rates = diary.rates[self.entries[:, None], lists[self.pools, kind_of[self.entries]]]
        return self._summed(rates, np.zeros(rates.shape, bool))

    def _summed(self, rates: Floats, blind: np.ndarray) -> Play:
        critical = np.take(self.diary.critical, self.entries)
        return Play(*(self._traffic(np.flatnonzero(rows), rates, blind) for rows in (critical, ~critical)))

    def _traffic(self, rows: Ints, rates: Floats, blind: np.ndarray) -> Traffic:
        windows = rows * WINDOWS // len(rates)
        rates, blind, best = rates[rows], blind[rows], self.best[rows]
        parts = np.ones(len(rows)), rates.sum(axis=1), best
        rounds, clicks, most = (np.bincount(windows, it, WINDOWS).astype(float) for it in parts)
        lost = (best[:, None] / SLOTS - rates)[blind].sum()
        return Traffic(rounds, clicks, most, int(blind.sum()), float(lost))


def _top(rates: Floats) -> Floats:
    sums: Floats = np.partition(rates, -SLOTS, axis=1)[:, -SLOTS:].sum(axis=1)
    return sums
