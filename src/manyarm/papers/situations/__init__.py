"""The experiment of Bouneffouf, Bouzeghoub and Gançarski 2012, on exploring less in critical situations."""

from manyarm.papers.paper import Paper
from manyarm.papers.situations import experiment, figures, notes
from manyarm.papers.situations.experiment import Plan

__all__ = ["PAPER", "Plan"]

PAPER = Paper(
    full=experiment.FULL,
    quick=experiment.QUICK,
    in_world=experiment.in_world,
    on_log="its regret needs every document's true click rate, and a real log has none. To judge the policy "
    "on your log, run: manyarm compare FILE --policy "
    "contextual-epsilon:ontologies=TREES.toml,critical=KEY:CONCEPT",
    tell=notes.account,
    figures={"ctr": figures.ctr, "threshold": figures.threshold},
)
