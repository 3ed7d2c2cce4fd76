"""Fitting a log, whichever way the model takes one."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from manyarm.cluster.tasks import mapped
from manyarm.engine.feed import Feed
from manyarm.engine.loops import count_rewards
from manyarm.engine.memory import Memory
from manyarm.engine.rewards import rewarded_columns
from manyarm.engine.settling import note_rewards, note_shown, settle_prices, with_known
from manyarm.engine.starting import start_from
from manyarm.engine.summing import learn_by_sums
from manyarm.engine.visibility import MOST_SLOTS, Shown, as_uniform, groups_of, shares_at
from manyarm.logs.lists import open_arms, top_position
from manyarm.logs.log import Chunk, Log
from manyarm.logs.pages import sums_above
from manyarm.logs.partitions import is_partitioned
from manyarm.models import Trained
from manyarm.models.base import SummedModel
from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.random import SEEN, derive
from manyarm.policies.policy import Policy
from manyarm.rules.base import COUNT
from manyarm.rules.guarded import grow_rows

# As a multiple of a uniform logger's propensity.
_FAVOURED = 1.01
# A pool is long if it could fill so many lists.
_LONG_POOL = 3
_LEARNED_IN_TURN = (
    "This bandit had already learned, so the log only adjusted it, row by row as `learn` would. "
    "To train on a log, fit a new bandit."
)


def fit(memory: Memory, log: Log) -> list[str]:
    """Returns what the user should know of it."""
    return fit_each([memory], log)[0]


def fit_each(memories: Sequence[Memory], log: Log) -> list[list[str]]:
    """Side by side. A fit that cannot be shared out by partition goes whole to one worker."""
    shared = [is_partitioned(log) and shares_out(it.policy, it.untaught) for it in memories]
    wholes = [place for place, flag in enumerate(shared) if not flag]
    started = mapped(functools.partial(_fitted, log), [memories[place] for place in wholes])
    notes = [_fitted(log, it)[1] if flag else [] for it, flag in zip(memories, shared, strict=True)]
    for place in wholes:
        memory, notes[place] = next(started)
        vars(memories[place]).update(vars(memory))
    return notes


def shares_out(policy: Policy, untaught: bool = True) -> bool:
    """Whether all that it needs of a log's rows is in sums over them."""
    sums = isinstance(policy.model, SummedModel) or (isinstance(policy.model, Trained) and untaught)
    return sums and not (policy.balance or policy.situations)


def _fitted(log: Log, memory: Memory) -> tuple[Memory, list[str]]:
    seen = log = with_known(memory, log)
    if log.chunks[0].positions is not None and memory.policy.allows_for_slots and len(log):
        seen = _seen_rows(memory, log)
    notes = _fit(memory, seen)
    if 0 < len(seen) < len(log):
        count_rewards(memory.tally, np.zeros((len(log) - len(seen), 1)))
    if memory.policy.balance:
        settle_prices(memory, log)
    return memory, notes


def _fit(memory: Memory, log: Log) -> list[str]:
    feed, trains = Feed(memory, log), isinstance(memory.policy.model, Trained) and len(log) > 0
    if memory.policy.balance:
        note_rewards(feed)
    if trains and memory.untaught:
        from manyarm.engine.training import train

        # NumPy and SciPy each have a pool of threads, which fight over products too small to share.
        with threadpool_limits(1, "blas"):
            memory.training = train(feed)
        notes = memory.training.notes
    elif is_partitioned(log) and shares_out(memory.policy, memory.untaught):
        learn_by_sums(memory, log)
        notes = []
    else:
        first = memory.untaught
        feed.learn()
        notes = [_LEARNED_IN_TURN] if memory.policy.trains and len(log) else []
        notes = start_from(memory, log, _fit) if notes and first else notes
    for chunk in feed.batches() if memory.policy.guard and memory.policy.guard.grow else ():
        memory.make_critical_room(len(chunk))
        grow_rows(memory.watch(feed.concepts(chunk)), memory.tally)
    if memory.policy.balance:
        note_shown(feed)
    feed.count_unknown()
    memory.column_names |= log.column_names
    feed.note_arms()
    return notes


def _seen_rows(memory: Memory, log: Log) -> Log:
    """Learn each slot's visibility, and drop unrewarded rows by the chance that they were not seen."""
    assert log.positions is not None
    visibility, slots = memory.visibility, log.positions - top_position(log.positions)
    rewards = Feed(memory, log).rewards(log.rewards.reshape(len(log), -1))[:, rewarded_columns(memory.policy)]
    groups = groups_of(list(map(str, log.arm_ids)))[np.concatenate([chunk.arms for chunk in log.chunks])]
    draws = np.random.default_rng(derive(derive(memory.seed, int(memory.tally[COUNT])), SEEN)).random(
        len(log)
    )
    kinds, weights = _comparable(log, np.minimum(slots, MOST_SLOTS))
    rows = Shown(groups, slots, rewards[:, 0].copy(), np.full(len(log), rewards[:, 0].mean()), kinds, weights)
    if weights.any():
        memory.observe_slots(rows)
    shares = shares_at(memory.slot_shares, slots)
    if shares.min() == 1.0:
        return log
    seen = rewards.any(axis=1) | (draws < visibility.seen(rows, memory.slot_shares))
    whole = Chunk.joined(log.chunks)
    # A row is there if its arm was chosen and its slot was looked at.
    whole = replace(whole, propensities=whole.propensities * shares)
    return replace(log, chunks=[whole[np.flatnonzero(seen)]])


def _comparable(log: Log, slots: Ints) -> tuple[Ints, Floats]:
    """Each row's kind, within which chance alone set its slot, and how much it counts in a comparison.

    The logger may have known more than the log holds, so only its propensities can tell.
    """
    likeliness, free = log.propensities * open_arms(log), np.ones(len(log), bool)
    if log.pages is not None and log.conditional:
        free = free if log.pinned is None else ~log.pinned
        if log.pool_sizes.mean() > _LONG_POOL * (slots.max() + 1):
            # A favourite's rank among favourites is the logger's doing. Blind choices above push it down.
            favoured = likeliness > _FAVOURED
            return 2 * sums_above(log.pages, favoured) + favoured, 1.0 * free
        likeliness = likeliness * np.exp(sums_above(log.pages, np.log(likeliness)))
    return np.zeros(len(log), np.int64), as_uniform(slots, np.where(free, likeliness, np.inf))
