"""A log of decisions and their rewards, as a sequence of chunks over one table of arms."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from manyarm.arms import ArmId, id_array, id_texts, listed_ids, sorted_ids
from manyarm.errors import InputError, shown
from manyarm.numerics.arrays import Array, Floats, Ints, floats
from manyarm.numerics.sparse_rows import SparseRows, checked_rows, is_sparse

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Pools:
    """The distinct pools of a log. Pool p is `members[starts[p] : starts[p + 1]]`, as indices of arms."""

    starts: Ints
    members: Ints

    @classmethod
    def of(cls, pools: Iterable[Sequence[int] | Ints]) -> Self:
        arrays = [np.asarray(pool, np.int64) for pool in pools]
        return cls(
            np.cumsum([0, *map(len, arrays)], dtype=np.int64),
            np.concatenate(arrays or [np.zeros(0, np.int64)]),
        )

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, pool: int) -> Ints:
        return self.members[self.starts[pool] : self.starts[pool + 1]]

    @cached_property
    def sizes(self) -> Ints:
        return np.diff(self.starts)

    def sizes_of(self, pools: Ints) -> Ints:
        return np.broadcast_to(self.sizes, len(pools)) if len(self) == 1 else self.sizes.take(pools)

    def places(self, pools: Ints, arms: Ints) -> Ints:
        """Where each arm stands in its row's pool, or -1 if it is not there."""
        span = int(max(self.members.max(), arms.max(initial=0))) + 1
        if len(self) == 1:
            if np.array_equal(self.members, np.arange(span)):
                return arms
            lookup = np.full(span, -1)
            lookup[self.members] = np.arange(len(self.members))
            return lookup[arms]
        keys, order = self._index
        wanted = (pools << 32) + arms
        found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        return np.where(keys[found] == wanted, order[found] - self.starts[pools], -1)

    def table(self, pools: Ints) -> Ints:
        """A row of arm indices for each of `pools`, filled out with -1 to the size of the largest."""
        places = np.arange(self.sizes.max())
        entries = np.minimum(self.starts[pools, None] + places, len(self.members) - 1)
        return np.where(places < self.sizes[pools, None], self.members[entries], -1)

    @cached_property
    def _index(self) -> tuple[Ints, Ints]:
        keys = (np.repeat(np.arange(len(self)), self.sizes) << 32) + self.members
        order = np.argsort(keys)
        return keys[order], order


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a log, already checked. Each field has one entry per row."""

    contexts: Floats | SparseRows | pl.DataFrame | None
    arms: Ints  # indices into `Log.arm_ids`
    rewards: Floats  # rows x objectives
    propensities: Floats
    pools: Ints  # indices into `Log.pools`
    times: Floats | None = None  # seconds
    positions: Ints | None = None  # the slot on the page, as the log numbers it
    # Item features that differ from row to row, such as a user's affinity: rows x arms for each name.
    affinities: Mapping[str, Floats] = field(default_factory=dict)
    users: Ints | None = None  # a number for each distinct user, the same in all of a log's chunks

    def __len__(self) -> int:
        return len(self.arms)

    def __getitem__(self, rows: slice | Ints) -> Chunk:
        def pick(column: Any) -> Any:
            if isinstance(column, Mapping):
                return {name: values[rows] for name, values in column.items()}
            if getattr(column, "width", None) == 0:
                # Polars does not keep the height of a frame with no columns.
                return type(column)(height=len(self.arms[rows]))
            return None if column is None else column[rows]

        return Chunk(**{name: pick(column) for name, column in vars(self).items()})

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
                return SparseRows.joined(columns)
            import polars as pl

            return pl.concat(columns) if first.width else pl.DataFrame(height=sum(map(len, chunks)))

        return cls(**{name: join([getattr(chunk, name) for chunk in chunks]) for name in vars(chunks[0])})


@dataclass(frozen=True, eq=False, repr=False)
class Log:
    """What was shown, with what probability, and what it earned. See `read_log` and `from_arrays`."""

    chunks: Sequence[Chunk]
    arm_ids: tuple[ArmId, ...]  # every arm that was shown or in a pool, in sorted order
    pools: Pools
    objectives: tuple[str, ...] = ("reward",)
    items: tuple[Any, ...] | None = None  # each arm's features: a mapping, a vector or None
    notes: tuple[str, ...] = ()  # what the reader assumed, for the output to repeat
    column_names: Mapping[str, str] = field(default_factory=dict)  # its source's, for the arm and the pool

    @classmethod
    def from_arrays(
        cls,
        contexts: Any,
        arms: Any,
        rewards: Any,
        propensities: Any,
        *,
        times: Any = None,
        pools: Iterable[Iterable[ArmId]] | None = None,
        items: Mapping[Any, Any] | None = None,
        users: Any = None,
    ) -> Log:
        """A log from one entry per row. The log reads float arrays in place, so leave them unchanged.

        `contexts` is a 2-D array, a SciPy sparse matrix, a frame, a list of mappings or None. `rewards` may
        map each objective to its column. `propensities` may be one number for all rows. `pools` lists each
        row's candidates; the default is every arm that the log shows. `items` maps ids to item features.
        `users` has the id of each row's user.
        """
        logged, arm_index = _distinct_ids(arms)
        rows = len(arm_index)
        distinct_pools: dict[tuple[ArmId, ...], int] = {tuple(logged): 0} if pools is None else {}
        pool_index = np.zeros(rows, np.int64)
        if pools is not None:
            numbers = [distinct_pools.setdefault(listed_ids(pool), len(distinct_pools)) for pool in pools]
            pool_index = np.array(numbers, np.int64)
        by_text = {
            text: arm for pool in distinct_pools for text, arm in zip(id_texts(pool), pool, strict=True)
        }
        arm_ids = tuple(sorted_ids((by_text | {str(arm): arm for arm in logged}).values()))
        index_of = {str(arm): index for index, arm in enumerate(arm_ids)}
        if list(arm_ids) != logged:
            arm_index = np.array([index_of[str(arm)] for arm in logged])[arm_index]
        table = Pools.of([index_of[str(arm)] for arm in pool] for pool in distinct_pools)
        if pools is None:
            table = Pools.of([range(len(arm_ids))])

        objectives, reward_table = _reward_table(rewards)
        chunk = Chunk(
            contexts=context_table(contexts),
            arms=arm_index,
            rewards=reward_table,
            propensities=_checked_propensities(propensities, rows),
            pools=pool_index,
            times=None if times is None else _seconds(times),
            users=None if users is None else _user_numbers(users),
        )
        for name, column in vars(chunk).items():
            if name != "affinities" and column is not None and len(column) != rows:
                raise InputError(
                    f"{name} has {len(column)} rows but arms has {rows}: give one entry per row."
                )
        if pools is not None:
            for row in np.flatnonzero(table.places(pool_index, arm_index) < 0)[:1]:
                raise InputError(
                    f"arms[{row}] is {shown(arm_ids[arm_index[row]])}, which is not in its pool."
                )
        log = cls([chunk], arm_ids, table, objectives)
        return log if items is None else log.with_items(items)

    def with_items(self, items: Mapping[Any, Any]) -> Log:
        """This log with item features. An arm that `items` leaves out has all its features missing."""
        if not isinstance(items, Mapping):
            raise InputError(f"items is {shown(items)}: give a mapping of arm id to item features.")
        by_text = {str(arm): features for arm, features in items.items()}
        if not any(str(arm) in by_text for arm in self.arm_ids):
            raise InputError(
                f"items has none of the log's arms, such as {shown(self.arm_ids[0])}: check the ids."
            )
        return replace(self, items=tuple(by_text.get(str(arm)) for arm in self.arm_ids))

    def __len__(self) -> int:
        return sum(map(len, self.chunks))

    def __getitem__(self, rows: slice) -> Log:
        """A range of rows, over the same arms."""
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise TypeError("A Log is cut by a range of rows, such as log[:1000].")
        start, stop, _ = rows.indices(len(self))
        kept = []
        for chunk in self.chunks:
            if max(start, 0) < min(stop, len(chunk)):
                kept.append(chunk[max(start, 0) : stop])
            start, stop = start - len(chunk), stop - len(chunk)
        return replace(self, chunks=kept or [self.chunks[0][:0]])

    def __repr__(self) -> str:
        return f"Log({len(self):,} rows, {len(self.arm_ids):,} arms, objectives={list(self.objectives)})"

    def batches(self, most_rows: int) -> Iterator[Chunk]:
        for chunk in self.chunks:
            for start in range(0, len(chunk), most_rows):
                yield chunk[start : start + most_rows]

    def in_time_order(self) -> Log:
        """Earliest row first. Rows keep their order where times are equal or absent."""
        times = self.times
        if times is None or (times[1:] >= times[:-1]).all():
            return self
        return replace(self, chunks=[Chunk.joined(self.chunks)[np.argsort(times, kind="stable")]])

    @property
    def arms(self) -> Array:
        return id_array(self.arm_ids)[self._column("arms")]

    @property
    def rewards(self) -> Floats:
        """One number per row, or rows x objectives where there are several."""
        table: Floats = self._column("rewards")
        return table[:, 0] if len(self.objectives) == 1 else table

    @property
    def propensities(self) -> Floats:
        column: Floats = self._column("propensities")
        return column

    @property
    def pool_sizes(self) -> Ints:
        return self.pools.sizes_of(self._column("pools"))

    @property
    def contexts(self) -> Floats | SparseRows | pl.DataFrame | None:
        return Chunk.joined(self.chunks).contexts

    @property
    def times(self) -> Floats | None:
        return None if self.chunks[0].times is None else self._column("times")

    @property
    def positions(self) -> Ints | None:
        return None if self.chunks[0].positions is None else self._column("positions")

    @property
    def users(self) -> Ints | None:
        return None if self.chunks[0].users is None else self._column("users")

    def _column(self, name: str) -> Array:
        columns = [getattr(chunk, name) for chunk in self.chunks]
        return columns[0] if len(columns) == 1 else np.concatenate(columns)


def context_table(contexts: Any) -> Floats | SparseRows | pl.DataFrame | None:
    """Many contexts, however they were given, as a checked array, sparse rows or Polars frame."""
    if contexts is None or isinstance(contexts, SparseRows):
        return contexts
    if is_sparse(contexts):
        return checked_rows("contexts", contexts)
    listed = isinstance(contexts, list | tuple)
    if isinstance(contexts, np.ndarray) or (listed and not (contexts and isinstance(contexts[0], Mapping))):
        return floats("contexts", contexts, 2)
    # Polars takes a fifth of a second to import, and arrays do not need it.
    from manyarm.logs.frames import context_frame

    return context_frame(contexts)


def _distinct_ids(arms: Any) -> tuple[list[ArmId], Ints]:
    """The distinct ids in a column, and each row's index among them."""
    column = np.asarray(arms, dtype=object if isinstance(arms, list | tuple) else None)
    if column.ndim != 1 or not len(column):
        raise InputError(
            f"arms has shape {column.shape}: a log needs one arm id per row, and at least one row."
        )
    if column.dtype.kind in "iu" and column.min() >= 0 and column.max() < 2**20:
        column = column.astype(np.int64, copy=False)
        seen = np.bincount(column) > 0
        present: list[ArmId] = list(np.flatnonzero(seen).tolist())
        return present, column if seen.all() else (np.cumsum(seen) - 1)[column]
    values = column.tolist()
    for example in dict(zip(map(type, values), values, strict=True)).values():
        id_texts([example])
    by_text = {str(arm): arm for arm in dict.fromkeys(values)}
    numbers = {text: number for number, text in enumerate(by_text)}
    return list(by_text.values()), np.fromiter(
        map(numbers.__getitem__, map(str, values)), np.int64, len(values)
    )


def _user_numbers(users: Any) -> Ints:
    """Users numbered in order of first appearance. Two ids are one user when their text is the same."""
    column = np.asarray(users, dtype=object if isinstance(users, list | tuple) else None)
    if column.ndim != 1:
        raise InputError(f"users has shape {column.shape}: give one id per row.")
    if column.dtype.kind in "iu":
        _, firsts, found = np.unique(column, return_index=True, return_inverse=True)
        return np.argsort(np.argsort(firsts))[found]
    texts = [
        str(int(user) if isinstance(user, float) and user.is_integer() else user) for user in column.tolist()
    ]
    numbers = {text: number for number, text in enumerate(dict.fromkeys(texts))}
    # How Python, NumPy and pandas print a missing value.
    for text in ("", "None", "nan", "<NA>", "NaT"):
        if text in numbers:
            raise InputError(
                f"users[{texts.index(text)}] is {text or 'empty'}: every row needs a user's id. "
                "Give an unknown visitor an id of its own."
            )
    return np.fromiter(map(numbers.__getitem__, texts), np.int64, len(texts))


def _reward_table(rewards: Any) -> tuple[tuple[str, ...], Floats]:
    if not isinstance(rewards, Mapping):
        return ("reward",), floats("rewards", rewards, 1)[:, None]
    columns = [floats(f"rewards[{name!r}]", column, 1) for name, column in rewards.items()]
    if len(set(map(len, columns))) != 1:
        raise InputError("rewards must map at least one objective to a column, all of the same length.")
    return tuple(map(str, rewards)), np.column_stack(columns)


def _checked_propensities(propensities: Any, rows: int) -> Floats:
    if propensities is None:
        raise InputError(
            "propensities is None. Give the probability with which each row's arm was chosen; "
            "if the arms were drawn uniformly at random, that is 1 / the number of arms."
        )
    column = floats("propensities", propensities, 0, 1)
    if column.size and not (column.min() > 0 and column.max() <= 1):
        row = int(np.argmax((column <= 0) | (column > 1)))
        raise InputError(f"propensities[{row}] is {column.flat[row]}: a propensity must lie in (0, 1].")
    return column if column.ndim else np.broadcast_to(column, rows)


def _seconds(times: Any) -> Floats:
    column = np.asarray(times)
    if column.dtype.kind == "M":
        column = (column - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return floats("times", column, 1)
