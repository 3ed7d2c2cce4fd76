"""A policy is a model and a rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from manyarm.errors import InputError, shown, within
from manyarm.models import BetaBernoulli, Model, Started, Trained
from manyarm.numerics.arrays import floats
from manyarm.policies.balancing import Balance, names_of
from manyarm.policies.custom import CustomModel
from manyarm.policies.guard import Guard
from manyarm.policies.wording import written
from manyarm.rules import Rule, Thompson
from manyarm.rules.gini import PerRound
from manyarm.situations import Situations


@dataclass(frozen=True, repr=False)
class Policy:
    """`floor` is the share of decisions that are made uniformly at random, whatever the rule says.

    With `objectives`, a reward is a mapping with those keys. The model learns them all, and the rule pursues
    the first, or their `balance`. A `guard` scales exploration down near critical situations. `visibility` is
    the chance that each slot of a list is looked at; without it, that is learned.
    """

    model: Model
    rule: Rule
    floor: float = 0.0
    objectives: Sequence[str] | None = None
    balance: Balance | None = field(default=None, kw_only=True)
    guard: Guard | None = field(default=None, kw_only=True)
    visibility: Sequence[float] | None = field(default=None, kw_only=True)
    # For a preset: its name, and the options that its user set.
    preset: str | None = field(default=None, compare=False, kw_only=True)
    options: Mapping[str, Any] = field(default_factory=dict, compare=False, kw_only=True)
    # Rules are tuples, which are equal whatever their class.
    _rule_type: type = field(init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.model, Model):
            raise InputError(f"model is {shown(self.model)}: give one from manyarm.models, such as Linear().")
        if not isinstance(self.rule, Rule):
            raise InputError(f"rule is {shown(self.rule)}: give one from manyarm.rules, such as UCB().")
        self.rule.check()
        object.__setattr__(self, "_rule_type", type(self.rule))
        if isinstance(self.model, BetaBernoulli) and isinstance(self.rule, Thompson) and self.rule.width > 1:
            raise InputError(
                f"width is {self.rule.width}: a Beta posterior can be narrowed, but not widened."
            )
        if isinstance(self.rule, tuple) and self.compiled:
            # 1 and 1.0 would be compiled separately.
            object.__setattr__(self, "rule", tuple.__new__(type(self.rule), map(float, self.rule)))
        object.__setattr__(self, "floor", within("floor", self.floor, 0.0, 1.0))
        if self.objectives is not None:
            object.__setattr__(self, "objectives", names_of("objectives", self.objectives))
        self._check_balance()
        if not isinstance(self.guard, Guard | None):
            raise InputError(f"guard is {shown(self.guard)}: make one with manyarm.policies.Guard.of.")
        if self.guard and self.model.situations not in (None, self.guard.situations):
            raise InputError("The guard and the model have different ontologies: give both the same.")
        if self.visibility is not None:
            shares = np.atleast_1d(floats("visibility", self.visibility, 0, 1)).tolist() or [0.0]
            checked = [within("visibility", share, 0.0, 1.0, above=True) for share in shares]
            object.__setattr__(self, "visibility", tuple(checked))

    def _check_balance(self) -> None:
        if self.balance is None:
            if isinstance(self.rule, PerRound):
                raise InputError(f"{type(self.rule).__name__} weighs objectives: give balance=Balance() too.")
        elif not isinstance(self.balance, Balance):
            raise InputError(f"balance is {shown(self.balance)}: give a manyarm.policies.Balance.")
        elif isinstance(self.model, CustomModel) or getattr(self.model, "signals", None):
            raise InputError(
                "A balance needs a model with a mean for each objective, and no signals of its own."
            )
        elif self.objectives is not None:
            object.__setattr__(self, "objectives", self.balance.completed(self.objectives))

    @cached_property
    def rewarded(self) -> Sequence[str] | None:
        """The objectives that come as rewards, and are not read from item features."""
        return self.balance.learned(self.objectives) if self.balance and self.objectives else self.objectives

    @property
    def targets(self) -> list[str | None]:
        """What the model learns. Under a balance, the first is the score."""
        names: list[str | None] = list(self.rewarded or ())
        return [None, *names] if self.balance or not names else names

    @property
    def reads_items(self) -> bool:
        return self.model.reads_items or bool(self.balance and self.balance.reads_items)

    @property
    def trains(self) -> bool:
        """Whether its first `fit` trains on the whole log at once."""
        return isinstance(self.model, Trained | Started)

    @property
    def situations(self) -> Situations | None:
        return self.guard.situations if self.guard else self.model.situations

    @property
    def allows_for_slots(self) -> bool:
        return not isinstance(self.model, CustomModel) and self.visibility != (1.0,)

    @cached_property
    def compiled(self) -> bool:
        """Parts from elsewhere run as plain Python: in a cached kernel, their types would outlive them."""
        modules = type(self.model).__module__, type(self.rule).__module__
        return modules[0].startswith("manyarm.models.") and modules[1].startswith("manyarm.rules.")

    @property
    def name(self) -> str:
        return self.preset or f"{type(self.model).__name__}+{type(self.rule).__name__}"

    @property
    def spec(self) -> str:
        """For a preset, the text that makes this policy again."""
        options = ",".join(
            f"{name}={written(name, value)}" for name, value in self.options.items() if value is not None
        )
        return f"{self.name}:{options}" if options else self.name

    def __repr__(self) -> str:
        return f"Policy({self.model}, {self.rule}, floor={self.floor})"
