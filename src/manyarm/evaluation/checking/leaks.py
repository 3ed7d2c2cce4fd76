"""Features that were recorded after the decision.

What was known beforehand cannot depend on the arm once rows are weighted by their propensities. But a
column also depends on the arm if the logger used it and the propensities do not say so. The data cannot
always tell the two apart, and then the user is asked to.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from manyarm.errors import shown
from manyarm.evaluation.checking.draws import ENOUGH, Draws, Showings, chance
from manyarm.evaluation.checking.findings import Finding, percent
from manyarm.logs.bins import Bins
from manyarm.logs.outcomes import Outcomes, rewarded_rows
from manyarm.logs.samples import column_names, columns
from manyarm.logs.wording import first_few
from manyarm.numerics.arrays import Array, Floats, Ints
from manyarm.numerics.sparse_rows import SparseRows

_NAME = "leaks"
_HIDDEN = "Other leaks show only against true, logged propensities, in a log that is otherwise sound."
_EXPLAINED = 3
# Knowing the arm leaves this share of the errors in guessing a column that describes it.
_SETTLED = 0.01
_ROWS_PER_ARM = 5
# An honest feature seldom accounts for this share of a reward's variance, beyond what the arm does.
_TELLING = 0.3
_FEWEST_REWARDS, _NEARLY_ALL = 30, 0.99
# How much more of the rewarded rows than of the others a column's values mark.
_CLOSE, _TOO_CLOSE = 0.5, 0.8

# It came after the decision; the logger used it; either may be so; or it only foretells the reward too well.
type Kind = Literal["after", "logger", "either", "telling"]


@dataclass(frozen=True)
class Feature:
    name: str
    bins: Bins
    outcome: str | None  # how it gives the reward away
    describes_arm: bool


@dataclass(frozen=True)
class Suspect:
    name: str
    kind: Kind
    reason: str  # to follow its name

    @property
    def accused(self) -> bool:
        return self.kind in ("after", "either")


def features(draws: Draws) -> list[Feature]:
    """What can be said of each without trusting a propensity."""
    arms, names = draws.rows.arms, column_names(draws.rows.contexts)
    outcomes, count, found = Outcomes(arms, draws.rows.rewards), len(draws.log.arm_ids), []
    enough = len(draws) >= _ROWS_PER_ARM * int(np.count_nonzero(draws.totals.shown))
    for name, column in zip(names, columns(draws.rows.contexts, names), strict=True):
        bins = Bins.of(column)
        cells = np.bincount(arms * len(bins) + bins.codes(column), minlength=count * len(bins))
        table = cells.reshape(count, len(bins))
        errors, blind_errors = len(arms) - table.max(axis=1).sum(), len(arms) - table.sum(axis=0).max()
        settled = enough and bool(errors < _SETTLED * blind_errors)
        found.append(Feature(name, bins, outcomes.sign(column), settled))
    return found


def suspects(draws: Draws, known: list[Feature], trusted: bool) -> Iterator[Suspect]:
    """Unless the propensities are `trusted`, to depend on the arm is not enough to accuse a column."""
    rewards, estimated = draws.rows.rewards[:, 0], draws.log.estimated
    rewarded = rewarded_rows(rewards)
    high = rewards > np.median(rewards) if rewarded is None else rewarded
    # A fitted logger has taken up any leak, so there the arms are weighed as if it were blind.
    blind = replace(draws, weights=draws.open_arms.astype(np.float64)) if estimated else draws
    after: Kind = "after" if trusted else "either"
    for feature, column in zip(known, columns(draws.rows.contexts, [it.name for it in known]), strict=True):
        name, bins = feature.name, feature.bins
        cut = _Cut(bins.codes(column), len(bins), bins, len(known))
        marked, hits, strays = _marks_of_reward(cut, rewarded)
        # Few columns go so closely with the reward, so that test needs no allowance for the others.
        close = hits - strays >= _CLOSE
        step = close and hits >= _NEARLY_ALL
        cuts = [cut, _Cut(marked[cut.codes], 2, None, 1)] if close else [cut]
        found = next(filter(None, (_dependence(blind, one, estimated) for one in cuts)), None)
        if feature.outcome:
            yield Suspect(name, "after", f"{feature.outcome}{', and depends on the arm' * bool(found)}")
        elif found and feature.describes_arm:
            yield Suspect(name, after, "is settled by the arm, as a feature of the item shown would be")
        elif found and step:
            yield Suspect(name, after, f"marks a step that nearly every reward takes, and {found.reason}")
        elif found and _through_reward(blind, found, high):
            yield Suspect(name, after, found.reason)
        elif found and trusted:
            unsure = _could_confound(draws.rows.arms, cut.codes, cut.sets, rewards)
            yield Suspect(name, "either" if unsure else "after", found.reason)
        elif step or hits - strays >= _TOO_CLOSE:
            reason = f"marks {percent(hits)} of the rewarded rows, and only {percent(strays)} of the others"
            yield Suspect(name, "telling", reason)
        elif found and (blind is draws or _dependence(draws, cut, False)):
            yield Suspect(name, "logger", found.reason)


class _Cut(NamedTuple):
    """The rows in sets, by a column's bins or else by whether its value goes with a reward."""

    codes: Ints
    sets: int
    bins: Bins | None
    tries: int


class _Dependence(NamedTuple):
    cut: _Cut
    evidence: float
    reason: str


def _marks_of_reward(cut: _Cut, rewarded: Array | None) -> tuple[Ints, float, float]:
    """1 for each bin that goes with a reward, then the shares of rewarded and of other rows in those."""
    if rewarded is None or min(total := rewarded.sum(), len(rewarded) - total) < _FEWEST_REWARDS:
        return np.zeros(cut.sets, np.int64), 0.0, 0.0
    hits = np.bincount(cut.codes[rewarded], minlength=cut.sets)
    strays = (np.bincount(cut.codes, minlength=cut.sets) - hits) / (len(rewarded) - total)
    marked = hits / total > strays
    return marked.astype(np.int64), hits[marked].sum() / total, strays[marked].sum()


def _dependence(draws: Draws, cut: _Cut, blind: bool) -> _Dependence | None:
    showings = draws.showings(cut.codes, cut.sets)
    # An arm that is shown too often everywhere is no sign of a leak, and one with gaps must not make one.
    usual = showings.ratios if blind else np.maximum(showings.ratios, 1.0)
    excess = draws.excess(showings, None if cut.bins is None else cut.bins.groups(), usual)
    if (evidence := excess.evidence - math.log(cut.tries)) < ENOUGH:
        return None
    where = (
        cut.bins.described(excess.group) if cut.bins else f"as in {'un' * (not excess.group)}rewarded rows"
    )
    arm, ratio = shown(draws.log.arm_ids[excess.arm]), excess.ratio / (usual[excess.arm] if blind else 1)
    usually = "overall" if blind else "its propensities say"
    how = f"where it is {where}, arm {arm} is shown {ratio:.2f} times as often as {usually}"
    return _Dependence(cut, excess.evidence, f"depends on the arm: {how} ({chance(evidence)})")


def _through_reward(draws: Draws, found: _Dependence, high: Array) -> bool:
    """Whether the tie to the arm is gone among rows with a like reward."""
    codes, count, bins, _ = found.cut
    both, left = draws.showings(codes + count * high, 2 * count), 0.0
    for half in (slice(count), slice(count, None)):
        showings = Showings(*(table[:, half] for table in both))
        left += max(
            draws.excess(showings, None if bins is None else bins.groups(), showings.ratios).evidence, 0.0
        )
    return left < found.evidence / 4


def _could_confound(arms: Ints, codes: Ints, count: int, rewards: Floats) -> bool:
    """Whether it bears on the reward within an arm, and no more than an honest feature might."""
    residuals = rewards - (np.bincount(arms, rewards) / np.maximum(np.bincount(arms), 1))[arms]
    cells = arms * count + codes
    sizes, total = np.bincount(cells), residuals @ residuals
    explained = (np.bincount(cells, residuals) ** 2 / np.maximum(sizes, 1)).sum()
    freedom = np.count_nonzero(sizes) - len(np.unique(arms))
    beyond_chance = explained - (freedom + 4 * math.sqrt(2 * freedom)) * total / len(arms)
    return bool(0 < beyond_chance < _TELLING * total)


def leaks(draws: Draws, tested: int, found: list[Suspect], trusted: bool, removed: bool) -> Finding:
    """`removed` says that the caller leaves out those that the user has not kept."""
    log, parts = draws.log, []
    if out := [one for one in found if one.accused and one.name not in log.kept]:
        parts.append(_left_out(out, log.estimated, removed))
    if kept := [one for one in found if one.accused and one.name in log.kept]:
        message = f"Kept {first_few(one.name for one in kept)} as asked. {_reasons(kept)}"
        remedy = "If it came after the decision, lifts are inflated."
        if not log.estimated:
            remedy += " If the logger used it, the propensities must say so."
        parts.append(Finding(_NAME, "warn", message, remedy))
    if telling := [one for one in found if one.kind == "telling" and one.name not in log.kept]:
        message = f"{_reasons(telling)} That is rare for a feature, but no proof of a leak, so it stays."
        parts.append(
            Finding(_NAME, "warn", message, "Name an outcome in --ignore, and a true feature in --keep.")
        )
    if parts:
        message = " ".join([one.message for one in parts] + [_HIDDEN] * (not trusted))
        return replace(parts[0], message=message)
    if not tested:
        return Finding(_NAME, "pass", "The log has no features.")
    sparse = isinstance(draws.rows.contexts, SparseRows)
    which = f"the {tested:,} commonest features" if sparse else "the features"
    if trusted:
        return Finding(_NAME, "pass", f"None of {which} depends on the arm or gives the reward away.")
    message = f"None of {which} gives the reward away. {_HIDDEN}"
    return Finding(_NAME, "skipped", message, "Name every outcome in --ignore.")


def _left_out(out: list[Suspect], estimated: bool, removed: bool) -> Finding:
    names, them = first_few(one.name for one in out), "it" if len(out) == 1 else "them"
    unsure = [one for one in out if one.kind == "either"]
    seem = f"seem{'s' * (len(out) == 1)} to be recorded after the decision"
    message = f"Left out {names}, which {seem}." if removed else f"{names} {seem}."
    if unsure:
        message += (
            f" {_reasons(unsure)} But the logger may instead have used {first_few(it.name for it in unsure)}"
        )
        message += "." if estimated else " without the propensities saying so."
        mend = "" if estimated else ", and correct the propensities or use --propensity estimate"
        remedy = f"If a column came afterwards, name it in --ignore. If before, name it in --keep{mend}."
        return Finding(_NAME, "fail", message, remedy)
    remedy = f"Name {them} in --ignore, or in --keep if known before the arm was chosen."
    if not removed:
        remedy = f"`compare` and `train` leave {them} out unasked. {remedy}"
    return Finding(_NAME, "warn" if removed else "fail", f"{message} {_reasons(out)}", remedy)


def _reasons(found: list[Suspect]) -> str:
    return " ".join(f"{shown(one.name)} {one.reason}." for one in found[:_EXPLAINED])
