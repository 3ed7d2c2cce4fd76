"""The experiment of Li, Chu, Langford and Schapire 2010 (arXiv 1003.0146), by replay."""

from manyarm.papers.linucb import experiment, figures, notes
from manyarm.papers.linucb.experiment import Plan
from manyarm.papers.paper import Paper

__all__ = ["PAPER", "Plan"]

PAPER = Paper(
    full=experiment.FULL,
    quick=experiment.QUICK,
    in_world=experiment.in_world,
    on_log=experiment.on_log,
    tell=notes.account,
    figures={"tuning": figures.tuning, "data-size": figures.sizes},
)
