"""Walking candidates forward through a log: each is judged on rows later than any that it has fitted."""

import functools
import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from manyarm.engine.fitting import fit
from manyarm.engine.memory import Memory
from manyarm.engine.settling import rebalanced
from manyarm.estimators.sums import Sums
from manyarm.estimators.values import Evidence, robust_terms
from manyarm.evaluation.outcome_model import OutcomeModel
from manyarm.evaluation.targets import Served
from manyarm.evaluation.weighing import Scales, row_cuts
from manyarm.logs.log import Log
from manyarm.models import Trained
from manyarm.numerics.arrays import Floats
from manyarm.policies.policy import Policy
from manyarm.policies.specs import PRESETS, with_options

_RETRAINING_GROWTH = 1.4


class Trial(NamedTuple):
    evidence: list[Evidence]
    terms: Sums  # each candidate's doubly robust terms, then the logged rewards
    drawn: bool  # whether any candidate's chances in lower slots came from draws


def walk_forward(
    log: Log,
    policies: Sequence[Policy],
    cuts: Sequence[int],
    ridges: Sequence[float],
    seed: int,
    report: Callable[[int], None],
    lenders: Mapping[int, int] = MappingProxyType({}),
) -> list[Trial]:
    """Judge the rows between each two `cuts`, having fitted all rows before the first of them.

    There is a trial for each of the log's first objectives, as many as there are `ridges`. A policy that has
    a lender is that earlier one under another balance, and borrows its model.
    """
    memories = [Memory.new(policy, seed, declared=True) for policy in policies]
    singles = [only(log, [name]) for name in log.objectives[: len(ridges)]]
    models = [OutcomeModel(single, ridge) for single, ridge in zip(singles, ridges, strict=True)]
    scales = Scales(log, seed)
    cap = scales.cap
    evidence: list[list[list[Evidence]]] = [[[] for _ in policies] for _ in models]
    terms: list[list[Sums]] = [[] for _ in models]
    for fitted, start, stop in zip([0, *cuts], cuts, cuts[1:], strict=False):
        earlier, later = log[fitted:start], log[start:stop]
        for model, single in zip(models, singles, strict=True):
            model.fit(single[fitted:start])
        for index, policy in enumerate(policies):
            training = memories[index].training
            if index in lenders:
                memories[index] = rebalanced(memories[lenders[index]], policy, earlier)
            elif not isinstance(policy.model, Trained):
                fit(memories[index], earlier)
            elif training is None or start >= _RETRAINING_GROWTH * training.rows:
                # What is saved will have been tuned and trained on all rows at once.
                memories[index] = Memory.new(policy, seed, declared=True)
                fit(memories[index], log[:start])
        for row, chunk in scales.batches(later):
            predictions = [model.predict(later, chunk) for model in models]
            columns: list[list[Floats]] = [[] for _ in models]
            for index, memory in enumerate(memories):
                rows = scales.weighed(Served(memory, later), chunk, row, predictions[0])
                # Where weights have a tail like 1/w², those over a cap average twice the cap.
                cut = float(cap * np.count_nonzero(rows.weights > cap))
                rows = rows._replace(weights=np.minimum(rows.weights, cap))
                for objective, predicted in enumerate(predictions):
                    rows = rows.about(chunk.rewards[:, objective], predicted) if objective else rows
                    assert rows.modelled is not None
                    evidence[objective][index].append(replace(rows.evidence(), cut_weight=cut))
                    columns[objective].append(robust_terms(rows.weights, rows.rewards, *rows.modelled))
            for objective, own in enumerate(columns):
                terms[objective].append(Sums.of(*own, chunk.rewards[:, objective], starts=rows.starts))
        report(stop)
    total = functools.partial(functools.reduce, operator.add)
    return [
        Trial(list(map(total, parts)), total(sums), scales.drawn)
        for parts, sums in zip(evidence, terms, strict=True)
    ]


def only(log: Log, objectives: Sequence[str]) -> Log:
    """The log with just these rewards, in this order."""
    if tuple(objectives) == log.objectives:
        return log
    columns = list(map(log.objectives.index, objectives))
    chunks = [replace(chunk, rewards=chunk.rewards[:, columns]) for chunk in log.chunks]
    return replace(log, chunks=chunks, objectives=tuple(objectives))


def tuned(
    policies: Sequence[Policy], log: Log, ridges: Sequence[float], seed: int, report: Callable[[int], None]
) -> list[Policy]:
    """Each policy with its unset options at the values that do best on the later half of `log`."""
    firsts = [(policy.rewarded or log.objectives)[0] for policy in policies]
    aims = [log.objectives.index(name) if name in log.objectives else 0 for name in firsts]
    spreads = log.rewards.reshape(len(log), -1).std(axis=0).tolist()
    settings = [_settings(policy, spreads[aim] or 1.0) for policy, aim in zip(policies, aims, strict=True)]
    rivals = [setting for options in settings if len(options) > 1 for setting in options]
    cuts = row_cuts(log, [0.5, 0.75, 1.0])
    trials = walk_forward(log, rivals, cuts, ridges[: max(aims) + 1], seed, report) if rivals else []
    values = zip(*(trial.terms.means for trial in trials), strict=True)
    return [
        options[int(np.argmax([next(values)[aim] for _ in options]))] if len(options) > 1 else options[0]
        for options, aim in zip(settings, aims, strict=True)
    ]


def _settings(policy: Policy, spread: float) -> list[Policy]:
    grids = dict(PRESETS[policy.preset].grids) if policy.preset in PRESETS else {}
    if "alpha" in grids:
        grids["alpha"] = [float(f"{alpha * spread:.2g}") for alpha in grids["alpha"]]
    unset = {name: values for name, values in grids.items() if name not in policy.options}
    return [
        with_options(policy, **dict(zip(unset, values, strict=True)))
        for values in itertools.product(*unset.values())
    ]
