"""Rewards, however they are given, as one number for each of a policy's objectives."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from manyarm.errors import InputError, number, shown, unknown_name
from manyarm.numerics.arrays import Floats
from manyarm.policies.policy import Policy


def slot_rewards(policy: Policy, reward: Any, slots: int) -> list[Floats | None]:
    """A reward vector for each slot of a decision, or None where a slot's is not known."""
    if isinstance(reward, Mapping) and any(map(_is_list, reward.values())):
        columns = [_per_slot(value, slots) for value in reward.values()]
        reward = [
            None if all(value is None for value in values) else dict(zip(reward, values, strict=True))
            for values in zip(*columns, strict=True)
        ]
    return [
        None if value is None and slots > 1 else _vector(policy, value) for value in _per_slot(reward, slots)
    ]


def objective_columns(policy: Policy, names: Sequence[str]) -> list[int]:
    """Where each of the policy's objectives stands among `names`."""
    if policy.objectives is None:
        if len(names) != 1:
            raise InputError(
                f"There are {len(names)} rewards, {shown(list(names))}, but the policy has one objective. "
                "Give one reward, or give the policy objectives=[...]."
            )
        return [0]
    for name in policy.objectives:
        if name not in names:
            raise unknown_name("reward", name, map(str, names))
    return [names.index(name) for name in policy.objectives]


def check_range(policy: Policy, rewards: Floats) -> None:
    if policy.model.reward_range and rewards.size:
        low, high = policy.model.reward_range
        for value in (rewards.min(), rewards.max()):
            if not low <= value <= high:
                raise InputError(
                    f"A reward is {value:g}, but {policy.name} takes rewards from {low:g} to {high:g}. "
                    "Use a policy such as auto or lints, which take any."
                )


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) != 0


def _per_slot(reward: Any, slots: int) -> Sequence[Any]:
    values = list(reward) if _is_list(reward) else [reward]
    if len(values) != slots:
        raise InputError(
            f"reward is {shown(reward)}, but the decision has {slots} slot(s): give one for each."
        )
    return values


def _vector(policy: Policy, reward: Any) -> Floats:
    if isinstance(reward, Mapping):
        names = list(reward)
        columns = objective_columns(policy, names)
        for stranger in set(names) - set(policy.objectives or names):
            raise unknown_name("objective", stranger, policy.objectives or ())
        values = [number(f"reward[{names[column]!r}]", reward[names[column]]) for column in columns]
    elif len(policy.objectives or ()) > 1:
        raise InputError(f"reward is {shown(reward)}: give a mapping with the keys {policy.objectives}.")
    else:
        values = [number("reward", reward)]
    vector = np.array(values)
    check_range(policy, vector)
    return vector
