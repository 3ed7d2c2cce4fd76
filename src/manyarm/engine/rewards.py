"""Rewards, however they are given, as one number for each of a policy's objectives.

Under a balance, NaN stands for one that has not come, or that the policy reads from item features.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from manyarm.errors import LARGEST_VALUE, InputError, number, shown, unknown_name
from manyarm.numerics.arrays import Floats, writable
from manyarm.policies.policy import Policy

NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})


def slot_rewards(policy: Policy, reward: Any, slots: int) -> list[Floats | None]:
    """A reward vector for each slot of a decision, or None where a slot's is not known."""
    by_slot: Sequence[Any] = reward if type(reward) in (list, tuple) else [reward]
    plain = all(type(it) in NUMBERS and abs(it) <= LARGEST_VALUE for it in by_slot)
    if plain and policy.objectives is None and len(by_slot) == slots:
        _check_range(policy, table := np.array(by_slot, float)[:, None])
        return list(table)
    if (
        isinstance(reward, Mapping)
        and reward
        and (any(map(_is_list, reward.values())) or (policy.balance and slots > 1))
    ):
        # One number for a whole list is each slot's, where objectives are balanced.
        whole = {name for name, value in reward.items() if policy.balance and not _is_list(value)}
        columns = [
            [value] * slots if name in whole else _per_slot(value, slots) for name, value in reward.items()
        ]
        reward = [dict(zip(reward, values, strict=True)) for values in zip(*columns, strict=True)]
    elif slots == 1 and _is_list(reward) and len(reward) > 1 < len(policy.objectives or ()):
        reward = [reward]
    by_slot = _per_slot(reward, slots)
    for named in (value for value in by_slot if policy.objectives and isinstance(value, Mapping)):
        for stranger in (name for name in named if name not in (policy.objectives or ())):
            raise unknown_name("objective", stranger, policy.objectives or ())
    return [None if slots > 1 and _is_unknown(value) else _vector(policy, value) for value in by_slot]


def objectives_in(policy: Policy, names: Sequence[str], table: Floats) -> Floats:
    """The policy's objectives, from a table whose last axis has these names."""
    columns = _columns(policy, names, policy.rewarded or ())
    rewards = writable(table if columns == [0] and len(names) == 1 else table[..., columns])
    if -1 in columns:
        rewards[..., np.equal(columns, -1)] = math.nan
    _check_range(policy, rewards)
    return rewards


def rewarded_columns(policy: Policy) -> list[int]:
    """The objectives that come as rewards."""
    return (
        [list(policy.objectives).index(name) for name in policy.rewarded or ()] if policy.objectives else [0]
    )


def _columns(policy: Policy, names: Sequence[str], needed: Sequence[str]) -> list[int]:
    """Where each of the policy's objectives stands among `names`, or -1."""
    if policy.objectives is None:
        if len(names) != 1:
            raise InputError(
                f"There are {len(names)} rewards, {shown(list(names))}, but the policy has one objective. "
                "Give one reward, or use gini, which balances several."
            )
        return [0]
    for name in needed:
        if name not in names:
            raise unknown_name("reward", name, map(str, names))
    return [names.index(name) if name in names else -1 for name in policy.objectives]


def _check_range(policy: Policy, rewards: Floats) -> None:
    if policy.model.reward_range and rewards.size:
        (low, high), learned = policy.model.reward_range, rewards[..., rewarded_columns(policy)]
        for value in learned[(learned < low) | (learned > high)][:1]:
            raise InputError(
                f"A reward is {value:g}, but {policy.name} takes rewards from {low:g} to {high:g}. "
                "Use a policy such as auto or lints, which take any."
            )


def _is_list(value: Any) -> bool:
    return isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) != 0


def _is_unknown(reward: Any) -> bool:
    values = (
        list(reward.values()) if isinstance(reward, Mapping) else reward if _is_list(reward) else [reward]
    )
    return len(values) > 0 and all(value is None for value in values)


def _per_slot(reward: Any, slots: int) -> Sequence[Any]:
    values = list(reward) if _is_list(reward) else [reward]
    if len(values) != slots:
        raise InputError(
            f"reward is {shown(reward)}, but the decision has {slots} slot(s): give one for each."
        )
    return values


def _vector(policy: Policy, reward: Any) -> Floats:
    wanted = policy.rewarded or ()
    if _is_list(reward) and len(reward) == len(wanted) > 1:
        reward = dict(zip(wanted, reward, strict=True))
    if isinstance(reward, Mapping):
        given = {
            name: it
            for name, it in reward.items()
            if not policy.balance or (it is not None and name in wanted)
        }
        if policy.balance and not given:
            raise InputError(f"reward is {shown(reward)}: give at least one of {shown(list(wanted))}.")
        numbers = [number(f"reward[{name!r}]", value) for name, value in given.items()]
        vector = np.array([*numbers, math.nan])[
            _columns(policy, list(given), () if policy.balance else wanted)
        ]
    elif len(wanted) > 1:
        raise InputError(f"reward is {shown(reward)}: give a mapping with the keys {shown(list(wanted))}.")
    else:
        vector = np.full(len(policy.objectives or "1"), math.nan)
        vector[rewarded_columns(policy)] = number("reward", reward)
    _check_range(policy, vector)
    return vector
