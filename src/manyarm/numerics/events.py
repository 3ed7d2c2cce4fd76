"""Events as kernels see them: numbers only, with no ids and no raw contexts."""

import math
from typing import NamedTuple

from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.jit import step

# The row of a model's state that is never updated. It stands for every arm that has no data yet.
BLANK = 0


class Roster(NamedTuple):
    """The arms that pools are drawn from, one entry each."""

    homes: Ints  # the arm's row in the model's state
    keys: Ints  # a hash of its id, for random numbers that do not depend on the order of arms
    items: Floats  # its item features
    traits: Floats  # those that are objectives, as they were given


class Event(NamedTuple):
    """One occasion to choose. An arm is named by its place in `pool`."""

    x: Floats
    pool: Ints  # entries of the roster
    roster: Roster
    time: float  # NaN where there is no clock
    row: int  # within its batch
    number: int  # of the decision, where a single reward is being learned, and else 0


class Events(NamedTuple):
    """A batch. Row i has the pool `members[starts[p] : starts[p + 1]]`, with p = `pools[i]`."""

    contexts: Floats
    times: Floats  # empty where there is no clock
    pools: Ints
    starts: Ints
    members: Ints
    roster: Roster


@step
def event_at(events: Events, row: int) -> Event:
    pool = events.pools[row]
    members = events.members[events.starts[pool] : events.starts[pool + 1]]
    time = events.times[row] if len(events.times) else math.nan
    return Event(events.contexts[row], members, events.roster, time, row, 0)


@step
def home_of(event: Event, place: int) -> int:
    return event.roster.homes[event.pool[place]]  # type: ignore[no-any-return]
