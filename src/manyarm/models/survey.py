"""A linear model's beliefs for a block of rows, by matrix products.

Where a rule wants only the leaders' deviations, the products are in single precision and serve as ceilings:
the model itself settles every arm that they cannot rule out.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from manyarm.models.base import Surveyor
from manyarm.models.ridge import WIDE, Ridges
from manyarm.numerics.arrays import Array, Floats
from manyarm.numerics.beliefs import Beliefs, Spread
from manyarm.numerics.events import Event, Events
from manyarm.numerics.jit import loop
from manyarm.numerics.packed import diagonal_places, fill, packed_size, unpack

_FEWEST_ROWS = 64
_SINGLE_FROM_WIDTH = 12
# With fewer non-zeros than one in so many, picking out their entries beats a matrix product.
_SPARSE = 12
_BLOCK_CELLS, _MOST_CELLS = 2**17, 2**24


class _SurveyedFields(NamedTuple):
    model: Beliefs
    first: int  # the block's first row
    means: Floats  # rows x roster
    forms: Array  # rows x roster: about x'Px / x'x, or if there is no slack, the deviations themselves
    lengths: Floats  # x'x
    slack: Floats  # for each arm, the most that `forms` can be short by


class SurveyedState(_SurveyedFields, Beliefs):
    __slots__ = ()

    def prepare_for(self, event: Event) -> None:
        self.model.prepare_for(event)

    def mean_of(self, event: Event, place: int) -> float:
        return self.means[event.row - self.first][np.uint64(event.pool[place])]  # type: ignore[no-any-return]

    def sd_of(self, event: Event, place: int, needed: float) -> float:
        row, entry = event.row - self.first, np.uint64(event.pool[place])
        form = self.forms[row][entry]
        if len(self.slack) == 0:
            return form  # type: ignore[no-any-return]
        # The last term covers contexts too short to be scaled to length 1.
        if needed > 0.0 and (form + self.slack[entry]) * self.lengths[row] + 1e-200 < needed * needed:
            return 0.0
        return self.model.sd_of(event, place, 0.0)


def survey(ridges: Ridges, objective: int, events: Events, spread: Spread) -> Surveyor | None:
    homes, contexts = events.roster.homes, events.contexts
    rows, width = contexts.shape
    sample = slice(None, None, max(rows // _FEWEST_ROWS, 1))
    mostly_offered = rows and 2 * np.diff(events.starts)[events.pools[sample]].mean() >= len(homes)
    if rows < _FEWEST_ROWS or not mostly_offered:
        return None
    if _SPARSE * np.count_nonzero(contexts[sample], 1).mean() < width:
        return None
    weights = np.ascontiguousarray(ridges.weights[homes, objective].T)
    asked, narrow = homes if spread is not Spread.NONE else homes[:0], width < WIDE
    inverse = ridges.inverse[asked if narrow else asked[:0]]
    slack = np.empty(0)
    if spread is Spread.LEADERS and _SINGLE_FROM_WIDTH <= width < WIDE:
        # The usual bound for a dot product, with each |P_ij| at most sqrt(P_ii P_jj).
        trace = np.abs(inverse[:, diagonal_places(width)]).sum(axis=1)
        slack = (packed_size(width) + 4) * 2.0**-23 * trace + 1e-30
        inverse = inverse.astype(np.float32)
    products = packed_size(width) if narrow else 0
    cells = max(len(homes), products)
    block = min(max(_BLOCK_CELLS // cells, 240), _MOST_CELLS // cells + 1, rows)

    def blocks(state: Beliefs, start: int, stop: int) -> Iterator[tuple[Beliefs, int, int]]:
        means, lengths = np.empty((block, len(homes))), np.empty(block)
        columns, outers = np.empty((width + 1, block)), np.empty((products, block), inverse.dtype)
        forms = np.empty((block, len(asked)), inverse.dtype)
        for first in range(start, stop, block):
            x = contexts[first : min(first + block, stop)]
            np.matmul(x, weights, out=means[: len(x)])
            if len(inverse):
                _outers(x, bool(len(slack)), columns, lengths, outers)
                np.matmul(outers[:, : len(x)].T, inverse.T, out=forms[: len(x)])
            for entry, home in enumerate(() if narrow else asked):
                spread_x = x @ unpack(ridges.inverse[home][None], width)[0]
                forms[: len(x), entry] = np.vecdot(spread_x, x)
            if not len(slack):
                _take_roots(forms[: len(x)].ravel())
            yield SurveyedState(state, first, means, forms, lengths, slack), first, first + len(x)

    return blocks


@loop
def _take_roots(forms: Floats) -> None:
    for i in range(len(forms)):
        forms[i] = math.sqrt(max(forms[i], 0.0))


@loop
def _outers(contexts: Floats, unit: bool, columns: Floats, lengths: Floats, outers: Array) -> None:
    """Each context's packed outer product, as a column. `unit` divides it by the squared length."""
    rows, width = contexts.shape
    units = columns[width]
    fill(lengths, 0.0)
    for i in range(width):
        for row in range(rows):
            columns[i, row] = contexts[row, i]
        for row in range(rows):
            lengths[row] += columns[i, row] ** 2
    for row in range(rows):
        units[row] = 1.0 / (lengths[row] + 1e-300) if unit else 1.0
    for i in range(width):
        for j in range(i + 1):
            out, times = outers[packed_size(i) + j], 1.0 if i == j else 2.0
            for row in range(rows):
                out[row] = times * units[row] * columns[i, row] * columns[j, row]
