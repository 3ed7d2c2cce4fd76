"""A model of a logger: a softmax over the open arms, mixed with a share of uniform exploration.

The mixture lets it follow an epsilon-greedy logger, whose chances a softmax alone would send to 0. Each
input's ridge is set again from its own weights a few times, which drops those that the logger did not use.
Then products of the strongest are tried in the same way, as for a logger whose rules change with time.
"""

import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from manyarm.numerics.arrays import Array, Floats, Ints, padded

_ROUNDS, _ITERATIONS = 5, 40
_MOST_CROSSED = 12
_FIRST_RIDGE, _LEAST_RIDGE = 1.0, 0.01
# The log-odds of exploring: where they start, and their range.
_EXPLORING, _EXPLORING_RANGE = -2.0, (-9.0, 3.0)
# A step that gains less than this, in nats, ends a round.
_SETTLED = 0.01


class Choices(NamedTuple):
    """Rows run along the last axis, where sums over a few arms are fastest."""

    inputs: Array  # inputs x rows, the first being 1
    affinities: list[Array]  # each arms x rows
    is_open: Array  # arms x rows
    arms: Ints

    def only(self, rows: Array) -> Choices:
        inputs, is_open, *own = (it.compress(rows, 1) for it in (self.inputs, self.is_open, *self.affinities))
        return Choices(inputs, own, is_open, self.arms[rows])


@dataclass(frozen=True)
class Softmax:
    pairs: Ints  # each term is the product of two inputs, one of which may be the constant
    centres: Array  # terms x 1
    weights: Floats  # arms x terms
    shared: Floats  # a weight for each affinity, and last the log-odds of exploring

    @classmethod
    def fitted(cls, choices: Choices) -> Softmax:
        shared, arms = np.r_[np.zeros(len(choices.affinities)), _EXPLORING], len(choices.is_open)
        model = cls(np.zeros((1, 2), np.int64), np.zeros((1, 1), np.float32), np.zeros((arms, 1)), shared)
        if not len(choices.arms):
            return model
        model, strengths = model._extended(choices, [(0, one) for one in range(1, len(choices.inputs))])
        strongest = model.pairs[1 + np.argsort(-strengths[1:])[:_MOST_CROSSED], 1]
        crossed = list(itertools.combinations(strongest.tolist(), 2))
        return model._extended(choices, crossed)[0] if crossed else model

    def _extended(self, choices: Choices, added: list[tuple[int, int]]) -> tuple[Softmax, Floats]:
        """The model with those terms, old or new, that earn their place, and the strength of each."""
        pairs, arms = np.array([*self.pairs, *added]), len(self.weights)
        centres = np.array([[(choices.inputs[one] * choices.inputs[other]).mean()] for one, other in pairs])
        centres[0] = 0
        model = Softmax(pairs, centres, padded(self.weights, arms, len(pairs)), self.shared)
        # A term lasts if its chi-squared is about this high, which chance seldom reaches.
        bar, ridges = arms + 3 * math.sqrt(2 * arms), np.full(len(pairs), _FIRST_RIDGE)
        for _ in range(_ROUNDS):
            model, curvatures = model._improved(choices, ridges)
            ridges = np.maximum(bar / 4 / np.maximum((model.weights**2).sum(axis=0), 1e-12), _LEAST_RIDGE)
            ridges[0] = _LEAST_RIDGE
            kept = (ridges < 2 * curvatures) | (np.arange(len(ridges)) == 0)
            model = Softmax(model.pairs[kept], model.centres[kept], model.weights[:, kept], model.shared)
            ridges, strengths = ridges[kept], (curvatures / ridges)[kept]
        return model, strengths

    def _terms(self, choices: Choices) -> Array:
        terms = choices.inputs[self.pairs[:, 1]]
        for term in np.flatnonzero(self.pairs[:, 0]):
            terms[term] *= choices.inputs[self.pairs[term, 0]]
        terms -= self.centres
        return terms

    def chances(self, choices: Choices) -> Floats:
        """Each row's chance of the arm that it shows."""
        shares = self._shares(choices, self._terms(choices))
        own = shares[choices.arms, np.arange(len(choices.arms))].astype(np.float64)
        exploring = expit(self.shared[-1])
        chances: Floats = np.minimum((1 - exploring) * own + exploring / choices.is_open.sum(axis=0), 1.0)
        return chances

    def _shares(self, choices: Choices, inputs: Array) -> Array:
        scores: Array = self.weights.astype(np.float32) @ inputs
        for weight, affinity in zip(self.shared, choices.affinities, strict=False):
            scores += np.float32(weight) * affinity
        np.copyto(scores, -np.inf, where=~choices.is_open)
        scores -= scores.max(axis=0)
        # Smaller shares would be subnormal numbers, which are slow.
        np.exp(np.maximum(scores, -40, out=scores), out=scores)
        scores /= scores.sum(axis=0)
        return scores

    def _improved(self, choices: Choices, ridges: Floats) -> tuple[Softmax, Floats]:
        """The best weights under these ridges, and the loss's curvature in each term's."""
        inputs, (arms, rows) = self._terms(choices), choices.is_open.shape
        chosen, evenly = choices.arms * rows + np.arange(rows), 1 / choices.is_open.sum(axis=0)
        curvatures = np.einsum("ij,ij->i", inputs, inputs).astype(np.float64) / arms
        own_curvatures = [float((it * it).sum()) / arms for it in choices.affinities]
        strides = np.r_[np.tile(curvatures + ridges, arms), np.r_[own_curvatures, rows / 100] + 1] ** -0.5

        def at(position: Floats) -> Softmax:
            weights, shared = np.split(position * strides, [self.weights.size])
            return Softmax(self.pairs, self.centres, weights.reshape(self.weights.shape), shared)

        def loss(position: Floats) -> tuple[float, Floats]:
            model = at(position)
            shares, exploring = model._shares(choices, inputs), expit(model.shared[-1])
            own = shares.ravel()[chosen].astype(np.float64)
            chances = (1 - exploring) * own + exploring * evenly
            shares.ravel()[chosen] -= 1
            shares *= ((1 - exploring) * own / chances).astype(np.float32)
            slopes = np.r_[
                (shares @ inputs.T + ridges * model.weights).ravel(),
                [np.vdot(shares, it) for it in choices.affinities],
                exploring * (1 - exploring) * ((own - evenly) / chances).sum(),
            ]
            return (ridges * model.weights**2).sum() / 2 - np.log(chances).sum(), slopes * strides

        bounds = np.tile([-np.inf, np.inf], (len(strides), 1))
        bounds[-1] = _EXPLORING_RANGE / strides[-1]
        start = np.r_[self.weights.ravel(), self.shared] / strides
        options = {"maxiter": _ITERATIONS, "ftol": _SETTLED / rows}
        best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        model = at(best.x)
        return model, curvatures * expit(-model.shared[-1]) ** 2
