"""What the experiment measures. A CTR is the mean true click probability in a simulated A/B test."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from manyarm.estimators.sums import Interval
from manyarm.evaluation.repeats import over_seeds
from manyarm.papers.dual_bandit.plan import Plan


@dataclass(frozen=True)
class Tuning:
    option: str
    value: float
    same_as: str | None  # the simpler method that this value makes it
    ctrs: list[tuple[float, float]]  # each value tried, and its CTR on the validation users


@dataclass(frozen=True)
class Line:
    policy: str
    ctrs: list[list[float]]  # repeats x sizes
    unconverged: int = 0  # fits that ran out of iterations
    tuning: Tuning | None = None
    chosen: list[dict[str, Any]] = field(default_factory=list)  # by itself, in each repeat's largest fit
    curve: list[Interval] = field(init=False)  # the mean CTR at each size

    def __post_init__(self) -> None:
        object.__setattr__(self, "curve", list(map(over_seeds, np.transpose(self.ctrs))))


@dataclass(frozen=True)
class Panel:
    """Within a repeat, every line has the same logs and the same test users."""

    products: int
    logger: str
    lines: dict[str, Line]

    @property
    def name(self) -> str:
        return f"{self.products} {self.logger}"


@dataclass(frozen=True)
class Findings:
    plan: Plan
    panels: list[Panel]
