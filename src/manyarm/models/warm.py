"""The warm start of Li et al. 2010: a context-free bandit on top of an offset that was fitted offline."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from manyarm.models.base import Layout, Learned, Outcomes, Posterior, SummedModel
from manyarm.models.counts import Counts, CountsState, count_mean
from manyarm.models.hybrid import Hybrid, HybridState, hybrid_mean
from manyarm.models.moments import Moments
from manyarm.models.ridge import RidgeModel
from manyarm.numerics.arrays import Floats
from manyarm.numerics.beliefs import Beliefs
from manyarm.numerics.events import Event, home_of


class _WarmFields(NamedTuple):
    online: CountsState
    offline: HybridState
    errors: Floats  # scratch


class WarmState(_WarmFields, Beliefs):
    __slots__ = ()

    def prepare_for(self, event: Event) -> None:
        self.online.prepare_for(event)

    def mean_of(self, event: Event, place: int) -> float:
        return self.offline.mean_of(event, place) + self.online.mean_of(event, place)

    def means_of(self, event: Event, place: int, out: Floats) -> None:
        self.offline.means_of(event, place, out)
        for objective in range(len(out)):
            out[objective] += count_mean(self.online, home_of(event, place), objective)

    def sd_of(self, event: Event, place: int, needed: float) -> float:
        return self.online.sd_of(event, place, needed)

    def update_on(self, event: Event, place: int, rewards: Floats, propensity: float) -> None:
        for objective in range(len(rewards)):
            self.errors[objective] = rewards[objective] - hybrid_mean(self.offline, event, place, objective)
        self.online.update_on(event, place, self.errors, propensity)


@dataclass(frozen=True)
class Warm(RidgeModel, SummedModel):
    """`fit` trains a hybrid model as the offset. `learn` leaves it alone and keeps each arm's mean error."""

    @property
    def reads_items(self) -> bool:
        return True

    def start(self, layout: Layout, earlier: Learned) -> Learned:
        return Hybrid(self.ridge).start(layout, earlier) | Counts().start(layout, earlier)

    def bind(self, learned: Learned, seed: int, objective: int = 0) -> Beliefs:
        offline = Hybrid(self.ridge).bind(learned, seed, objective)
        return WarmState(Counts().bind(learned, seed, objective), offline, np.zeros(len(offline.beta)))

    def sums_of(self, learned: Learned, batches: Iterable[Outcomes]) -> Moments:
        return Hybrid(self.ridge).sums_of(learned, batches)

    def add_sums(self, learned: Learned, parts: Iterable[Moments]) -> None:
        Hybrid(self.ridge).add_sums(learned, parts)

    def rescale(self, learned: Learned, contexts: Floats, items: Floats) -> None:
        Hybrid(self.ridge).rescale(learned, contexts, items)

    def weights_of(self, learned: Learned, home: int, item: Floats, time: float, objective: int) -> Posterior:
        """Those of the offset. The arm's mean error is not a weight: an array may have no intercept."""
        return Hybrid(self.ridge).weights_of(learned, home, item, time, objective)
