"""The policies that are compared, the objectives that they are given, and the settings that tuning tries."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from manyarm import policies
from manyarm.evaluation.reach import Reach
from manyarm.worlds import music

USERS, DIVERSE, PROMOTING = "user metrics", "with diversity", "with promotion too"
STAGES = {
    USERS: music.USER_METRICS,
    DIVERSE: (*music.USER_METRICS, music.DIVERSITY),
    PROMOTING: music.OBJECTIVES,
}

SINGLES = {f"ε-greedy on {metric}": metric for metric in music.USER_METRICS}
OGDE, PURE, MIXED, LINCB, OURS = SEVERAL = "MO-OGDE", "MO ε-greedy", "MO-LinCB with ε", "MO-LinCB", "gini"

# Tuning starts from the first value of each option.
_RIDGES = (10.0, 100.0, 1.0, 1000.0)
_RATES, _STEPS = (1.0, 0.3, 3.0, 10.0), (10, 40)
_GREEDY = {"ridge": _RIDGES, "epsilon": (0.05, 0.1, 0.02, 0.2)}
GRIDS: dict[str, Mapping[str, Sequence[float]]] = {
    **dict.fromkeys((*SINGLES, PURE), _GREEDY),
    LINCB: {"rate": _RATES, "steps": _STEPS, "ridge": _RIDGES, "alpha": (0.5, 1.0, 0.0, 2.0)},
    MIXED: {"rate": _RATES, "steps": _STEPS},
}
_SCALED: dict[str, Callable[..., policies.Policy]] = {
    OGDE: policies.mo_ogde,
    PURE: policies.mo_epsilon_greedy,
    MIXED: policies.mo_lincb,
    LINCB: policies.mo_lincb,
}


def policy(
    method: str, options: Mapping[str, Any], objectives: Sequence[str], reach: Reach
) -> policies.Policy:
    """The paper's methods are told the true scales."""
    if method in SINGLES:
        return policies.hybrid_epsilon_greedy(objectives=[SINGLES[method]], **options)
    if method == OURS:
        return policies.gini(objectives, **options)
    scales = reach.scales[reach.columns(objectives)].tolist()
    return _SCALED[method](objectives=objectives, scales=scales, **options)
