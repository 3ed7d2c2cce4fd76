"""The Bootstrap baseline of Zeng et al. 2016: logistic regressions, each fitted to its own resample.

Resampling is online: a replica sees each row a Poisson(1) number of times. We depart from the plain method in
two ways. An arm's replicas take their step sizes from one covariance. And each draw adds one imagined click
and one imagined miss with fresh random weights, as every resample of a run of zeros is a run of zeros.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from manyarm.errors import whole, within
from manyarm.models.base import Layout, Learned, zeros
from manyarm.models.logistic import (
    RegressionModel,
    Regressions,
    logit_variance,
    prediction,
    update_regressions,
    write_products,
)
from manyarm.numerics.arrays import Floats
from manyarm.numerics.beliefs import MOST_DRAWS, Beliefs
from manyarm.numerics.events import Event, home_of
from manyarm.numerics.jit import step
from manyarm.numerics.random import WEIGHT_DRAWS, derive, uniform


class _BootstrapFields(NamedTuple):
    regressions: Regressions  # the first replica sees every row once
    objective: int
    draw_key: int
    rows: Floats  # how many have been learned


class BootstrapState(_BootstrapFields, Beliefs):
    __slots__ = ()

    def prepare_for(self, event: Event) -> None:
        write_products(self.regressions, event.x)

    def mean_of(self, event: Event, place: int) -> float:
        return _prediction(self, event, place, 0)

    def means_of(self, event: Event, place: int, out: Floats) -> None:
        for objective in range(len(out)):
            out[objective] = prediction(self.regressions, event, place, objective, 0)

    def sd_of(self, event: Event, place: int, needed: float) -> float:
        mean, replicas = self.mean_of(event, place), len(self.regressions.repeats) - 1
        squares = 0.0
        for replica in range(replicas):
            squares += (_prediction(self, event, place, 1 + replica) - mean) ** 2
        imagined = _leverage(self, event, place, mean) ** 2 * (mean**2 + (1.0 - mean) ** 2)
        return math.sqrt(squares / replicas + imagined)

    def joint_draws(self) -> int:
        return len(self.regressions.repeats) - 1 if self.rows[0] > 0.0 else 0

    def deviations_of(self, event: Event, place: int, first: int, out: Floats) -> float:
        mean, replicas = self.mean_of(event, place), len(self.regressions.repeats) - 1
        leverage = _leverage(self, event, place, mean)
        key = derive(derive(self.draw_key, int(self.rows[0])), event.roster.keys[event.pool[place]])
        # Which replicas meet in a draw changes with every reward.
        turn = key % replicas
        for draw in range(first, first + len(out)):
            resampled = _prediction(self, event, place, 1 + (turn + draw) % replicas)
            out[draw - first] = resampled - mean + leverage * _imagined_error(uniform(key, draw), mean)
        return mean

    def update_on(self, event: Event, place: int, rewards: Floats, propensity: float) -> None:
        # No seed goes into the resamples, so fitting a log gives the same model to everyone.
        key, repeats = derive(0, int(self.rows[0])), self.regressions.repeats
        for replica in range(1, len(repeats)):
            repeats[replica] = _poisson(uniform(key, replica))
        update_regressions(self.regressions, event.x, home_of(event, place), rewards)
        self.rows[0] += 1.0


@step
def _prediction(state: BootstrapState, event: Event, place: int, replica: int) -> float:
    return prediction(state.regressions, event, place, state.objective, replica)


@step
def _leverage(state: BootstrapState, event: Event, place: int, mean: float) -> float:
    """The share of its error by which one more row would move the prediction: about 1 / rows like it."""
    ratio = mean * (1.0 - mean) * logit_variance(state.regressions, home_of(event, place), state.objective)
    return ratio / (1.0 + ratio)


@step
def _imagined_error(level: float, mean: float) -> float:
    """The quantile of a click's error plus a miss's, each with an exponential weight."""
    if level < mean:
        return mean * math.log(level / mean)
    return (mean - 1.0) * math.log((1.0 - level) / (1.0 - mean))


@step
def _poisson(level: float) -> float:
    """The quantile of Poisson(1)."""
    count, chance = 0.0, math.exp(-1.0)
    while level > chance > 0.0:
        count += 1.0
        level, chance = level - chance, chance / count
    return count


@dataclass(frozen=True)
class Bootstrap(RegressionModel):
    """With `Thompson`, an arm's probability is the share of the `replicas` in which it is best."""

    replicas: int = 32

    def __post_init__(self) -> None:
        super().__post_init__()
        within("replicas", whole("replicas", self.replicas, 2), 2, MOST_DRAWS)

    @property
    def draws_by_id(self) -> bool:
        return True

    def start(self, layout: Layout, earlier: Learned) -> Learned:
        return self._prior(layout, 1 + self.replicas) | {"shared_rows": zeros(1)}

    def bind(self, learned: Learned, seed: int, objective: int = 0) -> BootstrapState:
        key = int(derive(seed, WEIGHT_DRAWS))
        return BootstrapState(self._regressions(learned, 0.0), objective, key, learned["shared_rows"])
