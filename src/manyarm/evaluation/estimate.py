"""The value of a fixed policy, from a log that another policy wrote."""

import functools
import operator
from dataclasses import replace
from typing import Any

import numpy as np

from manyarm.bandit import check_log, checked_seed, copied_memory
from manyarm.errors import InputError, unknown_name
from manyarm.estimators.values import METHODS, MODELLED_METHODS, Estimate, RewardScale
from manyarm.evaluation.outcome_model import CrossFitted
from manyarm.evaluation.targets import ByPlace, Served, given
from manyarm.evaluation.weighing import Scales
from manyarm.logs.log import Log


def estimate(
    target: Any,
    log: Log,
    method: str = "dr",
    *,
    predictions: Any = None,
    assumption: str | None = None,
    seed: int = 0,
) -> Estimate:
    """The mean reward that `target` would earn, with a 95% interval. Weights are not clipped.

    `target` is a bandit, which does not learn here, or a rows x arms array of probabilities with arms in
    sorted order. For a log with positions it may be rows x arms x positions. A bandit that was fitted to
    this very log will look better than it is: `compare` keeps the two apart.

    `predictions` are expected rewards in the same shapes. Without them, "dm" and "dr" cross-fit a model.

    For lists the value is per slot. The `assumption` on clicks is "item-position" if the propensities are
    marginal, and "cascade" or, if asked, "none" if they are conditional. `seed` is for the draws that stand
    in where a bandit has too many ways to fill a list.
    """
    check_log(log)
    if method not in METHODS:
        raise unknown_name("method", method, METHODS)
    if not len(log) or len(log.objectives) != 1:
        raise InputError(f"log is {log}: an estimate needs at least one row, and exactly one reward.")
    scales = Scales(log, checked_seed(seed), assumption)
    shares: Served | ByPlace
    if isinstance(target, np.ndarray | list | tuple) or hasattr(target, "__array__"):
        shares = given("target", target, log, distribution=True)
    else:
        shares = Served(copied_memory(target), log, own_arms=True)
    predict: ByPlace | None = None
    if method in MODELLED_METHODS:
        predict = CrossFitted(log).predict if predictions is None else given("predictions", predictions, log)
    parts = (
        scales.weighed(shares, chunk, start, predict(chunk, start) if predict else None).evidence()
        for start, chunk in scales.batches(log)
    )
    result = functools.reduce(operator.add, parts).estimate(method, RewardScale.of(log.rewards))
    return replace(
        result, assumption=scales.assumption, propensity_kind=log.propensity_kind, drawn=scales.drawn
    )
