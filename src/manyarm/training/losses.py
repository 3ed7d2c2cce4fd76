"""The losses of Jeunen et al. 2020 as terms that add up, with analytic gradients.

The value term touches only each row's shown arm, and the policy term only the rewarded rows. A reward between
0 and 1 counts as that share of a click. We use log-softmax where the paper floors the probability.
"""

import math
import operator
from collections.abc import Callable, Iterable
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np

from manyarm.estimators.sums import Sums
from manyarm.models.trained import Trained
from manyarm.numerics.arrays import Array, Floats, Ints
from manyarm.numerics.jit import loop
from manyarm.training.rows import Part, Rows
from manyarm.training.scores import Block, Weights, blocks_of, by_feature
from manyarm.training.tables import Entries, add_click_losses

# Up to so many probabilities are kept between the two passes that SE needs.
_KEPT_CELLS = 2**24
# A weight with no data behind it moves as if it had this share of the usual curvature.
_DAMPING = 0.01
# Odds under the exponential of this count for nothing, and would soon be slow subnormal numbers.
_LOWEST = np.float32(-45.0)


class Slopes(NamedTuple):
    by_arm: Floats
    affinities: Floats


def _summed(parts: Iterable[tuple[float, Slopes]]) -> tuple[float, Slopes]:
    loss, slopes = next(parts := iter(parts))
    for more, steeper in parts:
        loss, slopes = loss + more, Slopes(*map(np.add, slopes, steeper, strict=True))
    return loss, slopes


def _costs(ips: bool, clip: float, part: Part) -> Floats:
    return np.minimum(1.0 / part.propensities, clip) if ips else np.ones(len(part.arms))


class _Shown:
    """One partition's rows, as the value term takes them."""

    def __init__(self, costs: Callable[[Part], Floats], rows: Rows) -> None:
        self._parts = [(Entries.of(it.x), it, costs(it), it.shown_affinities) for it in rows.parts]

    def total_cost(self) -> float:
        return sum(float(costs.sum()) for _, _, costs, _ in self._parts)

    def sums(self, by_arm: Floats, affinities: Floats) -> tuple[float, Slopes]:
        loss, slopes = 0.0, Slopes(np.zeros_like(by_arm), np.zeros_like(affinities))
        for entries, part, costs, shown in self._parts:
            rest = shown @ affinities if len(affinities) else np.zeros(len(costs))
            loss += add_click_losses(entries, part.arms, part.rewards, costs, by_arm, slopes.by_arm, rest)
            slopes.affinities[:] += rest @ shown
        return loss, slopes


class ValueTerm:
    """MLE, or IPS-MLE."""

    def __init__(self, rows: Rows, ips: bool, clip: float) -> None:
        self._rows, self._ips, self._costs, self._count = rows, ips, partial(_costs, ips, clip), len(rows)
        self._each = rows.laid_out(partial(_Shown, self._costs), costly=False)
        # What one row counts for.
        self.unit: float = sum(self._each(_Shown.total_cost)) / self._count**2

    @cached_property
    def curvature(self) -> Floats:
        squares = self._rows.squares(self._costs) if self._ips else self._rows.evidence
        return squares * (self._rows.mean_reward * (1.0 - self._rows.mean_reward) / self._count)

    def __call__(self, by_arm: Floats, affinities: Floats) -> tuple[float, Slopes]:
        loss, slopes = _summed(self._each(lambda shown: shown.sums(by_arm, affinities)))
        return loss / self._count, Slopes(*(slope / self._count for slope in slopes))


class _Rewarded:
    """One partition's rewarded rows, of which there are `count` in all."""

    def __init__(self, log: bool, clip: float, count: int, rows: Rows) -> None:
        self._rows, self._log, self._clip, self._count = rows.rewarded, log, clip, count
        (self._part,) = self._rows.parts
        self._blocks = list(blocks_of(self._part, rows))
        self._costs = self._part.rewards * np.minimum(1.0 / self._part.propensities, clip) / count
        self._pulls = self._costs if log else self._costs / rows.pools.sizes_of(self._part.pools)
        # The table of the last call to `values`, with its log probabilities and each block's odds.
        self._kept: tuple[Array, Floats, list[tuple[Array, Floats]]] | None = None

    def totals(self) -> Floats:
        return np.array([self._pulls.sum(), self._part.rewards.sum()])

    def squares(self) -> Floats:
        return self._rows.squares(lambda _: self._pulls)

    def values(self, table: Array, affinities: Floats) -> Sums:
        """Of each row's weighted reward."""
        logs, keep = np.empty(len(self._part.arms)), self._count * table.shape[1] <= _KEPT_CELLS
        passed = (_softmax(block, table, affinities, logs) for block in self._blocks)
        self._kept = table, logs, [chances for chances in passed if keep]
        return Sums.of(self._part.rewards * np.minimum(np.exp(logs) / self._part.propensities, self._clip))

    def sums(self, table: Array, affinities: Floats, mean: float, pressure: float) -> tuple[float, Slopes]:
        part, last, self._kept = self._part, self._kept, None
        logs, kept = last[1:] if last and last[0] is table else (np.empty(len(part.arms)), [])
        loss, slopes = 0.0, Slopes(np.zeros(table.shape), np.zeros_like(affinities))
        for number, block in enumerate(self._blocks):
            odds, totals = kept[number] if kept else _softmax(block, table, affinities, logs)
            own = block.rows
            weights = np.exp(logs[own]) / part.propensities[own]
            values = part.rewards[own] * np.minimum(weights, self._clip)
            moving = values * (weights < self._clip)
            loss -= float(self._costs[own] @ logs[own] if self._log else values.sum() / self._count)
            # How fast the loss falls with each row's log probability.
            pulls = self._costs[own] if self._log else moving / self._count
            pulls = pulls - pressure * (values - mean) * moving
            odds *= (pulls / totals).astype(odds.dtype)[:, None]
            odds[np.arange(len(own)), block.places] -= pulls
            slopes.by_arm[0, block.arms] += np.ones(len(odds), odds.dtype) @ odds
            slopes.by_arm[1:, block.arms] += block.transposed @ odds
            if len(affinities):
                slopes.affinities[:] += np.tensordot(odds, block.affinities)
        return loss, slopes


class PolicyTerm:
    """CB or Log-CB, and POEM's SE."""

    def __init__(self, rows: Rows, log: bool, clip: float) -> None:
        self._rows, self._count = rows, max(sum(rows.each(lambda own: len(own.rewarded))), 1)
        self._each = rows.laid_out(partial(_Rewarded, log, clip, self._count), costly=True)
        # What one click counts for, while all arms are equally likely.
        pulls, rewards = reduce(np.add, self._each(_Rewarded.totals))
        self.unit = float(pulls / (rewards or 1.0))

    @cached_property
    def curvature(self) -> Floats:
        """Midway between a row bearing on all its pool, as at the start, and on its own arm."""
        own: Floats = reduce(np.add, self._each(_Rewarded.squares))
        return 0.5 * (own + own.mean(axis=0))

    def __call__(self, by_arm: Floats, affinities: Floats, lam: float) -> tuple[float, Slopes]:
        table, count = by_feature(by_arm, self._rows), self._count
        mean = error = pressure = 0.0
        if lam > 0.0 and count > 1:
            values = reduce(operator.add, self._each(lambda rows: rows.values(table, affinities)))
            mean, error = values.means[0], math.sqrt(values.products[0, 0] / (count * (count - 1)))
            pressure = lam / (count * (count - 1) * error) if error else 0.0
        loss, slopes = _summed(self._each(lambda rows: rows.sums(table, affinities, mean, pressure)))
        return lam * error + loss, Slopes(slopes.by_arm.T, slopes.affinities)


def _softmax(block: Block, table: Array, affinities: Floats, logs: Floats) -> tuple[Array, Floats]:
    """Each arm's odds and each row's total. The shown arms' log probabilities go into `logs`."""
    scores, shown = block.scores(table, affinities), np.empty(len(block.rows))
    _from_the_top(scores, block.places, shown)
    totals = (np.exp(scores, out=scores) @ np.ones(scores.shape[1], scores.dtype)).astype(np.float64)
    logs[block.rows] = shown - np.log(totals)
    return scores, totals


@loop
def _from_the_top(scores: Array, places: Ints, shown: Floats) -> None:
    """Measure each row's scores from its highest, and write the shown arm's."""
    for row in range(len(scores)):
        own = scores[row]
        top = first = second = third = own[0]
        # Four maxima at a time, as each must wait for the one before it.
        for place in range(len(own) % 4, len(own), 4):
            top, first = max(top, own[place]), max(first, own[place + 1])
            second, third = max(second, own[place + 2]), max(third, own[place + 3])
        for place in range(len(own) % 4):
            top = max(top, own[place])
        top = max(top, first, second, third)
        shown[row] = own[places[row]] - top
        for place in range(len(own)):
            own[place] = max(own[place] - top, _LOWEST)


class Terms:
    """The terms over some rows, each laid out when it is first needed."""

    def __init__(self, rows: Rows, model: Trained) -> None:
        self.rows, self._model, self._clip = rows, model, model.clip or math.inf

    @cached_property
    def value(self) -> ValueTerm:
        return ValueTerm(self.rows, self._model.ips, self._clip)

    @cached_property
    def policy(self) -> PolicyTerm:
        return PolicyTerm(self.rows, self._model.log, self._clip)


class Loss:
    """(1 - alpha) · the policy term + alpha · the value term + L2 on every weight but b."""

    def __init__(self, terms: Terms, model: Trained) -> None:
        self.rows, self._terms = terms.rows, terms
        self._alpha, self._lam = float(model.alpha or 0.0), float(model.lam or 0.0)
        self._shares: list[tuple[float, ValueTerm | PolicyTerm]] = []
        if self._alpha > 0.0:
            self._shares.append((self._alpha, terms.value))
        if self._alpha < 1.0:
            self._shares.append((1.0 - self._alpha, terms.policy))
        # In these units a loss is a log likelihood, so that one `l2` suits any alpha and any number of rows.
        self.unit = sum(share * term.unit for share, term in self._shares)
        self._penalties = Weights.of(self.rows)
        self._penalties.flat[:] = self.unit * (model.l2 or 0.0)
        self._penalties.shared[0, 0] = 0.0

    def __call__(self, flat: Floats) -> tuple[float, Floats]:
        weights, items = Weights.of(self.rows, flat), self.rows.items
        by_arm, gradient = weights.by_arm(items), Weights.of(self.rows, self._penalties.flat * flat)
        loss = 0.5 * float(gradient.flat @ flat)
        for share, term in self._shares:
            own, slopes = (
                term(by_arm, weights.affinities, self._lam)
                if isinstance(term, PolicyTerm)
                else term(by_arm, weights.affinities)
            )
            loss += share * own
            gradient.own[:] += share * weights.own_part(slopes.by_arm)
            gradient.shared[:] += share * items.T @ slopes.by_arm
            gradient.affinities[:] += share * slopes.affinities
        return loss, gradient.flat

    def curvature(self) -> Floats:
        """About the Hessian's diagonal."""
        by_arm = np.sum([share * term.curvature for share, term in self._shares], axis=0)
        by_arm += _DAMPING * by_arm.mean(axis=0)
        diagonal = Weights.of(self.rows, self._penalties.flat.copy())
        diagonal.own[:] += diagonal.own_part(by_arm)
        diagonal.shared[:] += np.square(self.rows.items).T @ by_arm
        diagonal.affinities[:] += by_arm[:, 0].sum()
        return np.where(diagonal.flat > 0.0, diagonal.flat, self.unit)
