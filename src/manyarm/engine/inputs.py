"""What callers give a bandit, checked and copied."""

import datetime
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from manyarm.arms import ArmId, id_texts, listed_ids
from manyarm.contexts import flattened, plain_copy
from manyarm.engine.counter import FLOAT, NO_TIME
from manyarm.engine.memory import CONTEXT_FIELD
from manyarm.engine.pools import Pool
from manyarm.errors import InputError, number, shown, unknown_name, whole
from manyarm.features.plain import is_vector
from manyarm.logs.log import Chunk, Log, Pools, context_table
from manyarm.numerics.arrays import Ints, floats
from manyarm.numerics.sparse_rows import is_sparse, single_row

_SCALARS = frozenset({float, int, str, bool, type(None)})


class Arrangement(NamedTuple):
    """A pool's places, as a caller's pins and exclusions leave them."""

    free: Ints
    pins: list[tuple[int, int]]  # slots and their places, by slot
    excluded: tuple[ArmId, ...]


def arranged(pool: Pool, slots: int, pin: Mapping[int, ArmId] | None, exclude: Any) -> Arrangement:
    """An excluded id that is not in the pool is ignored, as a user's history outlives the catalogue."""
    ids = () if exclude is None else listed_ids(exclude, "exclude")
    texts = id_texts(list({str(arm): arm for arm in ids}.values())) if ids else []
    barred = sorted(pool.places[text] for text in texts if text in pool.places)
    if not isinstance(pin, Mapping | None):
        raise InputError(f"pin is {shown(pin)}: map slots, counted from 0, to arms, as in {{0: 'sport'}}.")
    if pin and len(set(map(str, pin.values()))) < len(pin):
        raise InputError(f"pin is {shown(pin)}, which has an arm twice: a list has no repeats.")
    pins = []
    for slot, text in zip(pin, id_texts(list(pin.values())), strict=True) if pin else ():
        if whole("A pinned slot", slot, 0) >= slots:
            raise InputError(f"pin has slot {slot}, but k is {slots}, and slots are counted from 0.")
        if text not in pool.places:
            raise unknown_name("arm in the pool to pin called", text, pool.texts)
        if text in texts:
            raise InputError(f"Arm {shown(text)} is both pinned and excluded: choose one.")
        pins.append((int(slot), pool.places[text]))
    if len(barred) == len(pool):
        raise InputError("exclude leaves no arm in the pool.")
    free, taken = np.arange(len(pool)), barred + [place for _, place in pins]
    if taken:
        free = np.delete(free, taken)
    return Arrangement(free, sorted(pins), tuple(pool.ids[place] for place in barred))


def kept(context: Any) -> Any:
    """A copy that the caller's later changes cannot reach."""
    if type(context) is dict and _SCALARS.issuperset(map(type, context.values())):
        return context.copy()
    if context is None:
        return None
    if type(context) is ndarray and context.dtype is FLOAT and context.ndim == 1:
        # Its values are checked when its features are made.
        return context.copy()
    if not is_vector(context):
        flattened(CONTEXT_FIELD, context)
        return plain_copy(context)
    if hasattr(context, "keys") and hasattr(context, "dropna") and context.ndim == 1:
        # A row of a pandas frame.
        return kept(context.dropna().to_dict())
    if is_sparse(context):
        return kept(single_row(CONTEXT_FIELD, context))
    return floats(CONTEXT_FIELD, context, 1).copy()


def seconds(time: Any) -> float:
    if isinstance(time, np.datetime64):
        time = (time - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    if isinstance(time, datetime.datetime):
        # As in a log, a time with no zone is in UTC.
        time = time.replace(tzinfo=time.tzinfo or datetime.UTC).timestamp()
    return number("time", time)


def clock_of(time: Any) -> float:
    return NO_TIME if time is None else seconds(time)


def undecided(contexts: Any, pool: Pool) -> Log:
    """Contexts as a log in which nothing has been shown yet."""
    table = context_table(contexts)
    if table is None:
        raise InputError("contexts is None: give a 2-D array, a frame or a list of mappings.")
    nothing, first = np.broadcast_to(0.0, (len(table), 1)), np.zeros(len(table), np.int64)
    chunk = Chunk(table, arms=first, rewards=nothing, propensities=nothing[:, 0], pools=first)
    return Log([chunk], pool.ids, Pools.of([range(len(pool))]), items=pool.given)
