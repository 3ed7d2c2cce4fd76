"""Where a log says little or nothing: arms that its logger did not show, and rows that it hardly could."""

import math
from collections.abc import Iterable
from itertools import compress

import numpy as np

from manyarm.arms import ArmId
from manyarm.errors import shown
from manyarm.logs.log import Log

_CAP_OVER_UNIFORM = 20.0
# An arm's support is said to fall short if it is under this share by so many standard errors.
_ENOUGH, _CAUTION = 0.97, 4.0
_CERTAIN = 1.0 - 1e-9
_NAMED = 5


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


def unshown_arms(log: Log, others: Iterable[ArmId] = ()) -> list[str]:
    """An arm's inverse propensities add up to the number of rows in which it could have been shown.

    `others` are further arms that a policy will choose among.
    """
    arms = len(log.arm_ids)
    (counts, totals, squares), uses = np.zeros((3, arms)), np.zeros(len(log.pools))
    heaviest = certain = 0.0
    for chunk in log.chunks:
        weights = np.minimum(1.0 / chunk.propensities, len(log))
        heaviest = weights.max(initial=heaviest)
        certain += np.count_nonzero((chunk.propensities > _CERTAIN) & (log.pools.sizes_of(chunk.pools) > 1))
        for sums, values in ((counts, None), (totals, weights), (squares, weights * weights)):
            sums += np.bincount(chunk.arms, values, arms)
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
