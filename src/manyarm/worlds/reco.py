"""The world of RecoGym v1 (Rohde et al. 2018), in which users browse a shop and are shown its products."""

import math
import sys
from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from manyarm.errors import InputError, shown, unknown_name, whole
from manyarm.logs.log import Chunk, Log, Pools
from manyarm.numerics.arrays import Floats, Ints, floats
from manyarm.numerics.running_counts import running_counts
from manyarm.worlds import visits
from manyarm.worlds.base import Rounds, World, check_flag, spans, streams
from manyarm.worlds.catalogue import FACTORS, Catalogue, click_rate
from manyarm.worlds.visits import Crowd, Tape, advance

if TYPE_CHECKING:
    import polars as pl

LOGGERS = {
    "uniform": visits.UNIFORM,
    "popularity": visits.POPULARITY,
    "epsilon-greedy": visits.EPSILON_GREEDY,
}

# The streams of a seed. A test never meets the users of a log.
_LOGGED, _TESTED = 0, 1
# Tape for each user: a little over the mean length of a visit.
_ROOM = 128
# A user's share of a block, which makes a chunk of about 160,000 rows.
_USER_CELLS = 512


class Chooser(Protocol):
    """A `Bandit`, or anything else whose answer has `arms`: a product for each row of view counts."""

    def choose_many(self, contexts: Any, /) -> Any: ...


class ClickRate(NamedTuple):
    """The mean true click rate of so many bandit events, with a 95% interval over users."""

    value: float
    low: float
    high: float
    events: int


@dataclass(frozen=True)
class RecoWorld(World):
    """Products 0, 1, ... are the arms, and a context counts the user's organic views of each so far.

    `flips` pairs of similar products trade their click rates, so that what users view can mislead. The
    default is `products // 2`. `catalogue` seeds the products; the seed of a run draws only the users.
    """

    products: int = 10
    flips: int | None = None
    _: KW_ONLY
    catalogue: int = 42

    def __post_init__(self) -> None:
        pairs = whole("products", self.products, 2) // 2
        object.__setattr__(self, "flips", pairs if self.flips is None else self.flips)
        for field, most in (("flips", pairs), ("catalogue", 2**32 - 1)):
            if whole(field, value := getattr(self, field), 0) > most:
                raise InputError(f"{field} is {shown(value)}: it must be at most {most}.")

    def click_rates(self, tastes: Any) -> Floats:
        """The truth, as rows x products, for rows of five hidden tastes. A new user's are standard normal."""
        table = floats("tastes", tastes, 2)
        if table.shape[1] != FACTORS:
            raise InputError(f"tastes has shape {table.shape}: give {FACTORS} numbers in each row.")
        return click_rate(table @ self._catalogue.click_factors + self._catalogue.click_bases)

    def events(self, users: int, logger: str = "uniform", seed: int = 0) -> pl.DataFrame:
        """Every organic and bandit event, by user and time. A time counts the user's earlier events."""
        import polars as pl

        frames = []
        for span, crowd, tape in self._recorded(users, logger, seed):
            starts = np.cumsum(crowd.clocks) - crowd.clocks
            columns = {
                "user": np.repeat(span, crowd.clocks),
                "time": np.arange(len(tape.items)) - np.repeat(starts, crowd.clocks),
                "kind": pl.Series(["organic", "bandit"], dtype=pl.Enum(["organic", "bandit"])).gather(
                    tape.bandit.astype(np.uint32)
                ),
                "item": tape.items,
                "click": tape.clicks.astype(np.int8),
                "propensity": tape.propensities,
            }
            outcomes = pl.when(pl.Series(tape.bandit)).then(pl.col("click", "propensity")).name.keep()
            frames.append(pl.DataFrame(columns).with_columns(outcomes))
        return pl.concat(frames)

    def logged(self, users: int, logger: str = "uniform", seed: int = 0) -> Log:
        """The bandit events among the same `events`, with sparse contexts."""
        chunks = [self._chunk(*part) for part in self._recorded(users, logger, seed) if part[1].shown.any()]
        if not chunks:
            raise _nothing_shown(users)
        return replace(self._header, chunks=chunks)

    def blocks(self, rounds: int, seed: int) -> Iterator[Rounds]:
        """The visits follow the uniform logger's clicks, so that they are the same whoever plays."""
        left = whole("rounds", rounds, 1)
        for span, crowd, tape in self._recorded(sys.maxsize, "uniform", seed):
            chunk = self._chunk(span, crowd, tape)[:left]
            events = np.flatnonzero(tape.bandit)
            for rows in spans(len(chunk), self.products) if len(chunk) else ():
                part, means = chunk[rows], self.click_rates(tape.tastes[events[rows]])
                rewards = (tape.luck[events[rows], None] < means).astype(np.float64)
                dense = replace(part, contexts=np.asarray(part.contexts))
                yield Rounds(replace(self._header, chunks=[dense]), means, rewards[:, :, None])
            if not (left := left - len(chunk)):
                return

    def ab_test(
        self, policy: str | Chooser, users: int, seed: int = 0, *, deterministic: bool = False
    ) -> ClickRate:
        """A policy's click rate on new users, whose visits follow its own clicks. It learns nothing.

        `policy` is a logger's name, "skyline" or a `Chooser`. With `deterministic`, a chooser is asked once
        for each run of bandit events, within which the context does not change.
        """
        check_flag("deterministic", deterministic)
        if isinstance(policy, str):
            chooser = _named("policy", policy, LOGGERS | {"skyline": visits.SKYLINE})
        elif hasattr(policy, "choose_many"):
            chooser = visits.ASK_ONCE if deterministic else visits.ASK_EACH
        else:
            raise InputError(f"policy is {shown(policy)}: give a Bandit, a logger's name or 'skyline'.")
        key, tape, earned, events = _key(seed, _TESTED), Tape.of(0), [], []
        for span in spans(whole("users", users, 2), self.products):
            crowd = Crowd.of(len(span), self.products)
            waiting, arms = np.arange(len(span)), np.full(len(span), -1)
            while True:
                advance(self._catalogue, crowd, tape, key, span[0], chooser, waiting, arms)
                waiting = waiting[crowd.states[waiting] != visits.GONE]
                if isinstance(policy, str) or not len(waiting):
                    break
                arms = self._asked(policy, crowd.counts.take(waiting, axis=0))
            earned.append(crowd.earned)
            events.append(crowd.shown)
        return _ratio(np.concatenate(earned), np.concatenate(events))

    @cached_property
    def _catalogue(self) -> Catalogue:
        return Catalogue.drawn(self.products, self.flips or 0, self.catalogue)

    @cached_property
    def _header(self) -> Log:
        return Log([], tuple(range(self.products)), Pools.of([range(self.products)]), ("click",))

    def _recorded(self, users: int, logger: str, seed: int) -> Iterator[tuple[Ints, Crowd, Tape]]:
        """Whole visits, a bounded number of users at a time."""
        chooser, key = _named("logger", logger, LOGGERS), _key(seed, _LOGGED)
        for span in spans(whole("users", users, 1), max(self.products, _USER_CELLS)):
            everyone, unasked = np.arange(len(span)), np.full(len(span), -1)
            room, events = 0, _ROOM * len(span)
            # Visits that overrun the tape are played again, on one of their exact length.
            while events > room:
                room = events
                crowd, tape = Crowd.of(len(span), self.products), Tape.of(room)
                events = advance(self._catalogue, crowd, tape, key, span[0], chooser, everyone, unasked)
            yield span, crowd, Tape._make(column[:events] for column in tape)

    def _chunk(self, span: Ints, crowd: Crowd, tape: Tape) -> Chunk:
        rows, views = np.flatnonzero(tape.bandit), np.flatnonzero(~tape.bandit)
        firsts = views - np.arange(len(views))
        stops = np.repeat(np.cumsum(crowd.shown), crowd.clocks - crowd.shown)
        return Chunk(
            contexts=running_counts(tape.items[views], firsts, stops, (len(rows), self.products)),
            arms=tape.items[rows],
            rewards=tape.clicks[rows, None].astype(np.float64),
            propensities=tape.propensities[rows],
            pools=np.zeros(len(rows), np.int64),
            users=np.repeat(span, crowd.shown),
        )

    def _asked(self, policy: Chooser, contexts: Floats) -> Ints:
        arms = np.asarray(policy.choose_many(contexts).arms)
        if arms.shape != (len(contexts),):
            raise InputError(
                f"policy chose arms of shape {arms.shape} for {len(contexts):,} contexts: give one for each."
            )
        numbers = arms
        if arms.dtype.kind not in "iu":
            by_text = {str(product): product for product in range(self.products)}
            numbers = np.array([by_text.get(str(arm), -1) for arm in arms.tolist()])
        if numbers.min() < 0 or numbers.max() >= self.products:
            stray = arms[(numbers < 0) | (numbers >= self.products)].tolist()[0]
            raise InputError(f"policy chose {shown(stray)}: its arms must be among 0 to {self.products - 1}.")
        return numbers.astype(np.int64)


def _named(field: str, name: object, known: Mapping[str, int]) -> int:
    if not isinstance(name, str) or name not in known:
        raise unknown_name(field, name, known)
    return known[name]


def _key(seed: int, stream: int) -> int:
    return int(streams(seed, 2)[stream].integers(2**63))


def _ratio(earned: Floats, events: Ints) -> ClickRate:
    users, total = len(events), int(events.sum())
    if not total:
        raise _nothing_shown(users)
    value = float(earned.sum()) / total
    error = math.sqrt(np.square(earned - value * events).sum() * users / (users - 1)) / total
    margin = NormalDist().inv_cdf(0.975) * error
    return ClickRate(value, value - margin, value + margin, total)


def _nothing_shown(users: int) -> InputError:
    return InputError(f"users is {users}, and each left before a product was shown: ask for more.")
