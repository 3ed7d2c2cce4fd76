"""What the experiment measures. Every CTR is relative to the random policy's on the same rows."""

from dataclasses import dataclass

from manyarm.papers.linucb.methods import METHODS, Method
from manyarm.papers.parts import Ctr


@dataclass(frozen=True)
class Run:
    """One replay, with the tuned option at `setting`."""

    setting: float
    deployment: Ctr
    learning: Ctr


@dataclass(frozen=True)
class Result(Run):
    """A method on the evaluation part, at the setting that did best in `tuning`."""

    method: str
    policy: str
    size: float  # the share of matched rows that it learned from
    tuning: list[Run]


@dataclass(frozen=True)
class Findings:
    tuning_rows: int
    evaluation_rows: int
    arms: int
    mean_pool: float
    random_ctr: float  # the one CTR that is absolute
    sizes: list[float]
    omniscient: Ctr
    results: list[Result]
    left_out: dict[str, str]  # each method or size that the log cannot support, and why
    log_notes: list[str]

    @property
    def methods(self) -> list[Method]:
        return [method for method in METHODS if method.name not in self.left_out]

    def result(self, method: str, size: float) -> Result:
        return next(one for one in self.results if (one.method, one.size) == (method, size))
