"""Kernels for batches. `number` is how many events came before the batch, which sets its random numbers.

A loop that learns returns the row to go on from, as it must stop whenever the model wants a review.
"""

from typing import NamedTuple

from manyarm.engine.steps import Agent, draw_list, picks, sample, teach, weigh
from manyarm.numerics.arrays import Array, Floats, Ints
from manyarm.numerics.events import Events, event_at
from manyarm.numerics.jit import loop
from manyarm.numerics.random import ACCEPTANCE, DEPLOYMENT, LEARNING, derive, uniform
from manyarm.rules.base import count_reward
from manyarm.rules.best import picks_best


class Logged(NamedTuple):
    places: Ints
    rewards: Floats


@loop
def choose_rows(
    agent: Agent, events: Events, start: int, stop: int, number: int, entries: Ints, propensities: Floats
) -> None:
    for row in range(start, stop):
        key = derive(agent.seed, number + row)
        draw_list(agent, event_at(events, row), key, entries[row], 0, propensities[row])


@loop
def weigh_rows(agent: Agent, events: Events, start: int, stop: int, pages: Ints, out: Floats) -> None:
    """A row of `pages` has how many arms its list already holds, then which."""
    for row in range(start, stop):
        event = event_at(events, row)
        agent.model.prepare_for(event)
        if pages.shape[1]:
            agent.model.meet_page(event, pages[row, 1 : 1 + pages[row, 0]])
        weigh(agent, event)
        for place in range(len(event.pool)):
            out[row, place] = agent.desk.shares[place]


@loop
def mean_rows(agent: Agent, events: Events, start: int, stop: int, out: Floats) -> None:
    for row in range(start, stop):
        event = event_at(events, row)
        agent.model.prepare_for(event)
        for place in range(len(event.pool)):
            out[row, place] = agent.model.mean_of(event, place)


@loop
def learn_rows(agent: Agent, events: Events, logged: Logged, propensities: Floats) -> None:
    for row in range(len(logged.places)):
        teach(agent, event_at(events, row), logged.places[row], logged.rewards[row], propensities[row])


@loop
def count_rewards(tally: Floats, rewards: Floats) -> None:
    for row in range(len(rewards)):
        count_reward(tally, rewards[row, 0])


@loop
def replay_rows(
    agent: Agent,
    events: Events,
    start: int,
    logged: Logged,
    number: int,
    acceptance: Floats,
    learn_fraction: float,
    kept: Array,
    deployed: Array | None,
) -> int:
    """Mark the rows that the learning bucket keeps and, unless `deployed` is None, the deployment bucket.

    `acceptance` is empty if no row is to be thinned out.
    """
    for row in range(start, len(logged.places)):
        key = derive(agent.seed, number + row)
        if len(acceptance) and acceptance[row] < 1.0 and uniform(key, ACCEPTANCE) >= acceptance[row]:
            continue
        event, place = event_at(events, row), logged.places[row]
        agent.model.prepare_for(event)
        if deployed is not None:
            deployed[row] = picks_best(agent.model, event, place, derive(key, DEPLOYMENT), 0.0)
        if picks(agent, event, place, key):
            kept[row] = True
            if uniform(key, LEARNING) < learn_fraction:
                # A kept row is distributed as if the policy had chosen it, so it needs no reweighting.
                teach(agent, event, place, logged.rewards[row], 1.0 / len(event.pool))
                if agent.model.wants_review():
                    return row + 1
    return len(logged.places)


@loop
def play_rows(agent: Agent, events: Events, start: int, number: int, rewards: Floats, places: Ints) -> int:
    """Choose and learn live. `rewards` is rows x places x objectives."""
    for row in range(start, len(places)):
        event = event_at(events, row)
        agent.model.prepare_for(event)
        weigh(agent, event)
        shares = agent.desk.shares[: len(event.pool)]
        place = sample(shares, uniform(derive(agent.seed, number + row), 0))
        places[row] = place
        teach(agent, event, place, rewards[row, place], shares[place])
        if agent.model.wants_review():
            return row + 1
    return len(places)
