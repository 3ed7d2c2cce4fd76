"""A user's own Python policy, dressed as a model and a rule so that it runs through the same loops."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from manyarm.arms import ArmId
from manyarm.errors import InputError, shown, unknown_name
from manyarm.models.base import Layout, Learned, Model, Outcomes
from manyarm.numerics.arrays import Floats, floats
from manyarm.numerics.beliefs import Beliefs
from manyarm.numerics.events import Event
from manyarm.rules.base import Desk, Rule


@runtime_checkable
class CustomPolicy(Protocol):
    """It may also have `learn(context, arm, reward)`."""

    def probabilities(self, context: Any, arms: list[ArmId]) -> Any:
        """A probability for each of `arms`, in order or as a mapping. An arm left out of one has 0."""


class CustomState(Beliefs):
    def __init__(self, policy: CustomPolicy) -> None:
        self.policy = policy

    def introduce(
        self, context_at: Callable[[int], Any], ids: Sequence[ArmId], objectives: Sequence[str] | None
    ) -> None:
        """Take what the user's code needs and kernels do not: raw contexts, ids and names."""
        self.context_at, self.ids, self.objectives = context_at, ids, objectives

    def mean_of(self, event: Event, place: int) -> float:
        raise InputError(f"{type(self.policy).__name__} gives probabilities only: it has no scores.")

    def update_on(self, event: Event, place: int, rewards: Floats, propensity: float) -> None:
        if hasattr(self.policy, "learn"):
            values = rewards.tolist()
            reward = dict(zip(self.objectives, values, strict=True)) if self.objectives else values[0]
            self.policy.learn(self.context_at(event.row), self.ids[event.pool[place] % len(self.ids)], reward)


@dataclass(frozen=True)
class CustomModel(Model):
    policy: CustomPolicy

    @property
    def reads_contexts(self) -> bool:
        return False

    def start(self, layout: Layout, earlier: Learned) -> Learned:
        return {}

    def bind(self, learned: Learned, seed: int, objective: int = 0) -> Beliefs:
        return CustomState(self.policy)

    def fit(self, learned: Learned, batches: Iterable[Outcomes]) -> None:
        raise NotImplementedError("A user's policy has no sums to merge: the engine teaches it row by row.")


@dataclass(frozen=True)
class AsGiven(Rule):
    def weigh_pool(self, model: Beliefs, event: Event, desk: Desk) -> None:
        assert isinstance(model, CustomState)
        arms = [model.ids[entry % len(model.ids)] for entry in event.pool.tolist()]
        field = f"{type(model.policy).__name__}.probabilities()"
        answer = model.policy.probabilities(model.context_at(event.row), list(arms))
        if isinstance(answer, Mapping):
            by_text = {str(arm): share for arm, share in answer.items()}
            answer = [by_text.pop(str(arm), 0.0) for arm in arms]
            for stranger in by_text:
                raise unknown_name(f"arm in the pool for {field} called", stranger, map(str, arms))
        shares = floats(field, answer, 1)
        if len(shares) != len(arms) or shares.min() < 0.0 or abs(shares.sum() - 1.0) > 1e-6:
            raise InputError(
                f"{field} gave {shown(shares.tolist())}: give {len(arms)} probabilities that sum to 1."
            )
        desk.shares[: len(arms)] = shares / shares.sum()

    def weigh_safely(self, model: Beliefs, event: Event, desk: Desk) -> None:
        """With no scores to go by, the likeliest arms."""
        self.weigh_pool(model, event, desk)
        shares = desk.shares[: len(event.pool)]
        likeliest = shares == shares.max()
        shares[:] = likeliest / likeliest.sum()
