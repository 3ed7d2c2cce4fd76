"""Where a log says little or nothing: arms that its logger did not show, and rows that it hardly could."""

import math
from collections.abc import Iterable
from itertools import compress

import numpy as np

from manyarm.arms import ArmId
from manyarm.errors import shown
from manyarm.logs.lists import top_slots
from manyarm.logs.log import Log
from manyarm.logs.partitions import outcomes_only
from manyarm.numerics.arrays import Array, Floats, spread_over

_CAP_OVER_UNIFORM = 20.0
# An arm's support is said to fall short if it is under this share by so many standard errors.
_ENOUGH, _CAUTION = 0.97, 4.0
_CERTAIN = 1.0 - 1e-9
_NAMED = 5
FEWEST_REWARDS = 80


def weight_cap(log: Log) -> float:
    """An importance weight counts up to this, so that no single row can decide a matter."""
    return max(math.sqrt(len(log)), _CAP_OVER_UNIFORM * float(log.pools.sizes.max()))


def rare_rows(log: Log, cap: float, matter: str) -> list[str]:
    propensities = log.propensities
    count, rarest = np.count_nonzero(propensities * cap < 1), int(propensities.argmin())
    if not count:
        return []
    return [
        f"{count:,} row(s) have a propensity under {1 / cap:.2g}; the least is {propensities[rarest]:.3g}, "
        f"in row {rarest + 1:,} of the data. Weights are capped at {cap:,.0f}, so that no one row can decide "
        f"{matter}."
    ]


def unusual(rewards: Floats) -> Array:
    """Whether each reward differs from the usual one. Only those that do tell arms apart."""
    sample = np.sort(rewards[spread_over(len(rewards), 1001)])
    return rewards != sample[len(sample) // 2]  # type: ignore[no-any-return]


def thin_evidence(rewards: Floats, log: Log) -> list[str]:
    count = np.count_nonzero(unusual(rewards))
    if log.pools.sizes.max() == 1:
        return ["No row had more than one arm to choose from, so the log compares none."]
    if not count:
        return [f"Every reward is {rewards[0]:g}, so a policy trained on them chooses uniformly."]
    if count < FEWEST_REWARDS:
        return [f"Only {count:,} row(s) have an unusual reward, so a trained policy is mostly a guess."]
    return []


def unshown_arms(log: Log, others: Iterable[ArmId] = ()) -> list[str]:
    """An arm's inverse propensities add up to the number of rows in which it could have been shown.

    `others` are further arms that a policy will choose among.
    """
    arms, log = len(log.arm_ids), outcomes_only(log)
    counts = sum(np.bincount(chunk.arms, minlength=arms) for chunk in log.chunks)
    # Lower in a list, an arm may be missing only because it stands above.
    log = top_slots(log) if log.conditional else log
    (totals, squares), uses = np.zeros((2, arms)), np.zeros(len(log.pools))
    heaviest = certain = 0.0
    for chunk in log.chunks:
        weights = np.minimum(1.0 / chunk.propensities, len(log))
        heaviest = weights.max(initial=heaviest)
        certain += np.count_nonzero((chunk.propensities > _CERTAIN) & (log.pools.sizes_of(chunk.pools) > 1))
        totals += np.bincount(chunk.arms, weights, arms)
        squares += np.bincount(chunk.arms, weights * weights, arms)
        uses += np.bincount(chunk.pools, minlength=len(uses))
    offered = np.bincount(log.pools.members, np.repeat(uses, log.pools.sizes), arms)
    # The last term is for heavy rows that other arms had, and this one may have missed by chance.
    highest = totals + _CAUTION * np.sqrt(squares) + 0.5 * _CAUTION**2 * min(heaviest, len(log) / 50)
    never, partly = (offered > 0) & (counts == 0), (counts > 0) & (highest < _ENOUGH * offered)
    notes = []
    logged = set(map(str, log.arm_ids))
    if ids := [*compress(log.arm_ids, never), *(arm for arm in others if str(arm) not in logged)]:
        notes.append(f"The logger never showed {_listed(ids)}, so the log says nothing of their worth.")
    if certain:
        notes.append(
            f"{certain:,.0f} row(s) have a propensity of 1, so the logger showed no other arm there."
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


def _listed(arms: list[ArmId]) -> str:
    names = ", ".join(map(shown, arms[:_NAMED]))
    return f"{len(arms):,} arm(s) ({names}{', ...' if len(arms) > _NAMED else ''})"
