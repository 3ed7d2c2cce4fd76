"""How a policy weighs its objectives against each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from manyarm.balance import gini_weights
from manyarm.errors import InputError, shown, unknown_name, within
from manyarm.numerics.arrays import Floats, floats

MOST_OBJECTIVES, HORIZON = 16, 100_000
# The objective that `diversity` adds, unless the policy names it already.
DIVERSITY = "diversity"
# Priorities that suit any number of objectives.
EQUAL = (1.0,)


@dataclass(frozen=True)
class Balance:
    """The Gini index of the objectives' long-run means, each over its scale. docs/objectives.md has the rest.

    With `priorities`, it is their weighted sum instead.
    """

    weights: Sequence[float] | None = None
    scales: Sequence[float] | None = None
    minimise: Sequence[str] = ()
    known: Sequence[str] = ()
    diversity: str | None = None
    horizon: float = HORIZON
    priorities: Sequence[float] | None = None

    def __post_init__(self) -> None:
        for field in ("weights", "scales", "priorities"):
            if (given := getattr(self, field)) is not None:
                object.__setattr__(self, field, tuple(np.atleast_1d(floats(field, given, 0, 1)).tolist()))
        for field in ("minimise", "known"):
            given = getattr(self, field)
            empty = given is None or (isinstance(given, Sequence) and not given)
            object.__setattr__(self, field, () if empty else names_of(field, given))
        object.__setattr__(self, "horizon", within("horizon", self.horizon, 10.0))
        if self.weights is not None:
            gini_weights(self.weights, len(self.weights) or 1)
        for scale in self.scales or ():
            within("An entry of scales", scale, 1e-100)
        if self.priorities is not None and not min(self.priorities, default=-1) >= 0 < sum(self.priorities):
            raise InputError(
                f"priorities is {self.priorities}: none may be negative, and one must be above 0."
            )
        if not isinstance(self.diversity, str | None):
            raise InputError(f"diversity is {shown(self.diversity)}: name one item feature, such as 'genre'.")
        if self.diversity and DIVERSITY in self.known:
            raise InputError(
                f"known has {DIVERSITY!r}, which the option of that name adds: rename the feature."
            )

    @property
    def reads_items(self) -> bool:
        return bool(self.known or self.diversity)

    def completed(self, objectives: Sequence[str]) -> tuple[str, ...]:
        """These objectives, and after them any that only `known` or `diversity` names. They are checked."""
        names = tuple(dict.fromkeys([*objectives, *self.known, *[DIVERSITY] * bool(self.diversity)]))
        if len(names) > MOST_OBJECTIVES:
            raise InputError(f"objectives has {len(names)} names, and the limit is {MOST_OBJECTIVES}.")
        if not self.learned(names):
            raise InputError(f"objectives is {shown(list(names))}: at least one must come as a reward.")
        for name in self.minimise:
            if name not in names:
                raise unknown_name("objective to minimise called", name, names)
        for field in ("weights", "scales", "priorities"):
            if (given := getattr(self, field)) is not None and len(given) != len(names):
                if field == "priorities" and given == EQUAL:
                    continue
                raise InputError(
                    f"{field} is {shown(list(given))}: give one for each of {shown(list(names))}."
                )
        return names

    def learned(self, objectives: Sequence[str]) -> list[str]:
        """Those that come as rewards."""
        return [
            name
            for name in objectives
            if name not in self.known and not (self.diversity and name == DIVERSITY)
        ]

    def signs(self, objectives: Sequence[str]) -> Floats:
        return np.array([-1.0 if name in self.minimise else 1.0 for name in objectives])


def names_of(field: str, given: Any) -> tuple[str, ...]:
    names = given.split("+") if isinstance(given, str) else given
    names = tuple(names) if isinstance(names, list | tuple) else ()
    if not names or not all(name and isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise InputError(f"{field} is {shown(given)}: give a list of distinct names.")
    return names
