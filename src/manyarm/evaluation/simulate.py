"""A live run in a world whose truth is known."""

from dataclasses import dataclass, field

import numpy as np

from manyarm.bandit import Bandit, bandit_with, copied_memory
from manyarm.engine.feed import Feed
from manyarm.engine.loops import play_rows
from manyarm.errors import whole
from manyarm.numerics.arrays import Floats
from manyarm.policies.specs import PolicyLike
from manyarm.progress import reporter
from manyarm.worlds import World, as_world


@dataclass(frozen=True)
class Simulation:
    """`regret` is the expected reward lost, over all rounds, to the best arm of each."""

    rounds: int
    value: float  # the mean expected reward of the arms chosen
    reward: float  # the mean reward received
    regret: float
    uniform_regret: float  # what choosing at random would lose
    regrets: Floats = field(repr=False, compare=False)  # round by round
    bandit: Bandit = field(repr=False, compare=False)  # the copy that did the learning


def simulate(bandit: Bandit | PolicyLike, world: World | str, rounds: int, *, seed: int = 0) -> Simulation:
    """Let a copy of the bandit choose and learn for so many rounds. `seed` draws the rounds."""
    rounds, seed = whole("rounds", rounds, 1), whole("seed", seed, 0)
    memory = copied_memory(bandit, seed)
    report = reporter(f"Simulating {memory.policy.name}", rounds)
    regrets, done = np.empty(rounds), 0
    expected = received = uniform_regret = 0.0
    for block in as_world(world).blocks(rounds, seed):
        feed, start = Feed(memory, block.log), 0
        for chunk in feed.batches():
            rows = slice(start, start + len(chunk))
            rewards, means = feed.rewards(block.rewards[rows]), block.means[rows]
            places = np.empty(len(chunk), np.int64)
            feed.study(chunk, every_arm=True)
            feed.run_learning(play_rows, chunk, memory.decisions, rewards, places)
            chosen, best = (np.arange(len(chunk)), places), np.nanmax(means, axis=1)
            regrets[done : done + len(chunk)] = best - means[chosen]
            expected += float(means[chosen].sum())
            received += float(rewards[chosen][:, 0].sum())
            uniform_regret += float((best - np.nanmean(means, axis=1)).sum())
            start, done = start + len(chunk), done + len(chunk)
            memory.decisions += len(chunk)
            report(done)
    feed.note_arms()
    regret = float(regrets.sum())
    return Simulation(
        rounds, expected / rounds, received / rounds, regret, uniform_regret, regrets, bandit_with(memory)
    )
