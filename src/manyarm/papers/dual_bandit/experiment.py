"""The whole experiment: tune by simulated A/B tests, then train and test afresh at each size."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor, Future
from itertools import product
from typing import NamedTuple

import numpy as np

from manyarm import progress
from manyarm.bandit import Bandit
from manyarm.papers.dual_bandit.findings import Findings, Line, Panel, Tuning
from manyarm.papers.dual_bandit.methods import LOGGER, METHODS, OUR_SPEC, OURS, SKYLINE, Method
from manyarm.papers.dual_bandit.plan import Plan
from manyarm.papers.running import quiet_workers, seeds_for
from manyarm.report.terminal import training_notes_withheld
from manyarm.training.report import Training
from manyarm.worlds import RecoWorld


class _Outcome(NamedTuple):
    ctr: float
    training: Training


_Trial = dict[str, _Outcome]  # by spec


class _Shop(NamedTuple):
    """Where one panel's trials take place."""

    world: RecoWorld
    logger: str

    def trial(self, specs: Iterable[str], size: int, test_users: int, seed: int) -> _Trial:
        """A seed's larger logs extend its smaller ones, and its test users are in none of them."""
        log, outcomes = self.world.logged(size, self.logger, seed), {}
        for spec in dict.fromkeys(specs):
            bandit = Bandit(spec, seed=seed).fit(log)
            assert bandit.training is not None
            ctr = self.world.ab_test(bandit, test_users, seed, deterministic=True)
            outcomes[spec] = _Outcome(ctr.value, bandit.training)
        return outcomes


def in_world(plan: Plan, seed: int) -> Findings:
    tuning, judging = seeds_for(seed, plan.tuning_repeats, plan.repeats)
    shops = [_Shop(*pair) for pair in product(map(RecoWorld, plan.products), plan.loggers)]
    specs = [method.spec(value) for method in METHODS for value in _grid(plan, method)]
    # A thousand fits would each give their advice. The findings count those that did not converge.
    with training_notes_withheld(), quiet_workers() as workers:
        jobs = [
            [workers.submit(it.trial, specs, plan.tuning_users, plan.validation_users, one) for one in tuning]
            for it in shops
        ]
        tuned = [_tuned(plan, trials) for trials in _finished(jobs, "Tuning")]
        panels = [_panel(plan, *pair, judging, workers) for pair in zip(shops, tuned, strict=True)]
    return Findings(plan, panels)


def _grid(plan: Plan, method: Method) -> Sequence[float]:
    return {"alpha": plan.alphas, "lam": plan.lams, None: ()}[method.option]


def _tuned(plan: Plan, trials: Sequence[_Trial]) -> dict[str, Tuning]:
    tuned = {}
    for method in METHODS:
        if method.option:
            ctrs = [
                (value, float(np.mean([trial[method.spec(value)].ctr for trial in trials])))
                for value in _grid(plan, method)
            ]
            best, _ = max(ctrs, key=lambda pair: pair[1])
            simpler = method.ends.get(best)
            tuned[method.name] = Tuning(method.option, best, simpler.name if simpler else None, ctrs)
    return tuned


def _panel(plan: Plan, shop: _Shop, tuned: dict[str, Tuning], seeds: list[int], workers: Executor) -> Panel:
    specs = {it.name: it.spec(tuned[it.name].value if it.option else None) for it in METHODS}
    specs[OURS] = OUR_SPEC
    jobs = [
        [workers.submit(shop.trial, specs.values(), size, plan.test_users, seed) for size in plan.sizes]
        for seed in seeds
    ]
    repeats = _finished(jobs, f"Testing {shop.world.products} products, {shop.logger} logger")
    lines = {}
    for name, spec in specs.items():
        outcomes = [[trial[spec] for trial in trials] for trials in repeats]
        lines[name] = Line(
            spec,
            [[it.ctr for it in row] for row in outcomes],
            sum(not it.training.converged for row in outcomes for it in row),
            tuned.get(name),
            [row[-1].training.options for row in outcomes] if name == OURS else [],
        )
    for name, policy in ((LOGGER, shop.logger), (SKYLINE, "skyline")):
        ctrs = [shop.world.ab_test(policy, plan.test_users, seed).value for seed in seeds]
        lines[name] = Line(policy, [[ctr] * len(plan.sizes) for ctr in ctrs])
    return Panel(shop.world.products, shop.logger, lines)


def _finished(jobs: Sequence[Sequence[Future[_Trial]]], label: str) -> list[list[_Trial]]:
    for job in progress.tracked([job for row in jobs for job in row], label):
        job.result()
    return [[job.result() for job in row] for row in jobs]
