"""The search for Vowpal Wabbit's best setting on one table's logs, judged in hindsight on the test sets.

On the first seed, it tries every learner at three learning rates and two encodings of the cost, and then
changes one thing at a time in the leader. The best three get more passes, and the leader's passes and rate
are moved until neither helps. The search with quadratic features starts from each learner's best linear
setting, and goes the same way. The best ten linear and five quadratic settings then play all seeds.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from offline_logs import Split
from regret_examples import features
from regret_vw import FINE_RATES, RATES, Wabbit

# `--cb K` runs on `--cb_adf`, with a copy of the features for each arm, unless the older code is forced.
LEGACY = "--cb_force_legacy"
LEARNERS = (
    *(f"--cb_type {kind}" for kind in ("mtr", "ips", "dm", "dr")),
    *(f"--cb_type {kind} {LEGACY}" for kind in ("ips", "dm", "dr")),
)
# The costs of a reward of 1 and of 0.
COSTS = ((-1, 0), (0, 1), (-1, 1))
# These fit the logged costs as they are, so they can take the logistic loss, whose labels are -1 and 1.
CLASSIFIERS = ("--cb_type mtr", f"--cb_type dm {LEGACY}")
LOGISTIC = "--loss_function logistic"
CLIPS = ("", "--clip_p 0.1", "--clip_p 0.5")
PASSES = (1, 3, 10, 30)
QUADRATIC = "-q uu"
CLIMBS, LENGTHENED = 3, 3
# How many linear settings play all seeds, and how many of the far slower quadratic ones.
FINALISTS = (10, 5)


class Setting(NamedTuple):
    learner: str
    rate: float
    costs: tuple[int, int]
    loss: str = ""
    clip: str = ""
    passes: int = PASSES[1]
    terms: str = ""

    def flags(self, arms: int) -> str:
        model = f"--cb {arms} {self.learner} {self.loss} {self.clip} {self.terms}"
        return " ".join(f"{model} -l {self.rate} --passes {self.passes}".split())

    def options(self, arms: int) -> str:
        return f"{self.flags(arms)}, costs {self.costs[0]}/{self.costs[1]}"


class OfflineWabbit(Wabbit):
    """Its episodes are splits, and what a setting earns is its accuracy on the test set."""

    def bests(self) -> list[tuple[str, list[float]]]:
        """The options and each seed's value: of the best of all, then of the best linear setting."""
        starts = [Setting(*each) for each in itertools.product(LEARNERS, RATES, COSTS[:2])]
        starts += [Setting(*each, COSTS[2], LOGISTIC) for each in itertools.product(CLASSIFIERS, RATES)]
        linear = self._searched(starts)
        # Ranked from worst to best, so that each learner keeps its best.
        kinds = {(each.learner, each.loss): each for each in reversed(self._ranked(starts))}
        # More features often want a lower rate.
        quadratic = self._searched(
            each._replace(terms=QUADRATIC, rate=rate)
            for each in kinds.values()
            for rate in _around(each.rate, FINE_RATES)[:2]
        )
        linear, quadratic = linear[: FINALISTS[0]], quadratic[: FINALISTS[1]]
        winners = [self._ranked(field, len(self.episodes))[0] for field in (linear + quadratic, linear)]
        return [
            (
                each.options(self._arms),
                [self._cached("earned", each, it, self._earned) for it in self.episodes],
            )
            for each in winners
        ]

    def _searched(self, starts: Iterable[Setting]) -> list[Setting]:
        field = self._climbed(starts, _variants)
        longer = [each._replace(passes=PASSES[2]) for each in field[:LENGTHENED]]
        return self._climbed(field + longer, _schedules)

    def _climbed(
        self, starts: Iterable[Setting], moves: Callable[[Setting], Iterator[Setting]]
    ) -> list[Setting]:
        field = self._ranked(starts)
        for _ in range(CLIMBS):
            field = self._ranked([*field, *moves(field[0])])
        return field

    def _earned(self, setting: Setting, split: Split) -> float:
        log, test = self._files_for(split, setting.costs)
        model, predictions = str(self._folder / "model"), self._folder / "predictions.txt"
        options = f"{setting.flags(split.arms)} -b 20 --holdout_off --cache --predict_only_model"
        self._ask("native", options, ["-d", str(log), "-f", model])
        self._ask("native", "-t", ["-d", str(test), "-i", model, "-p", str(predictions)])
        # Labels count from 1 either way, but only the older code's predictions do.
        arms = np.array(predictions.read_text().split(), int) - (LEGACY in setting.learner)
        if arms.min() < 0 or arms.max() >= split.arms:
            raise SystemExit(f"VW chose an arm that does not exist, with {options}.")
        return split.value_of(arms)

    def _files_for(self, split: Split, costs: tuple[int, int]) -> tuple[Path, Path]:
        paths = self._folder / f"log-{split.seed}{costs[0]}{costs[1]}", self._folder / f"test-{split.seed}"
        if not paths[0].exists():
            log, contexts = split.log, pl.concat([split.log.contexts, split.test_contexts])
            lines = [f"|u {line}\n" for line in features(contexts, len(contexts))]
            rows = zip(log.arms + 1, np.where(log.rewards, *costs), log.propensities, lines, strict=False)
            paths[0].write_text(
                "".join(f"{arm}:{cost}:{share:.6g} {line}" for arm, cost, share, line in rows)
            )
            paths[1].write_text("".join(lines[len(log) :]))
        return paths


def _around(value: float, ladder: tuple[float, ...]) -> tuple[float, ...]:
    place = ladder.index(value)
    return ladder[max(place - 1, 0) : place + 2]


def _rates(setting: Setting) -> Iterator[Setting]:
    return (setting._replace(rate=rate) for rate in _around(setting.rate, FINE_RATES))


def _variants(setting: Setting) -> Iterator[Setting]:
    yield from _rates(setting)
    if not setting.loss:
        yield from (setting._replace(costs=costs) for costs in COSTS)
    if LEGACY not in setting.learner:
        yield from (setting._replace(clip=clip) for clip in CLIPS)


def _schedules(setting: Setting) -> Iterator[Setting]:
    yield from _rates(setting)
    yield from (setting._replace(passes=passes) for passes in _around(setting.passes, PASSES))
