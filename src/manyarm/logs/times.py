"""Dates and times in a column, as seconds since 1970."""

import numpy as np
import polars as pl

from manyarm.errors import shown
from manyarm.logs.frames import first
from manyarm.logs.numerals import looks_numeric
from manyarm.logs.style import DAY_FIRST, MONTH_FIRST, SECONDS, SERIAL
from manyarm.logs.table import Table
from manyarm.logs.values import numbers, without_marks
from manyarm.logs.wording import option
from manyarm.numerics.arrays import Floats

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?i:{'|'.join(_MONTHS)})[a-zA-Z]*\.?"
_WEEKDAY = r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-zA-Z]*,? )?"
_DATE = (
    rf"^{_WEEKDAY}(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d"
    rf"|\d\d?\.?[ -]{_MONTH}[ -]\d\d(\d\d)?|{_MONTH} \d\d?,? \d{{4}})(,?[ T]+\d\d?:\d\d.*)?$"
)
# Not 01.02.03, unless a time follows or the column is named as the time: it may be a version.
_DATE += r"|^\d\d?[-.]\d\d?[-.]\d\d,? \d\d?:\d\d|^\d{8}T\d{6}"
_YEAR_LAST = (
    rf"^{_WEEKDAY}(?<one>\d\d?|{_MONTH})\.?[-/. ](?<two>\d\d?|{_MONTH}),?[-/. ](?<year>\d{{4}}|\d\d)"
    r"(?:,?[ T]+(?<clock>.*))?$"
)
_CLOCK = r"^\d\d?:\d\d:\d\d"
_FORMATS = [
    f"%Y{mark}%m{mark}%d{clock}"
    for mark in "-/."
    for clock in (
        *(
            f"{gap}%H:%M{rest}{zone}"
            for rest in (":%S%.f", "")
            for gap in "T "
            for zone in ("%#z", "", " UTC", " GMT")
        ),
        " %I:%M:%S%.f %p",
        " %I:%M %p",
        "",
    )
]
_FORMATS += ["%Y%m%dT%H%M%S%.f%#z", "%Y%m%dT%H%M%S%.f"]
# Dates and times that are written as one number, with as many digits after the day.
_DIGITS = {"YYYYMMDD": 0, "YYYYMMDDhhmm": 4, "YYYYMMDDhhmmss": 6}
# Each bound is the year 1973 in its own unit, and the year 5138 in the next larger one.
_EPOCH_UNITS = [(1e17, 1e9, "nanoseconds"), (1e14, 1e6, "microseconds"), (1e11, 1e3, "milliseconds")]
# A spreadsheet counts days from the end of 1899. These are the years 1970, 2000 and 2050.
_SERIAL_EPOCH, _SERIAL_LOW, _SERIAL_HIGH = 25_569, 36_526, 54_789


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
    if column.dtype not in (pl.String, pl.Categorical):
        return column.dtype in (pl.Date, pl.Datetime) or column.dtype.is_numeric()
    text = column.drop_nulls().head(100).cast(pl.String)
    return bool((text.str.contains(_DATE) | text.str.contains(_YEAR_LAST) | looks_numeric(text)).any())


def shown_time(time: float) -> str:
    return f"{time:.10g}" if not 1e8 < time < 1e11 else f"{np.datetime64(int(time), 's')}Z"


def only_dates(column: pl.Series, times: Floats) -> bool:
    """Whether a column, whose `seconds` are `times`, gives days with no time of day."""
    if column.dtype == pl.Datetime or (times % 86_400).any():
        return False
    # An epoch number may fall on a midnight by chance.
    return bool(
        column.cast(pl.String).str.contains(r"^(\d{8}(\.0)?|\d{5}|[^:]+[-/. ][^:]+[-/. ][^:]+)$").all()
    )


def seconds(table: Table, name: str, remedy: str = "") -> Floats:
    """Times without a zone are taken as UTC."""
    column = table.columns[name]
    if column.dtype in (pl.String, pl.Categorical):
        text = column.cast(pl.String)
        if (looks_numeric(text.head(100)).mean() or 0) < 0.5:  # type: ignore[operator]
            column = _parsed(text)
            if column.has_nulls():
                column = _parsed(_year_first(table, name, text))
    if column.dtype not in (pl.Date, pl.Datetime):
        return _epoch_seconds(table, name)
    remedy = (
        remedy or f"Rewrite it, or keep the rows in file order by naming the column in {option('ignore')}."
    )
    table.refuse(
        column.is_null(),
        name,
        f"every row needs a time, such as 2024-01-31T18:30:00Z or an epoch number. {remedy}",
    )
    return np.asarray(column.dt.epoch("us").to_numpy() / 1e6, np.float64)


def _year_first(table: Table, name: str, text: pl.Series) -> pl.Series:
    """Dates like 31/01/2024 or Jan 31, 2024 rewritten as 2024-01-31."""
    one, two, year, clock = text.str.extract_groups(_YEAR_LAST).struct.unnest()
    one_number, two_number = (part.cast(pl.Int64, strict=False) for part in (one, two))
    numeric = one_number.is_not_null() & two_number.is_not_null()
    order = table.style.dates
    if order not in (DAY_FIRST, MONTH_FIRST):
        lead = int((numeric & (one_number > 12)).sum()) - int((numeric & (two_number > 12)).sum())
        order = DAY_FIRST if lead > 0 else MONTH_FIRST
        # With a short year, as in 24/01/31, the year may be first too.
        doubts = numeric & ((year.str.len_bytes() == 2) | ((one_number != two_number) & (lead == 0)))
        if (row := first(doubts)) is not None and 2 * year.count() > len(text):
            raise table.refusal(
                row,
                name,
                f"the day may come first, or the month. Say which, with {option('dates', DAY_FIRST)} or "
                f"--dates {MONTH_FIRST}, or write the year first and in full.",
            )
        if doubts.any():
            year = year.set(doubts, None)
        elif lead:
            table.notes.append(f"Read the dates in {shown(name)} as {order}.")
    day_first = one_number.is_not_null() & (two_number.is_null() | (order == DAY_FIRST))
    day, month = one.zip_with(day_first, two), two.zip_with(day_first, one)
    month = month.str.slice(0, 3).str.to_lowercase().replace(_MONTHS, [str(n) for n in range(1, 13)])
    year = year.str.replace(r"^([7-9]\d)$", "19${1}").str.replace(r"^(\d\d)$", "20${1}")
    clock = (" " + clock.str.replace(r"(?i)\s*([ap]m)$", " $1")).fill_null("")
    return (year + "-" + month + "-" + day + clock).fill_null(text)


def _parsed(text: pl.Series) -> pl.Series:
    """One pass for each form that the column uses, as far as some of the unread values show."""

    def parse(values: pl.Series, form: str) -> pl.Series:
        return values.str.to_datetime(form, time_unit="us", time_zone="UTC", strict=False, cache=False)

    # %Y also takes the 01 of 01/02/03 as a year.
    text = text.set(~text.str.contains(r"^\d{4}"), None)
    result = parse(text.clear(len(text)), _FORMATS[0])
    unused = list(_FORMATS)
    while len(sample := text.drop_nulls().head(1000)):
        fitting = next((form for form in unused if parse(sample, form).count()), None)
        if fitting is None:
            break
        unused.remove(fitting)
        result = result.fill_null(parse(text, fitting))
        text = text.set(result.is_not_null(), None)
    return result


def _epoch_seconds(table: Table, name: str) -> Floats:
    values = numbers(table, name, "time")
    low, high = values.min(), values.max()
    if table.style.dates == SERIAL and high < 1e6:
        return np.round((values - _SERIAL_EPOCH) * 86_400, 3)
    if name in table.untyped and low >= _SERIAL_LOW and high < _SERIAL_HIGH and table.style.dates != SECONDS:
        remedy = f"Say which, with {option('dates', SERIAL)} or --dates {SECONDS}, or save it as a date."
        raise table.refusal(0, name, f"it may be a spreadsheet's number for a day, or seconds. {remedy}")
    for form, digits in _DIGITS.items():
        if low >= 1970_01_01 * 10**digits and high <= 2100_01_01 * 10**digits and not (values % 1).any():
            text = pl.Series(values * 10 ** (6 - digits)).cast(pl.Int64).cast(pl.String)
            times = text.str.to_datetime("%Y%m%d%H%M%S", strict=False)
            if not times.has_nulls():
                table.notes.append(f"Read {shown(name)} as dates written {form}.")
                return times.dt.epoch("s").to_numpy().astype(np.float64)
    for bound, per_second, unit in _EPOCH_UNITS:
        if high >= bound:
            if 0 < low < high / 100:
                remedy = f"other rows are in {unit} since 1970. Give every time in one unit."
                table.refuse(values < high / 100, name, remedy)
            table.notes.append(f"Read {shown(name)} as {unit} since 1970.")
            return values / per_second
    if high < 1e8:
        table.notes.append(f"Took the numbers in {shown(name)} as seconds, though they are not epoch times.")
    return values
