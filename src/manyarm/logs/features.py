"""The features in a table: of each row's context, of each item, and of each pair of the two."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import polars as pl

from manyarm.arms import ArmId, ids_from_text
from manyarm.errors import InputError, shown, unknown_name
from manyarm.logs.frames import Columns, as_text, checked_frame, finite, first, leaves, named
from manyarm.logs.numerals import parsed_numbers
from manyarm.logs.packed import ITEM_JSON, item_mappings
from manyarm.logs.roles import usual_columns
from manyarm.logs.table import CONTEXT, Table, plain
from manyarm.logs.times import date_like
from manyarm.logs.values import ids, inferred, without_marks
from manyarm.logs.wording import option
from manyarm.numerics.arrays import Floats


def typed(table: Table, names: Iterable[str], text: list[str]) -> Columns:
    """The named columns with their types, those in `text` being categories."""
    pairs: list[tuple[str, pl.Series]] = []
    for name in names:
        if name in text:
            pairs += [
                (leaf, as_text(column)) for leaf, column in leaves(name, table.columns[name], table.where)
            ]
        else:
            pairs.append((name, inferred(table, name)))
    return named(table.source, pairs)


def feature_frame(
    table: Table,
    names: list[str],
    text: list[str],
    asked: list[str],
    renamed: Mapping[str, str] | None = None,
) -> pl.DataFrame | None:
    """The named columns as a frame of contexts. Dates are left out, or refused if they were `asked` for."""
    kept = []
    for name in names:
        column = table.columns[name]
        if name == CONTEXT and column.dtype == pl.String and column.str.starts_with("{").any():
            remedy = "the context is JSON inside text. Give each feature a column, or nest it in JSON Lines."
            raise table.refusal(first(column.str.starts_with("{")) or 0, name, remedy)
        if name in text or not date_like(column):
            kept.append(name)
        elif name in asked:
            raise InputError(
                f"{table.source}: column {shown(name)} holds dates, which cannot be a feature. Derive "
                f"a number from it, such as the hour, or name it in {option('categorical')}."
            )
        else:
            table.notes.append(f"Left out {shown(name)}, which holds dates or times.")
    columns = typed(table, kept, text).items()
    pairs = (((renamed or {}).get(name) or table.feature_name(name), column) for name, column in columns)
    frame = checked_frame(named(table.source, pairs), table.height, table.where)
    return frame if frame.width else None


def known_frame(
    table: Table, names: list[str], text: Sequence[str], numbers: Sequence[str]
) -> pl.DataFrame | None:
    """The named columns for a model that reads `text` as categories and `numbers`, and needs them all."""
    needed = [*numbers, *text]
    spelling = {plain(name): name for name in needed}
    renamed = {name: table.feature_name(name) for name in names}
    for name, own in renamed.items():
        # A header saved as `Age` must not become a feature that the model has never seen.
        if own not in needed and spelling.get(plain(own), own) not in renamed.values():
            renamed[name] = spelling[plain(own)]
    categories = [name for name, own in renamed.items() if own in text or own.rpartition(".")[0] in text]
    frame = feature_frame(table, names, categories, [], renamed)
    found = [] if frame is None else frame.columns
    lists = {*renamed.values(), *(name.rpartition(".")[0] for name in found)}
    for name in needed:
        parent, _, place = name.rpartition(".")
        # A list may be shorter than those that the model has seen.
        if name not in found and not (parent and place.isdigit() and parent in lists):
            cause = unknown_name(f"column in {table.source} called", name, found)
            raise InputError(f"{cause} The model reads it: add it, empty where it is not known.")
    return frame


def affinity_values(table: Table, name: str) -> Floats:
    """One arm's affinity on each row. A missing value is no affinity: 0."""
    column = table.columns[name]
    if column.dtype.is_nested():
        raise table.refusal(0, name, "an affinity is one number.")
    if not column.dtype.is_numeric():
        text = as_text(column)
        column = parsed_numbers(table, name, text)
        if column.has_nulls():
            remedy = "an affinity is a number. Correct it, or leave it empty for 0."
            table.refuse(column.is_null() & without_marks(text).is_not_null(), name, remedy)
    return finite(name, column, table.where, "Leave it empty for 0.").fill_null(0).to_numpy()


def item_features(
    table: Table, arm_column: str | None, frame_of: Callable[[list[str]], pl.DataFrame | None]
) -> dict[ArmId, dict[str, float | str]]:
    """A mapping of id to features, from a table with a row per item."""
    name = _id_column(table, arm_column)
    texts = ids(table, name)
    if (row := first(~texts.is_first_distinct())) is not None:
        raise table.refusal(row, name, "an earlier row has the same id. Give each item one row.")
    others = [other for other in table.columns if other != name]
    if others == [ITEM_JSON]:
        rows = item_mappings(table)
    else:
        rows = [{}] * table.height if (frame := frame_of(others)) is None else frame.to_dicts()
    return {
        arm: {key: value for key, value in row.items() if value is not None}
        for arm, row in zip(ids_from_text(texts.to_list()), rows, strict=True)
    }


def _id_column(table: Table, arm_column: str | None) -> str:
    names = list(table.columns)
    for found in (
        [name for name in names if arm_column is not None and plain(name) == plain(arm_column)],
        usual_columns(table, "arm"),
        [name for name in names if plain(name) == "id"],
        [name for name in names[:1] if name.endswith(("_id", " id", "Id", "ID"))],
    ):
        if len(found) == 1:
            return found[0]
    raise InputError(
        f"{table.source} has no one column that is clearly the item's id: "
        f"name it {shown(arm_column or 'arm')}, like the log's column of arms."
    )
