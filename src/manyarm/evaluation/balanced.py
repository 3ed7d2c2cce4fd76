"""How a simulated run did on several objectives."""

from dataclasses import dataclass, field

import numpy as np

from manyarm.estimators.sums import Sums, around
from manyarm.evaluation.reach import Point, Reach
from manyarm.evaluation.yardstick import Yardstick
from manyarm.numerics.arrays import Floats

WINDOWS = 20


@dataclass(frozen=True)
class Outcome:
    """One objective. Its lift over uniform choice is a share of what that earns, with a 95% interval."""

    mean: float
    uniform: float
    lift: float
    lift_low: float
    lift_high: float


@dataclass(frozen=True)
class Balanced:
    """`gini` is the index of the mean expected rewards, and `optimum` the highest that any policy reaches."""

    objectives: dict[str, Outcome]
    yardstick: Yardstick
    gini: float
    # Mean expected rewards in each of 20 equal parts of the run, as parts x objectives.
    history: Floats = field(repr=False, compare=False)
    reach: Reach = field(repr=False, compare=False)

    @property
    def optimum(self) -> float:
        return self.yardstick.index(self.reach.optimum(self.yardstick))

    @property
    def share(self) -> float:
        return self.gini / self.optimum if self.optimum > 0.0 else float("nan")

    @property
    def regret(self) -> float:
        return self.optimum - self.gini

    def trade_off(self) -> list[Point]:
        """What these rounds allow as the weights vary, each point with the spec that aims at it."""
        return self.reach.trade_off(self.yardstick)


class Ledger:
    """Sums over a run, in memory that does not grow with it."""

    def __init__(self, reach: Reach) -> None:
        self._reach, count = reach, len(reach.objectives)
        self._sums = Sums.of(*np.empty((2 * count, 0)))
        self._totals = np.zeros((min(WINDOWS, reach.rounds), count))
        self._rows = np.zeros(len(self._totals))

    def add(self, chosen: Floats, uniform: Floats) -> None:
        """The next rounds' expected rewards, as rows x objectives."""
        windows = (self._sums.rows + np.arange(len(chosen))) * len(self._rows) // self._reach.rounds
        np.add.at(self._totals, windows, chosen)
        np.add.at(self._rows, windows, 1.0)
        self._sums += Sums.of(*chosen.T, *uniform.T)

    @property
    def means(self) -> Floats:
        return self._sums.means[: len(self._reach.objectives)]

    @property
    def history(self) -> Floats:
        return self._totals / self._rows[:, None]

    def judged(self, yardstick: Yardstick) -> Balanced:
        reach, outcomes = self._reach, {}
        for column, name in enumerate(reach.objectives):
            mean, uniform, scale = (float(it[column]) for it in (self.means, reach.uniform, reach.scales))
            # The lift is a ratio of two means, whose error is that of its tangent.
            slopes = np.zeros((2, len(reach.objectives)))
            slopes[:, column] = 1.0, -mean / uniform if uniform else -1.0
            lift = around((mean - uniform) / scale, self._sums.error(slopes.ravel() / scale))
            outcomes[name] = Outcome(mean, uniform, *lift)
        value = yardstick.index(self.means[reach.columns(yardstick.objectives)])
        return Balanced(outcomes, yardstick, value, self.history, reach)
