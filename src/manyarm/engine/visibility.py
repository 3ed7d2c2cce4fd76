"""Position bias: how often each slot of a list is looked at, and learning as if only those rows had come.

A row that earned nothing may not have been seen. It is learned with the chance that it was, which takes the
bias out for any model and leaves every reward as it is. A slot's visibility comes from rows of the same arm
and about the same expected reward in different slots, by Mantel and Haenszel's ratio: a good policy puts its
best arms first, so plain rates by slot would overstate the bias.
"""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from manyarm.numerics.arrays import Array, Floats, Ints, padded
from manyarm.numerics.jit import kernel, step

# Slots past these count as the last.
MOST_SLOTS = 32
_ARM_GROUPS, _LEVELS, _LEVELS_A_HALVING = 128, 24, 2
_SHOWN, _EARNED = range(2)
# What `sums` holds. DUE is the number of rewarded rows at which the next estimate is made.
_TOTAL, _REWARDED, _DUE = range(3)
_GROWTH, _FIRST_DUE = 1.1, 20.0
# The prior deviation of the step in log visibility from slot to slot. No bias is assumed until one shows by
# so many standard errors.
_STEP, _CAUTION = 0.5, 3.0
_LEAST, _LIKELIEST, _MODEL_ROWS = 0.02, 0.95, 50.0
BY_MEAN = -1
# As a multiple of a uniform logger's propensity.
_RAREST = 0.01
# The share of slots that are drawn blindly at first. It falls to nothing by so many rewarded rows.
_PROBING, _PROBED = 0.2, 1000.0


class Shown(NamedTuple):
    """Rows of lists."""

    groups: Ints  # of their arms
    slots: Ints
    rewards: Floats
    means: Floats  # what the model expected of them
    kinds: Ints  # rows are compared within these, or else BY_MEAN
    weights: Floats


@dataclass
class Visibility:
    counts: Array = field(default_factory=lambda: np.zeros((2, _ARM_GROUPS * 2 * _LEVELS, 0)))
    sums: Floats = field(default_factory=lambda: np.array([0.0, 0.0, _FIRST_DUE]))
    shares: Floats = field(default_factory=lambda: np.ones(1))  # of the first slot's, for each slot

    @property
    def probing(self) -> float:
        """A blind slot pushes the favourites under it down, which a rule that is sure of them never would."""
        return _PROBING * max(1.0 - float(self.sums[_DUE]) / _PROBED, 0.0) if self.counts.size else 0.0

    def observe(self, rows: Shown) -> None:
        if (needed := min(int(rows.slots.max()) + 1, MOST_SLOTS)) > self.counts.shape[2]:
            self.counts = padded(self.counts, *self.counts.shape[:2], needed)
        _count(self.counts, self.sums, *rows)
        if self.sums[_REWARDED] >= self.sums[_DUE]:
            self.sums[_DUE], self.shares = _GROWTH * self.sums[_REWARDED], _estimate(*self.counts)

    def seen(self, rows: Shown, shares: Sequence[float] | Floats) -> Floats:
        """The chance that each row was looked at, if slots have these shares."""
        out = np.empty(len(rows.slots))
        _write_seen(self.counts, self.sums, np.asarray(shares), *rows[:-1], out)
        return out


@step
def _stratum(sums: Floats, group: int, mean: float, kind: int) -> tuple[int, float]:
    """A row's stratum, and its chance of a reward, from the expected size of that."""
    usual = sums[_TOTAL] / max(sums[_REWARDED], 1.0)
    chance = min(max(mean / usual if usual else mean, 1e-9), _LIKELIEST)
    level = min(kind if kind != BY_MEAN else int(-_LEVELS_A_HALVING * math.log2(chance)), _LEVELS - 1)
    return (2 * group + (kind != BY_MEAN)) * _LEVELS + level, chance


@kernel
def _count(
    counts: Floats,
    sums: Floats,
    groups: Ints,
    slots: Ints,
    rewards: Floats,
    means: Floats,
    kinds: Ints,
    weights: Floats,
) -> None:
    for row in range(len(slots)):
        sums[_TOTAL] += weights[row] * rewards[row]
        sums[_REWARDED] += weights[row] * (rewards[row] != 0.0)
    for row in range(len(slots)):
        stratum, slot = (
            _stratum(sums, groups[row], means[row], kinds[row])[0],
            min(slots[row], MOST_SLOTS - 1),
        )
        counts[_SHOWN, stratum, slot] += weights[row]
        counts[_EARNED, stratum, slot] += weights[row] * (rewards[row] != 0.0)


@kernel
def _write_seen(
    counts: Floats,
    sums: Floats,
    shares: Floats,
    groups: Ints,
    slots: Ints,
    rewards: Floats,
    means: Floats,
    kinds: Ints,
    out: Floats,
) -> None:
    for row in range(len(slots)):
        stratum, chance = _stratum(sums, groups[row], means[row], kinds[row])
        # The model may have learned from biased rows, so the stratum's own rate counts as its rows grow.
        looks, earned = _MODEL_ROWS, _MODEL_ROWS * chance
        for slot in range(counts.shape[2]):
            looks += counts[_SHOWN, stratum, slot] * shares[min(slot, len(shares) - 1)]
            earned += counts[_EARNED, stratum, slot]
        chance, own = min(earned / looks, _LIKELIEST), shares[min(slots[row], len(shares) - 1)]
        out[row] = 1.0 if rewards[row] != 0.0 or own == 1.0 else own * (1.0 - chance) / (1.0 - own * chance)


def as_uniform(slots: Ints, likeliness: Floats) -> Floats:
    """Weights under which an arm meets the same users in every slot, as it would with a uniform logger.

    Those of a slot add up to its effective number of rows, so that errors can be judged as from counts.
    """
    weights = 1.0 / np.maximum(likeliness, _RAREST)
    shrunk = np.bincount(slots, weights) / np.maximum(np.bincount(slots, weights**2), 1e-300)
    return weights * shrunk[slots]


def groups_of(texts: Sequence[str]) -> Ints:
    return np.array([zlib.crc32(text.encode()) % _ARM_GROUPS for text in texts], np.int64)


def shares_at(shares: Sequence[float] | Floats, slots: Ints) -> Floats:
    return np.asarray(shares).take(slots, mode="clip")


def _estimate(shown: Floats, earned: Floats) -> Floats:
    mixed = np.count_nonzero(shown, axis=1) > 1
    shown, earned, slots = shown[mixed], earned[mixed], shown.shape[1]
    # Entry (s, t) over entry (t, s) estimates the visibility of slot s over that of slot t.
    wins = np.array([earned[:, s] @ (shown / np.maximum(shown + shown[:, [s]], 1.0)) for s in range(slots)])
    # The variance of that ratio's logarithm, by Greenland and Robins 1985, is this over both entries.
    spread = np.array([_spread(shown, earned, s) for s in range(slots)])
    known = wins + 0.5 * spread / np.maximum(wins + wins.T, 1e-9)
    weights = known * known.T / np.where(spread > 0.0, spread, np.inf)
    np.fill_diagonal(weights, 0.0)
    ratios = np.log(np.maximum(known, 1e-9) / np.maximum(known.T, 1e-9))
    steps = np.diff(np.eye(slots), axis=0)
    precision = np.diag(weights.sum(axis=1)) - weights + steps.T @ steps / _STEP**2
    covariance = np.linalg.inv(precision[1:, 1:])
    logs = covariance @ (weights * ratios).sum(axis=1)[1:]
    # Pairs of slots share their rows, so the errors are larger than independent pairs' would be.
    if not (logs < -_CAUTION * np.sqrt(covariance.diagonal() * slots / 2.0)).any():
        return np.ones(slots)
    return np.exp(np.r_[0.0, logs]).clip(_LEAST, 1.0)  # type: ignore[no-any-return]


def _spread(shown: Floats, earned: Floats, slot: int) -> Floats:
    both = np.maximum(shown + shown[:, [slot]], 1.0)
    return (shown * shown[:, [slot]] * (earned + earned[:, [slot]]) / both**2).sum(axis=0)  # type: ignore[no-any-return]
