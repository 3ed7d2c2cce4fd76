"""`compare` on several objectives: its candidates, their Gini values, and the trade-off curve."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from manyarm.balance import gini_weights
from manyarm.engine.memory import Memory
from manyarm.engine.settling import with_known
from manyarm.errors import InputError, unknown_name
from manyarm.estimators.sums import Interval, around
from manyarm.evaluation.trial import only
from manyarm.evaluation.verdict import BEST_FIXED, Effect, Judgement
from manyarm.evaluation.yardstick import Yardstick, weights_to_try
from manyarm.logs.log import Log
from manyarm.numerics.arrays import Floats
from manyarm.policies import Balance, Policy, gini, guard, weighted_sum
from manyarm.policies.specs import PRESETS, with_options

# A favoured objective has so many times the priority of all the others together.
_FAVOUR = 3
_VARIED = "weights", "priorities", "per_round"


@dataclass(frozen=True)
class TradeOff:
    """One point of the curve. The verdict does not weigh it, but `spec` makes it a candidate."""

    aim: str
    spec: str
    gini: float
    objectives: dict[str, Effect]


class Objectives:
    """The first candidate with a balance says what counts: which objectives, and how much."""

    def __init__(self, candidates: dict[str, Policy], log: Log) -> None:
        costs = [name for it in candidates.values() if it.balance for name in it.balance.minimise]
        self.candidates = {name: _minding(_aimed(policy, log), costs) for name, policy in candidates.items()}
        first = next((it for it in self.candidates.values() if it.balance), gini(log.objectives))
        assert first.balance is not None
        assert first.objectives is not None
        self._balance, names = first.balance, tuple(first.objectives)
        log = with_known(Memory.new(first, 0, declared=True), log)
        # As in the policy, a constant objective is left out, or it would hold a weight that none can earn.
        self._names = tuple(name for name in names if _varies(only(log, [name]))) or names
        self._weights = gini_weights(self._balance.weights, len(names))[: len(self._names)]
        self._scales = self._balance.scales and [self._balance.scales[names.index(it)] for it in self._names]
        self.log = only(log, list(dict.fromkeys([*self._names, *log.objectives])))
        # Without personalising, the best that can be done is one mixture for all.
        options: dict[str, Any] = {**_stated(self._balance), "floor": self.candidates[BEST_FIXED].floor}
        self.candidates[BEST_FIXED] = gini(names, model=BEST_FIXED, per_round=True, **options)
        self._sizes = np.abs(self.log.rewards.reshape(len(log), -1)).mean(axis=0)
        self._sizes[self._sizes == 0.0] = 1.0

    def curve(self, policies: Sequence[Policy]) -> tuple[dict[str, Policy], int]:
        """Variants of the first candidate that balances over the long run, and which one that is."""
        for index, policy in enumerate(policies):
            if policy.preset in ("gini", "weighted-sum") and not policy.options.get("per_round"):
                return _variants(policy), index
        return {}, 0

    def yardstick(self, logged: Floats) -> Yardstick:
        """Unless scales are given, the logging policy has 1 on every objective, and so a Gini value of 1."""
        scales, centres = (self._scales or it[: len(self._names)].tolist() for it in (self._sizes, logged))
        shares = tuple((self._weights / self._weights.sum()).tolist())
        return Yardstick(self._names, shares, tuple(scales), tuple(centres), tuple(self._balance.minimise))

    def combined(self, parts: Sequence[Judgement], logged: Floats) -> Judgement:
        """One policy's judgement by the Gini value, from those by each objective."""
        yardstick, count = self.yardstick(logged), len(self._names)
        judged, base = parts[:count], yardstick.index(logged[:count])
        means = np.array([it.value for it in judged])

        def gain(lifts: Iterable[Interval], start: Floats) -> Interval:
            return Interval(*np.subtract(_index(yardstick, lifts, start), yardstick.index(start)).tolist())

        lift = gain((Interval(it.lift, it.lift_low, it.lift_high) for it in judged), logged[:count])
        signs = self._balance.signs(self._names)
        fixed = means - [it.over_best_fixed.value for it in judged]
        return replace(
            parts[0],
            value=base + lift.value,
            low=base + lift.low,
            high=base + lift.high,
            lift=lift.value,
            lift_low=lift.low,
            lift_high=lift.high,
            cautious_value=yardstick.index(means - signs * [it.value - it.cautious_value for it in judged]),
            joint_lift=gain((it.joint_lift for it in judged), logged[:count]),
            over_best_fixed=gain((it.over_best_fixed for it in judged), fixed),
            objectives={name: self._effect(parts[at], at) for at, name in enumerate(self.log.objectives)},
        )

    def _effect(self, judgement: Judgement, objective: int) -> Effect:
        lift = Interval(judgement.lift, judgement.lift_low, judgement.lift_high)
        size = abs(judgement.value - judgement.lift) or float(self._sizes[objective])
        harmed = lift.low > 0 if self.log.objectives[objective] in self._balance.minimise else lift.high < 0
        value = Interval(judgement.value, judgement.low, judgement.high)
        return Effect(value, lift, Interval(*(end / size for end in lift)), harmed)


def _aimed(policy: Policy, log: Log) -> Policy:
    """One that names no objectives balances them all, or else pursues the first."""
    if policy.objectives is None:
        policy = with_options(policy, objectives=list(log.objectives[: None if policy.balance else 1]))
    for name in policy.rewarded or ():
        if name not in log.objectives:
            raise unknown_name("reward", name, log.objectives)
    if policy.balance and len(policy.objectives or ()) < 2:
        raise InputError(f"{policy.name} has only one objective to balance: give several rewards.")
    return policy


def _varies(log: Log) -> bool:
    return not math.isclose((rewards := log.rewards).min(), rewards.max(), rel_tol=1e-6)


def _minding(policy: Policy, costs: Sequence[str]) -> Policy:
    """What one candidate minimises is a cost to all, or another would be rewarded for raising it."""
    own = [name for name in policy.objectives or () if name in costs]
    if policy.balance is None or set(own) == set(policy.balance.minimise):
        return policy
    if policy.preset in PRESETS:
        return with_options(policy, minimise=own)
    return replace(policy, balance=replace(policy.balance, minimise=own))


def _index(yardstick: Yardstick, lifts: Iterable[Interval], start: Floats) -> Interval:
    """The index is monotone, so the objectives' worse ends bound it from below, and their better ones above.

    It is the least of several weighted sums, which needs no allowance below. Above, each objective has one.
    """
    table, signs = np.array(list(lifts)), Balance(minimise=yardstick.minimise).signs(yardstick.objectives)
    table[signs < 0] = table[signs < 0][:, [0, 2, 1]]
    table[:, 2] += (table[:, 2] - table[:, 0]) * (around(0, 1, len(table)).high / around(0, 1).high - 1)
    value, low, high = (start + column for column in table.T)
    if not np.isfinite(table).all():
        return Interval(yardstick.index(value), -np.inf, np.inf)
    return Interval(*map(yardstick.index, (value, low, high)))


def _stated(balance: Balance) -> dict[str, Any]:
    names = "weights", "scales", "minimise", "known", "diversity"
    return {name: getattr(balance, name) for name in names if getattr(balance, name)}


def _variants(policy: Policy) -> dict[str, Policy]:
    names = tuple(policy.objectives or ())
    kept = {name: it for name, it in policy.options.items() if name not in (*_VARIED, *guard.OPTIONS)}
    made = {aim: gini(weights=weights, **kept) for aim, weights in weights_to_try(len(names)).items()}
    for name in names:
        priorities = [_FAVOUR * (len(names) - 1) if other == name else 1 for other in names]
        made[f"favouring {name}"] = weighted_sum(priorities=priorities, **kept)
    return {
        aim: replace(it, model=policy.model, rule=policy.rule, guard=policy.guard) for aim, it in made.items()
    }
