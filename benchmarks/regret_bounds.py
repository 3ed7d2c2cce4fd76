"""How much room the regret targets leave: what learners reach that are told more than any bandit is.

On tables they see every row's label. In drift worlds they know the link, the sizes of effects and the
rate of drift. Neither is a proof that nothing does better.
"""

import argparse
import math
import statistics
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numba
import numpy as np

from machine import DATA, HERE, print_table
from manyarm.worlds import drift
from manyarm.worlds.base import log_odds_of
from peers import python_of
from regret_drift import best_linucb
from regret_problems import PROBLEMS, Episode, episodes_of
from regret_vw import Wabbit

# In 1 / weeks: how fast a moving weight's correlation with its past falls.
RATES = {"still": 0.0, "wandering": 0.5, "jumping": 1.0}
OPTIMISMS = (0.3, 0.6, 0.9, 1.2, 1.6)
WEEK = 7 * 86_400


@numba.njit
def informed_places(contexts, weeks, rewards, variances, typical, rate, optimism):
    """An extended Kalman filter for each arm's lasting and moving log-odds, with auto's bonus."""
    width, arms = contexts.shape[1], rewards.shape[1]
    means, places = np.zeros((arms, 2 * width)), np.zeros(len(contexts), np.int64)
    covariances, last = np.zeros((arms, 2 * width, 2 * width)) + np.diag(variances), np.zeros(arms)
    kept, centres, sds = np.ones(2 * width), np.zeros(arms), np.zeros(arms)
    for row, context in enumerate(contexts):
        x = np.concatenate((context, context))
        for arm in range(arms):
            kept[width:] = math.exp(-rate * (weeks[row] - last[arm]))
            aged = kept * x
            centres[arm] = aged @ means[arm]
            sds[arm] = math.sqrt(aged @ covariances[arm] @ aged + variances @ (x * x - aged * aged))
        arm = places[row] = np.argmax(centres + optimism * sds * np.sqrt(np.log1p((sds / sds.min()) ** 2)))
        kept[width:], last[arm] = math.exp(-rate * (weeks[row] - last[arm])), weeks[row]
        covariance = covariances[arm] * np.outer(kept, kept) + np.diag(variances * (1 - kept * kept))
        chance = 1 / (1 + math.exp(-typical - centres[arm] - sds[arm] ** 2 / 2))
        gain, weight = covariance @ x, chance * (1 - chance)
        surprise = 1 + weight * sds[arm] ** 2
        means[arm] = kept * means[arm] + gain * (rewards[row, arm] - chance) / surprise
        covariances[arm] = covariance - np.outer(gain, gain) * weight / surprise
    return places


def informed_regrets(episode: Episode) -> list[float]:
    world, slopes = episode.world, episode.world.features - 1
    blocks = replace(world, paper_features=True).blocks(episode.rounds, episode.seed)
    contexts = np.concatenate([block.log.contexts for block in blocks])
    sizes = np.r_[np.full(slopes, (drift._TASTE**2 + drift._KEENNESS**2) / slopes), drift._QUALITY**2]
    variances = np.r_[(1 - drift._MOVING) * sizes, drift._MOVING * sizes]
    weeks = (episode.chunk.times - episode.chunk.times[0]) / WEEK
    told = (contexts, weeks, episode.rewards, variances, log_odds_of(world.click_rate), RATES[world.kind])
    return [episode.regret_of(informed_places(*told, optimism)) for optimism in OPTIMISMS]


def supervised_mistakes(episode: Episode) -> tuple[str, float]:
    frame = episode.chunk.contexts
    texts = [name for name, kind in frame.schema.items() if not kind.is_numeric()]
    features = (frame.to_dummies(texts) if texts else frame).to_numpy().astype(float)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(
            path := Path(folder) / "table.npz", x=np.nan_to_num(features), y=episode.means.argmax(axis=1)
        )
        command = [python_of("obp"), HERE / "regret_supervised.py", path]
        name, mistakes = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    return name, float(mistakes)


def vw_regrets(episodes: list[Episode]) -> list[float]:
    with Wabbit(episodes) as wabbit:
        return wabbit.best()[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="the folder of public data sets")
    parser.add_argument("--cache", type=Path, default=HERE / ".regret-cache", help="as for regret.py")
    options, worlds, tables, ratios = parser.parse_args(), [], [], []
    for name in RATES:
        episodes = episodes_of(name, options.data, options.cache)
        best = np.mean([informed_regrets(episode) for episode in episodes], axis=0).min()
        rivals = np.mean(vw_regrets(episodes)), np.mean(best_linucb(episodes)[1])
        worlds.append([name, f"{best:,.0f}", *(f"{best / rival:.2f}" for rival in rivals)])
    print_table(["World", "The informed filter", "/ VW", "/ LinUCB"], worlds)
    # A learner that is only fitted now and then is no yardstick for a table that drifts.
    for name in (name for name, it in PROBLEMS.items() if it.group == "tables" and not it.drifts):
        episodes = episodes_of(name, options.data, options.cache)
        learner, mistakes = supervised_mistakes(episodes[0])
        ratios.append(mistakes / vw_regrets(episodes)[0])
        tables.append([name, learner, f"{mistakes:,.0f}", f"{ratios[-1]:.2f}"])
    print_table(["Table, first seed", "Best learner", "Mistakes with every label", "/ VW"], tables)
    print(f"Geometric mean: {statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
