"""What the columns of a log mean."""

import datetime
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

import manyarm as ma
from manyarm.errors import InputError
from manyarm.logs.read import read_contexts, read_items, read_log, read_table


@pytest.fixture
def write(tmp_path):
    def write(text, name="log.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def with_column(write):
    """A good log with one more column, or one column replaced."""

    def with_column(name, values, **options):
        columns = {"arm": "a", "reward": "1", "propensity": "0.5"}
        columns = {key: [value] * len(values) for key, value in columns.items()} | {name: values}
        return read_log(write(pl.DataFrame(columns).write_csv()), **options)

    return with_column


def noted(log, text):
    return any(text in note for note in log.notes)


def test_usual_names_are_found_whatever_their_case(write):
    log = read_log(write("Item ID, Click ,actionProb,Slot,age\n10,TRUE,0.5,1,30\n9,false,1,2,40\n"))
    assert (log.arm_ids, log.arms.tolist(), log.objectives) == ((9, 10), [10, 9], ("Click",))
    assert (log.rewards.tolist(), log.propensities.tolist()) == ([1, 0], [0.5, 1])
    assert (log.positions.tolist(), log.contexts.columns, log.times) == ([1, 2], ["age"], None)
    assert noted(log, "'Item ID' as the arm")


def test_options_choose_objectives_and_features(write):
    path = write("g,click,secs,prob,a,b,c\nx,1,30,0.9,1,2,3\ny,0,4,0.9,4,5,6\n")
    common = {"arm": "g", "propensity": "uniform"}
    log = read_log(path, reward="secs, click", ignore=["a"], categorical="c", **common)
    assert (log.objectives, log.rewards.tolist()) == (("secs", "click"), [[30, 1], [4, 0]])
    assert log.propensities.tolist() == [0.5, 0.5]
    assert log.contexts.to_dict(as_series=False) == {"b": [2, 5], "c": ["3", "6"]}
    assert read_log(path, features="c,a", **common).contexts.columns == ["c", "a"]
    assert read_log(path, features=[], **common).contexts is None
    assert noted(read_log(path, reward="secs", **common), "'click' is a feature")


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        ("arm,reward,x,y", {}, "no propensities.*--propensity uniform"),
        ("arm,reward,x,y", {"propensity": "estimate"}, "needs 20 rows an arm"),
        ("g,reward,prob,y", {}, r"--arm \(arm= in Python\).*'g'"),
        ("action,item_id,reward,prob", {}, "'action' and 'item_id'.*--arm"),
        ("arm,click,reward,prob", {}, "'click' and 'reward'.*--reward"),
        ("arm,visit,prob,y", {"reward": "vist"}, "--reward.*Did you mean 'visit'"),
        ("arm,reward,prob,age", {"ignore": "agee"}, "--ignore.*Did you mean 'age'"),
        ("arm,reward,prob,age", {"categorical": "agee"}, "--categorical.*Did you mean 'age'"),
        ("arm,reward,prob,y", {"reward": "y", "features": "y"}, "both --reward.*--features"),
        ("arm,reward,prob,y", {"arm": "arm,y"}, "one column"),
        ("arm,reward,prob,y", {"reward": []}, "one column"),
    ],
)
def test_columns_that_cannot_be_settled(write, header, options, message):
    with pytest.raises(InputError, match=message):
        read_log(write(f"{header}\n1,1,1,1\n"), **options)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        *(("propensity", "0.5", bad) for bad in ["0", "-0.1", "1.01", "nan", "inf", None, "50%", "true"]),
        *(("reward", "1", bad) for bad in [None, "NaN", "-inf", "1e31", "1,5", "NA"]),
        *(("arm", "1", bad) for bad in [None, "", "NA"]),
        *(("x", "1.5", bad) for bad in ["1.5x", "1,5", "$3", "nan", "inf", "#DIV/0!"]),
        *(("time", "2024-01-31", bad) for bad in [None, "2024-02-30", "01/02/2024", "01/02/03"]),
        *(("pool", "a|b", bad) for bad in [None, "b|c", "a|a", "a||b"]),
        *(("position", "1", bad) for bad in [None, "1.5", "-1"]),
        ("time", "1700000000000", "1700000000"),
        ("user-item_affinity_a", "0.5", "high"),
    ],
)
def test_a_bad_value_is_placed_by_file_line_and_column(with_column, name, good, bad):
    with pytest.raises(InputError, match=rf"log\.csv, line 302, column '{name}' is "):
        with_column(name, [good] * 300 + [bad, good])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["7", "007", "7"], ("007", "7")),
        (["10", "-1", "9"], (-1, 9, 10)),
        (["2.0", "10.0"], (2, 10)),
        (["1.0", "1.10", "1.1"], ("1.0", "1.1", "1.10")),
        (["1", "none"], ("1", "none")),
        (["NA", "EU"], ("EU", "NA")),
    ],
)
def test_ids_keep_their_text(with_column, values, expected):
    assert with_column("arm", values).arm_ids == expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1", None, "NA", "null", "N/A", " 2.5 "], [1, None, None, None, None, 2.5]),
        (["1"] * 500 + ["2.5"], [1] * 500 + [2.5]),
        ([None] * 500 + ["x"], [None] * 500 + ["x"]),
        (["TRUE", "false", "NA"], [1, 0, None]),
        (["02139", "10001"], ["02139", "10001"]),
        (["NA", "EU", ""], ["NA", "EU", None]),
        (["1", "2", "3", "4+", "4+"], ["1", "2", "3", "4+", "4+"]),
        (["1.2.3", "1.2.10"], ["1.2.3", "1.2.10"]),
    ],
)
def test_feature_types_come_from_the_whole_column(with_column, values, expected):
    assert with_column("x", values).contexts["x"].to_list() == expected


def test_commas_among_decimal_points_are_refused_and_categorical_is_a_way_out(with_column):
    with pytest.raises(InputError, match=r"--decimal.*--categorical"):
        with_column("x", ["1,5", "2,25"])
    assert with_column("x", ["1,5", "2,25"], categorical="x").contexts["x"].to_list() == ["1,5", "2,25"]


@pytest.mark.parametrize("date", ["2024-01-31", "31/01/2024 10:00", "5 Jan 2024", "10:30:00"])
def test_dates_are_not_features(with_column, date):
    log = with_column("joined", [date, None, "NA"])
    assert log.contexts is None
    assert noted(log, "Left out 'joined'")
    with pytest.raises(InputError, match="holds dates"):
        with_column("joined", [date], features="joined")


@pytest.mark.parametrize(
    "values",
    [
        ["2024-01-02T00:00:00Z", "2024-01-01T01:00:00.000+01:00"],
        ["2024-01-02", "2024/01/01 00:00"],
        ["2024-01-02 00:00:00 UTC", "2024-01-01T00:00:00.0000000Z"],
        ["20240102", "20240101"],
        *([f"1704153600{zeros}", f"1704067200{zeros}"] for zeros in ("", "000", "000000", "000000000")),
    ],
)
def test_times_become_seconds_in_file_order(with_column, values):
    assert with_column("timestamp", values).times.tolist() == [1704153600, 1704067200]


def test_a_time_or_position_of_words_is_a_feature(with_column):
    for name in ("time", "position"):
        assert with_column(name, ["early", "late"]).contexts.columns == [name]


@pytest.mark.parametrize(
    "pools", [["3|1", "1 | 2 | 10"], ["[3, 1]", "['1', '2', '10']"], [[3, 1], [1, 2, 10]]]
)
def test_pools_set_the_arms_and_uniform_propensities(pools):
    frame = pl.DataFrame({"arm": [1.0, 2.0, 3.0], "reward": [0, 1, 0], "pool": [*pools, pools[0]]})
    log = read_log(frame, propensity="uniform")
    assert (log.arm_ids, log.contexts) == ((1, 2, 3, 10), None)
    assert log.propensities.tolist() == [1 / 2, 1 / 3, 1 / 2]
    assert [log.pools[pool].tolist() for pool in log.chunks[0].pools] == [[2, 0], [0, 1, 3], [2, 0]]


def test_a_nested_context_is_unwrapped_and_is_never_bookkeeping(write):
    contexts = [{"time": 5, "zip": "10001", "n": 1, "user": {"v": [1, 2]}}, {"time": 6, "n": "NA"}]
    rows = [{"arm": 1, "outcome": {"y": 1}, "propensity": 1, "context": context} for context in contexts]
    path = write("\n".join(map(json.dumps, rows)), "log.jsonl")
    log = read_log(path, reward="outcome.y")
    assert log.times is None
    assert log.contexts.to_dicts() == [
        {"time": 5, "zip": "10001", "n": 1, "user.v.0": 1, "user.v.1": 2},
        {"time": 6, "zip": None, "n": None, "user.v.0": None, "user.v.1": None},
    ]
    assert read_log(path, reward="outcome", ignore="user,context.zip").contexts.columns == ["time", "n"]


def test_a_pandas_frame():
    frame = pd.DataFrame(
        {
            "Unnamed: 0": [0, 1],
            "arm": [1, "b"],
            "reward": [True, False],
            "propensity": [0.5, 0.25],
            "time": pd.to_datetime(["1970-01-01 01:00:05", "1970-01-01 01:00:06"]).tz_localize("Etc/GMT-1"),
            "zip": [10001.0, np.nan],
            "born": [datetime.date(2000, 1, 1), None],
        }
    )
    log = read_log(frame, categorical="zip")
    assert (log.arm_ids, log.rewards.tolist(), log.times.tolist()) == (("1", "b"), [1, 0], [5, 6])
    assert log.contexts.to_dict(as_series=False) == {"zip": ["10001", None]}
    with pytest.raises(InputError, match="row 1, column 'reward' is missing"):
        read_log(frame.assign(reward=[1, np.nan]))


def test_affinities_follow_the_sorted_arms(write):
    path = write("arm,reward,user-item_affinity_10,user-item_affinity_2\n2,1,0.5,\n3,0,1.5,4\n")
    log = read_log(path, propensity="uniform")
    assert (log.arm_ids, log.contexts, log.pool_sizes.tolist()) == ((2, 3, 10), None, [3, 3])
    assert log.chunks[0].affinities["affinity"].tolist() == [[0, 0, 0.5], [4, 0, 1.5]]
    assert read_log(path, propensity="uniform", ignore="affinity").chunks[0].affinities == {}
    frame, pools, affinities = read_contexts(path)
    assert (frame, pools) == (None, None)
    assert {arm: list(column) for arm, column in affinities["affinity"].items()} == {
        "10": [0.5, 1.5],
        "2": [0, 4],
    }


def test_items_from_a_file_a_frame_or_a_mapping(write, with_column):
    path = write("id,price,shop\n1,9.5,12\n2,,13\n7,1,14\n", "items.csv")
    expected = {1: {"price": 9.5, "shop": "12"}, 2: {"shop": "13"}, 7: {"price": 1, "shop": "14"}}
    assert read_items(path, text="shop") == expected
    for items, categorical in [(path, "shop"), (pd.read_csv(path, index_col="id"), "shop"), (expected, None)]:
        log = with_column("arm", ["2", "1", "3"], items=items, categorical=categorical)
        assert log.items == (expected[1], expected[2], None)
        assert noted(log, "No item features for 1 of the arms")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,x\na,1\na,2\n", "line 3.*same id"),
        ("x,y\na,1\n", "item's id"),
        ("id,x\nz,1\n", "none of the log's"),
    ],
)
def test_bad_items(write, with_column, text, message):
    with pytest.raises(InputError, match=message):
        with_column("arm", ["a"], items=write(text, "items.csv"))


def test_read_table_infers_types(write):
    table = read_table(write("label,n,x,ok,word\n1,1,1.5,true,a\n2,NA,2,false,b\n"), text=["label"])
    assert table.dtypes == [pl.String, pl.Int64, pl.Float64, pl.Boolean, pl.String]
    assert table.rows() == [("1", 1, 1.5, True, "a"), ("2", None, 2.0, False, "b")]


def test_contexts_leave_out_bookkeeping_and_keep_every_row(write):
    path = write("arm,click,timestamp,position,Zip,age\nx,1,2024-01-01,1,10001,30\n\n,,,,,\n")
    frame, pools, affinities = read_contexts(path, text=["zip"], features=["position"])
    assert frame.to_dict(as_series=False) == {
        "position": [1, None],
        "zip": ["10001", None],
        "age": [30, None],
    }
    assert (pools, affinities) == (None, {})
    assert read_contexts(write("pool\n2|1\n3\n2|1\n")) == (None, [(2, 1), (3,), (2, 1)], {})
    assert read_contexts(write("{}\n{}\n", "contexts.jsonl"))[0].shape == (2, 0)


def test_hillstrom(data):
    path = data / "hillstrom" / "hillstrom.csv.gz"
    log = read_log(path, arm="segment", reward="visit", propensity="uniform", ignore="conversion,spend")
    assert (len(log), log.arm_ids) == (64_000, ("Mens E-Mail", "No E-Mail", "Womens E-Mail"))
    assert log.rewards[log.arms == "Mens E-Mail"].mean() == pytest.approx(0.1828, abs=1e-4)
    assert (log.propensities == 1 / 3).all()
    assert (log.contexts.width, log.contexts.dtypes.count(pl.String)) == (8, 3)


@pytest.mark.parametrize(
    ("policy", "campaign", "arms", "clicks"), [("bts", "men", 34, 69), ("random", "all", 80, 38)]
)
def test_open_bandit_needs_no_options(data, policy, campaign, arms, clicks):
    folder = data / "obd" / policy / campaign
    log = read_log(folder / f"{campaign}.csv.gz", items=folder / "item_context.csv")
    raw = pd.read_csv(folder / f"{campaign}.csv.gz")
    assert (log.arm_ids, log.rewards.sum()) == (tuple(range(arms)), clicks)
    assert dict(log.contexts.schema) == {f"user_feature_{index}": pl.String for index in range(4)}
    np.testing.assert_array_equal(log.arms, raw.item_id)
    np.testing.assert_array_equal(log.positions, raw.position)
    np.testing.assert_allclose(log.propensities, raw.propensity_score)
    np.testing.assert_allclose(log.chunks[0].affinities["affinity"], raw.filter(like="affinity"))
    assert log.times[0] == pytest.approx(pd.Timestamp(raw.timestamp[0]).timestamp(), abs=1e-5, rel=0)
    assert [type(value) for value in log.items[0].values()] == [float, str, str, str]


def test_a_named_user_has_one_number_in_all_files_and_is_no_feature(write):
    write("user,arm,reward,prob,age\n7,a,1,0.5,30\n007,b,0,0.5,40\n", "1.csv")
    both = write("user,arm,reward,prob,age\n007,a,1,0.5,40\n8,b,0,0.5,50\n", "2.csv").with_name("*.csv")
    log = read_log(both, user="User", categorical="user")
    assert ([chunk.users.tolist() for chunk in log.chunks], log.contexts.columns) == (
        [[0, 1], [1, 2]],
        ["age"],
    )
    assert (read_log(both).users, read_log(both).contexts.columns) == (None, ["user", "age"])
    with pytest.raises(InputError, match="both --user"):
        read_log(both, user="user", features="user,age")
    with pytest.raises(InputError, match=r"line 3, column 'user'.*rounded this id"):
        read_log(write("user,arm,reward,prob\n,a,1,0.5\n1.2E+17,b,0,0.5\n"), user="user")


@pytest.mark.parametrize("nobody", ["", "NULL", "Guest"])
def test_a_row_with_no_id_is_a_user_of_its_own(write, nobody):
    rows = "".join(f"{user},a,1,0.5\n" for user in (nobody, "u", nobody, "u", "v"))
    log = read_log(write(f"who,arm,reward,prob\n{rows}"), user="who")
    assert log.users.tolist() == [0, 1, 2, 1, 3]
    assert "Took 2 rows with no id in 'who' as one user each." in log.notes


def test_an_obvious_user_column_is_found_unasked(tmp_path):
    ids = np.arange(200) % 60
    frame = pl.DataFrame({"User ID": 900 - ids, "age": ids, "arm": ids % 2, "reward": 0, "propensity": 0.5})
    log = read_log(frame)
    assert (log.users.tolist(), log.contexts.columns) == (ids.tolist(), ["age"])
    log.write(tmp_path / "log.csv")
    assert read_log(tmp_path / "log.csv").users.tolist() == ids.tolist()
    for kept in (
        read_log(frame, categorical="user_id"),
        read_log(frame, features="user_id,age"),
        read_log(frame.with_columns(pl.col("User ID") % 5)),
        read_log(frame.with_columns(pl.col("User ID") / 7)),
    ):
        assert (kept.users, kept.contexts.columns) == (None, ["User ID", "age"])


def test_a_list_of_mappings_is_read_as_its_json_lines_would_be(tmp_path):
    moment = datetime.datetime(2024, 1, 31, 18, 30, tzinfo=datetime.UTC)
    rows = [
        {"arm": "a", "propensity": 0.5, "reward": np.int64(1), "time": moment, "context": {"age": 31}},
        {"arm": "b", "propensity": np.float32(0.5), "reward": 0, "time": moment, "context": {}},
    ]
    log = ma.read_log(rows)
    assert (log.arms.tolist(), log.rewards.tolist(), log.times[0]) == (["a", "b"], [1, 0], moment.timestamp())
    assert log.contexts.to_dicts() == [{"age": 31}, {"age": None}]
    log.write(tmp_path / "log.csv")
    assert ma.check(rows) == ma.check(log) == ma.check(tmp_path / "log.csv")
    with pytest.raises(ma.InputError, match="cannot be read as a table"):
        ma.read_log([{"arm": object()}])


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("log.csv", "shown,bought\na,1\n", "--arm.*--reward.*no propensities"),
        ("log.txt", "2 0 5\n3 1 4\n", "Spaces do not divide columns"),
        ("log.jsonl", '{"arms": ["a"], "propensities": [1], "reward": 1}', "Log.from_decisions"),
    ],
)
def test_all_that_a_table_lacks_is_named_at_once(name, text, words, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(ma.InputError, match=words):
        ma.read_log(tmp_path / name)
