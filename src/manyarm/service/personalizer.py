"""The rank, reward and activate routes of Azure Personalizer, so that its clients need only a new address."""

import uuid
from dataclasses import replace
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from manyarm.arms import id_texts
from manyarm.errors import InputError, shown
from manyarm.service.config import DEFAULT
from manyarm.service.join import named
from manyarm.service.messages import LARGEST_POOL, LONGEST_ID, LONGEST_LIST, Choose, Id, Number
from manyarm.service.operation import Call, Operation
from manyarm.service.records import Receipt
from manyarm.service.routes import BANDIT
from manyarm.service.store.journal import Rewarded

# It goes in a path, and a slash divides it from a slot's name.
type EventId = Annotated[str, Meta(min_length=1, max_length=256, pattern=r"^[^/\x00-\x1f\x7f]*(?!\n)$")]
type Objects = Annotated[list[dict[str, Any]], Meta(max_length=512)] | None
type Excluded = Annotated[list[Id], Meta(max_length=LARGEST_POOL)] | None


class Action(Struct):
    id: Id
    features: Objects = None


class Rank(Struct, rename="camel"):
    actions: Annotated[list[Action], Meta(min_length=1, max_length=LARGEST_POOL)]
    context_features: Objects = None
    excluded_actions: Excluded = None
    event_id: EventId | None = None
    defer_activation: bool | None = False


class SlotRequest(Struct, rename="camel"):
    id: Id
    baseline_action: Id
    features: Objects = None
    excluded_actions: Excluded = None


class RankSlots(Rank, kw_only=True):
    slots: Annotated[list[SlotRequest], Meta(min_length=1, max_length=LONGEST_LIST)]


class Value(Struct):
    value: Number


class SlotValue(Struct, rename="camel"):
    slot_id: Id
    value: Number


class Values(Struct):
    reward: Annotated[list[SlotValue], Meta(min_length=1, max_length=LONGEST_LIST)]


class RankedAction(Struct):
    id: str
    probability: float


class Ranked(Struct, rename="camel"):
    event_id: str
    reward_action_id: str
    ranking: list[RankedAction]


class FilledSlot(Struct, rename="camel"):
    id: str
    reward_action_id: str


class RankedSlots(Struct, rename="camel"):
    event_id: str
    slots: list[FilledSlot]


async def rank(call: Call) -> Ranked:
    """Personalizer's Rank."""
    body: Rank = call.body
    request = _request(body, _arms(body), _merged(body.context_features), body.event_id, [])
    ((id_, record),) = await call.worker.choose(call.bandit, [request], ranked=True)
    shares = record.probabilities()
    chances = {} if shares is None else dict(zip(record.eligible, shares.tolist(), strict=True))
    # A page that shows the top of the ranking then shows the arm that was logged.
    order = sorted(record.pool_ids, key=lambda arm: (arm != record.arms[0], -chances.get(arm, 0.0)))
    return Ranked(id_, str(record.arms[0]), [RankedAction(str(it), chances.get(it, 0.0)) for it in order])


async def rank_slots(call: Call) -> RankedSlots:
    """Personalizer's multi-slot Rank. Each slot is a decision, among the actions that are left."""
    body: RankSlots = call.body
    event_id, arms, requests = body.event_id or uuid.uuid7().hex, _arms(body), []
    if len({slot.id for slot in body.slots}) < len(body.slots):
        raise InputError("slots has an id twice: give each slot its own.")
    # Each slot scores and stores the whole pool.
    if len(body.slots) * len(arms) > LARGEST_POOL:
        raise InputError(f"slots times actions is over the limit of {LARGEST_POOL:,}.")
    for slot in body.slots:
        if slot.baseline_action not in arms:
            raise InputError(
                f"baselineAction is {shown(slot.baseline_action)}, which is not among the actions."
            )
        context = _merged(
            [*(body.context_features or ()), {"slot": _merged(slot.features), "slot_id": slot.id}]
        )
        pool = {slot.baseline_action: None} | arms
        requests.append(_request(body, pool, context, f"{event_id}/{slot.id}", slot.excluded_actions or []))
    decided = await call.worker.choose(call.bandit, requests, apart=True)
    filled = [FilledSlot(slot.id, str(it.arms[0])) for slot, (_, it) in zip(body.slots, decided, strict=True)]
    return RankedSlots(event_id, filled)


async def reward_event(call: Call) -> None:
    """Personalizer's Reward."""
    await call.worker.reward(call.bandit, [Rewarded(_event_id(call), _receipt(call, call.body.value))])


async def reward_slots(call: Call) -> None:
    """Personalizer's multi-slot Reward."""
    # Each is an event of its own, so one that the store refused would leave the others kept.
    for slot in call.body.reward:
        named("value", slot.value, call.worker.choosers[call.bandit].terms)
    events = [
        Rewarded(f"{_event_id(call)}/{it.slot_id}", _receipt(call, it.value)) for it in call.body.reward
    ]
    await call.worker.reward(call.bandit, events)


async def activate_event(call: Call) -> None:
    """Personalizer's Activate."""
    await call.worker.reward(call.bandit, [Rewarded(_event_id(call), Receipt(kind="activate"))])


async def activate_slots(call: Call) -> None:
    """Personalizer's multi-slot Activate."""
    await call.worker.reward(call.bandit, [Rewarded(_event_id(call), Receipt(kind="activate"), True)])


def _request(body: Rank, arms: dict[str, Any], context: Any, id_: str | None, barred: list[str]) -> Choose:
    exclude = (*(body.excluded_actions or ()), *barred)
    return Choose(context, arms, id=id_, exclude=exclude, defer=bool(body.defer_activation))


def _arms(body: Rank) -> dict[str, Any]:
    try:
        id_texts([action.id for action in body.actions])
    except InputError as error:
        raise InputError(f"actions: {error}") from None
    return {action.id: _merged(action.features) or None for action in body.actions}


def _merged(objects: list[dict[str, Any]] | None) -> dict[str, Any]:
    """A name that an earlier object has too gets its object's number."""
    merged: dict[str, Any] = {}
    for number, features in enumerate(objects or ()):
        for name, value in _public(features).items():
            merged[f"{name}#{number}" if name in merged else name] = value
    return merged


def _public(value: Any, depth: int = 0) -> Any:
    """Personalizer ignores names that start with an underscore. The engine refuses deeper nesting."""
    if not isinstance(value, dict) or depth > 10:
        return value
    return {name: _public(inner, depth + 1) for name, inner in value.items() if not name.startswith("_")}


def _event_id(call: Call) -> str:
    try:
        return str(msgspec.convert(call.path["eventId"], EventId))
    except msgspec.ValidationError as error:
        raise InputError(f"eventId: {error}.") from None


def _receipt(call: Call, value: float) -> Receipt:
    """Azure's clients give a request an id, which its retries keep. Without one, each request is a reward."""
    given = call.headers.get(b"x-ms-client-request-id", b"")[:LONGEST_ID].decode("latin-1")
    return Receipt(value, None, given or uuid.uuid7().hex)


_ROUTES = (
    Operation("POST", "/rank", rank, Rank, Ranked, status=201),
    Operation("POST", "/events/{eventId}/reward", reward_event, Value, status=204),
    Operation("POST", "/events/{eventId}/activate", activate_event, status=204),
    Operation("POST", "/multislot/rank", rank_slots, RankSlots, RankedSlots, status=201),
    Operation("POST", "/multislot/events/{eventId}/reward", reward_slots, Values, status=204),
    Operation("POST", "/multislot/events/{eventId}/activate", activate_slots, status=204),
)
# Older clients have the API's version in the path.
OPERATIONS = tuple(
    replace(
        route, path=f"{root}/personalizer{api}{route.path}", bandit=DEFAULT, listed=bool(root and not api)
    )
    for root in (BANDIT, "")
    for api in ("", "/v{api}")
    for route in _ROUTES
)
