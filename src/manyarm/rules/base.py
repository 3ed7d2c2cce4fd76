"""What every rule provides. A rule is a named tuple of floats, so that kernels can take it."""

import math
from typing import ClassVar, NamedTuple

import numpy as np

from manyarm.numerics import winners
from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.beliefs import MOST_DRAWS, Beliefs, Spread
from manyarm.numerics.events import Event
from manyarm.numerics.far import call
from manyarm.numerics.jit import method, pasted, step
from manyarm.numerics.lanes import LANES
from manyarm.numerics.random import uniform
from manyarm.rules.best import weigh_best

# What `Desk.tally` holds: sums of the first objective's rewards, measured from the first of them.
# Then come the number of critical situations, and EG-greedy's weight for each of its candidates.
COUNT, _ORIGIN, _SUM, _SQUARES, CRITICAL, LOG_WEIGHTS = range(6)
CANDIDATES = 10
_WORK_ROWS, _RECORD_CELLS, _MOST_RECORD_CELLS = 32, 32, 2**21
# For `Desk.taken`: the pool is not the last one less a place.
FRESH = -1
# The last rows of `Desk.work` keep what a rule has read of each place, for a list's later slots.
READ_MEANS, READ_SDS, READ_OTHER = range(_WORK_ROWS - 3, _WORK_ROWS)


class Desk(NamedTuple):
    """One thread's working space, with room for a pool."""

    tally: Floats
    shares: Floats  # the rule's answer: a probability for each place
    work: Floats  # rows of scratch
    spots: Ints  # scratch for the rule
    unused: Ints  # scratch for the sampler
    # In a list, a rule may keep its work in `record`, and go on from there once a place has been `taken`.
    record: Floats
    taken: int
    integrals_at: tuple[int, int]


def new_tally() -> Floats:
    return np.zeros(LOG_WEIGHTS + CANDIDATES)


@step
def count_reward(tally: Floats, reward: float) -> None:
    if tally[COUNT] == 0.0:
        tally[_ORIGIN] = reward
    change = reward - tally[_ORIGIN]
    tally[COUNT] += 1.0
    tally[_SUM] += change
    tally[_SQUARES] += change * change


@step
def reward_variance(tally: Floats) -> float:
    count = max(tally[COUNT], 1.0)
    return max(tally[_SQUARES] / count - (tally[_SUM] / count) ** 2, 0.0)


@step
def drop_reading(work: Floats, place: int, size: int) -> None:
    for row in range(READ_MEANS, _WORK_ROWS):
        later = work[row, place:]
        for other in range(size - place):
            later[other] = later[other + 1]


@step
def weigh_wins(desk: Desk, size: int) -> None:
    """Give each place the chance that its score, as the first rows of `work` describe it, is the highest."""
    call(desk.integrals_at[0], (desk.work, desk.spots, desk.record, desk.shares[:size]))


@step
def weighs_wins_again(desk: Desk, size: int) -> bool:
    """The same for the last scores less the one `taken`, if the record allows."""
    arguments = desk.work, desk.spots, desk.record, desk.taken, desk.shares[:size]
    return call(desk.integrals_at[1], arguments)[0] > 0.0


def desk_for(pool_size: int, tally: Floats, rule: Rule) -> Desk:
    size = max(pool_size, MOST_DRAWS)
    spots, unused = np.zeros(size, np.int64), np.zeros(size, np.int64)
    scratch = np.zeros(size), np.zeros((_WORK_ROWS, size)), spots, unused, np.zeros((1, LANES))
    return Desk(tally, *scratch, FRESH, winners.addresses() if rule.integrates else (0, 0))


def record_for(pool_size: int) -> Floats:
    """Only a list writes to it, so no other call makes its memory resident."""
    return np.empty((min(_RECORD_CELLS * pool_size, _MOST_RECORD_CELLS), LANES))


@pasted
def with_record(desk: Desk, record: Floats, taken: int) -> Desk:
    return Desk(desk.tally, desk.shares, desk.work, desk.spots, desk.unused, record, taken, desk.integrals_at)


class Rule:
    __slots__ = ()
    spread: ClassVar[Spread] = Spread.ALL
    integrates: ClassVar[bool] = False  # whether it calls `weigh_wins`

    def check(self) -> None:
        """Refuse options that make no sense."""

    @method
    def weigh_pool(self, model: Beliefs, event: Event, desk: Desk) -> None:
        """Write each place's probability into `desk.shares`."""
        raise NotImplementedError

    @method
    def weigh_safely(self, model: Beliefs, event: Event, desk: Desk) -> None:
        """The same, where nothing may be explored."""
        weigh_best(model, event, desk.shares, 0.0, 0.0)

    @method
    def blind_share(self, event: Event, desk: Desk) -> float:
        """For a rule that plays the highest mean or else any arm, the chance of the latter. Else NaN."""
        return math.nan

    @method
    def bound_width(self) -> float:
        """For a rule that plays the highest mean + alpha · sd, that alpha. Else NaN."""
        return math.nan

    @method
    def draws_list(
        self, model: Beliefs, event: Event, desk: Desk, key: int, entries: Ints, propensities: Floats
    ) -> bool:
        """Fill all the slots, if the rule has a faster way than to weigh the pool for each."""
        return False

    @method
    def learn_from(
        self, model: Beliefs, event: Event, desk: Desk, place: int, reward: float, propensity: float
    ) -> None:
        """Take note of an outcome, before the model does."""

    @method
    def picks_place(self, model: Beliefs, event: Event, desk: Desk, place: int, key: int) -> bool:
        """Whether a draw lands on `place`. Replay asks no more, and a rule can often tell early."""
        self.weigh_pool(model, event, desk)
        return uniform(key, 0) < desk.shares[place]  # type: ignore[no-any-return]
