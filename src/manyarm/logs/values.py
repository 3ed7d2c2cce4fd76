"""What the values in a column are: numbers, categories or ids."""

import unicodedata
from collections.abc import Iterable

import polars as pl

from manyarm.errors import InputError, shown
from manyarm.logs.frames import as_text, finite, first
from manyarm.logs.numerals import DECIMAL_HINT, looks_numeric, parsed_numbers
from manyarm.logs.table import Table
from manyarm.logs.wording import option
from manyarm.numerics.arrays import Floats

# These mean "missing" among numbers only: among text, NA may be North America.
_MISSING = ["", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n", "?", "-", "."]
_TRUTH = {"true": 1.0, "false": 0.0}
_PLAINLY = f"keep to one unit and one decimal mark, or {DECIMAL_HINT}"
_MOST_TYPOS = 0.05
# Only where arms are this few are their ids typed by hand.
_FEW_ARMS = 100
_ROUNDED = r"^[0-9]([.,][0-9]+)?E\+[0-9][0-9]$"


def without_marks(text: pl.Series) -> pl.Series:
    """Text with the usual marks for a missing number made null."""
    return text.set(text.str.strip_chars().str.to_lowercase().is_in(_MISSING), None)


def inferred(table: Table, name: str) -> pl.Series:
    """A column as Int64, Float64 or Boolean where that is what its text spells, judged on every row."""
    column = table.columns[name]
    if column.dtype != pl.String:
        return column
    if column.str.contains(r"^0[0-9]+$").any():
        table.notes.append(f"Read {shown(name)} as categories, since some values have leading zeros.")
        return column
    untyped = name in table.untyped
    parsed = parsed_numbers(table, name, column) if untyped else column.cast(pl.Float64, strict=False)
    count = parsed.count()
    if count < column.count():
        # The rest is judged on distinct values, of which a column of categories has few.
        words = without_marks(column.filter(parsed.is_null()).unique()).drop_nulls()
        if len(words) and not count and untyped and words.str.to_lowercase().is_in(list(_TRUTH)).all():
            return without_marks(column).str.to_lowercase() == "true"
        if len(words):
            _check_for_typos(table, name, count, words)
            if not (twins := _twins(words)):
                return column
            table.notes.append(
                f"In {shown(name)}, took values that look alike as one, such as {shown(min(twins))}."
            )
            return column.replace(twins)
    if not untyped:
        if count:
            table.notes.append(f"Read {shown(name)} as categories, since its numbers are stored as text.")
        return column
    if (parsed == parsed.floor()).all():
        whole = column.cast(pl.Int64, strict=False)
        if count and whole.count() == count:
            return whole
    return parsed


def _twins(distinct: pl.Series) -> dict[str, str]:
    """Values that differ from another only in how an accent or a space is encoded, and that other."""
    odd = distinct.filter(distinct.str.contains(r"[^\x00-\x7f]"))
    usual = odd.str.normalize("NFC").str.replace_all("[\u00a0\u202f]", " ")
    found = (odd != usual) & usual.is_in(distinct.implode())
    return dict(zip(odd.filter(found), usual.filter(found), strict=True))


def _check_for_typos(table: Table, name: str, numbers: int, words: pl.Series) -> None:
    column = table.columns[name]
    decorated = words.filter(looks_numeric(words))
    if not numbers and not len(decorated):
        return
    is_word = column.is_in(words.implode())
    count = int(is_word.sum())
    strays = count - int(column.is_in(decorated.implode()).sum())
    row = first(is_word)
    if row is None or numbers + count <= 2 * strays:
        return
    if strays <= max(1, _MOST_TYPOS * (numbers + count)):
        remedy = f"the column holds numbers, so correct it{_hint(column[row])}. If they are categories"
        table.refuse(is_word, name, f"{remedy}, name the column in {option('categorical')}.")
    table.notes.append(
        f"Read {shown(name)} as categories: most values are numbers, but {shown(column[row])} is not."
    )


def _hint(value: object) -> str:
    return f" ({_PLAINLY})" if isinstance(value, str) and looks_numeric(pl.Series([value])).all() else ""


def numbers(table: Table, name: str, role: str, *, gaps: bool = False) -> Floats:
    """A column that must have a finite number on every row. With `gaps`, a missing one is NaN."""
    column = table.columns[name]
    if column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Object):
        text = as_text(column)
        column = parsed_numbers(table, name, text)
        if column.has_nulls() and role in ("reward", "pin"):
            words = text.str.strip_chars().str.to_lowercase()
            truth = _TRUTH | dict.fromkeys(["t", "yes", "y"], 1.0) | dict.fromkeys(["f", "no", "n"], 0.0)
            column = column.fill_null(words.replace_strict(truth, default=None, return_dtype=pl.Float64))
    elif not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)):
        raise table.refusal(0, name, f"a {role} is one number. Name another column with {option(role)}.")
    other = f"leave the column out with {option('ignore')}" if role == "pin" else None
    remedy = f"Correct or remove the row, or {other or f'name another column with {option(role)}'}."
    faults = column.is_null()
    if gaps and faults.any():
        faults &= without_marks(as_text(table.columns[name])).is_not_null()
    if (row := first(faults)) is not None:
        hint = _hint(table.columns[name][row])
        table.refuse(faults, name, f"every row needs a number as its {role}{hint}. {remedy}")
    return finite(name, column, table.where, remedy).to_numpy(writable=True)


def ids(table: Table, name: str, owner: str = "an arm") -> pl.Series:
    """A column that must have an id on every row, as text."""
    column = table.columns[name]
    if column.dtype.is_nested() or column.dtype == pl.Binary:
        raise table.refusal(0, name, f"{owner}'s id is one number or text. Give each a row of its own.")
    text = as_text(column)
    distinct = text.unique().drop_nulls()
    # Categories are text by declaration, whatever they look like.
    if column.dtype == pl.Categorical:
        distinct = distinct.clear()
    if distinct.str.contains(_ROUNDED).any():
        remedy = "a spreadsheet has rounded this id. Export it again, with the column formatted as text."
        table.refuse(text.str.contains(_ROUNDED), name, remedy)
    if twins := _twins(distinct):
        remedy = "another id looks the same, but has another kind of accent or space. Write them alike."
        table.refuse(text.is_in(list(twins)), name, remedy)
    if owner == "an arm" and len(distinct) <= _FEW_ARMS:
        _check_spellings(table, name, text, distinct)
    # `none` or `-` may well name the arm that shows nothing.
    marked = distinct.str.contains(r"^(?i:n/?a|#n/a|<na>|null|nan|\\n)$")
    absent = [""]
    if distinct.filter(~marked).cast(pl.Float64, strict=False).is_not_null().all():
        absent += distinct.filter(marked).to_list()
    elif marked.any():
        table.notes.append(
            f"Took {shown(distinct.filter(marked)[0])} in {shown(name)} as the name of {owner}."
        )
    remedy = f"every row needs {owner}'s id. Fill it in, or remove the row."
    table.refuse(text.is_null() | text.is_in(absent), name, remedy)
    return as_ids(text, distinct) if len(distinct) else text


def spelt_alike(arms: Iterable[str]) -> list[list[str]]:
    """The sets of ids that may be spellings of one."""
    spellings: dict[str, list[str]] = {}
    for arm in sorted(arms):
        spellings.setdefault(unicodedata.normalize("NFKC", arm).casefold().strip(" \t\0."), []).append(arm)
    # Short ids, such as a and A, may well differ by case alone.
    return [alike for word, alike in spellings.items() if len(alike) > 1 and len(word) > 2]


def _check_spellings(table: Table, name: str, text: pl.Series, distinct: pl.Series) -> None:
    """A stray `TECH` among `tech` would be one more arm, in every pool and in a uniform propensity."""
    for arms in spelt_alike(distinct):
        counts = {arm: int((text == arm).sum()) for arm in arms}
        rare, *_, usual = sorted(arms, key=counts.__getitem__)
        if counts[usual] > 2 and counts[rare] <= max(1, _MOST_TYPOS * counts[usual]):
            remedy = f"{counts[usual]:,} rows have {shown(usual)}. Write them alike, or name the arms apart."
            table.refuse(text == rare, name, remedy)
        table.notes.append(f"Took {shown(rare)} and {shown(usual)} in {shown(name)} as different arms.")


def check_zeros(table: Table, name: str, others: pl.Series, source: str) -> None:
    """A reader that took ids for numbers has turned 007 into 7, which would silently match nothing."""
    if (
        table.columns[name].dtype.is_numeric()
        and (row := first(others.str.contains("^0[0-9]+$"))) is not None
    ):
        raise InputError(
            f"{table.source}: column {shown(name)} holds numbers, but {source} has the id "
            f"{shown(others[row])}, which is text. Read the column as text, to keep its leading zeros."
        )


def as_ids(text: pl.Series, distinct: pl.Series) -> pl.Series:
    """Among ids that are all whole, `7.0` is an int that passed through a column of floats."""
    floats = distinct.str.ends_with(".0").any() and distinct.str.contains(r"^-?(0|[1-9][0-9]*)(\.0)?$").all()
    return text.str.strip_suffix(".0") if floats else text
