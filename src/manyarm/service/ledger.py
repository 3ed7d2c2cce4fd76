"""What the settled decisions have come to. It is published with the model, so it too counts each once."""

import heapq
import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field

from manyarm.estimators.sums import Interval, Sums, at_any_time
from manyarm.service.records import Record

_MINUTES, _ARMS = 180, 100


class Mean(Struct, array_like=True):
    count: int = 0
    total: float = 0.0

    def add(self, value: float) -> None:
        self.count += 1
        self.total += value

    @property
    def value(self) -> float | None:
        return self.total / self.count if self.count else None


class Lift(Struct):
    """The bandit against its hold-out, on one objective.

    A page's term is its reward less the mean of earlier ones, over the chance of its group, and negated in
    the hold-out. Whatever came before, its expectation is the lift at that moment, so the interval holds for
    the average lift while the bandit learns and traffic drifts.
    """

    share: float
    bandit: Mean = field(default_factory=Mean)
    holdout: Mean = field(default_factory=Mean)
    terms: Mean = field(default_factory=Mean)
    pages: int = 0
    squares: float = 0.0
    last: float = 0.0  # the latest page's term
    centre: float = 0.0  # and what was taken from its rewards
    least: float = math.inf
    most: float = -math.inf

    def add(self, reward: float, held: bool, follows: bool) -> None:
        if not follows:
            earlier = self.bandit.count + self.holdout.count
            self.centre = (self.bandit.total + self.holdout.total) / earlier if earlier else math.nan
            self.last, self.pages = 0.0, self.pages + bool(earlier)
        if not math.isnan(self.centre):
            term = (reward - self.centre) / (-self.share if held else 1 - self.share)
            self.squares += term * (term + 2 * self.last)
            self.last += term
            self.terms.add(term)
        (self.holdout if held else self.bandit).add(reward)
        self.least, self.most = min(self.least, reward), max(self.most, reward)

    def interval(self) -> Interval | None:
        """It holds however often it is looked at. It is None until rewards have differed, in both groups."""
        if self.pages < 2 or self.least == self.most or not (self.bandit.count and self.holdout.count):
            return None
        scatter = np.array([[self.squares - self.terms.total**2 / self.pages]])
        sums = Sums(
            self.terms.count, np.array([self.terms.value]), scatter, self.pages, self.pages, np.zeros(1)
        )
        jump = (self.most - self.least) / min(self.share, 1 - self.share)
        return sums.interval(np.ones(1), jump, at_any_time(self.pages / (self.share * (1 - self.share))))


class Minute(Struct, array_like=True):
    start: int
    decisions: int = 0
    earned: Mean = field(default_factory=Mean)  # on the first objective


class Ledger(Struct):
    learned: int = 0
    refused: int = 0
    unshown: int = 0
    silent: int = 0
    earned: dict[str, Mean] = {}
    minutes: list[Minute] = []
    # The rest starts afresh with each change.
    trial: int = 0
    lifts: dict[str, Lift] = {}
    agreement: Mean = field(default_factory=Mean)  # in shadow mode, of the bandit's top arm with the caller's
    slots: int = 0
    shown: dict[str, int] = {}

    def add(self, record: Record, earned: Sequence[dict[str, float]]) -> None:
        """Count a decision that was shown. A list earns the sum of its slots."""
        terms, start = record.terms, int(record.time // 60) * 60
        if terms.trial > self.trial:
            self.trial, self.lifts, self.agreement, self.slots, self.shown = terms.trial, {}, Mean(), 0, {}
        # Minutes from a clock that was ahead would otherwise stay the latest.
        while self.minutes and self.minutes[-1].start > start + 3600:
            self.minutes.pop()
        if not self.minutes or start > self.minutes[-1].start:
            self.minutes = [*self.minutes[1 - _MINUTES :], Minute(start)]
        minute, totals = self.minutes[-1], earned[0]
        if len(earned) > 1:
            names = (name for name in terms.objectives if any(name in slot for slot in earned))
            totals = {name: sum(slot.get(name, 0.0) for slot in earned) for name in names}
        minute.decisions += 1
        for name, total in totals.items():
            if name not in self.earned:
                self.earned[name] = Mean()
            self.earned[name].add(total)
            if name == terms.objectives[0]:
                minute.earned.add(total)
        if terms.trial == self.trial:
            self._add_to_trial(record, totals)

    def _add_to_trial(self, record: Record, totals: dict[str, float]) -> None:
        if record.shadow is not None:
            self.agreement.add(record.shadow[0][0] == record.arms[0])
        elif share := record.terms.holdout:
            for name, total in totals.items():
                if name not in self.lifts:
                    self.lifts[name] = Lift(share)
                self.lifts[name].add(total, record.group == "holdout", record.follows)
        self.slots += len(record.arms)
        for arm in map(str, record.arms):
            if arm not in self.shown and len(self.shown) == 2 * _ARMS:
                self.shown = dict(heapq.nlargest(_ARMS, self.shown.items(), key=lambda pair: pair[1]))
            self.shown[arm] = self.shown.get(arm, 0) + 1
