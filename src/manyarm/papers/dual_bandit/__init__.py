"""The experiment of Jeunen, Rohde, Vasile and Bompaire 2020, on policies that are trained on a log.

docs/reproduce.md gives the method, and where it departs from the paper.
"""

from typing import Any

from rich.console import RenderableType

from manyarm.errors import InputError, shown, whole
from manyarm.files import PathLike
from manyarm.logs.log import Log
from manyarm.papers.dual_bandit import experiment
from manyarm.papers.dual_bandit.claims import claims
from manyarm.papers.dual_bandit.findings import Findings
from manyarm.papers.dual_bandit.notes import STATEMENT, notes
from manyarm.papers.dual_bandit.plan import FULL, QUICK, Plan
from manyarm.papers.dual_bandit.tables import tables
from manyarm.papers.running import figure_paths
from manyarm.papers.showing import Run, page, plain

__all__ = ["Plan", "Reproduction", "reproduce"]


class Reproduction(Run[Findings]):
    def to_dict(self) -> dict[str, Any]:
        """Ready for JSON. A line has the CTR of each repeat at each size, and their means as its `curve`."""
        found = self.findings
        document = self.document("dual-bandit", True, STATEMENT, claims(found), notes(found, self.quick))
        for written, panel in zip(document["panels"], found.panels, strict=True):
            for name, line in panel.lines.items():
                written["lines"][name]["curve"] = plain(line.curve)
        return document

    def renderables(self) -> list[RenderableType]:
        return page(STATEMENT, tables(self.findings), notes(self.findings, self.quick), self.figures)


def reproduce(
    *,
    quick: bool = False,
    log: Log | None = None,
    seed: int = 0,
    folder: PathLike | None = None,
    plan: Plan | None = None,
) -> Reproduction:
    """Train the paper's eight objectives and our self-tuned one on simulated logs, and A/B test them.

    `plan` sets the sizes, repeats and grids: `Plan()` is the paper's whole protocol, of which the default is
    a part and `quick` a sketch. With `folder`, the figure is written there. A `log` is refused.
    """
    if log is not None:
        raise InputError(
            "dual-bandit takes no log: it judges policies by A/B tests in a simulator, and a real log has "
            "none. To compare them on your log, run: manyarm compare FILE --policy log-dual-bandit "
            "--policy mle --policy cb"
        )
    if plan is None:
        plan = QUICK if quick else FULL
    elif not isinstance(plan, Plan):
        raise InputError(f"plan is {shown(plan)}: give a Plan, such as Plan(sizes=[1000, 4000], repeats=3).")
    elif quick:
        raise InputError("quick is a plan of its own: give quick or plan, not both.")
    seed, paths = whole("seed", seed, 0), figure_paths(folder, ["dual-bandit-ctr.png"])
    findings = experiment.run(plan, seed)
    if paths:
        from manyarm.papers.dual_bandit.figures import draw

        draw(findings, *paths)
    return Reproduction(findings, bool(quick), seed, paths)
