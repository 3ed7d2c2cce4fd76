"""The experiment of Bouneffouf, Bouzeghoub and Gançarski 2012, on exploring less in critical situations.

docs/reproduce.md gives the method, and where it departs from the paper.
"""

from typing import Any

from rich.console import RenderableType

from manyarm.errors import InputError, whole
from manyarm.files import PathLike
from manyarm.logs.log import Log
from manyarm.papers.running import figure_paths
from manyarm.papers.showing import Run, page
from manyarm.papers.situations import experiment
from manyarm.papers.situations.claims import claims
from manyarm.papers.situations.findings import Findings
from manyarm.papers.situations.notes import STATEMENT, notes
from manyarm.papers.situations.tables import tables

__all__ = ["Reproduction", "reproduce"]


class Reproduction(Run[Findings]):
    def to_dict(self) -> dict[str, Any]:
        found = self.findings
        return self.document("situations", True, STATEMENT, claims(found), notes(found, self.quick))

    def renderables(self) -> list[RenderableType]:
        return page(STATEMENT, tables(self.findings), notes(self.findings, self.quick), self.figures)


def reproduce(
    *, quick: bool = False, log: Log | None = None, seed: int = 0, folder: PathLike | None = None
) -> Reproduction:
    """Tune two contextual policies and four baselines, and judge their lists of ten in a simulated diary.

    With `folder`, the figures are written there. A `log` is refused.
    """
    if log is not None:
        raise InputError(
            "situations takes no log: its regret needs every document's true click rate, and a real log has "
            "none. To judge the policy on your log, run: manyarm compare FILE --policy "
            "contextual-epsilon:ontologies=TREES.toml,critical=KEY:CONCEPT"
        )
    seed = whole("seed", seed, 0)
    paths = figure_paths(folder, ["situations-ctr.png", "situations-threshold.png"])
    findings = experiment.run(experiment.QUICK if quick else experiment.FULL, seed)
    if paths:
        from manyarm.papers.situations.figures import draw

        draw(findings, *paths)
    return Reproduction(findings, bool(quick), seed, paths)
