"""The paper's two claims, judged in each panel from differences within repeats."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from manyarm.estimators.sums import Interval
from manyarm.evaluation.repeats import jackknifed, over_seeds
from manyarm.numerics.arrays import Floats
from manyarm.papers.dual_bandit.findings import Findings, Panel
from manyarm.papers.dual_bandit.methods import DUAL, LOG_FORMS, NAMES, OURS, RIVALS
from manyarm.papers.telling import CLOSE, FAILS, HOLDS, verdict_on

TIES, MIXED = "ties", "mixed"


class Lead(NamedTuple):
    """The highest CTR of one group of methods, less the highest of another."""

    size: int
    method: str
    rival: str
    lead: Interval
    verdict: str  # holds, fails, ties, or too close to call


class Unsteadiness(NamedTuple):
    plain: float
    log: float
    saved: Interval  # by the log form


class Steadiness(NamedTuple):
    method: str  # the log form
    scatter: Unsteadiness  # the deviation of CTR over repeats, as a root mean square over sizes
    falls: Unsteadiness  # the CTR that a repeat loses from each size to the next, summed; gains count as 0
    verdict: str  # holds, fails, mixed, or too close to call


class Claims(NamedTuple):
    panel: str
    steadier: list[Steadiness]
    best: list[Lead]  # Dual Bandit over its six rivals, at each size
    ours: list[Lead]  # not the paper's claim: the self-tuned policy over all eight


def claims(findings: Findings) -> list[Claims]:
    sizes = findings.plan.sizes
    return [
        Claims(
            panel.name,
            [_steadiness(panel, *forms) for forms in LOG_FORMS.items()],
            _leads(panel, DUAL, RIVALS, sizes),
            _leads(panel, [OURS], NAMES, sizes),
        )
        for panel in findings.panels
    ]


def _leads(panel: Panel, group: Sequence[str], rivals: Sequence[str], sizes: Sequence[int]) -> list[Lead]:
    leads = []
    for place, size in enumerate(sizes):
        ctrs = {name: np.array(line.ctrs)[:, place] for name, line in panel.lines.items()}
        means = {name: float(values.mean()) for name, values in ctrs.items()}
        pairs = np.array([[over_seeds(ctrs[one] - ctrs[rival]) for rival in rivals] for one in group])
        # One of the group must be clearly ahead of every rival, and not only of the highest.
        lead = Interval(*pairs.min(axis=1).max(axis=0).tolist())
        method, rival = (max(names, key=means.__getitem__) for names in (group, rivals))
        verdict = TIES if np.array_equal(ctrs[method], ctrs[rival]) else verdict_on(lead)
        leads.append(Lead(size, method, rival, lead, verdict))
    return leads


def _steadiness(panel: Panel, plain: str, log: str) -> Steadiness:
    ctrs = np.stack([panel.lines[plain].ctrs, panel.lines[log].ctrs], axis=1)  # repeats x 2 x sizes
    saved = jackknifed(lambda some: _scatter(some[:, 0]) - _scatter(some[:, 1]), ctrs)
    scatter = Unsteadiness(_scatter(ctrs[:, 0]), _scatter(ctrs[:, 1]), saved)
    plains, logs = np.maximum(-np.diff(ctrs), 0.0).sum(axis=2).T
    falls = Unsteadiness(float(plains.mean()), float(logs.mean()), over_seeds(plains - logs))
    clear = {verdict_on(it.saved) for it in (scatter, falls)} - {CLOSE}
    return Steadiness(log, scatter, falls, MIXED if clear == {HOLDS, FAILS} else next(iter(clear), CLOSE))


def _scatter(ctrs: Floats) -> float:
    return math.sqrt(ctrs.var(axis=0, ddof=1).mean())
