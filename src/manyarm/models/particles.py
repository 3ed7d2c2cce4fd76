"""The time-varying model of Zeng et al. 2016, learned by particles. `swarm` holds the step itself.

We depart from the paper in three ways. An arm's beliefs are the mean and variance of its particles'
forecasts; the paper's formula multiplies densities where the model multiplies variables, and its variance
vanishes as particles are added. Weights drift with the clock, played or not, by at most the prior's variance.
And Thompson sampling draws from the normal with those moments, so that its propensities are exact.

Both moments are those of one vector and one matrix, kept for each arm, so scoring never reads the particles.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from manyarm.errors import InputError, whole, within
from manyarm.models.base import Layout, Learned, Posterior, zeros
from manyarm.models.drifting import (
    Diary,
    DriftingModel,
    believable,
    enter_reward,
    idle_ticks,
    meet_time,
    noise_shape,
)
from manyarm.models.restating import restated, solvable
from manyarm.models.ridge import Ridges, bind_ridges, form_of, meet_context, refresh_sketches, start_ridges
from manyarm.models.swarm import SQUARES, Swarm, draw_first, learn_reward, summarise
from manyarm.models.trail import next_snapshot, rescale_trail
from manyarm.numerics.arrays import Array, Floats
from manyarm.numerics.beliefs import Beliefs
from manyarm.numerics.events import Event, home_of
from manyarm.numerics.jit import kernel, loop, slow_step, step
from manyarm.numerics.lanes import LANES
from manyarm.numerics.packed import diagonal_places, dot, outer, pack, packed_size, unpack
from manyarm.numerics.random import WEIGHT_DRAWS, derive
from manyarm.numerics.sketch import CEILING, sketch

MOST_PARTICLES = 100_000
_SINGLE_FROM_WIDTH = 12
# Single precision serves for a variance within this range, unless it is under this share of its ceiling.
_SINGLE_RANGE, _CANCELLED = 1e20, 1e-3
_PARTS = "centres", "roots", "draws", "noises", "levels", "spreads"


class _ParticlesFields(NamedTuple):
    """A cloud is the particles of one arm for one objective."""

    diary: Diary
    swarm: Swarm
    moments: Ridges  # each cloud's mean and covariance of w, held as a regression's are for their fast bounds
    rates: Floats  # clouds x features: the variance that a tick adds to each weight
    ceilings: Floats  # for each cloud, the most that idleness adds
    objectives: int
    objective: int
    key: int
    singles: Array  # the covariances in single precision, unless they are small
    # Scratch.
    limits: Floats
    single_outer: Array
    length: Floats


class ParticlesState(_ParticlesFields, Beliefs):
    __slots__ = ()

    def prepare_for(self, event: Event) -> None:
        meet_time(self.diary, event.time)
        meet_context(self.moments)
        if self.singles.shape[1] > 0:
            outer(event.x, self.single_outer)
            self.length[0] = dot(event.x, event.x)

    def mean_of(self, event: Event, place: int) -> float:
        return dot(self.moments.weights[home_of(event, place) * self.objectives + self.objective, 0], event.x)

    def means_of(self, event: Event, place: int, out: Floats) -> None:
        for objective in range(len(out)):
            out[objective] = dot(
                self.moments.weights[home_of(event, place) * self.objectives + objective, 0], event.x
            )

    def sd_of(self, event: Event, place: int, needed: float) -> float:
        home, x = home_of(event, place), event.x
        cloud = home * self.objectives + self.objective
        if self.diary.counts[home] == 0.0:
            return math.sqrt(self.moments.inverse[cloud, 0] * dot(x, x))
        drifted = _drifted(self, x, home, cloud)
        return math.sqrt(drifted + form_of(self.moments, x, cloud, max(needed, 0.0) ** 2 - drifted))

    def ranking_of(self, event: Event, place: int) -> tuple[float, float]:
        """Thompson sampling reads every arm's matrix. Single precision halves that, where it is enough."""
        home, x, mean = home_of(event, place), event.x, self.mean_of(event, place)
        cloud = home * self.objectives + self.objective
        if self.singles.shape[1] > 0 and self.diary.counts[home] > 0.0:
            variance = _drifted(self, x, home, cloud) + _single_dot(self.singles[cloud], self.single_outer)
            cancelled = _CANCELLED * self.moments.bounds[cloud, CEILING] * self.length[0]
            if max(cancelled, 1.0 / _SINGLE_RANGE) < variance < _SINGLE_RANGE:
                return mean, math.sqrt(variance)
        return mean, self.sd_of(event, place, 0.0)

    def update_on(self, event: Event, place: int, rewards: Floats, propensity: float) -> None:
        _update(self, event.x, event.time, home_of(event, place), rewards)


@step
def _drifted(state: ParticlesState, x: Floats, home: int, cloud: int) -> float:
    """The variance that idleness has added."""
    idle, rates, ceiling = idle_ticks(state.diary, home), state.rates[cloud], state.ceilings[cloud]
    drifted = 0.0
    for i in range(len(x)):
        added = idle * rates[i]
        drifted += x[i] * x[i] * (added if added < ceiling else ceiling)
    return drifted


@kernel
def _single_dot(left: Array, right: Array) -> float:
    total = np.float32(0.0)
    for i in range(len(left)):
        total += left[i] * right[i]
    return float(total)


@slow_step
def _update(state: ParticlesState, x: Floats, time: float, home: int, rewards: Floats) -> None:
    diary, swarm, trail = state.diary, state.swarm, state.diary.trail
    idle = enter_reward(diary, home, time)
    slot = next_snapshot(trail, home, time)
    for objective in range(len(rewards)):
        cloud = home * state.objectives + objective
        first = cloud * len(swarm.gains)
        # Keyed by the round alone, as neither an arm's place nor its home is the same in every run.
        key = derive(derive(state.key, trail.rounds[0]), objective)
        if diary.counts[home] == 1.0:
            draw_first(swarm, first, key, diary.prior_shape, diary.prior_scale)
        for i in range(len(x)):
            state.limits[i] = state.ceilings[cloud] / max(state.rates[cloud, i], 1e-200)
        reward = believable(diary, objective, rewards[objective])
        learn_reward(
            swarm, first, x, reward, idle, state.limits, key, noise_shape(diary, home), diary.prior_scale
        )
        _summarise(state, cloud)
        for i in range(len(x) if slot >= 0 else 0):
            trail.means[home, slot, objective, i] = state.moments.weights[cloud, 0, i]
            trail.variances[home, slot, objective, i] = state.moments.inverse[cloud, packed_size(i) + i]


@step
def _summarise(state: ParticlesState, cloud: int) -> None:
    moments, first = state.moments, cloud * len(state.swarm.gains)
    covariance = moments.inverse[cloud]
    noise = summarise(state.swarm, first, moments.weights[cloud, 0], covariance, state.rates[cloud])
    state.ceilings[cloud], moments.counts[cloud] = noise / state.diary.ridge, 1.0
    singles = state.singles[cloud]
    for i in range(len(singles)):
        singles[i] = covariance[i]
    planes = moments.upper[cloud], moments.lower[cloud]
    sketch(covariance, len(state.limits), moments.outer, planes[0], planes[1], moments.bounds[cloud])


@loop
def _summarise_all(state: ParticlesState) -> None:
    for cloud in range(len(state.ceilings)):
        if state.moments.counts[cloud] > 0.0:
            _summarise(state, cloud)


@dataclass(frozen=True)
class Particles(DriftingModel):
    """`drift` is the prior mean of θ² / σ²: the variance that a tick adds to a weight, over the noise's.

    The particles draw on their own `seed`, so bandits that learn the same rewards hold the same beliefs.
    """

    particles: int = 16
    drift: float = 1e-4
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if whole("particles", self.particles, 2) > MOST_PARTICLES:
            raise InputError(f"particles is {self.particles}: it must be at most {MOST_PARTICLES:,}.")
        within("drift", self.drift, 1e-15, 1e6)
        whole("seed", self.seed, 0)

    def start(self, layout: Layout, earlier: Learned) -> Learned:
        clouds, width, noise = (layout.homes, layout.objectives), layout.width, self.b / (self.a - 1.0)
        sizes = 2 * width, packed_size(2 * width), 2 * width, 2, width, packed_size(width)
        blocks = -(-self.particles // LANES)
        learned = {
            name: zeros(*clouds, blocks, size, LANES) for name, size in zip(_PARTS, sizes, strict=True)
        }
        learned["roots"][..., diagonal_places(2 * width), :] = self._penalties(width)[:, None] ** -0.5
        learned["spreads"][..., diagonal_places(width), :] = 1.0
        precision = 1.0 / (noise * (1.0 / self.ridge + self.drift))
        for name, array in start_ridges(precision, math.prod(clouds), 1, width, sketched=True).items():
            learned[f"moments_{name}"] = array.reshape(*clouds, *array.shape[1:])
        cells = packed_size(width) if width >= _SINGLE_FROM_WIDTH else 0
        learned["singles_cache"] = np.zeros((*clouds, cells), np.float32)
        learned["rates"] = zeros(*clouds, width) + noise * self.drift
        learned["ceilings"] = zeros(*clouds) + noise / self.ridge
        return super().start(layout, earlier) | learned

    def bind(self, learned: Learned, seed: int, objective: int = 0) -> ParticlesState:
        _, objectives, blocks, width, _ = learned["levels"].shape
        counted = (np.arange(blocks * LANES) < self.particles) / math.sqrt(self.particles)
        swarm = Swarm(
            int(self.particles),
            **{name: _merged(learned[name], 3) for name in _PARTS},
            gains=zeros(blocks, width, LANES),
            fits=zeros(blocks, 2, LANES),
            counted=counted.reshape(blocks, LANES),
            chances=np.zeros(self.particles),
            children=np.zeros(self.particles, np.int64),
            factor=zeros(packed_size(width), LANES),
            z=zeros(2 * width, LANES),
            pull=zeros(2 * width, LANES),
            normals=zeros(2 * width, LANES),
            work=zeros(width, LANES),
        )
        singles = _merged(learned["singles_cache"], 2)
        return ParticlesState(
            self.diary(learned),
            swarm,
            # A ridge of 0 promises no bound on the covariance.
            bind_ridges(0.0, _moments(learned)),
            _merged(learned["rates"], 2),
            _merged(learned["ceilings"], 2),
            objectives,
            objective,
            int(derive(int(self.seed) % 2**63, WEIGHT_DRAWS)),
            singles,
            limits=np.zeros(width),
            single_outer=np.zeros(singles.shape[1], np.float32),
            length=np.zeros(16),
        )

    def refresh(self, learned: Learned) -> None:
        refresh_sketches(_moments(learned))
        singles = learned["singles_cache"]
        with np.errstate(over="ignore"):
            singles[:] = learned["moments_inverse"][..., : singles.shape[2]]

    def rescale(self, learned: Learned, contexts: Floats, items: Floats) -> None:
        rescale_trail(learned, contexts)
        for home in np.flatnonzero(learned["counts"]):
            for block in np.ndindex(learned["levels"].shape[1:3]):
                self._rescale_block({name: learned[name][home][block].T for name in _PARTS}, contexts)
        _summarise_all(self.bind(learned, 0))

    def weights_of(self, learned: Learned, home: int, item: Floats, time: float, objective: int) -> Posterior:
        diary, cloud = self.diary(learned), (home, objective)
        meet_time(diary, time)
        added = np.minimum(idle_ticks(diary, home) * learned["rates"][cloud], learned["ceilings"][cloud])
        covariance = unpack(learned["moments_inverse"][cloud][None], len(added))[0]
        return Posterior(learned["moments_weights"][cloud][0], covariance + np.diag(added))

    def _penalties(self, width: int) -> Floats:
        return np.tile([float(self.ridge), 1.0 / self.drift], width)

    def _rescale_block(self, parts: Learned, contexts: Floats) -> None:
        """The parts are lanes x cells. A shift in x moves past terms x⊙η, for whose η its mean stands in."""
        width, scales = len(contexts), np.diag(contexts.diagonal())
        move = np.zeros((LANES, 2 * width, 2 * width))
        move[:, ::2, ::2], move[:, 1::2, 1::2] = contexts, scales
        move[:, 1::2, ::2] = parts["levels"][:, :, None] * (contexts - scales)
        whiten = solvable(np.linalg.inv, np.tril(unpack(parts["roots"], 2 * width)))
        luck = (parts["draws"] - parts["centres"])[:, None] @ whiten
        precision = whiten @ whiten.transpose(0, 2, 1)
        covariance, centres, gained = restated(
            precision, parts["centres"][:, None], self._penalties(width), move
        )
        # R'R with R lower triangular is Cholesky's factoring, back to front.
        roots = solvable(np.linalg.cholesky, covariance[:, ::-1, ::-1])[:, ::-1, ::-1].transpose(0, 2, 1)
        parts["roots"][:], parts["centres"][:] = pack(roots), centres[:, 0]
        parts["draws"][:] = (centres + luck @ roots)[:, 0]
        parts["noises"][:, SQUARES] = np.maximum(parts["noises"][:, SQUARES] + gained[:, 0], 0.0)


def _merged(array: Floats, axes: int) -> Floats:
    """A view with so many leading axes made into one."""
    return array.reshape(math.prod(array.shape[:axes]), *array.shape[axes:])


def _moments(learned: Learned) -> Learned:
    prefix = "moments_"
    return {
        name.removeprefix(prefix): _merged(it, 2) for name, it in learned.items() if name.startswith(prefix)
    }
