"""Rewards that are missing: the rows that earned none, and those that had not yet come."""

import math

import numpy as np

from manyarm.errors import shown
from manyarm.evaluation.checking.draws import Draws
from manyarm.evaluation.checking.findings import Finding, percent
from manyarm.logs.census import Census
from manyarm.logs.log import Log
from manyarm.logs.outcomes import rewarded_rows
from manyarm.logs.pages import page_starts
from manyarm.logs.support import FEWEST_REWARDS
from manyarm.numerics.arrays import Array

_ALL_SHOWN = "Log every decision, or give all decisions as the log and the clicks as --rewards."
_ALL_JOINED = "Check --reward, and that the rewards were joined to their decisions."
# So many pages with no reward were due, had their slots been independent.
_DUE = 12
# The log's end is tested in stretches of one part in so many.
_PARTS = (8, 16, 32, 64, 128, 256)
_BEFORE, _FALL, _CLEAR, _FEWEST_DUE = 3, 0.8, 3.5, 10
_MANY_LATE = 0.1


def rewards(log: Log, census: Census) -> Finding:
    name, objectives = "rewards", len(log.objectives)
    lows, highs, nonzero = census.lowest, census.highest, census.nonzero
    pages = empty_pages = 0
    if log.pages is not None:
        earned = np.logical_or.reduceat(log.rewards.reshape(len(log), -1)[:, 0] != 0, page_starts(log.pages))
        pages, empty_pages = len(earned), int((~earned).sum())
    which = ["reward"] if objectives == 1 else [f"reward {shown(it)}" for it in log.objectives]
    flat = [
        f"Every {which[index]} is {lows[index]:g}, so no arm can be told from another."
        for index in np.flatnonzero(lows == highs)
    ]
    # A log is filtered, if at all, by its first objective.
    if lows[0] == highs[0] == 0:
        return Finding(name, "fail", flat[0], _ALL_JOINED)
    if lows[0] == highs[0]:
        return Finding(name, "fail", f"{flat[0]} The log seems to hold only the clicks.", _ALL_SHOWN)
    if pages and not empty_pages and len(log) / pages < log.pools.sizes.min():
        due = pages * (1 - nonzero[0] / len(log)) ** (len(log) / pages)
        if due > _DUE:
            message = (
                f"All {pages:,} pages have a reward, where about {due:,.0f} would be expected to have none. "
                "The log seems to hold only the pages that were clicked."
            )
            return Finding(name, "fail", message, _ALL_SHOWN)
    if flat:
        return Finding(name, "warn", flat[0], _ALL_JOINED)
    if nonzero.min() < min(FEWEST_REWARDS, len(log) / 2):
        message = (
            f"Only {nonzero.min():,.0f} rows have a {which[nonzero.argmin()]}, "
            "which is too few to tell most policies apart."
        )
        return Finding(name, "warn", message, "Log for longer, or use a reward that comes more often.")
    if nonzero[0] == len(log):
        return Finding(
            name, "pass", "Rewards vary, and none is 0.", "If rows that earned 0 were dropped, add them."
        )
    return Finding(name, "pass", f"{percent(nonzero[0] / len(log))} of rows have a reward other than 0.")


def window(draws: Draws) -> Finding:
    name, log, rows = "window", draws.log, draws.rows
    late, heard = log.counts.get("late", 0), len(log) - log.counts.get("silent", 0)
    if late > _MANY_LATE * (late + heard):
        message = (
            f"{late:,} rewards ({percent(late / (late + heard))}) came after the wait, and do not count."
        )
        return Finding(name, "warn", message, "If they matter, give a longer --wait.")
    if rows.positions is not None:
        # Clicks on one page go together, which would pass for a change in their rate.
        rows = rows[np.flatnonzero(rows.positions == rows.positions.min())]
    if rows.times is None:
        return Finding(name, "skipped", "Without times, rewards that are still to come cannot be seen.")
    rewarded = rewarded_rows(rows.rewards[:, 0])
    if rewarded is None or rewarded.sum() < _FEWEST_DUE * _PARTS[0]:
        return Finding(name, "skipped", "Too few rows are rewarded, or too few are not, to show a fall.")
    # Rows of one date may be sorted by their reward.
    order = np.random.default_rng(0).permutation(len(rows))
    order = order[np.argsort(rows.times[order], kind="stable")]
    clearness, count, rate, before = max(_last_fall(rewarded[order], parts) for parts in _PARTS)
    if clearness > _CLEAR:
        span = rows.times[order[-1]] - rows.times[order[-count]]
        message = (
            f"Rewards fall off at the end of the log: {percent(rate)} of the last "
            f"{percent(count / len(rows))} of rows ({_spelt(span)}) have one, against {percent(before)} just "
            "before. Their rewards may not have come yet."
        )
        remedy = "Leave out decisions that are newer than the longest delay, or use --rewards with --wait."
        return Finding(name, "warn", message, remedy)
    if unfinished := log.counts.get("unfinished"):
        return Finding(name, "pass", f"The {unfinished:,} rows whose wait was not over are left out.")
    return Finding(name, "pass", "Rewards do not fall off at the end of the log.")


def _last_fall(rewarded: Array, parts: int) -> tuple[float, int, float, float]:
    """How clearly the last part is the lowest, then its rows, its rate, and the rate just before it."""
    size = len(rewarded) // parts
    counts = rewarded[len(rewarded) - size * parts :].reshape(parts, size).sum(axis=1)
    last, before = counts[-1], counts[-1 - _BEFORE : -1].mean()
    if before < _FEWEST_DUE or last > _FALL * before or last >= counts[:-1].min():
        return 0.0, size, 0.0, 0.0
    # The root of a count has a variance of 1/4. Days and drift add to that, as the earlier steps show.
    roots = np.sqrt(counts + 0.375)
    variance = max(float(np.mean(np.diff(roots[:-1]) ** 2)) / 2, 0.25)
    fall = roots[-1 - _BEFORE : -1].mean() - roots[-1]
    return fall / math.sqrt(variance * (1 + 1 / _BEFORE)), size, last / size, before / size


def _spelt(seconds: float) -> str:
    unit, size = next(
        it
        for it in (("days", 86_400), ("hours", 3_600), ("minutes", 60), ("seconds", 0))
        if seconds >= 2 * it[1]
    )
    return f"{seconds / max(size, 1):,.0f} {unit}"
