"""The click models with a root finder, full inverses and a dict of weights."""

import numpy as np
from scipy import optimize, special


def mode(logit, variance, reward):
    def excess(z):
        return z - logit - variance * (reward * special.expit(-z) - (1 - reward) * special.expit(z))

    return optimize.brentq(excess, logit - variance - 1, logit + variance + 1, xtol=1e-13, maxiter=500)


def spread(logit, sd):
    return (special.expit(logit + sd) - special.expit(logit - sd)) / 2


def laplace(x, rewards, q0, diagonal=True, rate=None, repeats=None):
    """Weights and covariance, by Algorithm 3 of Chapelle and Li 2011 with batches of one row.

    With `repeats`, the weights are those of a replica that sees each row so many times.
    """
    identity = np.eye(x.shape[1])
    weights, replica, precision = np.zeros(len(identity)), np.zeros(len(identity)), q0 * identity
    for count, (row, reward) in enumerate(zip(x, rewards, strict=True)):
        gain = rate / np.sqrt(count + 1) * row if rate else np.linalg.solve(precision, row)
        for own, times in ((weights, 1), (replica, 1 if repeats is None else repeats[count])):
            own += times * gain * (reward - special.expit(mode(own @ row, times * gain @ row, reward)))
        hit = special.expit(weights @ row)
        precision = precision + hit * (1 - hit) * np.outer(row, row) * (identity if diagonal else 1)
    return replica, np.linalg.inv(precision)


def diagonal_adf(contexts, arms, rewards, q0, half_life):
    """Gives a function that scores an arm, one tick after the last row. Contexts have two keys."""
    weights = {}

    def prior(key):
        feature, owner = key
        return np.array([0.0, 0.5 / q0 if feature else 1.0 if owner else 9.0])

    def moments(context, arm):
        keys = [(feature, owner) for feature in (None, *context.items()) for owner in (None, arm)]
        means, variances = np.transpose([weights.get(key, prior(key)) for key in keys])
        return keys, means, variances, (1 + np.pi * variances.sum() / 8) ** -0.5

    for context, arm, reward in zip(contexts, arms, rewards, strict=True):
        keys, means, variances, damping = moments(context, arm)
        # A normal's moments move by the derivatives of the log evidence.
        logits = damping * (means.sum() + np.array([-1e-3, 0, 1e-3]))
        evidence = special.log_expit(logits if reward else -logits)
        slope, bend = evidence @ [-500, 0, 500], evidence @ [1e6, -2e6, 1e6]
        weights.update(
            zip(keys, np.c_[means + variances * slope, variances + variances**2 * bend], strict=True)
        )
        for key, weight in weights.items():
            weights[key] = prior(key) + (weight - prior(key)) * 0.5 ** (np.array([0.5, 1]) / half_life)

    def score(context, arm):
        _, means, variances, damping = moments(context, arm)
        familiarity = np.r_[1.0, 1 - variances[2::2] * 2 * q0]
        logit = damping * means.sum()
        return special.expit(logit), spread(logit, damping * np.sqrt(variances[1::2] @ familiarity))

    return score
