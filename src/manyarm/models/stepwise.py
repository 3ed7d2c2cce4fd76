"""Models whose learning is no sum over rows, so that fitting a log is updating on each row in turn."""

from collections.abc import Iterable

import numpy as np

from manyarm.models.base import Learned, Model, Outcomes
from manyarm.numerics.arrays import Floats, Ints, writable
from manyarm.numerics.beliefs import Beliefs
from manyarm.numerics.events import Event, Roster
from manyarm.numerics.jit import loop


class StepwiseModel(Model):
    """Its `update_on` must need no seed, and no more of the pool than the arm that was shown."""

    @property
    def learns_in_order(self) -> bool:
        return True

    def fit(self, learned: Learned, batches: Iterable[Outcomes]) -> None:
        for batch in batches:
            x, items, homes, rewards, propensities, _, times = map(writable, batch)
            shown, rows = Roster(homes, homes, items, items[:0]), np.arange(len(homes))
            while len(rows):
                state = self.bind(learned, 0)
                rows = rows[_update_rows(state, x, rows, shown, times, rewards, propensities) :]
                if state.wants_review():
                    self.review(learned)


@loop
def _update_rows(
    state: Beliefs, x: Floats, rows: Ints, shown: Roster, times: Floats, rewards: Floats, propensities: Floats
) -> int:
    """Returns how many of `rows` it learned before the model wanted a review."""
    for turn in range(len(rows)):
        row = rows[turn]
        event = Event(x[row], rows[turn : turn + 1], shown, times[row], row, 0)
        state.update_on(event, 0, rewards[row], propensities[row])
        if state.wants_review():
            return turn + 1
    return len(rows)
