"""The service's own API."""

import asyncio

from msgspec import UNSET

from manyarm.service import changes
from manyarm.service.messages import (
    Acknowledged,
    Choose,
    Chosen,
    Health,
    Reward,
    Rollback,
    Which,
    read_choose,
)
from manyarm.service.operation import Call, Operation
from manyarm.service.records import Receipt
from manyarm.service.settings import Adjust
from manyarm.service.standing import Listed, Standing, listed, standing_of
from manyarm.service.store.journal import Rewarded

BANDIT = "/v1/bandits/{name}"


async def choose(call: Call) -> Chosen:
    """Choose arms. The decision is durable before it is answered."""
    ((id_, record),) = await call.worker.choose(call.bandit, [call.body])
    return Chosen(id_, record.arms, record.propensities, record.version, record.group)


async def reward(call: Call) -> Acknowledged:
    """Report a reward. It is durable before it is acknowledged, and safe to send again."""
    body: Reward = call.body
    reward_id = None if body.reward_id is None else str(body.reward_id)
    return await _kept(call, Receipt(body.reward, body.slot, reward_id))


async def activate(call: Call) -> Acknowledged:
    """Say that a deferred decision was shown."""
    return await _kept(call, Receipt(kind="activate"))


async def cancel(call: Call) -> Acknowledged:
    """Say that a decision was not shown, so that it is not learned."""
    return await _kept(call, Receipt(kind="cancel"))


async def standing(call: Call) -> Standing:
    """The bandit's counts, settings and lift."""
    return await asyncio.to_thread(standing_of, call.worker.store, call.bandit)


async def versions(call: Call) -> list[Listed]:
    """The model versions that are kept, newest first."""
    return list(map(listed, await asyncio.to_thread(call.worker.store[call.bandit].shelf.versions)))


async def settings(call: Call) -> Listed:
    """Change settings or exploration, keeping all that was learned."""
    body: Adjust = call.body
    kept, given = call.worker.store[call.bandit], body.given()
    exploration = {} if body.exploration is UNSET else body.exploration
    return listed(await call.worker.amend(lambda: changes.adjust(kept, given, exploration)))


async def rollback(call: Call) -> Listed:
    """Serve an earlier version's model again."""
    kept = call.worker.store[call.bandit]
    return listed(await call.worker.amend(lambda: changes.roll_back(kept, call.body.version)))


async def health(call: Call) -> Health:
    """Whether this worker can serve."""
    call.worker.check_ready()
    return Health("ready")


async def _kept(call: Call, receipt: Receipt) -> Acknowledged:
    return Acknowledged(*await call.worker.reward(call.bandit, [Rewarded(str(call.body.id), receipt)]))


OPERATIONS = (
    Operation("POST", f"{BANDIT}/choose", choose, Choose, Chosen, read=read_choose),
    Operation("POST", f"{BANDIT}/reward", reward, Reward, Acknowledged),
    Operation("POST", f"{BANDIT}/activate", activate, Which, Acknowledged),
    Operation("POST", f"{BANDIT}/cancel", cancel, Which, Acknowledged),
    Operation("GET", BANDIT, standing, None, Standing),
    Operation("GET", f"{BANDIT}/versions", versions, None, list[Listed], "admin"),
    Operation("POST", f"{BANDIT}/settings", settings, Adjust, Listed, "admin"),
    Operation("POST", f"{BANDIT}/rollback", rollback, Rollback, Listed, "admin"),
    Operation("GET", "/health", health, None, Health, "anyone"),
)
