"""Scores that are trained on a whole log, as in Jeunen et al. 2020, and adjusted by whatever comes later.

`manyarm.training` finds the scores. Here they are served: an arm's mean is the logistic of its score, in the
reward's units, plus a linear adjustment. That is a diagonal Kalman filter which starts at 0, as sure of it as
the log's rows allow.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from manyarm.errors import flag, whole, within
from manyarm.models.base import Layout, Learned, Posterior, zeros
from manyarm.models.landmarks import closeness, soften
from manyarm.models.stepwise import StepwiseModel
from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.beliefs import Beliefs
from manyarm.numerics.events import Event, home_of
from manyarm.numerics.jit import slow_step, step
from manyarm.numerics.logit import sigmoid
from manyarm.numerics.packed import dot, project

# Rows of `scales`, which has a column for each objective. A reward is LOWEST + SPAN · a number in [0, 1].
# SQUARES sums the squared errors of so many ROWS. PRIOR is the adjustments' precision before any, less 1.
LOWEST, SPAN, SQUARES, ROWS, PRIOR, ADJUSTED = range(6)
MOST_LANDMARKS = 2048
# Past this logit the scores are squeezed, or far contexts would make arms tie at a chance of 1.
_KNEE = 12.0
_SPARSE = 3


class _TrainedFields(NamedTuple):
    """The terms of a score are a constant, the closeness to each landmark, and the context's features."""

    weights: Floats  # arms x objectives x terms
    shared: Floats  # objectives x (1 + item features) x terms
    adjustments: Floats  # arms x objectives x terms, and 0 for landmarks
    evidence: Floats  # arms x terms: the sum of each one's squares
    scales: Floats
    landmarks: Floats  # landmarks x directions
    projection: Floats  # directions x features
    units: Floats  # features x 2: the centre and gain that come before the projection
    gains: Floats  # what each feature is multiplied by, before all else
    objective: int
    # Scratch.
    terms: Floats
    active: Ints  # how many terms are not 0, then which
    worth: Floats  # objectives x (1 + item features)
    softened: Floats
    z: Floats


class TrainedState(_TrainedFields, Beliefs):
    __slots__ = ()

    def prepare_for(self, event: Event) -> None:
        meet_terms(self, event.x)

    def mean_of(self, event: Event, place: int) -> float:
        return _mean(self, event, place, self.objective)

    def means_of(self, event: Event, place: int, out: Floats) -> None:
        for objective in range(len(out)):
            out[objective] = _mean(self, event, place, objective)

    def sd_of(self, event: Event, place: int, needed: float) -> float:
        scales = self.scales[:, self.objective]
        noise = scales[SQUARES] / scales[ROWS] if scales[SQUARES] > 0.0 else 1.0
        return math.sqrt(noise * _leverage(self, home_of(event, place), self.objective))

    def update_on(self, event: Event, place: int, rewards: Floats, propensity: float) -> None:
        meet_terms(self, event.x)
        home, active = home_of(event, place), self.active[1 : 1 + self.active[0]]
        for objective in range(len(rewards)):
            scales, error = (
                self.scales[:, objective],
                rewards[objective] - _mean(self, event, place, objective),
            )
            surprise = 1.0 + _leverage(self, home, objective)
            for term in active:
                gain = _variance(self, home, objective, term) * self.terms[term] / surprise
                self.adjustments[home, objective, term] += gain * error
            scales[SQUARES], scales[ROWS] = scales[SQUARES] + error * error, scales[ROWS] + 1.0
            scales[ADJUSTED] = 1.0
        for term in active:
            self.evidence[home, term] += self.terms[term] ** 2


@slow_step
def meet_terms(state: TrainedState, x: Floats) -> None:
    terms, marks, count = state.terms, len(state.landmarks), 0
    terms[0], features = 1.0, terms[1 + marks :]
    for i in range(len(x)):
        features[i] = x[i] * state.gains[i]
    if marks:
        for i in range(len(x)):
            state.softened[i] = soften((features[i] - state.units[i, 0]) * state.units[i, 1])
        project(state.projection, state.softened, state.z, False)
    for mark in range(marks):
        distance = 0.0
        for direction in range(len(state.z)):
            distance += (state.landmarks[mark, direction] - state.z[direction]) ** 2
        terms[1 + mark] = closeness(distance)
    for term in range(len(terms)):
        state.active[1 + count] = term
        count += terms[term] != 0.0
    state.active[0] = count
    for objective in range(len(state.shared)):
        for trait in range(state.shared.shape[1]):
            state.worth[objective, trait] = _times_terms(state, state.shared[objective, trait])


@step
def _times_terms(state: TrainedState, weights: Floats) -> float:
    if _SPARSE * state.active[0] > len(weights):
        return dot(weights, state.terms)
    total = 0.0
    for term in state.active[1 : 1 + state.active[0]]:
        total += weights[np.uint64(term)] * state.terms[np.uint64(term)]
    return total


@step
def _mean(state: TrainedState, event: Event, place: int, objective: int) -> float:
    return trained_mean(state, home_of(event, place), event.roster.items[event.pool[place]], objective)


@step
def trained_mean(state: TrainedState, home: int, item: Floats, objective: int) -> float:
    worth = state.worth[objective]
    score = worth[0] + _times_terms(state, state.weights[home, objective])
    if len(worth) > 1:
        score += dot(worth[1:], item)
    if abs(score) > _KNEE:
        score = math.copysign(_KNEE + math.log1p(abs(score) - _KNEE), score)
    mean: float = state.scales[LOWEST, objective] + state.scales[SPAN, objective] * sigmoid(score)
    if state.scales[ADJUSTED, objective]:
        mean += _times_terms(state, state.adjustments[home, objective])
    return mean


@step
def _variance(state: TrainedState, home: int, objective: int, term: int) -> float:
    """That of an adjustment, in units of the noise."""
    if 0 < term <= len(state.landmarks):
        return 0.0
    return 1.0 / (1.0 + state.scales[PRIOR, objective] + state.evidence[home, term])  # type: ignore[no-any-return]


@slow_step
def _leverage(state: TrainedState, home: int, objective: int) -> float:
    total = 0.0
    for term in state.active[1 : 1 + state.active[0]]:
        total += _variance(state, home, objective, term) * state.terms[term] ** 2
    return total


@dataclass(frozen=True)
class Trained(StepwiseModel):
    """The loss is (1 - `alpha`) · (CB + `lam` · SE) + `alpha` · MLE. An option that is None gets tuned.

    `log` turns CB into Log-CB, and `ips` turns MLE into IPS-MLE. `l2` is each weight's prior precision,
    `clip` caps importance weights, and `landmarks` is how many non-linear features are added.
    """

    alpha: float | None = None
    lam: float | None = 0.0
    log: bool = True
    ips: bool = False
    l2: float | None = None
    clip: float | None = None
    landmarks: int | None = None
    iterations: int = 200

    def __post_init__(self) -> None:
        for name, low, high in (("alpha", 0, 1), ("lam", 0, 1e6), ("l2", 0, math.inf), ("clip", 1, math.inf)):
            if getattr(self, name) is not None:
                within(name, getattr(self, name), low, high)
        if self.landmarks is not None:
            within("landmarks", whole("landmarks", self.landmarks, 0), 0, MOST_LANDMARKS)
        whole("iterations", self.iterations, 1)
        for name in ("log", "ips"):
            object.__setattr__(self, name, flag(name, getattr(self, name)))

    @property
    def reads_items(self) -> bool:
        return True

    @property
    def draws_by_id(self) -> bool:
        return False

    @property
    def takes_wide_rows(self) -> bool:
        return True

    def start(self, layout: Layout, earlier: Learned) -> Learned:
        marks, directions = earlier["shared_landmarks"].shape if earlier else (0, 0)
        terms = 1 + marks + layout.width
        return {
            "weights": zeros(layout.homes, layout.objectives, terms),
            "shared_weights": zeros(layout.objectives, 1 + layout.item_width, terms),
            "adjustments": zeros(layout.homes, layout.objectives, terms),
            "evidence": zeros(layout.homes, terms),
            "shared_scales": zeros(ADJUSTED + 1, layout.objectives),
            "shared_landmarks": zeros(marks, directions),
            "shared_projection": zeros(directions, layout.width),
            "shared_units": zeros(layout.width, 2),
            "shared_gains": np.ones(layout.width),
        }

    def bind(self, learned: Learned, seed: int, objective: int = 0) -> TrainedState:
        *worth, terms = learned["shared_weights"].shape
        directions, width = learned["shared_projection"].shape
        scratch = np.zeros(terms), np.zeros(terms + 2, np.int64), *map(np.zeros, (worth, width, directions))
        return TrainedState(*learned.values(), objective, *scratch)  # type: ignore[call-arg,arg-type]

    def rescale(self, learned: Learned, contexts: Floats, items: Floats) -> None:
        """Only an encoder's scaling moves, and its features all have a gain of 1."""
        first, shared = 1 + len(learned["shared_landmarks"]), learned["shared_weights"]
        inverse, gains = np.linalg.inv(contexts), contexts.diagonal()
        for name in ("weights", "shared_weights", "adjustments"):
            learned[name][..., first:] = learned[name][..., first:] @ inverse
        if shared.shape[1] > 1:
            shared[:, 1:] = np.linalg.solve(items.T, shared[:, 1:])
        learned["evidence"][:, first:] *= gains**2
        centres, stretches = learned["shared_units"].T
        centres[1:] = centres[1:] * gains[1:] + contexts[1:, :1].ravel()
        stretches /= gains

    def weights_of(self, learned: Learned, home: int, item: Floats, time: float, objective: int) -> Posterior:
        """Those of the score, without landmarks and adjustments."""
        shared = learned["shared_weights"][objective]
        weights = learned["weights"][home, objective] + np.r_[1.0, item][: len(shared)] @ shared
        return Posterior(weights[1 + len(learned["shared_landmarks"]) :] * learned["shared_gains"], None)
