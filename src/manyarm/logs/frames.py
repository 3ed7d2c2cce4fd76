"""Data frames of any library as Polars columns, and as the frame of contexts that the encoder takes."""

import datetime
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import numpy as np
import polars as pl

from manyarm.contexts import flattened
from manyarm.errors import LARGEST_VALUE, InputError, bad_number, shown
from manyarm.logs.limits import DEEPEST, check_cells, too_deep

# Columns are passed by name in a dict, because Polars expressions read a name such as `^a$` as a pattern.
type Columns = dict[str, pl.Series]
# Names a cell for a message, given its row and column.
type Where = Callable[[int, str], str]

_SHORT_LIST = 16  # too short to pass a limit, so its place in the file need not be found


class BadRows(InputError):
    """A fault that leaving out some rows would cure. The message names the first of them."""

    def __init__(self, message: str, rows: Any = ()) -> None:
        super().__init__(message)
        self.rows = np.asarray(rows, np.int64)


def context_frame(contexts: Any) -> pl.DataFrame:
    """A frame or a list of mappings, as columns that are each Float64 or String. Null means missing."""
    if isinstance(contexts, list | tuple):
        columns, height = _mapping_columns(contexts), len(contexts)
    else:
        columns, height = frame_columns("contexts", contexts)
    return checked_frame(columns, height, lambda row, name: f"contexts, row {row}, column {shown(name)}")


def checked_frame(columns: Columns, height: int, where: Where) -> pl.DataFrame:
    flat = named("The context", (pair for item in columns.items() for pair in leaves(*item, where)))
    checked = {name: _feature(name, column, where) for name, column in flat.items()}
    return pl.DataFrame(checked) if checked else pl.DataFrame(height=height)


def frame_columns(field: str, frame: Any) -> tuple[Columns, int]:
    """The columns and height of a pandas, Polars or Arrow frame. A pandas index is not a column."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        return {column.name: column for column in frame}, frame.height
    import narwhals as nw

    if nw.dependencies.is_pandas_dataframe(frame):
        return named(field, ((str(name), _from_pandas(column)) for name, column in frame.items())), len(frame)
    try:
        converted = nw.from_native(frame, eager_only=True).to_polars()
    except TypeError:
        kind = type(frame).__name__
        raise InputError(f"{field} is a {kind}: give a pandas, Polars or Arrow frame.") from None
    except (ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{field} cannot be read as a frame: {error}") from None
    return frame_columns(field, converted)


def named(field: str, pairs: Iterable[tuple[str, pl.Series]], hint: str = "") -> Columns:
    listed = list(pairs)
    columns = dict(listed)
    if len(columns) < len(listed):
        repeated = Counter(name for name, _ in listed).most_common(1)[0][0]
        raise InputError(f"{field} has two columns named {shown(repeated)}: rename one.{hint}")
    return columns


def leaves(name: str, column: pl.Series, where: Where | None) -> Iterator[tuple[str, pl.Series]]:
    """The columns inside structs, and with `where` inside lists and maps, named as by `flattened`."""
    column = column.alias("values")
    if isinstance(column.dtype, pl.Array):
        column = column.arr.to_list()
    if isinstance(column.dtype, pl.Struct):
        for inner in column.struct.unnest() if column.dtype.fields else ():
            yield from leaves(f"{name}.{inner.name}", inner, where)
    elif where and isinstance(column.dtype, pl.List):
        lengths = column.list.len().fill_null(0)
        longest = lengths.to_frame().max().item() or 0
        if longest > _SHORT_LIST:
            check_cells(
                where(lengths.arg_max() or 0, name), len(column), longest, int(column.estimated_size())
            )
        for place in range(longest):
            yield from leaves(f"{name}.{place}", column.list.get(place, null_on_oob=True), where)
    elif where and isinstance(column.dtype, pl.Map):
        keys = column.map.keys().explode().drop_nulls().unique(maintain_order=True)
        if len(keys) > _SHORT_LIST:
            check_cells(where(0, name), len(column), len(keys), int(column.estimated_size()))
        for key in keys:
            yield from leaves(f"{name}.{key}", column.map.get(pl.lit(key, keys.dtype)), where)
    else:
        yield name, column


def leaf_count(source: str, types: Iterable[Any], depth: int = 0) -> int:
    """The number of columns inside these types, with one for a list or a map."""
    if depth > DEEPEST:
        raise too_deep(source)
    count = 0
    for kind in types:
        if isinstance(kind, pl.Struct):
            count += leaf_count(source, [inner.dtype for inner in kind.fields], depth + 1)
        elif kind.is_nested():
            count += leaf_count(source, [kind.value if isinstance(kind, pl.Map) else kind.inner], depth + 1)
        else:
            count += 1
    return count


def first(faults: pl.Series) -> int | None:
    """The first row that is true."""
    return int(faults.arg_true()[0]) if faults.any() else None


def finite(name: str, column: pl.Series, where: Where, remedy: str) -> pl.Series:
    """A numeric column as Float64, with NaN, infinities and huge values refused."""
    column = column.cast(pl.Float64)
    # Each of Polars's operations has a fixed cost, which tells on a thousand columns.
    if not column.has_nulls() and np.abs(column.to_numpy()).max(initial=0.0) <= LARGEST_VALUE:
        return column
    # Polars orders NaN above every number.
    if (row := first(faults := ~column.is_between(-LARGEST_VALUE, LARGEST_VALUE))) is not None:
        raise BadRows(f"{bad_number(where(row, name), column[row])} {remedy}", faults.arg_true())
    return column


def _feature(name: str, column: pl.Series, where: Where) -> pl.Series:
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return column.cast(pl.String)
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        return finite(name, column, where, "Leave a missing value empty or null.")
    row = first(column.is_not_null())
    if row is None:
        return pl.repeat(None, len(column), dtype=pl.Float64, eager=True)
    kind = "mixed or unknown types" if column.dtype == pl.Object else f"type {column.dtype.base_type()}"
    raise InputError(
        f"{where(row, name)} is in a column of {kind}: a feature is all numbers or all text. "
        "Convert the column, or leave it out."
    )


def _mapping_columns(contexts: Sequence[Any]) -> Columns:
    values: dict[str, list[float | str | None]] = {}
    for row, context in enumerate(contexts):
        for name, value in flattened(f"contexts[{row}]", context).items():
            if name not in values:
                values[name] = [None] * len(contexts)
            values[name][row] = value
    for name, column in values.items():
        rows = {isinstance(value, str): row for row, value in enumerate(column) if value is not None}
        if len(rows) > 1:
            both = " and ".join(f"{shown(column[row])} in row {row}" for row in rows.values())
            raise InputError(f"contexts has {both} for {shown(name)}: give all numbers or all text.")
    return {name: pl.Series(column) for name, column in values.items()}


def _from_pandas(column: Any) -> pl.Series:
    """One column at a time, so that it works without pyarrow and a bad column can be named."""
    if column.dtype.name == "category":
        labels = as_text(_from_objects(column.cat.categories.tolist()))
        codes = pl.Series(column.cat.codes.to_numpy(np.int64))
        return labels.cast(pl.Categorical).gather(codes.set(codes < 0, None))
    if column.dtype.kind == "M" and getattr(column.dtype, "tz", None):
        column = column.dt.tz_convert(None)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufMm":
        array = column.to_numpy(f"{column.dtype.kind}8[us]" if column.dtype.kind in "Mm" else None)
        return pl.Series(array, nan_to_null=True)
    result = None
    if find_spec("pyarrow"):
        with suppress(TypeError, ValueError, OverflowError, NotImplementedError):
            result = pl.Series(pl.from_pandas(column.rename("values")))
    if result is None:
        result = _from_objects(column.astype(object).where(column.notna(), None).tolist())
    return result


def _from_objects(values: list[Any]) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    # Polars would turn numbers among text into text without a word.
    if kinds <= {int, float, bool} or kinds in ({str}, {list}, {dict}, {datetime.date}):
        with suppress(TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
            return pl.Series(values, strict=False)
    return pl.Series(values, dtype=pl.Object)


def as_text(column: pl.Series) -> pl.Series:
    """Ids or categories as text. Whole floats are written as ints: a gap turns a column of ints to floats."""
    if column.dtype in (pl.Object, pl.Duration, pl.Binary) or isinstance(column.dtype, pl.BaseExtension):
        return pl.Series([None if value is None else str(value) for value in column], dtype=pl.String)
    if column.dtype.is_float():
        column = column.fill_nan(None)
        if ((column == column.floor()) & (column.abs() <= 2**53)).all():
            column = column.cast(pl.Int64)
    return column.cast(pl.String)
