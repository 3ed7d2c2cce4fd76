"""Several candidates' evidence on the same rows, and the paired differences that it gives."""

import copy
import operator
from dataclasses import replace
from typing import Self

import numpy as np

from manyarm.estimators.methods import Estimator, Terms, caution
from manyarm.estimators.sums import Interval, Sums
from manyarm.estimators.values import Evidence, columns_of, linearised
from manyarm.logs.log import Log
from manyarm.numerics.arrays import Floats


class Tally:
    """For one objective. Each batch takes `add` for every candidate in turn, and then `end_batch`."""

    def __init__(self, log: Log, rows: int, cap: float) -> None:
        self.estimator, self.cap = replace(Estimator.on(log), rows=rows), cap
        self.evidence: list[Evidence] = []
        self.drawn = False  # whether any candidate's chances in lower slots came from draws
        self._smoothed: dict[int, float] = {}
        self._batch: list[Terms] = []
        self._joint: Sums | None = None  # of each candidate's columns, and then of the logged rewards

    def add(self, candidate: int, terms: Terms) -> None:
        assert terms.modelled is not None
        # Where weights have a tail like 1/w², those over a cap average twice the cap.
        cut = float(self.cap * np.count_nonzero(terms.weights > self.cap))
        self._batch.append(capped := terms._replace(weights=np.minimum(terms.weights, self.cap)))
        evidence = replace(self.estimator.evidence(capped), cut_weight=cut)
        if candidate < len(self.evidence):
            self.evidence[candidate] += evidence
        else:
            self.evidence.append(evidence)
        # Smoothing the model's errors, not the rewards, spares a candidate the doubt that the model removes.
        away = self.estimator.smoothed_away(capped.weights * np.abs(terms.rewards - terms.modelled[1]))
        self._smoothed[candidate] = self._smoothed.get(candidate, 0.0) + float(away.sum())

    def end_batch(self, drawn: bool) -> None:
        first, columns = self._batch[0], (column for it in self._batch for column in columns_of(*it[:3]))
        sums = Sums.of(*columns, first.rewards, starts=first.starts, users=first.users)
        self._joint, self._batch, self.drawn = self._joint + sums if self._joint else sums, [], drawn

    def blank(self) -> Self:
        """One like this with no rows yet, for a partition."""
        other = copy.copy(self)
        other.evidence, other.drawn, other._smoothed, other._batch, other._joint = [], False, {}, [], None
        return other

    def include(self, other: Tally) -> None:
        assert other._joint is not None
        if self._joint is None:
            self.evidence, self._smoothed, self._joint = other.evidence, other._smoothed, other._joint
        else:
            self.evidence = list(map(operator.add, self.evidence, other.evidence, strict=True))
            self._smoothed = {place: own + other._smoothed[place] for place, own in self._smoothed.items()}
            self._joint += other._joint
        self.drawn |= other.drawn

    @property
    def logged(self) -> float:
        assert self._joint is not None
        return float(self._joint.means[-1])

    def value(self, candidate: int) -> float:
        return self.estimator.value(self.evidence[candidate])

    def cautious_value(self, candidate: int) -> float:
        return self.value(candidate) - self._smoothed[candidate] / self.estimator.rows

    def gap(self, candidate: int, other: int | None, comparisons: int, sequences: int) -> Interval:
        """A candidate's value less another's, or else the logger's."""
        assert self._joint is not None
        if candidate == other:
            return Interval(0.0, 0.0, 0.0)
        basis, scale, evidence = self.estimator.basis, self.estimator.scale, self.evidence[candidate]
        (own, own_terms), (theirs, their_terms) = self._linearised(candidate), self._linearised(other)
        jump, allowed = evidence.jump(basis, scale), caution(evidence, comparisons, sequences)
        margin, (down, up) = (
            self._joint.margin(own_terms - their_terms, jump, allowed),
            evidence.leeway(basis, scale),
        )
        below, above = (0.0, 0.0) if other is None else self.evidence[other].leeway(basis, scale)
        gap = Interval(own - theirs, own - theirs - margin, own - theirs + margin).widened(
            down + above, up + below
        )
        return gap.holding(self.value(candidate) - (self.logged if other is None else self.value(other)))

    def _linearised(self, candidate: int | None) -> tuple[float, Floats]:
        assert self._joint is not None
        terms = np.zeros(len(self._joint.means))
        if candidate is None:
            terms[-1] = 1.0
            return self.logged, terms
        evidence = self.evidence[candidate]
        value, own = linearised(self.estimator.basis, evidence.sums, evidence.ess)
        terms[candidate * len(own) :][: len(own)] = own
        return value, terms
