"""A bank of Kalman filters for each arm: the drift model of Zeng et al. 2016, with nothing left to sample.

Given the rate q at which weights wander, in noise variances per tick, their posterior is known exactly: it is
normal-inverse-gamma. So we run one filter for each q on a grid, and give each a share by its evidence.

Unlike the paper, all features share a rate, and a covariance C grows towards the prior's, P, never past it.
Over Δ ticks it becomes kC + (1 - k)P with k = 1 / (1 + Δq / P), which is C + Δq while both are small.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from manyarm.errors import within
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
from manyarm.models.trail import next_snapshot, rescale_trail
from manyarm.numerics.arrays import Floats
from manyarm.numerics.beliefs import Beliefs
from manyarm.numerics.events import Event, home_of
from manyarm.numerics.jit import slow_step, step
from manyarm.numerics.lanes import LANES, Block, Lanes, alike, lane_multiply, larger, load, store, total
from manyarm.numerics.packed import diagonal_places, dot, highest, pack, packed_size, unpack

# No filter's share falls below this, so that a long calm cannot rule out drift for good.
LEAST_SHARE = 1e-4
_SURPRISE, _ERROR, _EVIDENCE = range(3)


class _BankFields(NamedTuple):
    """The last axis of each array is the filter."""

    diary: Diary
    objective: int
    rates: Block  # one cell
    covariances: Floats  # arms x packed, in noise variances
    means: Floats  # arms x objectives x features
    squares: Floats  # arms x objectives: squared errors, each over its surprise
    shares: Floats  # arms x objectives
    # Scratch.
    x: Block
    gain: Block
    notes: Block


class BankState(_BankFields, Beliefs):
    __slots__ = ()

    def prepare_for(self, event: Event) -> None:
        meet_time(self.diary, event.time)

    def mean_of(self, event: Event, place: int) -> float:
        return _mean(self, event, place, self.objective)

    def means_of(self, event: Event, place: int, out: Floats) -> None:
        for objective in range(len(out)):
            out[objective] = _mean(self, event, place, objective)

    def sd_of(self, event: Event, place: int, needed: float) -> float:
        home, x = home_of(event, place), event.x
        idle = idle_ticks(self.diary, home)
        kept, shares = _kept(self, idle), _shares(self, home, self.objective, idle)
        forms = kept * _forms(self.covariances[home], x) + (1.0 - kept) * (dot(x, x) / self.diary.ridge)
        forecasts = _forecasts(self.means[home, self.objective], x)
        return math.sqrt(_mixed(shares, forecasts, forms * _noises(self, home, self.objective))[1])

    def update_on(self, event: Event, place: int, rewards: Floats, propensity: float) -> None:
        _update(self, event.x, event.time, home_of(event, place), rewards)


@step
def _mean(bank: BankState, event: Event, place: int, objective: int) -> float:
    home = home_of(event, place)
    forecasts = _forecasts(bank.means[home, objective], event.x)
    return total(_shares(bank, home, objective, idle_ticks(bank.diary, home)) * forecasts)


@step
def _kept(bank: BankState, idle: float) -> Lanes:
    return 1.0 / (1.0 + load(bank.rates, 0) * (idle * bank.diary.ridge))


@step
def _shares(bank: BankState, home: int, objective: int, idle: float) -> Lanes:
    """Evidence goes stale once an arm has been idle for much of the bandit's life, so no arm stays dead.

    The square keeps the pulls that this costs logarithmic in time, even for arms that are nearly the best.
    """
    stale = idle**2 / (idle**2 + (float(bank.diary.trail.rounds[0]) + 1.0) ** 2)
    return (1.0 - stale) * load(bank.shares[home], objective) + stale / LANES


@step
def _noises(bank: BankState, home: int, objective: int) -> Lanes:
    scales = bank.diary.prior_scale + 0.5 * load(bank.squares[home], objective)
    return scales * (1.0 / (noise_shape(bank.diary, home) - 1.0))


@step
def _forecasts(means: Block, x: Floats) -> Lanes:
    forecasts = alike(0.0)
    for i in range(len(x)):
        forecasts = forecasts + load(means, i) * x[i]
    return forecasts


@step
def _forms(covariances: Block, x: Floats) -> Lanes:
    """x'Cx. The rows of features that are 0 are not read."""
    forms = alike(0.0)
    for i in range(len(x)):
        if x[i] != 0.0:
            row = covariances[packed_size(i) :]
            forms = forms + (2.0 * _forecasts(row, x[:i]) + load(row, i) * x[i]) * x[i]
    return larger(forms, 0.0)


@step
def _mixed(shares: Lanes, forecasts: Lanes, variances: Lanes) -> tuple[float, float]:
    """The mixture's mean and variance."""
    mean = total(shares * forecasts)
    apart = forecasts - mean
    return mean, total(shares * (variances + apart * apart))


@slow_step
def _update(bank: BankState, x: Floats, time: float, home: int, rewards: Floats) -> None:
    covariances, gain, width = bank.covariances[home], bank.gain, len(x)
    idle = enter_reward(bank.diary, home, time)
    kept = _kept(bank, idle)
    added = (1.0 - kept) / bank.diary.ridge
    for i in range(width):
        store(bank.x, i, alike(x[i]))
    lane_multiply(covariances, bank.x, gain)
    for i in range(width):
        store(gain, i, kept * load(gain, i) + added * x[i])
    surprise = 1.0 + larger(_forecasts(gain, x), 0.0)
    for i in range(width):
        start, along = packed_size(i), load(gain, i) / surprise
        for j in range(i + 1):
            store(covariances, start + j, kept * load(covariances, start + j) - along * load(gain, j))
        store(covariances, start + i, load(covariances, start + i) + added)
    store(bank.notes, _SURPRISE, surprise)
    for objective in range(len(rewards)):
        means = bank.means[home, objective]
        error = believable(bank.diary, objective, rewards[objective]) - _forecasts(means, x)
        pull = error / surprise
        for i in range(width):
            store(means, i, load(means, i) + pull * load(gain, i))
        store(bank.notes, _ERROR, error * pull)
        store(bank.shares[home], objective, _shares(bank, home, objective, idle))
        _reweigh(bank, home, objective)
    slot = next_snapshot(bank.diary.trail, home, time)
    if slot >= 0:
        _take_snapshot(bank, home, slot)


@step
def _reweigh(bank: BankState, home: int, objective: int) -> None:
    """Multiply each share by the Student t density that its filter gave to the reward."""
    notes, squares, shares = bank.notes, bank.squares[home, objective], bank.shares[home, objective]
    for lane in range(LANES):
        spread = 2.0 * bank.diary.prior_scale + squares[lane]
        misfit = noise_shape(bank.diary, home) * math.log1p(notes[_ERROR, lane] / spread)
        notes[_EVIDENCE, lane] = -0.5 * math.log(notes[_SURPRISE, lane] * spread) - misfit
        squares[lane] += notes[_ERROR, lane]
    best = highest(notes[_EVIDENCE])
    for lane in range(LANES):
        shares[lane] *= math.exp(notes[_EVIDENCE, lane] - best)
    weighed = load(bank.shares[home], objective)
    floored = larger(weighed / total(weighed), LEAST_SHARE)
    store(bank.shares[home], objective, floored / total(floored))


@slow_step
def _take_snapshot(bank: BankState, home: int, slot: int) -> None:
    trail = bank.diary.trail
    for objective in range(bank.means.shape[1]):
        shares, noises = load(bank.shares[home], objective), _noises(bank, home, objective)
        for i in range(len(bank.x)):
            forms = larger(load(bank.covariances[home], packed_size(i) + i), 0.0)
            mean, variance = _mixed(shares, load(bank.means[home, objective], i), forms * noises)
            trail.means[home, slot, objective, i], trail.variances[home, slot, objective, i] = mean, variance


@dataclass(frozen=True)
class KalmanBank(DriftingModel):
    """Eight filters for each arm: one with no drift, and the rest at `fastest`, a tenth of it, and so on."""

    fastest: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        within("fastest", self.fastest, 0.0, 1e6)

    @property
    def rates(self) -> Floats:
        return np.append(0.0, self.fastest * 10.0 ** np.arange(2 - LANES, 1))

    def start(self, layout: Layout, earlier: Learned) -> Learned:
        covariances = zeros(layout.homes, packed_size(layout.width), LANES)
        covariances[:, diagonal_places(layout.width)] = 1.0 / self.ridge
        return super().start(layout, earlier) | {
            "covariances": covariances,
            "means": zeros(layout.homes, layout.objectives, layout.width, LANES),
            "squares": zeros(layout.homes, layout.objectives, LANES),
            "shares": zeros(layout.homes, layout.objectives, LANES) + 1.0 / LANES,
        }

    def bind(self, learned: Learned, seed: int, objective: int = 0) -> BankState:
        width = learned["means"].shape[2]
        return BankState(
            self.diary(learned),
            objective,
            self.rates.reshape(1, LANES),
            learned["covariances"],
            learned["means"],
            learned["squares"],
            learned["shares"],
            x=np.zeros((width, LANES)),
            gain=np.zeros((width, LANES)),
            notes=np.zeros((_EVIDENCE + 1, LANES)),
        )

    def rescale(self, learned: Learned, contexts: Floats, items: Floats) -> None:
        rescale_trail(learned, contexts)
        penalties = np.full(len(contexts), float(self.ridge))
        for home in np.flatnonzero(learned["counts"]):
            precision = solvable(np.linalg.inv, unpack(learned["covariances"][home].T, len(contexts)))
            means = learned["means"][home].transpose(2, 0, 1)
            covariances, means[:], gained = restated(precision, means, penalties, contexts)
            learned["covariances"][home] = pack(covariances).T
            learned["squares"][home] = np.maximum(learned["squares"][home] + gained.T, 0.0)

    def weights_of(self, learned: Learned, home: int, item: Floats, time: float, objective: int) -> Posterior:
        bank = self.bind(learned, 0)
        meet_time(bank.diary, time)
        idle, width, means = idle_ticks(bank.diary, home), len(bank.x), bank.means[home, objective]
        kept, shares = _kept(bank, idle), _shares(bank, home, objective, idle)
        scales = shares * _noises(bank, home, objective)
        apart = means - (means @ shares)[:, None]
        covariance = unpack((bank.covariances[home] @ (scales * kept))[None], width)[0]
        covariance += np.eye(width) * (scales @ (1.0 - kept) / self.ridge) + (apart * shares) @ apart.T
        return Posterior(means @ shares, covariance)
