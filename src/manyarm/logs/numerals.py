"""Numbers as people write them: 1,5 or 1,234.5 or 1 234,5 or $12 or 7%."""

from itertools import accumulate, pairwise

import polars as pl

from manyarm.logs.frames import first
from manyarm.logs.table import Table
from manyarm.logs.wording import option

# 1.234 and 1,234 are each a thousand times larger in one country than in another.
EITHER_WAY = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
DECIMAL_HINT = f"give the decimal mark with {option('decimal', ',')} or --decimal ."

_UNITS = "[$€£¥₹%]"
_FORMS = {
    mark: rf"^[-+]?([0-9]*|[1-9][0-9]{{0,2}}([{other}'’ ][0-9]{{3}})+)([{mark}][0-9]+)?([eE][-+]?[0-9]+)?$"
    for mark, other in (".,", ",.")
}
_SAMPLE = 1000


def parsed_numbers(table: Table, name: str, text: pl.Series) -> pl.Series:
    """A column's `text` as Float64, and null where it is no number. Each file has its own decimal mark."""
    spans = pairwise(accumulate(table.sizes, initial=0))
    return pl.concat(_parsed_part(table, name, text[start:stop], start) for start, stop in spans)


def looks_numeric(text: pl.Series) -> pl.Series:
    """Which values are numbers under either decimal mark."""
    bare = _bare(text)
    return _fits(bare, ".") | _fits(bare, ",")


def _parsed_part(table: Table, name: str, text: pl.Series, start: int) -> pl.Series:
    plain = text.cast(pl.Float64, strict=False)
    if _is_plain(text, plain):
        return plain
    bare = _bare(text)
    numeric = _fits(bare, ".") | _fits(bare, ",")
    if 2 * numeric.sum() <= bare.str.contains("[0-9]").sum():
        return plain
    mark = _mark(table, name, bare, start, len(text))
    digits = (
        bare.set(~_fits(bare, mark), None).str.replace_all(rf"[^-+0-9eE{mark}]", "").str.replace(",", ".")
    )
    # One unit to a column: 5 among 7% and 9% may be either, and $3 is not €3. A zero needs none.
    units = text.str.extract(f"({_UNITS})").fill_null("")
    counted = digits.cast(pl.Float64, strict=False) != 0
    unit = units.filter(counted).mode().sort().first() or ""
    values = (digits + "e-2" if unit == "%" else digits).cast(pl.Float64, strict=False)
    # NaN and infinities go on, to be refused by name.
    return values.set((units != unit) & counted, None).fill_null(plain.set(plain.is_finite(), None))


def _is_plain(text: pl.Series, plain: pl.Series) -> bool:
    """Whether there are only words and numbers with a sure decimal point. It is usual, and must be quick."""
    if plain.count() < text.count():
        rest = text.filter(plain.is_null()).drop_nulls().unique()
        rest = rest.filter(~rest.str.contains("[a-df-zA-DF-Z]"))
        if len(rest) and looks_numeric(rest).any():
            return False
    if not plain.count() or not (doubts := text.str.contains(EITHER_WAY)).any():
        return True
    return bool((text.str.contains(".", literal=True) & plain.is_not_null() & ~doubts).any())


def _mark(table: Table, name: str, bare: pl.Series, start: int, rows: int) -> str:
    own = _shown_mark(bare)
    if own == "." or table.style.decimal is not None:
        return "." if own == "." else table.style.decimal or "."
    # Among columns with decimal points, 1,2 is more likely a list than a number.
    marks = [
        _shown_mark(_bare(column.slice(start, min(rows, _SAMPLE))))
        for other, column in table.columns.items()
        if other != name and column.dtype == pl.String
    ]
    lead = marks.count(",") + (own == ",") - marks.count(".")
    if lead:
        return "," if lead > 0 else "."
    # With nothing to go by, a point is a decimal point, unless semicolons hint at a decimal comma.
    doubts = bare.str.contains(EITHER_WAY) & (bare.str.contains(",") | table.semicolons)
    if own is None and (row := first(doubts)) is not None:
        remedy = f"it may have decimals or thousands. Write it without a thousands mark, or {DECIMAL_HINT}"
        raise table.refusal(start + row, name, remedy)
    return "."


def _shown_mark(bare: pl.Series) -> str | None:
    """The mark that most values need, of those that can be read in only one way."""
    point, comma = _fits(bare, "."), _fits(bare, ",")
    lead = int(comma.sum()) - int(point.sum())
    if not lead or 2 * (point | comma).sum() <= bare.str.contains("[0-9]").sum():
        return None
    return "," if lead > 0 else "."


def _bare(text: pl.Series) -> pl.Series:
    """Without a unit, with ASCII digits and spaces, and with a minus for an accountant's brackets."""
    text = text.str.normalize("NFKC").str.replace("−", "-").str.replace(r"^\((.*)\)$", "-$1")
    return text.str.replace(rf"^([-+]?){_UNITS} ?| ?{_UNITS}$", "$1").str.strip_chars()


def _fits(bare: pl.Series, mark: str) -> pl.Series:
    return bare.str.contains(_FORMS[mark]) & bare.str.contains("^[-+]?[.,]?[0-9]")
