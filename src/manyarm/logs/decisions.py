"""A log from the decisions that a bandit returned, and their rewards."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from manyarm.arms import ArmId
from manyarm.decision import Decision
from manyarm.errors import InputError, number, shown
from manyarm.logs.lists import CONDITIONAL
from manyarm.logs.log import Log, context_table


def decision_log(decisions: Iterable[Decision], rewards: Iterable[Any]) -> Log:
    made, earned = _listed("decisions", decisions), _listed("rewards", rewards)
    if not made or len(made) != len(earned):
        raise InputError(
            f"decisions has {len(made)} entries and rewards has {len(earned)}: "
            "give at least one decision, and an entry of rewards for each."
        )
    for index, decision in enumerate(made):
        if not isinstance(decision, Decision):
            raise InputError(f"decisions[{index}] is {shown(decision)}: give what choose returned.")
    lengths = [len(decision.arms) for decision in made]
    pages = np.repeat(np.arange(len(made)), lengths)
    pinned = [slot in decision.pinned for decision in made for slot in range(len(decision.arms))]
    lists: dict[str, Any] = {}
    if max(lengths) > 1 or any(pinned):
        lists = {"pages": pages, "pinned": pinned, "propensity_kind": CONDITIONAL}
        lists["positions"] = [slot for length in lengths for slot in range(length)]
    notes: list[str] = []
    times, contexts, eligible = [one.time for one in made], _contexts(made), functools.cache(_eligible)
    if 0 < times.count(None) < len(times):
        notes.append("Some decisions have no time, so all are taken in the order given.")
    pools = [eligible(tuple(one.pool), tuple(one.excluded)) if one.excluded else one.pool for one in made]
    log = Log.from_arrays(
        contexts[pages] if contexts.shape[1] else None,
        [arm for decision in made for arm in decision.arms],
        _reward_columns(earned, lengths),
        [propensity for decision in made for propensity in decision.propensities],
        times=None if None in times else np.array(times)[pages],
        pools=map(pools.__getitem__, pages.tolist()),
        items=_items(made, notes) or None,
        **lists,
    )
    return replace(log, notes=(*log.notes, *notes))


def _listed(field: str, values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"{field} is {shown(values)}: give a list, with an entry for each decision.")
    return list(values)


def _eligible(pool: tuple[ArmId, ...], excluded: tuple[ArmId, ...]) -> tuple[ArmId, ...]:
    texts = set(map(str, excluded))
    return tuple(arm for arm in pool if str(arm) not in texts)


def _contexts(decisions: list[Decision]) -> Any:
    contexts = [decision.context for decision in decisions]
    if all(context is None or isinstance(context, Mapping) for context in contexts):
        return context_table([{**(one.context or {}), **(one.situation or {})} for one in decisions])
    return context_table(contexts)


def _items(decisions: list[Decision], notes: list[str]) -> dict[str, Any]:
    items: dict[str, Any] = {}
    last, changed = None, None
    for decision in decisions:
        if decision.items is None or decision.items is last:
            continue
        last = decision.items
        for arm, features in zip(map(str, decision.pool), last, strict=True):
            if features is not None:
                known, items[arm] = items.get(arm, features), features
                same = known == features if isinstance(known, dict) else np.array_equal(known, features)
                changed = changed if same else arm
    if changed is not None:
        notes.append(f"Item features changed, as for {shown(changed)}. Each arm has its last in every row.")
    return items


def _reward_columns(rewards: list[Any], lengths: list[int]) -> dict[str, list[float]]:
    columns: dict[str, list[float]] = {}
    for index, (entry, length) in enumerate(zip(rewards, lengths, strict=True)):
        field = f"rewards[{index}]"
        entry = entry.tolist() if isinstance(entry, np.ndarray | np.generic) else entry
        slots = entry if isinstance(entry, list | tuple) else [entry]
        if len(slots) != length or any(slot is None for slot in slots):
            raise InputError(
                f"{field} is {shown(entry)}: give a reward for each of that decision's {length} slots, "
                "with 0 where nothing came."
            )
        for slot in slots:
            named = slot if isinstance(slot, Mapping) else {"reward": slot}
            if columns and named.keys() != columns.keys():
                raise InputError(f"{field} is {shown(entry)}: give every slot the rewards {list(columns)}.")
            for name, value in named.items():
                columns.setdefault(name, []).append(number(field, value))
    return columns
