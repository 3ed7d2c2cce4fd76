"""The reward model behind the direct and doubly robust estimates."""

from dataclasses import replace

import numpy as np

from manyarm.engine.feed import Feed
from manyarm.engine.fitting import fit
from manyarm.engine.memory import Memory
from manyarm.features.columns import CONTEXT_LIMITS
from manyarm.logs.log import Chunk, Log, Pools
from manyarm.logs.pages import page_starts
from manyarm.models import Counts, Hybrid
from manyarm.numerics.arrays import Floats, Ints
from manyarm.policies.policy import Policy
from manyarm.rules import EpsilonGreedy

_RIDGES = (10.0, 300.0, 10_000.0)
_TUNING_ROWS = 20_000
# Each slot's factor starts from so many average rewards, so that a few rows cannot make it extreme.
_PRIOR_REWARDS = 5.0
_SLOT_SWEEPS = 20


class _SlotFactors:
    """Reward as an arm's worth times its slot's factor, fitted jointly, as good arms get good slots."""

    def __init__(self, log: Log, positions: Ints) -> None:
        self._positions, slots = np.unique(positions, return_inverse=True)
        rows = Chunk.joined([replace(chunk, contexts=None, affinities={}) for chunk in log.chunks])
        self._base = min(float(rows.rewards[:, 0].min()), 0.0)
        gains, self._factors = rows.rewards[:, 0] - self._base, np.ones(len(self._positions))
        if not gains.any():
            return
        prior = _PRIOR_REWARDS * float(gains @ gains / gains.sum())
        by_arm, by_slot = np.bincount(rows.arms, gains)[rows.arms], np.bincount(slots, gains)
        for _ in range(_SLOT_SWEEPS):
            worth = by_arm / np.bincount(rows.arms, self._factors[slots])[rows.arms]
            self._factors = (by_slot + prior) / (np.bincount(slots, worth) + prior)

    def removed(self, chunk: Chunk) -> Chunk:
        rewards = self._base + (chunk.rewards - self._base) / self._of(chunk)
        return replace(chunk, rewards=rewards, positions=None)

    def applied(self, chunk: Chunk, means: Floats) -> Floats:
        return self._base + (means - self._base) * self._of(chunk)

    def _of(self, chunk: Chunk) -> Floats:
        assert chunk.positions is not None
        return np.interp(chunk.positions, self._positions, self._factors)[:, None]


class OutcomeModel:
    """A hybrid linear model of the first objective, which can go on fitting."""

    def __init__(self, sample: Log, ridge: float | None = None) -> None:
        """Unless it is given, the ridge is the one that best predicts `sample`. Nothing is fitted yet."""
        contexts = sample.chunks[0].contexts
        too_wide = contexts is not None and contexts.shape[1] > CONTEXT_LIMITS.keys
        self.ridge = _best_ridge(sample) if ridge is None else ridge
        model = Counts() if too_wide else Hybrid(self.ridge, calibrated=True)
        self._memory = Memory.new(
            Policy(model, EpsilonGreedy(), objectives=sample.objectives), 0, declared=True
        )
        self._slots: _SlotFactors | None = None

    def fit(self, log: Log) -> None:
        """The first rows that it is given settle what each position is worth."""
        if len(log) and log.positions is not None:
            self._slots = self._slots or _SlotFactors(log, log.positions)
            log = replace(log, chunks=list(map(self._slots.removed, log.chunks)))
        fit(self._memory, log)

    def predict(self, log: Log, chunk: Chunk) -> Floats:
        """The expected reward of each place in each row's pool."""
        means = Feed(self._memory, log).means(replace(chunk, positions=None))
        return means if self._slots is None else self._slots.applied(chunk, means)


class CrossFitted:
    """Two models, each fitted to every other row, or page, and asked about the rest."""

    def __init__(self, log: Log) -> None:
        first = OutcomeModel(log)
        self._log, self._models = log, (first, OutcomeModel(log, first.ridge))
        self._folds = _folds(log)
        for model, half in zip(self._models, _halves(log, self._folds), strict=True):
            model.fit(half)

    def predict(self, chunk: Chunk, start: int) -> Floats:
        """For a chunk that begins at row `start` of the log."""
        predictions = np.empty((len(chunk), self._log.pools.sizes.max()))
        for parity, model in enumerate(self._models):
            rows = np.flatnonzero(self._folds[start : start + len(chunk)] != parity)
            predictions[rows] = model.predict(self._log, chunk[rows])
        return predictions


def _folds(log: Log) -> Ints:
    pages, positions = log.pages, log.positions
    if pages is not None:
        return np.searchsorted(page_starts(pages), np.arange(len(pages)), side="right") % 2
    folds = np.arange(len(log)) % 2
    if positions is not None:
        # Taking turns within each position, or lists of two would leave each model one slot.
        folds[np.argsort(positions, kind="stable")] = folds.copy()
    return folds


def _halves(log: Log, folds: Ints) -> list[Log]:
    parts = list(zip(log.chunks, np.split(folds, np.cumsum(list(map(len, log.chunks)))[:-1]), strict=True))
    return [
        replace(log, chunks=[chunk[np.flatnonzero(own == fold)] for chunk, own in parts]) for fold in (0, 1)
    ]


def _best_ridge(log: Log) -> float:
    sample = log[:_TUNING_ROWS]
    training, held_out = _halves(sample, _folds(sample))
    singles = Pools(np.arange(len(log.arm_ids) + 1), np.arange(len(log.arm_ids)))

    def squared_error(ridge: float) -> float:
        model = OutcomeModel(sample, ridge)
        model.fit(training)
        total = 0.0
        for chunk in held_out.batches(_TUNING_ROWS):
            # Only the logged arm's reward is known, so no other is predicted.
            alone = replace(log, chunks=[replace(chunk, pools=chunk.arms)], pools=singles)
            total += float(((model.predict(alone, alone.chunks[0])[:, 0] - chunk.rewards[:, 0]) ** 2).sum())
        return total

    return min(_RIDGES, key=squared_error)
