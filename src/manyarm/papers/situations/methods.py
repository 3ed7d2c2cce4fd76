"""The policies that are compared, and the settings that tuning tries: equally many for each."""

from collections.abc import Callable, Mapping
from typing import Any

from manyarm.models import Cases
from manyarm.policies import Policy, contextual_epsilon, contextual_ucb
from manyarm.rules import EGGreedy, EpsilonDecreasing, EpsilonFirst, EpsilonGreedy
from manyarm.worlds import DiaryWorld

GREEDY, FIRST, DECREASING, EG = BASELINES = "ε-greedy", "ε-first", "ε-decreasing", "EG-greedy"
CONTEXTUAL, DIRECTED = GUARDED = "contextual ε", "contextual UCB"
# Further lines. A safest one has the settings with the least critical regret in tuning.
SAFEST_BASELINE, SAFEST_GUARDED = "safest baseline", "safest contextual"
DEFAULTS = {method: f"{method}, defaults" for method in GUARDED}
# As in the paper, these have the threshold of the best precision.
PICKED, GROWING = "contextual ε, picked", "contextual ε, growing"
# Yardsticks, which know more than a policy can. The oracles show the true best ten for a kind of traffic.
HEAD_START, ONE_LIST, BY_ACTIVITY = "head start", "oracle, one list", "oracle by activity"

_PRESETS: dict[str, Callable[..., Policy]] = {CONTEXTUAL: contextual_epsilon, DIRECTED: contextual_ucb}
_RULES: dict[str, Any] = {
    GREEDY: EpsilonGreedy,
    FIRST: EpsilonFirst,
    DECREASING: EpsilonDecreasing,
    EG: EGGreedy,
}
# Every method tries each of its six settings with each of these case bases.
_MODELS: tuple[dict[str, float], ...] = ({"prior": 0.1}, {"prior": 0.03, "neighbours": 20})
# A short search takes the first few, so those are spread out.
_EPSILONS = (0.1, 0.03, 0.2, 0.015, 0.06, 0.14)
_SHARES = (0.01, 0.003, 0.03, 0.02, 0.05, 0.1)
_RANGES = ((0.06, 0.51), (0.01, 0.1), (0.02, 0.2))
_GUARDS = ((0.3, 0.8), (0.15, 0.6), (0.5, 1.0), (0.5, 0.8), (0.3, 1.0), (0.3, 0.6))
_ALPHAS = (3.0, 2.0, 4.0, 2.5, 3.5, 1.5)


def settings(rewards: int) -> dict[str, list[dict[str, float]]]:
    """For a run of so many rewards, which the baselines are told."""
    rules: dict[str, list[dict[str, float]]] = {
        GREEDY: [{"epsilon": it} for it in _EPSILONS],
        FIRST: [{"epsilon": it, "horizon": rewards} for it in _EPSILONS],
        DECREASING: [{"epsilon0": round(it * rewards)} for it in _SHARES],
        EG: [
            {"lowest": lowest, "highest": highest, "horizon": horizon}
            for horizon in (rewards, rewards // 100)
            for lowest, highest in _RANGES
        ],
        CONTEXTUAL: [{"max_epsilon": most, "threshold": threshold} for most, threshold in _GUARDS],
        DIRECTED: [{"alpha": it} for it in _ALPHAS],
    }
    return {method: [rule | model for model in _MODELS for rule in own] for method, own in rules.items()}


def policy(world: DiaryWorld, method: str, options: Mapping[str, Any]) -> Policy:
    """All know that every slot is looked at."""
    if method in _PRESETS:
        return _PRESETS[method](world.ontologies, world.critical, visibility=[1], **options)
    model = {key: it for key, it in options.items() if key in ("prior", "neighbours")}
    rule = {key: it for key, it in options.items() if key not in model}
    return Policy(Cases(world.ontologies, **model), _RULES[method](**rule), visibility=[1])
