"""The columns of a source as they are stored, and the place that each row came from."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from manyarm.errors import InputError, shown, unknown_name
from manyarm.logs.frames import BadRows, Columns, leaves, named
from manyarm.logs.limits import check_columns
from manyarm.logs.style import Style
from manyarm.logs.wording import counted, option
from manyarm.numerics.arrays import Array

CONTEXT = "context"
CONTEXT_ARRAY = "context_array"

# How pandas and Polars name an index column that was saved without a name.
_INDEX = re.compile(r"|Unnamed: 0(\.\d+)?|__index_level_\d+__")


@dataclass
class Table:
    """Structs are spread into dotted names, so that an option can name `outcome.click`."""

    source: str
    columns: Columns
    sizes: list[int]  # the rows of each file
    place: Callable[[int], str]  # a row, as a message names it
    untyped: set[str] = field(default_factory=set)  # text columns whose source does not say so
    wrapped: set[str] = field(default_factory=set)  # columns that came from inside `context`
    notes: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)  # of the rows that were left out, by cause
    style: Style = field(default_factory=Style)
    semicolons: bool = False  # whether they divide its fields

    @classmethod
    def of(cls, source: str, columns: Columns, height: int, place: Callable[[int], str]) -> Table:
        check_columns(source, len(columns))
        table = cls(source, {}, [height], place)
        pairs: list[tuple[str, pl.Series]] = []
        for name, column in columns.items():
            if _INDEX.fullmatch(name):
                table.notes.append("Left out the unnamed index column.")
                continue
            pairs += leaves(name, column, table.where if name == CONTEXT else None)
        check_columns(source, len(pairs))
        table.columns = named(source, pairs)
        table.wrapped = {name for name in table.columns if name.startswith(f"{CONTEXT}.")}
        return table

    @classmethod
    def joined(cls, source: str, tables: Sequence[Table]) -> Table:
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
        # Files may spell a header differently. The first spelling stands for all.
        spellings: dict[str, str] = {}
        found: dict[str, dict[int, pl.Series]] = {}
        for number, table in enumerate(tables):
            own = Counter(map(plain, table.columns))
            for spelt, column in table.columns.items():
                name = spellings.setdefault(plain(spelt), spelt) if own[plain(spelt)] == 1 else spelt
                found.setdefault(name, {})[number] = column
                result.untyped |= {name} if spelt in table.untyped else set()
                result.wrapped |= {name} if spelt in table.wrapped else set()
            result.notes += table.notes
            result.counts += table.counts
            result.semicolons |= table.semicolons
        check_columns(source, len(found))
        for name, columns in found.items():
            for table in [table for number, table in enumerate(tables) if number not in columns][:1]:
                result.notes.append(
                    f"Column {shown(name)} is not in {table.source}, and is missing on its rows."
                )
            parts = [
                columns[number] if number in columns else pl.Series("values").clear(table.height)
                for number, table in enumerate(tables)
            ]
            try:
                stacked = pl.concat([part.to_frame() for part in parts], how="vertical_relaxed").to_series()
            except pl.exceptions.PolarsError:
                types = " and ".join(dict.fromkeys(str(part.dtype) for part in parts))
                raise InputError(f"{source}: column {shown(name)} is {types} in different files.") from None
            if any(part.dtype == pl.Categorical for part in parts):
                stacked = stacked.cast(pl.String).cast(pl.Categorical)
            if stacked.dtype == pl.String and any(part.dtype.is_numeric() for part in parts):
                result.untyped.add(name)
            result.columns[name] = stacked
        return result

    def only(self, kept: Array) -> Table:
        """The rows where `kept` is true. Messages still give their first places."""
        rows, mask, place = np.flatnonzero(kept), pl.Series(kept), self.place
        return replace(
            self,
            columns={name: column.filter(mask) for name, column in self.columns.items()},
            sizes=np.diff(np.searchsorted(rows, np.cumsum([0, *self.sizes]))).tolist(),
            place=lambda row: place(int(rows[row])),
            notes=self.notes.copy(),
            counts=self.counts.copy(),
        )

    def skip(self, rows: int, fault: InputError) -> None:
        self.counts["skipped"] += rows
        self.notes.append(f"Skipped {counted(rows, 'bad row')}, such as this: {fault}")

    def parsed[T](self, parse: Callable[[Table], T]) -> T:
        """The result of `parse`, on the rows that it accepts if bad ones may be skipped."""
        table = self
        while True:
            try:
                return parse(replace(table, notes=table.notes.copy(), counts=table.counts.copy()))
            except BadRows as fault:
                kept = np.ones(table.height, bool)
                kept[fault.rows] = False
                # So many faults mean a wrong column or a wrong form, which skipping would hide.
                hopeless = 2 * kept.sum() < self.height or kept.all()
                # Plain errors, lest the rows be taken for those of another table.
                if not self.style.skip_bad_rows:
                    hint = f" {option('skip_bad_rows')} would leave out {counted(len(fault.rows), 'row')}."
                    raise InputError(f"{fault}{'' if hopeless else hint}") from None
                if hopeless:
                    raise InputError(f"{fault} Most rows are bad, so none was skipped.") from None
                table = table.only(kept)
                table.skip(len(kept) - table.height, fault)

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

    def refuse(self, faults: pl.Series | Array, name: str, remedy: str) -> None:
        """Raise an error for the rows where `faults` is true, if there are any."""
        if faults.any():
            rows = pl.Series(faults).arg_true()
            raise BadRows(str(self.refusal(rows[0], name, remedy)), rows)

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
