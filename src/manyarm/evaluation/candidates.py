"""The policies that `compare` judges and `train` fits: those that are named, or else the usual ones."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from manyarm.bandit import Bandit
from manyarm.errors import InputError
from manyarm.evaluation.extent import Extent
from manyarm.evaluation.verdict import BEST_FIXED
from manyarm.logs.lists import open_arms
from manyarm.logs.log import Log
from manyarm.logs.partitions import of_partitions
from manyarm.policies.policy import Policy
from manyarm.policies.presets import DEFAULT_FLOOR
from manyarm.policies.specs import as_policy, with_options

_BASELINES = ("uniform", BEST_FIXED)
_FOR_SEVERAL = ("auto", "weighted-sum", "gini")
_TRAINED, _UNIFORM_WITHIN = "log-dual-bandit", 0.1
# The usual candidates each work out at most so many scores, or so many for each row of a longer log.
_MOST_SCORES, _MOST_SCORES_A_ROW = 10**9, 256


def usual_policy(log: Log) -> str:
    """The one to fit when none is named."""
    several, extent = len(log.objectives) > 1, Extent.of(log)
    if extent.wide or (extent.affords_training and not extent.affords_linear):
        return f"gini:model={_TRAINED}" if several else _TRAINED
    return "gini" if several else "auto"


def usual_candidates(log: Log, extent: Extent, notes: list[str]) -> list[str]:
    if extent.wide:
        return [usual_policy(log)]
    if len(log.objectives) > 1:
        return list(_FOR_SEVERAL) if extent.affords_linear else [usual_policy(log)]
    affordable = {"linucb": extent.affords_linear}
    if log.items is not None or log.chunks[0].affinities:
        affordable["hybrid-linucb"] = extent.affords_hybrid
    affordable["auto"] = True
    # Where the logger chose uniformly, a counterfactual loss has no bias to undo.
    if not extent.affords_linear or max(of_partitions(_skew, log)) > _UNIFORM_WITHIN:
        affordable[_TRAINED] = extent.affords_training
    if slow := [name for name, fits in affordable.items() if not fits]:
        notes.append(
            f"Left out {', '.join(slow)}, as too slow on {extent.arms:,} arms x {extent.width:,} features. "
            "To judge any policy all the same, name it with --policy."
        )
    return [name for name, fits in affordable.items() if fits]


def _skew(log: Log) -> float:
    return float(np.abs(log.propensities * open_arms(log) - 1.0).max())


def check_scores(log: Log, scores_a_row: float) -> None:
    if scores_a_row > max(_MOST_SCORES / len(log), _MOST_SCORES_A_ROW):
        raise InputError(
            f"Each candidate would score {scores_a_row:,.0f} arms for each of {len(log):,} rows, and the "
            f"limit is {_MOST_SCORES:,} scores. Give each row's own candidates with --pool, group the arms, "
            f"or take the latest {int(_MOST_SCORES / scores_a_row):,} rows. Naming the policies with "
            "--policy (policies= in Python) lifts the limit."
        )


def labelled(policies: Any) -> dict[str, Policy]:
    """The baselines and then these, each with a floor, under a label of its own."""
    if isinstance(policies, str | Mapping) or not isinstance(policies, Iterable):
        policies = [policies]
    candidates: dict[str, Policy] = {}
    for given in (*_BASELINES, *policies):
        policy = given.policy if isinstance(given, Bandit) else as_policy(given)
        name = label = policy.spec
        has_own = "floor" in policy.options or (policy.floor and policy.preset is None)
        if not has_own and policy.floor < DEFAULT_FLOOR and policy.name != "uniform":
            policy = with_options(policy, floor=DEFAULT_FLOOR)
        copies = 1
        while candidates.setdefault(label, policy) != policy:
            copies += 1
            label = f"{name} #{copies}"
    return candidates
