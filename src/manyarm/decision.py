"""What a bandit's calls return."""

from typing import Any, NamedTuple

import msgspec
from numpy.typing import NDArray

from manyarm.arms import ArmId


class Why(msgspec.Struct, frozen=True, gc=False):
    """How a policy with ontologies saw the situation. Similarities are shares of the greatest."""

    situation: dict[str, str]  # without the concepts that were unknown or missing
    case: dict[str, str] | None  # the nearest past situation, for a model that keeps cases
    case_similarity: float | None
    critical: dict[str, str] | None  # the nearest critical situation
    similarity: float  # to that
    exploration: float  # the share of its usual exploration that the policy kept
    epsilon: float | None  # each slot's chance of a blind choice, for a rule that has one


class Decision(msgspec.Struct, frozen=True, eq=False, gc=False):
    """One choice, with all that `Bandit.learn` needs, however much later it is called.

    Each of `propensities` is conditional on the slots before it. `offered` says that the pool came with
    the call, and `items` then holds the item features that came with it, in the pool's order.
    """

    arms: tuple[ArmId, ...]
    propensities: tuple[float, ...]
    context: Any
    pool: tuple[ArmId, ...]
    time: float | None = None
    offered: bool = False
    items: tuple[Any, ...] | None = None
    number: int = 0  # how many decisions the bandit had made before this one
    pinned: tuple[int, ...] = ()  # the slots, from 0, that the caller filled
    excluded: tuple[ArmId, ...] = ()  # the arms of `pool` that were not eligible
    why: Why | None = None
    situation: dict[str, Any] | None = None  # if one was given beside the context

    @property
    def arm(self) -> ArmId:
        return self.arms[0]

    @property
    def propensity(self) -> float:
        return self.propensities[0]

    def to_json(self) -> str:
        return _as_json(self).decode()

    @classmethod
    def from_json(cls, text: str | bytes) -> Decision:
        return msgspec.json.decode(text, type=cls)

    def __eq__(self, other: object) -> bool:
        # Contexts may be arrays, which do not compare as a whole.
        return isinstance(other, Decision) and self.to_json() == other.to_json()

    def __ne__(self, other: object) -> bool:
        # A Struct's own would compare by identity.
        return not self == other

    def __hash__(self) -> int:
        return hash((self.arms, self.propensities))

    def __repr__(self) -> str:
        if len(self.arms) == 1:
            return f"Decision(arm={self.arm!r}, propensity={self.propensity:.4g})"
        return f"Decision(arms={self.arms!r}, propensities={self.propensities!r})"


_as_json = msgspec.json.Encoder(enc_hook=lambda value: value.tolist()).encode


class Decisions(NamedTuple):
    """A choice for each row: arrays of shape (rows,), or (rows, k) for lists."""

    arms: NDArray[Any]
    propensities: NDArray[Any]


class Standing(NamedTuple):
    """How one objective fares under a policy that balances several."""

    scale: float
    mean: float  # of the policy's own rewards, in the objective's units
    value: float  # that mean, scaled. It is NaN while the objective is left out
    price: float  # its present share of the score


class Score(NamedTuple):
    """What a model believes of one arm's expected reward."""

    mean: float
    sd: float
