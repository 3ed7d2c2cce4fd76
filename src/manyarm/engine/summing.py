"""Fitting a partitioned log with no pass that goes through its rows in order."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from manyarm.engine.feed import Feed
from manyarm.engine.memory import Memory
from manyarm.features.plain import Features
from manyarm.logs.log import Chunk, Log
from manyarm.logs.partitions import over_partitions
from manyarm.models.base import SummedModel
from manyarm.numerics.arrays import Floats

# A new bandit meets so many rows in order. They set the origins of its sums, and how far off a typo is.
_OPENING_ROWS = 1000


class _Met(NamedTuple):
    """What one partition has for the feature makers."""

    telling: Chunk  # the few rows that hold all its keys, categories and items
    contexts: Features
    items: Features
    arms: list[str]


def learn_by_sums(memory: Memory, log: Log) -> None:
    model = memory.policy.model
    assert isinstance(model, SummedModel)
    if memory.untaught:
        Feed(memory, log[:_OPENING_ROWS]).learn()
        log = log[_OPENING_ROWS:]
    _study_apart(memory, log, every_arm=False)
    found = over_partitions(functools.partial(_sums, replace(memory, tally=memory.tally.copy())), log)

    def counted() -> Iterator[Any]:
        for sums, rewards in found:
            memory.tally += rewards
            yield sums

    model.add_sums(memory.learned, counted())


def study_partitions(memory: Memory, log: Log) -> None:
    """Ready a new bandit's feature makers for a whole log, and make room for every arm that it offers."""
    opening = Feed(memory, log[:_OPENING_ROWS])
    for chunk in opening.batches():
        opening.study(chunk, every_arm=True)
    _study_apart(memory, log[_OPENING_ROWS:], every_arm=True)


def _study_apart(memory: Memory, log: Log, every_arm: bool) -> None:
    """Each partition starts from the present feature makers, and what it adds to them is merged."""
    if not len(log):
        return
    feed, start = Feed(memory, log), replace(memory, learned={})
    for met in over_partitions(functools.partial(_met, start, every_arm), log):
        contexts, items, _ = feed.met(met.telling, memory.contexts, memory.items, every_arm, counting=False)
        contexts.include(met.contexts, start.contexts)
        items.include(met.items, start.items)
        memory.make_room(contexts, items, met.arms)


def _met(memory: Memory, every_arm: bool, log: Log, _: int) -> _Met:
    feed, contexts, items = Feed(memory, log), memory.contexts, memory.items
    telling, arms = [], dict[str, None]()
    for chunk in feed.batches():
        contexts, items, own = feed.met(chunk, contexts, items, every_arm, counting=True)
        firsts = np.unique(chunk.arms, return_index=True)[1]
        telling.append(chunk[np.union1d(firsts, np.array(contexts.telling_rows(chunk.contexts), np.int64))])
        arms |= dict.fromkeys(own)
    return _Met(Chunk.joined(telling), contexts, items, list(arms))


def _sums(memory: Memory, log: Log, _: int) -> tuple[Any, Floats]:
    """The model's sums, and what these rows add to the tally."""
    model, own = memory.policy.model, replace(memory, tally=memory.tally.copy())
    assert isinstance(model, SummedModel)
    return model.sums_of(memory.learned, Feed(own, log).outcomes()), own.tally - memory.tally
