"""What callers give a bandit, checked and copied."""

import datetime
from typing import Any

import numpy as np
from numpy import ndarray

from manyarm.arms import is_frame
from manyarm.contexts import flattened, plain_copy
from manyarm.engine.counter import FLOAT, NO_TIME
from manyarm.engine.memory import CONTEXT_FIELD
from manyarm.engine.pools import Pool
from manyarm.errors import InputError, number, shown
from manyarm.features.plain import is_vector
from manyarm.logs.log import Chunk, Log, Pools, context_table
from manyarm.numerics.arrays import floats
from manyarm.numerics.sparse_rows import is_sparse, single_row
from manyarm.policies.policy import Policy

_SCALARS = frozenset({float, int, str, bool, type(None)})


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
    if hasattr(context, "_asdict") and any(isinstance(value, str) for value in context):
        raise InputError(f"context is {shown(context)}: give a mapping, such as its _asdict().")
    if is_frame(context):
        raise InputError(f"context is {shown(context)}: give one row as a mapping, or use choose_many.")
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


def situation_table(policy: Policy, situations: Any, rows: int) -> Any:
    if situations is None:
        return None
    if policy.situations is None:
        raise InputError(f"situations is given, but {policy.name} has no ontologies to read it.")
    table = context_table(situations)
    if table is None or not hasattr(table, "get_column") or len(table) != rows:
        raise InputError(f"situations must be a frame or a list of mappings, with {rows:,} rows.")
    return table
