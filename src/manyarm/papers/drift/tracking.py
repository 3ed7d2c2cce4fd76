"""Weights, as models learn them from a uniform log, against the truth."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from manyarm.bandit import Bandit
from manyarm.evaluation.repeats import over_seeds
from manyarm.numerics.arrays import Floats
from manyarm.papers.drift.findings import Track, Tracking
from manyarm.papers.drift.methods import TRACKERS
from manyarm.worlds import DriftWorld

KINDS = ("wandering", "jumping", "seasonal", "still")


class _Estimates(NamedTuple):
    """Each is moments x arms x features."""

    means: Floats
    sds: Floats
    truth: Floats

    @property
    def error(self) -> float:
        return float(np.sqrt(np.mean((self.means - self.truth) ** 2)))

    @property
    def coverage(self) -> float:
        return float(np.mean(abs(self.means - self.truth) <= 1.96 * self.sds))


class _Course:
    def __init__(self, kind: str, rounds: int, moments: int, seed: int) -> None:
        # With a linear link, the world's weights are in the unit of the models'.
        world = DriftWorld(kind, arms=2, features=3, click_rate=0.3, link="linear", paper_features=True)
        self.log, self._step = world.log(rounds, seed), max(rounds // moments, 1)
        self._truth = world.weights(rounds, seed, every=self._step)[1:]

    def followed(self, spec: str) -> _Estimates:
        bandit, scores = Bandit(spec, self.log.arm_ids, seed=0), []
        for start in range(0, len(self._truth) * self._step, self._step):
            weights = bandit.fit(self.log[start : start + self._step]).weights()
            scores.append([list(own.values()) for own in weights.values()])
        table = np.array(scores)
        return _Estimates(table[..., 0], table[..., 1], self._truth)


def tracking(kind: str, rounds: int, moments: int, tuning_seed: int, seeds: Sequence[int]) -> Tracking:
    trial, *courses = (_Course(kind, rounds, moments, seed) for seed in (tuning_seed, *seeds))
    reward_sd = float(trial.log.rewards.std())
    specs = [it.tuned(lambda spec: -trial.followed(spec).error, reward_sd, 1)[0] for it in TRACKERS]
    runs = [[course.followed(spec) for course in courses] for spec in specs]
    tracks = [
        Track(
            tracker.name,
            tracker.role,
            spec,
            error=over_seeds([run.error for run in own]),
            gain=over_seeds([1 - run.error / still.error for run, still in zip(own, runs[0], strict=True)]),
            coverage=float(np.mean([run.coverage for run in own])),
            means=own[0].means[:, 0, 0].tolist(),
            sds=own[0].sds[:, 0, 0].tolist(),
        )
        for tracker, spec, own in zip(TRACKERS, specs, runs, strict=True)
    ]
    return Tracking(kind, rounds, runs[0][0].truth[:, 0, 0].tolist(), tracks)
