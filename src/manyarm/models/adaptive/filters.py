"""Each arm's own linear weights, under several hypotheses about how they move.

Filter 0 holds that they stay. The next ones hold that they stray from filter 0's, each at its own rate. The
last ones hold that everything changed at some row, and start afresh whenever the evidence turns against them.
All arms share the trust in each hypothesis, since one arm's clicks are too few to tell.

Variances are in units of the noise. A filter keeps the prior covariance less the posterior's, so zeros mean
no data, and idle time only shrinks it: uncertainty grows up to the prior's and no further.
"""

import math
from typing import NamedTuple

import numpy as np

from manyarm.models.base import Learned, zeros
from manyarm.numerics.arrays import Floats, Ints, aligned_zeros
from manyarm.numerics.jit import kernel, pasted, slow_step, step
from manyarm.numerics.packed import (
    SPARSE,
    add_outer,
    add_scaled,
    dot,
    fill,
    is_mostly_zero,
    multiply,
    outer,
    packed_place,
    packed_size,
    rescale,
    sparse_dot,
    sparse_outer,
)

STILL, FIRST_DRIFTING, FIRST_RESTARTED, FILTERS = 0, 1, 4, 6
# Features past these keep a variance, but no covariances.
DENSE = 128
FIRST_PRIOR = 0.2
# An arm's marks: how many rows it has learned, and its first and last.
COUNT, FIRST_ROW, LAST_ROW, LAST_TICK = range(4)
# Rows of `hypotheses`. RECORD is the log evidence since the last review.
TRUST, RATE, BIRTH, RECORD = range(4)
# A hypothesis with less trust than this is not consulted. It goes on learning, so that it can come back.
NEGLIGIBLE = 0.02
# Per restarted filter: the trust that it starts with, and that at which it gives up and starts again.
_RESTARTS = np.array([[5e-3, 1e-3], [5e-4, 1e-6]])
# At row n, this / n of all trust is shared out again, so that a long calm rules nothing out for good.
_SHARED_OUT = 0.3
# No one row counts for more than this in log evidence.
_MOST_EVIDENCE = 2.0
_MOST_SURPRISE = 1.2


class Filters(NamedTuple):
    weights: Floats  # arms x filters x objectives x features
    explained: Floats  # arms x filters x packed
    explained_rest: Floats  # arms x filters x features past the dense ones
    marks: Floats  # arms x 4
    priors: Floats  # each weight's variance
    hypotheses: Floats  # 4 x filters
    # Filters x objectives: a restarted filter's mean target, which it expects of arms that it has not seen.
    levels: Floats
    # Scratch.
    settled: Floats  # the still filter's mean for each objective
    gain: Floats
    errors: Floats  # filters x objectives
    surprises: Floats
    outer: Floats
    nonzeros: Ints
    places: Ints
    memo: Floats


_PRIOR, _LEADER, _SPARSE_ENTRIES = range(3)
_NAMES = (
    "weights",
    "explained",
    "explained_rest",
    "marks",
    "shared_priors",
    "shared_hypotheses",
    "shared_levels",
)


def start_filters(homes: int, objectives: int, width: int, prior: float) -> Learned:
    dense, hypotheses = min(width, DENSE), zeros(4, FILTERS)
    hypotheses[TRUST, :FIRST_RESTARTED] = 1.0 / FIRST_RESTARTED
    arrays = (
        zeros(homes, FILTERS, objectives, width),
        zeros(homes, FILTERS, packed_size(dense)),
        zeros(homes, FILTERS, width - dense),
        zeros(homes, 4),
        np.full(width, prior),
        hypotheses,
        zeros(FILTERS, objectives),
    )
    return dict(zip(_NAMES, arrays, strict=True))


def bind_filters(learned: Learned) -> Filters:
    _, _, objectives, width = learned["weights"].shape
    dense = min(width, DENSE)
    return Filters(
        *(learned[name] for name in _NAMES),
        settled=np.zeros(objectives),
        gain=np.zeros(width),
        errors=np.zeros((FILTERS, objectives)),
        surprises=np.zeros(FILTERS),
        outer=aligned_zeros(packed_size(dense), np.float64),
        nonzeros=np.zeros(dense, np.int64),
        places=np.zeros(packed_size(dense // SPARSE), np.int64),
        memo=np.zeros(8),
    )  # type: ignore[misc]


@step
def has_data(filters: Filters, home: int, which: int) -> bool:
    return filters.marks[home, LAST_ROW] > filters.hypotheses[BIRTH, which]  # type: ignore[no-any-return]


@step
def kept_share(filters: Filters, home: int, which: int, tick: float) -> float:
    """How much of what a filter knew at the arm's last row still holds."""
    if not has_data(filters, home, which):
        return 0.0
    rate = filters.hypotheses[RATE, which]
    return math.exp(-rate * (tick - filters.marks[home, LAST_TICK])) if rate > 0.0 else 1.0


@step
def is_drifting(which: int) -> bool:
    return FIRST_DRIFTING <= which < FIRST_RESTARTED


@slow_step
def meet_context(filters: Filters, x: Floats) -> None:
    prior, leader = 0.0, 0
    for i in range(len(x)):
        prior += filters.priors[i] * x[i] * x[i]
    for which in range(FILTERS):
        leader = which if filters.hypotheses[TRUST, which] > filters.hypotheses[TRUST, leader] else leader
    dense = x[: len(filters.nonzeros)]
    filters.memo[_PRIOR], filters.memo[_LEADER], filters.memo[_SPARSE_ENTRIES] = prior, leader, 0.0
    if is_mostly_zero(dense):
        filters.memo[_SPARSE_ENTRIES] = sparse_outer(dense, filters.nonzeros, filters.places, filters.outer)
    else:
        outer(dense, filters.outer)


@step
def _shift(
    filters: Filters, x: Floats, home: int, which: int, objective: int, kept: float, settled: float
) -> float:
    """How far a filter's mean lies from the still one's."""
    own = dot(filters.weights[home, which, objective], x)
    shift = kept * (own - settled) if is_drifting(which) else kept * own - settled
    return float(shift + (1.0 - kept) * filters.levels[which, objective])


@pasted
def expect(filters: Filters, x: Floats, home: int, tick: float, out: Floats) -> None:
    """The mean that `believe` gives, for each objective."""
    fill(out, 0.0)
    if filters.marks[home, COUNT] > 0.0:
        settled, total = filters.settled, 0.0
        for objective in range(len(out)):
            settled[objective] = dot(filters.weights[home, STILL, objective], x)
        for which in range(FILTERS):
            trust = filters.hypotheses[TRUST, which]
            if trust >= NEGLIGIBLE:
                total, kept = total + trust, kept_share(filters, home, which, tick)
                for objective in range(len(out) if which != STILL else 0):
                    out[objective] += trust * _shift(
                        filters, x, home, which, objective, kept, settled[objective]
                    )
        for objective in range(len(out)):
            out[objective] = settled[objective] + out[objective] / total


@pasted
def believe(
    filters: Filters, x: Floats, home: int, objective: int, tick: float, with_variance: bool
) -> tuple[float, float, float]:
    """The mean, the variance in units of the noise, and the variance between the hypotheses' means.

    The most trusted filter's covariance stands in for the others', each aged at its own rate.
    """
    if filters.marks[home, COUNT] == 0.0:
        return 0.0, float(filters.memo[_PRIOR]), 0.0
    settled = dot(filters.weights[home, STILL, objective], x)
    total = mean = square = known = 0.0
    for which in range(FILTERS):
        trust = filters.hypotheses[TRUST, which]
        if trust < NEGLIGIBLE:
            continue
        kept, shift = kept_share(filters, home, which, tick), 0.0
        if which != STILL:
            shift = _shift(filters, x, home, which, objective, kept, settled)
        total += trust
        mean += trust * shift
        square += trust * shift * shift
        known += trust * kept * kept
    mean /= total
    explained, leader = 0.0, int(filters.memo[_LEADER])
    if with_variance and has_data(filters, home, leader):
        entries, matrix = int(filters.memo[_SPARSE_ENTRIES]), filters.explained[home, leader]
        if entries:
            explained = sparse_dot(matrix, filters.places[:entries], filters.outer)
        else:
            explained = dot(matrix, filters.outer)
        rest = filters.explained_rest[home, leader]
        for i in range(len(rest)):
            explained += rest[i] * x[DENSE + i] ** 2
    variance = max(filters.memo[_PRIOR] - explained * known / total, 0.0)
    return settled + mean, variance, max(square / total - mean * mean, 0.0)


@slow_step
def update_filters(filters: Filters, x: Floats, home: int, targets: Floats, row: float, tick: float) -> None:
    """Leaves each filter's `errors` and `surprises` from before the row, and the still filter's `gain`."""
    dense, gain = len(filters.nonzeros), filters.gain
    for which in range(FILTERS - 1, -1, -1):
        kept = kept_share(filters, home, which, tick)
        matrix, rest = filters.explained[home, which], filters.explained_rest[home, which]
        if kept < 1.0:
            rescale(matrix, kept * kept)
            rescale(rest, kept * kept)
        multiply(matrix, x[:dense], gain)
        for i in range(len(rest)):
            gain[dense + i] = rest[i] * x[dense + i]
        for i in range(len(x)):
            gain[i] = filters.priors[i] * x[i] - gain[i]
        surprise = filters.surprises[which] = 1.0 + max(dot(x, gain), 0.0)
        add_outer(matrix, 1.0 / surprise, gain[:dense])
        for i in range(len(rest)):
            rest[i] += gain[dense + i] ** 2 / surprise
        for objective in range(len(targets)):
            weights = filters.weights[home, which, objective]
            rescale(weights, kept)
            if is_drifting(which) and filters.marks[home, COUNT] > 0.0:
                add_scaled(weights, 1.0 - kept, filters.weights[home, STILL, objective])
            if which >= FIRST_RESTARTED:
                level, age = filters.levels[which, objective], row - filters.hypotheses[BIRTH, which]
                level = level if age > 1.0 else 0.0
                weights[0] += (1.0 - kept) * level
                rate = 1.0 / (max(age, 0.0) + 1.0 / filters.priors[0])
                filters.levels[which, objective] = level + rate * (targets[objective] - level)
            error = filters.errors[which, objective] = targets[objective] - dot(x, weights)
            add_scaled(weights, error / surprise, gain)
    marks = filters.marks[home]
    marks[FIRST_ROW] = marks[FIRST_ROW] if marks[COUNT] > 0.0 else row
    marks[COUNT], marks[LAST_ROW], marks[LAST_TICK] = marks[COUNT] + 1.0, row, tick


@step
def mixed_error(filters: Filters, objective: int) -> tuple[float, float]:
    """After an update: the error of the mixture, and what the row says of the noise variance.

    Only so much of an error is put down to what was not known. Else, with few rows for each arm, a
    prior that is too wide and a noise that is too low would bear each other out.
    """
    error = noise = 0.0
    for which in range(FILTERS):
        trust, own = filters.hypotheses[TRUST, which], filters.errors[which, objective]
        error += trust * own
        noise += trust * own * own / min(filters.surprises[which], _MOST_SURPRISE)
    return error, noise


@step
def log_evidence(error: float, rival_error: float, usual_square: float, most: float) -> float:
    """For one prediction against another. It weighs errors alone, as rewards are seldom normal."""
    evidence = 0.5 * (rival_error * rival_error - error * error) / usual_square
    return min(max(evidence, -most), most)


@slow_step
def reweigh(hypotheses: Floats, errors: Floats, mixed: float, usual_square: float, row: float) -> None:
    trusts, total = hypotheses[TRUST], 0.0
    for which in range(FILTERS):
        evidence = log_evidence(errors[which, 0], mixed, usual_square, _MOST_EVIDENCE)
        trusts[which] *= math.exp(evidence)
        hypotheses[RECORD, which] += evidence
        total += trusts[which]
    rescale(trusts, 1.0 / total)
    for which in range(FILTERS):
        if which < FIRST_RESTARTED:
            trusts[which] += _SHARED_OUT / (row + 1.0) / FIRST_RESTARTED
        elif trusts[which] < _RESTARTS[which - FIRST_RESTARTED, 1]:
            trusts[which], hypotheses[BIRTH, which] = _RESTARTS[which - FIRST_RESTARTED, 0], row
    total = 0.0
    for which in range(FILTERS):
        total += trusts[which]
    rescale(trusts, 1.0 / total)


@step
def trust_the_still(hypotheses: Floats) -> None:
    """For when the order of rows can be no evidence."""
    fill(hypotheses[TRUST], 0.0)
    hypotheses[TRUST, STILL] = 1.0


@slow_step
def change_prior(
    matrix: Floats, weights: Floats, feature: int, old: float, new: float, column: Floats
) -> None:
    """Swap the prior variance of one dense weight, as an observation of it, perhaps a negative one, would."""
    for i in range(len(column)):
        column[i] = -matrix[packed_place(i, feature)]
    column[feature] = min(max(column[feature] + old, 0.0), old)
    added = 1.0 / new - 1.0 / old
    share = added / (1.0 + added * column[feature])
    add_outer(matrix, share, column)
    matrix[packed_size(feature) + feature] += new - old
    for objective in range(len(weights)):
        add_scaled(weights[objective], -share * weights[objective, feature], column)


@kernel
def restate_arms(filters: Filters, shifts: Floats, priors: Floats) -> None:
    """Move each arm's prior mean by its `shifts`, arms x objectives x features, and change the variances."""
    dense, gain, old = len(filters.nonzeros), filters.gain, filters.priors
    column = filters.outer[:dense]
    for home in range(len(shifts)):
        for which in range(FILTERS):
            if not has_data(filters, home, which):
                continue
            matrix, rest = filters.explained[home, which], filters.explained_rest[home, which]
            weights = filters.weights[home, which]
            # What the data have explained stays where it was, and the rest follows the prior.
            for objective in range(len(weights)):
                for i in range(len(gain)):
                    gain[i] = shifts[home, objective, i] / old[i]
                multiply(matrix, gain[:dense], column)
                add_scaled(weights[objective], -1.0, column)
                for i in range(len(rest)):
                    weights[objective, dense + i] -= rest[i] * gain[dense + i]
            for i in range(dense):
                if priors[i] != old[i] and matrix[packed_size(i) + i] != 0.0:
                    # A mean that came from another filter, or from a level, must not grow as data would.
                    borrowed = is_drifting(which) or (which != STILL and i == 0)
                    change_prior(
                        matrix, weights[: 0 if borrowed else len(weights)], i, old[i], priors[i], column
                    )
            for i in range(dense, len(gain)):
                if priors[i] != old[i] and rest[i - dense] != 0.0:
                    left = max(old[i] - rest[i - dense], 0.0)
                    kept = 1.0 / (1.0 + left * (1.0 / priors[i] - 1.0 / old[i]))
                    rest[i - dense] = priors[i] - kept * left
                    for objective in range(0 if is_drifting(which) else len(weights)):
                        weights[objective, i] *= kept
    fill(old, 0.0)
    add_scaled(old, 1.0, priors)
