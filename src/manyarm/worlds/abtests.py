"""Past A/B tests, played again at the click rates that they measured."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from manyarm.errors import InputError
from manyarm.logs.log import Log, Pools
from manyarm.numerics.arrays import floats
from manyarm.worlds.base import (
    Rounds,
    World,
    check_supply,
    drawn_rewards,
    played_uniformly,
    spans,
    streams,
)


class ABTestWorld(World):
    """Tests follow one another, each with new arms and as many rounds as it had impressions.

    `impressions` and `clicks` have a row for each test and a column for each variant. A variant with no
    impressions is padding. The seed shuffles the tests, and the variants of each. There is no context.
    """

    def __init__(self, impressions: Any, clicks: Any) -> None:
        shown, clicked = floats("impressions", impressions, 2), floats("clicks", clicks, 2)
        if shown.shape != clicked.shape:
            raise InputError(
                f"impressions has shape {shown.shape} and clicks {clicked.shape}: they must match."
            )
        for test, variant in np.argwhere((shown % 1 != 0) | (clicked < 0) | (clicked > shown))[:1]:
            raise InputError(
                f"Row {test}, column {variant} has {clicked[test, variant]:g} clicks in "
                f"{shown[test, variant]:g} impressions: impressions must be whole, and clicks from 0 to that."
            )
        self._rates = [hits[views > 0] / views[views > 0] for views, hits in zip(shown, clicked, strict=True)]
        for test, rates in enumerate(self._rates):
            if len(rates) < 2:
                raise InputError(f"Row {test} of impressions has {len(rates)} variant(s): a test needs two.")
        self._lengths = shown.sum(axis=1).astype(np.int64)
        self.rows = int(self._lengths.sum())

    def blocks(self, rounds: int, seed: int) -> Iterator[Rounds]:
        check_supply(rounds, self.rows, f"the tests have {self.rows:,} impressions")
        shuffler, luck, logger = streams(seed, 3)
        order = shuffler.permutation(len(self._lengths))
        ends = self._lengths[order].cumsum()
        tests = [shuffler.permutation(self._rates[test]) for test in order[: ends.searchsorted(rounds) + 1]]
        starts = np.cumsum([0, *map(len, tests)])
        pools = Pools(starts, np.arange(starts[-1]))
        header = Log([], tuple(pools.members.tolist()), pools, ("click",))
        # The -1 that pads a table of pools picks out the NaN.
        arm_rates = np.concatenate([*tests, [np.nan]])
        for span in spans(rounds, int(pools.sizes.max())):
            playing = ends.searchsorted(span, side="right")
            rates = arm_rates[pools.table(playing)]
            yield played_uniformly(header, logger, None, rates, drawn_rewards(luck, rates), playing)
