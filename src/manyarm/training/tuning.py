"""Choosing the options that a user left unset.

Held-out clicks are too few to rank many policies by. So the search starts from the reward model that predicts
them best, which every row can tell, and moves only where a doubly robust estimate says so.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from manyarm.models.trained import Trained
from manyarm.numerics.arrays import Floats
from manyarm.progress import reporter
from manyarm.training.bends import Bends
from manyarm.training.focus import HINTED, Focus
from manyarm.training.heldout import Appraisal, Judge
from manyarm.training.losses import Loss, Terms
from manyarm.training.rows import Rows
from manyarm.training.scores import Weights
from manyarm.training.solver import solve

TUNED = ("alpha", "lam", "l2", "landmarks")
# How many clicks of the policy term one row of the value term counts for.
_BALANCES, _ADVISERS = (60.0, 10.0, 2.0, 0.3, 0.0), (2.0, 0.0)
_LAMBDAS = (0.0, 0.1, 0.5, 2.0)
_L2_STEP, _MOST_STEPS = 4.0, 12
# From the reward model's L2, candidates take up to so many of each step, until one loses this share of value.
_PATHS, _SETBACK = ((1 / 6, 3), (6.0, 1)), 0.02
_ITERATIONS, _TOLERANCE = 60, 0.2
_MOST_LANDMARKS, _FEWEST_LANDMARKS, _REWARDS_A_LANDMARK = 512, 32, 2
_MOST_CELLS, _MOST_LANDMARK_WEIGHTS = 2**25, 2**16
# In standard errors of the held-out likelihood: what a lower L2 must gain, and what landmarks must.
_CLEAR, _WORTHWHILE = 1.0, 2.0


class _Fit(NamedTuple):
    model: Trained
    weights: Weights
    errors: Floats  # each held-out row's cross-entropy

    def beats(self, rival: _Fit, standard_errors: float) -> bool:
        gains = rival.errors - self.errors
        return bool(gains.sum() > standard_errors * math.sqrt(gains @ gains) + _TOLERANCE)


class _Candidate(NamedTuple):
    model: Trained
    appraisal: Appraisal
    lead: float  # over the first candidate


def untuned(model: Trained, rows: Rows) -> Trained:
    """Cautious values for what is unset, which is where the search starts."""
    cautious: dict[str, Any] = {"alpha": 1.0, "lam": 0.0, "l2": _first_l2(rows), "landmarks": 0}
    return replace(model, **{name: value for name, value in cautious.items() if getattr(model, name) is None})


def tuned(model: Trained, rows: Rows, held: Rows, focused: bool) -> Trained:
    """`model` with every option set. Candidates are fitted to `rows`, and judged on `held`.

    `focused` says that the last fit will have a `Focus`, which changes what L2 means.
    """
    report = reporter("Tuning", 3)
    count = _landmarks_for(rows, len(held)) if model.landmarks is None else model.landmarks
    if focused and (focus := Focus.learned(rows, HINTED)):
        rows, held = focus.applied_to(rows), focus.applied_to(held)
    fit = None if model.landmarks else _reward_model(rows, held)
    report(1)
    if count:
        bends = Bends.learned(rows, count)
        bent = bends.added_to(rows), bends.added_to(held)
        curved = _reward_model(*bent)
        if fit is None or curved.beats(fit, _WORTHWHILE):
            (rows, held), fit = bent, curved
        else:
            count = 0
    assert fit is not None
    report(2)
    first = untuned(replace(model, landmarks=count, l2=fit.model.l2 if model.l2 is None else model.l2), rows)
    if any(getattr(model, name) is None for name in ("alpha", "lam", "l2")):
        judge = Judge(held, _advisers(fit, rows, model.clip), model.clip or math.inf)
        first = _searched(model, first, Terms(rows, model), judge, fit.weights)
    report(3)
    return first


def _searched(model: Trained, first: Trained, terms: Terms, judge: Judge, start: Weights) -> Trained:
    """Each alpha or lambda has a best L2 of its own, so each gets a path of them."""

    def tried(settings: Trained, near: Weights) -> Weights:
        # Where a loss is not convex, a warm start would find a policy that the final fit does not.
        convex = settings.alpha == 1.0 or settings.log
        iterations = min(_ITERATIONS, settings.iterations)
        weights = solve(Loss(terms, settings), iterations, _TOLERANCE, near if convex else None).weights
        appraisal = judge.appraise(weights)
        lead = appraisal.lead_over(found[0].appraisal) if found else 0.0
        found.append(_Candidate(settings, appraisal, lead))
        return weights

    found: list[_Candidate] = []
    changes: list[dict[str, Any]] = [{}]
    if model.alpha is None:
        changes = [{"alpha": _alpha_for(balance, terms)} for balance in _BALANCES]
    if model.lam is None:
        changes = [change | {"lam": lam} for change in changes for lam in _LAMBDAS]
    for change in changes:
        start = tried(replace(first, **change), start)
        head = found[-1]
        for step, most in _PATHS if model.l2 is None else ():
            last, weights = head, start
            for _ in range(most):
                weights = tried(_stepped(last.model, step), weights)
                if found[-1].lead < last.lead - _SETBACK * found[0].appraisal.direct:
                    break
                last = found[-1]
    return max(found, key=lambda candidate: candidate.lead).model


def _advisers(fit: _Fit, rows: Rows, clip: float | None) -> list[Weights]:
    """The reward model, and fits that also take a click as ranking its arm above the rest of the pool."""
    model, advisers = replace(_stepped(fit.model, _PATHS[0][0]), clip=clip), [fit.weights]
    terms = Terms(rows, model)
    for balance in _ADVISERS:
        loss = Loss(terms, replace(model, alpha=_alpha_for(balance, terms)))
        advisers.append(solve(loss, _ITERATIONS, _TOLERANCE, advisers[-1]).weights)
    return advisers


def _reward_model(rows: Rows, held: Rows) -> _Fit:
    """The logistic regression with the most L2 that is not clearly too much for the held-out rewards."""
    terms, rewards = Terms(rows, Trained()), held.column("rewards")

    def fitted(model: Trained, start: Weights | None) -> _Fit:
        weights = solve(Loss(terms, model), _ITERATIONS, _TOLERANCE, start).weights
        logits = np.concatenate([weights.shown_scores(part, rows.items) for part in held.parts])
        return _Fit(model, weights, np.logaddexp(0.0, logits) - rewards * logits)

    best = first = fitted(Trained(alpha=1.0, l2=_first_l2(rows)), None)
    for step, margin in ((1.0 / _L2_STEP, _CLEAR), (_L2_STEP, 0.0)):
        for _ in range(_MOST_STEPS):
            fit = fitted(_stepped(best.model, step), best.weights)
            if not fit.beats(best, margin):
                break
            best = fit
        if best is not first:
            break
    return best


def _stepped(model: Trained, step: float) -> Trained:
    return replace(model, l2=_rounded(step * (model.l2 or 0.0)))


def _first_l2(rows: Rows) -> float:
    """Rare rewards seldom come with large effects."""
    return _rounded(0.25 * rows.mean_square / max(rows.mean_reward * (1.0 - rows.mean_reward), 1e-3))


def _alpha_for(balance: float, terms: Terms) -> float:
    if not balance:
        return 0.0
    rest = _rounded(terms.value.unit / (balance * terms.policy.unit + terms.value.unit))
    return round(1.0 - rest, 15)


def _landmarks_for(rows: Rows, more_rows: int) -> int:
    count = min(
        _MOST_LANDMARKS,
        len(rows.rewarded) // _REWARDS_A_LANDMARK,
        _MOST_LANDMARK_WEIGHTS // len(rows.items),
        _MOST_CELLS // (len(rows) + more_rows) - rows.width,
    )
    return count if count >= _FEWEST_LANDMARKS and rows.width > 1 else 0


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")
