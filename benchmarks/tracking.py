"""How well each model tracks a planted truth: one arm, three features, scored before each reward.

A cell is the RMSE of the predicted mean, then the share of 95% intervals that hold the true one.
"""

import argparse

import numpy as np

import manyarm as ma
from machine import print_table

POLICIES = ["kalman-ucb", "tvucb", "tvucb:drift=0.01", "tvucb:drift=0.01,particles=128", "lints"]
WARM_UP = 100


def truths(rng):
    """Each case's name, contexts, true means and rewards."""
    x = np.c_[np.ones(4000), rng.normal(size=(4000, 2))]
    start, steps = rng.normal(0, 0.5, 3), rng.normal(size=x.shape).cumsum(axis=0)
    for name, pace in (("random walk", 0.02), ("stationary", 0.0)):
        means = np.sum(x * (start + pace * steps), axis=1)[:1500]
        yield name, x[:1500], means, means + rng.normal(0, 0.3, 1500)
    rates = 0.06 + 0.035 * np.sin(np.arange(4000) / 400 + rng.uniform(0, 7)) + 0.005 * np.tanh(x[:, 1])
    yield "clicks at 2-10%", x, rates, 1.0 * (rng.random(4000) < rates)


def errors(policy, x, means, rewards):
    """For each round, the error of the mean and its sd."""
    bandit, found = ma.Bandit(policy, ["arm"], seed=0), []
    for context, mean, reward in zip(x, means, rewards, strict=True):
        score = bandit.scores(context)["arm"]
        found.append((score.mean - mean, score.sd))
        bandit.learn(bandit.choose(context), reward)
    return found[WARM_UP:]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("policies", nargs="*", default=POLICIES)
    parser.add_argument("--seeds", type=int, default=6)
    options, rows = parser.parse_args(), []
    for policy in options.policies:
        cases = {}
        for seed in range(options.seeds):
            for name, *data in truths(np.random.default_rng(seed)):
                cases.setdefault(name, []).extend(errors(policy, *data))
        rows.append([policy])
        for error, sd in (np.transpose(case) for case in cases.values()):
            rows[-1].append(f"{np.sqrt(np.mean(error**2)):.3f} / {np.mean(abs(error) <= 1.96 * sd):.0%}")
    print_table(["policy", *cases], rows)


if __name__ == "__main__":
    main()
