"""Whether the propensities match what was shown, and whether they leave any room to compare arms."""

import math
from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from manyarm.arms import ArmId
from manyarm.errors import shown
from manyarm.evaluation.checking.draws import ENOUGH, Draws, Excess, Showings, chance
from manyarm.evaluation.checking.findings import Finding, percent
from manyarm.logs.bins import Bins
from manyarm.logs.census import Census
from manyarm.logs.log import ESTIMATED
from manyarm.logs.wording import first_few
from manyarm.numerics.arrays import Array, Floats

_NAME = "propensities"
# An error of this factor, in this share of the rows, can turn a verdict.
_SERIOUS, _WIDESPREAD = 1.1, 0.01
# An arm's support falls short if it is under this share by so many standard errors.
_COVERED, _CAUTION = 0.9, 4.0
# A logger is flat if no weight is this many times what a uniform one would give.
_FLAT = 20
_CERTAIN, _CERTAIN_IF_ESTIMATED = 1 - 1e-9, 0.98
_SOME, _NEARLY_ALL = 0.01, 0.9
_FLOOR = "Give the logger a floor, as in floor=0.02, so that it shows every arm now and then."


class Mismatch(NamedTuple):
    excess: Excess
    where: str
    serious: bool


def mismatch(draws: Draws) -> Mismatch | None:
    """An arm that is shown too often: over all rows, in a stretch of time, or in a position."""
    views = list(_views(draws))
    for showings, bins, name in views:
        groups = None if bins is None else bins.groups()
        excess = draws.excess(showings, groups)
        if (evidence := excess.evidence - math.log(len(views))) > ENOUGH:
            where = "rows in which it was open"
            if name == "time":
                where += " during one stretch of time"
            elif bins is not None:
                where += f" and the position is {bins.described(excess.group)}"
            far = (showings.weights > _SERIOUS * showings.offered) & (
                showings.evidence(1.0) > draws.repetition
            )
            serious = excess.ratio > _SERIOUS and showings.shown[far].sum() >= _WIDESPREAD * len(draws)
            return Mismatch(excess._replace(evidence=evidence), where, bool(serious))
    return None


def _views(draws: Draws) -> Iterator[tuple[Showings, Bins | None, str]]:
    yield draws.totals, None, ""
    for name, column in (("position", draws.rows.positions), ("time", draws.rows.times)):
        if column is not None:
            bins = Bins.of(values := column.astype(np.float64))
            yield draws.showings(bins.codes(values), len(bins)), bins, name


def propensities(draws: Draws, census: Census, wrong: Mismatch | None, clues: list[str]) -> Finding:
    """`clues` are features on which the arm depends more than the propensities say."""
    log, totals = draws.log, draws.totals
    fault = None
    if wrong:
        excess = wrong.excess
        fault = (
            f"Arm {shown(log.arm_ids[excess.arm])} is shown in {excess.shown:,} of the {excess.offered:,} "
            f"{wrong.where}, which is {excess.ratio:.2f} times what its propensities say "
            f"({chance(excess.evidence)})."
        )
    seen = f" The logger seems to use {first_few(clues)}." if clues else ""
    if log.estimated:
        misfit = f" They fit imperfectly. {fault or ''}".rstrip() + seen if fault or clues else ""
        remedy = "Log `decision.propensity`, and confirm a winner with an A/B test."
        return Finding(_NAME, "warn", ESTIMATED + misfit, remedy)
    if wrong:
        remedy = (
            "Log the probability with which the arm was drawn, unrounded and after any rule that overrides "
            "it, and keep every row. Give --pool if arms come and go, and --user if users keep their arm. "
            "Failing those, use --propensity estimate."
        )
        return Finding(_NAME, "fail" if wrong.serious else "warn", f"{fault}{seen}", remedy)
    flat = (draws.weights < _FLAT * draws.open_arms).all()
    used = totals.shown[:, 0] > 0
    weights, offered = totals.weights[used].sum(), totals.offered[used].sum()
    widespread = totals.shown[totals.ratios < _COVERED].sum() >= _NEARLY_ALL * len(draws)
    # Each row adds one weight to the sum, so its variance is at most that of the weights.
    highest = weights + _margin(draws, np.array(draws.weights.var() * len(draws)))
    if flat and widespread and highest < _COVERED * offered and _certain_share(draws) < _NEARLY_ALL:
        message = (
            f"The arms are shown only {percent(weights / offered)} as often as their propensities say. "
            "Either those are too high, or each row had fewer arms to choose from than the log has."
        )
        remedy = "If arms come and go, name each row's candidates with --pool. Else correct the propensities."
        return Finding(_NAME, "fail", message, remedy)
    if census.least * census.offered.sum() < math.exp(-ENOUGH):
        message = (
            f"Row {census.least_row + 1:,} of the data has a propensity of {census.least:.3g}. "
            "So unlikely a draw should not come up in a log of this length."
        )
        return Finding(_NAME, "warn", message, "Correct the row, or remove it.")
    return Finding(_NAME, "pass", "No arm is shown more often than its propensities allow.")


def _margin(draws: Draws, variances: Floats) -> Floats:
    """The last term is for heavy rows that one arm had, and another may have missed by chance."""
    heaviest = draws.weights.max() * draws.repetition
    return _CAUTION * np.sqrt(variances * draws.repetition) + _CAUTION**2 / 2 * heaviest


def _certain_share(draws: Draws) -> float:
    """Of the rows that had a choice."""
    chances = draws.rows.propensities[draws.open_arms > 1]
    certain = chances > (_CERTAIN_IF_ESTIMATED if draws.log.estimated else _CERTAIN)
    return float(certain.mean()) if len(chances) else 1.0


def exploration(draws: Draws) -> Finding:
    name, share = "exploration", _certain_share(draws)
    if not (draws.open_arms > 1).any():
        message = "No row had more than one arm to choose from, so the log compares none."
        return Finding(name, "fail", message, "Check --arm and --pool.")
    if share < _SOME:
        return Finding(name, "pass", "The logger chose at random.")
    level = (
        f"an estimated propensity above {_CERTAIN_IF_ESTIMATED}"
        if draws.log.estimated
        else "a propensity of 1"
    )
    message = f"{percent(share)} of rows have {level}, so they do not show what any other arm would earn."
    if share < _NEARLY_ALL:
        return Finding(name, "warn", message, _FLOOR)
    return Finding(name, "fail", f"The logger is deterministic: {message}", f"{_FLOOR} Then log afresh.")


def support(draws: Draws, census: Census, measurable: bool) -> Finding:
    """An arm's gaps are `measurable` unless another fault explains them."""
    name, ids, totals = "support", draws.log.arm_ids, draws.totals
    # An arm that was seldom on offer, or is one of very many, may have been missed by chance.
    fair_draws = census.offered / draws.open_arms.mean()
    never = (census.shown == 0) & (census.offered > 0)
    denied = never & (fair_draws > ENOUGH + math.log(len(ids)))
    highest = totals.weights[:, 0] + _margin(draws, totals.squares[:, 0])
    partly = measurable & ~never & (highest < _COVERED * totals.offered[:, 0])
    messages = []
    if denied.any():
        messages.append(
            f"The logger never showed {_arms(list(compress(ids, denied)))}, though on offer in "
            f"{census.offered[denied].min():,.0f} rows or more, "
            f"so the log says nothing of what {_they(denied)} would earn."
        )
    if partly.any():
        worst = [ids[arm] for arm in np.flatnonzero(partly)[np.argsort(totals.ratios[partly])]]
        share = totals.weights[partly].sum() / totals.offered[partly].sum()
        messages.append(
            f"By their propensities, the logger could show {_arms(worst)} in only about {percent(share)} "
            f"of the rows where {_they(partly)} could be chosen. A policy that goes further cannot be judged."
        )
    if messages:
        remedy = f"{_FLOOR} If an arm was not on offer, say so with --pool."
        return Finding(name, "warn", " ".join(messages), remedy)
    if not measurable:
        return Finding(
            name, "skipped", "Gaps in what was shown cannot be measured until the failures are mended."
        )
    if never.any():
        message = (
            f"{never.sum():,} of the arms did not come up, but a log this short could miss them by chance."
        )
        return Finding(name, "pass", message)
    return Finding(name, "pass", "Every arm is shown, and none is found to be kept from some of its rows.")


def _arms(ids: list[ArmId]) -> str:
    return f"arm{'s' * (len(ids) > 1)} {first_few(ids)}"


def _they(arms: Array) -> str:
    return "it" if arms.sum() == 1 else "they"
