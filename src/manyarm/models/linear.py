"""A linear model for each arm: the disjoint model of Li et al. 2010, and its normal-inverse-gamma form."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from manyarm.errors import within
from manyarm.models.base import Layout, Learned, Outcomes, Posterior, SummedModel, Surveyor
from manyarm.models.moments import Moments, fit_ridges, merged, rescale_ridges, summed
from manyarm.models.ridge import (
    RidgeModel,
    Ridges,
    bind_ridges,
    form_of,
    meet_context,
    refresh_sketches,
    start_ridges,
    update_ridge,
)
from manyarm.models.survey import survey
from manyarm.numerics.arrays import Floats
from manyarm.numerics.beliefs import NORMAL, Beliefs, Spread
from manyarm.numerics.events import Event, Events, home_of
from manyarm.numerics.jit import step
from manyarm.numerics.packed import dot, unpack


class _LinearFields(NamedTuple):
    ridges: Ridges
    objective: int
    # The inverse-gamma prior on the noise variance. An infinite shape fixes the variance at 1.
    prior_shape: float
    prior_scale: float


class LinearState(_LinearFields, Beliefs):
    __slots__ = ()

    def prepare_for(self, event: Event) -> None:
        meet_context(self.ridges)

    def mean_of(self, event: Event, place: int) -> float:
        return dot(self.ridges.weights[home_of(event, place), self.objective], event.x)

    def means_of(self, event: Event, place: int, out: Floats) -> None:
        for objective in range(len(out)):
            out[objective] = dot(self.ridges.weights[home_of(event, place), objective], event.x)

    def sd_of(self, event: Event, place: int, needed: float) -> float:
        home = home_of(event, place)
        floor = max(needed, 0.0) ** 2
        if self.prior_shape == NORMAL:
            return math.sqrt(form_of(self.ridges, event.x, home, floor))
        noise = _noise(self, home)
        return math.sqrt(noise * form_of(self.ridges, event.x, home, floor / noise))

    def tails_of(self, event: Event, place: int) -> float:
        return 2.0 * self.prior_shape + self.ridges.counts[home_of(event, place)]  # type: ignore[no-any-return]

    def update_on(self, event: Event, place: int, rewards: Floats, propensity: float) -> None:
        update_ridge(self.ridges, event.x, home_of(event, place), rewards)


@step
def _noise(state: LinearState, home: int) -> float:
    scale = state.prior_scale + 0.5 * state.ridges.squares[home, state.objective]
    return float(scale / (state.prior_shape - 1.0 + 0.5 * state.ridges.counts[home]))


@dataclass(frozen=True)
class Linear(RidgeModel, SummedModel):
    """Ridge regression for each arm. Its `sd` is sqrt(x'V⁻¹x), as if the noise had variance 1."""

    def start(self, layout: Layout, earlier: Learned) -> Learned:
        # Sketches serve bounds. A model that learns its noise is mostly drawn from, which reads all of P.
        sketched = self._noise_prior()[0] == NORMAL
        return start_ridges(self.ridge, layout.homes, layout.objectives, layout.width, sketched=sketched)

    def bind(self, learned: Learned, seed: int, objective: int = 0) -> Beliefs:
        return LinearState(bind_ridges(float(self.ridge), learned), objective, *self._noise_prior())

    def sums_of(self, learned: Learned, batches: Iterable[Outcomes]) -> Moments:
        return summed(learned, batches, np.empty((0, 2), np.int64))

    def add_sums(self, learned: Learned, parts: Iterable[Moments]) -> None:
        fit_ridges(self.ridge, learned, merged(parts))
        self.refresh(learned)

    def rescale(self, learned: Learned, contexts: Floats, items: Floats) -> None:
        same = np.eye(learned["weights"].shape[1])
        rescale_ridges(self.ridge, learned, contexts, same, np.zeros_like(same))
        self.refresh(learned)

    def refresh(self, learned: Learned) -> None:
        refresh_sketches(learned)

    def surveyor(self, state: Beliefs, events: Events, spread: Spread) -> Surveyor | None:
        assert isinstance(state, LinearState)
        fixed_noise = state.prior_shape == NORMAL
        return survey(state.ridges, state.objective, events, spread) if fixed_noise else None

    def weights_of(self, learned: Learned, home: int, item: Floats, time: float, objective: int) -> Posterior:
        state, mean = self.bind(learned, 0, objective), learned["weights"][home, objective]
        assert isinstance(state, LinearState)
        noise = 1.0 if state.prior_shape == NORMAL else _noise(state, home)
        return Posterior(mean, noise * unpack(learned["inverse"][[home]], len(mean))[0])

    def _noise_prior(self) -> tuple[float, float]:
        return NORMAL, 1.0


@dataclass(frozen=True)
class NoisyRidgeModel(RidgeModel):
    """Each arm has a noise variance σ² ~ InvGamma(`a`, `b`), and weights that start as N(0, σ² / `ridge`)."""

    a: float = 3.0
    b: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        within("a", self.a, 1.0, above=True)
        within("b", self.b, 1e-30)


@dataclass(frozen=True)
class NormalInverseGamma(NoisyRidgeModel, Linear):
    """Bayesian regression for each arm, with a noise variance ~ InvGamma(`a`, `b`) that it also learns."""

    def _noise_prior(self) -> tuple[float, float]:
        return float(self.a), float(self.b)
