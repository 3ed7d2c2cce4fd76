"""The arms that stand highest over all cases, and a ceiling on the rest, so that a list reads few arms."""

import math
from typing import NamedTuple

import numpy as np

from manyarm.models.base import Learned, zeros
from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.jit import kernel, step
from manyarm.numerics.leaders import admit

# It is drawn up with so many arms, and has room for as many more.
_DRAWN = 64
LENGTH, CEILING = range(2)
_NAMES = "shared_shortlist_cache", "shared_listed_cache", "shared_shortlist_limits_cache"


class Shortlist(NamedTuple):
    homes: Ints
    listed: Ints  # for each home, whether it is among them
    limits: Floats


def start_shortlist(homes: int) -> Learned:
    arrays = np.zeros(2 * _DRAWN, np.int64), np.zeros(homes, np.int64), zeros(2)
    return dict(zip(_NAMES, arrays, strict=True))


def bind_shortlist(learned: Learned) -> Shortlist:
    return Shortlist(*(learned[name] for name in _NAMES))


@kernel
def draw_up(shortlist: Shortlist, standings: Floats) -> None:
    homes, least = shortlist.homes[: min(_DRAWN, len(standings))], -math.inf
    for home in range(len(standings)):
        shortlist.listed[home] = 0
        if standings[home] > least or home < len(homes):
            least = admit(standings, homes[: home + 1], home)
    for home in homes:
        shortlist.listed[home] = 1
    # An arm with no data stands at 0, and so does one that is removed.
    shortlist.limits[LENGTH], shortlist.limits[CEILING] = len(homes), max(least, 0.0)


@step
def note_standing(shortlist: Shortlist, home: int, standing: float) -> None:
    length = int(shortlist.limits[LENGTH])
    if standing > shortlist.limits[CEILING] and not shortlist.listed[home]:
        if length < len(shortlist.homes):
            shortlist.homes[length], shortlist.listed[home], shortlist.limits[LENGTH] = home, 1, length + 1
        else:
            shortlist.limits[CEILING] = standing


@step
def find_highest(
    shortlist: Shortlist, standings: Floats, lifts: Floats, lifted: Ints, sums: Floats, leaders: Ints
) -> bool:
    """Fill `leaders` by standing + lift, and say whether no arm off the list can beat them."""
    length, count, least = int(shortlist.limits[LENGTH]), 0, shortlist.limits[CEILING]
    for turn in range(length + len(lifted)):
        home = shortlist.homes[turn] if turn < length else lifted[turn - length]
        total = standings[home] + lifts[home]
        if total > least and (turn < length or not shortlist.listed[home]):
            sums[home], count = total, count + 1
            last = admit(sums, leaders[:count], home)
            least = last if count >= len(leaders) else least
    return count >= len(leaders)
