"""Walking candidates forward through a log: each is judged on rows later than any that it has fitted."""

import functools
import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from manyarm.cluster.tasks import mapped
from manyarm.engine.fitting import fit, fit_each
from manyarm.engine.memory import Memory
from manyarm.engine.settling import rebalanced
from manyarm.estimators.sums import Sums
from manyarm.estimators.values import robust_terms
from manyarm.evaluation.detail import Details
from manyarm.evaluation.reward_model import RewardModel
from manyarm.evaluation.tally import Tally
from manyarm.evaluation.targets import Served
from manyarm.evaluation.weighing import Weigher, row_cuts
from manyarm.logs.log import Log
from manyarm.logs.partitions import of_partitions, over_partitions
from manyarm.models.base import Model
from manyarm.policies.policy import Policy
from manyarm.policies.specs import PRESETS, with_options

_RETRAINING_GROWTH = 1.4
# Training holds its rows in memory, so on a long log a candidate trains on the latest so many.
MOST_TRAINING_ROWS = 1_000_000


def walk_forward(
    log: Log,
    policies: Sequence[Policy],
    cuts: Sequence[int],
    reward_models: Sequence[Model],
    seed: int,
    report: Callable[[int], None],
    lenders: Mapping[int, int] = MappingProxyType({}),
    details: Details | None = None,
) -> list[Tally]:
    """Judge the rows between each two `cuts`, having fitted all rows before the first of them.

    There is a tally for each of the log's first objectives, as many as there are `reward_models`. A policy
    that has a lender is that earlier one under another rule or balance, and borrows its model. `details` gets
    the others.
    """
    memories = [Memory.new(policy, seed, declared=True) for policy in policies]
    singles = [only(log, [name]) for name in log.objectives[: len(reward_models)]]
    models = [RewardModel(kind, it.objectives) for it, kind in zip(singles, reward_models, strict=True)]
    weigher = Weigher(log, seed)
    tallies = [Tally(single, len(log) - cuts[0], weigher.cap) for single in singles]
    own = [index for index in range(len(policies)) if index not in lenders]
    trained = [index for index in own if policies[index].trains]
    retrainings = _retrainings(cuts)
    # What is saved will have been tuned and trained on all rows at once, so no training waits for another.
    lessons = [(policies[it], taught(policies[it], log[:start])) for start in retrainings for it in trained]
    newly_trained = mapped(functools.partial(_trained, seed), lessons)
    for fitted, start, stop in zip([0, *cuts], cuts, cuts[1:], strict=False):
        earlier = log[fitted:start]
        for model, single in zip(models, singles, strict=True):
            model.fit(single[fitted:start])
        fit_each([memories[index] for index in own if index not in trained], earlier)
        for index in trained if start in retrainings else ():
            memories[index] = next(newly_trained)
        rebalancing = {it: (memories[lenders[it]], policies[it]) for it in lenders if policies[it].balance}
        rebalanced_ones = mapped(functools.partial(_rebalanced, earlier), rebalancing.values())
        for index, lender in lenders.items():
            lent = replace(memories[lender], policy=policies[index])
            memories[index] = next(rebalanced_ones) if index in rebalancing else lent
        blanks = [tally.blank() for tally in tallies], details and details.blank(start)
        panel = _Panel(memories, own, models, weigher, *blanks, start)
        for parts, detail in over_partitions(panel.judged, log[start:stop]):
            for tally, part in zip(tallies, parts, strict=True):
                tally.include(part)
            if details and detail:
                details.include(detail)
        report(stop)
    return tallies


class _Panel(NamedTuple):
    """All that it takes to judge a step's rows."""

    memories: list[Memory]
    detailed: list[int]
    models: list[RewardModel]
    weigher: Weigher
    tallies: list[Tally]
    details: Details | None
    start: int

    def judged(self, log: Log, first_row: int) -> tuple[list[Tally], Details | None]:
        weigher, tallies = self.weigher.from_row(self.start + first_row), [it.blank() for it in self.tallies]
        details = self.details and self.details.blank(self.start + first_row)
        for row, chunk in weigher.batches(log):
            batch = replace(log, chunks=[chunk])
            predictions = [model.predict(batch, chunk) for model in self.models]
            if details:
                details.begin(chunk)
            for index, memory in enumerate(self.memories):
                rows = weigher.weighed(Served(memory, batch), chunk, row, predictions[0])
                assert rows.modelled is not None
                if details and index in self.detailed:
                    terms = robust_terms(np.minimum(rows.weights, weigher.cap), rows.rewards, *rows.modelled)
                    details.add(index, terms, rows.weights, rows.shares)
                for objective, (tally, predicted) in enumerate(zip(tallies, predictions, strict=True)):
                    rows = rows.about(chunk.rewards[:, objective], predicted) if objective else rows
                    tally.add(index, rows.terms(chunk.users))
            for tally in tallies:
                tally.end_batch(weigher.drawn)
        return tallies, details


def _retrainings(cuts: Sequence[int]) -> list[int]:
    starts = [cuts[0]]
    for start in cuts[1:-1]:
        starts += [start] if start >= _RETRAINING_GROWTH * starts[-1] else []
    return starts


def _trained(seed: int, lesson: tuple[Policy, Log]) -> Memory:
    fit(memory := Memory.new(lesson[0], seed, declared=True), lesson[1])
    return memory


def _rebalanced(log: Log, borrower: tuple[Memory, Policy]) -> Memory:
    return rebalanced(*borrower, log)


def taught(policy: Policy, log: Log) -> Log:
    """The rows that a candidate is fitted to."""
    return log[-MOST_TRAINING_ROWS:] if policy.trains else log


def only(log: Log, objectives: Sequence[str]) -> Log:
    """The log with just these rewards, in this order."""
    if tuple(objectives) == log.objectives:
        return log
    columns = list(map(log.objectives.index, objectives))
    return replace(log.changed("rewards", lambda table: table[:, columns]), objectives=tuple(objectives))


def tuned(
    policies: Sequence[Policy], log: Log, models: Sequence[Model], seed: int, report: Callable[[int], None]
) -> list[Policy]:
    """Each policy with its unset options at the values that do best on the later half of `log`."""
    firsts = [(policy.rewarded or log.objectives)[0] for policy in policies]
    aims = [log.objectives.index(name) if name in log.objectives else 0 for name in firsts]
    sums = functools.reduce(
        operator.add, of_partitions(lambda it: Sums.of(*it.rewards.reshape(len(it), -1).T), log)
    )
    spreads = np.sqrt(sums.products.diagonal() / sums.rows).tolist()
    settings = [_settings(policy, spreads[aim] or 1.0) for policy, aim in zip(policies, aims, strict=True)]
    rivals = [setting for options in settings if len(options) > 1 for setting in options]
    cuts = row_cuts(log, [0.5, 0.75, 1.0])
    models, lenders = models[: max(aims) + 1], _lenders([it for it in settings if len(it) > 1])
    tallies = walk_forward(log, rivals, cuts, models, seed, report, lenders) if rivals else []
    values = zip(*(map(tally.value, range(len(rivals))) for tally in tallies), strict=True)
    return [
        options[int(np.argmax([next(values)[aim] for _ in options]))] if len(options) > 1 else options[0]
        for options, aim in zip(settings, aims, strict=True)
    ]


def _lenders(settings: Sequence[list[Policy]]) -> dict[int, int]:
    """A policy's settings that differ only in their rule would fit the same model."""
    keys = [(owner, it.model) for owner, options in enumerate(settings) for it in options]
    return {place: first for place, key in enumerate(keys) if (first := keys.index(key)) < place}


def _settings(policy: Policy, spread: float) -> list[Policy]:
    grids = dict(PRESETS[policy.preset].grids) if policy.preset in PRESETS else {}
    if "alpha" in grids:
        grids["alpha"] = [float(f"{alpha * spread:.2g}") for alpha in grids["alpha"]]
    unset = {name: values for name, values in grids.items() if name not in policy.options}
    return [
        with_options(policy, **dict(zip(unset, values, strict=True)))
        for values in itertools.product(*unset.values())
    ]
