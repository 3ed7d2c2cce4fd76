"""What the experiment measures. Clicks are expected ones, from the true rates of the documents shown."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from manyarm.estimators.sums import Interval
from manyarm.evaluation.repeats import over_seeds
from manyarm.numerics.arrays import Floats

SLOTS, WINDOWS = 10, 10
ALL, CRITICAL, OTHER = KINDS = "all", "critical", "other"


class Traffic(NamedTuple):
    """Sums over some of a run's rounds. The arrays have an entry for each window."""

    rounds: Floats
    clicks: Floats
    best: Floats  # the clicks of the true best ten
    blind: int  # slots that were filled at random
    blind_regret: float

    @property
    def ctr(self) -> float:
        return float(self.clicks.sum() / (SLOTS * self.rounds.sum()))

    @property
    def regret(self) -> float:
        return float((self.best - self.clicks).sum())


class Play(NamedTuple):
    critical: Traffic
    other: Traffic

    def of(self, kind: str) -> Traffic:
        if kind == ALL:
            return Traffic._make(map(sum, zip(*self, strict=True)))
        return self.critical if kind == CRITICAL else self.other


@dataclass(frozen=True)
class Figures:
    """A policy on one kind of traffic. The lists have an entry for each seed."""

    ctrs: list[float]
    regrets: list[float]
    ctr: Interval
    regret: Interval
    blind_share: float  # of the slots
    blind_regret: float
    curve: list[Interval]  # CTR in each window

    @classmethod
    def of(cls, runs: Sequence[Traffic]) -> Figures:
        ctrs, regrets = [it.ctr for it in runs], [it.regret for it in runs]
        return cls(
            ctrs,
            regrets,
            over_seeds(ctrs),
            over_seeds(regrets),
            float(sum(it.blind for it in runs) / (SLOTS * sum(it.rounds.sum() for it in runs))),
            float(np.mean([it.blind_regret for it in runs])),
            curve(runs, lambda it: it.clicks),
        )


def curve(runs: Sequence[Traffic], clicks: Callable[[Traffic], Floats]) -> list[Interval]:
    """NaN in a window of a short run that had no such traffic."""
    with np.errstate(invalid="ignore"):
        return list(map(over_seeds, np.transpose([clicks(it) / (SLOTS * it.rounds) for it in runs])))


@dataclass(frozen=True)
class Line:
    method: str
    options: dict[str, float]
    traffic: dict[str, Figures]

    def lead_over(self, rival: Line, kind: str) -> Interval:
        """In CTR, paired by seed."""
        return over_seeds(np.subtract(self.traffic[kind].ctrs, rival.traffic[kind].ctrs))

    def regret_over(self, rival: Line) -> Interval:
        """The ratio of critical regrets, paired by seed."""
        return over_seeds(np.divide(self.traffic[CRITICAL].regrets, rival.traffic[CRITICAL].regrets))


@dataclass(frozen=True)
class Trial:
    """A setting's means over the tuning seeds."""

    method: str
    options: dict[str, float]
    ctr: float
    critical_regret: float


@dataclass(frozen=True)
class Precision:
    """From `pick_threshold`, on the activities of the first tuning seed."""

    situations: int
    groups: int
    threshold: float
    precision: float
    thresholds: list[float]
    precisions: list[float]


@dataclass(frozen=True)
class Findings:
    documents: int
    rounds: int
    tuning_seeds: list[int]
    judging_seeds: list[int]
    critical_share: float
    best_ten: dict[str, list[Interval]]  # their CTR in each window, by kind of traffic
    trials: list[Trial]
    lines: dict[str, Line]
    precision: Precision
