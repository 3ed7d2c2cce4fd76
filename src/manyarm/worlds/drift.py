"""A fixed pool of arms, for which tastes stand still, wander, jump or follow the week."""

import math
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass

import numpy as np

from manyarm.errors import unknown_name, whole, within
from manyarm.logs.log import Log, Pools
from manyarm.numerics.arrays import Floats, Ints
from manyarm.worlds.base import (
    Rounds,
    World,
    check_flag,
    drawn_rewards,
    event_times,
    log_odds_of,
    played_uniformly,
    rates_of,
    spans,
    streams,
    with_constant,
)
from manyarm.worlds.shoppers import Shoppers
from manyarm.worlds.tastes import KINDS

_LINKS = ("logistic", "linear")
# Deviations of the parts of a click's log-odds.
QUALITY = 0.45  # the arm's own, for everyone
TASTE = 0.55  # this visitor's, for this arm
_KEENNESS = 0.25  # this visitor's, for every arm
# The share of the variance of quality and taste that moves.
MOVING = 0.75
# A linear link has half the logistic's slope at the typical rate, so that few rates fall below 0.
_LINEAR_SLOPE = 0.5
# Traffic swings by this share of its mean each day: the peak is four times the trough.
_DAILY_SWING = 0.6


@dataclass(frozen=True)
class DriftWorld(World):
    """Arms 0, 1, ... which a typical visitor clicks at about `click_rate`, and whose weights move.

    `kind` is still, wandering, jumping or seasonal, and `pace` multiplies the speed. The rounds are spread
    over `days`. With `clock` they have times, and are busier by day than by night. A context is a frame of
    `features` - 1 raw columns; with `paper_features`, it is those standardised and then a constant 1.
    Without `clicks`, a reward is its mean plus Gaussian noise of deviation `noise`.
    """

    kind: str = "wandering"
    arms: int = 12
    features: int = 6
    _: KW_ONLY
    click_rate: float = 0.03
    link: str = "logistic"
    pace: float = 1.0
    days: float = 14.0
    clock: bool = True
    clicks: bool = True
    noise: float = 0.1
    paper_features: bool = False

    def __post_init__(self) -> None:
        for field, value, known in (("kind", self.kind, tuple(KINDS)), ("link", self.link, _LINKS)):
            if not isinstance(value, str) or value not in known:
                raise unknown_name(field, value, known)
        whole("arms", self.arms, 2)
        whole("features", self.features, 2)
        within("click_rate", self.click_rate, 1e-6, 0.5)
        within("pace", self.pace, 0.0, 100.0)
        within("days", self.days, 0.0, 100.0, above=True)
        within("noise", self.noise, 0.0)
        for flag in ("clock", "clicks", "paper_features"):
            check_flag(flag, getattr(self, flag))

    def weights(self, rounds: int, seed: int = 0, *, every: int = 1) -> Floats:
        """The truth at rounds 0, `every`, ... of a run, as moments x arms x features.

        Times a context with `paper_features`, they give the log-odds, or with a linear link the mean.
        """
        numbers = np.arange(0, whole("rounds", rounds, 1), whole("every", every, 1))
        return self._weights_by_day(seed)(self._days_of(numbers, rounds))

    def blocks(self, rounds: int, seed: int) -> Iterator[Rounds]:
        _, visitors, luck, logger = streams(seed, 4)
        weights_on = self._weights_by_day(seed)
        objective = "click" if self.clicks else "reward"
        header = Log([], tuple(range(self.arms)), Pools.of([range(self.arms)]), (objective,))
        for span in spans(rounds, self.arms * self.features):
            days, shoppers = self._days_of(span, rounds), Shoppers(visitors, len(span), self.features - 1)
            x = with_constant(shoppers.standardised())
            means = np.einsum("raf,rf->ra", weights_on(days), x)
            if self.link == "logistic":
                means = rates_of(means)
            elif self.clicks:
                means = means.clip(0.0, 1.0)
            rewards = drawn_rewards(luck, means, None if self.clicks else self.noise)
            contexts = x if self.paper_features else shoppers.frame()
            times = event_times(days) if self.clock else None
            yield played_uniformly(header, logger, contexts, means, rewards, times=times)

    def _days_of(self, numbers: Ints, rounds: int) -> Floats:
        if not self.clock:
            return numbers.astype(np.float64) * (self.days / rounds)
        days = np.linspace(0.0, self.days, 10_000)
        traffic_so_far = days - _DAILY_SWING * np.sin(2 * np.pi * days) / (2 * np.pi)
        moments: Floats = np.interp(numbers * (traffic_so_far[-1] / rounds), traffic_so_far, days)
        return moments

    def _weights_by_day(self, seed: int) -> Callable[[Floats], Floats]:
        (random,) = streams(seed, 1)
        shape, slopes = (self.arms, self.features), self.features - 1
        deviations = np.r_[np.full(slopes, TASTE / math.sqrt(slopes)), QUALITY]
        lasting = math.sqrt(1 - MOVING) * deviations * random.standard_normal(shape)
        lasting[:, :-1] += random.normal(0.0, _KEENNESS / math.sqrt(slopes), slopes)
        if self.link == "logistic":
            unit, typical = 1.0, log_odds_of(self.click_rate)
        else:
            unit, typical = _LINEAR_SLOPE * self.click_rate, self.click_rate
        lasting, reach = unit * lasting, unit * math.sqrt(MOVING) * deviations
        lasting[:, -1] += typical
        path = KINDS[self.kind](random, shape, self.days * self.pace / 7)
        return lambda days: lasting + reach * path(days * self.pace / 7)
