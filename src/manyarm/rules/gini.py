"""Rules that balance objectives within each round (Mehrotra et al. 2020; Busa-Fekete et al. 2017)."""

import math
from typing import Any, NamedTuple

from manyarm.errors import whole, within
from manyarm.numerics.beliefs import Beliefs, Spread
from manyarm.numerics.events import Event, home_of
from manyarm.numerics.gini import HELD, SHOWN, ascend, index_of_arm, solve_mixture
from manyarm.numerics.jit import pasted, slow_step
from manyarm.numerics.packed import fill, highest
from manyarm.rules.base import COUNT, Desk, Rule
from manyarm.rules.best import share_among_best

_MOST_STEPS = 10_000


class PerRound(Rule):
    """It reads every objective, so its policy needs a `balance`. Until one has varied, all arms are alike."""

    __slots__ = ()
    spread = Spread.ALL

    def weigh_safely(self, model: Beliefs, event: Event, desk: Desk) -> None:
        _solve(model, event, desk, 0.0)


@pasted
def _solve(model: Any, event: Event, desk: Desk, alpha: float) -> None:
    count, shares, outlook = model.look_over(event, alpha), desk.shares[: len(event.pool)], model.outlook
    fill(shares, 1.0 / len(shares))
    if count:
        solve_mixture(outlook.table, outlook.weights[:count], outlook.slate, shares)


class _GiniMixtureFields(NamedTuple):
    alpha: float = 1.0


class GiniMixture(_GiniMixtureFields, PerRound):
    """The exact best mixture, with `alpha` deviations added to each of an arm's objectives."""

    __slots__ = ()

    def check(self) -> None:
        within("alpha", self.alpha, 0.0)

    def weigh_pool(self, model: Beliefs, event: Event, desk: Desk) -> None:
        _solve(model, event, desk, self.alpha)


class _GiniAscentFields(NamedTuple):
    steps: float = 10.0
    rate: float = 1.0
    alpha: float = 0.0


class GiniAscent(_GiniAscentFields, PerRound):
    """MO-LinCB: so many steps of projected gradient ascent, from the uniform mixture."""

    __slots__ = ()

    def check(self) -> None:
        steps = within("steps", self.steps, 1, _MOST_STEPS)
        whole("steps", int(steps) if steps.is_integer() else steps, 1)
        within("rate", self.rate, 0.0, above=True)
        within("alpha", self.alpha, 0.0)

    def weigh_pool(self, model: Any, event: Event, desk: Desk) -> None:
        count, shares, outlook = (
            model.look_over(event, self.alpha),
            desk.shares[: len(event.pool)],
            model.outlook,
        )
        fill(shares, 1.0 / len(shares))
        for _ in range(int(self.steps)):
            ascend(outlook.table, outlook.weights[:count], self.rate, 0.0, outlook.slate, shares)


class _GiniGreedyFields(NamedTuple):
    epsilon: float = 0.1


class GiniGreedy(_GiniGreedyFields, PerRound):
    """A pure strategy: any arm with probability `epsilon`, and else the one with the highest index."""

    __slots__ = ()

    def check(self) -> None:
        within("epsilon", self.epsilon, 0.0, 1.0)

    def weigh_pool(self, model: Any, event: Event, desk: Desk) -> None:
        count, shares, outlook = model.look_over(event, 0.0), desk.shares[: len(event.pool)], model.outlook
        for place in range(len(shares)):
            shares[place] = index_of_arm(outlook.table, place, outlook.weights[:count], outlook.slate)
        share_among_best(shares, highest(shares), self.epsilon)


class _GiniOGDEFields(NamedTuple):
    delta: float = 0.1


class GiniOGDE(_GiniOGDEFields, PerRound):
    """MO-OGDE: each arm once, and then one mixture, which takes a gradient step after each reward."""

    __slots__ = ()

    def check(self) -> None:
        within("delta", self.delta, 0.0, 1.0, above=True)

    def weigh_pool(self, model: Beliefs, event: Event, desk: Desk) -> None:
        _step_on(model, event, desk, self.delta)

    def learn_from(
        self, model: Any, event: Event, desk: Desk, place: int, reward: float, propensity: float
    ) -> None:
        model.prepare_for(event)
        if _step_on(model, event, desk, self.delta):
            for other in range(len(event.pool)):
                model.outlook.arms[home_of(event, other), HELD] = desk.shares[other]


@slow_step
def _step_on(model: Any, event: Event, desk: Desk, delta: float) -> bool:
    """The mixture that follows the one held. Returns False while arms are untried, which then share all."""
    shares, outlook, untried = desk.shares[: len(event.pool)], model.outlook, 0
    for place in range(len(shares)):
        untried += outlook.arms[home_of(event, place), SHOWN] == 0.0
    for place in range(len(shares)):
        arm = outlook.arms[home_of(event, place)]
        shares[place] = (arm[SHOWN] == 0.0) / untried if untried else arm[HELD]
    if not untried:
        rate = math.sqrt(2.0 * math.log(2.0 / delta) / max(desk.tally[COUNT], 1.0))
        rate /= 1.0 - 1.0 / math.sqrt(max(len(shares), 2))
        count = model.look_over(event, 0.0)
        ascend(outlook.table, outlook.weights[:count], rate, rate / len(shares), outlook.slate, shares)
    return not untried
