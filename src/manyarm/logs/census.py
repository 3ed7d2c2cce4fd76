"""What takes every row of a log, as a sample would miss it."""

import functools
import operator
from dataclasses import dataclass
from typing import Self

import numpy as np

from manyarm.logs.log import Log
from manyarm.logs.partitions import of_partitions
from manyarm.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Census:
    rows: int
    shown: Ints  # by arm
    offered: Floats
    least: float  # the least propensity
    least_row: int
    lowest: Floats  # by objective
    highest: Floats
    nonzero: Ints

    @classmethod
    def of(cls, log: Log) -> Census:
        """The log must have rows."""
        return functools.reduce(operator.add, of_partitions(cls._of_partition, log))

    @classmethod
    def _of_partition(cls, log: Log) -> Self:
        arms, propensities = len(log.arm_ids), log.propensities
        rewards, row = log.rewards.reshape(len(log), -1), int(propensities.argmin())
        return cls(
            len(log),
            np.bincount(log.arm_numbers, minlength=arms),
            log.offers_by_arm,
            float(propensities[row]),
            row,
            rewards.min(axis=0),
            rewards.max(axis=0),
            np.count_nonzero(rewards, axis=0),
        )

    def __add__(self, later: Census) -> Census:
        return Census(
            self.rows + later.rows,
            self.shown + later.shown,
            self.offered + later.offered,
            *min((self.least, self.least_row), (later.least, self.rows + later.least_row)),
            np.minimum(self.lowest, later.lowest),
            np.maximum(self.highest, later.highest),
            self.nonzero + later.nonzero,
        )
