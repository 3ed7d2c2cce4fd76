"""Turns events' times into ticks: about one for each learned reward, whatever the unit of time.

Ticks never go backwards, so a rate of drift per tick means the same for seconds, days and plain rounds.
"""

import math

import numpy as np

from manyarm.numerics.arrays import Floats
from manyarm.numerics.jit import step

# A float has digits to spare for single ticks after a million such gaps.
MOST_TICKS = 1e9
# A gap counts towards the usual one as at most this many of them.
_LONGEST_USUAL = 1000.0
# After so many late rewards in a row, it is the latest time that was wrong.
_LATE_RUN = 256

_TICK, _LATEST, _GAPS, _USUAL_GAP, _USUAL_REWARDS, _REWARDS, _LATE, _LATEST_LATE = range(8)


def new_clock() -> Floats:
    return np.zeros(8)


@step
def present_tick(clock: Floats) -> float:
    """The tick of the last reward learned."""
    return float(clock[_TICK])


@step
def ticks_at(clock: Floats, time: float) -> float:
    """The tick of an event at `time`, which is NaN where there is no clock. Nothing changes."""
    now = present_tick(clock)
    # Only a timed reward leaves `_REWARDS` above 0.
    if math.isnan(time) or clock[_REWARDS] == 0.0:
        return now + 1.0
    gap = time - clock[_LATEST]
    if gap <= 0.0:
        return now
    if clock[_GAPS] == 0.0:
        return now + float(clock[_REWARDS])
    gaps = min(gap, MOST_TICKS * clock[_USUAL_GAP]) / clock[_USUAL_GAP]
    return now + float(min(gaps * clock[_USUAL_REWARDS], MOST_TICKS))


@step
def advance(clock: Floats, time: float) -> float:
    """Move on to a reward that is being learned. Returns its tick, as `ticks_at` gave it."""
    tick = clock[_TICK] = ticks_at(clock, time)
    if math.isnan(time):
        return tick
    if clock[_REWARDS] == 0.0:
        clock[_LATEST] = time
    elif time > clock[_LATEST]:
        _measure_pace(clock, time - clock[_LATEST])
        clock[_LATEST] = time
    clock[_REWARDS] += 1.0
    if time < clock[_LATEST]:
        _note_late(clock, time)
    else:
        clock[_LATE] = 0.0
    return tick


@step
def _measure_pace(clock: Floats, gap: float) -> None:
    clock[_GAPS] += 1.0
    # This forgets the first gaps far sooner than a plain mean would.
    rate = 8.0 / (clock[_GAPS] + 7.0)
    if clock[_GAPS] > 1.0:
        gap = min(gap, _LONGEST_USUAL * clock[_USUAL_GAP])
    clock[_USUAL_GAP] += rate * (gap - clock[_USUAL_GAP])
    clock[_USUAL_REWARDS] += rate * (clock[_REWARDS] - clock[_USUAL_REWARDS])
    clock[_REWARDS] = 0.0


@step
def _note_late(clock: Floats, time: float) -> None:
    clock[_LATEST_LATE] = max(clock[_LATEST_LATE], time) if clock[_LATE] > 0.0 else time
    clock[_LATE] += 1.0
    if clock[_LATE] >= _LATE_RUN:
        # These rewards took no time that we know of, so they say nothing about the pace.
        clock[_LATEST], clock[_LATE], clock[_REWARDS] = clock[_LATEST_LATE], 0.0, 1.0
