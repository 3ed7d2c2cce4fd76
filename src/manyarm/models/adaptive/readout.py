"""An arm's linear weights, for `Bandit.weights` and for the history of them."""

from manyarm.models.adaptive import filters as fl
from manyarm.models.adaptive.common import Common
from manyarm.numerics.arrays import Floats
from manyarm.numerics.jit import slow_step
from manyarm.numerics.packed import fill, packed_size


@slow_step
def read_weights(
    filters: fl.Filters,
    common: Common,
    home: int,
    item: Floats,
    objective: int,
    tick: float,
    noise: float,
    means: Floats,
    variances: Floats,
) -> None:
    """On normalised features, and without the origin of rewards."""
    fill(means, 0.0)
    fill(variances, 0.0)
    weights = filters.weights[home]
    for which in range(fl.FILTERS):
        trust, kept = filters.hypotheses[fl.TRUST, which], fl.kept_share(filters, home, which, tick)
        settled = 1.0 - kept if fl.is_drifting(which) and fl.has_data(filters, home, fl.STILL) else 0.0
        for i in range(len(means)):
            mean = kept * weights[which, objective, i] + settled * weights[fl.STILL, objective, i]
            mean += 0.0 if i else (1.0 - kept) * filters.levels[which, objective]
            if i < fl.DENSE:
                explained = filters.explained[home, which, packed_size(i) + i]
            else:
                explained = filters.explained_rest[home, which, i - fl.DENSE]
            means[i] += trust * mean
            variances[i] += trust * (noise * (filters.priors[i] - kept * kept * explained) + mean * mean)
    for i in range(len(means)):
        variances[i] = max(variances[i] - means[i] * means[i], 0.0)
    for term in range(len(common.terms)):
        means[common.terms[term, 0]] += common.weights[objective, term] * item[common.terms[term, 1]]
