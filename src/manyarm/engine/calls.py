"""Kernels for one event. A bench holds all that stays the same from call to call."""

from typing import NamedTuple

from manyarm.engine.steps import Agent, draw_list, teach, weigh
from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.events import Event, Roster
from manyarm.numerics.jit import kernel, step
from manyarm.numerics.random import derive


class Bench(NamedTuple):
    agent: Agent
    roster: Roster
    pool: Ints
    largest: float  # the limit on a feature
    # A list's places and propensities, and one outcome's rewards.
    places: Ints
    propensities: Floats
    rewards: Floats


@step
def _usable(x: Floats, largest: float) -> bool:
    good = 0
    for i in range(len(x)):
        good += abs(x[i]) <= largest
    return good == len(x)


@kernel
def choose_one(bench: Bench, x: Floats, time: float, number: int, slots: int) -> tuple[int, float]:
    """The first slot's place and propensity, or a place of -1 if x is NaN or too large."""
    if not _usable(x, bench.largest):
        return -1, 0.0
    key = derive(bench.agent.seed, number)
    event = Event(x, bench.pool, bench.roster, time, 0)
    draw_list(bench.agent, event, key, bench.places[:slots], bench.propensities)
    return bench.places[0], bench.propensities[0]


@kernel
def learn_one(bench: Bench, x: Floats, time: float, place: int, reward: float, propensity: float) -> bool:
    """`reward` is the first objective's. Returns False, having learned nothing, if x is NaN or too large."""
    if not _usable(x, bench.largest):
        return False
    bench.rewards[0] = reward
    teach(bench.agent, Event(x, bench.pool, bench.roster, time, 0), place, bench.rewards, propensity)
    return True


@kernel
def weigh_one(bench: Bench, x: Floats, time: float) -> None:
    event = Event(x, bench.pool, bench.roster, time, 0)
    bench.agent.model.prepare_for(event)
    weigh(bench.agent, event)


@kernel
def score_one(bench: Bench, x: Floats, time: float, out: Floats) -> None:
    event, model = Event(x, bench.pool, bench.roster, time, 0), bench.agent.model
    model.prepare_for(event)
    for place in range(len(bench.pool)):
        out[place, 0] = model.mean_of(event, place)
        out[place, 1] = model.sd_of(event, place, 0.0)
