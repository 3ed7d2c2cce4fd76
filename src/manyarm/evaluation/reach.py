"""What can be reached in a world with several objectives: the long-run optimum, and the trade-off curve."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from manyarm.balance import gini_weights
from manyarm.evaluation.yardstick import Yardstick, falling, rounded, weights_to_try
from manyarm.numerics.arrays import Floats, spread_over
from manyarm.policies import Balance, Policy, gini
from manyarm.policies.specs import for_objectives
from manyarm.progress import reporter, tracked
from manyarm.worlds import World

# The most expected rewards that one optimum is sought over, and that the curve is drawn from.
_STRETCH_CELLS, _SAMPLE_CELLS = 2**23, 2**19
# A favoured objective is asked for so much more than it has at the optimum, and the others for what they
# have. Under gentler weights than these, its higher scale could cost more in slope than it gains in rank.
_FAVOUR, _FAVOURING_FALL = 1.25, 0.01


@dataclass(frozen=True)
class Point:
    """The most that a policy with this aim could reach, if it knew the truth."""

    aim: str
    spec: str
    means: dict[str, float]
    lifts: dict[str, float]


class Reach:
    """So many rounds of a world. It draws them again when it needs them, so that its memory is bounded."""

    def __init__(self, world: World, rounds: int, seed: int) -> None:
        self.world, self.rounds, self.seed = world, rounds, seed
        self._optima: dict[Yardstick, Floats] = {}

    @cached_property
    def objectives(self) -> tuple[str, ...]:
        return next(iter(self.world.blocks(self.rounds, self.seed))).log.objectives

    @cached_property
    def uniform(self) -> Floats:
        """Each objective's mean under uniform choice."""
        return sum((_uniform(it) * len(it) for it in self._means()), np.zeros(1)) / self.rounds

    def columns(self, objectives: Sequence[str]) -> list[int]:
        return list(map(self.objectives.index, objectives))

    @property
    def scales(self) -> Floats:
        return np.where(self.uniform == 0.0, 1.0, np.abs(self.uniform))

    def yardstick(self, policy: Policy | None = None) -> Yardstick:
        """What the policy states, if the world has its objectives. Else all of the world's, on its scales."""
        balance, names = Balance(), self.objectives
        if policy and policy.balance:
            own = tuple(for_objectives(policy, names).objectives or ())
            balance, names = (policy.balance, own) if set(own) <= set(names) else (balance, names)
        scales, centres = (
            tuple(balance.scales or it[self.columns(names)].tolist()) for it in (self.scales, self.uniform)
        )
        weights = tuple(gini_weights(balance.weights, len(names)).tolist())
        return Yardstick(names, weights, scales, centres, tuple(balance.minimise))

    def optimum(self, yardstick: Yardstick) -> Floats:
        """The best mean reward vector. A long run is solved in stretches, whose optima are averaged."""
        if yardstick not in self._optima:
            report = reporter("Finding the long-run optimum", self.rounds)
            total, done = np.zeros(len(yardstick.objectives)), 0
            for means in self._stretches(self.columns(yardstick.objectives)):
                total += len(means) * yardstick.optimum(means)
                report(done := done + len(means))
            self._optima[yardstick] = total / self.rounds
        return self._optima[yardstick]

    def trade_off(self, yardstick: Yardstick) -> list[Point]:
        """The optima as the weights vary, and then with each objective favoured."""
        names, columns = yardstick.objectives, self.columns(yardstick.objectives)
        own: dict[str, Any] = (
            {} if yardstick.scales == tuple(self.scales[columns]) else {"scales": yardstick.scales}
        )
        own |= {} if names == self.objectives else {"objectives": names}
        own |= {"minimise": yardstick.minimise} if yardstick.minimise else {}
        aims: dict[str, Any] = {
            aim: {"weights": weights} for aim, weights in weights_to_try(len(names)).items()
        }
        sample, points = self._sample()[:, :, columns], []
        reached = yardstick.optimum(sample)
        reached = np.where(reached > 0.0, reached, yardstick.scales)
        for name in names:
            factor = 1 / _FAVOUR if name in yardstick.minimise else _FAVOUR
            scales = np.where(np.array(names) == name, factor, 1.0) * reached
            aims[f"favouring {name}"] = {
                "weights": falling(_FAVOURING_FALL, len(names)),
                "scales": list(map(rounded, scales)),
            }
        for aim, options in tracked(list(aims.items()), "Tracing the trade-off"):
            policy = gini(**own | options)
            means = self.yardstick(policy).optimum(sample)
            lifts = (means - self.uniform[columns]) / self.scales[columns]
            named = (dict(zip(names, it.tolist(), strict=True)) for it in (means, lifts))
            points.append(Point(aim, policy.spec, *named))
        return points

    def _means(self) -> Iterator[Floats]:
        return (block.means for block in self.world.blocks(self.rounds, self.seed))

    def _stretches(self, columns: list[int]) -> Iterator[Floats]:
        held: list[Floats] = []
        for means in self._means():
            if held and (len(held) + 1) * held[0].size > _STRETCH_CELLS:
                yield np.concatenate(held)
                held = []
            held.append(means[:, :, columns])
        yield np.concatenate(held)

    def _sample(self) -> Floats:
        """Rounds from all over the run, shifted so that uniform choice earns what it does in the whole."""
        parts, start = [], 0
        for means in self._means():
            rows = spread_over(self.rounds, math.ceil(_SAMPLE_CELLS / means[0].size)) - start
            parts.append(means[rows[(rows >= 0) & (rows < len(means))]])
            start += len(means)
        sample = np.concatenate(parts)
        return sample + (self.uniform - _uniform(sample))


def _uniform(means: Floats) -> Floats:
    return np.nanmean(means, axis=1).mean(axis=0)
