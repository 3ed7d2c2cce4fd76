"""Randomised regression trees for each arm, which find the sharp rules that a kernel blurs.

They are extremely randomised trees (Geurts et al. 2006), but each cut is drawn between two rows whose rewards
differ, which suits skewed and one-hot features alike. A log needs hundreds of small trees, and scikit-learn
takes longer to set up each one than this takes to grow it.
"""

from typing import NamedTuple

import numpy as np

from manyarm.estimators.ridges import Batch
from manyarm.numerics.arrays import Array, Floats, Ints, writable
from manyarm.numerics.jit import loop, step
from manyarm.numerics.random import derive, uniform
from manyarm.numerics.threads import in_parallel

_TREES, _CUTS, _JUDGED_ROWS, _DEEPEST = 10, 6, 64, 32
_LEAST_SHARE = 0.1
_LEAF = -1


class _Nodes(NamedTuple):
    features: Ints
    values: Floats  # a cut's threshold, or a leaf's prediction
    lows: Ints  # the child for rows up to the threshold; the other follows it


class Forest:
    """For an arm without rows it predicts 0, so rewards should be measured from their mean."""

    def __init__(self, x: Floats, arms: Ints, rewards: Floats, arm_count: int) -> None:
        self._arms = [_grown(x[arms == arm], rewards[arms == arm], arm) for arm in range(arm_count)]

    def means(self, x: Floats) -> Floats:
        """Rows x arms."""
        x, result = writable(x), np.zeros((len(self._arms), len(x)))

        def predict(start: int, stop: int) -> None:
            for arm in range(start, stop):
                _predict(*self._arms[arm], x, result[arm])

        in_parallel(predict, len(self._arms), result.size * 1000)
        return result.T

    def means_of(self, x: Floats, arms: Ints) -> Floats:
        """For one arm in each row."""
        result = np.empty(len(x))
        for arm, grown in enumerate(self._arms):
            rows = np.flatnonzero(arms == arm)
            _predict(*grown, x[rows], own := np.zeros(len(rows)))
            result[rows] = own
        return result


def folded_forests(rows: Batch, smooth: Floats, teachers: Array, arms: int) -> tuple[list[Forest], float]:
    """A forest for each fold, and its best share in a blend with `smooth`, another model's held-out answers.

    It stops, with no forest, as soon as the folds so far show that trees add little.
    """
    forests, agreement, squares = [], 0.0, 0.0
    # The last fold is never short of teachers.
    for fold in reversed(range(len(teachers))):
        taught, held = teachers[fold, rows.folds], rows.folds == fold
        forests.append(Forest(rows.x[taught], rows.arms[taught], rows.rewards[taught], arms))
        gaps = forests[-1].means_of(rows.x[held], rows.arms[held]) - smooth[held]
        agreement += float(gaps @ (rows.rewards[held] - smooth[held]))
        squares += float(gaps @ gaps)
        if agreement <= _LEAST_SHARE * squares:
            return [], 0.0
    return forests[::-1], min(agreement / squares, 1.0)


def _grown(x: Floats, rewards: Floats, key: int) -> tuple[_Nodes, Ints]:
    most, roots = 2 * len(x) * _TREES, np.empty(_TREES if len(x) else 0, np.int64)
    nodes = _Nodes(np.empty(most, np.int64), np.empty(most), np.empty(most, np.int64))
    spans = np.empty((2 * len(x), 3), np.int64)
    used = _grow(writable(x.T), rewards, key, np.arange(len(x)), spans, nodes, roots)
    return _Nodes._make(column[:used].copy() for column in nodes), roots


@loop
def _grow(
    columns: Floats, rewards: Floats, key: int, order: Ints, spans: Ints, nodes: _Nodes, roots: Ints
) -> int:
    """Breadth first. `spans` queues each node's start and stop in `order`, and its depth."""
    used = 0
    for tree in range(len(roots)):
        roots[tree], place, count = used, 0, 1
        spans[0, 0], spans[0, 1], spans[0, 2] = 0, len(order), 0
        while place < count:
            node, start, stop, depth = used + place, spans[place, 0], spans[place, 1], spans[place, 2]
            rows, total, mixed = order[start:stop], 0.0, False
            for row in rows:
                total += rewards[row]
                mixed |= rewards[row] != rewards[rows[0]]
            feature, threshold = _LEAF, 0.0
            if mixed and depth < _DEEPEST:
                feature, threshold = _best_cut(columns, rewards, rows, derive(key, node))
            nodes.features[node], nodes.lows[node] = feature, used + count
            nodes.values[node] = total / len(rows) if feature == _LEAF else threshold
            if feature != _LEAF:
                middle = start + _partition(columns[feature], threshold, rows)
                spans[count, 0], spans[count, 1], spans[count, 2] = start, middle, depth + 1
                spans[count + 1, 0], spans[count + 1, 1], spans[count + 1, 2] = middle, stop, depth + 1
                count += 2
            place += 1
        used += count
    return used


@step
def _best_cut(columns: Floats, rewards: Floats, rows: Ints, key: int) -> tuple[int, float]:
    """Of a few random cuts, the one that explains most. `rows` must hold two different rewards."""
    best, best_feature, best_threshold = -1.0, _LEAF, 0.0
    stride = -(-len(rows) // _JUDGED_ROWS)
    for attempt in range(0, 4 * _CUTS, 4):
        one, place = rows[int(uniform(key, attempt) * len(rows))], int(uniform(key, attempt + 1) * len(rows))
        while rewards[rows[place]] == rewards[one]:
            place = place + 1 if place + 1 < len(rows) else 0
        other, feature, untried = rows[place], int(uniform(key, attempt + 2) * len(columns)), len(columns)
        while untried and columns[feature, one] == columns[feature, other]:
            feature, untried = feature + 1 if feature + 1 < len(columns) else 0, untried - 1
        if not untried:
            continue
        column = columns[feature]
        low, high = min(column[one], column[other]), max(column[one], column[other])
        threshold = low + uniform(key, attempt + 3) * (high - low)
        threshold = threshold if threshold < high else low
        count, total, low_count, low_total = 0, 0.0, 0, 0.0
        for place in range(0, len(rows), stride):
            reward, is_low = rewards[rows[place]], column[rows[place]] <= threshold
            count, total = count + 1, total + reward
            low_count, low_total = low_count + is_low, low_total + is_low * reward
        explained = (low_total - total * low_count / count) ** 2 / max(low_count * (count - low_count), 1)
        if explained > best:
            best, best_feature, best_threshold = explained, feature, threshold
    return best_feature, best_threshold


@step
def _partition(column: Floats, threshold: float, rows: Ints) -> int:
    """Moves the low rows to the front, with no branch to mispredict, and counts them."""
    lows = 0
    for place in range(len(rows)):
        row = rows[place]
        rows[place], rows[lows] = rows[lows], row
        lows += column[row] <= threshold
    return lows


@loop
def _predict(nodes: _Nodes, roots: Ints, x: Floats, out: Floats) -> None:
    features, values, lows = nodes
    for root in roots:
        for row in range(len(x)):
            node = root
            while features[node] != _LEAF:
                node = lows[node] + (x[row, features[node]] > values[node])
            out[row] += values[node] / len(roots)
