"""Rounds on which any number of policies can each be played from the start."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from manyarm.bandit import Bandit
from manyarm.evaluation.replay import replay
from manyarm.evaluation.simulate import simulate
from manyarm.logs.log import Log
from manyarm.papers.ctr import Ctr, Stretch
from manyarm.worlds.base import Rounds, World


class Play(NamedTuple):
    """Relative CTRs. Their intervals cover the noise of clicks, of which a simulation has none."""

    overall: Ctr
    windows: list[Ctr]


class Arena(Protocol):
    arms: int
    rounds: int
    random_ctr: float
    reward_sd: float

    def play(self, spec: str) -> Play: ...


class Simulated(World):
    """A world's rounds, drawn once. A policy earns the true click rate of each arm that it plays."""

    def __init__(self, world: World, rounds: int, windows: int, seed: int) -> None:
        self._blocks, self._seed = list(world.blocks(rounds, seed)), seed
        self._windows = _windows(rounds, windows)
        self._best = np.concatenate([block.means.max(axis=1) for block in self._blocks])
        self._random = np.concatenate([block.means.mean(axis=1) for block in self._blocks])
        self.arms, self.rounds = self._blocks[0].means.shape[1], rounds
        self.random_ctr = float(self._random.mean())
        self.reward_sd = math.sqrt(self.random_ctr * (1.0 - self.random_ctr))

    def blocks(self, rounds: int, seed: int) -> Iterator[Rounds]:
        return iter(self._blocks)

    def play(self, spec: str) -> Play:
        earned = self._best - simulate(spec, self, self.rounds, seed=self._seed).regrets

        def relative(rows: slice) -> Ctr:
            ratio = float(earned[rows].sum() / self._random[rows].sum())
            return Ctr(ratio, ratio, ratio, len(earned[rows]))

        return Play(relative(slice(None)), list(map(relative, self._windows)))


class Replayed:
    """A log, replayed a window at a time by a bandit that goes on learning."""

    def __init__(self, log: Log, name: str, windows: int, seed: int) -> None:
        self._whole, self._seed = Stretch(log, name), seed
        self.arms, self.rounds = len(log.arm_ids), len(log)
        self.random_ctr, self.reward_sd = self._whole.random_ctr, float(log.rewards.std()) or 1.0
        self._logs = [log[rows] for rows in _windows(len(log), windows)]
        self._parts = [Stretch(own, name) if own.rewards.any() else None for own in self._logs]

    def play(self, spec: str) -> Play:
        bandit, windows, shares = Bandit(spec, seed=self._seed), [], []
        for log, part in zip(self._logs, self._parts, strict=True):
            run = replay(bandit, log)
            bandit = run.bandit
            shares.append(self._whole.relative(run, run.matched))
            windows.append(part.relative(run, run.matched) if part else Ctr(math.nan, math.nan, math.nan, 0))
        return Play(_pooled([share for share in shares if share.matched]), windows)


def _windows(rounds: int, count: int) -> list[slice]:
    cuts = np.linspace(0, rounds, min(count, rounds) + 1).astype(int).tolist()
    return [slice(*ends) for ends in pairwise(cuts)]


def _pooled(ctrs: list[Ctr]) -> Ctr:
    """The mean over windows of equal length, whose noise is independent."""
    count = len(ctrs) or math.nan
    value, margin = sum(ctr.value for ctr in ctrs) / count, math.hypot(*(ctr.margin for ctr in ctrs)) / count
    return Ctr(value, value - margin, value + margin, sum(ctr.matched for ctr in ctrs))
