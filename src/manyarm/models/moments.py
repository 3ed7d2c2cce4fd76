"""Ridge regressions as sums over rows. Sums merge across chunks, and follow a change of scale exactly."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from manyarm.models.base import Learned, Outcomes
from manyarm.models.restating import between, solvable
from manyarm.numerics.arrays import Array, Floats, Ints
from manyarm.numerics.gram import TILE, add_gram
from manyarm.numerics.instructions import prefetch
from manyarm.numerics.jit import loop, step
from manyarm.numerics.packed import add_scaled, fill, pack, unpack
from manyarm.numerics.threads import in_parallel

# Rows are gathered into blocks that stay in the cache. A stride that is a power of two would thrash it.
_GATHERED = 256
_BLOCK_ROWS = _GATHERED + 8
_AHEAD = 12
# Arms are restated a few at a time, as their unpacked sums take several times the model's memory.
_RESTATED_CELLS = 2**20
_BY_ARM = "counts", "xx", "tx", "squares"


class _Rows(NamedTuple):
    x: Floats
    items: Floats
    rewards: Floats


class _Sums(NamedTuple):
    xx: Floats
    tx: Floats
    squares: Floats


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
    sums = _Sums(
        np.zeros((homes, width, width)), np.zeros((homes, targets, width)), np.zeros((homes, targets))
    )
    counts, tt = np.zeros(homes), np.zeros((targets, targets))
    columns = -(-(width + targets) // TILE) * TILE

    def add(batch: Outcomes) -> list[Floats]:
        rows = _Rows(batch.x, batch.items, batch.rewards)
        order, bounds = np.empty(len(batch.homes), np.uint32), np.zeros(homes + 2, np.int64)
        _sort_by_home(batch.homes, bounds[1:], order)
        counts[:] += np.diff(bounds[:-1])

        def job(start: int, stop: int) -> Floats:
            # A thread takes the arms whose rows begin in its range.
            first, last = np.searchsorted(bounds[:homes], [start, stop]).tolist()
            block, gram = np.zeros((columns, _BLOCK_ROWS)), np.empty((columns, columns))
            part = np.zeros_like(tt)
            _sum_arms(rows, terms, order, bounds, first, last, block, gram, sums, part)
            return part

        return in_parallel(job, len(order), len(order) * (columns**2 + 100))

    for batch in batches:
        tt += np.sum(add(batch), axis=0)
    shown = np.flatnonzero(counts)
    # A slice spares a copy in the usual case.
    rows = slice(shown[0], shown[-1] + 1) if len(shown) and np.ptp(shown) < len(shown) else shown
    return Moments(shown, counts[rows], sums.xx[rows], sums.tx[rows], sums.squares[rows], tt)


@loop
def _sort_by_home(homes: Ints, ends: Ints, order: Array) -> None:
    for row in range(len(homes)):
        ends[np.uint64(homes[row] + 1)] += 1
    for home in range(1, len(ends)):
        ends[home] += ends[home - 1]
    for row in range(len(homes)):
        home = np.uint64(homes[row])  # type: ignore[assignment]
        order[np.uint64(ends[home])] = row
        ends[home] += 1


@loop
def _sum_arms(
    batch: _Rows,
    terms: Ints,
    order: Array,
    bounds: Ints,
    first: int,
    last: int,
    block: Floats,
    gram: Floats,
    sums: _Sums,
    tt: Floats,
) -> None:
    width = batch.x.shape[1]
    for home in range(first, last):
        if bounds[home] == bounds[home + 1]:
            continue
        for i in range(len(gram)):
            fill(gram[i], 0.0)
        for start in range(bounds[home], bounds[home + 1], _GATHERED):
            count = min(_GATHERED, bounds[home + 1] - start)
            _gather(batch, terms, order[start:], count, block)
            add_gram(block, count, gram)
        for i in range(width):
            for j in range(width):
                sums.xx[home, i, j] += gram[max(i, j), min(i, j)]
        for i in range(len(tt)):
            add_scaled(sums.tx[home, i], 1.0, gram[width + i, :width])
            sums.squares[home, i] += gram[width + i, width + i]
            for j in range(len(tt)):
                tt[i, j] += gram[width + max(i, j), width + min(i, j)]


@step
def _gather(batch: _Rows, terms: Ints, rows: Array, count: int, out: Floats) -> None:
    """Write these rows' features, rewards and terms as the columns of `out`."""
    x, rewards = batch.x, batch.rewards
    for rank in range(count):
        soon, row = np.uint64(rows[min(rank + _AHEAD, len(rows) - 1)]), np.uint64(rows[rank])
        for i in range(0, x.shape[1] + 7, 8):
            prefetch(x[soon], i)
        prefetch(rewards[soon], 0)
        for i in range(x.shape[1]):
            out[i, rank] = x[row, i]
        for i in range(rewards.shape[1]):
            out[np.uint64(x.shape[1] + i), rank] = rewards[row, i]
        for i in range(len(terms)):
            term = x[row, np.uint64(terms[i, 0])] * batch.items[row, np.uint64(terms[i, 1])]
            out[np.uint64(x.shape[1] + rewards.shape[1] + i), rank] = term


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
    """Set these arms' state from their moments, which it uses up. Returns the unexplained part of `tt`."""
    np.einsum("aff->af", moments.xx)[:] += ridge
    inverse = _inverted(moments.xx)
    weights = moments.tx @ inverse
    squares = moments.squares - np.einsum("atf,atf->at", moments.tx, weights)
    learned["weights"][moments.homes] = weights
    learned["inverse"][moments.homes] = pack(inverse)
    learned["counts"][moments.homes] = moments.counts
    learned["squares"][moments.homes] = np.maximum(squares, 0.0)
    return moments.tt - _explained(moments.tx, weights)


def merged(parts: Iterable[Moments]) -> Moments:
    """It uses up the parts."""
    total = next(parts := iter(parts))
    for part in parts:
        if len(homes := np.union1d(total.homes, part.homes)) > len(total.homes):
            blank = (np.zeros((len(homes), *getattr(total, name).shape[1:])) for name in _BY_ARM)
            total = _added(Moments(homes, *blank, np.zeros_like(total.tt)), total)  # type: ignore[call-arg]
        total = _added(total, part)
    return total


def _added(total: Moments, part: Moments) -> Moments:
    places = np.searchsorted(total.homes, part.homes)
    for name in _BY_ARM:
        getattr(total, name)[places] += getattr(part, name)
    total.tt += part.tt
    return total


def fit_ridges(ridge: float, learned: Learned, new: Moments) -> Floats:
    """Learn the rows behind `new`. Returns what they add to the unexplained products of the targets."""
    old = recovered(ridge, learned, new.homes[learned["counts"][new.homes] != 0.0])
    return solve(ridge, learned, _added(new, old))


def rescale_ridges(
    ridge: float, learned: Learned, features: Floats, targets: Floats, unexplained: Floats
) -> Floats:
    """Restate every arm for x -> `features` @ x and t -> `targets` @ t. Returns `unexplained`, restated."""
    homes, restated = np.flatnonzero(learned["counts"]), between(targets, unexplained, targets)
    at_once = max(_RESTATED_CELLS // (len(features) * (len(features) + len(targets)) or 1), 2)
    for start in range(0, len(homes), at_once):
        moments = recovered(ridge, learned, homes[start : start + at_once])
        moments.xx = between(features, moments.xx, features)
        moments.tx = between(targets, moments.tx, features)
        moments.tt = between(targets, moments.tt, targets)
        restated += solve(ridge, learned, moments)
    return restated


def _explained(tx: Floats, weights: Floats) -> Floats:
    # BLAS would wake its threads for the one dot product, and they then spin on the cores that we need.
    if tx.shape[1] == 1:
        return np.einsum("asf,atf->st", tx, weights)  # type: ignore[no-any-return]
    return np.tensordot(tx, weights, axes=((0, 2), (0, 2)))


def _inverted(matrices: Floats) -> Floats:
    def job(start: int, stop: int) -> None:
        inverse = solvable(np.linalg.inv, matrices[start:stop])
        np.add(inverse, inverse.transpose(0, 2, 1), out=result[start:stop])
        result[start:stop] *= 0.5

    result = np.empty_like(matrices)
    in_parallel(job, len(matrices), 4.0 * matrices.size * matrices.shape[1])
    return result
