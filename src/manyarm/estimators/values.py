"""A target policy's value from logged rows: IPS, SNIPS, the direct method and the doubly robust estimate."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from manyarm.estimators.sums import Interval, Sums, around
from manyarm.numerics.arrays import Floats

METHODS = ("ips", "snips", "dm", "dr")
MODELLED_METHODS = ("dm", "dr")
_WEIGHT, _WEIGHTED_REWARD, _DIRECT, _ROBUST = range(4)


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. `ess` is the number of unweighted rows that the evidence is worth."""

    value: float
    low: float
    high: float
    ess: float
    top_weight: float
    mean_weight: (
        float  # near 1, unless the propensities are wrong or the logger never went where the target does
    )
    method: str


class RewardScale(NamedTuple):
    """What a whole log says of the size of rewards."""

    jump: float  # from the lowest reward to the highest
    binary: bool

    @classmethod
    def of(cls, rewards: Floats) -> Self:
        low, high = float(rewards.min(initial=math.inf)), float(rewards.max(initial=-math.inf))
        binary = bool(((rewards == 0) | (rewards == 1)).all())
        return cls(1.0 if binary else (high - low or abs(high)), binary)

    def clipped(self, interval: Interval) -> Interval:
        value, low, high = interval
        return (
            Interval(value, max(low, min(value, 0.0)), min(high, max(value, 1.0)))
            if self.binary
            else interval
        )


def robust_terms(weights: Floats, rewards: Floats, direct: Floats, predicted: Floats) -> Floats:
    """`direct` is what the model expects of the target in each row, and `predicted` of the logged arm."""
    return direct + weights * (rewards - predicted)


@dataclass(frozen=True)
class Evidence:
    """What some rows say about one target. Evidence from two chunks adds up."""

    sums: Sums
    top_weight: float

    @classmethod
    def of(cls, weights: Floats, rewards: Floats, modelled: tuple[Floats, Floats] | None = None) -> Self:
        columns = [weights, weights * rewards]
        if modelled is not None:
            columns += [modelled[0], robust_terms(weights, rewards, *modelled)]
        return cls(Sums.of(*columns), float(weights.max(initial=0.0)))

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(self.sums + other.sums, max(self.top_weight, other.top_weight))

    @property
    def mean_weight(self) -> Interval:
        return self.sums.interval(self._only(_WEIGHT))

    @property
    def ess(self) -> float:
        squares = self.sums.square_sum(_WEIGHT)
        return float(self.sums.rows * self.sums.means[_WEIGHT]) ** 2 / squares if squares else 0.0

    @property
    def typical_weight(self) -> float:
        """The weight that a row of the target's own traffic would have, on average."""
        total = self.sums.rows * float(self.sums.means[_WEIGHT])
        return self.sums.square_sum(_WEIGHT) / total if total else math.inf

    def estimate(self, method: str, scale: RewardScale) -> Estimate:
        interval = scale.clipped(self._interval(method, scale.jump * self.typical_weight))
        return Estimate(*interval, self.ess, self.top_weight, self.mean_weight.value, method)

    def _interval(self, method: str, jump: float) -> Interval:
        sums = self.sums
        if method == "snips":
            weight = float(sums.means[_WEIGHT])
            if not weight:
                return Interval(math.nan, -math.inf, math.inf)
            value = float(sums.means[_WEIGHTED_REWARD]) / weight
            return around(
                value, sums.error(self._only(_WEIGHTED_REWARD) - value * self._only(_WEIGHT), jump) / weight
            )
        if method == "dm":
            # The model's own scatter leaves out its bias, which only the doubly robust interval can bound.
            direct, robust = sums.interval(self._only(_DIRECT)), self._interval("dr", jump)
            return Interval(direct.value, min(direct.low, robust.low), max(direct.high, robust.high))
        return sums.interval(self._only(_ROBUST if method == "dr" else _WEIGHTED_REWARD), jump)

    def _only(self, column: int) -> Floats:
        return np.eye(len(self.sums.means))[column]  # type: ignore[no-any-return]
