"""Giving a `Started` model its trained scores: just those that the trained policy alone would find."""

import copy
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from manyarm.engine.feed import Feed
from manyarm.engine.memory import Memory
from manyarm.features import scaling
from manyarm.features.encoder import Encoder
from manyarm.features.plain import Features
from manyarm.logs.log import Log
from manyarm.models import started
from manyarm.models.adaptive.filters import COUNT
from manyarm.numerics.arrays import Floats


def start_from(memory: Memory, log: Log, fit: Callable[[Memory, Log], list[str]]) -> list[str]:
    """`memory` has just learned this log, and nothing else. Returns the notes of `fit`, which trains."""
    model = memory.policy.model
    assert isinstance(model, started.Started)
    alone = Memory.new(replace(memory.policy, model=model.trained, guard=None), memory.seed, memory.declared)
    alone.arms = copy.copy(memory.arms)
    # It takes arrays untouched, or else the same columns, scaled.
    Feed(alone, log)
    alone.make_room(_alike(alone.contexts, memory.contexts), _alike(alone.items, memory.items), ())
    notes = fit(alone, log)

    learned = memory.learned | {
        "shared_context_lens": _lens(alone.contexts, memory.contexts),
        "shared_item_lens": _lens(alone.items, memory.items)[: alone.layout().item_width],
        "logged": memory.learned["marks"][:, COUNT],
    }
    theirs = np.zeros(memory.capacity, np.int64)
    theirs[list(memory.homes.values())] = [alone.homes[text] for text in memory.homes]
    for name, array in started.named_for_start(alone.learned).items():
        learned[name] = array if name.startswith("shared") else array[theirs]
    memory.learned, memory.training = model.grown(learned, memory.layout()), alone.training
    return notes


def _alike(own: Features, live: Features) -> Features:
    assert isinstance(live, Encoder)
    if not isinstance(own, Encoder):
        return own
    columns = live.columns.copy()
    columns.scaled = True
    return Encoder(own.field, columns)


def _lens(own: Features, live: Features) -> Floats:
    """What makes the features of `own` from those of `live`, which leaves its numbers unscaled."""
    assert isinstance(live, Encoder)
    lens = np.full((own.width, started.GAIN + 1), started.AS_IT_IS)
    numbers = list(live.columns.numbers.values())
    if isinstance(own, Encoder):
        lens[:, started.SOURCE] = np.arange(own.width)
        lens[numbers, started.CENTRE] = own.scaling.stats[numbers, scaling.CENTRE]
        lens[numbers, started.GAIN] = own.scaling.stats[numbers, scaling.GAIN]
    else:
        lens[:, started.SOURCE] = numbers
    return lens
