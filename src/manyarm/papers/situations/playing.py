"""One policy's run in one diary, through `choose` and `learn`."""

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

    def play(self, policy: Policy) -> Play:
        diary, pool = self.diary, self.diary.pools[0]
        bandit = Bandit(policy, pool, seed=self.seed)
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
        critical = np.take(diary.critical, self.entries)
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
