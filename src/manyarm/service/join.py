"""The reward join: which rewards count, and what a decision has earned once its wait is over."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from manyarm.errors import LARGEST_VALUE, InputError, shown, unknown_name
from manyarm.service.messages import Fate
from manyarm.service.records import Entry, Receipt, Record, Terms

MOST_REWARDS = 1000


class Ruling(NamedTuple):
    fate: Fate
    new: bool  # if not, the store has this very receipt already


def rule_on(receipt: Receipt, record: Record | None, earlier: Sequence[Receipt], in_time: bool) -> Ruling:
    """Fill in a receipt's fate and the entries of it that count. `earlier` are those with the same id."""
    sent = receipt.reward, receipt.slot, receipt.reward_id, receipt.kind
    for other in earlier:
        if (other.reward, other.slot, other.reward_id, other.kind) == sent:
            return Ruling("repeated" if other.fate == "counted" else other.fate, False)
    if len(earlier) >= MOST_REWARDS:
        raise InputError(f"id has had {MOST_REWARDS:,} rewards, which is the limit for one decision.")
    if record is not None:
        fresh = _entries(receipt, record) if receipt.kind == "reward" else []
        for other in earlier:
            if not record.terms.sums or other.reward_id == receipt.reward_id:
                taken = {entry[:2] for entry in other.counted}
                fresh = [entry for entry in fresh if entry[:2] not in taken]
        if receipt.kind == "reward" and not fresh:
            receipt.fate = "repeated"
        elif in_time:
            receipt.fate, receipt.counted = "counted", fresh
        else:
            receipt.fate = "late"
    return Ruling(receipt.fate, True)


def was_shown(record: Record, receipts: Sequence[Receipt]) -> bool:
    said = {it.kind for it in receipts if it.fate == "counted"}
    return "cancel" not in said and ("activate" in said or not record.deferred)


def earnings(record: Record, receipts: Sequence[Receipt]) -> list[dict[str, float]]:
    """Each slot's reward for each objective. One is left out only if the default does not name it."""
    slots: list[dict[str, float]] = [{} for _ in record.arms]
    for receipt in receipts:
        for slot, name, value in receipt.counted:
            slots[slot][name] = min(max(slots[slot].get(name, 0.0) + value, -LARGEST_VALUE), LARGEST_VALUE)
    return [record.terms.defaults | came for came in slots]


def as_lesson(terms: Terms, slots: list[dict[str, float]]) -> Any:
    """Earnings as `Bandit.learn` takes them. A sum may have left the range that the policy takes."""
    low, high = terms.low, terms.high
    rewards: list[Any]
    if len(terms.objectives) == 1:
        rewards = [min(max(value, low), high) for slot in slots for value in slot.values()]
    else:
        rewards = [{name: min(max(value, low), high) for name, value in slot.items()} for slot in slots]
    return rewards[0] if len(rewards) == 1 else rewards


def named(field: str, reward: Any, terms: Terms) -> dict[str, float]:
    """One slot's reward by objective, checked."""
    if not isinstance(reward, Mapping):
        if len(terms.objectives) > 1:
            keys = shown(list(terms.objectives))
            raise InputError(f"{field} is {shown(reward)}: give a mapping with keys among {keys}.")
        reward = {terms.objectives[0]: reward}
    for name, value in reward.items():
        if name not in terms.objectives:
            raise InputError(f"{field}: {unknown_name('objective', name, terms.objectives)}")
        if not terms.low <= value <= terms.high:
            raise InputError(f"{field} is {value:g}, but the policy takes {terms.low:g} to {terms.high:g}.")
    return {name: float(value) for name, value in reward.items()}


def _entries(receipt: Receipt, record: Record) -> list[Entry]:
    reward, slot, slots = receipt.reward, receipt.slot, len(record.arms)
    if isinstance(reward, list):
        if slot is not None:
            raise InputError("slot is given, but reward is a list of all slots: give one or the other.")
        if len(reward) != slots or all(it is None for it in reward):
            raise InputError(
                f"reward is {shown(reward)}: give an entry for each of {slots} slot(s), not all of them null."
            )
        by_slot = {place: it for place, it in enumerate(reward) if it is not None}
    elif slot is None and slots > 1:
        raise InputError(f"slot is missing, and the decision has {slots}: say which one earned the reward.")
    elif (slot or 0) >= slots:
        raise InputError(f"slot is {slot}, but the decision has {slots}, and they are counted from 0.")
    else:
        by_slot = {slot or 0: reward}
    return [
        (place, name, value)
        for place, earned in by_slot.items()
        for name, value in named("reward", earned, record.terms).items()
    ]
