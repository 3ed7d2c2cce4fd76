"""One step, written once: beliefs, then a distribution, then the one sampler."""

import math
from typing import NamedTuple

from manyarm.engine.greedy_lists import draw_slots, score_pool
from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.beliefs import Beliefs
from manyarm.numerics.events import Event
from manyarm.numerics.jit import pasted, step
from manyarm.numerics.random import FLOOR, uniform
from manyarm.rules.base import FRESH, Desk, Rule, count_reward, with_record
from manyarm.rules.greedy import picks_at_random


class Agent(NamedTuple):
    model: Beliefs
    rule: Rule
    desk: Desk
    floor: float
    seed: int
    record: Floats


@pasted
def weigh(agent: Agent, event: Event) -> None:
    """Leave each place's probability in the desk's `shares`. The model must be prepared for the event."""
    agent.rule.weigh_pool(agent.model, event, agent.desk)
    _add_floor(agent.desk.shares[: len(event.pool)], agent.floor)


@step
def _add_floor(shares: Floats, floor: float) -> None:
    for place in range(len(shares) if floor > 0.0 else 0):
        shares[place] = floor / len(shares) + (1.0 - floor) * shares[place]


@step
def sample(shares: Floats, draw: float) -> int:
    last = 0
    for place in range(len(shares)):
        if shares[place] > 0.0:
            last = place
            draw -= shares[place]
            if draw < 0.0:
                break
    return last


@pasted
def draw_list(agent: Agent, event: Event, key: int, page: Ints, pins: int, propensities: Floats) -> None:
    """Fill each slot from the arms that the slots before it left, while any are.

    `page` takes them as entries of the roster, after those of its `pins`.
    """
    agent.model.prepare_for(event)
    entries, minds_page = page[pins:], agent.model.meet_page(event, page[:pins])
    pool, slots = event.pool, min(len(entries), len(event.pool))
    blind, alpha = math.nan, agent.rule.bound_width()
    if slots > 1 and not minds_page:
        blind = agent.rule.blind_share(event, agent.desk) if math.isnan(alpha) else 0.0
    if not math.isnan(blind):
        wanted, blind = min(slots + 1, len(pool)), agent.floor + (1.0 - agent.floor) * blind
        means, leaders = agent.desk.shares[: len(pool)], agent.desk.spots[:wanted]
        whole = score_pool(agent.model, event, 0.0 if math.isnan(alpha) else alpha, means, leaders)
        draw_slots(means, whole, leaders, blind, key, entries[:slots], propensities)
        for slot in range(slots):
            entries[slot] = pool[entries[slot]]
        slots = 0
    elif slots > 1 and agent.rule.draws_list(
        agent.model, event, agent.desk, key, entries[:slots], propensities
    ):
        slots = 0
    place, record = FRESH, agent.record if slots > 1 and not minds_page else agent.desk.record
    for slot in range(slots):
        shares = agent.desk.shares[: len(pool)]
        desk = with_record(agent.desk, record, FRESH if minds_page else place)
        agent.rule.weigh_pool(agent.model, Event(event.x, pool, event.roster, event.time, event.row, 0), desk)
        _add_floor(shares, agent.floor)
        place = sample(shares, uniform(key, slot))
        entries[slot], propensities[slot] = pool[place], min(shares[place], 1.0)
        if slot + 1 < slots:
            left = agent.desk.unused[: len(pool) - 1]
            for other in range(len(left)):
                left[other] = pool[other + (other >= place)]
            pool = left
            agent.model.meet_page(event, page[: pins + slot + 1])


@pasted
def picks(agent: Agent, event: Event, place: int, key: int) -> bool:
    if agent.floor > 0.0 and uniform(key, FLOOR) < agent.floor:
        return picks_at_random(event, key)
    return agent.rule.picks_place(agent.model, event, agent.desk, place, key)


@pasted
def teach(agent: Agent, event: Event, place: int, rewards: Floats, propensity: float) -> None:
    worth = agent.model.worth_of(rewards)
    agent.rule.learn_from(agent.model, event, agent.desk, place, worth, propensity)
    agent.model.update_on(event, place, rewards, propensity)
    count_reward(agent.desk.tally, worth)
