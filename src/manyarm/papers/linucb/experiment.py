"""The protocol: for each method and data size, tune on the early rows and replay on the later ones."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from manyarm import progress
from manyarm.bandit import Bandit
from manyarm.errors import InputError
from manyarm.evaluation.replay import replay
from manyarm.logs.log import Log
from manyarm.papers.ctr import Stretch
from manyarm.papers.linucb import published
from manyarm.papers.linucb.findings import Findings, Line, Trial
from manyarm.papers.linucb.methods import METHODS, Method
from manyarm.papers.running import TUNING_SHARE, clicks_in_order, expected_matches, quiet_workers
from manyarm.worlds import NewsWorld

_PROBE_ROWS = 100


class Plan(NamedTuple):
    world: NewsWorld
    rows: int
    sizes: Sequence[float]
    settings: int  # how many of each method's are tried


# Lighter traffic than the paper's: if few articles came and went, luck with them would decide it all.
FULL = Plan(NewsWorld(days=5.0, paper_features=True), 10_000_000, published.ALL_SIZES, 5)
# A small pool and many clicks, so that few rows teach something.
QUICK = Plan(NewsWorld(pool=6, days=0.5, click_rate=0.2, paper_features=True), 50_000, published.SIZES, 3)


def in_world(plan: Plan, seed: int) -> Findings:
    return replace(on_log(plan, plan.world.log(plan.rows, seed), seed), simulated=True)


def on_log(plan: Plan, log: Log, seed: int) -> Findings:
    log = clicks_in_order(log)
    left_out = _sizes_left_out(log[: round(len(log) * TUNING_SHARE)], plan.sizes)
    sizes = [size for size in plan.sizes if f"{size:.0%}" not in left_out]
    protocol = _Protocol(log, plan.settings, seed)
    with quiet_workers() as workers:
        obstacles = zip(METHODS, workers.map(functools.partial(_obstacle, log), METHODS), strict=True)
        left_out |= {method.name: reason for method, reason in obstacles if reason}
        methods = [method for method in METHODS if method.name not in left_out]
        jobs = [workers.submit(protocol.line, method, size) for size in sizes for method in methods]
        lines = [job.result() for job in progress.tracked(jobs, "Tuning and replaying")]
    return Findings(
        tuning_rows=len(protocol.tuning.log),
        evaluation_rows=len(protocol.evaluation.log),
        arms=len(log.arm_ids),
        mean_pool=float(log.pool_sizes.mean()),
        random_ctr=protocol.evaluation.random_ctr,
        sizes=sizes,
        omniscient=protocol.evaluation.omniscient(),
        lines=lines,
        left_out=left_out,
        log_notes=list(log.notes),
    )


class _Protocol:
    def __init__(self, log: Log, settings: int, seed: int) -> None:
        cut = round(len(log) * TUNING_SHARE)
        self.tuning, self.evaluation = Stretch(log[:cut], "tuning"), Stretch(log[cut:], "evaluation")
        # A warm start that was tuned on the rows that fitted its offset would look better than it is.
        self._warm_tuning = Stretch(log[cut // 2 : cut], "tuning the warm starts")
        self._log, self._settings, self._seed = log, settings, seed
        self._reward_sd = float(self.tuning.log.rewards.std()) or 1.0
        # Replay works on a copy, so one fit serves every data size.
        self._bandit = functools.cache(self._new_bandit)

    def line(self, method: Method, size: float) -> Line:
        warm, cut = method.model == "warm", len(self.tuning.log)
        stretch = self._warm_tuning if warm else self.tuning
        tuning = [
            Trial(
                setting, *stretch.replayed(self._bandit(method.spec(setting), cut - len(stretch.log)), size)
            )
            for setting in method.grid(self._settings, self._reward_sd)
        ]
        setting = _best_setting(tuning)
        buckets = self.evaluation.replayed(self._bandit(method.spec(setting), cut if warm else 0), size)
        return Line(setting, *buckets, method.name, method.spec(setting), size, tuning)

    def _new_bandit(self, spec: str, fitted_rows: int) -> Bandit:
        bandit = Bandit(spec, seed=self._seed)
        return bandit.fit(self._log[:fitted_rows]) if fitted_rows else bandit


def _best_setting(runs: Sequence[Trial]) -> float:
    """Scores are shared with neighbours, since a setting that hardly explores can win a replay by luck."""
    scores = np.pad(np.nan_to_num([one.deployment.value for one in runs]), 1, mode="edge")
    return runs[int(np.convolve(scores, [1, 2, 1], mode="valid").argmax())].setting


def _sizes_left_out(tuning: Log, sizes: Sequence[float]) -> dict[str, str]:
    """The sizes at which tuning would not even try each article in a pool once."""
    matches, needed = expected_matches(tuning), tuning.pools.sizes.max()
    return {
        f"{size:.0%}": "tuning would learn from fewer rows than a pool has arms"
        for size in sizes
        if matches * size < needed
    }


def _obstacle(log: Log, method: Method) -> str | None:
    """A short replay finds the limits that only the model knows, before the long work starts."""
    if reason := method.obstacle(log):
        return reason
    try:
        replay(method.preset, log[:_PROBE_ROWS], deployment=True)
    except InputError as error:
        return str(error).removesuffix(".")
    return None
