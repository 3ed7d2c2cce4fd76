"""Contextual bandits: pick a policy from your logs with honest error bars, ship it, and let it learn."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from manyarm import balance, models, policies, rules, situations, worlds
    from manyarm.bandit import Bandit, load
    from manyarm.cluster.session import Cluster
    from manyarm.decision import Decision, Decisions, Score, Standing, Why
    from manyarm.errors import InputError
    from manyarm.evaluation.check import check, screened
    from manyarm.evaluation.compare import compare
    from manyarm.evaluation.estimate import estimate
    from manyarm.evaluation.replay import replay
    from manyarm.evaluation.simulate import simulate, simulate_each
    from manyarm.logs.log import Log
    from manyarm.logs.read import read_log
    from manyarm.logs.views import ViewCounter, view_counts
    from manyarm.policies.policy import Policy

__version__ = "0.1.0"
__all__ = [
    "Bandit",
    "Cluster",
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
    "simulate_each",
    "situations",
    "view_counts",
    "worlds",
]

# Numba and Polars take most of a second to import, so each name is imported when first used.
_MODULES = {
    "Bandit": "bandit",
    "Cluster": "cluster.session",
    "Decision": "decision",
    "Decisions": "decision",
    "InputError": "errors",
    "Log": "logs.log",
    "Policy": "policies.policy",
    "Score": "decision",
    "Standing": "decision",
    "Why": "decision",
    "ViewCounter": "logs.views",
    "check": "evaluation.check",
    "compare": "evaluation.compare",
    "estimate": "evaluation.estimate",
    "load": "bandit",
    "read_log": "logs.read",
    "replay": "evaluation.replay",
    "screened": "evaluation.check",
    "simulate": "evaluation.simulate",
    "simulate_each": "evaluation.simulate",
    "view_counts": "logs.views",
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'manyarm' has no attribute {name!r}")
        module = importlib.import_module(f"manyarm.{_MODULES.get(name, name)}")
        globals()[name] = getattr(module, name) if name in _MODULES else module
        return globals()[name]
