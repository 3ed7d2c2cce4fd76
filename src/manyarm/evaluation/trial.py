"""Walking candidates forward through a log: each is judged on rows later than any that it has fitted."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

import numpy as np

from manyarm.engine.fitting import fit
from manyarm.engine.memory import Memory
from manyarm.engine.settling import rebalanced
from manyarm.estimators.values import robust_terms
from manyarm.evaluation.detail import Details
from manyarm.evaluation.outcome_model import OutcomeModel
from manyarm.evaluation.tally import Tally
from manyarm.evaluation.targets import Served
from manyarm.evaluation.weighing import Scales, row_cuts
from manyarm.logs.log import Log
from manyarm.models import Trained
from manyarm.policies.policy import Policy
from manyarm.policies.specs import PRESETS, with_options

_RETRAINING_GROWTH = 1.4
# Training holds its rows in memory, so on a long log a candidate trains on the latest so many.
MOST_TRAINING_ROWS = 1_000_000


def walk_forward(
    log: Log,
    policies: Sequence[Policy],
    cuts: Sequence[int],
    ridges: Sequence[float],
    seed: int,
    report: Callable[[int], None],
    lenders: Mapping[int, int] = MappingProxyType({}),
    details: Details | None = None,
) -> list[Tally]:
    """Judge the rows between each two `cuts`, having fitted all rows before the first of them.

    There is a tally for each of the log's first objectives, as many as there are `ridges`. A policy that has
    a lender is that earlier one under another balance, and borrows its model. `details` gets the others.
    """
    memories = [Memory.new(policy, seed, declared=True) for policy in policies]
    singles = [only(log, [name]) for name in log.objectives[: len(ridges)]]
    models = [OutcomeModel(single, ridge) for single, ridge in zip(singles, ridges, strict=True)]
    scales = Scales(log, seed)
    tallies = [Tally(single, len(log) - cuts[0], scales.cap) for single in singles]
    trained_at = [0] * len(policies)
    for fitted, start, stop in zip([0, *cuts], cuts, cuts[1:], strict=False):
        earlier, later = log[fitted:start], log[start:stop]
        for model, single in zip(models, singles, strict=True):
            model.fit(single[fitted:start])
        for index, policy in enumerate(policies):
            if index in lenders:
                memories[index] = rebalanced(memories[lenders[index]], policy, earlier)
            elif not isinstance(policy.model, Trained):
                fit(memories[index], earlier)
            elif start >= _RETRAINING_GROWTH * trained_at[index]:
                # What is saved will have been tuned and trained on all rows at once.
                memories[index], trained_at[index] = Memory.new(policy, seed, declared=True), start
                fit(memories[index], taught(policy, log[:start]))
        for row, chunk in scales.batches(later):
            batch = replace(later, chunks=[chunk])
            predictions = [model.predict(batch, chunk) for model in models]
            if details:
                details.begin(chunk)
            for index, memory in enumerate(memories):
                rows = scales.weighed(Served(memory, batch), chunk, row, predictions[0])
                assert rows.modelled is not None
                if details and index not in lenders:
                    terms = robust_terms(
                        np.minimum(rows.weights, tallies[0].cap), rows.rewards, *rows.modelled
                    )
                    details.add(index, terms, rows.weights, rows.shares)
                for objective, (tally, predicted) in enumerate(zip(tallies, predictions, strict=True)):
                    rows = rows.about(chunk.rewards[:, objective], predicted) if objective else rows
                    tally.add(index, rows.terms(chunk.users))
            for tally in tallies:
                tally.end_batch(scales.drawn)
        report(stop)
    return tallies


def taught(policy: Policy, log: Log) -> Log:
    """The rows that a candidate is fitted to."""
    return log[-MOST_TRAINING_ROWS:] if isinstance(policy.model, Trained) else log


def only(log: Log, objectives: Sequence[str]) -> Log:
    """The log with just these rewards, in this order."""
    if tuple(objectives) == log.objectives:
        return log
    columns = list(map(log.objectives.index, objectives))
    return replace(log.changed("rewards", lambda table: table[:, columns]), objectives=tuple(objectives))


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
    tallies = walk_forward(log, rivals, cuts, ridges[: max(aims) + 1], seed, report) if rivals else []
    values = zip(*(map(tally.value, range(len(rivals))) for tally in tallies), strict=True)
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
