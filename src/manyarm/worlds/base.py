"""What every world provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from manyarm.errors import whole
from manyarm.logs.log import Log
from manyarm.numerics.arrays import Floats


class Rounds(NamedTuple):
    """Consecutive rounds, with what every arm would have earned. Arms are given by place in the row's pool."""

    log: Log  # these rounds as a uniform logger played them, in one chunk
    means: Floats  # rows x places: the first objective's expected reward, and NaN past the end of the pool
    rewards: Floats  # rows x places x objectives


class World(ABC):
    """A source of rounds whose truth is known. The same seed gives the same rounds, whoever plays them."""

    @abstractmethod
    def blocks(self, rounds: int, seed: int) -> Iterator[Rounds]:
        """So many rounds, in blocks of bounded size whose logs share their arms, pools and items."""

    def log(self, rounds: int, seed: int = 0) -> Log:
        """What a logger that chose uniformly at random would have recorded."""
        logs = [block.log for block in self.blocks(whole("rounds", rounds, 1), whole("seed", seed, 0))]
        return replace(logs[0], chunks=[log.chunks[0] for log in logs])
