"""The whole experiment: CTR by simulation and by replay, tracking, and the cost of particles."""

import functools
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from manyarm import progress
from manyarm.errors import InputError
from manyarm.evaluation.repeats import over_seeds
from manyarm.evaluation.replay import replay
from manyarm.evaluation.simulate import simulate
from manyarm.logs.log import Log
from manyarm.papers.drift.arenas import Arena, Replayed, Simulated
from manyarm.papers.drift.contest import Arenas, contest
from manyarm.papers.drift.findings import Contest, Cost, Findings
from manyarm.papers.drift.methods import METHODS, OTHER, PROPOSED, Method
from manyarm.papers.drift.tracking import KINDS, tracking
from manyarm.papers.running import TUNING_SHARE, clicks_in_order, expected_matches, quiet_workers, seeds_for
from manyarm.worlds import DriftWorld

# The paper simulates where it has over 50 arms, and replays where it has fewer.
_MANY_ARMS, _FEW_ARMS = 60, 10
_TIMINGS = 3


class Plan(NamedTuple):
    worlds: Sequence[str]
    simulated_rounds: int
    logged_rows: int
    tracked_rows: int
    timed_rounds: int
    tuning_seeds: int
    judging_seeds: int
    options: int  # how many of each method's are tuned
    particles: Sequence[int]
    methods: Sequence[Method] = METHODS
    moments: int = 50  # at which weights are held against the truth
    windows: int = 14  # of the curves of CTR


FULL = Plan(("jumping", "wandering"), 80_000, 500_000, 40_000, 5_000, 2, 5, 3, (8, 16, 32, 64, 128, 256))
_THE_PAPERS = [method for method in METHODS if method.role != OTHER]
QUICK = Plan(("jumping",), 700, 6_000, 8_000, 300, 1, 3, 1, (8, 32), _THE_PAPERS, moments=8, windows=4)


def in_world(plan: Plan, seed: int) -> Findings:
    tuning, judging = seeds_for(seed, plan.tuning_seeds, plan.judging_seeds)

    def arenas(by: str, kind: str, seeds: Sequence[int]) -> Arenas:
        return [functools.partial(_arena, plan, by, kind, seed) for seed in seeds]

    with quiet_workers() as workers:
        contests = [
            contest(
                by,
                kind,
                plan.methods,
                plan.options,
                arenas(by, kind, tuning),
                arenas(by, kind, judging),
                workers,
            )
            for kind in plan.worlds
            for by in ("simulation", "replay")
        ]
        jobs = [
            workers.submit(tracking, kind, plan.tracked_rows, plan.moments, tuning[0], judging)
            for kind in KINDS
        ]
        tracked = [job.result() for job in progress.tracked(jobs, "Tracking weights")]
    timed = Simulated(_world(plan.worlds[0], _MANY_ARMS), plan.timed_rounds, plan.windows, seed)
    costs = _costs(contests[0], plan.particles, lambda spec: simulate(spec, timed, timed.rounds).rounds)
    return Findings(contests, tracked, costs, [])


def on_log(plan: Plan, log: Log, seed: int) -> Findings:
    log = clicks_in_order(log)
    cut = round(len(log) * TUNING_SHARE)
    expected_matches(log[:cut])
    tuning = Replayed(log[:cut], "tuning", plan.windows, seed)
    judging = Replayed(log[cut:], "evaluation", plan.windows, seed)
    with quiet_workers() as workers:
        replayed = contest(
            "replay", None, plan.methods, plan.options, [lambda: tuning], [lambda: judging], workers
        )
    sample = log[: plan.timed_rounds * int(log.pools.sizes.max())]
    costs = _costs(replayed, plan.particles, lambda spec: max(replay(spec, sample).matched, 1))
    return Findings([replayed], [], costs, list(log.notes))


def _arena(plan: Plan, by: str, kind: str, seed: int) -> Arena:
    if by == "simulation":
        return Simulated(_world(kind, _MANY_ARMS), plan.simulated_rounds, plan.windows, seed)
    return Replayed(_world(kind, _FEW_ARMS).log(plan.logged_rows, seed), by, plan.windows, seed)


def _world(kind: str, arms: int) -> DriftWorld:
    # Far fewer rounds than the paper's million must still bring enough clicks to learn from.
    return DriftWorld(kind, arms, features=4, click_rate=0.1, paper_features=True)


def _costs(played: Contest, particles: Sequence[int], run: Callable[[str], int]) -> list[Cost]:
    """`run` plays a policy and returns its rounds. Nothing else runs meanwhile."""

    def microseconds(spec: str) -> float:
        start = time.process_time()
        rounds = run(spec)
        return 1e6 * (time.process_time() - start) / rounds

    cases = [(one, count) for one in played.lines if one.role == PROPOSED for count in particles]
    costs = []
    with quiet_workers() as workers:
        for one, count in progress.tracked(cases, "Timing particles"):
            spec = f"{one.policy},particles={count}"
            try:
                times = [workers.submit(microseconds, spec).result() for _ in range(_TIMINGS)]
            except InputError:
                # So many particles do not fit in memory for this log.
                continue
            costs.append(Cost(one.method, count, over_seeds(times)))
    return costs
