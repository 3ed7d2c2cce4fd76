"""A stretch of a log, and the relative CTR of a policy on it."""

import math
from dataclasses import dataclass

import numpy as np

from manyarm.bandit import Bandit
from manyarm.errors import InputError
from manyarm.estimators.sums import Interval
from manyarm.estimators.values import Estimate, Evidence, RewardScale
from manyarm.evaluation.replay import Bucket, replay
from manyarm.logs.log import Log


@dataclass(frozen=True)
class Ctr:
    """A relative CTR with its 95% interval. With no row matched, it is NaN."""

    value: float
    low: float
    high: float
    matched: int

    @property
    def margin(self) -> float:
        return max(self.high - self.value, self.value - self.low)

    def lift_over(self, other: Ctr) -> Interval:
        """Takes the two as independent. They share some rows, so the interval errs on the wide side."""
        if not other.value > 0:
            return Interval(math.nan, math.nan, math.nan)
        ratio = self.value / other.value
        margin = math.hypot(self.margin, ratio * other.margin) / other.value
        return Interval(ratio - 1, ratio - 1 - margin, ratio - 1 + margin)


class Stretch:
    def __init__(self, log: Log, name: str) -> None:
        self.log = log
        if not log.rewards.any():
            raise InputError(
                f"The {len(log):,} rows for {name} have no reward above 0, so there is no CTR to compare. "
                "Give a longer log."
            )
        # Every row says what the random policy earns, whereas its replay would keep only a few.
        self.random_ctr = float(np.average(log.rewards, weights=1 / (log.propensities * log.pool_sizes)))

    def replayed(self, bandit: Bandit, size: float) -> tuple[Ctr, Ctr]:
        """The deployment bucket and the learning bucket."""
        learning = replay(bandit, self.log, learn_fraction=size, deployment=True)
        deployment = learning.deployment
        assert deployment is not None
        return self.relative(deployment, deployment.matched), self.relative(learning, learning.matched)

    def omniscient(self) -> Ctr:
        """Always the article in the row's pool whose CTR over this whole stretch is highest."""
        log = self.log
        arms = np.concatenate([chunk.arms for chunk in log.chunks])
        pools = np.concatenate([chunk.pools for chunk in log.chunks])
        weights, rewards = 1 / log.propensities, log.rewards
        shown, earned = (np.bincount(arms, each, len(log.arm_ids)) for each in (weights, weights * rewards))
        rates = np.divide(earned, shown, out=np.full(len(shown), -1.0), where=shown > 0)
        offers = map(log.pools.__getitem__, range(len(log.pools)))
        best = np.array([offered[rates[offered].argmax()] for offered in offers])
        rows = np.flatnonzero(arms == best[pools])
        estimate = Evidence.of(weights[rows], rewards[rows]).estimate("snips", RewardScale.of(rewards))
        return self.relative(estimate, len(rows))

    def relative(self, ctr: Bucket | Estimate, matched: int) -> Ctr:
        base = self.random_ctr
        return Ctr(ctr.value / base, ctr.low / base, ctr.high / base, matched)
