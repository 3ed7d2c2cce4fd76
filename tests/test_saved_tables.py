"""Numbers, dates and layouts as people save them, workbooks, folders, skipping and limits."""

import datetime
import gzip
import io
import re
import zipfile

import openpyxl
import polars as pl
import pytest

from manyarm.errors import InputError
from manyarm.logs import limits
from manyarm.logs.read import read_contexts, read_log, read_table

HEAD = "arm,reward,propensity"


@pytest.fixture
def write(tmp_path):
    def write(content, name="log.csv"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def column(write):
    def column(name, values, propensity="1", separator=",", **options):
        frame = pl.DataFrame({name: values}).with_columns(arm=pl.lit("a"), reward=1, prob=pl.lit(propensity))
        return read_log(write(frame.write_csv(separator=separator)), **options)

    return column


def workbook(**sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        (["1,5", "2", "-0,25", "NA"], {}, [1.5, 2, -0.25, None]),
        (["1,234.5", "1,234", "12"], {}, [1234.5, 1234, 12]),
        (["1.234,5", "1.234", "1\u202f234,5"], {}, [1234.5, 1234, 1234.5]),
        (["1.234", "987"], {"propensity": "0,5"}, [1234, 987]),
        (["1.234", "987"], {"propensity": "0.5", "separator": ";"}, [1.234, 987]),
        (["1.234", "987"], {}, [1.234, 987]),
        (["1,234", "987"], {"propensity": "0.5"}, [1234, 987]),
        (["1,234", "987"], {"propensity": "0,5"}, [1.234, 987]),
        (["1,234", "987"], {"decimal": ","}, [1.234, 987]),
        (["1,234", "987"], {"decimal": "."}, [1234, 987]),
        (["12.3%", "0", "7 %"], {}, [0.123, 0, 0.07]),
        (["$1,200.50", "-$3", "($4)"], {}, [1200.5, -3, -4]),
        (["−2,5 €", "１２ €"], {}, [-2.5, 12]),
        (["10.0.0.1", "192.168.100.200", "10.0.0.2"], {}, ["10.0.0.1", "192.168.100.200", "10.0.0.2"]),
    ],
)
def test_numbers_as_people_write_them(column, values, options, expected):
    assert column("x", values, **options).contexts["x"].to_list() == expected


@pytest.mark.parametrize(
    ("values", "options", "line"),
    [
        (["987", "1,234"], {}, 3),
        (["987", "1.234"], {"separator": ";"}, 3),
        (["1,2", "3"], {"propensity": "0.5"}, 2),
        (["1.5", "2.5", "3,5"], {}, 4),
        (["5%", "7%", "5"], {}, 4),
        (["$5", "$7", "€5"], {}, 4),
    ],
)
def test_doubtful_numbers_name_the_option(column, values, options, line):
    with pytest.raises(InputError, match=f"line {line}, column 'x'.*--decimal"):
        column("x", values, **options)


def test_each_file_has_its_own_decimal_mark_and_ids_keep_theirs(write):
    write("Arm;Reward;Propensity\n1,5;1.234;12,5%\n", "2.csv")
    log = read_log(write(f"{HEAD}\n1.5,1.234,0.25\n", "1.csv").parent)
    assert (log.arms.tolist(), log.rewards.tolist()) == (["1.5", "1,5"], [1.234, 1234])
    assert log.propensities.tolist() == [0.25, 0.125]


@pytest.mark.parametrize(
    ("values", "dates"),
    [
        (["02/01/2024 15:30", "31/01/2024 00:00"], None),
        (["1/2/2024 3:30 PM", "1/31/2024 12:00:00am"], None),
        (["02.01.2024, 15:30:00", "31.01.2024"], None),
        (["2 Jan 2024 15:30", "31-JAN-24"], None),
        (["January 2, 2024 16:30:00+01:00", "Wed, 31 Jan 2024 00:00:00 GMT"], None),
        (["2024.01.02 15:30", "2024-01-31"], None),
        (["1/2/24 15:30", "1/31/24"], "month-first"),
        (["02.01.24 15:30", "31.01.24"], "day-first"),
        (["45293.6458333333", "45322"], "serial"),
    ],
)
def test_dates_as_people_write_them(column, values, dates):
    assert column("time", values, dates=dates).times.tolist() == [1704209400, 1706659200]


@pytest.mark.parametrize("values", [["01/02/2024", "01/03/2024"], ["24/01/31"], ["45293.5", "45322"]])
def test_doubtful_dates_name_the_option(column, values):
    with pytest.raises(InputError, match=r"line 2, column 'time'.*--dates"):
        column("time", values)


@pytest.mark.parametrize(
    "above",
    ["Clicks, March\n\n", "My log;;;\n;;;\n", "sep=;\n", "Exported:;2024-01-31\nRows:;2\n", "Shown;;Log;\n"],
)
def test_titles_are_passed_over_with_a_note_and_lines_keep_their_numbers(write, above):
    text = above + "arm;reward;propensity;x\na;1;0,5;2,5\nb;0;0,25;3,5\n"
    log = read_log(write(text))
    line = above.count("\n") + 1
    assert (log.propensities.tolist(), log.contexts["x"].to_list()) == ([0.5, 0.25], [2.5, 3.5])
    assert f"Took line {line} as the header" in log.notes[0]
    with pytest.raises(InputError, match=f"line {line + 2}, column 'reward'"):
        read_log(write(text.replace("b;0", "b;?")))


def test_a_doubtful_header_or_encoding_names_the_option(write):
    path = write(f"shown,earned,chance\n{HEAD}\na,1,0.5\n")
    with pytest.raises(InputError, match="--header-line"):
        read_log(path)
    assert read_log(path, header_line=2).arm_ids == ("a",)
    with pytest.raises(InputError, match="no names on line 9"):
        read_log(path, header_line=9)
    path = write(f"{HEAD}\nKöln,1,0.5\n".encode("cp1252"))
    with pytest.raises(InputError, match=r"line 2.*--encoding"):
        read_log(path)
    assert read_log(path, encoding="cp1252").arm_ids == ("Köln",)


def test_text_that_only_looks_the_same(column, write):
    assert column("x", ["Köln", "Ko\u0308ln", "a b", "a\u00a0b"]).contexts["x"].n_unique() == 2
    with pytest.raises(InputError, match=r"line 3, column 'arm'.*looks the same"):
        read_log(write(f"{HEAD}\nKöln,1,1\nKo\u0308ln,1,1\n"))


def test_a_narrow_table_keeps_its_first_line(write):
    assert read_table(write(",city\n0,Rome\n1,Oslo\n")).to_dict(as_series=False) == {"city": ["Rome", "Oslo"]}
    assert read_contexts(write("pool\na|b\nc|d\n"))[1] == [("a", "b"), ("c", "d")]


def test_what_a_spreadsheet_adds_or_spoils_is_refused(write):
    path = write("arm,click\na,1\nb,0\na,1\nTotal,2\n")
    with pytest.raises(InputError, match=r"line 5.*totals"):
        read_log(path, propensity="uniform")
    assert read_log(path, propensity="uniform", skip_bad_rows=True).propensities.tolist() == [0.5] * 3
    with pytest.raises(InputError, match=r"line 2, column 'arm'.*rounded"):
        read_log(write(f"{HEAD}\n1.23457E+17,1,1\n"))


ROWS = [
    ["Clicks"],
    [],
    [None, "Time", "Arm", "Click", "Propensity", "x", "y"],
    [None, datetime.datetime(2024, 1, 2, 15, 30), "007", True, 1e-12, 1.234, "1,5"],
    [],
    [None, datetime.date(2024, 1, 31), 12, False, 0.25, None, "2,5"],
]


def test_a_workbook(write):
    log = read_log(write(workbook(Notes=[["Read me"]], Data=ROWS), "log.xlsx"), decimal=",")
    assert (log.arms.tolist(), log.rewards.tolist()) == (["007", "12"], [1, 0])
    assert (log.times.tolist(), log.propensities.tolist()) == ([1704209400, 1706659200], [1e-12, 0.25])
    assert log.contexts.rows() == [(1.234, 1.5), (None, 2.5)]


def with_formulas(saved):
    """A workbook whose last column is of formulas, with this XML in place of each one's empty value."""
    rows = [["=TODAY()"], ["arm", "reward", "prob", "age"], ["a", 1, 0.5, "=1+1"], ["b", 0, 0.5, "=1+1"]]
    with (
        zipfile.ZipFile(io.BytesIO(workbook(Data=rows))) as old,
        zipfile.ZipFile(out := io.BytesIO(), "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, re.sub(rb"><f>1\+1</f><v ?(/>|></v>)", saved, old.read(name)))
    return out.getvalue()


def test_a_formula_needs_a_saved_value(write):
    def read(saved):
        return read_log(write(with_formulas(saved), "log.xlsx"))

    with pytest.raises(InputError, match="row 3, column D is a formula with no saved value"):
        read(b"><f>1+1</f><v/>")
    sound, zero = read(b"><f>1+1</f><v>2</v>"), read(b"><f>1+1</f><v>0</v>")
    assert sound.contexts["age"].to_list() == [2, 2]
    assert ["column D was saved as 0" in " ".join(log.notes) for log in (sound, zero)] == [False, True]
    assert len(read(b' t="str"><f>""</f><v></v>')) == 2


def test_a_workbook_is_refused_by_sheet_row_and_column(write):
    path = write(workbook(Old=ROWS, New=[*ROWS, [None, ROWS[3][1], "a", 1, "#DIV/0!"]]), "log.xlsx")
    assert len(read_log(path, sheet="old", ignore="y")) == 2
    for sheet, message in [
        (None, "sheets 'Old', 'New'.*--sheet"),
        ("Nev", "Did you mean 'New'"),
        ("New", "sheet 'New', row 7, column 'Propensity' is '#DIV/0!'"),
    ]:
        with pytest.raises(InputError, match=message):
            read_log(path, sheet=sheet)


def test_a_folder_gives_its_data_files_in_order_with_the_columns_in_their_paths(write, tmp_path):
    for name in ("_SUCCESS", "README.md", ".hidden/x.csv", "~$log.xlsx"):
        write("not data", name)
    write(f"{HEAD}\nb,0,1\n", "region=New%20York/day-10.csv")
    write(gzip.compress(b"ARM,Reward,propensity\na,1,1\n"), "region=New%20York/day-9.csv.gz")
    log = read_log(tmp_path)
    assert (log.arms.tolist(), log.contexts.to_dicts()) == (["a", "b"], [{"region": "New York"}] * 2)


def test_bad_rows_are_skipped_only_when_asked_and_are_counted(write):
    good = "2024-01-01,a,1,0.5,3\n"
    bad = ["a,1", "never,a,1,0.5,3", "2024-01-01,,1,0.5,3", "2024-01-01,z,x,0.5,3", "2024-01-01,z,1,0,3"]
    bad += ["2024-01-01,z,1,0,3", "2024-01-01,z,1,0.5,3o", "2024-01-01,z,1,0.5,inf", '1,2,3,4,5,"6\n"']
    path = write(f"time,{HEAD},x\n" + "".join(f"{line}\n{good * 2}" for line in bad))
    with pytest.raises(InputError, match="line 2 has 2 fields"):
        read_log(path)
    log = read_log(path, skip_bad_rows=True)
    assert (len(log), log.arm_ids, log.counts) == (18, ("a",), {"skipped": 9})
    assert any("Skipped 2 bad rows" in note and "line 14, column 'propensity'" in note for note in log.notes)
    with pytest.raises(InputError, match="Most rows are bad"):
        read_log(path, skip_bad_rows=True, propensity="x", ignore="propensity")

    line = '{"arm": 1, "reward": 0, "propensity": 1}\n'
    log = read_log(write(f"{line}[1]\n{line * 2}{line[:9]}", "log.jsonl"), skip_bad_rows=True)
    assert (len(log), log.counts) == (3, {"skipped": 2})


def test_a_page_is_skipped_whole(write):
    rows = "".join(
        f"{page},{slot},{slot},{'x' if page + slot == 3 else 1},0.5\n" for page in range(3) for slot in (0, 1)
    )
    log = read_log(write(f"page_id,position,{HEAD}\n{rows}"), skip_bad_rows=True)
    assert (log.pages.tolist(), log.counts) == ([0, 0, 1, 1], {"skipped": 2})


def deep_parquet():
    column = pl.col("x")
    for _ in range(limits.DEEPEST + 1):
        column = pl.struct(column)
    pl.DataFrame({"x": [1]}).select(column).write_parquet(stream := io.BytesIO())
    return stream.getvalue()


def padded_workbook():
    with zipfile.ZipFile(stream := io.BytesIO(workbook(Data=ROWS)), "a", zipfile.ZIP_DEFLATED) as book:
        book.writestr("padding", bytes(5 << 20))
    return stream.getvalue()


PAST_A_LIMIT = {
    "line.csv": (lambda: f"{HEAD}\na,1,1\n" + "a" * (3 << 20) + "\n", "line 3 is longer"),
    "bomb.csv.gz": (lambda: gzip.compress(b"a,1,1\n" * 1_000_000), "unpacks to"),
    "bomb.xlsx": (padded_workbook, "unpacks to"),
    "wide.csv": (lambda: "a," * 30_000, "columns"),
    "hollow.csv": (lambda: "a," * 19_000 + "\n" * 100_000, "cells"),
    "deep.jsonl": (
        lambda: '{"a":"' + "[" * 99 + '"}\n{"a":' + "[" * 10**5 + "]" * 10**5 + "}",
        "line 2 is nested",
    ),
    "deep.parquet": (deep_parquet, "nested"),
    "keys.jsonl": (lambda: "".join(f'{{"k{n}":1}}\n' for n in range(15_000)), "cells"),
    "list.jsonl": (lambda: f'{{"context":{[0] * 30_000}}}', "columns"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_limits(write, monkeypatch, name):
    monkeypatch.setattr(limits, "LONGEST_LINE", 1 << 20)
    monkeypatch.setattr(limits, "FREE_BYTES", 1 << 20)
    content, cause = PAST_A_LIMIT[name]
    with pytest.raises(InputError, match=f"{name}.*{cause}.*limit|{name}.*limit.*{cause}"):
        read_log(write(content(), name))


@pytest.mark.parametrize("stray", ["TECH", "tech.", " tech", "\uff54ech"])
def test_a_stray_spelling_of_an_arm_is_no_new_arm(stray):
    def log(arms):
        return read_log(pl.DataFrame({"arm": arms, "reward": 0}), propensity="uniform")

    with pytest.raises(InputError, match=r"row 2, column 'arm' is .*: 4 rows have 'tech'"):
        log(["tech", "food", stray, "tech", "tech", "tech"])
    assert any("as different arms" in note for note in log(["tech", stray] * 5).notes)
    assert log(["a", "a", "a", "A"]).arm_ids == ("A", "a")


@pytest.mark.parametrize("time", ["20240301103000", "202403011030", "20240301T103000Z", "20240301T103000"])
def test_times_without_marks(column, time):
    assert column("time", [time]).times.tolist() == [1709289000]


def test_a_day_whose_ids_passed_through_floats_has_the_same_arms(write, tmp_path):
    write(f"{HEAD}\n1,t,0.5\n2,f,0.5\n", "1.csv")
    write(f"{HEAD}\n1.0,Y,0.5\n2.0,N,0.5\n", "2.csv")
    log = read_log(tmp_path)
    assert (log.arms.tolist(), log.rewards.tolist()) == ([1, 2, 1, 2], [1, 0, 1, 0])
