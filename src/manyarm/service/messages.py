"""The bodies of requests and answers, with their limits. The OpenAPI document is made from these."""

import functools
from typing import Annotated, Any, Literal

from msgspec import Meta, Raw, Struct, ValidationError, json

LARGEST_BODY = 2**20
LARGEST_POOL = 10_000
LONGEST_LIST = 100
LONGEST_ID = 200
_LARGEST = 1e30

# PostgreSQL's text cannot hold NUL, and a table's reader would trim or refuse the other control characters.
type Id = Annotated[str, Meta(min_length=1, max_length=LONGEST_ID, pattern=r"^[^\x00-\x1f\x7f]*(?!\n)$")]
type Key = Id | Annotated[int, Meta(ge=1 - 2**63, le=2**63 - 1)]  # a number stands for its text
# With a pattern, checking the ids of a pool would take longer than scoring them.
type ArmName = Annotated[str, Meta(min_length=1, max_length=2000)]
type Arm = ArmName | Annotated[int, Meta(ge=-(2**53), le=2**53)]
type Number = Annotated[float, Meta(ge=-_LARGEST, le=_LARGEST)]
type Slot = Annotated[int, Meta(ge=0, lt=LONGEST_LIST)]
type Features = dict[str, Any] | Annotated[list[float], Meta(max_length=1024)] | None
type Ids = Annotated[tuple[Arm, ...], Meta(max_length=LARGEST_POOL)]
type Items = Annotated[dict[ArmName, Features], Meta(max_length=LARGEST_POOL)]
type Objectives = Annotated[
    dict[Annotated[str, Meta(max_length=LONGEST_ID)], Number], Meta(min_length=1, max_length=16)
]
type Earned = Number | bool | Objectives
type Fate = Literal["counted", "repeated", "late", "orphan"]


class Choose(Struct, forbid_unknown_fields=True):
    context: Annotated[Features, Meta(description="Names and values, or an array of numbers.")] = None
    arms: Annotated[
        Ids | Items | None,
        Meta(description="The pool: ids, or id to item features. By default, the bandit's own."),
    ] = None
    k: Annotated[int, Meta(ge=1, le=LONGEST_LIST, description="The length of the list.")] = 1
    id: Annotated[Key | None, Meta(description="A repeated id gets the same decision again.")] = None
    pin: Annotated[dict[Slot, Arm] | None, Meta(description="Slots, from 0, and the arms to put there.")] = (
        None
    )
    exclude: Annotated[Ids | None, Meta(description="Arms that are not eligible.")] = None
    defer: Annotated[bool, Meta(description="Learn from it only if it is activated within the wait.")] = False
    situation: Annotated[
        dict[str, Any] | None, Meta(description="What ontologies read, in place of the context.")
    ] = None


class _Skimmed(Choose):
    arms: Raw = Raw(b"null")  # type: ignore[assignment]


_skim, _decode_arms = json.Decoder(_Skimmed).decode, json.Decoder(Ids | Items | None).decode
# Most requests bring a pool that has come before. The engine too knows its last pool, by identity.
_arms_in = functools.lru_cache(4)(_decode_arms)


def read_choose(body: bytearray) -> Choose:
    try:
        request: Choose = _skim(body)
        request.arms = _arms_in(bytes(request.arms))  # type: ignore[arg-type]
    except ValidationError:
        # Only this names the place in the whole body.
        return json.decode(body, type=Choose)
    return request


class Chosen(Struct):
    id: str
    arms: tuple[str | int, ...]
    propensities: tuple[float, ...]
    version: int
    group: str


class Reward(Struct, forbid_unknown_fields=True):
    id: Annotated[Key, Meta(description="The decision's.")]
    reward: Annotated[
        Earned | Annotated[list[Earned | None], Meta(min_length=1, max_length=LONGEST_LIST)],
        Meta(description="A number, objective to number, or a list with one of those or null for each slot."),
    ]
    slot: Annotated[Slot | None, Meta(description="Which slot of a list earned it, from 0.")] = None
    reward_id: Annotated[Key | None, Meta(description="Tells a second reward from a retry.")] = None


class Which(Struct, forbid_unknown_fields=True):
    id: Annotated[Key, Meta(description="The decision's.")]


class Acknowledged(Struct):
    status: Fate


class Rollback(Struct, forbid_unknown_fields=True):
    version: Annotated[int, Meta(ge=1, le=2**53, description="The version whose model to serve again.")]


class Health(Struct):
    status: Literal["ready"]


class Fault(Struct):
    code: str
    message: str


class Failure(Struct):
    error: Fault
