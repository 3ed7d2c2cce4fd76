"""Hooks for Schemathesis. A schema cannot say that a pin is in the pool, or that an id is a decision's."""

import random
from pathlib import Path

import schemathesis

_draws, _decided = random.Random(0), []


@schemathesis.hook
def before_call(context, case, **options):
    body, name = case.body, case.operation.definition.raw["operationId"]
    if not isinstance(body, dict) or _draws.random() < 0.15:
        return
    if name == "choose":
        arms = body.get("arms")
        pool = list(arms) if arms and isinstance(arms, list | dict) else ["a", "b"]
        if body.get("pin"):
            body["pin"] = {"0": _draws.choice(pool)}
        # A bandit keeps to the form of its first context, which is the example's.
        if isinstance(body.get("context"), list):
            body["context"] = {"numbers": body["context"]}
        body.pop("situation", None)
        # Schemathesis reuses the ids that it has seen, which would only fetch old decisions.
        if isinstance(body.get("id"), str):
            body["id"] += str(_draws.getrandbits(32))
    elif name in ("reward", "activate", "cancel") and _decided and "id" in body:
        body["id"], slots = _decided.pop() if len(_decided) > 1 else _decided[0]
        if name == "reward" and isinstance(reward := body.get("reward"), list):
            body["reward"], body["slot"] = (reward * slots)[:slots], None
        elif name == "reward":
            body["slot"] = _draws.randrange(slots)


@schemathesis.hook
def after_call(context, case, response):
    name = case.operation.definition.raw["operationId"]
    if name == "choose" and response.status_code == 200:
        _decided.append((response.json()["id"], len(response.json()["arms"])))
    with Path("answers.txt").open("a") as answers:
        print(name, response.status_code, file=answers)
