"""Setting rows aside, and estimating a candidate's value on them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from manyarm.numerics.arrays import Array, Floats, Ints
from manyarm.training.calibration import regressed
from manyarm.training.rows import Rows
from manyarm.training.scores import Weights, blocks_of, by_feature

# One part in so many is set aside.
PARTS = 4
_HELD_SHARE = 1 / PARTS
_RUNS = 400
_MOST_REWARDED, _MOST_SCORES = 50_000, 2**23
# As a share of the value, and in standard errors.
_USUAL_ERROR, _CLEAR = 0.015, 3.0


class Split(NamedTuple):
    held: Array  # whether each row is set aside
    by: str


def splits(rows: int, users: Ints | None, times: Floats | None, seed: int) -> Iterator[Split]:
    """The best first: by user, by time, and runs of rows from all over, as the log may be sorted."""
    found = []
    if users is not None:
        distinct, user_of_row = np.unique(users, return_inverse=True)
        order = np.random.default_rng(seed).permutation(len(distinct))
        found.append(Split(order[user_of_row] < _HELD_SHARE * len(distinct), "user"))
    if times is not None:
        found.append(Split(times > np.quantile(times, 1.0 - _HELD_SHARE), "time"))
    yield from (split for split in found if 0.5 * _HELD_SHARE <= split.held.mean() <= 2.0 * _HELD_SHARE)
    runs = np.arange(rows) // max(rows // _RUNS, 1)
    yield Split(np.random.default_rng(seed).permutation(runs[-1] + 1)[runs] % PARTS == 0, "lot")


class Appraisal(NamedTuple):
    """A candidate's doubly robust value, in its two parts."""

    direct: float  # what the reward model expects of it
    corrections: Floats  # what each row adds to that

    def lead_over(self, rival: Appraisal) -> float:
        """The difference in value. The rows overrule the model only so far as they stand out from noise."""
        gaps = self.corrections - rival.corrections
        correction, noise = float(gaps.sum()), float(gaps @ gaps)
        # The variance of the model's error: a little, unless the rows clearly say more.
        error = (_USUAL_ERROR * rival.direct) ** 2 + max(correction**2 - _CLEAR**2 * noise, 0.0)
        return self.direct - rival.direct + (correction * error / (error + noise) if noise else 0.0)


class Judge:
    """Appraises greedy policies on held-out rows.

    Its reward model is a logistic regression, fitted here, on each of the `advisers`' scores and softmax.
    One adviser alone would favour the candidates that make its own mistakes.
    """

    def __init__(self, rows: Rows, advisers: Sequence[Weights], clip: float) -> None:
        most = min(_MOST_REWARDED, max(_MOST_SCORES // int(rows.pools.sizes.max()), 1))
        self._part, counts = rows.sample(most)
        self._shares, self._weights = counts / len(rows), np.minimum(1.0 / self._part.propensities, clip)
        self._rows, self._blocks = rows, list(blocks_of(self._part, rows))
        advice = np.empty((len(counts), len(advisers), 2))
        for which, adviser in enumerate(advisers):
            for block, scores in zip(self._blocks, self._scores(adviser), strict=True):
                shown = scores[np.arange(len(scores)), block.places]
                advice[block.rows, which] = np.column_stack([shown, logsumexp(scores, axis=1)])
        base, slopes = regressed(advice.reshape(len(counts), -1), self._part.rewards, counts)
        slopes = slopes.reshape(-1, 2)
        offsets = base + advice[:, :, 1] @ slopes[:, 1]
        blend = Weights.of(rows, slopes[:, 0] @ np.array([adviser.flat for adviser in advisers]))
        self._predictions = [
            expit(scores + offsets[block.rows, None].astype(scores.dtype))
            for block, scores in zip(self._blocks, self._scores(blend), strict=True)
        ]

    def appraise(self, weights: Weights) -> Appraisal:
        direct, corrections = 0.0, self._shares * self._weights
        for block, scores, predictions in zip(
            self._blocks, self._scores(weights), self._predictions, strict=True
        ):
            best, shown = scores == scores.max(axis=1, keepdims=True), (np.arange(len(scores)), block.places)
            ties = np.count_nonzero(best, axis=1)
            direct += self._shares[block.rows] @ (predictions.sum(axis=1, where=best) / ties)
            corrections[block.rows] *= (
                best[shown] / ties * (self._part.rewards[block.rows] - predictions[shown])
            )
        return Appraisal(direct, corrections)

    def _scores(self, weights: Weights) -> Iterator[Array]:
        table = by_feature(weights.by_arm(self._rows.items), self._rows)
        return (block.scores(table, weights.affinities) for block in self._blocks)
