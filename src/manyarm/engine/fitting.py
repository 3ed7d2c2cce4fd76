"""Fitting a log, whichever way the model takes one."""

import copy
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from manyarm.engine.feed import Feed
from manyarm.engine.loops import count_rewards
from manyarm.engine.memory import Memory
from manyarm.engine.visibility import Shown, groups_of, shares_at
from manyarm.logs.lists import top_position
from manyarm.logs.log import Chunk, Log, Pools
from manyarm.models import Trained
from manyarm.numerics.arrays import Floats
from manyarm.rules.base import COUNT
from manyarm.rules.guarded import grow_rows

_LEARNED_IN_TURN = (
    "This bandit had already learned, so the log only adjusted it, row by row as `learn` would. "
    "To train on a log, fit a new bandit."
)


def fit(memory: Memory, log: Log) -> list[str]:
    """Returns what the user should know of it."""
    if log.chunks[0].positions is None or not memory.policy.allows_for_slots or not len(log):
        return _fit(memory, log)
    # What a model expects of each row must be known first, so a new one is fitted as if there were no bias.
    blank = copy.deepcopy(memory) if memory.untaught else None
    notes = _fit(memory, log) if blank else []
    seen = _seen_rows(memory, log)
    if blank and seen is log:
        return notes
    if blank:
        vars(memory).update(vars(blank), visibility=memory.visibility)
    notes = _fit(memory, seen)
    count_rewards(memory.tally, np.zeros((len(log) - len(seen), 1)))
    return notes


def _fit(memory: Memory, log: Log) -> list[str]:
    feed, trains = Feed(memory, log), isinstance(memory.policy.model, Trained) and len(log) > 0
    if trains and memory.untaught:
        # SciPy's optimisers take half a second to import, and no other policy needs them.
        from manyarm.engine.training import train

        # NumPy and SciPy each have a pool of threads, which fight over products too small to share.
        with threadpool_limits(1, "blas"):
            memory.training = train(feed)
        notes = memory.training.notes
    else:
        feed.learn()
        notes = [_LEARNED_IN_TURN] if trains else []
    for chunk in feed.batches() if memory.policy.guard and memory.policy.guard.grow else ():
        memory.make_critical_room(len(chunk))
        grow_rows(memory.watch(feed.concepts(chunk)), memory.tally)
    memory.column_names |= log.column_names
    feed.note_arms()
    return notes


def _seen_rows(memory: Memory, log: Log) -> Log:
    """Learn each slot's visibility, and drop unrewarded rows by the chance that they were not seen."""
    visibility = memory.visibility
    assert log.positions is not None
    slots, means = log.positions - top_position(log.positions), _expected(memory, log)
    rewards = Feed(memory, log).rewards(log.rewards.reshape(len(log), -1))
    groups = groups_of(list(map(str, log.arm_ids)))[np.concatenate([chunk.arms for chunk in log.chunks])]
    visibility.observe(rows := Shown(groups, slots, rewards[:, 0], means))
    shares = shares_at(memory.slot_shares, slots)
    if shares.min() == 1.0:
        return log
    draws = np.random.default_rng([memory.seed, int(memory.tally[COUNT])]).random(len(log))
    seen = rewards.any(axis=1) | (draws < visibility.seen(rows, memory.slot_shares))
    whole = Chunk.joined(log.chunks)
    # A row is there if its arm was chosen and its slot was looked at.
    return replace(
        log, chunks=[replace(whole, propensities=whole.propensities * shares)[np.flatnonzero(seen)]]
    )


def _expected(memory: Memory, log: Log) -> Floats:
    """What the model expects of each row's own arm."""
    arms = np.arange(len(log.arm_ids))
    alone = replace(
        log, chunks=[replace(it, pools=it.arms) for it in log.chunks], pools=Pools.of(arms[:, None])
    )
    feed = Feed(memory, alone)
    return np.concatenate([feed.means(chunk)[:, 0] for chunk in feed.batches()])
