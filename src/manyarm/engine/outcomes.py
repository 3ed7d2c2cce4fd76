"""Learning from a decision in general: any pool, any number of slots and any objectives."""

import math
from typing import Any

import numpy as np

from manyarm.arms import id_texts
from manyarm.decision import Decision
from manyarm.engine.balancing import unlike_above
from manyarm.engine.counter import Counter
from manyarm.engine.inputs import clock_of, kept
from manyarm.engine.pools import Pool
from manyarm.engine.rewards import rewarded_columns, slot_rewards
from manyarm.engine.visibility import BY_MEAN, Shown, groups_of
from manyarm.errors import InputError, shown, whole, within
from manyarm.models.balanced.state import GROUP
from manyarm.numerics.random import SEEN, derive, uniform
from manyarm.policies.balancing import DIVERSITY
from manyarm.rules.base import count_reward


def learn_decision(counter: Counter, decision: Decision, reward: Any) -> None:
    memory = counter.memory
    if not isinstance(decision.pool, tuple | list):
        raise InputError(f"decision.pool is {shown(decision.pool)}: give the ids that were on offer.")
    items = decision.items or decision.pool
    if len(decision.propensities) != len(decision.arms) or len(items) != len(decision.pool):
        raise InputError(
            "decision must have one of its propensities for each arm, and items for all its pool."
        )
    texts = id_texts(decision.arms)
    # Pools are recognised by identity, so they must not be lists that can change.
    pool = counter.pool_with(tuple(decision.pool), decision.items and tuple(decision.items))
    offered, pool = pool.places, _still_described(counter, pool)
    rewards = slot_rewards(memory.policy, reward, len(texts))
    outcomes = {}
    for slot, (text, values, propensity) in enumerate(
        zip(texts, rewards, decision.propensities, strict=True)
    ):
        known = decision.offered or text in memory.arms or text in memory.homes
        if text not in offered or not (values is None or (known and text in pool.places)):
            arm = shown(decision.arms[slot])
            raise InputError(f"Arm {arm} was never offered by this bandit, or has been removed.")
        if values is not None:
            outcomes[slot] = pool.places[text], values, within("propensity", propensity, 0.0, 1.0, above=True)
    # A pool from before an arm was removed must not bring it back.
    count = whole("decision.number", decision.number, 0) % 2**63
    current = decision.offered and count >= memory.last_removal
    if not outcomes:
        return
    if memory.policy.balance:
        _add_diversity(counter, pool, decision, outcomes)
    time = clock_of(decision.time)
    situation = decision.why.situation if decision.why and memory.policy.situations else None
    context = counter.situated(kept(decision.context), time, situation)
    if len(texts) == 1 or not memory.policy.allows_for_slots:
        counter.learn(pool, context, time, count, current, list(outcomes.values()))
        return
    columns, places = rewarded_columns(memory.policy), np.array([place for place, _, _ in outcomes.values()])
    earned = [[values.item(column) for column in columns] for _, values, _ in outcomes.values()]
    came = [not math.isnan(own[0]) for own in earned]
    rows = Shown(
        groups_of([texts[slot] for slot in outcomes]),
        np.array(list(outcomes)),
        np.array([own[0] if known else 0.0 for own, known in zip(earned, came, strict=True)]),
        counter.means(pool, context, time, places)[:, columns[0]].copy(),
        np.array([BY_MEAN] * len(places)),
        np.array([1.0] * len(places)),
    )
    chances, key = memory.visibility.seen(rows, memory.slot_shares), derive(derive(memory.seed, count), SEEN)
    seen = [
        outcome
        for (slot, outcome), chance, own in zip(outcomes.items(), chances.tolist(), earned, strict=True)
        if chance >= 1.0 or any(abs(value) > 0.0 for value in own) or uniform(key, slot) < chance
    ]
    if seen:
        counter.learn(pool, context, time, count, current, seen)
    for _ in range(len(outcomes) - len(seen) if not memory.untaught else 0):
        count_reward(memory.tally, 0.0)
    if all(came):
        floor = memory.floor
        memory.observe_slots(rows)
        if memory.floor != floor:
            counter.reset()


def _still_described(counter: Counter, pool: Pool) -> Pool:
    """The pool without arms that have since been removed, and the features that a balance reads with them."""
    balance = counter.memory.policy.balance
    if balance is None or not balance.reads_items or pool.described:
        return pool
    places = [place for place, it in enumerate(pool.features(counter.memory)) if it is not None]
    if len(places) in (0, len(pool)):
        return pool
    return Pool(tuple(pool.ids[at] for at in places), pool.given and [pool.given[at] for at in places])


def _add_diversity(counter: Counter, pool: Pool, decision: Decision, outcomes: dict[int, Any]) -> None:
    """Give each slot its diversity, which only the whole list tells."""
    policy = counter.memory.policy
    assert policy.balance is not None
    if policy.balance.diversity and len(decision.arms) > 1:
        # A removed arm's group is unlike any.
        known = np.append(pool.traits(counter.memory)[:, GROUP], np.nan)
        groups = known[[pool.places.get(text, -1) for text in id_texts(decision.arms)]]
        unlike = unlike_above(groups, np.arange(len(groups)))
        for slot, (_, values, _) in outcomes.items():
            values[list(policy.objectives or ()).index(DIVERSITY)] = unlike[slot]
