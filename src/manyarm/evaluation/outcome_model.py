"""The reward model behind the direct and doubly robust estimates."""

from dataclasses import replace

import numpy as np

from manyarm.engine.feed import Feed
from manyarm.engine.fitting import fit
from manyarm.engine.memory import Memory
from manyarm.features.columns import CONTEXT_LIMITS
from manyarm.logs.log import Chunk, Log, Pools
from manyarm.models import Counts, Hybrid
from manyarm.numerics.arrays import Floats
from manyarm.policies.policy import Policy
from manyarm.rules import EpsilonGreedy

_RIDGES = (10.0, 300.0, 10_000.0)
_TUNING_ROWS = 20_000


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

    def fit(self, log: Log) -> None:
        fit(self._memory, log)

    def predict(self, log: Log, chunk: Chunk) -> Floats:
        """The expected reward of each place in each row's pool."""
        return Feed(self._memory, log).means(chunk)


class CrossFitted:
    """Two models, each fitted to every other row and asked about the rest."""

    def __init__(self, log: Log) -> None:
        first = OutcomeModel(log)
        self._log, self._models = log, (first, OutcomeModel(log, first.ridge))
        for parity, model in enumerate(self._models):
            model.fit(_alternate_rows(log, parity))

    def predict(self, chunk: Chunk, start: int) -> Floats:
        """For a chunk that begins at row `start` of the log."""
        predictions = np.empty((len(chunk), self._log.pools.sizes.max()))
        for parity, model in enumerate(self._models):
            rows = np.arange((start + parity + 1) % 2, len(chunk), 2)
            predictions[rows] = model.predict(self._log, chunk[rows])
        return predictions


def _alternate_rows(log: Log, parity: int) -> Log:
    starts = np.cumsum([0, *map(len, log.chunks)]).tolist()
    chunks = [
        chunk[np.arange((parity - start) % 2, len(chunk), 2)]
        for start, chunk in zip(starts, log.chunks, strict=False)
    ]
    return replace(log, chunks=chunks)


def _best_ridge(log: Log) -> float:
    sample = log[:_TUNING_ROWS]
    training, held_out = _alternate_rows(sample, 0), _alternate_rows(sample, 1)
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
