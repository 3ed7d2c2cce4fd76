"""The policies that the paper compares, and what each needs of a log."""

from typing import NamedTuple

import numpy as np

from manyarm.logs.log import Log

_SEGMENTS = 5
# The ends of the grids. Alpha is in deviations of the reward, which for clicks are far below the theory's 1.
_RANGES = {"epsilon": (0.05, 0.8), "alpha": (0.5, 8.0)}


class Method(NamedTuple):
    name: str  # as in the paper
    preset: str
    option: str  # the one that is tuned
    model: str

    def spec(self, setting: float) -> str:
        return f"{self.preset}:{self.option}={setting}"

    def grid(self, points: int, reward_sd: float) -> list[float]:
        unit = reward_sd if self.option == "alpha" else 1.0
        return [float(f"{value * unit:.2g}") for value in np.geomspace(*_RANGES[self.option], points)]

    def obstacle(self, log: Log) -> str | None:
        """Why the log cannot support this method, if it cannot."""
        first = log.chunks[0]
        if self.model != "context-free" and first.contexts is None:
            return "the log has no contexts"
        if self.model == "seg" and not all(_memberships(chunk.contexts) for chunk in log.chunks):
            return f"the contexts are not arrays that start with {_SEGMENTS} cluster memberships"
        if self.model == "hybrid" and log.items is None and not first.affinities:
            return "the log has no item features"
        return None


METHODS = (
    Method("ε-greedy", "epsilon-greedy", "epsilon", "context-free"),
    Method("ucb", "ucb", "alpha", "context-free"),
    Method("ε-greedy (warm)", "warm-epsilon-greedy", "epsilon", "warm"),
    Method("ucb (warm)", "warm-ucb", "alpha", "warm"),
    Method("ε-greedy (seg)", "segment-epsilon-greedy", "epsilon", "seg"),
    Method("ucb (seg)", "segment-ucb", "alpha", "seg"),
    Method("ε-greedy (disjoint)", "linear-epsilon-greedy", "epsilon", "disjoint"),
    Method("linucb (disjoint)", "linucb", "alpha", "disjoint"),
    Method("ε-greedy (hybrid)", "hybrid-epsilon-greedy", "epsilon", "hybrid"),
    Method("linucb (hybrid)", "hybrid-linucb", "alpha", "hybrid"),
)
# What the paper measures lift from.
BASELINE = METHODS[0].name


def _memberships(contexts: object) -> bool:
    if not isinstance(contexts, np.ndarray) or contexts.shape[1] < _SEGMENTS:
        return False
    shares = contexts[:, :_SEGMENTS]
    return bool((shares >= 0).all() and np.allclose(shares.sum(axis=1), 1.0, atol=0.01))
