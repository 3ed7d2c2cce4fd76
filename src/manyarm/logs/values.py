"""What the values in a column are: numbers, categories or ids."""

import polars as pl

from manyarm.errors import shown
from manyarm.logs.frames import as_text, finite, first
from manyarm.logs.table import Table, option
from manyarm.numerics.arrays import Floats

# These mean "missing" among numbers only: among text, NA may be North America.
_MISSING = ["", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n", "?", "-", "."]
_TRUTH = {"true": 1.0, "false": 0.0}
# Numbers written for people: 1,5 or 1,234.5 or $12 or 7%.
_DECORATED = (
    r"^[-+−(]?[$€£¥]?\s?-?([0-9]+|[0-9]{1,3}([,.'’\s][0-9]{3})+)?"
    r"([.,][0-9]+)?([eE][-+]?[0-9]+)?\s?[$€£¥%]?\)?$"
)
_PLAINLY = "write numbers with a decimal point, and without units or thousands separators"
_MOST_TYPOS = 0.05


def without_marks(text: pl.Series) -> pl.Series:
    """Text with the usual marks for a missing number made null."""
    return text.set(text.str.strip_chars().str.to_lowercase().is_in(_MISSING), None)


def inferred(table: Table, name: str) -> pl.Series:
    """A column as Int64, Float64 or Boolean where that is what its text spells, judged on every row."""
    column = table.columns[name]
    if column.dtype != pl.String:
        return column
    parsed = column.cast(pl.Float64, strict=False)
    count = parsed.count()
    if count and column.str.contains(r"^0[0-9]+$").any():
        table.notes.append(f"Read {shown(name)} as categories, since some values have leading zeros.")
        return column
    untyped = name in table.untyped
    if count < column.count():
        # The rest is judged on distinct values, of which a column of categories has few.
        words = without_marks(column.filter(parsed.is_null()).unique()).drop_nulls()
        if len(words) and not count and untyped and words.str.to_lowercase().is_in(list(_TRUTH)).all():
            return without_marks(column).str.to_lowercase() == "true"
        if len(words):
            _check_for_typos(table, name, count, words)
            return column
    if not untyped:
        if count:
            table.notes.append(f"Read {shown(name)} as categories, since its numbers are stored as text.")
        return column
    if (parsed == parsed.floor()).all():
        whole = column.cast(pl.Int64, strict=False)
        if count and whole.count() == count:
            return whole
    return parsed


def _check_for_typos(table: Table, name: str, numbers: int, words: pl.Series) -> None:
    column = table.columns[name]
    decorated = words.filter(words.str.contains(_DECORATED) & words.str.contains("[0-9]"))
    if not numbers and not len(decorated):
        return
    is_word = column.is_in(words.implode())
    count = int(is_word.sum())
    strays = count - int(column.is_in(decorated.implode()).sum())
    row = first(is_word)
    if row is None or numbers + count <= 2 * strays:
        return
    if strays <= max(1, _MOST_TYPOS * (numbers + count)):
        remedy = f"the column holds numbers, so correct it ({_PLAINLY}). If they are categories"
        raise table.refusal(row, name, f"{remedy}, name the column in {option('categorical')}.")
    table.notes.append(
        f"Read {shown(name)} as categories: most values are numbers, but {shown(column[row])} is not."
    )


def numbers(table: Table, name: str, role: str) -> Floats:
    """A column that must have a finite number on every row."""
    column = table.columns[name]
    if column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Object):
        text = as_text(column)
        column = text.cast(pl.Float64, strict=False)
        if column.has_nulls():
            text = text.str.strip_chars().str.to_lowercase()
            truth = _TRUTH | {"yes": 1.0, "no": 0.0} if role in ("reward", "pin") else {}
            spelt = text.replace_strict(truth, default=None, return_dtype=pl.Float64) if truth else column
            column = text.cast(pl.Float64, strict=False).fill_null(spelt)
    elif not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)):
        raise table.refusal(0, name, f"a {role} is one number. Name another column with {option(role)}.")
    other = f"leave the column out with {option('ignore')}" if role == "pin" else None
    remedy = f"Correct or remove the row, or {other or f'name another column with {option(role)}'}."
    if (row := first(column.is_null())) is not None:
        hint = "" if table.columns[name][row] is None else f" ({_PLAINLY})"
        raise table.refusal(row, name, f"every row needs a number as its {role}{hint}. {remedy}")
    return finite(name, column, table.where, remedy).to_numpy(writable=True)


def ids(table: Table, name: str, owner: str = "an arm") -> pl.Series:
    """A column that must have an id on every row, as text."""
    column = table.columns[name]
    if column.dtype.is_nested() or column.dtype == pl.Binary:
        raise table.refusal(0, name, f"{owner}'s id is one number or text. Give each a row of its own.")
    text = as_text(column)
    distinct = text.unique().drop_nulls()
    # `none` or `-` may well name the arm that shows nothing.
    marked = distinct.str.contains(r"^(?i:n/?a|#n/a|<na>|null|nan|\\n)$")
    absent = [""]
    if distinct.filter(~marked).cast(pl.Float64, strict=False).is_not_null().all():
        absent += distinct.filter(marked).to_list()
    elif marked.any():
        table.notes.append(
            f"Took {shown(distinct.filter(marked)[0])} in {shown(name)} as the name of {owner}."
        )
    if text.has_nulls() or distinct.is_in(absent).any():
        row = first(text.is_null() | text.is_in(absent)) or 0
        raise table.refusal(row, name, f"every row needs {owner}'s id. Fill it in, or remove the row.")
    return as_ids(text, distinct)


def as_ids(text: pl.Series, distinct: pl.Series) -> pl.Series:
    """Ids that are all like `7.0` are ints that passed through a column of floats."""
    return text.str.strip_suffix(".0") if distinct.str.contains(r"^-?(0|[1-9][0-9]*)\.0$").all() else text
