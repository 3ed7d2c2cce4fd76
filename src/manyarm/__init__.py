"""Contextual bandits: pick a policy from your logs with honest error bars, ship it, and let it learn."""

# Numba and Polars take most of a second to import, so each name is imported when first used.
lazy from manyarm import balance, models, policies, rules, situations, worlds
lazy from manyarm.bandit import Bandit, load
lazy from manyarm.decision import Decision, Decisions, Score, Standing, Why
lazy from manyarm.errors import InputError
lazy from manyarm.evaluation.check import check, screened
lazy from manyarm.evaluation.compare import compare
lazy from manyarm.evaluation.estimate import estimate
lazy from manyarm.evaluation.replay import replay
lazy from manyarm.evaluation.simulate import simulate
lazy from manyarm.logs.log import Log
lazy from manyarm.logs.read import read_log
lazy from manyarm.logs.views import ViewCounter, view_counts
lazy from manyarm.policies.policy import Policy

__version__ = "0.1.0"
__all__ = [
    "Bandit",
    "Decision",
    "Decisions",
    "InputError",
    "Log",
    "Policy",
    "Score",
    "Standing",
    "ViewCounter",
    "Why",
    "balance",
    "check",
    "compare",
    "estimate",
    "load",
    "models",
    "policies",
    "read_log",
    "replay",
    "rules",
    "screened",
    "simulate",
    "situations",
    "view_counts",
    "worlds",
]
