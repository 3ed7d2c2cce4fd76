"""Lists with pinned and excluded arms."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from manyarm.arms import ArmId, id_texts, listed_ids
from manyarm.decision import Decision
from manyarm.engine.counter import Counter
from manyarm.engine.inputs import clock_of, kept
from manyarm.engine.pools import Pool
from manyarm.engine.reasons import why_of
from manyarm.errors import InputError, shown, unknown_name, whole
from manyarm.numerics.arrays import Ints


class Arrangement(NamedTuple):
    """A pool's places, as a caller's pins and exclusions leave them."""

    free: Ints
    pins: list[tuple[int, int]]  # slots and their places, by slot
    excluded: tuple[ArmId, ...]


def arranged(pool: Pool, slots: int, pin: Mapping[int, ArmId] | None, exclude: Any) -> Arrangement:
    """An excluded id that is not in the pool is ignored, as a user's history outlives the catalogue."""
    ids = () if exclude is None else listed_ids(exclude, "exclude")
    texts = id_texts(list({str(arm): arm for arm in ids}.values())) if ids else []
    barred = sorted(pool.places[text] for text in texts if text in pool.places)
    if not isinstance(pin, Mapping | None):
        raise InputError(f"pin is {shown(pin)}: map slots, counted from 0, to arms, as in {{0: 'sport'}}.")
    if pin and len(set(map(str, pin.values()))) < len(pin):
        raise InputError(f"pin is {shown(pin)}, which has an arm twice: a list has no repeats.")
    pins = []
    for slot, text in zip(pin, id_texts(list(pin.values())), strict=True) if pin else ():
        if whole("A pinned slot", slot, 0) >= slots:
            raise InputError(f"pin has slot {slot}, but k is {slots}, and slots are counted from 0.")
        if text not in pool.places:
            raise unknown_name("arm in the pool to pin called", text, pool.texts)
        if text in texts:
            raise InputError(f"Arm {shown(text)} is both pinned and excluded: choose one.")
        pins.append((int(slot), pool.places[text]))
    if len(barred) == len(pool):
        raise InputError("exclude leaves no arm in the pool.")
    free, taken = np.arange(len(pool)), barred + [place for _, place in pins]
    if taken:
        free = np.delete(free, taken)
    return Arrangement(free, sorted(pins), tuple(pool.ids[place] for place in barred))


def choose_arranged(
    counter: Counter,
    pool: Pool,
    offered: bool,
    context: Any,
    time: float | None,
    k: int,
    layout: Arrangement,
    situation: Any,
) -> Decision:
    memory, clock, context = counter.memory, clock_of(time), kept(context)
    x = counter.seat(pool, counter.situated(context, clock, situation))
    situation = kept(situation)
    slots = counter.choose_among(x, clock, k, [place for _, place in layout.pins], layout.free)
    why, pinned = why_of(counter) if memory.policy.situations else None, []
    for slot, place in layout.pins:
        # Where the pool runs out, a pin moves up.
        pinned.append(min(slot, len(slots)))
        slots.insert(slot, (place, 1.0))
    chosen, propensities = zip(*((pool.ids[place], propensity) for place, propensity in slots), strict=True)
    occasion = context, pool.ids, time, offered, pool.given, memory.decisions
    memory.decisions += 1
    return Decision(chosen, propensities, *occasion, tuple(pinned), layout.excluded, why, situation)
