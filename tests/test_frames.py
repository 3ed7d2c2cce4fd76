import datetime
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from manyarm.contexts import flattened
from manyarm.errors import InputError
from manyarm.logs.frames import context_frame

ROWS = [
    {"age": 31, "device": "phone", "new": True, "user": {"tier": "gold", "topics": [0.5, 1.5]}},
    {"age": None, "device": None, "new": False, "user": {"tier": None, "topics": [2.5]}},
    {"age": 7, "device": "tv", "new": None, "user": None},
]


@pytest.mark.parametrize("make", [list, pl.DataFrame, pl.LazyFrame, pd.DataFrame, pa.Table.from_pylist])
def test_every_kind_of_frame_gives_the_flattened_mappings(make):
    frame = context_frame(make(ROWS))
    assert set(frame.dtypes) == {pl.Float64, pl.String}
    present = [{name: value for name, value in row.items() if value is not None} for row in frame.to_dicts()]
    assert present == [flattened("context", row) for row in ROWS]


def test_pandas_types():
    frame = pd.DataFrame(
        {
            0: [1.5, np.nan],
            "code": pd.Categorical([7, None]),
            "count": pd.array([None, 2], "Int64"),
            "*": np.array([1, 2], np.uint8),
            "": ["a", np.nan],
        }
    )
    expected = {"0": [1.5, None], "code": ["7", None], "count": [None, 2], "*": [1, 2], "": ["a", None]}
    assert context_frame(frame).to_dict(as_series=False) == expected


def test_binned_numbers_are_categories():
    frame = pd.DataFrame({"age": pd.cut([5, 50, 500], [0, 18, 99])})
    assert context_frame(frame)["age"].to_list() == ["(0, 18]", "(18, 99]", None]


def test_pandas_needs_no_pyarrow():
    script = """
import sys
sys.modules["pyarrow"] = None
import pandas as pd
from manyarm.logs.frames import context_frame
frame = pd.DataFrame({"a": ["x", None], "b": pd.Categorical(["y", "z"]), "c": pd.array([1, None], "Int64")})
assert context_frame(frame).rows() == [("x", "y", 1.0), (None, "z", None)]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_enums_and_fixed_arrays():
    frame = pl.DataFrame({"e": pl.Series(["b"], dtype=pl.Enum(["a", "b"])), "v": np.array([[1, 2]])})
    assert context_frame(frame).to_dicts() == [{"e": "b", "v.0": 1.0, "v.1": 2.0}]


@pytest.mark.parametrize(
    "empty", [[{}, {"a": None}, {}], pd.DataFrame(index=range(3)), pl.DataFrame(height=3)]
)
def test_height_without_columns(empty):
    assert context_frame(empty).shape == (3, 0)


@pytest.mark.parametrize(
    ("contexts", "message"),
    [
        (pl.DataFrame({"x": [1.0, np.nan]}), "row 1, column 'x' is nan"),
        (pd.DataFrame({"x": [1.0, -np.inf]}), "row 1, column 'x' is -inf"),
        (pa.table({"x": [[1.0, 1e31]]}), "row 0, column 'x.1'"),
        ([{"x": 1}, {"x": np.nan}], r"contexts\[1\]\['x'\] is nan"),
        ([{"x": 1}, {"x": "a"}], "1.0 in row 0 and 'a' in row 1"),
        (pd.DataFrame({"x": [1, "a"]}), "column 'x'.*mixed"),
        (pd.DataFrame({"x": pd.to_datetime(["2024-01-01"], utc=True)}), "column 'x'.*Datetime"),
        (pl.DataFrame({"x": [datetime.date(2024, 1, 1)]}), "column 'x'.*Date"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "two columns named 'x'"),
        (pl.DataFrame({"a": [{"b": 1}], "a.b": [2]}), "two columns named 'a.b'"),
        ({"x": 1}, "contexts is a dict"),
    ],
)
def test_bad_contexts_are_named(contexts, message):
    with pytest.raises(InputError, match=message):
        context_frame(contexts)
