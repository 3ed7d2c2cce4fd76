"""Models that keep a mean reward for each arm, or for each arm in each segment of users."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from manyarm.errors import InputError, shown, whole, within
from manyarm.models.base import Layout, Learned, Outcomes, SummedModel, zeros
from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.beliefs import BETA, NORMAL, Beliefs
from manyarm.numerics.events import Event, home_of
from manyarm.numerics.jit import loop, step

# The deviation of an arm with no data: above any reward, and still finite.
UNTRIED_SD = 1e40
# A weighted row counts at most this many times as much as one from a uniform logger.
_WEIGHT_CAP = 20.0


class _CountsFields(NamedTuple):
    shown: Floats  # arms x segments
    totals: Floats  # arms x segments x objectives
    objective: int
    weighted: bool
    # Beta pseudo-counts, or 0 for a plain mean.
    prior_hits: float
    prior_misses: float
    segment: Floats  # scratch


class CountsState(_CountsFields, Beliefs):
    __slots__ = ()

    def prepare_for(self, event: Event) -> None:
        self.segment[0] = _segment_of(event.x[: self.shown.shape[1]])

    def mean_of(self, event: Event, place: int) -> float:
        return count_mean(self, home_of(event, place), self.objective)

    def means_of(self, event: Event, place: int, out: Floats) -> None:
        for objective in range(len(out)):
            out[objective] = count_mean(self, home_of(event, place), objective)

    def sd_of(self, event: Event, place: int, needed: float) -> float:
        count = self.shown[home_of(event, place), int(self.segment[0])]
        if self.prior_hits > 0.0:
            mean = self.mean_of(event, place)
            return math.sqrt(mean * (1.0 - mean) / (count + self.prior_hits + self.prior_misses + 1.0))
        return 1.0 / math.sqrt(count) if count > 0.0 else UNTRIED_SD

    def tails_of(self, event: Event, place: int) -> float:
        return BETA if self.prior_hits > 0.0 else NORMAL

    def update_on(self, event: Event, place: int, rewards: Floats, propensity: float) -> None:
        _count(self, event.x, home_of(event, place), rewards, propensity * len(event.pool))


@step
def count_mean(state: CountsState, home: int, objective: int) -> float:
    segment = int(state.segment[0])
    count = state.shown[home, segment] + state.prior_hits + state.prior_misses
    return (state.totals[home, segment, objective] + state.prior_hits) / count if count > 0.0 else 0.0


@step
def _segment_of(memberships: Floats) -> int:
    # The last of equals wins, so that a category beats the intercept before it.
    best = 0
    for i in range(1, len(memberships)):
        if memberships[i] >= memberships[best]:
            best = i
    return best


@step
def _count(state: CountsState, x: Floats, home: int, rewards: Floats, likeliness: float) -> None:
    segment = _segment_of(x[: state.shown.shape[1]])
    weight = min(1.0 / likeliness, _WEIGHT_CAP) if state.weighted else 1.0
    state.shown[home, segment] += weight
    for objective in range(len(rewards)):
        state.totals[home, segment, objective] += weight * rewards[objective]


@loop
def _count_rows(state: CountsState, x: Floats, homes: Ints, rewards: Floats, likeliness: Floats) -> None:
    for row in range(len(homes)):
        _count(state, x[row], homes[row], rewards[row], likeliness[row])


@dataclass(frozen=True)
class Counts(SummedModel):
    """Each arm's mean reward, with an `sd` of 1 / sqrt(times shown).

    With `segments`, a user belongs to the largest of an array's first so many entries; with `by`, to the
    value of that key. `weighted` counts rows by inverse propensity, which removes the logger's selection.
    """

    segments: int = 1
    by: str | None = None
    weighted: bool = False

    def __post_init__(self) -> None:
        whole("segments", self.segments, 1)
        if not isinstance(self.by, str | None):
            raise InputError(f"by is {shown(self.by)}: give the name of a key or column of the context.")

    @property
    def reads_contexts(self) -> bool:
        return self.segments > 1 or self.by is not None

    @property
    def only_key(self) -> str | None:
        return self.by

    @property
    def arrays_only(self) -> bool:
        return self.segments > 1 and self.by is None

    def start(self, layout: Layout, earlier: Learned) -> Learned:
        segments = layout.width if self.by is not None else max(min(self.segments, layout.width), 1)
        return {
            "shown": zeros(layout.homes, segments),
            "totals": zeros(layout.homes, segments, layout.objectives),
        }

    def bind(self, learned: Learned, seed: int, objective: int = 0) -> CountsState:
        hits, misses = self._prior()
        weighted = bool(self.weighted)
        return CountsState(
            learned["shown"], learned["totals"], objective, weighted, hits, misses, np.zeros(16)
        )

    def fit(self, learned: Learned, batches: Iterable[Outcomes]) -> None:
        for batch in batches:
            likeliness = batch.propensities * batch.pool_sizes
            _count_rows(self.bind(learned, 0), batch.x, batch.homes, batch.rewards, likeliness)

    def sums_of(self, learned: Learned, batches: Iterable[Outcomes]) -> Learned:
        self.fit(sums := {name: np.zeros_like(array) for name, array in learned.items()}, batches)
        return sums

    def add_sums(self, learned: Learned, parts: Iterable[Learned]) -> None:
        for part in parts:
            for name, array in part.items():
                learned[name] += array

    def _prior(self) -> tuple[float, float]:
        return 0.0, 0.0


@dataclass(frozen=True)
class BetaBernoulli(Counts):
    """A Beta(`a`, `b`) prior on each arm's click rate. Rewards lie from 0 to 1."""

    a: float = 1.0
    b: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        within("a", self.a, 1.0, 1e9)
        within("b", self.b, 1.0, 1e9)

    @property
    def reward_range(self) -> tuple[float, float]:
        return 0.0, 1.0

    def _prior(self) -> tuple[float, float]:
        return float(self.a), float(self.b)
