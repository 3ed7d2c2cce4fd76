"""Among many features, most tell little. Under one L2 their noise would drown the few that tell much.

Each feature's weights get a prior variance of their own, by empirical Bayes: the variances come from one
mixture, which is fitted to all features at once. Each feature is judged as if it stood alone.
"""

from typing import NamedTuple, Self

import numpy as np

from manyarm.numerics.arrays import Array, Floats, Ints
from manyarm.training.rows import Part, Rows
from manyarm.training.tables import compact, picked_columns, scaled

_FEW_FEATURES = 128
# What a weight's prior variance may be, on the logit.
_VARIANCES = 4.0 ** np.arange(-9, 1)
_SWEEPS = 200
# In nats, what the mixture must gain over one variance. Slight differences are not worth the error of
# judging each feature alone.
_CLEAR = 20.0
# What will do in a part of the rows, once the whole has shown that features differ.
HINTED = 2.0
# An arm's mean reward starts from the log's, as if so many rows had shown that.
_PRIOR_ROWS = 20.0
# The features that are dropped hold this share of what could be learned.
_FORGONE = 0.01


class Focus(NamedTuple):
    width: int
    columns: Ints  # those that are kept
    gains: Floats  # what they are multiplied by. That of the most telling is 1

    @classmethod
    def learned(cls, rows: Rows, clear: float = _CLEAR) -> Self | None:
        """None unless the features in use are many, and some clearly tell arms apart better than others."""
        if len(used := np.flatnonzero(rows.evidence[:, 1:].any(axis=0))) <= _FEW_FEATURES:
            return None
        slopes, noises = (table[:, used] for table in _slopes(rows))
        overall = slopes.sum(axis=0, keepdims=True), noises.sum(axis=0, keepdims=True)
        slopes -= noises * overall[0] / np.where(overall[1] > 0.0, overall[1], np.inf)
        traits = rows.items[:, 1:].T
        by_arm = [
            _Prior.fitted(*it, clear) for it in ((slopes, noises), (traits @ slopes, traits**2 @ noises))
        ]
        if not any(by_arm):
            return None
        priors = list(filter(None, [*by_arm, _Prior.fitted(*overall, clear)]))
        kept = np.any([it.worthwhile for it in priors], axis=0)
        variances = np.max([it.variances for it in priors], axis=0)[kept]
        return cls(rows.width, used[kept], np.sqrt(variances / variances.max()))

    def applied_to(self, rows: Rows) -> Rows:
        """A constant feature tells nothing and is dropped, so each arm gets a constant."""
        narrow = rows.changed(
            x=lambda part: compact(scaled(picked_columns(part.x, self.columns), self.gains))
        )
        return narrow.with_constants()

    def behind(self, count: int) -> Focus:
        """For rows that have so many other features first, which are all kept."""
        columns = np.r_[np.arange(count), count + self.columns]
        return Focus(count + self.width, columns, np.r_[np.ones(count), self.gains])

    def restored(self, weights: Floats) -> Floats:
        """Weights on a constant and `applied_to`'s features, restated for all the features."""
        table = np.zeros((len(weights), 1 + self.width))
        table[:, 0], table[:, 1 + self.columns] = weights[:, 0], weights[:, 1:] * self.gains
        return table


def _slopes(rows: Rows) -> tuple[Floats, Floats]:
    """Arms x features: the log likelihood's slope in each weight at 0, and that slope's variance."""
    counts, mean = rows.evidence[:, 0], rows.mean_reward
    means = (rows.sums(lambda part: part.rewards)[:, 0] + _PRIOR_ROWS * mean) / (counts + _PRIOR_ROWS)
    centres = rows.sums(lambda part: np.ones(len(part.arms)))[:, 1:].sum(axis=0) / len(rows)

    def errors(part: Part) -> Floats:
        return part.rewards - means[part.arms]

    def noise(part: Part) -> Floats:
        # By its expected variance alone, one rare click would pass for a large effect.
        return (errors(part) ** 2 + (means * (1.0 - means))[part.arms]) / 2

    slopes, sums, squares = rows.sums(errors), rows.sums(noise), rows.squares(noise)
    noises = squares[:, 1:] - 2.0 * centres * sums[:, 1:] + centres**2 * sums[:, :1]
    return slopes[:, 1:] - centres * slopes[:, :1], np.maximum(noises, 0.0)


class _Prior(NamedTuple):
    """For each feature."""

    variances: Floats
    worthwhile: Array

    @classmethod
    def fitted(cls, slopes: Floats, noises: Floats, clear: float) -> Self | None:
        """From weights x features. None if one variance for all features would do nearly as well."""
        fits, worths = np.empty((2, slopes.shape[1], len(_VARIANCES)))
        for place, variance in enumerate(_VARIANCES):
            signals = variance * noises
            fits[:, place] = (variance * slopes**2 / (1.0 + signals) - np.log1p(signals)).sum(axis=0) / 2
            worths[:, place] = (signals**2 / (1.0 + signals)).sum(axis=0)
        fits -= fits.max(axis=1, keepdims=True)
        likelihoods, mixture = np.exp(fits), np.full(len(_VARIANCES), 1.0 / len(_VARIANCES))
        for _ in range(_SWEEPS):
            mixture *= (1.0 / (likelihoods @ mixture)) @ likelihoods / len(fits)
        if np.log(totals := likelihoods @ mixture).sum() - fits.sum(axis=0).max() < clear:
            return None
        chances = likelihoods * mixture / totals[:, None]
        order = np.argsort(worth := (chances * worths).sum(axis=1), kind="stable")
        worthwhile = np.empty(len(order), bool)
        worthwhile[order] = np.cumsum(worth[order]) >= _FORGONE * worth.sum()
        return cls(chances @ _VARIANCES, worthwhile)
