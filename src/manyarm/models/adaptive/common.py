"""Weights that all arms share, on the context, the item's features and their products.

They give each arm its prior mean, so a new item starts warm. A row teaches them only what the arm's own
weights could not have absorbed, so a favourite item counts as one item, however often it is shown.
"""

from typing import NamedTuple

import numpy as np

from manyarm.models.adaptive.filters import COUNT, DENSE, STILL, Filters
from manyarm.models.base import Layout, Learned, zeros
from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.jit import slow_step
from manyarm.numerics.packed import add_outer, add_scaled, dot, fill, packed_size

_NAMES = "shared_terms", "shared_weights", "shared_precision", "shared_pull", "usual_items"


class Common(NamedTuple):
    terms: Ints  # for each term, its context feature and its item feature
    weights: Floats  # objectives x terms; only a review changes them
    precision: Floats  # packed
    pull: Floats  # objectives x terms: the precision times the data's own estimate
    usual_items: Floats  # arms x item features
    unexplained: Floats  # scratch


def start_common(layout: Layout, earlier: Learned) -> Learned:
    terms = [tuple(term) for term in earlier["shared_terms"].tolist()] if earlier else []
    terms += [(feature, 0) for feature in range(min(max(layout.width, 1), DENSE))]
    terms += [(0, item) for item in range(layout.item_width)]
    terms += [(feature, item) for feature in layout.crossed for item in layout.crossed_items]
    table = np.array(list(dict.fromkeys(terms)), np.int64)
    arrays = (
        table,
        zeros(layout.objectives, len(table)),
        zeros(packed_size(len(table))),
        zeros(layout.objectives, len(table)),
        zeros(layout.homes, max(layout.item_width, 1)),
    )
    return dict(zip(_NAMES, arrays, strict=True))


def bind_common(learned: Learned) -> Common:
    return Common(*(learned[name] for name in _NAMES), np.zeros(len(learned["shared_terms"])))  # type: ignore[call-arg]


@slow_step
def item_weights(common: Common, x: Floats, objective: int, out: Floats) -> None:
    """What each item feature is worth in this context."""
    fill(out, 0.0)
    for term in range(len(common.terms)):
        out[common.terms[term, 1]] += common.weights[objective, term] * x[common.terms[term, 0]]


@slow_step
def update_common(common: Common, filters: Filters, x: Floats, item: Floats, home: int) -> None:
    """Call this straight after `update_filters`."""
    usual, z = common.usual_items[home], common.unexplained
    for i in range(len(item)):
        usual[i] += (item[i] - usual[i]) / filters.marks[home, COUNT]
    for term in range(len(z)):
        feature, trait = common.terms[term, 0], common.terms[term, 1]
        z[term] = filters.gain[feature] / filters.priors[feature] * usual[trait]
        z[term] += x[feature] * (item[trait] - usual[trait])
    weight = 1.0 / filters.surprises[STILL]
    add_outer(common.precision, weight, z)
    for objective in range(len(common.weights)):
        target = filters.errors[STILL, objective] + dot(z, common.weights[objective])
        add_scaled(common.pull[objective], weight * target, z)


def prior_means(common: Common, weights: Floats, items: Floats, width: int) -> Floats:
    """What these shared `weights` make of each row of `items`, as rows x objectives x context features."""
    table = np.zeros((len(weights), width, items.shape[1]))
    table[:, common.terms[:, 0], common.terms[:, 1]] = weights
    return np.ascontiguousarray((table @ items.T).transpose(2, 0, 1))
