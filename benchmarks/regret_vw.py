"""The search for Vowpal Wabbit's best setting on one problem.

On the first seed, it tries every way of exploring at three learning rates, then every model with the best
way, and under drift SquareCB with rates that never decay. It then changes one thing at a time in the leader.
The best eight go on to a second seed, and the best four of those to all five. Settings are ranked by the
rewards that they earned, since writing predictions takes longer than learning. The winner is run again with
predictions, which give its expected regret.
"""

import itertools
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from machine import HERE, clean_environment
from peers import PEERS, python_of
from regret_examples import VERSION, Examples
from regret_problems import PROBLEMS, Episode

EXPLORERS = (
    "--epsilon 0",
    "--epsilon 0.05",
    "--squarecb --gamma_scale 10",
    "--squarecb --gamma_scale 100",
    "--squarecb --gamma_scale 1000",
    "--squarecb --gamma_scale 1000 --elim --mellowness 0.01",
    "--regcb --mellowness 0.001",
    # Without --regcb, --regcbopt is ignored.
    "--regcb --regcbopt --mellowness 0.001",
    "--regcb --regcbopt --mellowness 0.1",
    "--cover 4 --nounif --psi 0.01",
    "--bag 4 --greedify",
)
RATES = (0.05, 0.5, 2)
STEADY_EXPLORERS, STEADY_RATES = EXPLORERS[2:4], (0.05, 0.15, 0.5)
FINE_RATES = (0.002, 0.005, 0.015, 0.05, 0.15, 0.5, 1, 2, 5, 15, 50)
# The costs of a reward of 1 and of 0. Weights start at 0, so the later pairs are optimistic.
COSTS = ((-1, 0), (-0.9, 0.1), (0, 1))
CLIMBS = 3
# How many settings go on, and to how many seeds.
HEATS = ((8, 2), (4, 5))


class Model(NamedTuple):
    line_per_arm: bool  # lets arms share weights; without it each has its own for every feature
    terms: str = ""


class Setting(NamedTuple):
    explorer: str
    model: Model
    rate: float
    decay: str = ""
    costs: tuple[float, float] = COSTS[0]

    @property
    def learning(self) -> str:
        return " ".join(f"{self.explorer} {self.model.terms} -l {self.rate} {self.decay}".split())

    def options(self, arms: int) -> str:
        driver = "--cbify_ldf" if self.model.line_per_arm else f"--cbify {arms} --cbify_cs"
        return f"{driver} {self.learning} --loss0 {self.costs[0]} --loss1 {self.costs[1]}"


def models_for(episode: Episode) -> list[Model]:
    if episode.chunk.contexts is None:
        return [Model(True), Model(True, "--noconstant")]
    if episode.log.items is not None:
        return [Model(True, terms) for terms in ("-q ui", "-q ui -q ua", "-q ua", "")]
    own = [Model(False), Model(False, "-q uu")]
    # A class has no rate in common with the others, but a visitor's keenness is common to all arms.
    shared = [Model(True, "-q ua"), Model(True, "-q ua --cubic uua")]
    return own + shared if PROBLEMS[episode.name].group == "clicks" else own


class Wabbit(ExitStack):
    """Its process, and its files, are made only when the cache lacks a result."""

    def __init__(self, episodes: list[Episode]) -> None:
        super().__init__()
        self.episodes, self._examples = episodes, {}
        self._arms = len(episodes[0].log.arm_ids)

    def best(self) -> tuple[str, list[float]]:
        """The winner's options, and its regret on each seed."""
        winner = self.winner()
        regrets = [self._cached("regret", winner, episode, self._regret) for episode in self.episodes]
        return winner.options(self._arms), regrets

    def winner(self) -> Setting:
        models = models_for(self.episodes[0])
        decays = ("", "--power_t 0") if PROBLEMS[self.episodes[0].name].drifts else ("",)
        field = self._ranked(Setting(way, models[0], rate) for way in EXPLORERS for rate in RATES)
        variants = itertools.product(models, RATES, decays)
        field = self._ranked([*field, *(Setting(field[0].explorer, *variant) for variant in variants)])
        # A rate that never decays needs exploration that never stops, which the leader may lack.
        steady = itertools.product(STEADY_EXPLORERS, models[:1], STEADY_RATES, decays[1:])
        field = self._ranked([*field, *itertools.starmap(Setting, steady)])
        for _ in range(CLIMBS):
            field = self._ranked([*field, *_neighbours(field[0], models, decays)])
        for kept, seeds in HEATS:
            field = self._ranked(field[:kept], seeds)
        return field[0]

    def both_ways(self, setting: Setting, episode: Episode) -> tuple[float, float]:
        """The rewards earned in the native driver, and in a Python loop with draws of its own."""
        path = self._examples_for(episode, True).path
        cost = self._ask("looped", f"--cb_explore_adf -b 20 {setting.learning}", str(path), episode.seed)
        return self._earned(setting, episode), episode.rounds - cost

    def _ranked(self, settings, seeds: int = 1) -> list[Setting]:
        def earned(setting: Setting) -> float:
            return sum(self._cached("earned", setting, each, self._earned) for each in self.episodes[:seeds])

        return sorted(dict.fromkeys(settings), key=earned, reverse=True)

    def _cached(self, figure: str, setting: Setting, episode: Episode, measure) -> float:
        key = f"vw {PEERS['vowpalwabbit'].version} {VERSION} {figure} {setting.options(self._arms)}"
        return episode.cached(key, lambda: measure(setting, episode))

    def _earned(self, setting: Setting, episode: Episode, *files: str) -> float:
        path = self._examples_for(episode, setting.model.line_per_arm).path
        options = f"--cb_explore_adf -b 20 --random_seed {episode.seed} {setting.options(self._arms)}"
        # With one line for a round, VW reports only the cost beyond each round's lowest.
        most = episode.rounds if setting.model.line_per_arm else float(episode.rewards.max(axis=1).sum())
        return most - self._ask("native", options, ["-d", str(path), *files])

    def _regret(self, setting: Setting, episode: Episode) -> float:
        predictions = self._folder / "predictions.txt"
        earned = self._earned(setting, episode, "-p", str(predictions))
        places = self._examples_for(episode, setting.model.line_per_arm).places(predictions)
        if earned != (read := episode.rewards[np.arange(episode.rounds), places].sum()):
            raise SystemExit(f"VW reports a reward of {earned}, but its predictions earn {read}.")
        return episode.regret_of(places)

    def _examples_for(self, episode: Episode, line_per_arm: bool) -> Examples:
        key = episode.seed, line_per_arm
        if key not in self._examples:
            self._examples[key] = Examples(episode, line_per_arm, self._folder)
            self._examples[key].write()
        return self._examples[key]

    def _ask(self, *job: object) -> float:
        print(json.dumps(job), file=self._worker.stdin, flush=True)
        if not (answer := self._worker.stdout.readline()):
            raise SystemExit(f"VW failed on {job}.")
        return float(answer)

    @cached_property
    def _folder(self) -> Path:
        return Path(self.enter_context(tempfile.TemporaryDirectory()))

    @cached_property
    def _worker(self) -> subprocess.Popen:
        if not (python := python_of("vowpalwabbit")).exists():
            raise SystemExit("Vowpal Wabbit is not installed: run benchmarks/install_peers.py.")
        print(f"Running VW on {self.episodes[0].name}", file=sys.stderr)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [python, HERE / "regret_worker.py"]
        return self.enter_context(subprocess.Popen(command, env=clean_environment(), **pipes))


def _neighbours(setting: Setting, models: list[Model], decays: tuple[str, ...]) -> Iterator[Setting]:
    place = FINE_RATES.index(setting.rate)
    rates = FINE_RATES[max(place - 1, 0) : place + 2]
    for field, values in zip(Setting._fields, (EXPLORERS, models, rates, decays, COSTS), strict=True):
        yield from (setting._replace(**{field: value}) for value in values)
