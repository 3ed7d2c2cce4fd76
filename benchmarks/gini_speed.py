"""The per-round solver beside HiGHS, and a round with five objectives beside a round with one."""

import time

import numpy as np

import manyarm as ma
from machine import describe, print_table
from manyarm.balance import best_mixture, gini_index

PROBLEMS, ROUNDS, REPEATS = 300, 4000, 5


def seconds(jobs):
    """Each job's mean over turns that they take in rotation. What `auto` costs changes as it learns."""
    times = np.empty((REPEATS, len(jobs)))
    for repeat, index in np.ndindex(times.shape):
        start = time.perf_counter()
        jobs[index]()
        times[repeat, index] = time.perf_counter() - start
    return times.mean(axis=0)


def solvers(arms, objectives):
    problems = np.random.default_rng(arms).random((PROBLEMS, arms, objectives))

    def solved(solver):
        return [best_mixture(means, solver=solver) for means in problems]

    ours, exact = (gini_index(np.einsum("pa,pao->po", solved(it), problems)) for it in ("simplex", "highs"))
    fast, slow = seconds([lambda: solved("simplex"), lambda: solved("highs")]) * 1e6 / PROBLEMS
    gap = np.abs(ours / exact - 1).max()
    return [f"{arms} x {objectives}", f"{fast:.1f}", f"{slow:,.0f}", f"{slow / fast:.0f}x", f"{gap:.0e}"]


def player(policy, arms, features, named):
    """A bandit that has learned for a while, as a job that plays so many more rounds."""
    bandit, rng = ma.Bandit(policy, range(arms), seed=0), np.random.default_rng(0)
    names, x = bandit.policy.objectives, rng.normal(size=(ROUNDS, features))
    effects = 0.3 * rng.normal(size=(features, arms, len(names or "1"))) / np.sqrt(features)
    table = 1 + np.einsum("rf,fao->rao", x, effects) + 0.5 * rng.normal(size=(ROUNDS, 1, effects.shape[2]))
    rewards = [
        [dict(zip(names, it, strict=True)) if names else it[0] for it in row] for row in table.tolist()
    ]
    contexts = [dict(zip(map(str, range(features)), row, strict=True)) for row in x.tolist()] if named else x

    def play():
        for context, outcomes in zip(contexts, rewards, strict=True):
            decision = bandit.choose(context)
            bandit.learn(decision, outcomes[decision.arm])

    play()
    return play


def rounds(model, arms, features, named):
    policies = model, ma.policies.gini(list("vwxyz"), model=model)
    one, five = seconds([player(it, arms, features, named) for it in policies]) * 1e6 / ROUNDS
    shape = f"{arms} x {features}, {'mappings' if named else 'arrays'}"
    return [f"`{model}`", shape, f"{one:.1f}", f"{five:.1f}", f"{five / one:.2f}x"]


def main():
    print(describe())
    header = ["Arms x objectives", "`best_mixture`, µs", "HiGHS, µs", "Speed-up", "Largest gap in the index"]
    print_table(header, [solvers(*shape) for shape in ((50, 5), (10, 3), (500, 8))])
    shapes = (5, 4, False), (20, 6, False), (20, 6, True), (50, 10, False), (100, 30, False)
    rows = [rounds(model, *shape) for model in ("auto", "lints") for shape in shapes]
    print_table(["Model", "Arms x features", "One objective, µs", "`gini` on five, µs", "Ratio"], rows)


if __name__ == "__main__":
    main()
