"""The papers' experiments. docs/reproduce.md gives each one's method, and where it departs from the paper."""

import importlib
from typing import Any

from manyarm.bandit import check_log
from manyarm.errors import InputError, shown, unknown_name, whole
from manyarm.files import PathLike, check_output, replacing
from manyarm.logs.log import Log
from manyarm.papers.paper import Paper
from manyarm.report.reproduction import Reproduction
from manyarm.worlds.writing import output_folder

__all__ = ["PAPERS", "reproduce"]

# Each has a package here, with a `PAPER`.
PAPERS = ("linucb", "drift", "situations", "dual-bandit", "gini")


def reproduce(
    paper: str,
    *,
    quick: bool = False,
    log: Log | None = None,
    seed: int = 0,
    folder: PathLike | None = None,
    plan: Any = None,
) -> Reproduction:
    """Run a paper's experiment: in a simulated world, or for `linucb` and `drift` on a `log`.

    `quick` is a sketch of a few seconds. `plan`, the `Plan` of that paper's package, sets any other size.
    With `folder`, the figures are written there.
    """
    if paper not in PAPERS:
        raise unknown_name("paper", paper, PAPERS)
    own: Paper[Any, Any] = importlib.import_module(f"{__name__}.{paper.replace('-', '_')}").PAPER
    plan, seed = _plan(own, plan, quick), whole("seed", seed, 0)
    if log is not None:
        if isinstance(own.on_log, str):
            raise InputError(f"{paper} takes no log: {own.on_log}")
        check_log(log)
    # A place that cannot be written is refused before the long work.
    paths = {} if folder is None else {it: output_folder(folder) / f"{paper}-{it}.png" for it in own.figures}
    for path in paths.values():
        check_output(path)
    findings = own.in_world(plan, seed) if log is None else own.on_log(plan, log, seed)  # type: ignore[operator]
    written = []
    for name, path in paths.items():
        if figure := own.figures[name](findings):
            with replacing(path) as stream:
                figure.savefig(stream, format="png", dpi=130)
            written.append(path)
    return Reproduction(paper, log is None, bool(quick), seed, findings, own.tell(findings), tuple(written))


def _plan[P](paper: Paper[P, Any], plan: object, quick: bool) -> P:
    if plan is None:
        return paper.quick if quick else paper.full
    if not isinstance(plan, kind := type(paper.full)):
        raise InputError(f"plan is {shown(plan)}: give a {kind.__module__}.Plan.")
    if quick:
        raise InputError("quick is a plan of its own: give quick or plan, not both.")
    return plan
