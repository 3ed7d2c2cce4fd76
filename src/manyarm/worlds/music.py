"""A music service's home page, after Mehrotra, Xue and Lalmas 2020. Its constants are invented.

Click rates are logistic and the other user metrics are products, so no linear model is exactly right.
"""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from manyarm.errors import whole, within
from manyarm.logs.log import Log, Pools
from manyarm.numerics.arrays import Floats, Ints
from manyarm.worlds.base import (
    Rounds,
    World,
    log_odds_of,
    played_uniformly,
    rates_of,
    spans,
    streams,
)

if TYPE_CHECKING:
    import polars as pl

USER_METRICS = CLICK, SECONDS, SONGS = "click", "seconds", "songs"
# Shares of a playlist's songs, which count when it is shown. Each is also an item feature.
DIVERSITY, PROMOTED = "gender_diversity", "promoted"
OBJECTIVES = (*USER_METRICS, DIVERSITY, PROMOTED)

_GENRES = ("pop", "hip-hop", "rock", "electronic", "jazz", "classical")
_FANS = (0.3, 0.22, 0.2, 0.13, 0.08, 0.07)
_SONG_SECONDS = np.array([190.0, 180.0, 230.0, 270.0, 300.0, 330.0])
_DEVICES, _DEVICE_SHARES = ("phone", "desktop", "speaker"), (0.6, 0.25, 0.15)
_SONGS_AFTER_FIRST = np.array([4.0, 6.0, 8.0])  # by device
_DAYPARTS, _DAYPART_SHARES = ("morning", "afternoon", "evening", "night"), (0.25, 0.3, 0.33, 0.12)
_WISH_FOR_ENERGY = np.array([0.6, 1.0, -0.4, -1.6])  # by daypart
_THIS_YEAR = 2025

# Parts of a playlist's fit, in log-odds of a click.
_FAVOURITE = 0.8  # it is of the listener's favourite genre
_TASTE = 0.3  # a deviation: how one genre's fans like this playlist
_NOSTALGIA = 0.5  # its songs date from when the listener was 20
_UNFAMILIAR = -1.5  # all its songs are promoted
_DIVERSE = -0.2  # all its artists are women or non-binary
# Deviations that are no part of the fit.
_COVER, _KEENNESS = 0.3, 0.3  # in log-odds of a click
_STAYING_POWER = 0.2  # in the log of the songs after the first
_FIT_ON_SONGS = 0.3
_HEARD, _HEARD_SHAPE = 0.75, 12.0  # the share of a song that is heard is a gamma variable


class Listeners(NamedTuple):
    genres: Ints
    devices: Ints
    dayparts: Ints
    ages: Floats
    keenness: Floats

    @classmethod
    def drawn(cls, random: np.random.Generator, rows: int) -> Listeners:
        genres, devices, dayparts = (
            random.choice(len(shares), rows, p=shares) for shares in (_FANS, _DEVICE_SHARES, _DAYPART_SHARES)
        )
        ages = np.round(16 + 60 * random.beta(1.6, 3.6, rows))
        return cls(genres, devices, dayparts, ages, random.standard_normal(rows))

    def frame(self) -> pl.DataFrame:
        import polars as pl

        return pl.DataFrame(
            {
                "favourite_genre": pl.Series(_GENRES).gather(self.genres),
                "device": pl.Series(_DEVICES).gather(self.devices),
                "daypart": pl.Series(_DAYPARTS).gather(self.dayparts),
                "age": self.ages,
                "minutes_last_week": np.round(300.0 * np.exp(0.6 * self.keenness)),
            }
        )


class Playlists(NamedTuple):
    genres: Ints
    energies: Floats
    years: Floats
    diversities: Floats
    promoted: Floats
    song_seconds: Floats
    covers: Floats
    staying_powers: Floats
    tastes: Floats  # favourite genres x playlists

    @classmethod
    def drawn(cls, random: np.random.Generator, count: int) -> Playlists:
        genres = random.permutation(np.arange(count) % len(_GENRES))
        return cls(
            genres,
            energies=random.beta(2, 2, count).round(2),
            years=np.round(_THIS_YEAR - 55 * random.beta(1, 2, count)),
            diversities=random.beta(3, 6, count).round(2),
            promoted=random.beta(1.5, 6, count).round(2),
            song_seconds=_SONG_SECONDS[genres] * random.lognormal(0.0, 0.1, count),
            covers=random.normal(0.0, _COVER, count),
            staying_powers=random.normal(0.0, _STAYING_POWER, count),
            tastes=random.normal(0.0, _TASTE, (len(_GENRES), count)),
        )

    def described(self) -> tuple[dict[str, Any], ...]:
        names = "genre", "energy", "year", DIVERSITY, PROMOTED
        columns = np.array(_GENRES)[self.genres], self.energies, self.years, self.diversities, self.promoted
        return tuple(
            dict(zip(names, row, strict=True)) for row in zip(*(it.tolist() for it in columns), strict=True)
        )

    def fit(self, listeners: Listeners) -> Floats:
        """Listeners x playlists. It averages about 0."""
        favourite = listeners.genres[:, None] == self.genres
        from_youth = (_THIS_YEAR + 20 - listeners.ages[:, None] - self.years) / 10
        fit: Floats = self.tastes[listeners.genres] + _FAVOURITE * favourite
        fit += _NOSTALGIA * np.exp(-0.5 * from_youth**2)
        fit += _WISH_FOR_ENERGY[listeners.dayparts, None] * (self.energies - 0.5)
        fit += _UNFAMILIAR * self.promoted + _DIVERSE * self.diversities
        return fit

    def played(
        self,
        listeners: Listeners,
        fit: Floats,
        click_rate: float,
        luck: np.random.Generator,
        alike: bool = True,
    ) -> tuple[Floats, Floats]:
        """Listeners x playlists x objectives, expected and drawn. Where a listener meets only one playlist,
        all can have luck `alike`."""

        def outcomes(clicks: Floats, songs: Floats, heard: Floats | float) -> Floats:
            played = clicks * songs
            columns = clicks, played * heard * self.song_seconds, played, self.diversities, self.promoted
            return np.stack(np.broadcast_arrays(*columns), axis=2)

        draws, keenness = (len(fit), 1) if alike else fit.shape, _KEENNESS * listeners.keenness[:, None]
        rates = rates_of(log_odds_of(click_rate) + fit + self.covers + keenness)
        more = _SONGS_AFTER_FIRST[listeners.devices, None] * np.exp(_FIT_ON_SONGS * fit + self.staying_powers)
        # After each song, the listener stops with the same chance.
        songs = 1 + np.floor(luck.exponential(size=draws) / np.log1p(1 / more))
        heard = luck.gamma(_HEARD_SHAPE, _HEARD / _HEARD_SHAPE, draws)
        clicks = (luck.random(draws) < rates).astype(np.float64)
        return outcomes(rates, 1 + more, _HEARD), outcomes(clicks, songs, heard)


@dataclass(frozen=True)
class MusicWorld(World):
    """So many `playlists`, which a typical listener clicks at about `click_rate`.

    The objectives are the click, the seconds and the songs that follow it, and the shares of the playlist's
    songs that are by women or non-binary artists, and by promoted ones.
    """

    playlists: int = 20
    _: KW_ONLY
    click_rate: float = 0.25

    def __post_init__(self) -> None:
        whole("playlists", self.playlists, 2)
        within("click_rate", self.click_rate, 1e-6, 0.5)

    def blocks(self, rounds: int, seed: int) -> Iterator[Rounds]:
        editors, visitors, luck, logger = streams(seed, 4)
        lists = Playlists.drawn(editors, self.playlists)
        arms = range(self.playlists)
        header = Log([], tuple(arms), Pools.of([arms]), OBJECTIVES, lists.described())

        for span in spans(rounds, self.playlists * len(OBJECTIVES)):
            listeners = Listeners.drawn(visitors, len(span))
            means, rewards = lists.played(listeners, lists.fit(listeners), self.click_rate, luck)
            yield played_uniformly(header, logger, listeners.frame(), means, rewards)
