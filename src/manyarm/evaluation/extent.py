"""How large a log is to a model, and so which models are worth their time on it unasked."""

from dataclasses import dataclass, replace
from typing import Self

from manyarm.engine.feed import Feed
from manyarm.engine.memory import Memory
from manyarm.features.columns import CONTEXT_LIMITS
from manyarm.logs.log import Log
from manyarm.models import Hybrid
from manyarm.policies.policy import Policy
from manyarm.rules import EpsilonGreedy

_SAMPLE_ROWS = 2000
# Each is what any log may spend, which comes to some seconds, and what each row of a longer one may.
_INVERTING, _SHARED_SCORING, _TRAINED_WEIGHTS = (2**29, 2**13), (2**36, 2**20), (2**17, 1)
_MOST_NUMBERS = 2**25


def has_wide_contexts(log: Log) -> bool:
    """Whether they have more columns than the encoder gives features to."""
    contexts = log.chunks[0].contexts
    return contexts is not None and contexts.shape[1] > CONTEXT_LIMITS.keys


@dataclass(frozen=True)
class Extent:
    rows: int
    arms: int
    pool: float  # the mean size
    width: int  # the context's features, once encoded
    terms: int  # the weights that a hybrid model's arms share
    wide: bool  # if the contexts are, those two are not known

    @classmethod
    def of(cls, log: Log) -> Self:
        sample = log.chunks[0][:_SAMPLE_ROWS]
        sizes = len(log), len(log.arm_ids), float(log.pools.sizes.mean())
        if has_wide_contexts(log):
            return cls(*sizes, 0, 0, True)
        memory = Memory.new(Policy(Hybrid(calibrated=True), EpsilonGreedy()), 0, declared=True)
        feed = Feed(memory, replace(log, chunks=[sample]))
        layout = memory.layout(*feed.met(sample, memory.contexts, memory.items, False, False)[:2])
        terms = len(layout.crossed) * len(layout.crossed_items) + layout.item_width
        return cls(*sizes, layout.width, terms, False)

    @property
    def affords_linear(self) -> bool:
        return self._affords_matrices(0)

    @property
    def affords_hybrid_means(self) -> bool:
        return self._affords_matrices(self.terms)

    @property
    def affords_hybrid(self) -> bool:
        scoring = self.rows * self.pool * self.terms * (self.terms + self.width)
        return self.affords_hybrid_means and self._within(scoring, _SHARED_SCORING)

    @property
    def affords_training(self) -> bool:
        return self._within(self.arms * self.width, _TRAINED_WEIGHTS)

    def _affords_matrices(self, terms: int) -> bool:
        """Each arm that is shown has one, over pairs of features, which every fit inverts."""
        numbers = min(self.arms, self.rows) * self.width * (self.width + terms)
        return not self.wide and numbers <= _MOST_NUMBERS and self._within(numbers * self.width, _INVERTING)

    def _within(self, work: float, allowance: tuple[int, int]) -> bool:
        return work <= max(allowance[0], allowance[1] * self.rows)
