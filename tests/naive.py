"""Each algorithm as its paper states it, with direct solves and no shortcuts. Arms are 0, 1, 2, ..."""

import numpy as np
from scipy import integrate, linalg, special, stats


def ridge(x, rewards, penalty, queries):
    """queries x (mean, sqrt(q'V⁻¹q))."""
    # QR of the rows, with the penalty as more rows, loses half as many digits as the normal equations.
    width = x.shape[1]
    rows = np.block(
        [[x, np.reshape(rewards, (-1, 1))], [np.sqrt(penalty) * np.eye(width), np.zeros((width, 1))]]
    )
    triangle = np.linalg.qr(rows, mode="r")[:width]
    whitened = linalg.solve_triangular(triangle[:, :width], queries.T, trans="T")
    return np.c_[triangle[:, width] @ whitened, np.linalg.norm(whitened, axis=0)]


def disjoint(x, arms, rewards, count, penalty, queries):
    """queries x arms x (mean, sd), for Algorithm 1 of Li et al. 2010."""
    return np.stack([ridge(x[arms == a], rewards[arms == a], penalty, queries) for a in range(count)], axis=1)


def normal_inverse_gamma(x, arms, rewards, count, penalty, queries, a=3.0, b=0.5):
    """As `disjoint`, for the posterior of x'w, which is a Student t with 2a + rows degrees of freedom."""
    result = disjoint(x, arms, rewards, count, penalty, queries)
    for arm in range(count):
        own, earned = x[arms == arm], rewards[arms == arm]
        scale = b + (earned @ earned - earned @ ridge(own, earned, penalty, own)[:, 0]) / 2
        result[:, arm, 1] *= np.sqrt(scale / (a + len(own) / 2 - 1))
    return result


def hybrid(x, arms, rewards, items, penalty, queries):
    """As `disjoint`, by one ridge regression on every arm's own features and the shared terms."""

    def joint(contexts, shown):
        sides = np.c_[np.eye(len(items))[shown], items[shown]]
        return (sides[:, :, None] * contexts[:, None, :]).reshape(len(contexts), -1)

    design = joint(x, arms)
    each = [
        ridge(design, rewards, penalty, joint(queries, [arm] * len(queries))) for arm in range(len(items))
    ]
    return np.stack(each, axis=1)


def epsilon_greedy(means, epsilon):
    best = means == means.max()
    return epsilon / len(means) + (1 - epsilon) * best / best.sum()


def squarecb(means, gamma, rewards):
    rate = gamma * np.sqrt(len(means) * len(rewards)) / np.std(rewards)
    shares = 1 / (len(means) + rate * (means.max() - means))
    shares[means.argmax()] += 1 - shares.sum()
    return shares


def student(means, sds, degrees):
    return stats.t(degrees, means, sds * np.sqrt(1 - 2 / np.asarray(degrees)))


def win_probabilities(posteriors):
    """The chance that each score is the highest, for a SciPy distribution with a parameter for each arm."""
    # Cutting at every arm's quantiles keeps each integrand smooth within a piece, however narrow the arm.
    levels = special.ndtr(np.linspace(-6.5, 6.5, 27))
    cuts = np.unique(posteriors.ppf(levels[:, None]))

    def integrand(share):
        y = (cuts[:-1] + np.diff(cuts) * share[:, None])[..., None]
        below = np.maximum(posteriors.cdf(y), 1e-300)
        wins = posteriors.pdf(y) * below.prod(axis=-1, keepdims=True) / below
        return np.einsum("npa,p->an", wins, np.diff(cuts))

    result = integrate.fixed_quad(integrand, 0, 1, n=8)[0]
    assert abs(result.sum() - 1) < 1e-7
    return result
