"""The adaptive model as the engine's kernels see it: a few addresses, which keeps them quick to compile."""

import math
from typing import Any, NamedTuple

import numpy as np

from manyarm.models.adaptive import steps
from manyarm.models.adaptive.filters import COUNT
from manyarm.models.adaptive.parts import CEILING, NEXT_REVIEW, ROWS, Parts, bind_parts
from manyarm.models.base import Learned
from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.beliefs import Beliefs
from manyarm.numerics.events import Event, home_of
from manyarm.numerics.far import address_of, call
from manyarm.numerics.jit import loop
from manyarm.numerics.pinned import Pin

_TRIED = 3


class _AdaptiveFields(NamedTuple):
    handle: Any
    agenda: Floats
    marks: Floats
    prepare_at: int
    believe_at: int
    expect_at: int
    enter_at: int
    study_at: int


class AdaptiveState(_AdaptiveFields, Beliefs):
    pin: Pin[Parts]  # keeps alive what `handle` points at

    def prepare_for(self, event: Event) -> None:
        call(self.prepare_at, (self.handle, event.x, event.time))

    def mean_of(self, event: Event, place: int) -> float:
        item = event.roster.items[event.pool[place]]
        return call(self.believe_at, (self.handle, home_of(event, place), item, False))[0]

    def means_of(self, event: Event, place: int, out: Floats) -> None:
        call(self.expect_at, (self.handle, home_of(event, place), event.roster.items[event.pool[place]], out))

    def sd_of(self, event: Event, place: int, needed: float) -> float:
        return self.ranking_of(event, place)[1]

    def ranking_of(self, event: Event, place: int) -> tuple[float, float]:
        item = event.roster.items[event.pool[place]]
        return call(self.believe_at, (self.handle, home_of(event, place), item, True))

    def ceiling_of(self, event: Event, place: int) -> float:
        # An arm that has hardly been tried may yet pay more than any other has.
        return self.agenda[CEILING] if self.marks[home_of(event, place), COUNT] >= _TRIED else math.inf

    def update_on(self, event: Event, place: int, rewards: Floats, propensity: float) -> None:
        outcome = event.x, event.roster.items[event.pool[place]], home_of(event, place), rewards, event.time
        ring_place, row = call(self.enter_at, (self.handle, *outcome, event.number))
        call(self.study_at, (self.handle, int(ring_place), row, steps.NEW))

    def wants_review(self) -> bool:
        return self.agenda[ROWS] >= max(self.agenda[NEXT_REVIEW], 1.0)  # type: ignore[no-any-return]


class _Code:
    """The kernels' addresses, found once in a process, and a pin whose type all others share."""

    found: tuple[Pin[Parts], tuple[int, int, int, int, int]] | None = None


def bind_state(learned: Learned, objective: int = 0, drifts: bool = True) -> AdaptiveState:
    parts = bind_parts(learned, objective, drifts)
    if _Code.found is None:
        first: Pin[Parts] = Pin(compiled=True)
        first.hold(parts)
        vector = np.zeros(1)
        _Code.found = (
            first,
            (
                address_of(steps.prepare, first, vector, 0.0),
                address_of(steps.believe, first, 0, vector, True),
                address_of(steps.expect, first, 0, vector, vector),
                address_of(steps.enter, first, vector, vector, 0, vector, 0.0, 0),
                address_of(steps.study, first, 0, 0.0, 0),
            ),
        )
        del first.parts
    pin = _Code.found[0].twin(parts)
    state = AdaptiveState(pin.handle, parts.agenda, parts.filters.marks, *_Code.found[1])
    state.pin = pin
    return state


def study_again(learned: Learned, places: Ints, first_row: float, occasion: int) -> None:
    state = bind_state(learned)
    _study_rows(state.study_at, state.handle, places, float(first_row), occasion)


@loop
def _study_rows(address: int, handle: Any, places: Ints, first_row: float, occasion: int) -> None:
    for turn in range(len(places)):
        call(address, (handle, places[turn], first_row + turn, occasion))
