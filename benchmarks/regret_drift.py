"""Under drift: the best LinUCB in hindsight, and how often a policy's intervals hold the truth."""

import itertools

import numpy as np

import manyarm as ma
from regret_problems import Episode

ALPHAS = (0.05, 0.1, 0.2, 0.35, 0.6, 1, 2, 4)
RIDGES = (1, 10, 100, 1000)
ROUNDS_BETWEEN_CHECKS = 50


def regret_of(policy: str, episode: Episode) -> float:
    return ma.simulate(policy, episode.world, episode.rounds, seed=episode.seed).regret


def best_linucb(episodes: list[Episode]) -> tuple[str, list[float]]:
    """The setting with the least regret over all seeds, and its regret on each."""

    def regret(spec: str, episode: Episode) -> float:
        return episode.cached(spec, lambda: regret_of(spec, episode))

    specs = [f"linucb:alpha={alpha},ridge={ridge}" for alpha, ridge in itertools.product(ALPHAS, RIDGES)]
    regrets = {spec: [regret(spec, episode) for episode in episodes] for spec in specs}
    return min(regrets.items(), key=lambda pair: sum(pair[1]))


def coverage(policy: str, episode: Episode) -> tuple[float, float]:
    """The share of 95% intervals that hold the true mean in a live run: for every arm, and the chosen."""
    bandit, held, chosen = ma.Bandit(policy, episode.log.arm_ids, seed=episode.seed), [], []
    events = zip(episode.chunk.contexts.iter_rows(named=True), episode.chunk.times.tolist(), strict=True)
    for row, (context, time) in enumerate(events):
        decision = bandit.choose(context, time=time)
        place = decision.pool.index(decision.arm)
        if (row + 1) % ROUNDS_BETWEEN_CHECKS == 0:
            means, deviations = np.array(list(bandit.scores(context, time=time).values())).T
            held.append(abs(means - episode.means[row]) <= 1.96 * deviations)
            chosen.append(held[-1][place])
        bandit.learn(decision, float(episode.rewards[row, place]))
    return float(np.mean(held)), float(np.mean(chosen))
