"""A bounded sample of a log, and its contexts as named columns."""

import functools
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from manyarm.errors import unknown_name
from manyarm.logs.hashed import HashedRows, hashed_columns
from manyarm.logs.log import Chunk, Log
from manyarm.logs.pages import page_starts
from manyarm.logs.partitions import over_partitions
from manyarm.numerics.arrays import Array, Floats, Ints, joined_ranges, spread_over
from manyarm.numerics.sparse_rows import SparseRows

if TYPE_CHECKING:
    import polars as pl

# Numbers, with NaN for a missing one, or text.
type Column = Floats | pl.Series

BATCH_ROWS = 2**18
# Of sparse contexts, only the columns that are most often set are looked at.
_DENSEST = 200


def sampled(log: Log, most: int, *, affinities: bool = True) -> tuple[Chunk, Ints]:
    """About so many rows from all over the log, in whole pages, and their row numbers."""
    job = functools.partial(_sample, min(most / len(log), 1.0), affinities)
    parts, numbers = zip(*over_partitions(job, log), strict=True)
    return Chunk.joined(parts), np.concatenate(numbers)


def _sample(share: float, affinities: bool, log: Log, start: int) -> tuple[Chunk, Ints]:
    parts, numbers = [], []
    for batch in log.batches(BATCH_ROWS):
        batch, rows = batch if affinities else replace(batch, affinities={}), np.arange(len(batch))
        if share < 1:
            tops = rows if batch.pages is None else page_starts(batch.pages)
            taken = spread_over(len(tops), math.ceil(share * len(tops)))
            rows = joined_ranges(tops[taken], np.diff(tops, append=len(batch))[taken])
        parts.append(batch[rows] if share < 1 else batch)
        numbers.append(start + rows)
        start += len(batch)
    return Chunk.joined(parts), np.concatenate(numbers)


def row_width(log: Log) -> int:
    """The numbers that one sampled row takes up, beside its arm and reward."""
    first = next(log.batches(BATCH_ROWS))
    slots = 0 if first.pages is None else int(np.diff(page_starts(first.pages), append=len(first)).max())
    if isinstance(first.contexts, SparseRows):
        return slots + _DENSEST + len(first.contexts.values) // len(first)
    return slots + (0 if first.contexts is None else first.contexts.shape[1])


def column_names(contexts: Any) -> list[str]:
    """An array's columns are named by their numbers. Of sparse ones, only the commonest are given."""
    if contexts is None:
        return []
    if isinstance(contexts, SparseRows):
        counts = np.bincount(contexts.columns)
        densest = np.argsort(-counts, kind="stable")[: min(_DENSEST, np.count_nonzero(counts))]
        densest.sort()
        return contexts.names_of(densest) if isinstance(contexts, HashedRows) else list(map(str, densest))
    return list(map(str, range(contexts.shape[1]))) if isinstance(contexts, np.ndarray) else contexts.columns


def all_names(contexts: Any) -> Sequence[str]:
    if isinstance(contexts, HashedRows):
        return contexts.names
    return (
        list(map(str, range(contexts.shape[1])))
        if isinstance(contexts, SparseRows)
        else column_names(contexts)
    )


def _places(contexts: Any, names: Collection[str]) -> list[int]:
    return hashed_columns(list(names)).tolist() if isinstance(contexts, HashedRows) else list(map(int, names))


def named_columns(contexts: Any, wanted: Iterable[str | int]) -> Iterator[str]:
    names = all_names(contexts)
    for name in map(str, wanted):
        if name not in names:
            raise unknown_name("feature", name, names)
        yield name


def columns(contexts: Any, names: Sequence[str]) -> Iterator[Column]:
    if isinstance(contexts, SparseRows):
        places = np.full(contexts.shape[1], -1)
        places[_places(contexts, names)] = np.arange(len(names))
        entries = np.flatnonzero(places[contexts.columns] >= 0)
        dense = np.zeros((len(names), len(contexts)))
        rows = np.searchsorted(contexts.starts, entries, "right") - 1
        dense[places[contexts.columns[entries]], rows] = contexts.values[entries]
        yield from dense
        return
    for name in names:
        if isinstance(contexts, np.ndarray):
            yield np.ascontiguousarray(contexts[:, int(name)])
        else:
            column = contexts.get_column(name)
            yield column.to_numpy() if column.dtype.is_numeric() else column


def without_columns(log: Log, names: Collection[str]) -> Log:
    """A frame loses these columns. An array has them set to 0, so that a model's rows keep their width."""

    def rest(contexts: Any) -> Any:
        if isinstance(contexts, SparseRows):
            kept = ~np.isin(contexts.columns, _places(contexts, names))
            starts = np.r_[0, np.cumsum(kept)][contexts.starts]
            return replace(
                contexts, starts=starts, columns=contexts.columns[kept], values=contexts.values[kept]
            )
        if isinstance(contexts, np.ndarray):
            copy = contexts.copy()
            copy[:, list(map(int, names))] = 0.0
            return copy
        others = {column.name: column for column in contexts if column.name not in names}
        return type(contexts)(others) if others else None

    if not names:
        return log
    return log.changed("contexts", rest)


def scrambled(values: Array) -> Array:
    """A 64-bit hash of each int64, uint64 or float64, by the finaliser of SplitMix64."""
    bits: Array = values.view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits
