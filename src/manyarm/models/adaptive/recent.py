"""A ring of the latest rows, as they came, from which reviews take units and rebuild what they must."""

from typing import NamedTuple

import numpy as np

from manyarm.errors import ABSENT
from manyarm.models.base import Learned, zeros
from manyarm.numerics.arrays import Floats, Ints, padded
from manyarm.numerics.jit import kernel

# Facts about a row. FIRST marks an arm's first, since a home may have had another arm before.
HOME, TICK, FIRST = range(3)
_FEWEST_ROWS, MOST_ROWS, _MOST_CELLS = 16, 2**15, 2**22
_NAMES = "shared_recent_contexts", "shared_recent_items", "shared_recent_rewards", "shared_recent_facts"


class Recent(NamedTuple):
    contexts: Floats
    items: Floats
    rewards: Floats
    facts: Floats


def start_recent(width: int, item_width: int, objectives: int, earlier: Learned) -> Learned:
    rows = max(len(earlier.get(_NAMES[0], ())), _FEWEST_ROWS)
    widths = width, item_width, objectives, 3
    return {name: zeros(rows, columns) + ABSENT for name, columns in zip(_NAMES, widths, strict=True)}


def bind_recent(learned: Learned) -> Recent:
    return Recent(*(learned[name] for name in _NAMES))


@kernel
def keep(flags: Ints, raw: Floats, out: Floats) -> None:
    """An indicator that is off is kept as absent, just as it is in rows from before it existed."""
    for i in range(1, len(out)):
        out[i] = raw[i] if flags[i] >= 0 or raw[i] != 0.0 else ABSENT


def oldest_first(recent: Recent, rows: int) -> Ints:
    """The places in the ring, after so many rows."""
    return np.arange(max(rows - len(recent.facts), 0), rows) % len(recent.facts)


def make_room(learned: Learned, rows: int, wanted: int) -> None:
    """Lengthen a ring that has not yet wrapped, if that stays within its limits."""
    recent = bind_recent(learned)
    length = len(recent.facts)
    if not rows <= length < wanted:
        return
    columns = sum(int((part[:rows] != ABSENT).any(axis=0).sum()) for part in recent)
    while length < min(wanted, MOST_ROWS) and 2 * length * columns <= _MOST_CELLS:
        length *= 2
    for name, part in zip(_NAMES, recent, strict=True):
        learned[name] = padded(part, length, part.shape[1])
        learned[name][len(part) :] = ABSENT
