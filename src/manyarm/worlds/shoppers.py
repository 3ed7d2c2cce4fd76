"""The drift world's visitors: independent columns in unlike units, which repeat in a wide context."""

import itertools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from manyarm.numerics.arrays import Array, Floats

if TYPE_CHECKING:
    import polars as pl


class _Column(NamedTuple):
    name: str
    draw: Callable[[np.random.Generator, int], Array]
    mean: float
    deviation: float
    levels: tuple[str, ...] = ()  # a category's names for 0 and 1


def _category(name: str, levels: tuple[str, str], share: float) -> _Column:
    deviation = math.sqrt(share * (1 - share))
    return _Column(name, lambda random, rows: 1.0 * (random.random(rows) < share), share, deviation, levels)


_COLUMNS = (
    _Column("age", lambda random, rows: 18.0 + random.negative_binomial(4, 1 / 7, rows), 42.0, 168**0.5),
    _category("device", ("desktop", "phone"), 0.6),
    _Column("spend", lambda random, rows: random.gamma(4.0, 600.0, rows), 2400.0, 1200.0),
    _Column("scroll_depth", lambda random, rows: random.beta(2.0, 3.0, rows), 0.4, 0.2),
    _category("visitor", ("returning", "new"), 0.3),
)


class Shoppers:
    """A visitor for each round."""

    def __init__(self, random: np.random.Generator, rows: int, width: int) -> None:
        self._columns = list(itertools.islice(itertools.cycle(_COLUMNS), width))
        self._values = [column.draw(random, rows) for column in self._columns]

    def standardised(self) -> Floats:
        pairs = zip(self._columns, self._values, strict=True)
        return np.column_stack([(values - column.mean) / column.deviation for column, values in pairs])

    def frame(self) -> pl.DataFrame:
        import polars as pl

        series = {}
        for place, (column, values) in enumerate(zip(self._columns, self._values, strict=True)):
            repeat = place // len(_COLUMNS)
            name = f"{column.name}_{repeat + 1}" if repeat else column.name
            series[name] = pl.Series(column.levels).gather(values.astype(int)) if column.levels else values
        return pl.DataFrame(series)
