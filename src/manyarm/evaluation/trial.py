"""Walking candidates forward through a log: each is judged on rows later than any that it has fitted."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from manyarm.engine.fitting import fit
from manyarm.engine.memory import Memory
from manyarm.estimators.sums import Sums
from manyarm.estimators.values import Evidence, robust_terms
from manyarm.evaluation.outcome_model import OutcomeModel
from manyarm.evaluation.targets import Served
from manyarm.evaluation.weighing import Scales, row_cuts
from manyarm.logs.log import Log
from manyarm.models import Trained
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
    ridge: float,
    seed: int,
    report: Callable[[int], None],
) -> Trial:
    """Judge the rows between each two `cuts`, having fitted all rows before the first of them."""
    memories = [Memory.new(policy, seed, declared=True) for policy in policies]
    model, scales = OutcomeModel(log, ridge), Scales(log, seed)
    cap = scales.cap
    evidence: list[list[Evidence]] = [[] for _ in policies]
    terms = []
    for fitted, start, stop in zip([0, *cuts], cuts, cuts[1:], strict=False):
        earlier, later = log[fitted:start], log[start:stop]
        model.fit(earlier)
        for index, policy in enumerate(policies):
            training = memories[index].training
            if not isinstance(policy.model, Trained):
                fit(memories[index], earlier)
            elif training is None or start >= _RETRAINING_GROWTH * training.rows:
                # What is saved will have been tuned and trained on all rows at once.
                memories[index] = Memory.new(policy, seed, declared=True)
                fit(memories[index], log[:start])
        for row, chunk in scales.batches(later):
            predictions, columns = model.predict(later, chunk), []
            for memory, parts in zip(memories, evidence, strict=True):
                rows = scales.weighed(Served(memory, later), chunk, row, predictions)
                assert rows.modelled is not None
                # Where weights have a tail like 1/w², those over a cap average twice the cap.
                cut = cap * np.count_nonzero(rows.weights > cap)
                weights = np.minimum(rows.weights, cap)
                parts.append(replace(rows._replace(weights=weights).evidence(), cut_weight=float(cut)))
                columns.append(robust_terms(weights, rows.rewards, *rows.modelled))
            terms.append(Sums.of(*columns, rows.rewards, starts=rows.starts))
        report(stop)
    total = functools.partial(functools.reduce, operator.add)
    return Trial([total(parts) for parts in evidence], total(terms), scales.drawn)


def tuned(
    policies: Sequence[Policy], log: Log, ridge: float, seed: int, report: Callable[[int], None]
) -> list[Policy]:
    """Each policy with its unset options at the values that do best on the later half of `log`."""
    spread = float(log.rewards.std()) or 1.0
    settings = [_settings(policy, spread) for policy in policies]
    rivals = [setting for options in settings if len(options) > 1 for setting in options]
    cuts = row_cuts(log, [0.5, 0.75, 1.0])
    values = iter(walk_forward(log, rivals, cuts, ridge, seed, report).terms.means if rivals else ())
    return [
        options[int(np.argmax([next(values) for _ in options]))] if len(options) > 1 else options[0]
        for options in settings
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
