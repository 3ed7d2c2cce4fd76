"""Rounds a second of tvucb and tvtp from Python, beside a NumPy version of each.

The NumPy version is vectorised over arms and particles, uses one BLAS thread, and works out no propensities.
Thompson sampling has two: one draws from the moments of all particles, as manyarm does, and a quicker one
reads only one particle of each arm. The two sides take turns, in process CPU time.
"""

import argparse
import time

import numpy as np
from threadpoolctl import threadpool_limits

import manyarm as ma
from machine import describe, print_table

SHAPES = [(20, 6), (100, 32), (1000, 64)]
RACES = [("tvucb", "bound"), ("tvtp", "moments"), ("tvtp", "one particle")]
ROWS = 4096


class NumpyParticles:
    def __init__(self, arms, width, model, rule, rng):
        self.model, self.rule, self.rng, self.width = model, rule, rng, width
        clouds = arms, model.particles
        prior = np.repeat([1 / model.ridge, model.drift], width)
        self.m, self.C = np.zeros((*clouds, 2 * width)), np.tile(np.diag(prior), (*clouds, 1, 1))
        self.n, self.N = np.zeros((*clouds, width)), np.tile(np.eye(width), (*clouds, 1, 1))
        self.a, self.b = np.full(arms, model.a), np.full(clouds, model.b)
        self.noise = self.b / rng.gamma(model.a, size=clouds)
        draws = np.sqrt(self.noise[..., None] * prior) * rng.normal(size=self.m.shape)
        self.c, self.theta = draws[..., :width].copy(), draws[..., width:].copy()
        self.now, self.last, self.arms = 1, np.zeros(arms), np.arange(arms)

    def choose(self, x):
        rows, one = np.s_[:, :], self.rule == "one particle"
        if one:
            rows = self.arms, self.rng.integers(self.model.particles, size=len(self.arms))
        h = self.theta[rows] * x
        f = self.c[rows] @ x + np.vecdot(h, self.n[rows])
        walked, steps = np.vecdot(h, (self.N[rows] @ h[..., None])[..., 0]), np.vecdot(h, h)
        idle = self.now - self.last
        if one:
            return np.argmax(f + np.sqrt(walked + idle * steps) * self.rng.normal(size=len(f)))
        luck = self.rng.normal(size=len(f)) if self.rule == "moments" else 1.0
        return np.argmax(f.mean(1) + luck * np.sqrt(walked.mean(1) + idle * steps.mean(1) + f.var(1)))

    def learn(self, x, arm, reward):
        rng, count, width = self.rng, self.model.particles, self.width
        spread = self.N[arm] + (self.now - self.last[arm]) * np.eye(width)
        h = self.theta[arm] * x
        gain = (spread @ h[..., None])[..., 0]
        error = reward - self.c[arm] @ x - np.vecdot(h, self.n[arm])
        variance = self.noise[arm] + np.vecdot(h, gain)
        logs = -0.5 * (np.log(variance) + error**2 / variance)
        chances = np.exp(logs - logs.max()).cumsum()
        kept = np.searchsorted(chances, (np.arange(count) + rng.random()) * (chances[-1] / count))
        gain, error, variance = gain[kept], error[kept, None], variance[kept, None]
        self.n[arm] = n = self.n[arm, kept] + gain * (error / variance)
        self.N[arm] = spread = spread[kept] - gain[:, :, None] * (gain / variance)[:, None]
        walk = n + (np.linalg.cholesky(spread) @ rng.normal(size=(count, width, 1)))[..., 0]
        z = np.concatenate([np.broadcast_to(x, walk.shape), x * walk], axis=1)
        m, covariance = self.m[arm, kept], self.C[arm, kept]
        pull = (covariance @ z[..., None])[..., 0]
        surprise, error = 1 + np.vecdot(z, pull), reward - np.vecdot(z, m)
        self.m[arm] = m = m + pull * (error / surprise)[:, None]
        covariance -= pull[:, :, None] * (pull / surprise[:, None])[:, None]
        self.C[arm] = covariance
        self.a[arm] += 0.5
        self.b[arm] = self.b[arm, kept] + 0.5 * error**2 / surprise
        self.noise[arm] = noise = self.b[arm] / rng.gamma(self.a[arm], size=count)
        luck = (np.linalg.cholesky(covariance) @ rng.normal(size=(count, 2 * width, 1)))[..., 0]
        draws = m + np.sqrt(noise)[:, None] * luck
        self.c[arm], self.theta[arm] = draws[:, :width], draws[:, width:]
        self.last[arm], self.now = self.now, self.now + 1


def rate(play, contexts, payoffs, row, seconds):
    """Rounds a second, and the row at which to go on."""
    start, first = time.process_time(), row
    while (spent := time.process_time() - start) < seconds:
        for _ in range(max((row - first) // 4, 1)):
            play(contexts[row % ROWS], payoffs[row % ROWS])
            row += 1
    return (row - first) / spent, row


def race(name, rule, arms, width, options):
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(ROWS), rng.normal(size=(ROWS, width - 1)) / np.sqrt(width)]
    table = x @ rng.normal(0, 0.3, (width, arms)) + rng.normal(0, 0.3, (ROWS, arms))
    bandit = ma.Bandit(f"{name}:particles={options.particles}", range(arms), seed=0)
    rival = NumpyParticles(arms, width, bandit.policy.model, rule, rng)
    # An arm with no data is cheap for manyarm to score, so every arm gets some.
    shown = np.arange(ROWS) % arms
    bandit.fit(ma.Log.from_arrays(x, shown, table[np.arange(ROWS), shown], 1 / arms))
    for row, arm in enumerate(shown):
        rival.learn(x[row], arm, table[row, arm])

    def ours(context, payoffs):
        decision = bandit.choose(context)
        bandit.learn(decision, payoffs[decision.arm])

    def theirs(context, payoffs):
        arm = rival.choose(context)
        rival.learn(context, arm, payoffs[arm])

    contexts, payoffs = list(x), [row.data for row in table]
    rates, rows = np.empty((options.turns + 1, 2)), [0, 0]
    for turn in rates:
        for side, play in enumerate((ours, theirs)):
            turn[side], rows[side] = rate(play, contexts, payoffs, rows[side], options.seconds)
    # The first turn compiles.
    own, other = np.median(rates[1:], axis=0)
    return [name, rule, f"{arms} x {width}", f"{own:,.0f}", f"{other:,.0f}", f"{own / other:.1f}x"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--particles", type=int, default=ma.models.Particles.particles)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.5, help="of each turn")
    parser.add_argument("--shapes", type=int, default=len(SHAPES), help="how many of them to run")
    options = parser.parse_args()
    print(describe(), f"{options.particles} particles")
    with threadpool_limits(1):
        rows = [race(*sides, *shape, options) for shape in SHAPES[: options.shapes] for sides in RACES]
    print_table(["policy", "NumPy's rule", "arms x features", "manyarm", "NumPy", "ratio"], rows)


if __name__ == "__main__":
    main()
