"""Who saw each event, where a feature of the context says."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from manyarm.logs.examples.entries import Entries
from manyarm.logs.examples.options import Options
from manyarm.logs.examples.reading import Reading, compacted
from manyarm.logs.scanners.entries import NOT_AN_ID, REPEATED
from manyarm.logs.users import FEWEST_USERS, is_someone, is_user_name, numbered_users, user_note
from manyarm.numerics.arrays import Ints

# The share of contexts that must have a feature, for it to be taken as the user unasked.
_IDENTIFIED = 0.1


def users_of(entries: Entries, rows: Ints, options: Options, reading: Reading) -> tuple[str, Ints] | None:
    """The feature's name, and each row's user. `rows` has each row's owner."""
    asked = options.given("user")
    for name in [options.in_context("user", entries)] if asked else _usual(entries, options):
        own = entries.as_categories(entries.named([name]))
        codes = own.table(np.array([own.names.index(name)]), len(own.words))[0]
        used, codes = compacted(codes.astype(np.int64)[rows])
        if asked or len(used) >= FEWEST_USERS:
            reading.notes += [] if asked else [user_note(name)]
            known = is_someone(pl.Series([*own.words, None], dtype=pl.String).gather(used)).to_numpy()
            return name, numbered_users(codes, known[codes], name, reading.notes)
    return None


def _usual(entries: Entries, options: Options) -> Iterator[str]:
    spoken_for = {*options.names("categorical"), *options.names("features")}
    common = (entries.counts > _IDENTIFIED * entries.count) & ~entries.having(REPEATED | NOT_AN_ID)
    names = (entries.names[key] for key in np.flatnonzero(common))
    return (name for name in names if is_user_name(name) and name not in spoken_for)
