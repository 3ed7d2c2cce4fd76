"""The policies that are compared, and the settings that tuning tries: equally many for each."""

from collections.abc import Mapping
from typing import Any

from manyarm.models import Cases
from manyarm.policies import Policy, contextual_epsilon
from manyarm.rules import EGGreedy, EpsilonDecreasing, EpsilonFirst, EpsilonGreedy
from manyarm.worlds import DiaryWorld

GREEDY, FIRST, DECREASING, EG = BASELINES = "ε-greedy", "ε-first", "ε-decreasing", "EG-greedy"
OURS = "contextual"
# Further lines. A safest one has the settings with the least critical regret in tuning.
SAFEST_BASELINE, SAFEST_OURS = "safest baseline", "safest contextual"
DEFAULTS = "contextual, defaults"
# As in the paper, these have the threshold of the best precision.
PICKED, GROWING = "contextual, picked", "contextual, growing"

_RULES: dict[str, Any] = {
    GREEDY: EpsilonGreedy,
    FIRST: EpsilonFirst,
    DECREASING: EpsilonDecreasing,
    EG: EGGreedy,
}
# A short search takes the first few, so those are spread out.
_EPSILONS = (0.1, 0.03, 0.3, 0.0, 0.01, 0.02, 0.045, 0.06, 0.08, 0.13, 0.17, 0.22)
_SHARES = (0.01, 0.003, 0.03, 0.0005, 0.001, 0.002, 0.005, 0.007, 0.015, 0.02, 0.05, 0.1)
_RANGES = ((0.06, 0.51), (0.01, 0.1), (0.02, 0.2), (0.0, 0.05), (0.05, 0.15), (0.0, 0.3))


def settings(rewards: int) -> dict[str, list[dict[str, float]]]:
    """For a run of so many rewards, which the baselines are told."""
    return {
        GREEDY: [{"epsilon": it} for it in _EPSILONS],
        FIRST: [{"epsilon": it, "horizon": rewards} for it in _EPSILONS],
        DECREASING: [{"epsilon0": round(it * rewards)} for it in _SHARES],
        EG: [
            {"lowest": lowest, "highest": highest, "horizon": horizon}
            for horizon in (rewards, rewards // 100)
            for lowest, highest in _RANGES
        ],
        OURS: [
            {"max_epsilon": most, "threshold": threshold}
            for threshold in (0.8, 0.6, 1.0)
            for most in (0.3, 0.15, 1.0, 0.5)
        ],
    }


def policy(world: DiaryWorld, method: str, options: Mapping[str, Any]) -> Policy:
    """All have the default case base, and know that every slot is looked at."""
    if method == OURS:
        return contextual_epsilon(world.ontologies, world.critical, visibility=[1], **options)
    return Policy(Cases(world.ontologies), _RULES[method](**options), visibility=[1])
