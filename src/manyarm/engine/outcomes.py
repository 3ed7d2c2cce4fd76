"""Learning from a decision in general: any pool, any number of slots and any objectives."""

from typing import Any

import numpy as np

from manyarm.arms import id_texts
from manyarm.decision import Decision
from manyarm.engine.counter import Counter
from manyarm.engine.inputs import clock_of, kept
from manyarm.engine.rewards import slot_rewards
from manyarm.engine.visibility import Shown, groups_of
from manyarm.errors import InputError, shown, whole, within
from manyarm.numerics.random import SEEN, derive, uniform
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
    rewards = slot_rewards(memory.policy, reward, len(texts))
    outcomes = {}
    for slot, (text, values, propensity) in enumerate(
        zip(texts, rewards, decision.propensities, strict=True)
    ):
        known = decision.offered or text in memory.arms or text in memory.homes
        if text not in pool.places or not (known or values is None):
            arm = shown(decision.arms[slot])
            raise InputError(f"Arm {arm} was never offered by this bandit, or has been removed.")
        if values is not None:
            outcomes[slot] = pool.places[text], values, within("propensity", propensity, 0.0, 1.0, above=True)
    # A pool from before an arm was removed must not bring it back.
    count = whole("decision.number", decision.number, 0) % 2**63
    current = decision.offered and count >= memory.last_removal
    if not outcomes:
        return
    time = clock_of(decision.time)
    situation = decision.why.situation if decision.why and memory.policy.situations else None
    context = counter.situated(kept(decision.context), time, situation)
    if len(texts) == 1 or not memory.policy.allows_for_slots:
        counter.learn(pool, context, time, count, current, list(outcomes.values()))
        return
    slots, places = np.array(list(outcomes)), np.array([place for place, _, _ in outcomes.values()])
    firsts = np.array([values[0] for _, values, _ in outcomes.values()])
    groups = groups_of([texts[slot] for slot in outcomes])
    rows = Shown(groups, slots, firsts, counter.means(pool, context, time, places))
    chances = memory.visibility.seen(rows, memory.slot_shares)
    key = derive(derive(memory.seed, count), SEEN)
    seen = [
        outcome
        for (slot, outcome), chance in zip(outcomes.items(), chances.tolist(), strict=True)
        if chance >= 1.0 or any(outcome[1].tolist()) or uniform(key, slot) < chance
    ]
    if seen:
        counter.learn(pool, context, time, count, current, seen)
    for _ in range(len(outcomes) - len(seen) if not memory.untaught else 0):
        count_reward(memory.tally, 0.0)
    memory.visibility.observe(rows)
