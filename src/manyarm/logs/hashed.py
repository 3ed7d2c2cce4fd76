"""Contexts with too many named features for a column each."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from manyarm.numerics.arrays import Ints
from manyarm.numerics.sparse_rows import SparseRows

HASHED_WIDTH = 1 << 16


def hashed_columns(names: Sequence[str]) -> Ints:
    from manyarm.logs.scanners.rows import checksums

    return checksums(names) % HASHED_WIDTH


@dataclass(frozen=True, eq=False)
class HashedRows(SparseRows):
    """A feature's column is the CRC-32 of its name. A column is called after its commonest feature."""

    names: Sequence[str] = field(default=(), repr=False)
    namesakes: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # each column's, among `names`

    @classmethod
    def named(cls, rows: SparseRows, names: Sequence[str], columns: Ints, counts: Ints) -> Self:
        """`columns` and `counts` have an entry for each name."""
        commonest = np.zeros(HASHED_WIDTH, np.int64)
        np.maximum.at(commonest, columns, counts << 32 | np.arange(len(names)))
        return cls(rows.starts, rows.columns, rows.values, rows.shape, names, commonest & 0xFFFFFFFF)

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """They must be parts of one log."""
        return replace(super().joined(parts), names=parts[0].names, namesakes=parts[0].namesakes)

    def __getitem__(self, rows: slice | Ints) -> Self:
        return replace(super().__getitem__(rows), names=self.names, namesakes=self.namesakes)

    def names_of(self, columns: Ints) -> list[str]:
        """Only a column that is in use has one."""
        return [self.names[key] for key in self.namesakes[columns].tolist()]
