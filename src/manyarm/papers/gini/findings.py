"""What the experiment measures."""

from dataclasses import dataclass

import numpy as np

from manyarm.estimators.sums import Interval
from manyarm.evaluation.repeats import over_seeds
from manyarm.numerics.arrays import Floats


@dataclass(frozen=True)
class Line:
    """One method at one stage. Each list has an entry for each judging seed."""

    options: dict[str, float]
    lifts: dict[str, list[float]]  # over uniform choice, on all five objectives
    ginis: list[float]  # of the stage's objectives; uniform choice has 1
    optima: list[float]

    def lift(self, objective: str) -> Interval:
        return over_seeds(self.lifts[objective])

    def gain_over(self, other: Line, objective: str) -> Interval:
        """As a share of what the other earns, paired by seed."""
        return over_seeds(np.add(self.lifts[objective], 1.0) / np.add(other.lifts[objective], 1.0) - 1.0)

    def lead_over(self, other: Line) -> Interval:
        return over_seeds(np.subtract(self.ginis, other.ginis))

    @property
    def shares(self) -> Floats:
        return np.divide(self.ginis, self.optima)


@dataclass(frozen=True)
class Findings:
    playlists: int
    rounds: int
    tuning_seeds: list[int]
    judging_seeds: list[int]
    stages: dict[str, dict[str, Line]]
    # Between objectives, averaged over seeds: of logged rewards, and of one listener's expected rewards.
    logged_correlations: list[list[float]]
    expected_correlations: list[list[float]]
