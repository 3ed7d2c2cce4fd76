"""A target policy's value from logged rows, by the methods whose bias vanishes, and their intervals."""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from manyarm.estimators.sums import Interval, Sums, around, critical
from manyarm.numerics.arrays import Floats, Ints
from manyarm.result import Result

# The self-normalised doubly robust estimate, with as much of the model as lowers its variance.
BLENDED = "blended"
_WEIGHT, _WEIGHTED_REWARD, _DIRECT, _ROBUST = range(4)
# Missing weight is believed at 99%, as if it were one of so many comparisons.
_SHORTFALL_CAUTION = 5
# A shortfall of so many standard errors is a hint, if weights so many times the top one could occur.
_HINT, _FAR_HEAVIER = 1.0, 2.0
# The model's share in the blend starts from a half, as if so many effective rows had shown that.
_BLEND_PRIOR_ROWS = 20.0
_NO_WEIGHTS = Sums.of(np.empty(0))


@dataclass(frozen=True)
class Estimate(Result):
    """A value with its 95% interval. `ess` is the number of unweighted rows that the evidence is worth."""

    value: float
    low: float
    high: float
    ess: float
    top_weight: float
    # Near 1, unless the propensities are wrong or the logger never went where the target does.
    mean_weight: float
    method: str
    # For a log of lists: what is assumed of clicks, and what its propensities were taken to be.
    assumption: str | None = None
    propensity_kind: str | None = None
    drawn: bool = False  # whether the target's chances in lower slots came from seeded draws
    anytime: bool = False  # whether the interval holds however often one looks at the growing log
    estimated: bool = False  # whether the propensities come from a model of the logger
    leaks: tuple[str, ...] = ()  # features left out, as they seem to come after the decision
    notes: tuple[str, ...] = ()  # what the checks found, if features were read and so screened


class RewardScale(NamedTuple):
    """What a whole log says of the size of rewards."""

    lowest: float
    highest: float
    binary: bool

    @classmethod
    def of(cls, rewards: Floats) -> Self:
        low, high = float(rewards.min(initial=math.inf)), float(rewards.max(initial=-math.inf))
        binary = bool(((rewards == 0) | (rewards == 1)).all())
        return cls(0.0, 1.0, True) if binary else cls(low, high, False)

    @property
    def jump(self) -> float:
        return self.highest - self.lowest or abs(self.highest)

    def clipped(self, interval: Interval) -> Interval:
        value, low, high = interval
        return (
            Interval(value, max(low, min(value, 0.0)), min(high, max(value, 1.0)))
            if self.binary
            else interval
        )


def _under_one(sums: Sums, weight: Floats) -> bool:
    return sums.interval(weight, comparisons=_SHORTFALL_CAUTION).high < 1 - 1e-9


def robust_terms(weights: Floats, rewards: Floats, direct: Floats, predicted: Floats) -> Floats:
    """`direct` is what the model expects of the target in each row, and `predicted` of the logged arm."""
    return direct + weights * (rewards - predicted)


def columns_of(weights: Floats, rewards: Floats, modelled: tuple[Floats, Floats] | None) -> list[Floats]:
    """The terms of whose means every estimate here is made."""
    columns = [weights, weights * rewards]
    return columns if modelled is None else [*columns, modelled[0], robust_terms(weights, rewards, *modelled)]


def linearised(method: str, sums: Sums, ess: float) -> tuple[float, Floats]:
    """The estimate, and the combination of `columns_of` whose scatter is its own."""
    column, means = np.eye(len(sums.means)), sums.means
    weight, terms = float(means[_WEIGHT]), column[_ROBUST if method in ("dr", BLENDED) else _WEIGHTED_REWARD]
    if method == "beta-ips":
        baseline = _slope(sums, terms, column[_WEIGHT], 0.0)
        return float(means @ terms) - baseline * (weight - 1), terms - baseline * column[_WEIGHT]
    if method in ("ips", "dr") or not weight:
        return float(means @ terms), terms

    def normalised(weighted: Floats) -> tuple[float, Floats]:
        ratio = float(means @ weighted) / weight
        return ratio, (weighted - ratio * column[_WEIGHT]) / weight

    value, terms = normalised(column[_WEIGHTED_REWARD])
    if method == "snips":
        return value, terms
    # What the model predicts of the rows that the weights picked, less what it predicts of the target.
    luck, luck_terms = normalised(column[_WEIGHTED_REWARD] + column[_DIRECT] - column[_ROBUST])
    luck, luck_terms = luck - float(means[_DIRECT]), luck_terms - column[_DIRECT]
    share = (_slope(sums, terms, luck_terms, 1.0) * ess + 0.5 * _BLEND_PRIOR_ROWS) / (ess + _BLEND_PRIOR_ROWS)
    share = min(max(share, 0.0), 1.0)
    return value - share * luck, terms - share * luck_terms


def _slope(sums: Sums, outcome: Floats, control: Floats, default: float) -> float:
    """The multiple of `control` whose removal leaves the least scatter, unless it has none but rounding's."""
    squares = float(control @ sums.products @ control)
    sizes = np.sqrt(sums.products.diagonal() + 1e-12 * sums.rows * sums.means**2)
    varies = squares > 1e-12 * float(np.abs(control) @ sizes) ** 2
    return float(outcome @ sums.products @ control) / squares if varies else default


@dataclass(frozen=True)
class Evidence:
    """What some rows say about one target. Evidence from two chunks adds up."""

    sums: Sums
    top_weight: float
    squared_weights: float
    cubed_weights: float
    slot_weights: tuple[Sums, ...] = ()  # for lists, the weights of each slot apart
    cut_weight: float = 0.0  # what capping is taken to have removed
    heaviest: float = 0.0  # the weight that the log's rarest choice would have, were it the target's
    aside: Sums | None = None  # of the terms of a method that changes the weights

    @classmethod
    def of(
        cls,
        weights: Floats,
        rewards: Floats,
        modelled: tuple[Floats, Floats] | None = None,
        starts: Ints | None = None,
        slots: Ints | None = None,
        users: Ints | None = None,
    ) -> Self:
        """For lists, `starts` are the rows at which pages begin, and `slots` has each row's, from 0."""
        sums = Sums.of(*columns_of(weights, rewards, modelled), starts=starts, users=users)
        cubes = float(np.einsum("r,r,r", weights, weights, weights))
        by_slot = () if slots is None else (Sums.of(weights[slots == it]) for it in range(slots.max() + 1))
        top, squares = float(weights.max(initial=0.0)), float(weights @ weights)
        return cls(sums, top, squares, cubes, tuple(by_slot))

    def __add__(self, other: Evidence) -> Evidence:
        top_weight = max(self.top_weight, other.top_weight)
        cubed, cut = self.cubed_weights + other.cubed_weights, self.cut_weight + other.cut_weight
        pairs = itertools.zip_longest(self.slot_weights, other.slot_weights, fillvalue=_NO_WEIGHTS)
        by_slot, squared = tuple(a + b for a, b in pairs), self.squared_weights + other.squared_weights
        aside = self.aside + other.aside if self.aside and other.aside else None
        return Evidence(
            self.sums + other.sums, top_weight, squared, cubed, by_slot, cut, self.heaviest, aside
        )

    @property
    def mean_weight(self) -> Interval:
        return self.sums.interval(self._only(_WEIGHT))

    @property
    def ess(self) -> float:
        squares = self.squared_weights
        return float(self.sums.rows * self.sums.means[_WEIGHT]) ** 2 / squares if squares else 0.0

    @property
    def typical_weight(self) -> float:
        """The root mean square of the weight that a row of the target's own traffic would have."""
        total = self.sums.rows * float(self.sums.means[_WEIGHT])
        return math.sqrt(self.cubed_weights / total) if total else math.inf

    @property
    def falls_short(self) -> bool:
        """Whether the weights clearly average under 1: some of the target's choices were never logged."""
        return _under_one(self.sums, self._only(_WEIGHT))

    @property
    def unreached_share(self) -> float:
        """What single slots clearly miss. The scatter of the other slots can hide that in the mean of all."""
        short = [slot for slot in self.slot_weights if _under_one(slot, np.ones(1))]
        return sum(slot.rows * (1 - float(slot.means[0])) for slot in short) / self.sums.rows

    def estimate(self, method: str, scale: RewardScale) -> Estimate:
        interval = scale.clipped(self.interval(method, scale))
        return Estimate(*interval, self.ess, self.top_weight, self.mean_weight.value, method)

    def leeway(self, method: str, scale: RewardScale) -> tuple[float, float]:
        """How far the truth may lie below and above the estimate, if unlogged choices earn any reward."""
        value, terms = linearised(method, self.sums, self.ess)
        down, up = (
            self._unmet_share * max(gap, 0.0) for gap in (value - scale.lowest, scale.highest - value)
        )
        if not (belief := self._belief_in_shortfall):
            return down, up

        def over(reward: float) -> Interval:
            logged = self._only(_WEIGHTED_REWARD) - reward * self._only(_WEIGHT)
            return around(value - reward - float(self.sums.means @ logged), self.sums.error(terms - logged))

        return max(belief * over(scale.lowest).high, down), max(-belief * over(scale.highest).low, up)

    @property
    def _belief_in_shortfall(self) -> float:
        """How far missing weight is put down to unlogged choices, and not to chance.

        Where the logger makes choices far rarer than any of the target's that were logged, a hint is enough.
        """
        if self.falls_short:
            return 1.0
        error = self.sums.error(self._only(_WEIGHT))
        if self.heaviest < _FAR_HEAVIER * self.top_weight or not error:
            return 0.0
        errors = (1 - float(self.sums.means[_WEIGHT])) / error
        return float(np.interp(errors, [_HINT, critical(_SHORTFALL_CAUTION)], [0.0, 1.0]))

    @property
    def _unmet_share(self) -> float:
        """A guess at the target's traffic that is too rare to be in the log, or was lost to a cap.

        As in Good-Turing, the first is about the share of the heaviest row if that stands alone, and nothing
        if many weigh as much.
        """
        if not self.cubed_weights:
            return 0.0
        alone = self.top_weight * math.sqrt(self.top_weight / self.cubed_weights)
        total = self.sums.rows * float(self.sums.means[_WEIGHT])
        return min(max((alone * self.top_weight + self.cut_weight) / total, self.unreached_share), 1.0)

    def value(self, method: str) -> float:
        if method == "snips" and not self.sums.means[_WEIGHT]:
            return math.nan
        return (
            float(self.sums.means[_DIRECT]) if method == "dm" else linearised(method, self.sums, self.ess)[0]
        )

    def interval(self, method: str, scale: RewardScale, comparisons: float = 1) -> Interval:
        if method == "snips" and not self.sums.means[_WEIGHT]:
            return Interval(math.nan, -math.inf, math.inf)
        if method == "dm":
            # The model's own scatter leaves out its bias, which only the doubly robust interval can bound.
            direct = self.sums.interval(self._only(_DIRECT), comparisons=comparisons)
            robust = self.interval("dr", scale, comparisons)
            return Interval(direct.value, min(direct.low, robust.low), max(direct.high, robust.high))
        value, terms = linearised(method, self.sums, self.ess)
        margin = self.sums.margin(terms, self.jump(method, scale), comparisons)
        return Interval(value, value - margin, value + margin).widened(*self.leeway(method, scale))

    def jump(self, method: str, scale: RewardScale) -> float:
        """How far one more reward would move a typical row's term."""
        weight = float(self.sums.means[_WEIGHT]) if method in ("snips", BLENDED) else 1.0
        return scale.jump * self.typical_weight / weight if weight else math.inf

    def _only(self, column: int) -> Floats:
        return np.eye(len(self.sums.means))[column]  # type: ignore[no-any-return]
