"""Position bias: how often each slot of a list is looked at, and learning as if only those rows had come.

A row that earned nothing may not have been seen. It is learned with the chance that it was, which takes the
bias out for any model and leaves every reward as it is. A slot's visibility comes from rows of the same arm
and about the same expected reward in different slots, by Mantel and Haenszel's ratio: a good policy puts its
best arms first, so plain rates by slot would overstate the bias.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from manyarm.numerics.arrays import Array, Floats, Ints, padded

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
_BATCH = 2**16


class Shown(NamedTuple):
    """Rows of lists."""

    groups: Ints  # of their arms
    slots: Ints
    rewards: Floats
    means: Floats  # what the model expected of them
    kinds: Ints | None = None  # for a log: rows are compared within these, and not by their means


@dataclass
class Visibility:
    counts: Array = field(default_factory=lambda: np.zeros((2, _ARM_GROUPS * 2 * _LEVELS, 0)))
    sums: Floats = field(default_factory=lambda: np.array([0.0, 0.0, _FIRST_DUE]))
    shares: Floats = field(default_factory=lambda: np.ones(1))  # of the first slot's, for each slot

    def observe(self, rows: Shown) -> None:
        slots = np.minimum(rows.slots, MOST_SLOTS - 1)
        if (needed := int(slots.max()) + 1) > self.counts.shape[2]:
            self.counts = padded(self.counts, *self.counts.shape[:2], needed)
        self.sums[_TOTAL] += rows.rewards.sum()
        self.sums[_REWARDED] += np.count_nonzero(rows.rewards)
        cells = self._strata(rows)[0], slots
        np.add.at(self.counts[_SHOWN], cells, 1.0)
        np.add.at(self.counts[_EARNED], cells, np.abs(np.sign(rows.rewards)))
        if self.sums[_REWARDED] >= self.sums[_DUE]:
            self.sums[_DUE], self.shares = _GROWTH * self.sums[_REWARDED], _estimate(*self.counts)

    def seen(self, rows: Shown, shares: Sequence[float] | Floats) -> Floats:
        """The chance that each row was looked at, if slots have these shares."""
        strata, chances = self._strata(rows)
        # The model may have learned from biased rows, so the stratum's own rate counts as its rows grow.
        looks, earned = np.zeros((2, len(strata)))
        for start in range(0, len(strata), _BATCH):
            batch = slice(start, start + _BATCH)
            shown, rewarded = self.counts[:, strata[batch]]
            looks[batch], earned[batch] = (
                shown @ shares_at(shares, np.arange(shown.shape[1])),
                rewarded.sum(1),
            )
        chances = np.minimum((earned + _MODEL_ROWS * chances) / (looks + _MODEL_ROWS), _LIKELIEST)
        own = shares_at(shares, rows.slots)
        return np.where(rows.rewards != 0.0, 1.0, own * (1.0 - chances) / (1.0 - own * chances))

    def _strata(self, rows: Shown) -> tuple[Ints, Floats]:
        """Each row's stratum, and its chance of a reward, from the expected size of that."""
        usual = self.sums[_TOTAL] / max(self.sums[_REWARDED], 1.0)
        chances = np.minimum(np.maximum(rows.means / (usual or 1.0), 1e-9), _LIKELIEST)
        levels = np.minimum((-_LEVELS_A_HALVING * np.log2(chances)).astype(np.int64), _LEVELS - 1)
        levels = levels if rows.kinds is None else _LEVELS + np.minimum(rows.kinds, _LEVELS - 1)
        return rows.groups * 2 * _LEVELS + levels, chances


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
