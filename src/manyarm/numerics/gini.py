"""The Generalized Gini Index G, and the mixtures of arms that maximise it.

G(y) is the least p'y over all prices p that are the weights in some order, or a mixture of such orders.
A table has a row for each objective in use, and a column for each arm.
"""

import math
from typing import NamedTuple

import numpy as np

from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.jit import kernel, slow_step, step
from manyarm.numerics.packed import add_scaled, dot, fill, rescale

_TOLERANCE, _SMALLEST_PIVOT = 1e-11, 1e-9
# It takes about three pivots an objective. Only a cycle among tied corners could reach this many.
_MOST_PIVOTS = 200
# A row of `Outlook.arms`, by home: how often the arm was shown, and a share that a rule may keep for it.
SHOWN, HELD = range(2)


class Slate(NamedTuple):
    """Scratch for so many objectives."""

    order: Ints
    basis: Ints
    inverse: Floats
    costs: Floats
    column: Floats
    values: Floats
    prices: Floats


class Outlook(NamedTuple):
    """What a rule for several objectives may read, once the model has looked over the pool."""

    table: Floats
    weights: Floats
    slate: Slate
    arms: Floats


def slate_for(objectives: int) -> Slate:
    size = objectives + 1
    return Slate(*np.zeros((2, size), np.int64), np.zeros((size, size)), *np.zeros((4, size)))  # type: ignore[call-arg]


@slow_step
def rank(values: Floats, order: Ints) -> None:
    """Fill the start of `order` with the indices of `values`, lowest first."""
    for index in range(len(values)):
        place = index
        while place and values[order[place - 1]] > values[index]:
            order[place], place = order[place - 1], place - 1
        order[place] = index


@slow_step
def index_of_arm(table: Floats, arm: int, weights: Floats, slate: Slate) -> float:
    """It leaves the arm's objectives in the slate's `order`, worst off first."""
    values, total = slate.values[: len(weights)], 0.0
    for objective in range(len(weights)):
        values[objective] = table[objective, arm]
    rank(values, slate.order)
    for place in range(len(weights)):
        total += weights[place] * values[slate.order[place]]
    return total


@kernel
def ascend(table: Floats, weights: Floats, rate: float, least: float, slate: Slate, shares: Floats) -> None:
    """One step of projected gradient ascent on G, which leaves every share at `least` or more."""
    values = slate.values[: len(weights)]
    for objective in range(len(weights)):
        values[objective] = dot(shares, table[objective, : len(shares)])
    rank(values, slate.order)
    for place in range(len(weights)):
        add_scaled(shares, rate * weights[place], table[slate.order[place], : len(shares)])
    project_shares(shares, least)


@slow_step
def project_shares(shares: Floats, least: float) -> None:
    """The nearest distribution, by Michelot's method, which needs no sort."""
    least = min(least, 1.0 / len(shares))
    free, cut, active, top = 1.0 - len(shares) * least, -math.inf, 0, -math.inf
    for share in shares:
        top = max(top, share)
    while True:
        total, count = 0.0, 0
        for share in shares:
            total, count = total + (share - top if share - top > cut else 0.0), count + (share - top > cut)
        if count in (0, active):
            break
        cut, active = max((total - free) / count, cut), count
    for place in range(len(shares)):
        shares[place] = least + max(shares[place] - top - cut, 0.0)


@slow_step
def project_prices(prices: Floats, weights: Floats, slate: Slate) -> None:
    """The nearest mixture of the weights' orders, by pooling adjacent violators."""
    count, blocks, totals, lengths = len(weights), 0, slate.costs, slate.column
    rank(prices, slate.order)
    for place in range(count):
        totals[blocks], lengths[blocks] = prices[slate.order[place]] - weights[count - 1 - place], 1.0
        while blocks and totals[blocks - 1] * lengths[blocks] > totals[blocks] * lengths[blocks - 1]:
            totals[blocks - 1] += totals[blocks]
            lengths[blocks - 1] += lengths[blocks]
            blocks -= 1
        blocks += 1
    place = 0
    for block in range(blocks):
        for _ in range(int(lengths[block])):
            own = slate.order[place]
            prices[own], place = max(prices[own] - totals[block] / lengths[block], 0.0), place + 1


@kernel
def solve_mixture(table: Floats, weights: Floats, slate: Slate, shares: Floats) -> None:
    """The exact best mixture, by a revised simplex method with a row for each objective and one more.

    G(y) is the most of top · W(all) - Σ gap_S · W(|S|), where y_i = top - Σ gap_S over the sets S that hold
    i, and W(n) sums the first n weights. So a column is an arm or a set, and sorting the prices finds the
    best set. They are left in the slate.
    """
    count, size, unit = len(weights), len(shares), 1e-300
    for objective in range(count):
        for value in table[objective, :size]:
            unit = max(unit, abs(value))
    _start_basis(table, weights, size, unit, slate)
    for _ in range(_MOST_PIVOTS * count):
        entering, cost = _best_column(table, weights, unit, slate, shares)
        if math.isnan(cost) or not _pivot(slate, count, entering, cost):
            break
    fill(shares, 0.0)
    total = 0.0
    for row in range(1, count + 1):
        if slate.basis[row] >= 0 and slate.inverse[row, count] > _TOLERANCE:
            total += slate.inverse[row, count]
            _share_among_equals(table, count, slate.basis[row], slate.inverse[row, count], shares)
    rescale(shares, 1.0 / total)


@slow_step
def _start_basis(table: Floats, weights: Floats, size: int, unit: float, slate: Slate) -> None:
    """The best single arm: the top in row 0, then the gaps between its objectives, then its share."""
    count, inverse, order, best, most = len(weights), slate.inverse, slate.order, 0, -math.inf
    for arm in range(size):
        own = index_of_arm(table, arm, weights, slate)
        best, most = (arm, own) if own > most else (best, most)
    index_of_arm(table, best, weights, slate)
    summed = 0.0
    for row in range(count + 1):
        fill(inverse[row], 0.0)
    for row in range(1, count):
        low, high, summed = order[row - 1], order[row], summed + weights[row - 1]
        inverse[row, low], inverse[row, high] = 1.0, -1.0
        inverse[row, count] = (table[high, best] - table[low, best]) / unit
        slate.basis[row], slate.costs[row] = -1, -summed
    inverse[0, order[count - 1]], inverse[0, count] = -1.0, table[order[count - 1], best] / unit
    inverse[count, count], slate.basis[count] = 1.0, best
    slate.costs[0], slate.costs[count] = summed + weights[count - 1], 0.0


@slow_step
def _best_column(
    table: Floats, weights: Floats, unit: float, slate: Slate, gains: Floats
) -> tuple[int, float]:
    """Write it in the slate. Returns its arm, or -1 for a set, and its cost, or NaN if none gains."""
    count, prices, column = len(weights), slate.prices, slate.column
    fill(prices, 0.0)
    for row in range(count + 1):
        add_scaled(prices, -slate.costs[row], slate.inverse[row])
    fill(gains, prices[count])
    for objective in range(count):
        add_scaled(gains, prices[objective] / unit, table[objective, : len(gains)])
    entering, members, cost, most = -1, 0, math.nan, _TOLERANCE * slate.costs[0]
    rank(prices[:count], slate.order)
    priced = summed = 0.0
    for length in range(1, count):
        priced, summed = priced + prices[slate.order[count - length]], summed + weights[length - 1]
        if priced - summed > most:
            members, cost, most = length, -summed, priced - summed
    for arm in range(len(gains)):
        if gains[arm] > most:
            entering, cost, most = arm, 0.0, gains[arm]
    column[count] = entering >= 0
    for place in range(count):
        own = slate.order[count - 1 - place]
        column[own] = table[own, entering] / unit if entering >= 0 else 1.0 * (place < members)
    return entering, cost


@slow_step
def _pivot(slate: Slate, count: int, entering: int, cost: float) -> bool:
    inverse, direction, leaving, least = slate.inverse, slate.values, 0, math.inf
    for row in range(count + 1):
        direction[row] = dot(inverse[row, : count + 1], slate.column[: count + 1])
        if row and direction[row] > _SMALLEST_PIVOT:
            # Of rows that tie, the largest pivot is the steadiest.
            ratio = (max(inverse[row, count], 0.0) + _TOLERANCE**1.25) / direction[row]
            leaving, least = (row, ratio) if ratio < least else (leaving, least)
    if leaving:
        rescale(inverse[leaving], 1.0 / direction[leaving])
        for row in range(count + 1):
            if row != leaving:
                add_scaled(inverse[row], -direction[row], inverse[leaving])
        slate.basis[leaving], slate.costs[leaving] = entering, cost
    return leaving > 0


@slow_step
def _share_among_equals(table: Floats, count: int, arm: int, share: float, shares: Floats) -> None:
    equals = 0
    for other in range(len(shares)):
        equals += _same(table, count, arm, other)
    for other in range(len(shares)):
        if other == arm or (equals > 1 and _same(table, count, arm, other)):
            shares[other] += share / equals


@step
def _same(table: Floats, count: int, one: int, other: int) -> bool:
    objective = 0
    while objective < count and table[objective, one] == table[objective, other]:
        objective += 1
    return objective == count
