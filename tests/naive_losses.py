"""The losses of Jeunen et al. 2020, dense and row by row, as the paper writes them."""

import numpy as np
from scipy.special import expit, softmax


def loss(scores, pools, arms, rewards, propensities, *, alpha, lam=0.0, log=True, ips=False, clip=np.inf):
    """`scores` is rows x arms, and `pools` lists each row's arms."""
    values, policy, weights = [], [], []
    for row, pool, arm, reward, propensity in zip(scores, pools, arms, rewards, propensities, strict=True):
        click, inverse = expit(row[arm]), min(1 / propensity, clip)
        values.append(-(reward * np.log(click) + (1 - reward) * np.log(1 - click)) * (inverse if ips else 1))
        if reward > 0:
            chance = softmax(row[pool])[list(pool).index(arm)]
            weights.append(reward * min(chance / propensity, clip))
            policy.append(-reward * inverse * np.log(chance) if log else -weights[-1])
    count = len(weights)
    error = np.sqrt(np.sum((weights - np.mean(weights)) ** 2) / (count * (count - 1)))
    return (1 - alpha) * (np.mean(policy) + lam * error) + alpha * np.mean(values)
