"""Ridge regressions as sums over rows. Sums merge across chunks, and follow a change of scale exactly."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from manyarm.errors import InputError
from manyarm.models.base import Learned, Outcomes
from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.jit import loop
from manyarm.numerics.packed import pack, unpack
from manyarm.numerics.threads import in_parallel

# Rows are gathered into blocks that stay in the cache.
_BLOCK_CELLS = 65_536


@dataclass
class Moments:
    """Sums for the arms in `homes`. The targets t are the rewards, then the shared terms."""

    homes: Ints
    counts: Floats
    xx: Floats  # arms x features x features
    tx: Floats  # arms x targets x features
    squares: Floats  # arms x targets
    tt: Floats  # targets x targets, over all of these arms


def summed(learned: Learned, batches: Iterable[Outcomes], terms: Ints) -> Moments:
    """The moments of new rows, for the arms that they show."""
    homes, targets, width = learned["weights"].shape
    counts, squares = np.zeros(homes), np.zeros((homes, targets))
    xx, tx = np.zeros((homes, width, width)), np.zeros((homes, targets, width))
    tt = np.zeros((targets, targets))
    columns = width + targets

    def add(batch: Outcomes) -> Floats:
        order, ends = np.empty(len(batch.homes), np.int64), np.zeros(homes + 1, np.int64)
        _sort_by_home(batch.homes, ends, order)
        starts = np.r_[0, ends[:-2]]
        counts[:] += ends[:-1] - starts

        def job(first: int, last: int) -> Floats:
            # A thread takes the arms whose rows begin in its range.
            block = np.empty((max(_BLOCK_CELLS // columns, 256), columns))
            total = np.zeros((columns, columns))
            for home in np.flatnonzero((starts >= first) & (starts < last) & (ends[:-1] > starts)).tolist():
                for start in range(starts[home], ends[home], len(block)):
                    rows = order[start : min(start + len(block), ends[home])]
                    _gather(batch.x, batch.rewards, batch.items, terms, rows, block)
                    gram = block[: len(rows)].T @ block[: len(rows)]
                    xx[home] += gram[:width, :width]
                    tx[home] += gram[width:, :width]
                    squares[home] += gram.diagonal()[width:]
                    total[width:, width:] += gram[width:, width:]
            return total[width:, width:]

        return np.sum(in_parallel(job, len(order), len(order) * (columns**2 + 100)), axis=0)  # type: ignore[no-any-return]

    for batch in batches:
        tt += add(batch)
    shown = np.flatnonzero(counts)
    return Moments(shown, counts[shown], xx[shown], tx[shown], squares[shown], tt)


@loop
def _sort_by_home(homes: Ints, ends: Ints, order: Ints) -> None:
    for row in range(len(homes)):
        ends[np.uint64(homes[row] + 1)] += 1
    for home in range(1, len(ends)):
        ends[home] += ends[home - 1]
    for row in range(len(homes)):
        home = np.uint64(homes[row])  # type: ignore[assignment]
        order[np.uint64(ends[home])] = row
        ends[home] += 1


@loop
def _gather(x: Floats, rewards: Floats, items: Floats, terms: Ints, rows: Ints, out: Floats) -> None:
    for rank in range(len(rows)):
        row = np.uint64(rows[rank])
        features, targets = out[rank], out[rank, x.shape[1] :]
        for i in range(x.shape[1]):
            features[i] = x[row, i]
        for i in range(rewards.shape[1]):
            targets[i] = rewards[row, i]
        for i in range(len(terms)):
            targets[rewards.shape[1] + i] = x[row, terms[i, 0]] * items[row, terms[i, 1]]


def recovered(ridge: float, learned: Learned, homes: Ints) -> Moments:
    """The moments behind what these arms have learned. Their `tt` is the part that the arms explain."""
    weights = learned["weights"][homes]
    width = weights.shape[2]
    precision = _inverted(unpack(learned["inverse"][homes], width))
    tx = weights @ precision
    squares = learned["squares"][homes] + np.einsum("atf,atf->at", tx, weights)
    xx = precision - ridge * np.eye(width)
    return Moments(homes, learned["counts"][homes], xx, tx, squares, _explained(tx, weights))


def solve(ridge: float, learned: Learned, moments: Moments) -> Floats:
    """Set these arms' state from their moments. Returns the part of `tt` that they leave unexplained."""
    inverse = _inverted(moments.xx + ridge * np.eye(moments.xx.shape[1]))
    weights = moments.tx @ inverse
    squares = moments.squares - np.einsum("atf,atf->at", moments.tx, weights)
    learned["weights"][moments.homes] = weights
    learned["inverse"][moments.homes] = pack(inverse)
    learned["counts"][moments.homes] = moments.counts
    learned["squares"][moments.homes] = np.maximum(squares, 0.0)
    return moments.tt - _explained(moments.tx, weights)


def fit_ridges(ridge: float, learned: Learned, batches: Iterable[Outcomes], terms: Ints) -> Floats:
    """Learn the rows. Returns what they add to the unexplained products of the targets."""
    new = summed(learned, batches, terms)
    known = np.flatnonzero(learned["counts"][new.homes])
    old = recovered(ridge, learned, new.homes[known])
    for name in ("counts", "xx", "tx", "squares"):
        getattr(new, name)[known] += getattr(old, name)
    new.tt += old.tt
    return solve(ridge, learned, new)


def rescale_ridges(
    ridge: float, learned: Learned, features: Floats, targets: Floats, unexplained: Floats
) -> Floats:
    """Restate every arm for x -> `features` @ x and t -> `targets` @ t. Returns `unexplained`, restated."""
    moments = recovered(ridge, learned, np.flatnonzero(learned["counts"]))
    moments.xx = features @ moments.xx @ features.T
    moments.tx = targets @ moments.tx @ features.T
    moments.tt = targets @ (moments.tt + unexplained) @ targets.T
    return solve(ridge, learned, moments)


def _explained(tx: Floats, weights: Floats) -> Floats:
    return np.tensordot(tx, weights, axes=((0, 2), (0, 2)))


def _inverted(matrices: Floats) -> Floats:
    def job(start: int, stop: int) -> None:
        inverse = solvable(np.linalg.inv, matrices[start:stop])
        np.add(inverse, inverse.transpose(0, 2, 1), out=result[start:stop])
        result[start:stop] *= 0.5

    result = np.empty_like(matrices)
    in_parallel(job, len(matrices), 4.0 * matrices.size * matrices.shape[1])
    return result


def solvable(operation: Callable[[Floats], Any], matrices: Floats) -> Floats:
    try:
        return np.asarray(operation(matrices))
    except np.linalg.LinAlgError:
        raise InputError(
            "The features are too large for the ridge to keep them apart. Scale them, raise ridge, "
            "or give contexts as a frame or mappings, which are scaled for you."
        ) from None
