"""The contenders, each in a module that only its own environment can import."""

import copy
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from workload import Rows, Shape

Timed = Callable[[], Any]


class Entry(NamedTuple):
    module: str
    class_name: str
    package: str


CONTENDERS = {
    "manyarm": Entry("manyarm", "LinUCB", "manyarm"),
    "manyarm-auto": Entry("manyarm", "Auto", "manyarm"),
    "numpy": Entry("numpy", "Tuned", "numpy"),
    "vowpalwabbit": Entry("vowpalwabbit", "OneLine", "vowpalwabbit"),
    "vowpalwabbit-adf": Entry("vowpalwabbit", "LinePerArm", "vowpalwabbit"),
    "vowpalwabbit-text": Entry("vowpalwabbit", "TextLines", "vowpalwabbit"),
    "obp": Entry("obp", "Obp", "obp"),
    "contextualbandits": Entry("contextualbandits", "ContextualBandits", "contextualbandits"),
    "mabwiser": Entry("mabwiser", "MabWiser", "mabwiser"),
    "bayesianbandits": Entry("bayesianbandits", "BayesianBandits", "bayesianbandits"),
    "river": Entry("river", "River", "river"),
}


class Contender:
    """Each path is a method that gets ready, off the clock, and returns the call to be timed.

    `fit(rows)` starts from nothing, and its call returns the model. `rounds`, `dicts`, `choose_many` and
    `replay` take `(model, rows)`. A library that has no such path leaves the method out.
    """

    blas_threads: tuple[int, ...] = (1, 2)
    # For a path, the ways of doing it to try. The one being timed is `route`, and the best counts.
    routes: ClassVar[dict[str, tuple[str, ...]]] = {}
    route = ""
    # Whether replay takes its pool from the arms in the log, so that too short a log would be easier.
    pool_from_log = False

    def __init__(self, shape: Shape, training: Rows, scratch: Path) -> None:
        self.shape, self.training, self.scratch = shape, training, scratch
        self.arms = list(range(shape.arms))

    def fit(self, rows: Rows) -> Timed:
        raise NotImplementedError

    @cached_property
    def trained(self) -> Any:
        return self.fit(self.training)()

    def model_for(self, path: str) -> Any:
        """A trained model that this path may change."""
        return self.trained if path == "choose_many" else copy.deepcopy(self.trained)
