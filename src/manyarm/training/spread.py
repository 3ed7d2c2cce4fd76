"""The rows of a partitioned log, which stay where they were encoded. Only sums and samples come back."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self, overload

import numpy as np

from manyarm.cluster.tasks import Held, Made, in_memory, kept, mapped
from manyarm.logs.log import Log
from manyarm.logs.partitions import partition_tasks
from manyarm.numerics.arrays import Array, Floats, Ints
from manyarm.training.rows import Part, Rows, Runner, joined_parts

type _Fields = dict[str, Held[Any]]


class HeldParts(Sequence[Part]):
    """A part for each partition. Reading one here brings its rows to this process."""

    def __init__(self, fields: list[_Fields], sizes: list[int]) -> None:
        self.fields, self.sizes = fields, sizes

    @classmethod
    def of(cls, encoded: Callable[[Log], list[Part]], log: Log) -> Self:
        def made(partition: Log, _: int) -> Made[int, Any]:
            return len(partition), joined_parts(encoded(partition))

        sizes, values = zip(*kept(*partition_tasks(made, log), len(Part._fields)), strict=True)
        return cls([dict(zip(Part._fields, own, strict=True)) for own in values], list(sizes))

    def __len__(self) -> int:
        return len(self.sizes)

    @overload
    def __getitem__(self, index: int) -> Part: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Part | Self:
        if isinstance(index, slice):
            return type(self)(self.fields[index], self.sizes[index])
        return _read(self.fields[index])

    def with_fields(self, changes: Iterable[_Fields]) -> Self:
        return type(self)([own | new for own, new in zip(self.fields, changes, strict=True)], self.sizes)


class SpreadRows(Rows):
    parts: HeldParts

    @property
    def sizes(self) -> list[int]:
        return self.parts.sizes

    def column(self, name: str) -> Array:
        return np.concatenate([own[name]() for own in self.parts.fields])

    def changed(self, **changes: Callable[[Part], Any]) -> Self:
        def made(fields: _Fields) -> Made[None, Any]:
            return None, [change(_read(fields)) for change in changes.values()]

        values = kept(made, self.parts.fields, len(changes))
        return replace(
            self, parts=self.parts.with_fields(dict(zip(changes, it, strict=True)) for _, it in values)
        )

    def with_rewards(self, rewards: Floats) -> Self:
        pieces = np.split(rewards, np.cumsum(self.sizes)[:-1])
        return replace(self, parts=self.parts.with_fields({"rewards": in_memory(it)} for it in pieces))

    def taken(self, rows: Ints) -> Part:
        return joined_parts(list(mapped(_taken, zip(self.parts.fields, self.by_part(rows), strict=True))))

    def only(self, rows: Ints) -> Rows:
        return self._plain([self.taken(rows)])

    def each[R](self, job: Callable[[Rows], R]) -> Iterator[R]:
        return mapped(functools.partial(_on, job, self._plain([])), self.parts.fields)

    def laid_out[L](self, layout: Callable[[Rows], L], *, costly: bool) -> Runner[L]:
        if not costly:
            return lambda job: self.each(lambda rows: job(layout(rows)))
        made = functools.partial(_on, lambda rows: (None, [layout(rows)]), self._plain([]))
        layouts = [own for _, (own,) in kept(made, self.parts.fields, 1)]
        return lambda job: mapped(lambda held: job(held()), layouts)

    def _plain(self, parts: list[Part]) -> Rows:
        return Rows(parts, self.pools, self.items, self.precision, self.constants)


def _read(fields: _Fields) -> Part:
    return Part(**{name: held() for name, held in fields.items()})


def _on[R](job: Callable[[Rows], R], shared: Rows, fields: _Fields) -> R:
    return job(replace(shared, parts=[_read(fields)]))


def _taken(wanted: tuple[_Fields, Ints]) -> Part:
    return _read(wanted[0]).only(wanted[1])
