"""The baselines of Bouneffouf et al. 2012, whose epsilon moves with the rewards that have been learned."""

import math
from typing import NamedTuple

from manyarm.errors import within
from manyarm.numerics.beliefs import Beliefs
from manyarm.numerics.events import Event
from manyarm.numerics.jit import step
from manyarm.rules.base import CANDIDATES, COUNT, LOG_WEIGHTS, Desk
from manyarm.rules.greedy import Blind

# The chance that EG-greedy's bound on regret fails.
_DELTA = 0.05


class _EpsilonFirstFields(NamedTuple):
    epsilon: float = 0.1
    horizon: float = 10_000.0


class EpsilonFirst(_EpsilonFirstFields, Blind):
    """Any arm for the first `epsilon` · `horizon` rewards, and then the highest mean."""

    __slots__ = ()

    def check(self) -> None:
        within("epsilon", self.epsilon, 0.0, 1.0)
        within("horizon", self.horizon, 1.0)

    def blind_share(self, event: Event, desk: Desk) -> float:
        return 1.0 if desk.tally[COUNT] < self.epsilon * self.horizon else 0.0


class _EpsilonDecreasingFields(NamedTuple):
    epsilon0: float = 1000.0


class EpsilonDecreasing(_EpsilonDecreasingFields, Blind):
    """Epsilon is `epsilon0` / the number of the reward that comes next, and at most 1."""

    __slots__ = ()

    def check(self) -> None:
        within("epsilon0", self.epsilon0, 0.0)

    def blind_share(self, event: Event, desk: Desk) -> float:
        return min(self.epsilon0 / (desk.tally[COUNT] + 1.0), 1.0)


class _EGGreedyFields(NamedTuple):
    lowest: float = 0.06
    highest: float = 0.51
    horizon: float = 10_000.0


class EGGreedy(_EGGreedyFields, Blind):
    """Learns epsilon by exponentiated gradient, among ten values from `lowest` to `highest`.

    The paper draws a value and credits it with the click. A decision does not keep that draw, so each value
    gets the chance that it made the choice, which has the same mean. A reward counts from 0 to 1.
    """

    __slots__ = ()

    def check(self) -> None:
        within("highest", self.highest, within("lowest", self.lowest, 0.0, 1.0), 1.0)
        within("horizon", self.horizon, 1.0)

    def blind_share(self, event: Event, desk: Desk) -> float:
        total, share = _total(desk), 0.0
        for which in range(CANDIDATES):
            share += _chance(self, desk, which, total) * _candidate(self, which)
        return share

    def learn_from(
        self, model: Beliefs, event: Event, desk: Desk, place: int, reward: float, propensity: float
    ) -> None:
        size, epsilon, (beta, kappa) = len(event.pool), self.blind_share(event, desk), _rates(self)
        if abs(propensity * size - 1.0) < 1e-9:
            # A uniform logger's propensity does not say whether this arm leads.
            model.prepare_for(event)
            self.weigh_pool(model, event, desk)
            propensity = desk.shares[place]
        leading = 0.0
        if propensity * size > 1.0 - 1e-9 and epsilon < 1.0:
            leading = min((propensity - epsilon / size) / (1.0 - epsilon), 1.0)
        usual, total, most = epsilon / size + (1.0 - epsilon) * leading, _total(desk), -math.inf
        weights, click = desk.tally[LOG_WEIGHTS:], min(max(reward, 0.0), 1.0)
        for which in range(CANDIDATES):
            own = _candidate(self, which) / size + (1.0 - _candidate(self, which)) * leading
            gain = click * own / max(usual, 1e-300) + beta / _chance(self, desk, which, total)
            weights[which] += kappa / (2.0 * CANDIDATES) * gain
            most = max(most, weights[which])
        for which in range(CANDIDATES):
            weights[which] -= most


@step
def _candidate(rule: EGGreedy, which: int) -> float:
    return rule.lowest + (rule.highest - rule.lowest) * which / (CANDIDATES - 1)


@step
def _rates(rule: EGGreedy) -> tuple[float, float]:
    beta = math.sqrt(math.log(CANDIDATES / _DELTA) / (CANDIDATES * rule.horizon))
    return beta, min(4.0 * CANDIDATES * beta / (3.0 + beta), 1.0)


@step
def _total(desk: Desk) -> float:
    total = 0.0
    for which in range(CANDIDATES):
        total += math.exp(desk.tally[LOG_WEIGHTS + which])
    return total


@step
def _chance(rule: EGGreedy, desk: Desk, which: int, total: float) -> float:
    kappa = _rates(rule)[1]
    return (1.0 - kappa) * math.exp(desk.tally[LOG_WEIGHTS + which]) / total + kappa / CANDIDATES
