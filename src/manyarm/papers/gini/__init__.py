"""The experiment of Mehrotra, Xue and Lalmas 2020, on balancing listeners, artists and a platform.

docs/reproduce.md gives the method, and where it departs from the paper.
"""

from typing import Any

from rich.console import RenderableType

from manyarm.errors import InputError, whole
from manyarm.files import PathLike
from manyarm.logs.log import Log
from manyarm.papers.gini import experiment
from manyarm.papers.gini.claims import claims
from manyarm.papers.gini.findings import Findings
from manyarm.papers.gini.tables import STATEMENT, notes, tables
from manyarm.papers.running import figure_paths
from manyarm.papers.showing import Run, page

__all__ = ["Reproduction", "reproduce"]


class Reproduction(Run[Findings]):
    def to_dict(self) -> dict[str, Any]:
        return self.document("gini", True, STATEMENT, claims(self.findings), notes(self.quick))

    def renderables(self) -> list[RenderableType]:
        return page(STATEMENT, tables(self.findings), notes(self.quick), self.figures)


def reproduce(
    *, quick: bool = False, log: Log | None = None, seed: int = 0, folder: PathLike | None = None
) -> Reproduction:
    """Tune MO-LinCB and its baselines, and judge them beside `gini` in a simulated music service.

    With `folder`, the figures are written there. A `log` is refused.
    """
    if log is not None:
        raise InputError(
            "gini takes no log: its optimum needs every playlist's true rewards, and a real log has none. "
            "To judge the policies on your log, run: manyarm compare FILE --reward A --reward B"
        )
    seed = whole("seed", seed, 0)
    paths = figure_paths(folder, ["gini-lifts.png", "gini-correlations.png"])
    findings = experiment.run(experiment.QUICK if quick else experiment.FULL, seed)
    if paths:
        from manyarm.papers.gini.figures import draw

        draw(findings, *paths)
    return Reproduction(findings, bool(quick), seed, paths)
