"""Options that several presets take. A model's own have their defaults in the model."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict

from manyarm.models import Model
from manyarm.policies.guard import Guard
from manyarm.policies.policy import Policy
from manyarm.rules import Rule


class Shared(TypedDict, total=False):
    floor: float
    objectives: Sequence[str] | None
    visibility: Sequence[float] | None


class _DriftOptions(Shared, total=False):
    ridge: float
    a: float
    b: float


class KalmanOptions(_DriftOptions, total=False):
    fastest: float


class ParticleOptions(_DriftOptions, total=False):
    particles: int
    drift: float


class SparseOptions(Shared, total=False):
    q0: float
    bits: int
    half_life: float | None


class CaseOptions(Shared, total=False):
    neighbours: int
    half_life: float | None
    prior: float
    signals: tuple[float, ...] | None


def model_options(options: type) -> list[str]:
    """The names that one of these classes adds to `Shared`."""
    return [name for name in options.__annotations__ if name not in Shared.__annotations__]


def assembled(
    model: Callable[..., Model], rule: Rule, options: Mapping[str, Any], guard: Guard | None = None
) -> Policy:
    """The policy takes the `Shared` options, and its model the others."""
    own = dict(options)
    shared = {name: own.pop(name) for name in Shared.__annotations__ if name in own}
    return Policy(model(**own), rule, guard=guard, **shared)
