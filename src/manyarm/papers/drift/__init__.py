"""The experiments of Zeng, Wang, Mokhtari and Li 2016, on bandits that follow drift.

docs/reproduce.md gives the method, and where it departs from the paper.
"""

from typing import Any

from rich.console import RenderableType

from manyarm.bandit import check_log
from manyarm.errors import whole
from manyarm.files import PathLike
from manyarm.logs.log import Log
from manyarm.papers.drift import experiment
from manyarm.papers.drift.findings import Findings
from manyarm.papers.drift.notes import claims, notes, statement
from manyarm.papers.drift.tables import tables
from manyarm.papers.running import figure_paths
from manyarm.papers.showing import Run, page

__all__ = ["Reproduction", "reproduce"]

_FIGURES = ("ctr", "tracking", "cost")


class Reproduction(Run[Findings]):
    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON. A value that no row matched is None."""
        found = self.findings
        return self.document(
            "drift", found.simulated, statement(found), claims(found), notes(found, self.quick)
        )

    def renderables(self) -> list[RenderableType]:
        found = self.findings
        return page(statement(found), tables(found), notes(found, self.quick), self.figures)


def reproduce(
    *, quick: bool = False, log: Log | None = None, seed: int = 0, folder: PathLike | None = None
) -> Reproduction:
    """Tune the paper's policies and ours, and measure their CTR, their tracking and their cost.

    With a `log`, it is replayed, and nothing is simulated. `quick` tunes less and, if simulating, uses fewer
    events and seeds. With `folder`, figures are written there.
    """
    seed, plan = whole("seed", seed, 0), experiment.QUICK if quick else experiment.FULL
    if log is not None:
        check_log(log)
    paths = figure_paths(folder, [f"drift-{name}.png" for name in _FIGURES])
    findings = experiment.on_worlds(plan, seed) if log is None else experiment.on_log(plan, log, seed)
    if paths:
        from manyarm.papers.drift.figures import draw

        paths = draw(findings, *paths)
    return Reproduction(findings, bool(quick), seed, paths)
