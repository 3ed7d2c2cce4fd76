"""The encoder's work on a checked frame, a column at a time."""

from typing import Any

import numpy as np
import polars as pl

from manyarm.features.columns import Columns, text_for_number
from manyarm.numerics.arrays import Floats


def novel_rows(field: str, columns: Columns, frame: pl.DataFrame) -> list[dict[str, Any]]:
    """The few rows whose admission has the same effect as admitting every row in turn."""
    columns.check_count(field, frame.width)
    return frame[novel_places(columns, frame)].to_dicts() if frame.width and frame.height else [{}]


def novel_places(columns: Columns, frame: pl.DataFrame) -> list[int]:
    rows = {0}
    for column in frame.iter_columns():
        rows.update(column.is_null().arg_unique())
        if column.dtype == pl.String or column.name in columns.categories or frame.width == 1:
            # The known categories, a missing value, then enough to pass the limit.
            rows.update(column.arg_unique().head(2 * columns.limits.levels_per_key + 2))
    return sorted(rows)


def write_frame(field: str, columns: Columns, frame: pl.DataFrame, raw: Floats) -> None:
    columns.check_keys(field, frame.columns)
    rows, given = np.arange(frame.height), frame.to_dict()
    numbers = {name: it for name, it in given.items() if name in columns.numbers and it.dtype.is_numeric()}
    if numbers:
        raw[:, [columns.numbers[name] for name in numbers]] = pl.DataFrame(list(numbers.values())).to_numpy()
    for name, column in given.items():
        if name in numbers or column.null_count() == len(column):
            continue
        if name in columns.numbers:
            raise text_for_number(field, name, column.drop_nulls()[0])
        if name in columns.categories or columns.first_bucket:
            values = column.drop_nulls().unique()
            features = [columns.indicator(name, value) for value in values]
            found = column.replace_strict(values, features, default=0, return_dtype=pl.Int64).to_numpy()
            raw[rows, found] += found > 0
