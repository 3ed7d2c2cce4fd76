"""What every world provides."""

import datetime
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from manyarm.errors import InputError, shown, unknown_name, whole
from manyarm.logs.log import Chunk, Log
from manyarm.numerics.arrays import Floats, Ints

# The most numbers in any one array of a block.
_BLOCK_CELLS = 2**20
_START = datetime.datetime(2025, 5, 1, tzinfo=datetime.UTC).timestamp()
_DAY = 86_400


class Rounds(NamedTuple):
    """Consecutive rounds, with what every arm would have earned. Arms go by place in the row's pool."""

    log: Log  # these rounds as a uniform logger played them, in one chunk
    # Expected rewards as rows x places, and x objectives where there are several. NaN past the end of a pool.
    means: Floats
    rewards: Floats  # rows x places x objectives

    def only(self, objectives: Sequence[str]) -> Rounds:
        """These rounds with some of their objectives, in the order given."""
        log = self.log
        for name in objectives:
            if name not in log.objectives:
                raise unknown_name("reward", name, log.objectives)
        if tuple(objectives) == log.objectives:
            return self
        columns = list(map(log.objectives.index, objectives))
        chunks = [replace(chunk, rewards=chunk.rewards[:, columns]) for chunk in log.chunks]
        means = self.means[:, :, columns if len(columns) > 1 else columns[0]]
        return Rounds(
            replace(log, chunks=chunks, objectives=tuple(objectives)), means, self.rewards[:, :, columns]
        )


class World(ABC):
    """A source of rounds whose truth is known. The same seed gives the same rounds, whoever plays them."""

    @abstractmethod
    def blocks(self, rounds: int, seed: int) -> Iterator[Rounds]:
        """So many rounds, in blocks of bounded size whose logs share their arms, pools and items."""

    def only(self, *objectives: str) -> World:
        """The same rounds with these objectives alone."""
        if not objectives or len(set(map(str, objectives))) < len(objectives):
            raise InputError(f"The rewards are {shown(list(objectives))}: give one or more, each once.")
        return Narrowed(self, objectives)

    def log(self, rounds: int, seed: int = 0) -> Log:
        """What a logger that chose uniformly at random would have recorded."""
        rounds, seed = whole("rounds", rounds, 1), whole("seed", seed, 0)
        logs = [block.log for block in self.blocks(rounds, seed)]
        return replace(logs[0], chunks=[log.chunks[0] for log in logs])


@dataclass(frozen=True)
class Narrowed(World):
    """A world with only some of its objectives."""

    world: World
    objectives: Sequence[str]

    def blocks(self, rounds: int, seed: int) -> Iterator[Rounds]:
        return (block.only(self.objectives) for block in self.world.blocks(rounds, seed))


def spans(rounds: int, width: int) -> Iterator[Ints]:
    """The numbers of each block's rounds, where a round takes `width` numbers in the widest array."""
    size = max(_BLOCK_CELLS // width, 1)
    for start in range(0, whole("rounds", rounds, 1), size):
        yield np.arange(start, min(start + size, rounds))


def streams(seed: int, count: int) -> list[np.random.Generator]:
    """Independent generators, so that how much one part of a world draws does not move the others."""
    return np.random.default_rng(whole("seed", seed, 0)).spawn(count)


def played_uniformly(
    header: Log,
    logger: np.random.Generator,
    contexts: Any,
    means: Floats,
    rewards: Floats,
    pools: Ints | None = None,
    times: Floats | None = None,
) -> Rounds:
    """Rounds over the arms, pools, items and objectives of `header`. The default pool is 0."""
    rows = len(means)
    pools = np.zeros(rows, np.int64) if pools is None else pools
    sizes, outcomes = header.pools.sizes[pools], np.atleast_3d(rewards)
    places = (logger.random(rows) * sizes).astype(np.int64)
    arms = header.pools.members[header.pools.starts[pools] + places]
    chunk = Chunk(contexts, arms, outcomes[np.arange(rows), places], 1.0 / sizes, pools, times)
    return Rounds(replace(header, chunks=[chunk]), means, outcomes)


def drawn_rewards(random: np.random.Generator, means: Floats, noise: float | None = None) -> Floats:
    """Clicks, or Gaussian `noise`. One draw serves a whole row, since only one of its arms is ever played."""
    if noise is not None:
        return means + random.normal(0.0, noise, (len(means), 1))
    return (random.random((len(means), 1)) < means).astype(np.float64)


def log_odds_of(rate: float) -> float:
    return math.log(rate / (1 - rate))


def rates_of(log_odds: Floats) -> Floats:
    return 1.0 / (1.0 + np.exp(-log_odds))


def with_constant(features: Floats) -> Floats:
    return np.column_stack([features, np.ones(len(features))])


def event_times(days: Floats) -> Floats:
    """Days from a world's first midnight, as whole seconds of Unix time."""
    return _START + np.floor(days * _DAY)


def check_supply(rounds: int, most: int, supply: str) -> None:
    if whole("rounds", rounds, 1) > most:
        raise InputError(
            f"rounds is {rounds:,}, but {supply} and each is played once: ask for at most {most:,}."
        )


def check_flag(field: str, value: object) -> None:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{field} is {shown(value)}: it must be True or False.")
