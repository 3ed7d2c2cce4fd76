"""The value of a fixed policy, from a log that another policy wrote."""

import functools
import operator
from dataclasses import replace
from typing import Any

import numpy as np

from manyarm.bandit import checked_seed, copied_memory
from manyarm.errors import InputError, unknown_name
from manyarm.estimators.methods import DEFAULT_METHOD, METHODS, MODELLED_METHODS, Estimator, Terms
from manyarm.estimators.scan import scanned
from manyarm.estimators.values import Estimate, Evidence
from manyarm.evaluation.check import screened
from manyarm.evaluation.reward_model import cross_fitted
from manyarm.evaluation.targets import ByPlace, Given, Served, offers_all
from manyarm.evaluation.weighing import Weigher
from manyarm.logs.log import Chunk, LogLike, as_log
from manyarm.logs.pages import page_starts
from manyarm.numerics.threads import in_parallel


def estimate(
    target: Any,
    log: LogLike,
    method: str = DEFAULT_METHOD,
    *,
    predictions: Any = None,
    assumption: str | None = None,
    anytime: bool = False,
    seed: int = 0,
) -> Estimate:
    """The mean reward that `target` would earn, with a 95% interval.

    `target` is a bandit, which does not learn here, or a rows x arms array of probabilities with arms in
    sorted order. For a log with positions it may be rows x arms x positions. A bandit that was fitted to
    this very log will look better than it is: `compare` keeps the two apart.

    `predictions` are expected rewards in the same shapes. Without them, a method that needs a model
    cross-fits one. With `anytime`, the interval holds however often you look at the growing log.

    For lists the value is per slot. The `assumption` on clicks is "item-position" if the propensities are
    marginal, and "cascade" or, if asked, "none" if they are conditional. `seed` is for the draws that stand
    in where a bandit has too many ways to fill a list.
    """
    log = as_log(log)
    if method not in METHODS:
        raise unknown_name("method", method, METHODS)
    if not len(log) or len(log.objectives) != 1:
        raise InputError(f"log is {log}: an estimate needs at least one row, and exactly one reward.")
    weigher = Weigher(log, checked_seed(seed), assumption)
    is_array, checks = isinstance(target, np.ndarray | list | tuple) or hasattr(target, "__array__"), None
    if not is_array or (method in MODELLED_METHODS and predictions is None):
        log, checks = screened(log)
    shares: Served | ByPlace
    if is_array:
        shares = Given("target", target, log, distribution=True)
    else:
        shares = Served(copied_memory(target), log, own_arms=True)
    predict: ByPlace | None = None
    if method in MODELLED_METHODS:
        predict = cross_fitted(log) if predictions is None else Given("predictions", predictions, log)
    estimator = Estimator.on(log, method)
    plain = weigher.assumption is None and offers_all(log.pools, len(log.arm_ids))

    def terms(start: int, chunk: Chunk) -> Terms:
        if plain and isinstance(shares, Given) and (quick := _scanned_terms(shares, predict, chunk, start)):
            return quick
        return weigher.weighed(shares, chunk, start, predict(chunk, start) if predict else None).terms(
            chunk.users
        )

    def evidence(low: int, high: int) -> Evidence:
        parts = (estimator.evidence(terms(low + row, it)) for row, it in weigher.batches(log[low:high]))
        return functools.reduce(operator.add, parts)

    # Arrays can be read by several threads. A bandit or a model shares out its own work.
    given = plain and log.pages is None and isinstance(shares, Given) and isinstance(predict, Given | None)
    ranges = in_parallel(evidence, len(log), len(log) * len(log.arm_ids) if given else 0)
    result = estimator.estimate(functools.reduce(operator.add, ranges), 1 if anytime else 0)
    return replace(
        result,
        assumption=weigher.assumption,
        propensity_kind=log.propensity_kind,
        drawn=weigher.drawn,
        estimated=log.estimated,
        leaks=tuple(checks.leaks) if checks else (),
        notes=tuple(map(str, checks.problems)) if checks else (),
    )


def _scanned_terms(target: Given, predict: ByPlace | None, chunk: Chunk, start: int) -> Terms | None:
    """In one pass over the arrays. None if they have a fault, which the slower way will name."""
    read = predict.unchecked if isinstance(predict, Given) else predict
    found = scanned(target.unchecked(chunk, start), read(chunk, start) if read else None, chunk.arms)
    if found is None:
        return None
    modelled, starts = (
        (found[1], found[2]) if read else None,
        None if chunk.pages is None else page_starts(chunk.pages),
    )
    return Terms(found[0] / chunk.propensities, chunk.rewards[:, 0], modelled, starts, users=chunk.users)
