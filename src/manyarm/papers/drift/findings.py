"""What the experiment measures. Every CTR is relative to the random policy's on the same rounds."""

from dataclasses import dataclass

from manyarm.estimators.sums import Interval


@dataclass(frozen=True)
class Line:
    method: str
    role: str
    policy: str
    ctr: Interval
    lift: Interval | None  # over the contest's best baseline
    curve: list[Interval]  # the CTR in each of equal windows of rounds
    lift_curve: list[Interval]
    tuning: dict[str, float]  # the CTR of each policy that was tried


@dataclass(frozen=True)
class Contest:
    """The policies' CTRs on one kind of data."""

    by: str  # simulation or replay
    world: str | None  # None for a user's log
    arms: int
    rounds: int
    seeds: int
    random_ctr: float  # the one CTR that is absolute
    best_baseline: str | None
    lines: list[Line]
    left_out: dict[str, str]  # each method that the data cannot support, and why

    @property
    def name(self) -> str:
        return contest_name(self.by, self.world)


def contest_name(by: str, world: str | None) -> str:
    return f"{by} of {world} tastes" if world else by


@dataclass(frozen=True)
class Track:
    """How close one model keeps to the true weights."""

    model: str
    role: str
    policy: str
    error: Interval  # the root mean square, over arms, features and moments
    gain: Interval  # the share of the still model's error that it saves
    coverage: float  # of its 95% intervals
    # One weight over time, for the first seed.
    means: list[float]
    sds: list[float]


@dataclass(frozen=True)
class Tracking:
    world: str
    rounds: int
    truth: list[float]
    tracks: list[Track]


@dataclass(frozen=True)
class Cost:
    method: str
    particles: int
    microseconds: Interval  # of CPU time for each round


@dataclass(frozen=True)
class Findings:
    """A real log has no truth, so with one there is only replay, and no `tracking`."""

    contests: list[Contest]
    tracking: list[Tracking]
    costs: list[Cost]  # in the manner of the first contest
    log_notes: list[str]

    @property
    def simulated(self) -> bool:
        return self.contests[0].world is not None

    @property
    def cost_unit(self) -> str:
        return f"round on {self.contests[0].arms} arms" if self.simulated else "matched row"
