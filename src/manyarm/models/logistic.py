"""A logistic regression for each arm, by the online Laplace approximation of Chapelle and Li 2011.

Their Algorithm 3 takes a batch of rows at a time and keeps only variances. We take one row at a time, and can
also keep covariances. These are the baselines GenUCB, TS and TSNR of Zeng et al. 2016.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from manyarm.errors import InputError, flag, shown, within
from manyarm.models.base import Layout, Learned, Posterior, zeros
from manyarm.models.restating import restated, solvable
from manyarm.models.stepwise import StepwiseModel
from manyarm.numerics.arrays import Floats
from manyarm.numerics.beliefs import Beliefs
from manyarm.numerics.events import Event, home_of
from manyarm.numerics.jit import slow_step, step
from manyarm.numerics.logit import laplace_step, probability_sd, sigmoid
from manyarm.numerics.packed import add_outer, add_scaled, diagonal_places, dot, multiply, outer, pack, unpack


class Regressions(NamedTuple):
    """For each arm and objective, one covariance and any number of replicas of the weights."""

    weights: Floats  # arms x objectives x replicas x features
    covariance: Floats  # arms x objectives x packed, or x features if diagonal
    counts: Floats
    diagonal: bool
    rate: float  # of gradient ascent, or 0 for the Laplace step
    # Scratch.
    products: Floats
    gain: Floats
    repeats: Floats  # how many times each replica sees the row that is being learned


@step
def write_products(regressions: Regressions, x: Floats) -> None:
    if regressions.diagonal:
        for i in range(len(x)):
            regressions.products[i] = x[i] * x[i]
    else:
        outer(x, regressions.products)


@step
def prediction(regressions: Regressions, event: Event, place: int, objective: int, replica: int) -> float:
    return sigmoid(dot(regressions.weights[home_of(event, place), objective, replica], event.x))


@step
def logit_variance(regressions: Regressions, home: int, objective: int) -> float:
    """For the context last given to `write_products`."""
    return max(dot(regressions.covariance[home, objective], regressions.products), 0.0)


@slow_step
def update_regressions(regressions: Regressions, x: Floats, home: int, rewards: Floats) -> None:
    """The covariance follows the first replica."""
    regressions.counts[home] += 1.0
    gain, rate = regressions.gain, regressions.rate / math.sqrt(regressions.counts[home])
    for objective in range(len(rewards)):
        covariance = regressions.covariance[home, objective]
        if rate > 0.0 or regressions.diagonal:
            for i in range(len(x)):
                gain[i] = x[i] * (rate if rate > 0.0 else covariance[i])
        else:
            multiply(covariance, x, gain)
        variance, curvature = max(dot(x, gain), 0.0), 0.0
        for replica in range(len(regressions.repeats)):
            weights, repeats = regressions.weights[home, objective, replica], regressions.repeats[replica]
            slope, own_curvature = laplace_step(dot(weights, x), repeats * variance, rewards[objective])
            add_scaled(weights, repeats * slope, gain)
            curvature = curvature if replica else own_curvature
        if regressions.diagonal:
            for i in range(len(x)):
                covariance[i] /= 1.0 + covariance[i] * curvature * x[i] * x[i]
        else:
            add_outer(covariance, -curvature / (1.0 + curvature * variance), gain)


class _LogisticFields(NamedTuple):
    regressions: Regressions
    objective: int


class LogisticState(_LogisticFields, Beliefs):
    __slots__ = ()

    def prepare_for(self, event: Event) -> None:
        write_products(self.regressions, event.x)

    def mean_of(self, event: Event, place: int) -> float:
        return prediction(self.regressions, event, place, self.objective, 0)

    def means_of(self, event: Event, place: int, out: Floats) -> None:
        for objective in range(len(out)):
            out[objective] = prediction(self.regressions, event, place, objective, 0)

    def sd_of(self, event: Event, place: int, needed: float) -> float:
        logit, sd = self.ranking_of(event, place)
        return probability_sd(logit, sd)

    def ranking_of(self, event: Event, place: int) -> tuple[float, float]:
        home = home_of(event, place)
        logit = dot(self.regressions.weights[home, self.objective, 0], event.x)
        return logit, math.sqrt(logit_variance(self.regressions, home, self.objective))

    def update_on(self, event: Event, place: int, rewards: Floats, propensity: float) -> None:
        update_regressions(self.regressions, event.x, home_of(event, place), rewards)


@dataclass(frozen=True)
class ClickModel(StepwiseModel):
    """Weights on the logit of a reward from 0 to 1, whose prior has mean 0 and precision `q0`."""

    q0: float = 1.0

    def __post_init__(self) -> None:
        within("q0", self.q0, 1e-6, 1e9)

    @property
    def reward_range(self) -> tuple[float, float]:
        return 0.0, 1.0


@dataclass(frozen=True)
class RegressionModel(ClickModel):
    @property
    def largest_feature(self) -> float:
        # As in ridge regression, an update loses the digits of x'Px.
        return 1e7 * math.sqrt(self.q0)

    def rescale(self, learned: Learned, contexts: Floats, items: Floats) -> None:
        """What the rows added to the prior is restated, as if each were the normal that stood in for it."""
        width, diagonal = len(contexts), self._diagonal
        penalties = np.full(width, float(self.q0))
        for home in np.flatnonzero(learned["counts"]):
            for weights, held in zip(learned["weights"][home], learned["covariance"][home], strict=True):
                old = (
                    np.diag(1.0 / held) if diagonal else solvable(np.linalg.inv, unpack(held[None], width)[0])
                )
                covariance, weights[:], _ = restated(old, weights, penalties, contexts)
                if diagonal:
                    held[:] = 1.0 / (contexts**2 @ (1.0 / held - penalties) + penalties)
                else:
                    held[:] = pack(covariance[None])[0]

    def weights_of(self, learned: Learned, home: int, item: Floats, time: float, objective: int) -> Posterior:
        """They are on the logit."""
        mean, held = learned["weights"][home, objective, 0], learned["covariance"][home, objective]
        return Posterior(mean, held if self._diagonal else unpack(held[None], len(mean))[0])

    @property
    def _diagonal(self) -> bool:
        return False

    def _prior(self, layout: Layout, replicas: int) -> Learned:
        variances = np.arange(layout.width) if self._diagonal else diagonal_places(layout.width)
        covariance = zeros(layout.homes, layout.objectives, int(variances.max(initial=-1)) + 1)
        covariance[:, :, variances] = 1.0 / self.q0
        return {
            "weights": zeros(layout.homes, layout.objectives, replicas, layout.width),
            "covariance": covariance,
            "counts": zeros(layout.homes),
        }

    def _regressions(self, learned: Learned, rate: float) -> Regressions:
        weights, covariance = learned["weights"], learned["covariance"]
        scratch = np.zeros(covariance.shape[2]), np.zeros(weights.shape[3]), np.ones(weights.shape[2])
        return Regressions(weights, covariance, learned["counts"], self._diagonal, rate, *scratch)


@dataclass(frozen=True)
class Logistic(RegressionModel):
    """A `diagonal` one keeps each weight's variance alone, as Chapelle and Li do.

    With a `rate`, the prior does not pull on the weights: an arm's nth reward moves them by an implicit
    gradient step of rate / sqrt(n), and `q0` sets only their variances.
    """

    diagonal: bool = True
    rate: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "diagonal", flag("diagonal", self.diagonal))
        if self.rate is not None:
            within("rate", self.rate, 1e-9, 1e6)
            if not self.diagonal:
                raise InputError(f"rate is {shown(self.rate)}: gradient steps need diagonal=True.")

    def start(self, layout: Layout, earlier: Learned) -> Learned:
        return self._prior(layout, replicas=1)

    def bind(self, learned: Learned, seed: int, objective: int = 0) -> LogisticState:
        return LogisticState(self._regressions(learned, float(self.rate or 0.0)), objective)

    @property
    def _diagonal(self) -> bool:
        return self.diagonal
