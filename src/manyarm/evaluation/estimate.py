"""The value of a fixed policy, from a log that another policy wrote."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from manyarm.bandit import check_log, copied_memory
from manyarm.engine.feed import Feed, as_served
from manyarm.engine.memory import Memory
from manyarm.errors import InputError, shown, unknown_name
from manyarm.estimators.values import METHODS, MODELLED_METHODS, Estimate, Evidence, RewardScale
from manyarm.evaluation.outcome_model import CrossFitted
from manyarm.logs.log import Chunk, Log
from manyarm.numerics.arrays import Floats, floats

# For a chunk and the row at which it begins, a number for each place in each row's pool.
ByPlace = Callable[[Chunk, int], Floats]

_BATCH_CELLS = 2**21
_TOLERANCE = 1e-4


def estimate(target: Any, log: Log, method: str = "dr", *, predictions: Any = None) -> Estimate:
    """The mean reward that `target` would earn, with a 95% interval. Weights are not clipped.

    `target` is a bandit, which does not learn here, or a rows x arms array of probabilities with arms in
    sorted order. For a log with positions it may be rows x arms x positions. A bandit that was fitted to
    this very log will look better than it is: `compare` keeps the two apart.

    `predictions` are expected rewards in the same shapes. Without them, "dm" and "dr" cross-fit a model.
    """
    check_log(log)
    if method not in METHODS:
        raise unknown_name("method", method, METHODS)
    if not len(log) or len(log.objectives) != 1:
        raise InputError(f"log is {log}: an estimate needs at least one row, and exactly one reward.")
    if isinstance(target, np.ndarray | list | tuple) or hasattr(target, "__array__"):
        shares = _given("target", target, log, distribution=True)
    else:
        shares = _served(copied_memory(target), log)
    predict: ByPlace | None = None
    if method in MODELLED_METHODS:
        predict = CrossFitted(log).predict if predictions is None else _given("predictions", predictions, log)
    parts = (
        Evidence.of(*weighed(log, chunk, shares(chunk, start), predict(chunk, start) if predict else None))
        for start, chunk in numbered_batches(log)
    )
    return functools.reduce(operator.add, parts).estimate(method, RewardScale.of(log.rewards))


def numbered_batches(log: Log) -> Iterator[tuple[int, Chunk]]:
    """Batches small enough to hold a number for every arm, each with the row at which it begins."""
    start = 0
    for chunk in log.batches(max(_BATCH_CELLS // int(log.pools.sizes.max()), 1)):
        yield start, chunk
        start += len(chunk)


def weighed(
    log: Log, chunk: Chunk, shares: Floats, predictions: Floats | None
) -> tuple[Floats, Floats, tuple[Floats, Floats] | None]:
    """The importance weights, the rewards, and what the model expects of the target and of the logged arm."""
    logged = np.arange(len(chunk)), log.pools.places(chunk.pools, chunk.arms)
    modelled = (
        None if predictions is None else (np.einsum("rp,rp->r", shares, predictions), predictions[logged])
    )
    return shares[logged] / chunk.propensities, chunk.rewards[:, 0], modelled


def _served(memory: Memory, log: Log) -> ByPlace:
    feed = Feed(memory, own := as_served(memory, log))
    if own is log:
        return lambda chunk, _: feed.shares(chunk)
    spread = np.equal.outer(own.pools[0], log.pools[0])
    return lambda chunk, _: feed.shares(chunk) @ spread


def _given(field: str, values: Any, log: Log, distribution: bool = False) -> ByPlace:
    table, shape = floats(field, values, 2, 3), (len(log), len(log.arm_ids))
    if table.shape[:2] != shape:
        raise InputError(
            f"{field} has shape {table.shape}, but the log has {shape[0]} rows and {shape[1]} arms."
        )
    positions = np.unique([0] if log.positions is None else log.positions)
    if table.ndim == 3 and table.shape[2] != len(positions):
        raise InputError(f"{field} has {table.shape[2]} positions, but the log has {len(positions)}.")
    every_arm = np.array_equal(log.pools.members, np.arange(shape[1])) and len(log.pools) == 1

    def by_place(chunk: Chunk, start: int) -> Floats:
        part = table[start : start + len(chunk)]
        if part.ndim == 3:
            slots = 0 if chunk.positions is None else np.searchsorted(positions, chunk.positions)
            part = part[np.arange(len(chunk)), :, slots]
        if not every_arm:
            arms = log.pools.table(chunk.pools)
            part = np.where(arms >= 0, np.take_along_axis(part, arms, axis=1), 0.0)
        if distribution and (part.min() < 0 or np.abs(part.sum(axis=1) - 1).max() > _TOLERANCE):
            row = int(np.argmax((part.min(axis=1) < 0) | (np.abs(part.sum(axis=1) - 1) > _TOLERANCE)))
            raise InputError(
                f"{field}[{start + row}] is {shown(part[row].tolist())} over that row's pool: "
                "it must hold probabilities that sum to 1."
            )
        return part

    return by_place
