"""Rows that repeat one draw: duplicates, and users who keep their arm.

Rows may be equal by chance: a tenth of Hillstrom's are. But two rows from like occasions share their arm
only as often as the propensities say, while a copy always does.
"""

from collections.abc import Collection
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from manyarm.evaluation.checking.draws import ENOUGH, TOLERANCE, Draws, Showings
from manyarm.evaluation.checking.findings import Finding, percent
from manyarm.logs.log import Chunk, Log
from manyarm.logs.partitions import over_partitions
from manyarm.logs.samples import row_width, scrambled, without_columns
from manyarm.logs.support import weight_cap
from manyarm.numerics.arrays import Array, Floats, Ints
from manyarm.numerics.sparse_rows import SparseRows

_NAME = "duplicates"
_MOST_ROWS, _BATCH_CELLS = 500_000, 2**20
# With fewer distinct occasions than this share of the rows, copies are lost among chance repeats.
_DISTINCT = 0.05
# This share of copies makes intervals 5% too narrow.
_MANY = 0.05
_NEARLY_ALL = 0.8


class Repeats(NamedTuple):
    rows: int
    pairs: int  # rows whose key an earlier row has
    matches: int  # those that have its arm too
    copies: float  # the matches beyond chance
    at_stake: bool  # whether any of the matches was left to chance

    @classmethod
    def of(cls, keys: Array, arms: Ints, weights: Floats) -> Repeats:
        # A file may be sorted by arm, so rows with one key are paired in a random order.
        order = np.random.default_rng(0).permutation(len(keys))
        order = order[np.argsort(keys[order], kind="stable")]
        paired = np.flatnonzero(keys[order[1:]] == keys[order[:-1]])
        one, other = order[paired], order[paired + 1]
        # The later row's weight is the one that is fair, and the lesser of the two cannot exceed it.
        won = np.minimum(weights[one], weights[other])[arms[one] == arms[other]]
        sums = np.array([len(won), won.sum(), won @ won, len(paired)], np.float64)
        evidence = float(Showings(*sums[:, None]).evidence(TOLERANCE)[0])
        copies = len(won) * (won.sum() - len(paired)) / (won.sum() - len(won)) if evidence > ENOUGH else 0.0
        return cls(len(keys), len(paired), len(won), copies, bool((won > 1).any()))

    @property
    def distinct(self) -> bool:
        return self.rows - self.pairs >= _DISTINCT * self.rows

    @property
    def repetition(self) -> float:
        """The factor by which copies inflate a variance, if their numbers vary as retries' do."""
        return (self.rows + self.copies) / (self.rows - self.copies) if self.distinct else 1.0


def one_row_a_user(draws: Draws) -> Draws | None:
    """None, unless users keep their arm from row to row, as in an A/B test."""
    users = draws.rows.users
    if users is None or not Repeats.of(users, draws.rows.arms, draws.weights).copies:
        return None
    order = np.random.default_rng(0).permutation(len(users))
    return draws.only(order[np.unique(users[order], return_index=True)[1]])


def repeated_occasions(log: Log, left_out: Collection[str]) -> Repeats:
    """A long log is sampled by the hash of its rows, so that a row and its copies are taken together."""
    step, size = -(-len(log) // _MOST_ROWS), max(_BATCH_CELLS // (row_width(log) + 4), 1_000)
    cap, parts, room = weight_cap(log), [], 2 * _MOST_ROWS

    def taken(part: Log, _: int) -> list[tuple[Array, Ints, Floats]]:
        found = []
        for batch in part.batches(size):
            keys = _occasions(without_columns(replace(part, chunks=[batch]), left_out).chunks[0])
            rows = np.flatnonzero(keys <= np.uint64((2**64 - 1) // step))
            found.append((keys[rows], batch.arms[rows], 1 / np.maximum(batch.propensities[rows], 1 / cap)))
        return found

    for columns in chain.from_iterable(over_partitions(taken, log)):
        parts.append([column[:room].copy() for column in columns])
        room -= len(parts[-1][0])
    repeats = Repeats.of(*map(np.concatenate, zip(*parts, strict=True)))
    # A sample by hash may miss all of a few occasions.
    return repeats if repeats.rows else Repeats(len(log), len(log), 0, 0.0, False)


def _occasions(rows: Chunk) -> Array:
    """A hash of all that was known before each row's arm was drawn."""
    keys = _hashed(rows.contexts) if rows.contexts is not None else np.zeros(len(rows), np.uint64)
    for column in (rows.times, rows.users, rows.positions, rows.pools):
        if column is not None:
            keys = scrambled(keys ^ column.view(np.uint64))
    return keys


def _hashed(contexts: Any) -> Array:
    if isinstance(contexts, SparseRows):
        own = scrambled(contexts.values.astype(np.float64)) * _factors(contexts.columns.astype(np.int64))
        sums: Array = np.r_[np.uint64(0), np.cumsum(own)]
        return np.diff(sums[contexts.starts])
    if isinstance(contexts, np.ndarray):
        return scrambled(contexts) @ _factors(np.arange(contexts.shape[1]))
    hashes: Array = contexts.hash_rows().to_numpy() if contexts.width else np.zeros(len(contexts), np.uint64)
    return scrambled(hashes)


def _factors(places: Ints) -> Array:
    return scrambled(places) | np.uint64(1)


def duplicates(log: Log, repeats: Repeats, trusted: bool, sticky: bool) -> Finding:
    """Unless the propensities are `trusted`, they cannot say how many matches are due to chance."""
    if not repeats.distinct:
        message = "Rows are too much alike for a copy to stand out."
        return Finding(_NAME, "skipped", message, "Log the time of each decision.")
    if repeats.matches > _NEARLY_ALL * repeats.pairs and not repeats.at_stake:
        return Finding(
            _NAME, "skipped", "Like rows get the same arm for certain, so a copy does not stand out."
        )
    if not repeats.copies or (not trusted and repeats.matches < _NEARLY_ALL * repeats.pairs):
        return Finding(_NAME, "pass", "No more rows repeat than would by chance.")
    if sticky and log.chunks[0].times is None:
        message = "Users keep their arm, so without times a copy looks like another visit."
        return Finding(_NAME, "skipped", message, "Log the time of each decision.")
    share, named = repeats.copies / repeats.rows, log.chunks[0].users is not None
    known = ["context", *["time"] * (log.chunks[0].times is not None), *["user"] * named]
    # Chance repeats hide some of the copies.
    about = "About" if repeats.matches >= _NEARLY_ALL * repeats.pairs else "At least"
    message = (
        f"{about} {share * len(log):,.0f} rows ({percent(share)}) are copies. Of rows with the same "
        f"{' and '.join(known)} as another, {percent(repeats.matches / repeats.pairs)} have its arm too, "
        "which is more than chance allows. A copy counts twice."
    )
    remedy = "Remove them, as by the decision's id."
    if not named:
        remedy += " If they are visits of users who keep their arm, give --user."
    return Finding(_NAME, "fail" if share >= _MANY and not sticky else "warn", message, remedy)
