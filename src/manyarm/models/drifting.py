"""What the models that follow drift share: a normal-inverse-gamma prior, a clock, a fence and a trail."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from manyarm.models.base import Layout, Learned, zeros
from manyarm.models.clock import advance, new_clock, ticks_at
from manyarm.models.fence import fenced, new_fences
from manyarm.models.linear import NoisyRidgeModel
from manyarm.models.stepwise import StepwiseModel
from manyarm.models.trail import Trail, bind_trail, start_trail
from manyarm.numerics.arrays import Floats
from manyarm.numerics.jit import step


class Diary(NamedTuple):
    """When each arm last learned, and the prior."""

    clock: Floats
    last_ticks: Floats
    counts: Floats
    fences: Floats
    trail: Trail
    ridge: float
    prior_shape: float
    prior_scale: float
    now: Floats  # scratch: the tick of the event that is being scored


@step
def meet_time(diary: Diary, time: float) -> None:
    diary.now[0] = ticks_at(diary.clock, time)


@step
def idle_ticks(diary: Diary, home: int) -> float:
    """How long the arm has drifted since it last learned. The prior holds until an arm first does."""
    return float(diary.now[0] - diary.last_ticks[home]) if diary.counts[home] > 0.0 else 0.0


@step
def enter_reward(diary: Diary, home: int, time: float) -> float:
    """Count a reward for an arm. Returns its `idle_ticks` until then."""
    diary.now[0] = advance(diary.clock, time)
    idle = idle_ticks(diary, home)
    diary.last_ticks[home] = diary.now[0]
    diary.counts[home] += 1.0
    return idle


@step
def believable(diary: Diary, objective: int, reward: float) -> float:
    return fenced(diary.fences[objective], reward, math.sqrt(diary.prior_scale / diary.prior_shape))


@step
def noise_shape(diary: Diary, home: int) -> float:
    return diary.prior_shape + 0.5 * float(diary.counts[home])


@dataclass(frozen=True)
class DriftingModel(NoisyRidgeModel, StepwiseModel):
    def start(self, layout: Layout, earlier: Learned) -> Learned:
        return start_trail(layout) | {
            "shared_clock": new_clock(),
            "shared_fences": new_fences(layout.objectives),
            "last_ticks": zeros(layout.homes),
            "counts": zeros(layout.homes),
        }

    def diary(self, learned: Learned) -> Diary:
        names = "shared_clock", "last_ticks", "counts", "shared_fences"
        clock, last_ticks, counts, fences = (learned[name] for name in names)
        prior = float(self.ridge), float(self.a), float(self.b)
        return Diary(clock, last_ticks, counts, fences, bind_trail(learned), *prior, np.zeros(16))
