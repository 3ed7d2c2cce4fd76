"""Kernels for one event. A bench holds all that stays the same from call to call."""

from typing import NamedTuple

from manyarm.engine.steps import Agent, draw_list, teach, weigh
from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.events import Event, Roster
from manyarm.numerics.jit import kernel, step
from manyarm.numerics.pinned import Pin
from manyarm.numerics.random import derive

ANY_WIDTH = -1


class Bench(NamedTuple):
    agent: Agent
    roster: Roster
    pool: Ints
    # What a context and a reward may be.
    width: int  # or ANY_WIDTH
    largest_feature: float
    lowest_reward: float
    highest_reward: float
    # A list's places and propensities, and one outcome's rewards.
    places: Ints
    propensities: Floats
    rewards: Floats


@step
def _usable(x: Floats, width: int, largest: float) -> bool:
    good = 0
    for i in range(len(x)):
        good += abs(x[i]) <= largest
    return good == len(x) and (len(x) == width or width == ANY_WIDTH)


@kernel
def choose_one(pin: Pin[Bench], x: Floats, time: float, number: int, slots: int) -> tuple[int, float]:
    """The first slot's place and propensity, or a place of -1 if x cannot be used."""
    bench = pin.parts
    if not _usable(x, bench.width, bench.largest_feature):
        return -1, 0.0
    key = derive(bench.agent.seed, number)
    event = Event(x, bench.pool, bench.roster, time, 0, 0)
    draw_list(bench.agent, event, key, bench.places[:slots], 0, bench.propensities)
    return int(bench.places[0]), float(bench.propensities[0])


@kernel
def choose_among(
    pin: Pin[Bench], x: Floats, time: float, number: int, page: Ints, pins: int, places: Ints
) -> None:
    """As `choose_one`, from some of the pool's places, into a page that starts with so many pins."""
    bench = pin.parts
    key, event = derive(bench.agent.seed, number), Event(x, places, bench.roster, time, 0, 0)
    draw_list(bench.agent, event, key, page, pins, bench.propensities)


@kernel
def learn_one(
    pin: Pin[Bench], x: Floats, time: float, place: int, reward: float, propensity: float, number: int
) -> bool:
    """`reward` is the first objective's, unless the bench holds several.

    Returns False, having learned nothing, if a value cannot be used.
    """
    bench = pin.parts
    if not (_usable(x, bench.width, bench.largest_feature) and usable_outcome(bench, reward, propensity)):
        return False
    if len(bench.rewards) == 1:
        bench.rewards[0] = reward
    teach(bench.agent, Event(x, bench.pool, bench.roster, time, 0, number), place, bench.rewards, propensity)
    return True


@step
def usable_outcome(bench: Bench, reward: float, propensity: float) -> bool:
    return bench.lowest_reward <= reward <= bench.highest_reward and 0.0 < propensity <= 1.0


@kernel
def weigh_one(pin: Pin[Bench], x: Floats, time: float, places: Ints) -> None:
    bench = pin.parts
    event = Event(x, places, bench.roster, time, 0, 0)
    bench.agent.model.prepare_for(event)
    weigh(bench.agent, event)


@kernel
def score_one(pin: Pin[Bench], x: Floats, time: float, places: Ints, out: Floats) -> None:
    """Each place's mean and deviation."""
    bench = pin.parts
    event, model = Event(x, places, bench.roster, time, 0, 0), bench.agent.model
    model.prepare_for(event)
    for place in range(len(places)):
        out[place, 0], out[place, 1] = model.mean_of(event, place), model.sd_of(event, place, 0.0)


@kernel
def expect_one(pin: Pin[Bench], x: Floats, time: float, places: Ints, out: Floats) -> None:
    """Each place's mean for each objective."""
    bench = pin.parts
    event, model = Event(x, places, bench.roster, time, 0, 0), bench.agent.model
    model.prepare_for(event)
    for place in range(len(places)):
        model.means_of(event, place, out[place])
