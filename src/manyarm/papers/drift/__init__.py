"""The experiments of Zeng, Wang, Mokhtari and Li 2016, on bandits that follow drift."""

from manyarm.papers.drift import experiment, figures, notes
from manyarm.papers.drift.experiment import Plan
from manyarm.papers.paper import Paper

__all__ = ["PAPER", "Plan"]

PAPER = Paper(
    full=experiment.FULL,
    quick=experiment.QUICK,
    in_world=experiment.in_world,
    on_log=experiment.on_log,
    tell=notes.account,
    figures={"ctr": figures.ctr, "tracking": figures.tracking, "cost": figures.costs},
)
