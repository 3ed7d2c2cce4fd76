"""Dates and times in a column, as seconds since 1970."""

import numpy as np
import polars as pl

from manyarm.errors import shown
from manyarm.logs.frames import first
from manyarm.logs.table import Table, option
from manyarm.logs.values import numbers, without_marks
from manyarm.numerics.arrays import Floats

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?[ -]{_MONTH}[ -]\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}})(,?[ T]+\d\d?:\d\d.*)?$"
)
_CLOCK = r"^\d\d?:\d\d:\d\d"
# Only forms that start with the year: 01/02/2024 is a different day on each side of the Atlantic.
_FORMATS = [
    f"%Y{mark}%m{mark}%d{clock}"
    for mark in "-/"
    for clock in (
        *(
            f"{gap}%H:%M{rest}{zone}"
            for rest in (":%S%.f", "")
            for gap in "T "
            for zone in ("%#z", "", " UTC")
        ),
        "",
    )
]
# Each bound is the year 1973 in its own unit, and the year 5138 in the next larger one.
_EPOCH_UNITS = [(1e17, 1e9, "nanoseconds"), (1e14, 1e6, "microseconds"), (1e11, 1e3, "milliseconds")]


def date_like(column: pl.Series) -> bool:
    """Whether a column holds dates or clock times, which as categories would never recur."""
    if column.dtype != pl.String:
        return column.dtype in (pl.Date, pl.Datetime, pl.Time)
    pattern = f"{_DATE}|{_CLOCK}"
    # The first values clear most columns at no cost.
    sample = without_marks(column.head(100)).str.contains(pattern)
    if sample.count() and not sample.any():
        return False
    dated = column.str.contains(pattern)
    return int(dated.sum()) > without_marks(column.filter(~dated)).count()


def holds_times(column: pl.Series) -> bool:
    """False for a column like `time: evening`, which is a feature whatever its name."""
    if column.dtype != pl.String:
        return column.dtype in (pl.Date, pl.Datetime) or column.dtype.is_numeric()
    text = column.drop_nulls().head(100)
    return bool((text.str.contains(_DATE) | text.cast(pl.Float64, strict=False).is_not_null()).any())


def only_dates(column: pl.Series, times: Floats) -> bool:
    """Whether a column, whose `seconds` are `times`, gives days with no time of day."""
    if column.dtype == pl.Datetime or (times % 86_400).any():
        return False
    # An epoch number may fall on a midnight by chance.
    return bool(column.cast(pl.String).str.contains(r"^(\d{8}(\.0)?|\d{4}[-/][^:]*)$").all())


def seconds(table: Table, name: str, remedy: str = "") -> Floats:
    """Times without a zone are taken as UTC."""
    column = table.columns[name]
    if column.dtype == pl.String and column.head(1).cast(pl.Float64, strict=False).has_nulls():
        column = _parsed(column)
    if column.dtype not in (pl.Date, pl.Datetime):
        return _epoch_seconds(table, name)
    if (row := first(column.is_null())) is not None:
        raise table.refusal(
            row,
            name,
            "every row needs a time with the year first, as in 2024-01-31T18:30:00Z, or an epoch number. "
            + (
                remedy
                or f"Rewrite it, or keep the rows in file order by naming the column in {option('ignore')}."
            ),
        )
    return np.asarray(column.dt.epoch("us").to_numpy() / 1e6, np.float64)


def _parsed(text: pl.Series) -> pl.Series:
    """One pass for each form that the column uses. It stops at the first value that no form fits."""

    def parse(values: pl.Series, form: str) -> pl.Series:
        return values.str.to_datetime(form, time_unit="us", time_zone="UTC", strict=False, cache=False)

    result = parse(text.clear(len(text)), _FORMATS[0])
    unused = list(_FORMATS)
    while (row := first(result.is_null())) is not None:
        fitting = next((form for form in unused if parse(text.slice(row, 1), form).count()), None)
        if fitting is None:
            break
        unused.remove(fitting)
        result = result.fill_null(parse(text.set(result.is_not_null(), None), fitting))
    # %Y also takes the 01 of 01/02/03 as a year.
    return result.set(~text.str.contains(r"^\d{4}"), None)


def _epoch_seconds(table: Table, name: str) -> Floats:
    values = numbers(table, name, "time")
    low, high = values.min(), values.max()
    if low >= 1970_01_01 and high <= 2100_01_01 and not (values % 1).any():
        days = pl.Series(values).cast(pl.Int64).cast(pl.String).str.to_date("%Y%m%d", strict=False)
        if not days.has_nulls():
            table.notes.append(f"Read {shown(name)} as dates written YYYYMMDD.")
            return days.dt.epoch("s").to_numpy().astype(np.float64)
    for bound, per_second, unit in _EPOCH_UNITS:
        if high >= bound:
            if 0 < low < high / 100:
                remedy = f"other rows are in {unit} since 1970. Give every time in one unit."
                raise table.refusal(int(values.argmin()), name, remedy)
            table.notes.append(f"Read {shown(name)} as {unit} since 1970.")
            return values / per_second
    if high < 1e8:
        table.notes.append(f"Took the numbers in {shown(name)} as seconds, though they are not epoch times.")
    return values
