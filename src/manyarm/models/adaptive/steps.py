"""What the adaptive model believes, and how it learns one row between reviews.

The kernels here are called by address, so each returns two floats, whether or not it has any to give.
"""

import math

from manyarm.models.adaptive import filters as fl
from manyarm.models.adaptive import parts as pt
from manyarm.models.adaptive import surface as sf
from manyarm.models.adaptive.common import item_weights, update_common
from manyarm.models.adaptive.order import is_sorted, note_arrival, note_error
from manyarm.models.adaptive.parts import Parts
from manyarm.models.adaptive.readout import read_weights
from manyarm.models.adaptive.recent import FIRST, HOME, TICK, keep
from manyarm.models.adaptive.units import in_raw_units, normalise
from manyarm.models.clock import advance, ticks_at
from manyarm.models.counts import UNTRIED_SD
from manyarm.models.trail import next_snapshot
from manyarm.numerics.arrays import Floats
from manyarm.numerics.jit import kernel, pasted, step
from manyarm.numerics.packed import dot
from manyarm.numerics.pinned import Pin

# Who studies a row. Only a row that is NEW moves trust between hypotheses.
NEW, FILTERS_AGAIN, SURFACE_AGAIN = range(3)
_TICK, _TIME = range(2)
# So many rewards out of reach are no accident.
_MOST_CLIPPED = 3
# When squared errors have grown so many times over, the priors are out of date.
_UPSET = 2.0
_NOISE_MEMORY = 4000.0
# In log evidence, for one row, between the surface and the filters.
_MOST_EVIDENCE = 10.0


@kernel
def prepare(pin: Pin[Parts], raw: Floats, time: float) -> tuple[float, float]:
    parts = pin.parts
    parts.event[_TICK] = ticks_at(parts.clock, time)
    normalise(parts.context_units, raw, parts.x)
    for objective in range(len(parts.worths)):
        item_weights(parts.common, parts.x, objective, parts.worths[objective])
    fl.meet_context(parts.filters, parts.x)
    if parts.surface.status[sf.SURFACE_TRUST] >= sf.WORTH_ASKING:
        sf.locate(parts.surface, parts.x)
    return 0.0, 0.0


@kernel
def believe(pin: Pin[Parts], home: int, raw_item: Floats, with_sd: bool) -> tuple[float, float]:
    """An arm's mean and standard deviation."""
    parts = pin.parts
    objective, scales, (slot, trust) = parts.objective, parts.scales, _surface_for(parts, home)
    mean, own, between = fl.believe(parts.filters, parts.x, home, objective, parts.event[_TICK], with_sd)
    noise = scales[pt.NOISE, objective]
    # A steady leader must not make a more variable arm seem well known.
    variance = max(noise * own, parts.arm_noises[home, objective] * min(own, 1.0)) + (1.0 - trust) * between
    if trust > 0.0:
        # The surface's variance is costly, so it counts only while the surface leads.
        curved, own = sf.surface_belief(parts.surface, slot, objective, with_sd and trust > 0.5)
        curved += parts.surface.levels[objective] - parts.worths[objective, 0]
        own *= max(scales[pt.SURFACE_NOISE, objective], scales[pt.LEAST_NOISE, objective])
        if trust > 0.5:
            # The filters' doubts still count, until the surface is far ahead.
            variance = max(own, variance * (1.0 - parts.surface.status[sf.LEAD] / sf.LONGEST_LEAD))
        variance += trust * (1.0 - trust) * (curved - mean) ** 2
        mean += trust * (curved - mean)
    if len(parts.item) > 1:
        normalise(parts.item_units, raw_item, parts.item)
    # Until two rewards have differed, nothing says how large effects might be.
    return _shared(parts, objective) + mean, math.sqrt(variance) if noise > 0.0 else UNTRIED_SD


@kernel
def expect(pin: Pin[Parts], home: int, raw_item: Floats, out: Floats) -> tuple[float, float]:
    """An arm's mean for each objective. The work that does not depend on the objective is done once."""
    parts = pin.parts
    slot, trust = _surface_for(parts, home)
    fl.expect(parts.filters, parts.x, home, parts.event[_TICK], out)
    if len(parts.item) > 1:
        normalise(parts.item_units, raw_item, parts.item)
    similarity = sf.similarities(parts.surface, slot) if trust > 0.0 else out
    for objective in range(len(out)):
        if trust > 0.0:
            curved = dot(similarity, parts.surface.heights[slot, objective]) + parts.surface.levels[objective]
            out[objective] += trust * (curved - parts.worths[objective, 0] - out[objective])
        out[objective] += _shared(parts, objective)
    return 0.0, 0.0


@pasted
def _surface_for(parts: Parts, home: int) -> tuple[int, float]:
    """An arm's slot on the surface, and the trust in it."""
    slot, trust = parts.surface.slots[home] - 1, parts.surface.status[sf.SURFACE_TRUST]
    return slot, 0.0 if trust < sf.WORTH_ASKING or slot < 0 else trust


@pasted
def _shared(parts: Parts, objective: int) -> float:
    """What any arm with the features in `parts.item` earns."""
    worth = parts.worths[objective]
    return float(
        parts.scales[pt.ORIGIN, objective] + (dot(worth, parts.item) if len(worth) > 1 else worth[0])
    )


@kernel
def enter(
    pin: Pin[Parts], raw: Floats, raw_item: Floats, home: int, rewards: Floats, time: float, number: int
) -> tuple[float, float]:
    """Put a row in the ring, for `study`. Returns its place there, and its number."""
    parts = pin.parts
    agenda, recent = parts.agenda, parts.recent
    place = int(agenda[pt.ROWS]) % len(recent.facts)
    agenda[pt.ROWS] += 1.0
    keep(parts.context_units.flags, raw, recent.contexts[place])
    keep(parts.item_units.flags, raw_item, recent.items[place])
    for objective in range(len(rewards)):
        recent.rewards[place, objective] = rewards[objective]
    facts, parts.event[_TIME] = recent.facts[place], time
    facts[HOME], facts[TICK] = home, advance(parts.clock, time)
    note_arrival(parts.order, time, number, agenda[pt.ROWS])
    facts[FIRST] = parts.filters.marks[home, fl.COUNT] == 0.0
    agenda[pt.CEILING] = math.inf if rewards[0] > agenda[pt.CEILING] else agenda[pt.CEILING]
    distance = abs(rewards[0] - parts.scales[pt.ORIGIN, 0])
    agenda[pt.UNUSUAL] += distance > 0.0
    agenda[pt.CLIPPED] += distance > parts.scales[pt.REACH, 0]
    if agenda[pt.CLIPPED] >= _MOST_CLIPPED or (distance > 0.0 and agenda[pt.SURE] < pt.FEWEST_UNUSUAL):
        agenda[pt.NEXT_REVIEW] = agenda[pt.ROWS]
    return float(place), float(agenda[pt.ROWS])


@kernel
def study(pin: Pin[Parts], place: int, row: float, occasion: int) -> tuple[float, float]:
    """Learn a row of the ring. `row` is its number among those that these learners have had."""
    parts = pin.parts
    facts, filters, scales, surface = parts.recent.facts[place], parts.filters, parts.scales, parts.surface
    home, objectives, error, noise = int(facts[HOME]), len(parts.targets), 0.0, 0.0
    count = row if occasion == SURFACE_AGAIN else row - parts.agenda[pt.DISOWNED]
    _recall(parts, place)
    if occasion != SURFACE_AGAIN:
        if facts[FIRST]:
            filters.marks[home, fl.COUNT] = filters.marks[home, fl.LAST_ROW] = 0.0
        fl.update_filters(filters, parts.x, home, parts.targets, row, facts[TICK])
        update_common(parts.common, filters, parts.x, parts.item, home)
        # The first objective goes last, to leave its error.
        for objective in range(objectives - 1, -1, -1):
            error, noise = fl.mixed_error(filters, objective)
            _follow(scales[pt.NOISE], objective, noise, count)
            _follow(scales[pt.SQUARE], objective, error * error, count)
            _follow(parts.arm_noises[home], objective, noise, filters.marks[home, fl.COUNT])
    square, slot = max(scales[pt.SQUARE, 0], parts.arm_noises[home, 0]), surface.slots[home] - 1
    if occasion == NEW:
        parts.agenda[pt.NOISE_SINCE] += noise
        note_error(parts.order, filters.errors[fl.STILL, 0], row)
        snapshot = next_snapshot(parts.trail, home, parts.event[_TIME])
        for objective in range(objectives if snapshot >= 0 else 0):
            means, variances = parts.trail.means[home, snapshot], parts.trail.variances[home, snapshot]
            write_weights(parts, home, objective, facts[TICK], means[objective], variances[objective])
        if scales[pt.SQUARE, 0] > _UPSET * parts.agenda[pt.CALM] > 0.0:
            parts.agenda[pt.NEXT_REVIEW] = row
        if is_sorted(parts.order) or not parts.drifts:
            fl.trust_the_still(filters.hypotheses)
        elif square > 0.0:
            fl.reweigh(filters.hypotheses, filters.errors, error, square, row)
    if occasion != FILTERS_AGAIN and surface.status[sf.AWAKE] and slot >= 0:
        sf.locate(surface, parts.x)
        # The surface learns the context's shared effects for itself, as they may not be linear.
        for objective in range(objectives):
            parts.targets[objective] += parts.worths[objective, 0] - surface.levels[objective]
        surprise = sf.update_surface(surface, slot, parts.targets, parts.errors)
        for objective in range(objectives):
            _follow(scales[pt.SURFACE_NOISE], objective, parts.errors[objective] ** 2 / surprise, count)
        if occasion == NEW and square > 0.0:
            sf.reweigh_surface(
                surface.status, fl.log_evidence(parts.errors[0], error, square, _MOST_EVIDENCE)
            )
    return 0.0, 0.0


@pasted
def _recall(parts: Parts, place: int) -> None:
    """Lay out a row of the ring: its features, and what the shared weights leave of its rewards."""
    normalise(parts.context_units, parts.recent.contexts[place], parts.x)
    normalise(parts.item_units, parts.recent.items[place], parts.item)
    for objective in range(len(parts.targets)):
        reward = parts.recent.rewards[place, objective] - parts.scales[pt.ORIGIN, objective]
        if abs(reward) > parts.scales[pt.REACH, objective] > 0.0:
            reward = parts.scales[pt.HIGHEST if reward > 0.0 else pt.LOWEST, objective]
        item_weights(parts.common, parts.x, objective, parts.worths[objective])
        parts.targets[objective] = reward - dot(parts.worths[objective], parts.item)


@pasted
def write_weights(
    parts: Parts, home: int, objective: int, tick: float, means: Floats, variances: Floats
) -> None:
    """The linear weights, in the user's units, of the arm whose features are in `parts.item`."""
    noise = parts.scales[pt.NOISE, objective]
    read_weights(parts.filters, parts.common, home, parts.item, objective, tick, noise, means, variances)
    means[0] += parts.scales[pt.ORIGIN, objective]
    in_raw_units(parts.context_units, means, variances)


@step
def _follow(means: Floats, objective: int, value: float, count: float) -> None:
    # The first rows, which a wrong prior judged, fade sooner than from a plain mean.
    means[objective] += max(3.0 / (count + 2.0), 1.0 / _NOISE_MEMORY) * (value - means[objective])
