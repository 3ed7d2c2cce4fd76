"""How one bandit is served. Each model version carries the settings that go with it."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from manyarm.errors import InputError
from manyarm.logs.rewards import duration
from manyarm.service.messages import Number, Objectives

_DAY = 86_400.0
_LONGEST = 36_500 * _DAY

type Duration = Annotated[float, Meta(ge=0)] | Annotated[str, Meta(max_length=30)]
type Repeats = Literal["first", "sum"]
type Baseline = Literal["first", "uniform"]


class Settings(Struct, frozen=True):
    wait: float = 600.0
    default_reward: float | dict[str, float] = 0.0
    repeats: Repeats = "first"
    learn: bool = True
    shadow: bool = False
    holdout: float = 0.0
    baseline: Baseline = "first"
    publish_every: float | None = None
    retention: float | None = None
    forget_after: float | None = 30 * _DAY
    max_arms: int = 10_000

    @property
    def period(self) -> float:
        """Seconds between versions. A reward has been held for the wait, so a share of that adds little."""
        return min(self.wait / 4, 30.0) if self.publish_every is None else self.publish_every


class Change(Struct, forbid_unknown_fields=True):
    """What is left out stays as it is. A time is seconds, or text such as 10m, 4h or 2d."""

    wait: Annotated[Duration | UnsetType, Meta(description="How long a reward may take.")] = UNSET
    default_reward: Annotated[Number | Objectives | UnsetType, Meta(description="What silence earns.")] = (
        UNSET
    )
    repeats: Annotated[Repeats | UnsetType, Meta(description="How a slot's rewards combine.")] = UNSET
    learn: Annotated[bool | UnsetType, Meta(description="Whether new decisions will be learned.")] = UNSET
    shadow: Annotated[bool | UnsetType, Meta(description="Serve the caller's own order.")] = UNSET
    holdout: Annotated[
        Annotated[float, Meta(ge=0, le=0.99)] | UnsetType,
        Meta(description="The share of decisions that get the baseline."),
    ] = UNSET
    baseline: Annotated[Baseline | UnsetType, Meta(description="What the hold-out gets.")] = UNSET
    publish_every: Annotated[Duration | UnsetType | None, Meta(description="Time between versions.")] = UNSET
    retention: Annotated[Duration | UnsetType | None, Meta(description="How long events are kept.")] = UNSET
    forget_after: Annotated[
        Duration | UnsetType | None, Meta(description="An arm that is not offered for so long is removed.")
    ] = UNSET
    max_arms: Annotated[
        Annotated[int, Meta(ge=1, le=10**9)] | UnsetType, Meta(description="The most arms to remember.")
    ] = UNSET

    def given(self) -> dict[str, Any]:
        """The settings that it names, with times in seconds."""
        values = {name: getattr(self, name) for name in Settings.__struct_fields__}
        values = {name: value for name, value in values.items() if value is not UNSET}
        for name in ("wait", "publish_every", "retention", "forget_after"):
            if values.get(name) is not None:
                values[name] = _seconds(name, values[name])
        if 0 < values.get("holdout", 0) < 0.001:
            raise InputError(f"holdout is {values['holdout']:g}: it must be 0, or at least 0.001.")
        return values


class Adjust(Change, forbid_unknown_fields=True):
    exploration: Annotated[
        dict[str, int | float] | UnsetType,
        Meta(description="Options of the policy's rule, such as floor, epsilon or alpha."),
    ] = UNSET


def _seconds(name: str, value: float | str) -> float:
    try:
        seconds = min(duration(value), _LONGEST)
    except InputError as error:
        raise InputError(str(error).replace("wait", name, 1)) from None
    # Whoever writes 90 for these means days, and what is deleted cannot be brought back.
    if name in ("retention", "forget_after") and seconds < 3600 and not str(value).rstrip()[-1].isalpha():
        raise InputError(f"{name} is {seconds:g}, which has no unit: write {seconds:g}d or {seconds:g}s.")
    return seconds


def changed(settings: Settings, given: Mapping[str, Any]) -> Settings:
    return msgspec.structs.replace(settings, **given)
