"""The named policies for several objectives. Each also takes the `Balancing` options."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypedDict, Unpack

from manyarm.errors import InputError, flag, shown
from manyarm.models import Counts, Hybrid, Model
from manyarm.policies.balancing import EQUAL, Balance
from manyarm.policies.policy import Policy
from manyarm.policies.presets import DEFAULT_FLOOR, auto, started
from manyarm.policies.specs import PolicyLike, as_policy, preset
from manyarm.rules import GiniAscent, GiniGreedy, GiniMixture, GiniOGDE, Rule

Names = Sequence[str] | None
Numbers = Sequence[float] | None
_BALANCING = "minimise", "known", "diversity", "horizon"


class Balancing(TypedDict, total=False):
    minimise: Sequence[str]
    known: Sequence[str]
    diversity: str | None
    horizon: float
    floor: float
    visibility: Numbers


def _balanced(base: Policy, objectives: Names, shared: Any, **options: Any) -> Policy:
    balance = Balance(**options, **{name: shared.pop(name) for name in _BALANCING if name in shared})
    return replace(base, objectives=objectives, balance=balance, **shared)


def _base(model: Model | PolicyLike, start: PolicyLike | None) -> Policy:
    """A model alone gets `auto`'s rule. A policy lends its own, and its floor."""
    base = replace(auto(), model=model) if isinstance(model, Model) else as_policy(model)
    if base.balance is not None:
        raise InputError(
            f"model is {shown(model)}: give a model, or a policy for one objective such as 'kalman-ts'."
        )
    return replace(base, model=started(base.model, start))


@preset(*_BALANCING)
def gini(
    objectives: Names = None,
    weights: Numbers = None,
    scales: Numbers = None,
    *,
    per_round: bool = False,
    model: Model | PolicyLike = "auto",
    start: PolicyLike | None = None,
    **shared: Unpack[Balancing],
) -> Policy:
    """The default for several objectives. It balances them over the long run, or else `per_round`."""
    policy = _balanced(_base(model, start), objectives, shared, weights=weights, scales=scales)
    return replace(policy, rule=GiniMixture()) if flag("per_round", per_round) else policy


@preset(*_BALANCING)
def weighted_sum(
    objectives: Names = None,
    priorities: Numbers = None,
    scales: Numbers = None,
    *,
    model: Model | PolicyLike = "auto",
    start: PolicyLike | None = None,
    **shared: Unpack[Balancing],
) -> Policy:
    """A fixed sum of the scaled objectives. `priorities` follow their order, and are equal by default."""
    return _balanced(
        _base(model, start),
        objectives,
        shared,
        priorities=EQUAL if priorities is None else priorities,
        scales=scales,
    )


def _paper(model: Model, rule: Rule, floor: float = 0.0) -> Policy:
    return Policy(model, rule, floor, balance=Balance())


@preset(*_BALANCING)
def mo_lincb(
    objectives: Names = None,
    weights: Numbers = None,
    scales: Numbers = None,
    *,
    steps: int = 10,
    rate: float = 1.0,
    alpha: float = 0.0,
    ridge: float = 1.0,
    **shared: Unpack[Balancing],
) -> Policy:
    """Mehrotra et al. 2020. Mixing is no exploration, so unlike the paper's it has a floor."""
    base = _paper(Hybrid(ridge), GiniAscent(steps, rate, alpha), DEFAULT_FLOOR)
    return _balanced(base, objectives, shared, weights=weights, scales=scales)


@preset(*_BALANCING)
def mo_ogde(
    objectives: Names = None,
    weights: Numbers = None,
    scales: Numbers = None,
    *,
    delta: float = 0.1,
    **shared: Unpack[Balancing],
) -> Policy:
    """Busa-Fekete et al. 2017: one mixture for every context."""
    return _balanced(_paper(Counts(), GiniOGDE(delta)), objectives, shared, weights=weights, scales=scales)


@preset(*_BALANCING)
def mo_epsilon_greedy(
    objectives: Names = None,
    weights: Numbers = None,
    scales: Numbers = None,
    *,
    epsilon: float = 0.1,
    ridge: float = 1.0,
    **shared: Unpack[Balancing],
) -> Policy:
    """MO-LinCB's model with a pure strategy: the single arm with the highest index."""
    base = _paper(Hybrid(ridge), GiniGreedy(epsilon))
    return _balanced(base, objectives, shared, weights=weights, scales=scales)
