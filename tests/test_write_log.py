"""A log that is written reads back as itself."""

import csv

import numpy as np
import pytest
import scipy.sparse
import wabbit
from hypothesis import given, settings
from hypothesis import strategies as st

from manyarm.errors import InputError
from manyarm.logs.log import Log
from manyarm.logs.read import read_contexts, read_log
from manyarm.logs.samples import column_names
from manyarm.numerics.sparse_rows import SparseRows

NAMES = ["log.parquet", "log.csv", "log.csv.gz"]
LISTS = {"positions": [0, 1, 0], "pages": ["p", "p", "q"]}
LOGS = {
    "bare": Log.from_arrays(None, [3, -1, 3], [0, 1, 0.1], 1 / 3),
    "array": Log.from_arrays(
        [[1.234, 2], [3, 4]], ["007", "1.0"], {"click": [0, 1]}, 0.5, times=[0.25, 45000]
    ),
    "pages": Log.from_arrays(
        [{"time": 1, "zip": "10001", "arm": "2024-01-01"}, {"time": None, "zip": "NA"}, {"zip": " x "}],
        ["=1+1", 'a|"b"', "=1+1"],
        {"click": [1, 0, 0], "seconds": [2.5, 0, 0]},
        [1, 0.5, 0.25],
        times=[1704209400.123456, 1704209400.123456, 5],
        users=["u", "u", "v"],
        pools=[["=1+1", "<b>", 'a|"b"']] * 2 + [["é", "=1+1"]],
        pinned=[True, False, False],
        **LISTS,
    ),
    "marginal": Log.from_arrays(None, list("aba"), [0, 1, 0], 0.5, propensity_kind="marginal", **LISTS),
    "sparse": Log.from_arrays(scipy.sparse.eye(2, 30_000, 29_999) / 3, [1, 2], [0, 1], 0.5),
    "unshown": Log.from_arrays(None, [1, 1], [0, 1], 0.5, pools=[[2, 1]] * 2),
}


def contents(log):
    columns = ("arms", "rewards", "propensities", "times", "users", "positions", "pages", "pinned")
    contexts = log.contexts
    if isinstance(contexts, SparseRows):
        contexts = type(contexts), column_names(contexts), list(map(contexts.mapping, range(len(log))))
    elif contexts is not None:
        contexts = contexts.tolist() if isinstance(contexts, np.ndarray) else contexts.to_dicts()
    return (
        {name: np.asarray(getattr(log, name)).tolist() for name in columns},
        contexts,
        [log.pools[pool].tolist() for chunk in log.chunks for pool in chunk.pools],
        (log.arm_ids, log.objectives, log.propensity_kind, log.items),
        [(name, values.tolist()) for chunk in log.chunks for name, values in chunk.affinities.items()],
    )


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kind", LOGS)
def test_round_trip(tmp_path, kind, name):
    LOGS[kind].write(tmp_path / name)
    assert contents(read_log(tmp_path / name)) == contents(LOGS[kind])


TEXT = st.text("=+-@'\"1,.%e \t\n|x", min_size=1, max_size=4) | st.sampled_from(
    ["NA", "true", "nan", "1/2/24", "Total"]
)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.lists(st.tuples(TEXT, TEXT | st.just("")), min_size=1, max_size=4), st.sampled_from(NAMES[:2]))
def test_any_text_stays_text_and_reads_back(tmp_path_factory, rows, name):
    path = tmp_path_factory.getbasetemp() / name
    rows = [("first", "first"), *rows]
    log = Log.from_arrays([{"=x": x} for _, x in rows], [arm for arm, _ in rows], [0] * len(rows), 1)
    log.write(path)
    assert contents(read_log(path)) == contents(log)
    if name == "log.csv":
        with path.open(newline="") as stream:
            assert not any(
                cell.lstrip().startswith(tuple("=+-@")) for row in csv.reader(stream) for cell in row
            )


def assert_reads_back(log, folder):
    for name in NAMES[:2]:
        items = folder / f"items-{name}" if log.items else None
        log.write(folder / name, items=items)
        assert contents(read_log(folder / name, items=items)) == contents(log)


def test_vowpal_wabbits_own_files(data, tmp_path):
    refused = ("LICENSE.txt", "cb_simple_pdrop1.json", "cb_features_w_zero_vals.dsjson")
    paths = [path for path in (data / "vw").iterdir() if path.name not in refused]
    assert len(paths) == 18
    for path in paths:
        assert_reads_back(read_log(path), tmp_path)


def wide_events():
    for n in range(60):
        query, title = (" ".join(f"={it}-{word}" for word in range(60)) for it in (n, n % 20))
        yield f"shared |q {query} x:{n - 1}\n0:0:0.5 | id=a{n % 20} s:{n} {title}\n| id=b k=v{n % 2}\n\n"


@pytest.mark.parametrize("lines", [wide_events(), map(wabbit.r6b, wabbit.events(9))], ids=["wide", "yahoo"])
def test_sparse_contexts_changing_actions_and_wordy_items(tmp_path, lines):
    (tmp_path / "log.txt").write_text("".join(lines))
    assert_reads_back(read_log(tmp_path / "log.txt"), tmp_path)


def test_a_list_of_affinities_follows_the_pool(tmp_path):
    rows = ["arm,reward,propensity,pool,pool_affinity.score", 'a,1,0.5,b|a,"[1, 2]"', 'c,0,0.5,a|c,"[3,4]"']
    (path := tmp_path / "log.csv").write_text("\n".join(rows))
    assert read_log(path).chunks[0].affinities["score"].tolist() == [[2, 1, 0], [3, 0, 4]]
    assert read_contexts(path)[2]["score"]["a"].tolist() == [2, 3]
    assert not read_log(path, ignore="affinity").chunks[0].affinities
    for cell in ("[3]", "[3,NaN]", "[3,1e99]", ""):
        path.write_text("\n".join(rows).replace("[3,4]", cell))
        with pytest.raises(InputError, match=r"line 3, column 'pool_affinity\.score'"):
            read_log(path)


def test_open_bandit_with_its_items(data, tmp_path):
    folder = data / "obd" / "bts" / "men"
    log = read_log(folder / "men.csv.gz", items=folder / "item_context.csv")[:500]
    log.write(tmp_path / "log.csv", items=tmp_path / "items.parquet")
    assert contents(read_log(tmp_path / "log.csv", items=tmp_path / "items.parquet")) == contents(log)


@pytest.mark.parametrize(
    ("log", "items", "message"),
    [
        (LOGS["bare"].with_items({3: {"x": 1}}), None, "items=False"),
        (LOGS["bare"].with_items({3: {"x": 1}}), "items.txt", r"\.parquet"),
        (Log.from_arrays(None, ["a\rb"], [0], 1), None, "Write Parquet"),
        (Log.from_arrays(None, ["a"], [0], 1, times=[1.7e12]), None, "no date"),
    ],
)
def test_a_refusal_leaves_the_old_file(tmp_path, log, items, message):
    (path := tmp_path / "log.csv").write_text("old")
    with pytest.raises(InputError, match=message):
        log.write(path, items=items and tmp_path / items)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
