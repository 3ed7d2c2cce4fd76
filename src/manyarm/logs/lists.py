"""What makes rows a log of lists: the kind of their propensities, and pages that hold together."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from manyarm.errors import InputError, unknown_name
from manyarm.logs.pages import first_rows, page_totals, sums_above
from manyarm.logs.wording import option
from manyarm.numerics.arrays import Array, Ints

if TYPE_CHECKING:
    from manyarm.logs.log import Chunk, Log

CONDITIONAL, MARGINAL = "conditional", "marginal"
MEANINGS = {
    CONDITIONAL: "the chance of the arm, given the slots above it",
    MARGINAL: "the chance of the arm in that slot, whatever the others hold",
}
# The error for some rows, the role of the column at fault, and a remedy.
type Refusal = Callable[[Ints, str, str], InputError]

_OPTION = option("propensity_kind")
_NOT_PAGES = "If the ids are not those of pages, leave them out, or name another column as the page."


def as_lists(log: Log, kind: str | None, refusal: Refusal) -> Log:
    """A log of one chunk, with its pages checked and the kind of its propensities settled."""
    (chunk,) = log.chunks
    if kind is not None and kind not in (CONDITIONAL, MARGINAL):
        raise unknown_name("propensity_kind", kind, MEANINGS)
    if chunk.positions is None:
        if kind is not None or chunk.pages is not None or chunk.pinned is not None:
            raise InputError(
                "The log has no positions, which pages, pins and propensity_kind need: "
                "give each row's slot on its page, or leave those out."
            )
        return log
    if kind is None:
        kind, other = (MARGINAL, CONDITIONAL) if chunk.pages is None else (CONDITIONAL, MARGINAL)
        note = f"Took the propensities as {kind}, as the log has {'no ' * (chunk.pages is None)}page ids."
        log = replace(log, notes=(*log.notes, f"{note} If they are {other}, say so with {_OPTION}."))
    if kind == CONDITIONAL and chunk.pages is None:
        raise InputError(
            "propensity_kind is 'conditional', but nothing says which rows form a page: name the column of "
            "page ids with --page (page= in read_log, pages= in Log.from_arrays)."
        )
    if chunk.pinned is not None:
        if kind == MARGINAL:
            raise InputError("The log has pinned slots, which need conditional propensities and page ids.")
        remedy = "a pinned slot was not drawn, so its propensity is 1. Correct the row."
        _refuse(chunk.pinned & (chunk.propensities != 1), refusal, "propensity", remedy)
    if chunk.pages is not None:
        _check_pages(chunk.pages, chunk.positions, chunk.arms, kind, refusal)
    if kind == CONDITIONAL:
        log = replace(log, chunks=[_with_page_pools(log, chunk, refusal)], conditional=True)
    return log


def top_position(positions: Ints) -> int:
    """Whether a log counts its slots from 0 or from 1."""
    return int(positions.min(initial=1))


def top_slots(log: Log) -> Log:
    """Either kind of propensity is that of a single decision there, unless pins kept arms out of it."""
    if log.positions is None or not len(log):
        return log
    rows = log.chunks[0].joined(log.chunks)
    kept = log.positions == top_position(log.positions)
    if rows.pages is not None and rows.pinned is not None:
        kept &= page_totals(rows.pages, rows.pinned) == 0
    singles = replace(rows[np.flatnonzero(kept)], positions=None, pages=None, pinned=None)
    return replace(log, chunks=[singles], conditional=False)


def open_arms(log: Log) -> Ints:
    """For each row, the number of arms among which its propensity was shared."""
    pages, pinned = log.pages, log.pinned
    if pages is None or not log.conditional:
        return log.pool_sizes
    pinned = np.zeros(len(pages), bool) if pinned is None else pinned
    taken = sums_above(pages, ~pinned) + page_totals(pages, pinned)
    return np.where(pinned, 1, log.pool_sizes - taken)


def taken_arms(chunk: Chunk, conditional: bool) -> Ints:
    """For each row of whole pages, the arms that were pinned or shown above it, filled out with -1."""
    if chunk.pages is None or not conditional:
        return np.zeros((len(chunk), 0), np.int64)
    rows, tops = np.arange(len(chunk))[:, None], first_rows(chunk.pages)[:, None]
    others = tops + np.arange((rows - tops).max() + 1)
    within = others < len(chunk)
    others[~within] = 0
    taken = others < rows
    if chunk.pinned is not None:
        taken |= chunk.pinned[others] & (tops[others, 0] == tops) & (others != rows)
    return np.where(taken & within, chunk.arms[others], -1)


def _check_pages(pages: Ints, positions: Ints, arms: Ints, kind: str, refusal: Refusal) -> None:
    remedy = f"its page has that slot twice. Remove the repeated row. {_NOT_PAGES}"
    _refuse(_repeats(pages, positions), refusal, "position", remedy)
    remedy = f"its page shows that arm twice, and a list has no repeats. Remove the page. {_NOT_PAGES}"
    _refuse(_repeats(pages, arms), refusal, "arm", remedy)
    # Pages are numbered as they first appear.
    steps = np.diff(pages, prepend=-1)
    misplaced = (steps < 0) | ((steps == 0) & (np.diff(positions, prepend=0) < 0))
    remedy = "the rows of a page must stand together, top slot first. Sort them by page and position."
    _refuse(misplaced, refusal, "position", remedy)
    if kind == CONDITIONAL:
        remedy = (
            "its page lacks a slot above it, on which a conditional propensity depends. Log every slot from "
            f"the top, or remove the page. If the propensities are marginal, say so with {_OPTION}."
        )
        slots = np.arange(len(pages)) - first_rows(pages)
        _refuse(positions - top_position(positions) != slots, refusal, "position", remedy)


def _with_page_pools(log: Log, chunk: Chunk, refusal: Refusal) -> Chunk:
    """A lower slot may list only the arms that were left for it, but another policy would leave others."""
    assert chunk.pages is not None
    paged = replace(chunk, pools=chunk.pools[first_rows(chunk.pages)])
    if not np.array_equal(paged.pools, chunk.pools):
        sizes, left = log.pool_sizes, open_arms(replace(log, chunks=[paged], conditional=True))
        strays = log.pools.places(paged.pools, chunk.arms) < 0
        remedy = "a page has one pool. Give each slot that of the top slot, with or without the arms taken."
        _refuse(strays | (sizes < left) | (sizes > log.pools.sizes[paged.pools]), refusal, "pool", remedy)
    return paged


def _repeats(pages: Ints, values: Ints) -> Array:
    repeated = np.ones(len(pages), bool)
    repeated[np.unique((pages << 32) + values, return_index=True)[1]] = False
    return repeated


def _refuse(faults: Array, refusal: Refusal, role: str, remedy: str) -> None:
    if faults.any():
        raise refusal(np.flatnonzero(faults), role, remedy)
