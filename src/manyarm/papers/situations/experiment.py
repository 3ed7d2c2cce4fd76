"""The protocol: tune every method on some seeds, then judge it on others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from manyarm import progress
from manyarm.papers.running import Options, seeds_for
from manyarm.papers.situations import methods
from manyarm.papers.situations.findings import (
    ALL,
    KINDS,
    SLOTS,
    Figures,
    Findings,
    Line,
    Play,
    Precision,
    Trial,
    curve,
)
from manyarm.papers.situations.methods import BASELINES, CONTEXTUAL, DIRECTED, GUARDED
from manyarm.papers.situations.playing import Arena
from manyarm.situations import pick_threshold
from manyarm.worlds import DiaryWorld

# A method, and its options.
Entrant = tuple[str, Options]


class Plan(NamedTuple):
    world: DiaryWorld
    rounds: int
    tuning_seeds: int
    judging_seeds: int
    settings: int  # how many of each method's are tried


FULL = Plan(DiaryWorld(), 10_000, 4, 10, 12)
QUICK = Plan(DiaryWorld(100), 250, 1, 3, 2)


def in_world(plan: Plan, seed: int) -> Findings:
    tuning, judging = seeds_for(seed, plan.tuning_seeds, plan.judging_seeds)
    trials = _trials(plan, tuning)
    precision = _precision(plan.world, tuning[0])
    entrants = chosen(trials, precision.threshold)
    plays = _played(plan, list(entrants.values()), judging, "Judging")
    plays += _yardsticks(plan, entrants[DIRECTED], judging)
    entrants[methods.HEAD_START] = entrants[DIRECTED]
    entrants |= {name: ("oracle", {}) for name in (methods.ONE_LIST, methods.BY_ACTIVITY)}
    lines = {
        name: Line(*entrant, {kind: Figures.of([play.of(kind) for play in own]) for kind in KINDS})
        for (name, entrant), own in zip(entrants.items(), plays, strict=True)
    }
    best_ten = {kind: curve([play.of(kind) for play in plays[0]], lambda it: it.best) for kind in KINDS}
    share = float(np.mean([play.critical.rounds.sum() for play in plays[0]])) / plan.rounds
    return Findings(
        plan.world.documents, plan.rounds, tuning, judging, share, best_ten, trials, lines, precision
    )


def chosen(trials: Sequence[Trial], threshold: float) -> dict[str, Entrant]:
    """The lines to judge, by name."""

    def among(*names: str) -> list[Trial]:
        return [it for it in trials if it.method in names]

    picks = {name: max(among(name), key=lambda it: it.ctr) for name in (*BASELINES, *GUARDED)}
    for name, rivals in ((methods.SAFEST_BASELINE, BASELINES), (methods.SAFEST_GUARDED, GUARDED)):
        picks[name] = min(among(*rivals), key=lambda it: it.critical_regret)
    tuned = {name: (it.method, it.options) for name, it in picks.items()}
    return tuned | {
        **{name: (method, {}) for method, name in methods.DEFAULTS.items()},
        methods.PICKED: (CONTEXTUAL, {"threshold": threshold}),
        methods.GROWING: (CONTEXTUAL, {"threshold": threshold, "grow": True}),
    }


def _trials(plan: Plan, seeds: Sequence[int]) -> list[Trial]:
    grids = methods.settings(plan.rounds * SLOTS)
    entrants = [(method, options) for method, grid in grids.items() for options in grid[: plan.settings]]
    return [
        Trial(*entrant, *np.mean([(it.of(ALL).ctr, it.critical.regret) for it in own], axis=0).tolist())
        for entrant, own in zip(entrants, _played(plan, entrants, seeds, "Tuning"), strict=True)
    ]


def _played(plan: Plan, entrants: Sequence[Entrant], seeds: Sequence[int], label: str) -> list[list[Play]]:
    """Entrants x seeds. There are no threads, since a call of `choose` holds the GIL."""
    plays: list[list[Play]] = [[] for _ in entrants]
    report = progress.reporter(label, len(entrants) * len(seeds))
    for seed in seeds:
        arena = Arena(plan.world, plan.rounds, seed)
        for entrant, own in zip(entrants, plays, strict=True):
            own.append(arena.play(methods.policy(plan.world, *entrant)))
            report(sum(map(len, plays)))
    return plays


def _yardsticks(plan: Plan, entrant: Entrant, seeds: Sequence[int]) -> list[list[Play]]:
    """The entrant after a whole run that is not counted, then the two oracles. Each has a play a seed."""
    plays, report = [], progress.reporter("Yardsticks", len(seeds))
    for seed in seeds:
        arena = Arena(plan.world, plan.rounds, seed)
        ahead = arena.play(methods.policy(plan.world, *entrant), head_start=plan.rounds)
        plays.append([ahead, arena.oracle(arena.diary.critical), arena.oracle(arena.diary.activities)])
        report(len(plays))
    return [list(own) for own in zip(*plays, strict=True)]


def _precision(world: DiaryWorld, seed: int) -> Precision:
    diary = world.diary(seed)
    picked = pick_threshold(world.ontologies, diary.groups)
    points = picked.thresholds.tolist(), picked.precisions.tolist()
    return Precision(len(diary.situations), len(diary.groups), picked.threshold, picked.precision, *points)
