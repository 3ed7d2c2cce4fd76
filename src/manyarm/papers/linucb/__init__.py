"""The experiment of Li, Chu, Langford and Schapire 2010 (arXiv 1003.0146), by replay.

docs/reproduce.md gives the method, and where it departs from the paper.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.console import RenderableType

from manyarm.bandit import check_log
from manyarm.errors import whole
from manyarm.files import PathLike
from manyarm.logs.log import Log
from manyarm.papers.linucb import published
from manyarm.papers.linucb.experiment import run
from manyarm.papers.linucb.findings import Findings
from manyarm.papers.linucb.notes import notes, statement
from manyarm.papers.linucb.tables import tables
from manyarm.papers.running import figure_paths
from manyarm.papers.showing import page, plain
from manyarm.result import Result
from manyarm.worlds import NewsWorld

__all__ = ["Reproduction", "reproduce"]

_FIGURES = ("linucb-tuning.png", "linucb-data-size.png")


@dataclass(frozen=True)
class Reproduction(Result):
    findings: Findings
    simulated: bool
    quick: bool
    seed: int
    figures: tuple[Path, ...]

    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON. A value that no row matched is None."""
        return {
            "paper": "linucb",
            "simulated": self.simulated,
            "quick": self.quick,
            "seed": self.seed,
            "data": statement(self.findings, self.simulated),
            **plain(self.findings),
            "published": published.as_dict(),
            "notes": notes(self.findings, self.simulated),
            "figures": list(map(str, self.figures)),
        }

    def renderables(self) -> list[RenderableType]:
        found = self.findings, self.simulated
        return page(statement(*found), tables(*found), notes(*found), self.figures)


def reproduce(
    *, quick: bool = False, log: Log | None = None, seed: int = 0, folder: PathLike | None = None
) -> Reproduction:
    """Tune each of the paper's policies on the early part of a log, and replay it on the rest.

    With no `log`, the data is simulated. `quick` uses fewer data sizes, a coarser grid and, if simulating,
    fewer rows. With `folder`, two figures are written there.
    """
    seed, simulated = whole("seed", seed, 0), log is None
    if log is not None:
        check_log(log)
    paths = figure_paths(folder, _FIGURES)
    if log is None:
        # Lighter traffic than the paper's: if few articles came and went, luck with them would decide it all.
        rows, days = (2_400_000, 2.5) if quick else (10_000_000, 5.0)
        log = NewsWorld(days=days, paper_features=True).log(rows, seed)
    sizes, grid_points = (published.SIZES, 4) if quick else (published.ALL_SIZES, 5)
    findings = run(log, sizes, grid_points, seed)
    if paths:
        from manyarm.papers.linucb.figures import draw

        draw(findings, simulated, *paths)
    return Reproduction(findings, simulated, bool(quick), seed, paths)
