"""The labelled tables of the regret benchmark, each turned into a skewed log and a test set."""

import hashlib
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from manyarm import Log
from regret_problems import PROBLEMS, TABLE_ROUNDS, Episode

TABLES = [name for name, problem in PROBLEMS.items() if problem.group == "tables"]
SEEDS = range(3)
TEST_SHARE = 0.25
# The logger sees few rows under a heavy penalty, so that there is plenty to gain over it.
LOGGER_ROWS, LOGGER_RIDGE = 100, 100.0
# The standard deviation of the logger's logits, and its share of uniform draws.
SHARPNESS, UNIFORM_SHARE = 2.0, 0.1


class Split:
    """One seed's log and test set. The arms are 0, 1, ..., and the logger's own rows are in neither."""

    def __init__(self, episode: Episode) -> None:
        self.name, self.seed, self._episode = episode.name, episode.seed, episode
        draws = np.random.default_rng([episode.seed, episode.rounds])
        # The drifting tables come in order of time.
        rows = draws.permutation(episode.rounds)[:TABLE_ROUNDS]
        contexts, right = episode.chunk.contexts[rows], episode.means[rows]
        start = int(TEST_SHARE * len(rows))
        tested, taught, logged = (
            slice(start),
            slice(start, start + LOGGER_ROWS),
            slice(start + LOGGER_ROWS, None),
        )
        self.arms = right.shape[1]
        self.test_contexts, self.test_classes = contexts[tested], right[tested].argmax(axis=1)
        shares = logger_shares(contexts, right, taught)
        self.logger_value = float((shares * right)[tested].sum(axis=1).mean())
        chosen = draws.multinomial(1, shares[logged]).astype(bool)
        self.log = Log.from_arrays(
            contexts[logged],
            chosen.argmax(axis=1),
            right[logged][chosen],
            shares[logged][chosen],
            pools=[range(self.arms)] * len(chosen),
        )

    def value_of(self, arms: np.ndarray) -> float:
        """The accuracy of one arm for each test row."""
        return float(np.mean(np.asarray(arms).reshape(self.test_classes.shape) == self.test_classes))

    def cached(self, key: str, measure: Callable[[], object]):
        """What `measure` gave for this key, on exactly this log and test set."""
        return self._episode.cached(f"{self._digest} {key}", measure)

    @cached_property
    def _digest(self) -> str:
        """The episode's own digest covers the table's values."""
        arrays = self.log.arms, self.log.rewards, self.log.propensities.round(6), self.test_classes
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def logger_shares(contexts: pl.DataFrame, right: np.ndarray, taught: slice) -> np.ndarray:
    """Rows x arms of probabilities: a softmax of ridge regressions on the taught rows, mixed with uniform."""
    categories = [column.name for column in contexts if not column.dtype.is_numeric()]
    # Dummies of text come in sorted order, whatever codes the categories have.
    frame = contexts.with_columns(pl.col(categories).cast(pl.String))
    x = (frame.to_dummies(categories) if categories else frame).cast(pl.Float64).to_numpy()
    spread = np.nanstd(x, axis=0)
    x = np.nan_to_num((x - np.nanmean(x, axis=0)) / np.where(spread > 0, spread, 1))
    x, bases = x - x[taught].mean(axis=0), right[taught].mean(axis=0)
    gram = x[taught].T @ x[taught] + LOGGER_RIDGE * np.eye(x.shape[1])
    scores = bases + x @ np.linalg.solve(gram, x[taught].T @ right[taught])
    odds = np.exp((scores - scores.max(axis=1, keepdims=True)) * SHARPNESS / scores.std())
    return (1 - UNIFORM_SHARE) * odds / odds.sum(axis=1, keepdims=True) + UNIFORM_SHARE / right.shape[1]


def splits_of(name: str, data: Path, cache: Path) -> list[Split]:
    world, rounds = PROBLEMS[name].make(data)
    return [Split(Episode(f"offline-{name}", world, rounds, seed, cache)) for seed in SEEDS]
