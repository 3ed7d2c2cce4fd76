"""The reward model behind the direct and doubly robust estimates."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from manyarm.engine.feed import Feed
from manyarm.engine.fitting import fit
from manyarm.engine.memory import CONTEXT_FIELD, Memory
from manyarm.estimators.forest import Forest, folded_forests
from manyarm.estimators.ridges import Basis, Batch, folded_weights
from manyarm.evaluation.extent import Extent, has_wide_contexts
from manyarm.evaluation.folds import Folds
from manyarm.evaluation.targets import ByPlace, by_place
from manyarm.features.columns import CONTEXT_LIMITS, Columns
from manyarm.features.encoder import Encoder
from manyarm.logs.log import Chunk, Log, Pools
from manyarm.logs.samples import sampled
from manyarm.logs.support import unusual
from manyarm.models import Counts, Hybrid
from manyarm.models.base import Model
from manyarm.numerics.arrays import Floats, Ints
from manyarm.policies.policy import Policy
from manyarm.rules import EpsilonGreedy

_RIDGES = (10.0, 300.0, 10_000.0)
_TUNING_ROWS = 20_000
# Each slot's factor starts from so many average rewards, so that a few rows cannot make it extreme.
_PRIOR_REWARDS = 5.0
_SLOT_SWEEPS = 20
_FOLDS, _BATCH_ROWS, _SAMPLE_ROWS = 4, 8192, 2000
# The curved model answers for every arm, which is wasteful where a row offers few of them.
_FEW_ARMS, _POOLS_OF_ARMS = 256, 8
_COMMON_REWARDS = 0.125
_MOST_LANDMARKS, _LANDMARK_CELLS, _MOST_PRODUCTS = 96, 2**25, 2**23
# Up to so many features of rows are kept from fitting to predicting, and not worked out again.
_KEPT_CELLS = 2**23
# Trees learn from a sample of a long log, and are not asked about more rows x arms than this.
_TREE_ROWS, _TREE_CELLS, _TREE_ANSWERS = 2**16, 2**23, 2**25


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


class RewardModel:
    """A model of one objective, which can go on fitting."""

    def __init__(self, model: Model, objectives: tuple[str, ...]) -> None:
        self._memory = Memory.new(Policy(model, EpsilonGreedy(), objectives=objectives), 0, declared=True)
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


def cross_fitted(log: Log) -> ByPlace:
    """Expected rewards, each from a model that has seen neither that row nor its page."""
    has_items = log.items or log.chunks[0].affinities
    few_arms = len(log.arm_ids) <= max(_FEW_ARMS, _POOLS_OF_ARMS * log.pools.sizes.mean())
    if few_arms and not has_items and not has_wide_contexts(log):
        encoder = Encoder(CONTEXT_FIELD, Columns(CONTEXT_LIMITS))
        for chunk in log.batches(_BATCH_ROWS):
            encoder = encoder.admitting(chunk.contexts, len(chunk))
        if _FOLDS * len(log.arm_ids) * encoder.width**2 <= _MOST_PRODUCTS:
            return _Curved(log, encoder).predict
    return _Straight(log, best_model(log, Extent.of(log))).predict


class _Curved:
    """Kernel ridges and trees, which bend as far as the log's rewards bear out, but know nothing of items."""

    def __init__(self, log: Log, encoder: Encoder) -> None:
        self._pools, self._encoder = log.pools, encoder
        self._folds, teachers = Folds.fair(log, _FOLDS)
        self._slots = None if log.positions is None else _SlotFactors(log, log.positions)
        # A landmark needs rewards to learn from, and costs time on every row.
        arms, informative = len(log.arm_ids), int(np.count_nonzero(unusual(log.rewards)))
        room = math.isqrt(_MOST_PRODUCTS // (_FOLDS * arms)) - encoder.width
        # Where rewards are rare, even a perfect model removes little noise.
        useful = int(_MOST_LANDMARKS * min(informative / len(log) / _COMMON_REWARDS, 1.0))
        count = min(useful, informative // arms, _LANDMARK_CELLS // len(log), room)
        if self._slots:
            log = replace(log, chunks=list(map(self._slots.removed, log.chunks)))
        sample, _ = sampled(log, _SAMPLE_ROWS)
        encoder.observe(raw := encoder.raw(sample.contexts, len(sample)))
        self._basis, rewards = Basis(encoder.scaled(raw), count), log.rewards
        self._mean, self._range = float(rewards.mean()), (float(rewards.min()), float(rewards.max()))
        self._kept: tuple[Floats, Floats] | None = None
        if len(log) * self._basis.width <= _KEPT_CELLS:
            x, features = zip(*((it.x, it.features) for it in self._batches(log)), strict=True)
            self._kept = np.concatenate(x), np.concatenate(features)
        self._weights = folded_weights(self._basis, arms, teachers, self._batches(log))
        self._forests: list[Forest] = []
        if arms <= informative and len(log) * arms <= _TREE_ANSWERS and self._basis.width > 1:
            sample, taken = sampled(log, min(_TREE_ROWS, _TREE_CELLS // self._basis.width))
            rows = self._batch(sample, taken)
            smooth = np.einsum("rb,rb->r", rows.features, self._weights[rows.folds, rows.arms])
            self._forests, self._share = folded_forests(rows, smooth, teachers, arms)

    def _batches(self, log: Log) -> Iterator[Batch]:
        start = 0
        for chunk in log.batches(_BATCH_ROWS):
            yield self._batch(chunk, slice(start, start := start + len(chunk)))

    def _batch(self, chunk: Chunk, rows: slice | Ints) -> Batch:
        """`rows` are the chunk's, in the log."""
        if self._kept:
            x, features = (table[rows] for table in self._kept)
        else:
            features = self._basis.of(x := self._encoder.matrix(chunk.contexts, len(chunk)))
        return Batch(x, features, chunk.arms, chunk.rewards[:, 0] - self._mean, self._folds[rows])

    def predict(self, chunk: Chunk, start: int) -> Floats:
        """For a chunk that begins at row `start` of the log."""
        means = np.empty((len(chunk), self._weights.shape[1]))
        for low in range(0, len(chunk), _BATCH_ROWS):
            part = chunk[low : low + _BATCH_ROWS]
            batch = self._batch(part, slice(start + low, start + low + len(part)))
            for fold, weights in enumerate(self._weights):
                rows = np.flatnonzero(batch.folds == fold)
                own = batch.features[rows] @ weights.T
                if self._forests:
                    own += self._share * (self._forests[fold].means(batch.x[rows]) - own)
                means[low + rows] = own
        means = by_place(self._pools, chunk, np.clip(means + self._mean, *self._range))
        return means if self._slots is None else self._slots.applied(chunk, means)


class _Straight:
    """An `RewardModel` for each fold."""

    def __init__(self, log: Log, kind: Model) -> None:
        self._log, self._folds = log, Folds.fair(log, 2)
        self._models = [RewardModel(kind, log.objectives) for _ in self._folds.teachers]
        for model, teachers in zip(self._models, self._folds.teachers, strict=True):
            model.fit(self._folds.only(log, teachers))

    def predict(self, chunk: Chunk, start: int) -> Floats:
        predictions = np.empty((len(chunk), self._log.pools.sizes.max()))
        for fold, model in enumerate(self._models):
            rows = np.flatnonzero(self._folds.of_rows[start : start + len(chunk)] == fold)
            predictions[rows] = model.predict(self._log, chunk[rows])
        return predictions


def best_model(log: Log, extent: Extent) -> Model:
    """The hybrid one that best predicts the log's first rows, or if that is slow each arm's mean."""
    if not extent.affords_hybrid_means:
        return Counts()
    sample = log[:_TUNING_ROWS]
    folds = Folds.in_turns(sample, 2)
    held_out, training = (folds.only(sample, teachers) for teachers in folds.teachers)
    singles = Pools(np.arange(len(log.arm_ids) + 1), np.arange(len(log.arm_ids)))

    def squared_error(kind: Model) -> float:
        model = RewardModel(kind, log.objectives)
        model.fit(training)
        total = 0.0
        for chunk in held_out.batches(_TUNING_ROWS):
            # Only the logged arm's reward is known, so no other is predicted.
            alone = replace(log, chunks=[replace(chunk, pools=chunk.arms)], pools=singles)
            total += float(((model.predict(alone, alone.chunks[0])[:, 0] - chunk.rewards[:, 0]) ** 2).sum())
        return total

    return min((Hybrid(ridge, calibrated=True) for ridge in _RIDGES), key=squared_error)
