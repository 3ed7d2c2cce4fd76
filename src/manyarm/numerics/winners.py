"""The chance that each of several independent scores is the highest: ∫ f_i(y) Π_j≠i F_j(y) dy.

We march down from the highest plausible score in Gauss-Legendre panels, each as narrow as the narrowest arm
that reaches it. The same nodes integrate each density into its F, so a family needs only its density. The
error is about 1e-6, however unequal the deviations are.

For a list, a record keeps each panel's f_i / F_i and Π F_j. Taking an arm out then only divides that product.
"""

import functools
import math

import numpy as np
from numpy.polynomial import legendre

from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.beliefs import BETA, NORMAL
from manyarm.numerics.far import address_of
from manyarm.numerics.jit import kernel, pasted, step
from manyarm.numerics.lanes import LANES, Block, Lanes, alike, larger, load, root, store, total
from manyarm.numerics.packed import fill, highest
from manyarm.numerics.random import derive, gamma, normal

_NODES = LANES
# Rows of the work table. The caller fills the first three; the rest are packed to the arms that can win.
# Neighbours that are alike, as untried arms are, take one column, and _COPIES has how many they are.
MEANS, SDS, TAILS, _TOP, _SHAPE, _OTHER_SHAPE, _LOG_PEAK, _COPIES = range(8)
_BELOW, _WON, _REACHED, _DENSITIES = range(8, 12)
_NEGLIGIBLE = 1e-8
# A record's first cell. Each panel then has a cell for its edges, one for its weights, and one for each arm.
_CELLS, _COLUMNS, _LEFT = range(3)
_FEWEST_RECORDED = 16
# A product cannot be divided by an F under this, which has lost too many digits.
_DIVISIBLE = 1e-3


def _quadrature() -> Block:
    """Each node's weights in the integrals from 0 to every node; then the nodes, on (0, 1), and weights."""
    nodes, weights = legendre.leggauss(_NODES)
    basis = np.linalg.inv(legendre.legvander(nodes, _NODES - 1))
    partial = legendre.legval(nodes, legendre.legint(basis, lbnd=-1))
    return np.vstack([partial, nodes + 1, weights]) / 2


_RULE = _quadrature()
_DEPTHS, _WEIGHTS = _NODES, _NODES + 1


@functools.cache
def addresses() -> tuple[int, int]:
    """Those of `win_probabilities` and `wins_without`, which are too large to compile into each caller."""
    table, places, out = np.zeros((1, 1)), np.zeros(1, np.int64), np.zeros(1)
    return (
        address_of(win_probabilities, table, places, table, out),
        address_of(wins_without, table, places, table, 0, out),
    )


@kernel
def win_probabilities(work: Floats, places: Ints, record: Block, out: Floats) -> tuple[float, float]:
    """All arms are of one family. `work` is overwritten, and `places` is scratch.

    A record that is too short keeps nothing, but it must have one cell.
    """
    count, arms = _contenders(work, places, len(out))
    family = work[TAILS, 0]
    won = work[_WON, :count]
    fill(won, 0.0 if count > 1 else 1.0)
    fill(work[_BELOW, :count], 1.0)
    room = len(record) if len(out) >= _FEWEST_RECORDED else 0
    # The highest of many scores is more sharply peaked than any one of them.
    reach = 3.0 / math.sqrt(1.0 + math.log(arms))
    top, cell, left = highest(work[_TOP, :count]), 1, 1.0
    while count > 1:
        bottom = _panel_bottom(work, count, top, reach)
        reached = _reached(work[_TOP, :count], bottom, work[_REACHED])
        panel, cell = cell, cell + 2 + len(reached)
        densities = record[panel + 2 :] if cell <= room else _scratch(work)
        _densities(work, reached, top, bottom, densities)
        left, weights = _integrate(work, reached, top - bottom, densities)
        _add_wins(won, reached, weights, densities)
        if cell <= room:
            record[panel, 0], record[panel, 1] = top, bottom
            store(record, panel + 1, weights)
        # A record goes deeper, as the winner's score sinks with each arm that is taken out.
        least = _NEGLIGIBLE**2 if cell <= room else _NEGLIGIBLE
        if left < least or bottom == (0.0 if family == BETA else top):
            break
        top = bottom
    record[0, _CELLS], record[0, _COLUMNS], record[0, _LEFT] = cell * (1 < cell <= room), count, left
    _share_out(work, places, count, out)
    return 0.0, 0.0


@kernel
def wins_without(work: Floats, places: Ints, record: Block, place: int, out: Floats) -> tuple[float, float]:
    """The same for the last arms less one, with `work` as it was. Zeros mean that the record is too short."""
    count, gone, cell, below = int(record[0, _COLUMNS]), -1, 1, 1.0
    if record[0, _CELLS] == 0.0:
        return 0.0, 0.0
    for arm in range(count):
        gone = arm if places[arm] <= place < places[arm] + work[_COPIES, arm] else gone
        places[arm] -= places[arm] > place
    won, own = work[_WON, :count], _scratch(work)
    fill(won, 0.0)
    while cell < record[0, _CELLS]:
        top, bottom, weights = record[cell, 0], record[cell, 1], load(record, cell + 1)
        if gone >= 0 and work[_TOP, gone] > bottom:
            alone = work[_REACHED].view(np.int64)[:1]
            alone[0] = gone
            _densities(work, alone, top, bottom, own)
            cdf, below = _descend(below, top - bottom, own, 0)
            weights = weights / cdf
            store(record, cell + 1, weights)
        reached = _reached(work[_TOP, :count], bottom, work[_REACHED])
        _add_wins(won, reached, weights, record[cell + 2 :])
        cell += 2 + len(reached)
    if below < _DIVISIBLE or record[0, _LEFT] > _NEGLIGIBLE * below:
        return 0.0, 0.0
    record[0, _LEFT] /= below
    if gone >= 0:
        work[_COPIES, gone] -= 1.0
    _share_out(work, places, count, out)
    return 1.0, 1.0


@pasted
def _scratch(work: Floats) -> Block:
    return work[_DENSITIES : _DENSITIES + _NODES].reshape((work.shape[1], _NODES))


@step
def _add_wins(won: Floats, arms: Ints, weights: Lanes, hazards: Block) -> None:
    for rank in range(len(arms)):
        won[np.uint64(arms[rank])] += total(weights * load(hazards, rank))


@step
def _share_out(work: Floats, places: Ints, count: int, out: Floats) -> None:
    fill(out, 0.0)
    won, whole = work[_WON], 0.0
    for arm in range(count):
        whole += won[arm] * work[_COPIES, arm]
    for arm in range(count):
        for copy in range(int(work[_COPIES, arm])):
            out[places[arm] + copy] = won[arm] / whole


@kernel
def _contenders(work: Floats, places: Ints, size: int) -> tuple[int, int]:
    """Drop the arms that cannot win, and set up the densities of the rest. Counts their columns, and them."""
    widest = highest(work[SDS, :size])
    if widest == 0.0:
        fill(work[TAILS, :size], NORMAL)
    family = work[TAILS, 0]
    centre = 0.0 if family == BETA else highest(work[MEANS, :size])
    # A score that is known exactly becomes a very narrow one.
    narrowest = max(1e-9 * widest, 1e-13 * abs(centre), 1e-150)
    cut, kinds = -math.inf, _fold_copies(work, places, size)
    for place in range(kinds):
        mean, sd, tails = work[MEANS, place] - centre, max(work[SDS, place], narrowest), work[TAILS, place]
        up = down = 5.7
        if family == BETA:
            hits, misses = _beta_shapes(mean, sd)
            up, down = up + 14.0 / math.sqrt(hits), down + 14.0 / math.sqrt(misses)
        elif family != NORMAL:
            sd *= math.sqrt(1.0 - 2.0 / tails)
            up = down = math.sqrt(tails * math.expm1(up * up / (tails - 0.5)))
        work[MEANS, place], work[SDS, place] = mean, sd
        work[_TOP, place] = min(mean + up * sd, 1.0) if family == BETA else mean + up * sd
        cut = max(cut, mean - down * sd)
    count = arms = 0
    for place in range(kinds):
        if work[_TOP, place] > cut:
            mean, sd, tails = work[MEANS, place], work[SDS, place], work[TAILS, place]
            work[MEANS, count], work[SDS, count], work[TAILS, count] = mean, sd, tails
            work[_TOP, count], work[_SHAPE, count], places[count] = work[_TOP, place], 1.0 / sd, places[place]
            work[_COPIES, count] = work[_COPIES, place]
            arms += int(work[_COPIES, place])
            if family == BETA:
                hits, misses = _beta_shapes(mean, sd)
                work[_SHAPE, count], work[_OTHER_SHAPE, count] = hits - 1.0, misses - 1.0
                work[_LOG_PEAK, count] = math.lgamma(hits + misses) - math.lgamma(hits) - math.lgamma(misses)
            elif family != NORMAL:
                peak = math.lgamma(0.5 * tails + 0.5) - math.lgamma(0.5 * tails)
                work[_OTHER_SHAPE, count] = math.exp(peak) / (sd * math.sqrt(tails * math.pi))
            count += 1
    return count, arms


@step
def _fold_copies(work: Floats, places: Ints, size: int) -> int:
    last = -1
    for place in range(size):
        mean, sd, tails = work[MEANS, place], work[SDS, place], work[TAILS, place]
        if last < 0 or sd != work[SDS, last] or mean != work[MEANS, last] or tails != work[TAILS, last]:
            last += 1
            work[MEANS, last], work[SDS, last], work[TAILS, last] = mean, sd, tails
            work[_COPIES, last], places[last] = 0.0, place
        work[_COPIES, last] += 1.0
    return last + 1


@step
def _beta_shapes(mean: float, sd: float) -> tuple[float, float]:
    total = mean * (1.0 - mean) / (sd * sd) - 1.0
    return max(mean * total, 1.0), max((1.0 - mean) * total, 1.0)


@step
def _kinked(power: float) -> bool:
    return power < 3.0 and abs(power - math.floor(power + 0.5)) > 1e-5


@step
def _panel_bottom(work: Floats, count: int, top: float, reach: float) -> float:
    family = work[TAILS, 0]
    bottom = 0.0 if family == BETA else -math.inf
    for arm in range(count):
        width = reach * work[SDS, arm]
        if family == BETA:
            width *= 0.75
            # A low fractional power has a kink at its end of the range, so panels shrink towards it.
            if _kinked(work[_SHAPE, arm]):
                width = min(width, 0.75 * top)
            if _kinked(work[_OTHER_SHAPE, arm]):
                width = min(width, max(3.0 * (1.0 - top), 1e-4 * width))
        elif family != NORMAL:
            # A heavy tail flattens with distance.
            far = (top - work[MEANS, arm]) * work[_SHAPE, arm]
            tails = work[TAILS, arm]
            width *= math.sqrt((tails + 0.5 * far * far) / (tails + 6.0))
        bottom = max(bottom, min(work[_TOP, arm], top - width))
    return bottom


@pasted
def _reached(tops: Floats, bottom: float, room: Floats) -> Ints:
    """The arms that may score above `bottom`. In the upper panels they are few."""
    arms, found = room.view(np.int64), 0
    for arm in range(len(tops)):
        arms[found] = arm
        found += tops[arm] > bottom
    return arms[:found]


@kernel
def _densities(work: Floats, arms: Ints, top: float, bottom: float, out: Block) -> None:
    means, shapes, family = work[MEANS], work[_SHAPE], work[TAILS, 0]
    if family != BETA:
        points = top - (top - bottom) * load(_RULE, _DEPTHS)
        for rank in range(len(arms)):
            arm = np.uint64(arms[rank])
            z = (points - means[arm]) * shapes[arm]
            if family == NORMAL:
                store(out, rank, _decayed(0.5 * z * z) * (shapes[arm] * 0.3989422804014327))
            else:
                tails = work[TAILS, arm]
                fall = (0.5 * tails + 0.5) * _log(1.0 + z * z * (1.0 / tails))
                store(out, rank, _decayed(fall) * work[_OTHER_SHAPE, arm])
        return
    for node in range(_NODES):
        y = top - (top - bottom) * _RULE[_DEPTHS, node]
        hit, miss = math.log(y), math.log1p(-y)
        for rank in range(len(arms)):
            arm = np.uint64(arms[rank])
            fall = shapes[arm] * hit + work[_OTHER_SHAPE, arm] * miss
            out[rank, node] = math.exp(work[_LOG_PEAK, arm] + fall)


@step
def _log(value: Lanes) -> Lanes:
    """For values from 1: to 1e-10 up to 20, and to 1e-5 up to 1,000, where a density hardly counts."""
    eighth = root(root(root(value)))
    s = (eighth - 1.0) / (eighth + 1.0)
    square = s * s
    high = 1 / 7 + square * (1 / 9 + square * (1 / 11 + square * (1 / 13)))
    return 16.0 * s * (1.0 + square * (1 / 3 + square * (1 / 5 + square * high)))


@step
def _decayed(fall: Lanes) -> Lanes:
    """exp(-fall) to an absolute 1e-11."""
    u = larger(fall * (-1.0 / 64.0), -40.0 / 64.0)
    square = u * u
    high = (1 / 24 + u * (1 / 120)) + square * (1 / 720 + u * (1 / 5040))
    value = (1.0 + u) + square * ((1 / 2 + u * (1 / 6)) + square * high)
    for _ in range(6):
        value = value * value
    return value


@step
def _descend(below: float, width: float, densities: Block, rank: int) -> tuple[Lanes, float]:
    """An arm's F at each node of a panel, and at its bottom, from that at its top."""
    passed = alike(0.0)
    for node in range(_NODES):
        passed = passed + load(_RULE, node) * densities[rank, node]
    whole = total(load(_RULE, _WEIGHTS) * load(densities, rank))
    return larger(below - width * passed, 1e-30), below - width * whole


@step
def _integrate(work: Floats, arms: Ints, width: float, densities: Block) -> tuple[float, Lanes]:
    """Divide each density by its F. Returns the chance that all lie under the panel, and its weights."""
    below, product, left = work[_BELOW], alike(1.0), 1.0
    for rank in range(len(arms)):
        arm = np.uint64(arms[rank])
        cdf, below[arm] = _descend(below[arm], width, densities, rank)
        copies = int(work[_COPIES, arm])
        product = product * (cdf if copies == 1 else _power(cdf, copies))
        store(densities, rank, load(densities, rank) / cdf)
        # What is left of an arm that has been passed is the quadrature's own error.
        left *= below[arm] ** copies if below[arm] > 1e-6 else 0.0
    return left, width * load(_RULE, _WEIGHTS) * product


@step
def _power(base: Lanes, exponent: int) -> Lanes:
    result = alike(1.0)
    while exponent:
        result = result * base if exponent & 1 else result
        base, exponent = larger(base * base, 1e-100), exponent >> 1
    return result


@kernel
def draw_score(key: int, mean: float, sd: float, tails: float) -> float:
    if tails == BETA:
        hits, misses = _beta_shapes(mean, sd)
        share = gamma(derive(key, 2), hits)
        return share / (share + gamma(derive(key, 3), misses))
    if tails != NORMAL:
        sd *= math.sqrt((0.5 * tails - 1.0) / gamma(derive(key, 2), 0.5 * tails))
    return mean + sd * normal(key)
