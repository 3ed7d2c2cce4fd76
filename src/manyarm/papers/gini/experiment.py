"""The protocol: tune every method on some seeds, then judge it on others, as objectives are added."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from manyarm import progress
from manyarm.evaluation.balanced import Balanced
from manyarm.evaluation.reach import Reach
from manyarm.evaluation.simulate import simulate_in
from manyarm.numerics.arrays import Floats
from manyarm.papers.gini import methods
from manyarm.papers.gini.findings import Findings, Line
from manyarm.papers.gini.methods import MIXED, OURS, PURE, SEVERAL, SINGLES, STAGES, USERS
from manyarm.papers.running import Options, quiet_workers, seeds_for, tuned
from manyarm.policies import gini
from manyarm.worlds import MusicWorld


class Plan(NamedTuple):
    world: MusicWorld
    rounds: int
    tuning_seeds: int
    judging_seeds: int
    settings: int  # how many values of each option are tried
    methods: Sequence[str] = SEVERAL  # beside those with one objective


FULL = Plan(MusicWorld(), 30_000, 2, 10, 4)
# A quick run would end before `gini` had measured its scales.
QUICK = Plan(MusicWorld(6), 800, 1, 4, 1, [it for it in SEVERAL if it != OURS])


def in_world(plan: Plan, seed: int) -> Findings:
    seeds = seeds_for(seed, plan.tuning_seeds, plan.judging_seeds)
    tuning, judging = ([Reach(plan.world, plan.rounds, it) for it in own] for own in seeds)
    entrants = [(USERS, it) for it in SINGLES] + [(stage, it) for stage in STAGES for it in plan.methods]
    stages: dict[str, dict[str, Line]] = {stage: {} for stage in STAGES}

    def entered(stage: str, method: str) -> Line:
        grids = {name: values[: plan.settings] for name, values in methods.GRIDS.get(method, {}).items()}
        fixed = {}
        if method == MIXED:
            pure = stages[stage][PURE].options
            fixed = {"ridge": pure["ridge"], "floor": pure["epsilon"]}

        def score(options: Options) -> float:
            runs = _runs(method, fixed | options, STAGES[stage], tuning)
            return sum(it.objectives[SINGLES[method]].lift if method in SINGLES else it.gini for it in runs)

        options = fixed | tuned(grids, score)
        runs = list(_runs(method, options, STAGES[stage], judging))
        lifts = {name: [it.objectives[name].lift for it in runs] for name in runs[0].objectives}
        return Line(options, lifts, [it.gini for it in runs], [it.optimum for it in runs])

    with quiet_workers() as workers:
        for stage, method in progress.tracked(entrants, "Tuning and judging"):
            stages[stage][method] = workers.submit(entered, stage, method).result()
    logged, expected = np.mean(list(map(_correlations, judging)), axis=0).tolist()
    return Findings(plan.world.playlists, plan.rounds, *seeds, stages, logged, expected)


def _runs(
    method: str, options: Options, objectives: Sequence[str], reaches: list[Reach]
) -> Iterator[Balanced]:
    for reach in reaches:
        policy = methods.policy(method, options, objectives, reach)
        run = simulate_in(reach, policy, reach.yardstick(gini(objectives))).balance
        assert run is not None
        yield run


def _correlations(reach: Reach) -> Floats:
    log, means, _ = next(reach.world.blocks(reach.rounds, reach.seed))
    gaps = (means - means.mean(axis=1, keepdims=True)).reshape(-1, means.shape[2])
    return np.array([np.corrcoef(log.rewards.T), np.corrcoef(gaps.T)])
