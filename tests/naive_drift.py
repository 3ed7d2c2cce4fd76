"""The drift models, one filter or particle at a time, with inverses and full matrices."""

from copy import deepcopy
from types import SimpleNamespace

import numpy as np
from scipy import stats

from manyarm.models import swarm
from manyarm.models.kalman import LEAST_SHARE
from manyarm.numerics.lanes import LANES
from manyarm.numerics.random import WEIGHT_DRAWS, coarse_normals, derive, gamma, uniform


def regress(it, z, reward):
    """The normal-inverse-gamma update of m, C and b."""
    before = np.linalg.inv(it.C)
    after = before + np.outer(z, z)
    m = np.linalg.solve(after, before @ it.m + reward * z)
    it.b += (reward**2 + it.m @ before @ it.m - m @ after @ m) / 2
    it.m, it.C = m, np.linalg.inv(after)


def mixture(shares, means, variances):
    mean = np.average(means, weights=shares)
    return mean, np.sqrt(np.average(variances + (np.array(means) - mean) ** 2, weights=shares))


class Bank:
    def __init__(self, model, width):
        self.prior, self.a, self.shares = np.eye(width) / model.ridge, model.a, np.full(LANES, 1 / LANES)
        rates = [0] + [model.fastest / 10**power for power in range(6, -1, -1)]
        self.filters = [SimpleNamespace(q=q, m=np.zeros(width), C=self.prior, b=model.b) for q in rates]

    def aged(self, it, idle):
        kept = 1 / (1 + idle * it.q / self.prior[0, 0])
        return kept * it.C + (1 - kept) * self.prior

    def stale(self, idle, number):
        share = idle**2 / (idle**2 + number**2)
        return (1 - share) * self.shares + share / LANES

    def learn(self, x, reward, idle, number):
        self.shares = self.stale(idle, number)
        for place, it in enumerate(self.filters):
            it.C = self.aged(it, idle)
            scale = np.sqrt(it.b / self.a * (1 + x @ it.C @ x))
            self.shares[place] *= stats.t.pdf(reward, 2 * self.a, x @ it.m, scale)
            regress(it, x, reward)
        self.a += 0.5
        self.shares = np.maximum(self.shares / self.shares.sum(), LEAST_SHARE)
        self.shares /= self.shares.sum()

    def score(self, x, idle, number):
        variances = [x @ self.aged(it, idle) @ x * it.b / (self.a - 1) for it in self.filters]
        return mixture(self.stale(idle, number), [x @ it.m for it in self.filters], variances)


class Cloud:
    """It takes the same random numbers as the model, so the two must agree to rounding."""

    def __init__(self, model, width):
        self.model, self.width, self.a = model, width, model.a
        prior = np.diag(np.tile([1 / model.ridge, model.drift], width))
        self.particles = [
            SimpleNamespace(m=np.zeros(2 * width), C=prior, b=model.b, n=np.zeros(width), N=np.eye(width))
            for _ in range(model.particles)
        ]
        self.limits = np.full(width, 1 / (model.ridge * model.drift))

    def learn(self, x, reward, idle, number):
        key = derive(derive(derive(self.model.seed, WEIGHT_DRAWS), number), 0)
        first, self.a = self.a == self.model.a, self.a + 0.5
        for place, it in enumerate(self.particles if first else ()):
            self.draw_parameters(it, place, derive(key, swarm.FIRST_DRAWS), self.model.a)
        densities = []
        for it in self.particles:
            it.N, h = it.N + np.diag(np.minimum(idle, self.limits)), x * it.theta
            it.f, it.Q = x @ it.c + h @ it.n, it.noise + h @ it.N @ h
            densities.append(stats.norm.pdf(reward, it.f, np.sqrt(it.Q)))
        self.resample(np.array(densities), uniform(key, swarm.RESAMPLING))
        for place, it in enumerate(self.particles):
            gain = it.N @ (x * it.theta) / it.Q
            it.n, it.N = it.n + gain * (reward - it.f), it.N - it.Q * np.outer(gain, gain)
            kept = np.sqrt(np.minimum(self.limits / it.N.diagonal(), 1))
            it.N *= np.outer(kept, kept)
            eta = it.n + np.linalg.cholesky(it.N) @ normals(derive(key, swarm.WALK_DRAWS), place, self.width)
            regress(it, np.c_[x, x * eta].ravel(), reward)
            self.draw_parameters(it, place, key, self.a)
        ceiling = np.mean([it.noise for it in self.particles]) / self.model.ridge
        self.limits = ceiling / np.mean([it.theta**2 for it in self.particles], axis=0)

    def resample(self, densities, offset):
        count = len(densities)
        parents = np.searchsorted(
            densities.cumsum() / densities.sum(), (np.arange(count) + 1 - offset) / count
        )
        twins = parents[1:][parents[1:] == parents[:-1]]
        for dead, parent in zip(np.setdiff1d(np.arange(count), parents), twins, strict=True):
            self.particles[dead] = deepcopy(self.particles[parent])

    def draw_parameters(self, it, place, key, shape):
        it.noise = it.b / gamma(derive(derive(key, swarm.NOISE_DRAWS), place), shape)
        upper = np.flip(np.linalg.cholesky(np.flip(it.C)))
        luck = upper @ normals(derive(key, swarm.PARAMETER_DRAWS), place, 2 * self.width)
        it.c, it.theta = (it.m + np.sqrt(it.noise) * luck).reshape(-1, 2).T

    def score(self, x, idle, number):
        added = np.diag(np.minimum(idle, self.limits))
        means = [x @ (it.c + it.theta * it.n) for it in self.particles]
        return mixture(
            None, means, [(x * it.theta) @ (it.N + added) @ (x * it.theta) for it in self.particles]
        )


def normals(key, place, count):
    table = np.empty((count, LANES))
    coarse_normals(derive(key, place // LANES), table)
    return table[:, place % LANES]


def scores(kind, model, x, arms, rewards, ticks, queries, now):
    """queries x arms x (mean, sd), for arms 0, 1, ... that have all been shown."""
    learners, last = [kind(model, x.shape[1]) for _ in range(max(arms) + 1)], {}
    for row, (arm, tick) in enumerate(zip(arms, ticks, strict=True)):
        learners[arm].learn(x[row], rewards[row], tick - last.get(arm, tick), row + 1)
        last[arm] = tick
    return np.array(
        [
            [it.score(query, now - last[arm], len(x) + 1) for arm, it in enumerate(learners)]
            for query in queries
        ]
    )
