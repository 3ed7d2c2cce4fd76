"""From a log's rows to the scores that a `Trained` model serves."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from manyarm.logs.support import FEWEST_REWARDS, unusual
from manyarm.models.trained import Trained
from manyarm.numerics.arrays import Floats, spread_over
from manyarm.progress import reporter
from manyarm.training.bends import Bends
from manyarm.training.calibration import calibrated
from manyarm.training.focus import Focus
from manyarm.training.heldout import PARTS, Split
from manyarm.training.losses import Loss, Terms
from manyarm.training.rows import Rows
from manyarm.training.solver import Solution, solve
from manyarm.training.tuning import tuned, untuned

_MOST_TUNING_ROWS = 2_000_000
_TOLERANCE = 0.01


class Scores(NamedTuple):
    """Logits, whose terms are a constant, the closeness to each landmark, and the features."""

    own: Floats  # arms x terms
    shared: Floats  # (a constant, item features) x terms
    affinities: Floats


def settled(model: Trained, rows: Rows, splits: Iterable[Split]) -> tuple[Trained, str | None]:
    """`model` with every option set, and how rows were held out, if any split had rewards enough."""
    used, telling = spread_over(len(rows), _MOST_TUNING_ROWS), unusual(rows.column("rewards"))
    for split in splits:
        kept, held = used[~split.held[used]], used[split.held[used]]
        if (
            min(np.count_nonzero(telling[kept]), PARTS * np.count_nonzero(telling[held]))
            >= FEWEST_REWARDS // 2
        ):
            return tuned(model, rows.only(kept), rows.only(held), bool(_focus_for(model, rows))), split.by
    return untuned(model, rows), None


def _focus_for(model: Trained, rows: Rows) -> Focus | None:
    """Without L2 there is no prior to share out."""
    return None if model.l2 == 0 else Focus.learned(rows)


def bends_for(model: Trained, rows: Rows) -> Bends | None:
    if not model.landmarks:
        return None
    if focus := _focus_for(model, rows):
        return Bends.learned(focus.applied_to(rows), model.landmarks).unfocused(focus)
    return Bends.learned(rows, model.landmarks)


def trained(model: Trained, rows: Rows, bends: Bends | None) -> tuple[Scores, Solution]:
    """`model` must have every option set, and the rewards must vary."""
    focus = _focus_for(model, rows)
    if bends:
        rows, focus = bends.added_to(rows), focus and focus.behind(len(bends.landmarks))
    rows = focus.applied_to(rows) if focus else rows
    report = reporter("Training", model.iterations)
    solution = solve(Loss(Terms(rows, model), model), model.iterations, _TOLERANCE, report=report)
    report(model.iterations)
    weights = solution.weights if model.alpha == 1.0 else calibrated(solution.weights, rows)
    tables = [np.zeros((len(weights.own), 1 + rows.width)), weights.shared]
    weights.own_part(tables[0])[:] = weights.own
    tables = list(map(focus.restored, tables)) if focus else tables
    own, shared = map(bends.unwhitened, tables) if bends else tables
    return Scores(own, shared, weights.affinities), solution
