"""The methods by name. Those that trade bias for variance take their intervals from those that do not.

Shrunk and switch DR are from Su et al. 2020 and Wang et al. 2017, and logarithmic smoothing is from
Sakhi et al. 2024.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from manyarm.estimators.sums import Sums, at_any_time
from manyarm.estimators.values import (
    BLENDED,
    Estimate,
    Evidence,
    RewardScale,
    columns_of,
    linearised,
    robust_terms,
)
from manyarm.logs.log import Log
from manyarm.logs.partitions import of_partitions
from manyarm.numerics.arrays import Floats, Ints

DEFAULT_METHOD = "tempered"
MODELLED_METHODS = (DEFAULT_METHOD, "dm", "dr", "shrunk-dr", "switch-dr")
METHODS = (*MODELLED_METHODS, "ips", "snips", "beta-ips", "ls")
_INTERVAL_FROM = {DEFAULT_METHOD: BLENDED, "shrunk-dr": "dr", "switch-dr": "dr", "ls": "ips"}
# Tempering halves a weight that stands for this share of all rows.
_HALVED_AT = 0.05
# The weights from which shrunk and switch DR may begin to trust the model instead.
_THRESHOLDS = (*(2.0 ** np.arange(1, 14)).tolist(), math.inf)


class Terms(NamedTuple):
    """Some rows, weighted for one target."""

    weights: Floats
    rewards: Floats
    modelled: tuple[Floats, Floats] | None = None  # what a model expects of the target, and of the logged arm
    starts: Ints | None = None  # the rows at which pages begin
    slots: Ints | None = None  # where weights multiply down the page
    users: Ints | None = None


def caution(evidence: Evidence, comparisons: int, sequences: int) -> float:
    """The comparisons to allow for, in one look or else in so many confidence `sequences`."""
    return at_any_time(evidence.squared_weights, comparisons * sequences) if sequences else comparisons


def _extremes(log: Log) -> tuple[Floats, float]:
    """Three rewards that have the scale of all, and the least propensity."""
    rewards = log.rewards.ravel()
    telling = rewards.argmin(), rewards.argmax(), ((rewards != 0) & (rewards != 1)).argmax()
    return rewards[list(telling)], float(log.propensities.min())


@dataclass(frozen=True)
class Estimator:
    """One method, on so many `rows` in all."""

    method: str
    rows: int
    scale: RewardScale
    heaviest: float = 0.0  # 1 / the least propensity

    @classmethod
    def on(cls, log: Log, method: str = DEFAULT_METHOD) -> Self:
        rewards, least = zip(*of_partitions(_extremes, log), strict=True)
        return cls(method, len(log), RewardScale.of(np.array(rewards)), 1 / min(least))

    @property
    def basis(self) -> str:
        """The method that the intervals come from."""
        return _INTERVAL_FROM.get(self.method, self.method)

    def evidence(self, terms: Terms) -> Evidence:
        aside = None if self.basis == self.method else Sums.of(*self._aside(terms))
        return replace(Evidence.of(*terms), heaviest=self.heaviest, aside=aside)

    def estimate(self, evidence: Evidence, sequences: int = 0) -> Estimate:
        interval = evidence.interval(self.basis, self.scale, caution(evidence, 1, sequences))
        value, low, high = self.scale.clipped(interval.holding(self.value(evidence)))
        weights = evidence.ess, evidence.top_weight, evidence.mean_weight.value
        return Estimate(value, low, high, *weights, self.method, anytime=sequences > 0)

    def value(self, evidence: Evidence) -> float:
        if self.basis == self.method or (aside := evidence.aside) is None:
            return evidence.value(self.method)
        if self.method == "ls":
            return evidence.value("ips") - float(aside.means[0])
        if self.method == DEFAULT_METHOD:
            return min(
                max(linearised(BLENDED, aside, evidence.ess)[0], self.scale.lowest), self.scale.highest
            )
        # The gap from the plain estimate, which comes last, stands for the bias.
        errors = (aside.means - aside.means[-1]) ** 2 + aside.products.diagonal() / aside.rows**2
        return float(aside.means[errors.argmin()])

    def smoothed_away(self, weighted: Floats) -> Floats:
        """What logarithmic smoothing takes off each of these terms, none of which is negative."""
        bend = 1 / (math.sqrt(self.rows) * (self.scale.jump or 1.0))
        return weighted - np.log1p(bend * weighted) / bend

    def _aside(self, terms: Terms) -> list[Floats]:
        weights, rewards, modelled = terms[:3]
        if self.method == "ls":
            return [self.smoothed_away(weights * (rewards - min(self.scale.lowest, 0.0)))]
        assert modelled is not None
        if self.method == DEFAULT_METHOD:
            return columns_of(weights / (1 + weights / (_HALVED_AT * self.rows)), rewards, modelled)
        switches = self.method == "switch-dr"
        kept = (weights <= limit if switches else 1 / (1 + (weights / limit) ** 2) for limit in _THRESHOLDS)
        return [robust_terms(weights * share, rewards, *modelled) for share in kept]
