"""The shared features as a log's contexts: a frame, or sparse rows."""

import numpy as np
import polars as pl

from manyarm.logs.examples.entries import Entries
from manyarm.logs.examples.layout import Layout
from manyarm.logs.hashed import HASHED_WIDTH, HashedRows, hashed_columns
from manyarm.logs.limits import FREE_CELLS
from manyarm.logs.scanners.entries import WORDED
from manyarm.logs.scanners.rows import summed_rows
from manyarm.numerics.arrays import Ints
from manyarm.numerics.sparse_rows import NARROW, SparseRows

# A number that is absent would count as missing. A category that is absent counts as 0, as a flag should.
FLAG = "1"

_SPARSE_SHARE = 0.1


def contexts_of(
    entries: Entries, rows: Ints, layout: Layout, labelled: bool, notes: list[str]
) -> pl.DataFrame | SparseRows | None:
    """`rows` has each row's owner."""
    if not layout.settled:
        layout.hashed = _too_wide(entries, len(rows))
    if not layout.hashed:
        entries = layout.in_columns(entries)
        layout.hashed = not layout.settled and _too_wide(entries, len(rows))
    if not layout.hashed:
        if layout.settled:
            entries = entries.without(~entries.named(layout.columns))
        layout.columns = [entries.names[key] for key in np.flatnonzero(entries.counts).tolist()]
        return frame_of(entries, rows, labelled)
    entries = entries.split(entries.having(WORDED))
    if layout.settled:
        entries = entries.without(entries.named(layout.unused))
    notes.append(
        f"The context has {np.count_nonzero(entries.counts):,} features, so it is hashed into "
        f"{HASHED_WIDTH:,} sparse columns."
    )
    columns = hashed_columns(entries.names)
    own = sparse_rows(entries, columns, HASHED_WIDTH, rows)
    return HashedRows.named(own, entries.names, columns, entries.counts)


def _too_wide(entries: Entries, rows: int) -> bool:
    width = np.count_nonzero(entries.counts)
    mostly_empty = len(entries.keys) < _SPARSE_SHARE * width * entries.count
    return bool(width > NARROW or (mostly_empty and width * rows > FREE_CELLS))


def frame_of(entries: Entries, rows: Ints, flags_as_text: bool) -> pl.DataFrame | None:
    if not len(keys := np.flatnonzero(entries.counts)):
        return None
    table = entries.table(keys, np.nan)
    is_text, is_flag = entries.having(WORDED), entries.flags() & flags_as_text
    words = pl.Series([*entries.words, FLAG, None], dtype=pl.String)
    frame = {}
    for key, cells in zip(keys.tolist(), table, strict=True):
        if is_text[key] or is_flag[key]:
            codes = np.where(np.isnan(cells), len(words) - 1, cells if is_text[key] else len(words) - 2)
            frame[entries.names[key]] = words.gather(codes.astype(np.uint32)[rows])
        else:
            frame[entries.names[key]] = pl.Series(cells[rows], nan_to_null=True)
    return pl.DataFrame(frame)


def sparse_rows(entries: Entries, columns: Ints, width: int, rows: Ints) -> SparseRows:
    """`columns` has each key's."""
    own = summed_rows(entries.columns, columns, width)
    return own if np.array_equal(rows, np.arange(entries.count)) else own[rows]
