"""A log of decisions and their rewards, as a sequence of chunks over one table of arms."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from manyarm.arms import ArmId, id_array, id_texts, listed_ids, sorted_ids
from manyarm.errors import InputError, shown
from manyarm.logs.chunk import Chunk, Contexts
from manyarm.logs.columns import (
    as_seconds,
    checked_pins,
    checked_positions,
    checked_propensities,
    distinct_ids,
    id_numbers,
    reward_columns,
)
from manyarm.logs.lists import CONDITIONAL, MARGINAL, as_lists
from manyarm.logs.pages import first_rows, page_break
from manyarm.logs.pools import Pools
from manyarm.logs.stored import StoredChunks
from manyarm.numerics.arrays import Array, Floats, Ints, floats
from manyarm.numerics.sparse_rows import SparseRows, checked_rows, is_sparse

if TYPE_CHECKING:
    from manyarm.decision import Decision
    from manyarm.files import PathLike

__all__ = ["ESTIMATED", "Chunk", "Log", "LogLike", "Pools", "as_log", "context_table"]

# A log, or a path, a frame or a list of mappings that reads as one with no options.
type LogLike = Log | Any

ESTIMATED = (
    "The propensities are estimated, not logged. Results hold only if the logger used nothing but this "
    "log's features, and intervals do not allow for error in the estimate."
)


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
    conditional: bool = False  # whether each propensity is given the slots above it on its page
    counts: Mapping[str, int] = field(default_factory=dict)  # of rows skipped, rewards late, and so on
    estimated: bool = False  # whether the propensities come from a model of the logger
    kept: tuple[str, ...] = ()  # features that the user says were known before the decision
    screened: bool = False  # whether the features that came after the decision have been left out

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
        positions: Any = None,
        pages: Any = None,
        pinned: Any = None,
        propensity_kind: str | None = None,
    ) -> Log:
        """A log from one entry per row. The log reads float arrays in place, so leave them unchanged.

        `contexts` is a 2-D array, a SciPy sparse matrix, a frame, a list of mappings or None. `rewards` may
        map each objective to its column. `propensities` may be one number for all rows. `pools` lists each
        row's candidates; the default is every arm that the log shows. `items` maps ids to item features.
        `users` has the id of each row's user.

        In a log of lists, `positions` has each row's slot, `pages` the id of its page, and `pinned` whether
        its arm was fixed. Unless `propensity_kind` says, it is "conditional" with pages and else "marginal".
        """
        logged, arm_index = distinct_ids(arms)
        rows = len(arm_index)
        distinct_pools: dict[tuple[ArmId, ...], int] = {tuple(logged): 0} if pools is None else {}
        pool_index = np.zeros(rows, np.int64)
        if pools is not None:
            pool_index = np.fromiter(_pool_numbers(pools, distinct_pools), np.int64)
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

        objectives, reward_table = reward_columns(rewards)
        chunk = Chunk(
            contexts=context_table(contexts),
            arms=arm_index,
            rewards=reward_table,
            propensities=checked_propensities(propensities, rows),
            pools=pool_index,
            times=None if times is None else as_seconds(times),
            users=None if users is None else id_numbers("user", users),
            positions=None if positions is None else checked_positions(positions),
            pages=None if pages is None else id_numbers("page", pages),
            pinned=None if pinned is None else checked_pins(pinned),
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
        log = as_lists(log, propensity_kind, log._refusal)
        return log if items is None else log.with_items(items)

    @classmethod
    def from_decisions(cls, decisions: Iterable[Decision], rewards: Iterable[Any]) -> Log:
        """A row for each slot of what `choose` returned. Each decision has a reward, or one for each slot."""
        from manyarm.logs.decisions import decision_log

        return decision_log(decisions, rewards)

    def _refusal(self, rows: Ints, role: str, remedy: str) -> InputError:
        row, name = rows[0], "propensities" if role == "propensity" else f"{role}s"
        value = self._column(name)[row].item()
        if role in ("arm", "pool"):
            value = self.arm_ids[value] if role == "arm" else [self.arm_ids[arm] for arm in self.pools[value]]
        return InputError(f"{name}[{row}] is {shown(value)}: {remedy}")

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

    def keeping(self, *features: str | int) -> Log:
        """This log, with features that no check may leave out. Those of an array go by their numbers."""
        from manyarm.logs.samples import named_columns

        return replace(self, kept=(*self.kept, *named_columns(self.chunks[0].contexts, features)))

    def write(self, path: PathLike, *, items: PathLike | Literal[False] | None = None) -> None:
        """Save as Parquet or CSV, by the name. Item features go to the file `items`, unless it is False."""
        from manyarm.logs.write import write_log

        write_log(self, path, items)

    def __len__(self) -> int:
        return self.chunks.rows if isinstance(self.chunks, StoredChunks) else sum(map(len, self.chunks))

    def __getitem__(self, rows: slice) -> Log:
        """A range of rows, over the same arms. A page goes whole to the range that has its first row."""
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise TypeError("A Log is cut by a range of rows, such as log[:1000].")
        start, stop, _ = rows.indices(len(self))
        if isinstance(self.chunks, StoredChunks):
            return replace(self, chunks=self.chunks.between(start, stop))
        kept = []
        for chunk in self.chunks:
            low, high = (page_break(chunk.pages, max(row, 0)) for row in (start, stop))
            if low < min(high, len(chunk)):
                kept.append(chunk[low:high])
            start, stop = start - len(chunk), stop - len(chunk)
        return replace(self, chunks=kept or [self.chunks[0][:0]])

    def __repr__(self) -> str:
        return f"Log({len(self):,} rows, {len(self.arm_ids):,} arms, objectives={list(self.objectives)})"

    def batches(self, most_rows: int) -> Iterator[Chunk]:
        """A batch runs over `most_rows` only to finish a page."""
        for chunk in self.chunks:
            start = 0
            while start < len(chunk):
                stop = page_break(chunk.pages, start + most_rows)
                yield chunk[start:stop]
                start = stop

    def by_page(self, column: Array) -> Array:
        """Each row's entry replaced by its page's first, so that a stable sort keeps pages whole."""
        pages = self.pages
        return column if pages is None else column[first_rows(pages)]

    def in_time_order(self) -> Log:
        """Earliest row first. Rows keep their order where times are equal or absent."""
        from manyarm.logs.partitions import of_partitions

        if not self.has_times or not len(self):
            return self
        firsts, lasts, rising = np.array(of_partitions(Log._span, self)).T
        if rising.all() and (firsts[1:] >= lasts[:-1]).all():
            return self
        return self.reordered(np.argsort(self.page_times, kind="stable"))

    def _span(self) -> tuple[float, float, bool]:
        times = self.page_times
        return times[0], times[-1], bool((times[1:] >= times[:-1]).all())

    def reordered(self, order: Ints) -> Log:
        if isinstance(self.chunks, StoredChunks):
            return replace(self, chunks=self.chunks.reordered(order))
        return replace(self, chunks=[Chunk.joined(self.chunks)[order]])

    def changed(self, name: str, change: Callable[[Any], Any]) -> Log:
        """With one field of every chunk passed through `change`. A log on disk stays there."""
        if isinstance(self.chunks, StoredChunks):
            return replace(self, chunks=self.chunks.changed(name, change))
        return replace(self, chunks=[replace(it, **{name: change(getattr(it, name))}) for it in self.chunks])

    @property
    def arm_numbers(self) -> Ints:
        """Each row's index into `arm_ids`."""
        return self._column("arms")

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
    def offers_by_arm(self) -> Floats:
        """In how many rows each arm was on offer."""
        uses = np.bincount(self._column("pools"), minlength=len(self.pools))
        return np.bincount(self.pools.members, uses.repeat(self.pools.sizes), len(self.arm_ids))

    @property
    def contexts(self) -> Contexts:
        return Chunk.joined(self.chunks).contexts

    @property
    def times(self) -> Floats | None:
        return self._optional_column("times")

    @property
    def has_times(self) -> bool:
        return self._holds("times")

    @property
    def page_times(self) -> Floats:
        """Each row's time, or in a log of lists that of its page's top slot. The log must have times."""
        return self.by_page(self._column("times"))

    @property
    def positions(self) -> Ints | None:
        return self._optional_column("positions")

    @property
    def users(self) -> Ints | None:
        return self._optional_column("users")

    @property
    def pages(self) -> Ints | None:
        return self._optional_column("pages")

    @property
    def pinned(self) -> Array | None:
        return self._optional_column("pinned")

    @property
    def propensity_kind(self) -> str | None:
        """For a log with positions, "conditional" or "marginal"."""
        return None if self.chunks[0].positions is None else CONDITIONAL if self.conditional else MARGINAL

    def _holds(self, name: str) -> bool:
        if isinstance(self.chunks, StoredChunks):
            return self.chunks.holds(name)
        return getattr(self.chunks[0], name) is not None

    def _optional_column(self, name: str) -> Array | None:
        return self._column(name) if self._holds(name) else None

    def _column(self, name: str) -> Array:
        if isinstance(self.chunks, StoredChunks):
            return self.chunks.column(name)
        columns = [getattr(chunk, name) for chunk in self.chunks]
        return columns[0] if len(columns) == 1 else np.concatenate(columns)


def _pool_numbers(pools: Iterable[Iterable[ArmId]], known: dict[tuple[ArmId, ...], int]) -> Iterator[int]:
    last, number = None, 0
    for pool in pools:
        # The slots of a page, and often all pages, share one tuple.
        if pool is not last or type(pool) is not tuple:
            last, number = pool, known.setdefault(listed_ids(pool), len(known))
        yield number


def as_log(source: LogLike) -> Log:
    if isinstance(source, Log):
        return source
    from manyarm.logs.read import read_log

    return read_log(source)


def context_table(contexts: Any) -> Contexts:
    """Many contexts, however they were given, as a checked array, sparse rows or Polars frame."""
    if contexts is None or isinstance(contexts, SparseRows):
        return contexts
    if is_sparse(contexts):
        return checked_rows("contexts", contexts)
    listed = isinstance(contexts, list | tuple)
    if isinstance(contexts, np.ndarray) or (listed and not (contexts and isinstance(contexts[0], Mapping))):
        return floats("contexts", contexts, 2)
    from manyarm.logs.frames import context_frame

    return context_frame(contexts)
