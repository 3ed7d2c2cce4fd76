"""The experiment of Jeunen, Rohde, Vasile and Bompaire 2020, on policies that are trained on a log."""

from manyarm.papers.dual_bandit import experiment, figures, notes
from manyarm.papers.dual_bandit.plan import FULL, QUICK, Plan
from manyarm.papers.paper import Paper

__all__ = ["PAPER", "Plan"]

PAPER = Paper(
    full=FULL,
    quick=QUICK,
    in_world=experiment.in_world,
    on_log="it judges policies by A/B tests in a simulator, and a real log has none. To compare them on your "
    "log, run: manyarm compare FILE --policy log-dual-bandit --policy mle --policy cb",
    tell=notes.account,
    figures={"ctr": figures.ctr},
)
