"""How large the experiment is."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

from manyarm.errors import InputError, shown, unknown_name, whole, within
from manyarm.worlds.reco import LOGGERS

# An interval for the scatter over repeats leaves one out, and needs two more.
_FEWEST = {"repeats": 3, "test_users": 2, "tuning_users": 1, "tuning_repeats": 1, "validation_users": 2}


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The defaults are the paper's whole protocol. Sizes are numbers of training users."""

    products: Sequence[int] = (10, 25, 100)
    loggers: Sequence[str] = tuple(LOGGERS)
    sizes: Sequence[int] = (1_000, *range(2_000, 16_001, 2_000))
    repeats: int = 5
    test_users: int = 10_000
    tuning_users: int = 5_000
    tuning_repeats: int = 5
    validation_users: int = 10_000
    alphas: Sequence[float] = (0, 0.8, 0.85, 0.9, 0.925, 0.95, 0.975, 0.99, 0.999, 0.9999, 1)
    lams: Sequence[float] = (0, 0.05, 0.1, 0.25, 0.5, 1, 2)

    def __post_init__(self) -> None:
        for name, fewest in _FEWEST.items():
            object.__setattr__(self, name, whole(name, getattr(self, name), fewest))
        self._settle("products", lambda it: whole("a number of products", it, 2))
        self._settle("loggers", _logger, list(LOGGERS).index)
        self._settle("sizes", lambda it: whole("a size", it, 1))
        self._settle("alphas", lambda it: within("an alpha", it, 0, 1))
        self._settle("lams", lambda it: within("a lam", it, 0, 1e6))

    def _settle(self, name: str, checked: Callable[[Any], Any], order: Any = None) -> None:
        given = getattr(self, name)
        listed = isinstance(given, Iterable) and not isinstance(given, str)
        if not listed or not (values := set(map(checked, given))):
            raise InputError(f"{name} is {shown(given)}: give a list of at least one.")
        object.__setattr__(self, name, tuple(sorted(values, key=order)))

    def changes(self) -> dict[str, tuple[Any, Any]]:
        """Each field that is not as in the paper: ours, then the paper's."""
        paper = Plan()
        pairs = {it.name: (getattr(self, it.name), getattr(paper, it.name)) for it in fields(self)}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _logger(name: object) -> str:
    if not isinstance(name, str) or name not in LOGGERS:
        raise unknown_name("logger", name, LOGGERS)
    return name


FULL = Plan(
    sizes=(1_000, 4_000, 16_000),
    repeats=4,
    test_users=5_000,
    tuning_repeats=1,
    validation_users=5_000,
    alphas=(0, 0.8, 0.95, 0.99, 0.999, 1),
    lams=(0, 0.1, 0.5, 1, 2),
)
QUICK = Plan(
    products=(5,),
    loggers=("popularity",),
    sizes=(40, 120),
    repeats=3,
    test_users=500,
    tuning_users=60,
    tuning_repeats=1,
    validation_users=500,
    alphas=(0.8, 0.99),
    lams=(0.1, 1),
)
