"""The experiment of Mehrotra, Xue and Lalmas 2020, on balancing listeners, artists and a platform."""

from manyarm.papers.gini import experiment, figures, notes
from manyarm.papers.gini.experiment import Plan
from manyarm.papers.paper import Paper

__all__ = ["PAPER", "Plan"]

PAPER = Paper(
    full=experiment.FULL,
    quick=experiment.QUICK,
    in_world=experiment.in_world,
    on_log="its optimum needs every playlist's true rewards, and a real log has none. To judge the policies "
    "on your log, run: manyarm compare FILE --reward A --reward B",
    tell=notes.account,
    figures={"lifts": figures.lifts, "correlations": figures.correlations},
)
