"""The columns of a source as they are stored, and the place that each row came from."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import polars as pl

from manyarm.errors import InputError, shown, unknown_name
from manyarm.logs.frames import Columns, leaves, named

CONTEXT = "context"

# How pandas and Polars name an index column that was saved without a name.
_INDEX = re.compile(r"|Unnamed: 0(\.\d+)?|__index_level_\d+__")


@dataclass
class Table:
    """Structs are spread into dotted names, so that an option can name `outcome.click`."""

    source: str
    columns: Columns
    sizes: list[int]  # the rows of each file
    place: Callable[[int], str]  # a row, as a message names it
    untyped: set[str] = field(
        default_factory=set
    )  # text columns whose source does not say that they are text
    wrapped: set[str] = field(default_factory=set)  # columns that came from inside `context`
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, source: str, columns: Columns, height: int, place: Callable[[int], str]) -> "Table":
        table = cls(source, {}, [height], place)
        pairs: list[tuple[str, pl.Series]] = []
        for name, column in columns.items():
            if _INDEX.fullmatch(name):
                table.notes.append("Left out the unnamed index column.")
                continue
            inner = list(leaves(name, column, lists=name == CONTEXT))
            if name == CONTEXT and column.dtype.is_nested():
                table.wrapped = {leaf for leaf, _ in inner}
            pairs += inner
        table.columns = named(source, pairs)
        return table

    @classmethod
    def joined(cls, source: str, tables: Sequence["Table"]) -> "Table":
        """Several files as one table, so that each column gets one type from all of its values."""
        if len(tables) == 1:
            return tables[0]

        def place(row: int) -> str:
            for table in tables:
                if row < table.height:
                    break
                row -= table.height
            return table.place(row)

        result = cls(source, {}, [table.height for table in tables], place)
        for table in tables:
            result.untyped |= table.untyped
            result.wrapped |= table.wrapped
            result.notes += table.notes
        for name in dict.fromkeys(name for table in tables for name in table.columns):
            lacking = [table.source for table in tables if name not in table.columns]
            if lacking:
                result.notes.append(
                    f"Column {shown(name)} is not in {lacking[0]}, and is missing on its rows."
                )
            parts = [table.columns.get(name, pl.Series("values").clear(table.height)) for table in tables]
            try:
                stacked = pl.concat([part.to_frame() for part in parts], how="vertical_relaxed")
            except pl.exceptions.PolarsError:
                types = " and ".join(dict.fromkeys(str(part.dtype) for part in parts))
                raise InputError(f"{source}: column {shown(name)} is {types} in different files.") from None
            result.columns[name] = stacked.to_series()
            if stacked.dtypes[0] == pl.String and any(part.dtype.is_numeric() for part in parts):
                result.untyped.add(name)
        return result

    @property
    def height(self) -> int:
        return sum(self.sizes)

    def where(self, row: int, name: str) -> str:
        return f"{self.place(row)}, column {shown(name)}"

    def refusal(self, row: int, name: str, remedy: str) -> InputError:
        value = self.columns[name].slice(row, 1).to_list()[0]
        return InputError(
            f"{self.where(row, name)} is {'missing' if value is None else shown(value)}: {remedy}"
        )

    def feature_name(self, name: str) -> str:
        """The name that a model knows a column by."""
        return name.removeprefix(f"{CONTEXT}.") if name in self.wrapped else name

    def matches(self, wanted: str) -> list[str]:
        """The columns that a name stands for: one, or all those of a struct."""
        if wanted in self.columns:
            return [wanted]
        for spelling in (str, plain):
            for rename in (self.feature_name, str):
                start = f"{spelling(wanted)}."
                found = [name for name in self.columns if f"{spelling(rename(name))}.".startswith(start)]
                if found:
                    return found
        return []

    def unknown(self, wanted: str, role: str) -> InputError:
        return InputError(f"{self.source}, {option(role)}: {unknown_name('column', wanted, self.columns)}")


def plain(name: str) -> str:
    """A name without the differences that people overlook: `Item ID`, `itemId` and `item_id` are one."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def option(name: str, value: str = "") -> str:
    """An option, for a reader who may be at the command line or in Python."""
    return f'--{name} {value} ({name}="{value}" in Python)' if value else f"--{name} ({name}= in Python)"
