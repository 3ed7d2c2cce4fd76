"""Where a log says little or nothing: arms that its logger did not show, and rows that it hardly could."""

import math
from collections.abc import Iterable
from functools import partial
from itertools import compress

import numpy as np

from manyarm.arms import ArmId
from manyarm.logs.census import Census
from manyarm.logs.lists import top_slots
from manyarm.logs.log import Log
from manyarm.logs.partitions import of_partitions
from manyarm.logs.wording import counted, first_few
from manyarm.numerics.arrays import Array, Floats, Ints, spread_over

_CAP_OVER_UNIFORM = 20.0
# An arm's support is said to fall short if it is under this share by so many standard errors.
_ENOUGH, _CAUTION = 0.97, 4.0
_CERTAIN = 1.0 - 1e-9
FEWEST_REWARDS = 80


def weight_cap(log: Log) -> float:
    """An importance weight counts up to this, so that no single row can decide a matter."""
    return max(math.sqrt(len(log)), _CAP_OVER_UNIFORM * float(log.pools.sizes.max()))


def rare_rows(log: Log, cap: float, matter: str) -> list[str]:
    count = sum(of_partitions(lambda part: int(np.count_nonzero(part.propensities * cap < 1)), log))
    if not count:
        return []
    census = Census.of(log)
    return [
        f"The propensity is under {1 / cap:.2g} in {counted(count, 'row')}; the least is {census.least:.3g}, "
        f"in row {census.least_row + 1:,} of the data. Weights are capped at {cap:,.0f}, so that no one row "
        f"can decide {matter}."
    ]


def unusual(rewards: Floats) -> Array:
    """Whether each reward differs from the usual one. Only those that do tell arms apart."""
    sample = np.sort(rewards[spread_over(len(rewards), 1001)])
    return rewards != sample[len(sample) // 2]  # type: ignore[no-any-return]


def thin_evidence(rewards: Floats, log: Log) -> list[str]:
    count = int(np.count_nonzero(unusual(rewards)))
    if log.pools.sizes.max() == 1:
        return ["No row had more than one arm to choose from, so the log compares none."]
    if not count:
        return [f"Every reward is {rewards[0]:g}, so a policy trained on them chooses uniformly."]
    if count < FEWEST_REWARDS:
        return [
            f"The reward is unusual in only {counted(count, 'row')}, so a trained policy is mostly a guess."
        ]
    return []


def unshown_arms(log: Log, others: Iterable[ArmId] = ()) -> list[str]:
    """An arm's inverse propensities add up to the number of rows in which it could have been shown.

    `others` are further arms that a policy will choose among.
    """
    draws = len(top_slots(log) if log.conditional else log)
    counts, heaviest, certain, sums = zip(*of_partitions(partial(_weights_by_arm, draws), log), strict=True)
    showings, (totals, squares, offered) = np.sum(counts, axis=0), np.sum(sums, axis=0)
    # The last term is for heavy rows that other arms had, and this one may have missed by chance.
    highest = totals + _CAUTION * np.sqrt(squares) + 0.5 * _CAUTION**2 * min(max(heaviest), draws / 50)
    never, partly = (offered > 0) & (showings == 0), (showings > 0) & (highest < _ENOUGH * offered)
    notes = []
    logged = set(map(str, log.arm_ids))
    if ids := [*compress(log.arm_ids, never), *(arm for arm in others if str(arm) not in logged)]:
        notes.append(f"The logger never showed {_listed(ids)}, so the log says nothing of their worth.")
    if sure := sum(certain):
        notes.append(
            f"The propensity is 1 in {counted(sure, 'row')}, so the logger showed no other arm there."
        )
    if partly.any():
        shares = totals / np.maximum(offered, 1.0)
        worst = [log.arm_ids[arm] for arm in np.flatnonzero(partly)[np.argsort(shares[partly])]]
        notes.append(
            f"In some contexts the logger never, or all but never, showed {_listed(worst)}. It covered "
            f"about {totals[partly].sum() / offered[partly].sum():.0%} of their rows. In the rest their "
            "scores are guesses that no weighting can repair, so keep a floor."
        )
    return notes


def _weights_by_arm(rows: int, log: Log) -> tuple[Ints, float, int, Floats]:
    """Showings, the heaviest weight, the certain choices, and each arm's weights, squares and offers."""
    arms = len(log.arm_ids)
    showings = np.bincount(log.arm_numbers, minlength=arms)
    # Lower in a list, an arm may be missing only because it stands above.
    log = top_slots(log) if log.conditional else log
    weights = np.minimum(1.0 / log.propensities, rows)
    certain = int(np.count_nonzero((log.propensities > _CERTAIN) & (log.pool_sizes > 1)))
    sums = [np.bincount(log.arm_numbers, it, arms) for it in (weights, weights**2)]
    return showings, float(weights.max(initial=0.0)), certain, np.array([*sums, log.offers_by_arm])


def _listed(arms: list[ArmId]) -> str:
    return f"{counted(len(arms), 'arm')} ({first_few(arms)})"
