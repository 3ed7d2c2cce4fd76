"""The news world's audience: five hidden clusters, seen through what a site knows of a visitor."""

import functools
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from manyarm.numerics.arrays import Floats, Ints

if TYPE_CHECKING:
    import polars as pl

CLUSTERS = 5
_DEVICES = ("phone", "desktop", "tablet")
_REFERRERS = ("direct", "search", "social", "email")
_REGIONS = ("north", "east", "south", "west")
_AGES = np.arange(18.0, 81.0)
_AGE_SPREAD = 7.0
_AGE_MISSING = 0.15

# A row for each cluster. The figures are invented.
_SHARES = np.array([0.18, 0.24, 0.24, 0.19, 0.15])
_USUAL_AGE = np.array([22.0, 32.0, 42.0, 52.0, 67.0])
_DEVICE_SHARES = np.array(
    [[0.90, 0.07, 0.03], [0.15, 0.80, 0.05], [0.80, 0.08, 0.12], [0.10, 0.82, 0.08], [0.15, 0.25, 0.60]]
)
_REFERRER_SHARES = np.array(
    [
        [0.08, 0.12, 0.77, 0.03],
        [0.15, 0.70, 0.10, 0.05],
        [0.55, 0.20, 0.15, 0.10],
        [0.75, 0.12, 0.03, 0.10],
        [0.25, 0.10, 0.05, 0.60],
    ]
)


class _Profiles(NamedTuple):
    """Every combination of age, device and referrer."""

    cumulative: Floats  # the share of visitors with this profile or an earlier one
    memberships: Floats  # profiles x clusters: the chance of each cluster, given the profile
    ages: Floats  # NaN where it is not known
    devices: Ints
    referrers: Ints


@functools.cache
def _profiles() -> _Profiles:
    known = np.exp(-0.5 * ((_AGES - _USUAL_AGE[:, None]) / _AGE_SPREAD) ** 2)
    known *= (1 - _AGE_MISSING) / known.sum(axis=1, keepdims=True)
    age_shares = np.column_stack([known, np.full(CLUSTERS, _AGE_MISSING)])
    joint = np.einsum("c,ca,cd,cr->adrc", _SHARES, age_shares, _DEVICE_SHARES, _REFERRER_SHARES)
    ages, devices, referrers = np.indices(joint.shape[:3]).reshape(3, -1)
    joint = joint.reshape(-1, CLUSTERS)
    shares = joint.sum(axis=1)
    return _Profiles(shares.cumsum(), joint / shares[:, None], np.r_[_AGES, np.nan][ages], devices, referrers)


class Readers(NamedTuple):
    """A visitor for each round."""

    profiles: Ints
    regions: Ints  # has no effect on clicks, like many a logged column
    keenness: Floats  # standard normal: keen readers click more on everything

    @classmethod
    def drawn(cls, random: np.random.Generator, rows: int) -> Readers:
        profiles = np.searchsorted(_profiles().cumulative[:-1], random.random(rows))
        return cls(profiles, random.integers(len(_REGIONS), size=rows), random.standard_normal(rows))

    @property
    def memberships(self) -> Floats:
        return _profiles().memberships.take(self.profiles, axis=0)

    def frame(self) -> pl.DataFrame:
        """The visitors as a site would log them."""
        import polars as pl

        known = _profiles()
        return pl.DataFrame(
            {
                "device": pl.Series(_DEVICES).gather(known.devices[self.profiles]),
                "referrer": pl.Series(_REFERRERS).gather(known.referrers[self.profiles]),
                "region": pl.Series(_REGIONS).gather(self.regions),
                "age": pl.Series(known.ages[self.profiles], nan_to_null=True),
                "seconds_last_week": np.round(600.0 * np.exp(0.8 * self.keenness)),
            }
        )
