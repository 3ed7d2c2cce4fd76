"""Formats, and files as people really save them: the clean file's log, or an error that names the cause."""

import gzip
import io

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from manyarm.errors import InputError
from manyarm.logs.read import read_log

CLEAN = "arm,reward,propensity,age,city\na,1,0.5,30,Köln\nb,0,0.25,,New York\n"
ROWS = [("a", 1, 0.5, 30, "Köln"), ("b", 0, 0.25, None, "New York")]
FRAME = pl.read_csv(CLEAN.encode())
JSONL = FRAME.write_ndjson()


def parquet(frame):
    frame.write_parquet(stream := io.BytesIO())
    return stream.getvalue()


def saved(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def rows(log):
    columns = [log.arms.tolist(), log.rewards, log.propensities, *log.contexts]
    return list(zip(*columns, strict=True))


SAME = {
    "bom.csv": "\ufeff" + CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "no-last-newline.csv": CLEAN.rstrip(),
    "blank-lines.csv": "\n \n" + CLEAN.replace("\n", "\n\n") + "  \n",
    "empty-cells.csv": CLEAN.replace("\n", ",,\n") + ",,,,,,\n",
    "quoted.csv": FRAME.write_csv(quote_style="always"),
    "spaces.csv": FRAME.write_csv(quote_style="always").replace(",", ", "),
    "semicolons.csv": CLEAN.replace(",", ";"),
    "title.csv": "My log\n" + CLEAN,
    "padded-title.csv": "My log,,,,\n" + CLEAN,
    "commas.csv": CLEAN.replace(",", ";").replace(".", ","),
    "index.csv": FRAME.to_pandas().to_csv(),
    "log [1].CSV": CLEAN,
    "tabs.tsv.gz": gzip.compress(CLEAN.replace(",", "\t").encode(), mtime=0),
    "log [1].parquet": parquet(FRAME),
    "windows.jsonl": "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
    "log.ndjson.gz": gzip.compress(JSONL.encode(), mtime=0),
}
REFUSED = {
    "empty.csv": ("", "is empty"),
    "header.csv": ("arm,reward,propensity\n", "no rows"),
    "headless.csv": (CLEAN.partition("\n")[2], "names the columns"),
    "long.csv": (CLEAN + "a,1,0.5,30,Paris,TX\n", "line 4 has 6 fields"),
    "short.csv": (CLEAN + '\na,1,0.5,3,"x,\ny"\na,1,0.5,3', "line 7 has 4 fields"),
    "late.csv": ("\n" + CLEAN + '\n,,,,\na,1,0.5,3,"x\ny"\na,1,2,3,z', "line 9, column 'propensity'"),
    "quote.csv": (CLEAN + 'a,1,0.5,3,"Paris\n' + "a,1,0.5,3,x\n", "line 4 has a stray or unclosed"),
    "cut-in-quotes.csv": (CLEAN + 'a,1,0.5,3,"', "line 4 has a stray or unclosed"),
    "twice.csv": (CLEAN.replace("city", "age"), "two columns named 'age'"),
    "latin.csv": (CLEAN.encode("latin-1"), "line 2 is not UTF-8"),
    "wide.csv": (CLEAN.encode("utf-16"), "not UTF-8"),
    "cut.csv.gz": (gzip.compress(CLEAN.encode())[:-12], "cut short"),
    "plain.csv.gz": (CLEAN, "not gzip"),
    "cut.parquet": (parquet(FRAME)[:-20], "cut short"),
    "empty.parquet": (b"", "cut short"),
    "cut.jsonl": (JSONL[:-9], "line 2 is not JSON"),
    "nan.jsonl": (JSONL.replace("null", "NaN"), "line 2, column 'age' is nan"),
    "typo.jsonl": ("\n" + JSONL * 2 + JSONL.replace("30", '"3o"'), "line 6, column 'age' is '3o'"),
    "types.jsonl": (JSONL.replace("null", "[1]"), "line 2, column 'age' changes type"),
    "text-or-object.jsonl": (JSONL.replace('"Köln"', '{"a":1}'), "line 2, column 'city' changes type"),
    "json.txt": (JSONL, r"ends in \.jsonl"),
    "book.xlsx": (b"PK", "cut short"),
    "book.xls": (b"", "spreadsheet"),
    "vw.txt": ("| a b\n", "Vowpal Wabbit .* ends in .vw"),
    "array.json": (FRAME.write_json(), "one JSON array"),
}


@pytest.mark.parametrize("name", SAME)
def test_the_same_log(tmp_path, name):
    assert rows(read_log(saved(tmp_path, name, SAME[name]))) == ROWS


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(tmp_path, name):
    content, cause = REFUSED[name]
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_log(saved(tmp_path, name, content))


def test_paths_that_are_not_files(tmp_path):
    for path, message in [(tmp_path, "has no files"), (tmp_path / "*.csv", "There is no file")]:
        with pytest.raises(InputError, match=message):
            read_log(path)


def test_a_glob_gives_a_chunk_per_file_with_one_type_per_column(tmp_path):
    folder = tmp_path / "logs [old]"
    folder.mkdir()
    saved(folder, "day-10.csv", "code,arm,reward,propensity,x\n007,2,0,1,2.5\n")
    saved(
        folder, "day-9.parquet", parquet(pl.DataFrame({"arm": 10, "reward": 1, "propensity": 1, "code": 7}))
    )
    saved(folder, "day-11.csv", "arm,reward,propensity,code,x\n")
    log = read_log(folder / "day-*")
    assert rows(log) == [(10, 1, 1, "7", None), (2, 0, 1, "007", 2.5)]
    assert [chunk.contexts.dtypes for chunk in log.chunks] == [[pl.String, pl.Float64]] * 2
    saved(folder, "day-12.csv", "arm,reward,propensity\n2,1,1\n2,1,7\n")
    with pytest.raises(InputError, match=r"day-12\.csv, line 3, column 'propensity'"):
        read_log(folder / "day-*")


WORDS = st.text('ab7 ,;|"\n\té😀', max_size=5).map(lambda text: f"x{text}x")
NUMBERS = st.floats(-1e30, 1e30, allow_subnormal=False)
WRITERS = {
    "log.csv": pl.DataFrame.write_csv,
    "log.tsv": lambda frame: frame.write_csv(separator="\t"),
    "log.jsonl": pl.DataFrame.write_ndjson,
    "log.parquet": parquet,
}


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(WORDS, NUMBERS, st.floats(1e-9, 1), st.none() | NUMBERS, st.none() | WORDS),
        min_size=1,
        max_size=8,
    ),
    st.sampled_from(list(WRITERS)),
)
def test_round_trip(tmp_path_factory, written, name):
    frame = pl.DataFrame(written, schema=["arm", "reward", "propensity", "^x$", "*"], orient="row")
    assert rows(read_log(saved(tmp_path_factory.getbasetemp(), name, WRITERS[name](frame)))) == written


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(
    st.sampled_from(["log.csv", "log.jsonl"]),
    st.integers(0, 150),
    st.integers(0, 9),
    st.text(',"\n 1a[{', max_size=3),
)
def test_damage_gives_a_log_or_an_input_error(tmp_path_factory, name, start, length, inserted):
    text = CLEAN if name == "log.csv" else JSONL
    start %= len(text)
    path = saved(tmp_path_factory.getbasetemp(), name, text[:start] + inserted + text[start + length :])
    try:
        log = read_log(path)
    except InputError as error:
        assert name in str(error)
    else:
        assert 1 <= len(log) <= 2


def test_a_parquet_map_is_read_as_an_object(tmp_path):
    maps = pl.Series([{"age": 31}, {"visits": 2, "age": 40}, None], dtype=pl.Map(pl.String, pl.Int64))
    rows, path = pl.DataFrame({"arm": list("aba"), "reward": 1, "propensity": 0.5}), tmp_path / "log.parquet"
    rows.with_columns(context=maps, tags=maps).write_parquet(path)
    contexts = read_log(path, ignore="tags").contexts.to_dict(as_series=False)
    assert contexts == {"age": [31, 40, None], "visits": [None, 2, None]}
    assert read_log(path).contexts.columns == ["age", "visits", "tags.age", "tags.visits"]
    for role in ("arm", "reward", "pool", "user", "time"):
        with pytest.raises(InputError, match="tags"):
            read_log(path, **{role: "tags"})
