"""Consecutive rows of a log, as columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from manyarm.numerics.arrays import Array, Floats, Ints
from manyarm.numerics.sparse_rows import SparseRows

if TYPE_CHECKING:
    import polars as pl

# A dataclass evaluates its annotations, but not an alias, so Polars stays unloaded.
type Contexts = Floats | SparseRows | pl.DataFrame | None


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a log, already checked. Each field has one entry per row."""

    contexts: Contexts
    arms: Ints  # indices into `Log.arm_ids`
    rewards: Floats  # rows x objectives
    propensities: Floats
    pools: Ints  # indices into `Log.pools`
    times: Floats | None = None  # seconds
    positions: Ints | None = None  # the slot on the page, as the log numbers it
    # Item features that differ from row to row, such as a user's affinity: rows x arms for each name.
    affinities: Mapping[str, Floats] = field(default_factory=dict)
    users: Ints | None = None  # a number for each distinct user, the same in all of a log's chunks
    # A number for each page. Its rows stand together in one of the log's chunks, top slot first.
    pages: Ints | None = None
    pinned: Array | None = None  # true where the caller fixed the slot's arm

    def __len__(self) -> int:
        return len(self.arms)

    def __getitem__(self, rows: slice | Ints) -> Chunk:
        count = len(arms := self.arms[rows])
        return Chunk(
            **{name: picked(it, rows, count) for name, it in vars(self).items() if name != "arms"}, arms=arms
        )

    @classmethod
    def joined(cls, chunks: Sequence[Chunk]) -> Chunk:
        def join(columns: list[Any]) -> Any:
            first = columns[0]
            if isinstance(first, Mapping):
                return {name: join([column[name] for column in columns]) for name in first}
            if first is None or len(columns) == 1:
                return first
            if isinstance(first, np.ndarray):
                return np.concatenate(columns)
            if isinstance(first, SparseRows):
                return first.joined(columns)
            import polars as pl

            return pl.concat(columns) if first.width else pl.DataFrame(height=sum(map(len, chunks)))

        return cls(**{name: join([getattr(chunk, name) for chunk in chunks]) for name in vars(chunks[0])})


def picked(column: Any, rows: slice | Ints, count: int) -> Any:
    """So many rows of any of a chunk's fields."""
    if isinstance(column, Mapping):
        return {name: values[rows] for name, values in column.items()}
    if getattr(column, "width", None) == 0:
        # Polars does not keep the height of a frame with no columns.
        return type(column)(height=count)
    return None if column is None else column[rows]
