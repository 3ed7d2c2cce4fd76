"""Any rule, with the uniform choices by which a balance measures its scales."""

from typing import NamedTuple

from manyarm.numerics.arrays import Floats
from manyarm.numerics.beliefs import Beliefs
from manyarm.numerics.events import Event
from manyarm.rules.base import Desk, Rule


class _MeasuringFields(NamedTuple):
    rule: Rule
    share: Floats  # one number, which the ledger keeps current


class Measuring(_MeasuringFields, Rule):
    __slots__ = ()

    def weigh_pool(self, model: Beliefs, event: Event, desk: Desk) -> None:
        self.rule.weigh_pool(model, event, desk)
        share, size = self.share[0], len(event.pool)
        for place in range(size):
            desk.shares[place] = share / size + (1.0 - share) * desk.shares[place]

    def weigh_safely(self, model: Beliefs, event: Event, desk: Desk) -> None:
        self.rule.weigh_safely(model, event, desk)

    def blind_share(self, event: Event, desk: Desk) -> float:
        return self.share[0] + (1.0 - self.share[0]) * self.rule.blind_share(event, desk)  # type: ignore[no-any-return]

    def learn_from(
        self, model: Beliefs, event: Event, desk: Desk, place: int, reward: float, propensity: float
    ) -> None:
        self.rule.learn_from(model, event, desk, place, reward, propensity)
