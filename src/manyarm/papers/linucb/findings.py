"""What the experiment measures. Every CTR is relative to the random policy's on the same rows."""

from dataclasses import dataclass

from manyarm.papers.ctr import Ctr
from manyarm.papers.linucb.methods import METHODS, Method


@dataclass(frozen=True)
class Trial:
    """One replay, with the tuned option at `setting`."""

    setting: float
    deployment: Ctr
    learning: Ctr


@dataclass(frozen=True)
class Line(Trial):
    """A method on the evaluation part, at the setting that did best in `tuning`."""

    method: str
    policy: str
    size: float  # the share of matched rows that it learned from
    tuning: list[Trial]


@dataclass(frozen=True)
class Findings:
    tuning_rows: int
    evaluation_rows: int
    arms: int
    mean_pool: float
    random_ctr: float  # the one CTR that is absolute
    sizes: list[float]
    omniscient: Ctr
    lines: list[Line]
    left_out: dict[str, str]  # each method or size that the log cannot support, and why
    log_notes: list[str]
    simulated: bool = False

    @property
    def methods(self) -> list[Method]:
        return [method for method in METHODS if method.name not in self.left_out]

    def line(self, method: str, size: float) -> Line:
        return next(one for one in self.lines if (one.method, one.size) == (method, size))
