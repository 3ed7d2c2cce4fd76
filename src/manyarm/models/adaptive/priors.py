"""How large effects are, and how fast they drift, by the evidence. Variances are in units of the noise."""

import numpy as np

from manyarm.models.adaptive import filters as fl
from manyarm.models.adaptive.common import prior_means
from manyarm.models.adaptive.parts import NOISE, REVIEWED, ROWS, Parts
from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.packed import diagonal_places, unpack

# The grid of log variances, and the deviations on it of a group about its guess, and of a member about that.
_LOG_GRID = np.arange(-14.0, 9.0, 0.25)
_GROUP_SPREAD, _MEMBER_SPREAD = 1.5, 0.8
# A prior moves only if it is off by this factor, as each move is an update of every filter.
_SLACK = 1.25
# An arm's priors are so many times as wide as the estimate, for its intercept and its slopes. The best
# arms lie farther out than a normal prior expects, and they are the ones to find.
_WIDER = 8.0, 2.0
# In one review. Those that follow a sudden change have only a few rows to go by.
_FASTEST_GROWTH = 4.0
_FLAT, _TINY = 1e-6, 1e-12
# The ratio of one drifting filter's rate to the next.
_RATE_STEP = 4.0
# In ticks, and in multiples of the rows so far.
_SHORTEST_MEMORY, _LONGEST_MEMORY = 128.0, 2.0
# The noise is known only roughly, so the evidence from any number of weights is no firmer than from these.
_MOST_WEIGHTS = 500.0
_MOST_ARMS = 256
GUESS = 0.7


def guessed_size(rewards: Floats) -> float:
    """The variance of all effects together, before any evidence. It is small where rewards are rare."""
    squares = np.square(rewards - rewards.mean())
    if not squares.any():
        return GUESS
    return GUESS / float(np.mean(np.square(squares / squares.mean())))


def _log_evidence(
    means: Floats,
    explained: Floats,
    rest: Floats,
    priors: Floats,
    noise: float,
    absorbed: Floats | float = 0.0,
) -> Floats:
    """For each feature and each variance of the grid, from a stack of posteriors under `priors`.

    It is that of independent weights, in such a number and so well known that its slope is exact, and its
    curvature is that for moving all variances together. Each weight's own evidence would overshoot where
    features are correlated. Weights that shared ones have `absorbed` are small whatever their prior.
    """
    dense = explained.shape[1]
    shares, rest = explained / priors[:dense], rest / priors[dense:]
    freedom = np.r_[np.einsum("aii->i", shares), rest.sum(axis=0)].clip(0.0)
    curvature = np.r_[np.einsum("aij,aji->i", shares, shares), np.square(rest).sum(axis=0)]
    share = np.clip(curvature / np.maximum(freedom, _TINY), _TINY, 1.0 - _TINY)[:, None]
    squares = np.square(means).sum(axis=0) / (noise * priors)
    ratios = np.exp(_LOG_GRID) / priors[:, None]
    widened = 1.0 - share + share * ratios
    # Constants that do not depend on the ratio are left out, as they can be huge.
    fit = squares[:, None] * (ratios - 1.0) / widened
    count = np.maximum(freedom / share[:, 0] - absorbed, 0.0)[:, None]
    doubt = np.r_[count[:1], np.full_like(count[1:], count[1:].sum())] / _MOST_WEIGHTS
    return 0.5 * (fit - count * np.log(widened)) / (1.0 + doubt)  # type: ignore[no-any-return]


def _estimate(log_evidence: Floats, guess: float, spread: float) -> Floats:
    logs = log_evidence - 0.5 * ((_LOG_GRID - np.log(guess)) / spread) ** 2
    chances = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return np.exp(chances @ _LOG_GRID / chances.sum(axis=-1))  # type: ignore[no-any-return]


def _group(log_evidence: Floats, guess: float) -> tuple[float, Floats]:
    """The variance that is usual in a group of weights, and each member's own."""
    usual = float(_estimate(log_evidence.sum(axis=0), guess, _GROUP_SPREAD))
    return usual, _estimate(log_evidence, usual, _MEMBER_SPREAD)


def arm_priors(parts: Parts, guess: float, squares: Floats, absorbed: Floats) -> tuple[float, Floats]:
    """The usual variance of an arm's slopes, and the variance of each of its weights."""
    filters = parts.filters
    # Drift hides from the still filter, and lasting effects from one that forgets, so the larger counts.
    judges = {fl.STILL, int(filters.hypotheses[fl.TRUST].argmax())}
    estimates = []
    for which in judges:
        evidence = _arm_evidence(filters, which, parts.scales[NOISE, 0], absorbed)
        usual, slopes = _group(evidence[1:], 0.5 * guess / max(squares[1:].sum(), 1.0))
        estimates.append(np.r_[usual, _group(evidence[:1], 0.5 * guess)[0], slopes])
    widened = np.max(estimates, axis=0) * np.r_[_WIDER[1], _widening(len(squares))]
    usual, priors = float(widened[0]), widened[1:]
    used = _explained_variances(filters, np.flatnonzero(filters.marks[:, fl.COUNT]), fl.STILL).any(axis=0)
    close = np.abs(np.log(priors / filters.priors)) < np.log(_SLACK)
    priors = np.minimum(priors, _FASTEST_GROWTH * filters.priors)
    return usual, np.where(used, np.where(close, filters.priors, priors), usual)


def _widening(width: int) -> Floats:
    return np.r_[_WIDER[0], np.full(width - 1, _WIDER[1])]  # type: ignore[no-any-return]


def effect_size(parts: Parts, squares: Floats) -> float:
    """The variance of an arm's linear effects in all, as estimated."""
    return float(squares @ (parts.filters.priors / _widening(len(squares))))


def _arm_evidence(filters: fl.Filters, which: int, noise: float, absorbed: Floats) -> Floats:
    homes = np.argsort(-filters.marks[:, fl.LAST_ROW])[:_MOST_ARMS]
    homes = homes[filters.marks[homes, fl.LAST_ROW] > filters.hypotheses[fl.BIRTH, which]]
    means = filters.weights[homes, which, 0]
    if fl.is_drifting(which):
        # What it has forgotten, it has taken from the still filter. That is no evidence.
        ever = _explained_variances(filters, homes, fl.STILL)
        forgotten = 1.0 - _explained_variances(filters, homes, which) / np.where(ever > 0.0, ever, 1.0)
        means = means - forgotten.clip(0.0, 1.0) * filters.weights[homes, fl.STILL, 0]
    explained = unpack(filters.explained[homes, which], len(filters.nonzeros))
    return _log_evidence(
        means, explained, filters.explained_rest[homes, which], filters.priors, noise, absorbed
    )


def _explained_variances(filters: fl.Filters, homes: Ints, which: int) -> Floats:
    diagonal = filters.explained[homes[:, None], which, diagonal_places(len(filters.nonzeros))]
    return np.hstack([diagonal, filters.explained_rest[homes, which]])


def solve_common(parts: Parts, guess: float, squares: Floats, item_squares: Floats) -> tuple[Floats, Floats]:
    """The shared weights, with a variance by evidence for those of the context, the item and both.

    Also returns, for each context feature, how many arms' worth of its weights they have absorbed.
    """
    common = parts.common
    used = np.flatnonzero(common.precision[diagonal_places(len(common.terms))] > 0.0)
    precision = unpack(common.precision[None], len(common.terms))[0][np.ix_(used, used)]
    feature, trait = common.terms[used].T
    kinds, sizes = (feature > 0) + 2 * (trait > 0), squares[feature] * item_squares[trait]
    groups = [kinds == kind for kind in (1, 2, 3) if (kinds == kind).any()]
    guesses = [0.25 * guess / max(sizes[members].sum(), 1.0) for members in groups]
    priors = np.full(len(used), 1.0 / _FLAT)
    for members, variance in zip(groups, guesses, strict=True):
        priors[members] = variance
    for _ in range(2):
        covariance = np.linalg.inv(precision + np.diag(1.0 / priors))
        means, explained = covariance @ common.pull[0, used], np.diag(priors) - covariance
        shares = explained.diagonal() / priors
        evidence = _log_evidence(
            means[None], explained[None], np.empty((1, 0)), priors, parts.scales[NOISE, 0]
        )
        for members, variance in zip(groups, guesses, strict=True):
            priors[members] = _group(evidence[members], variance)[1]
    weights = np.zeros_like(common.weights)
    weights[:, used] = np.linalg.solve(precision + np.diag(1.0 / priors), common.pull[:, used].T).T
    return weights, np.bincount(feature, shares, len(squares)).astype(np.float64)


def adopt_priors(parts: Parts, weights: Floats, priors: Floats) -> None:
    """Restate every filter as if it had started from these shared weights and variances."""
    common = parts.common
    shifts = prior_means(common, weights - common.weights, common.usual_items, len(priors))
    fl.restate_arms(parts.filters, shifts, priors)
    common.weights[:] = weights


def move_rates(parts: Parts) -> None:
    """Centre the drifting filters' rates on the length of memory that the evidence favours."""
    hypotheses, rows = parts.filters.hypotheses, parts.agenda[ROWS]
    rates, record = hypotheses[fl.RATE, fl.FIRST_DRIFTING : fl.FIRST_RESTARTED], hypotheses[fl.RECORD]
    memory = _LONGEST_MEMORY * rows
    if rates.all():
        chances = np.exp(record[: fl.FIRST_RESTARTED] - record[: fl.FIRST_RESTARTED].max())
        memory = min(memory, _RATE_STEP ** (chances @ (1.0, -1.0, 0.0, 1.0) / chances.sum()) / rates[1])
    rates[:] = _RATE_STEP ** np.array([1.0, 0.0, -1.0]) / max(memory, _SHORTEST_MEMORY)
    record[:] = 0.0
    # Two restarted filters that have both held on tell the same story. Free the weaker for the next change.
    trusts = hypotheses[fl.TRUST, fl.FIRST_RESTARTED :]
    if hypotheses[fl.BIRTH].max() < parts.agenda[REVIEWED]:
        trusts[:] = trusts.sum() * (np.arange(len(trusts)) == trusts.argmax())
