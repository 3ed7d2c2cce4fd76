"""A balancing policy's ledger as Python sees it: binding it, arms' traits, and the report."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from manyarm.balance import gini_weights
from manyarm.decision import Standing
from manyarm.errors import InputError, number, shown
from manyarm.models.balanced import ledger as lg
from manyarm.models.balanced.ledger import Ledger
from manyarm.models.balanced.state import GROUP, UNLIKE
from manyarm.numerics.arrays import Floats
from manyarm.numerics.gini import slate_for
from manyarm.policies.policy import Policy


def bind_ledger(policy: Policy, arrays: Mapping[str, Floats]) -> Ledger:
    balance, names = policy.balance, policy.objectives
    assert balance is not None
    assert names is not None
    count, learned = len(names), balance.learned(names)
    sources = [
        1 + learned.index(name)
        if name in learned
        else -1 - balance.known.index(name)
        if name in balance.known
        else lg.DIVERSE
        for name in names
    ]
    terms = np.zeros((lg.SOURCE + 1, count))
    terms[lg.SIGN], terms[lg.WEIGHT] = balance.signs(names), gini_weights(balance.weights, count)
    terms[lg.GIVEN], terms[lg.FIXED], terms[lg.SOURCE] = (
        balance.scales or 0.0,
        balance.priorities or 0.0,
        sources,
    )
    bounded, active = policy.model.reward_range is not None, np.zeros(count, np.int64)
    # It is worked out again at each reward, and the arrays may be shared by threads that only read.
    live = np.flatnonzero(arrays["book"][lg.GAIN])
    active[: len(live)] = live
    parts = arrays["book"], arrays["counts"], arrays["arms"]
    return Ledger(
        *parts, terms, balance.horizon, policy.floor, bounded, active, np.zeros(count), slate_for(count)
    )


def traits_of(policy: Policy, texts: Sequence[str], features: Sequence[Any]) -> Floats:
    """For each arm: its known objectives, its group, and the chance that two arms' groups differ."""
    balance = policy.balance
    assert balance is not None

    def column(name: str) -> list[Any]:
        values = [own.get(name) if isinstance(own, dict) else None for own in features]
        if None in values:
            raise InputError(
                f"Arm {shown(texts[values.index(None)])} has no item feature {shown(name)}, which is "
                "an objective. Give every arm one: a missing value is not taken as zero."
            )
        return values

    traits = np.zeros((len(texts), len(balance.known) + 2))
    for place, name in enumerate(balance.known):
        traits[:, place] = [number(f"The item feature {name!r}", value) for value in column(name)]
    if balance.diversity:
        sizes = Counter(groups := column(balance.diversity))
        numbers = dict(zip(sizes, range(len(sizes)), strict=True))
        traits[:, GROUP] = [numbers[group] for group in groups]
        traits[:, UNLIKE] = (len(groups) ** 2 - sum(size**2 for size in sizes.values())) / max(
            math.perm(len(groups), 2), 1
        )
    return traits


def unlike_above(groups: Floats, slots: Any) -> Floats:
    """For the rows of lists, the share of the slots above that hold another group. The first has NaN."""
    unlike = np.zeros(len(groups))
    for gap in range(1, int(np.max(slots, initial=0)) + 1):
        unlike[gap:] += (groups[gap:] != groups[:-gap]) & (slots[gap:] >= gap)
    return np.where(slots > 0, unlike / np.maximum(slots, 1), math.nan)


def standings(policy: Policy, arrays: Mapping[str, Floats]) -> dict[str, Standing]:
    book, live = arrays["book"], arrays["counts"][lg.LIVE]
    means = book[lg.TOTAL] / live if live else np.full(book.shape[1], math.nan)
    means[[lg.never_came(book, objective) for objective in range(len(means))]] = math.nan
    scales = np.where(book[lg.SCALE] > 0.0, book[lg.SCALE], math.nan)
    table = np.array([scales, means, book[lg.OFFSET] + book[lg.GAIN] * means, book[lg.PRICE]])
    table[2, book[lg.GAIN] == 0.0] = math.nan
    return dict(zip(policy.objectives or (), map(Standing._make, table.T.tolist()), strict=True))
