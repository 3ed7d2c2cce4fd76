"""Logistic regression on very wide one-hot contexts, such as the advertising data of Zeng et al. 2016.

A logit is a sum of independent normal weights: for each active feature, one that all arms share and one of
the arm's own. An update matches each weight's posterior mean and variance. We depart from the Laplace step
here because new features keep the logit uncertain for good, and its mode then understates the click rate.

The weights live in a table of fixed size that works as a cache: a cell names the weight that it holds, so
none are mixed up, and a new weight pushes out the least known of a few.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from manyarm.errors import whole, within
from manyarm.features.hashed import WIDTH, active_features
from manyarm.models.base import Layout, Learned, zeros
from manyarm.models.clock import advance, new_clock, ticks_at
from manyarm.models.logistic import ClickModel
from manyarm.numerics.arrays import Floats
from manyarm.numerics.beliefs import Beliefs
from manyarm.numerics.events import Event, home_of
from manyarm.numerics.jit import slow_step, step
from manyarm.numerics.logit import damping, probability_sd, sigmoid
from manyarm.numerics.random import derive

# A weight may be in any of so many neighbouring cells.
_WAYS = 4
# A cell: which weight it holds, or 0; its mean; the share of the prior's variance that is gone; and when.
_TAG, _MEAN, _KNOWN, _TICK = range(4)
# The owner of the weights that all arms share. Each arm gets the next number when it is first learned about.
_EVERYONE = 0
# The priors of the intercepts, shared and own. The overall click rate may be anything.
_BASE_RATE_VARIANCE, _ARM_VARIANCE = 9.0, 1.0
# Variances alone overstate what is known. A Student t's tails keep an arm with bad luck in play.
_TAILS = 4.0
# What `sums` holds for each arm, and in its last row for the shared weights.
_EVENT, _LOGIT, _VARIANCE, _EXPLORED_VARIANCE = range(4)


class _SparseFields(NamedTuple):
    table: Floats  # objectives x sets x ways x 4
    owners: Floats  # each arm's number, or 0
    last_owner: Floats
    clock: Floats
    objective: int
    q0: float
    fading: float  # of what is known, per tick
    # Scratch.
    sums: Floats
    now: Floats
    variance: Floats  # the prior's, for each of the event's features
    met: Floats  # the number of the event's features that have been learned about, then those features
    familiarity: Floats  # for each of those, how well its shared weight is known


class SparseState(_SparseFields, Beliefs):
    __slots__ = ()

    def prepare_for(self, event: Event) -> None:
        _meet(self, event)

    def mean_of(self, event: Event, place: int) -> float:
        return sigmoid(_damped(self, event, place)[0])

    def means_of(self, event: Event, place: int, out: Floats) -> None:
        for objective in range(len(out)):
            out[objective] = _predicted(
                self, objective, active_features(event.x), _owner(self, home_of(event, place))
            )[0]

    def sd_of(self, event: Event, place: int, needed: float) -> float:
        logit, sd = _damped(self, event, place)
        return probability_sd(logit, sd)

    def ranking_of(self, event: Event, place: int) -> tuple[float, float]:
        """Shared weights move all arms alike, so they are left out.

        Doubt about a feature counts by its familiarity: one that seldom comes is not worth exploring.
        """
        home = home_of(event, place)
        if self.sums[home, _EVENT] != self.sums[-1, _EVENT]:
            _sum_arm(self, home)
        return self.sums[home, _LOGIT], math.sqrt(self.sums[home, _EXPLORED_VARIANCE])

    def tails_of(self, event: Event, place: int) -> float:
        return _TAILS

    def update_on(self, event: Event, place: int, rewards: Floats, propensity: float) -> None:
        home = home_of(event, place)
        if self.owners[home] == 0.0:
            self.last_owner[0] += 1.0
            self.owners[home] = self.last_owner[0]
        self.now[0] = advance(self.clock, event.time)
        _share_prior(self, event)
        for objective in range(len(rewards)):
            _update(self, objective, active_features(event.x), int(self.owners[home]), rewards[objective])


@step
def _damped(state: SparseState, event: Event, place: int) -> tuple[float, float]:
    """The logit of an arm's expected reward, and the deviation that its own weights give it."""
    logit, sd = state.ranking_of(event, place)
    damped = damping(state.sums[-1, _VARIANCE] + state.sums[home_of(event, place), _VARIANCE])
    return damped * (state.sums[-1, _LOGIT] + logit), damped * sd


@step
def _share_prior(state: SparseState, event: Event) -> None:
    state.variance[0] = 1.0 / (state.q0 * max(len(active_features(event.x)) - 1, 1))


@step
def _prior_variance(state: SparseState, index: int, owner: int) -> float:
    """The first of an event's features is the intercept."""
    return state.variance[0] if index else _ARM_VARIANCE if owner != _EVERYONE else _BASE_RATE_VARIANCE


@step
def _address(state: SparseState, feature: float, owner: int) -> tuple[int, float]:
    """A weight's set and tag. One feature's weights lie side by side, which spares trips to memory."""
    mixed = derive(int(feature), owner >> 20)
    return ((mixed >> 1) + owner) & (state.table.shape[1] - 1), float((owner % 2**20) * 2**33 + feature + 1.0)


@step
def _kept(state: SparseState, cell: Floats) -> float:
    """What is left by now of a cell's mean. What is known fades as its square."""
    return math.exp(-0.5 * state.fading * max(state.now[0] - cell[_TICK], 0.0)) if state.fading else 1.0


@step
def _read(state: SparseState, objective: int, feature: float, owner: int) -> tuple[float, float]:
    """A weight's mean and how well it is known. Both are 0 if the table does not have it."""
    where, tag = _address(state, feature, owner)
    for way in range(_WAYS):
        cell = state.table[objective, where, way]
        if cell[_TAG] == tag:
            kept = _kept(state, cell)
            return cell[_MEAN] * kept, cell[_KNOWN] * kept * kept
    return 0.0, 0.0


@step
def _write(state: SparseState, objective: int, feature: float, owner: int, mean: float, known: float) -> None:
    where, tag = _address(state, feature, owner)
    cells, chosen, least = state.table[objective, where], 0, math.inf
    for way in range(_WAYS):
        worth = -1.0 if cells[way, _TAG] == tag else cells[way, _KNOWN] * _kept(state, cells[way]) ** 2
        if worth < least:
            chosen, least = way, worth
    cell = cells[chosen]
    cell[_TAG], cell[_MEAN], cell[_KNOWN], cell[_TICK] = tag, mean, known, state.now[0]


@slow_step
def _meet(state: SparseState, event: Event) -> None:
    """No arm is asked about a feature that no reward has come with."""
    state.now[0] = ticks_at(state.clock, event.time)
    _share_prior(state, event)
    features, count, logit, variance = active_features(event.x), 0, 0.0, 0.0
    for index in range(len(features)):
        mean, known = _read(state, state.objective, features[index], _EVERYONE)
        logit += mean
        variance += _prior_variance(state, index, _EVERYONE) * (1.0 - known)
        if known > 0.0 or index == 0:
            state.familiarity[count] = known if index else 1.0
            count += 1
            state.met[count] = features[index]
        else:
            variance += state.variance[0]
    state.met[0] = count
    state.sums[-1, _EVENT] += 1.0
    state.sums[-1, _LOGIT], state.sums[-1, _VARIANCE] = logit, variance


@step
def _owner(state: SparseState, home: int) -> int:
    """An arm that is new has the number that nothing has been learned under yet."""
    return int(state.owners[home] or state.last_owner[0] + 1.0)


@slow_step
def _sum_arm(state: SparseState, home: int) -> None:
    features, sums = active_features(state.met), state.sums[home]
    owner = _owner(state, home)
    logit = variance = explored = 0.0
    for index in range(len(features)):
        mean, known = _read(state, state.objective, features[index], owner)
        own = _prior_variance(state, index, owner) * (1.0 - known)
        logit, variance, explored = logit + mean, variance + own, explored + own * state.familiarity[index]
    sums[_EVENT], sums[_LOGIT] = state.sums[-1, _EVENT], logit
    sums[_VARIANCE], sums[_EXPLORED_VARIANCE] = variance, explored


@slow_step
def _predicted(state: SparseState, objective: int, features: Floats, arm: int) -> tuple[float, float]:
    """The expected reward, and how far doubt has damped its logit."""
    logit = variance = 0.0
    for index in range(len(features)):
        for owner in (_EVERYONE, arm):
            mean, known = _read(state, objective, features[index], owner)
            logit += mean
            variance += _prior_variance(state, index, owner) * (1.0 - known)
    damped = damping(variance)
    return sigmoid(damped * logit), damped


@slow_step
def _update(state: SparseState, objective: int, features: Floats, arm: int, reward: float) -> None:
    hit, damped = _predicted(state, objective, features, arm)
    slope, curvature = damped * (reward - hit), damped * damped * hit * (1.0 - hit)
    for index in range(len(features)):
        for owner in (_EVERYONE, arm):
            mean, known = _read(state, objective, features[index], owner)
            own = _prior_variance(state, index, owner) * (1.0 - known)
            known += (1.0 - known) * own * curvature
            _write(state, objective, features[index], owner, mean + own * slope, known)


@dataclass(frozen=True)
class Sparse(ClickModel):
    """The table has 2 ** `bits` weights of 32 bytes for each objective, however many features and arms come.

    An event's features share a prior variance of 1 / `q0` equally. With a `half_life`, counted in rewards,
    what is known of a weight halves in that time, on the way back to the prior.
    """

    bits: int = 20
    half_life: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        within("bits", whole("bits", self.bits, 8), 8, 26)
        if self.half_life is not None:
            within("half_life", self.half_life, 1.0)

    @property
    def hashes_contexts(self) -> bool:
        return True

    def start(self, layout: Layout, earlier: Learned) -> Learned:
        return {
            "shared_table": np.zeros((layout.objectives, 2**self.bits // _WAYS, _WAYS, _TICK + 1)),
            "owners": zeros(layout.homes),
            "shared_last_owner": zeros(1),
            "shared_clock": new_clock(),
        }

    def bind(self, learned: Learned, seed: int, objective: int = 0) -> SparseState:
        return SparseState(
            learned["shared_table"],
            learned["owners"],
            learned["shared_last_owner"],
            learned["shared_clock"],
            objective,
            float(self.q0),
            math.log(2.0) / float(self.half_life or math.inf),
            sums=np.zeros((len(learned["owners"]) + 1, _EXPLORED_VARIANCE + 1)),
            now=np.zeros(1),
            variance=np.zeros(1),
            met=np.zeros(WIDTH),
            familiarity=np.zeros(WIDTH),
        )
