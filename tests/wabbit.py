"""Invented events, and how each of Vowpal Wabbit's formats spells them."""

import json
import random
from typing import NamedTuple

ITEMS = {name: {"id": name, "length": 10.0 * len(name)} for name in ("art", "food", "sport", "travel")}


class Event(NamedTuple):
    user: dict
    pool: list
    places: list  # of the actions shown, top slot first
    costs: list
    chances: list

    @property
    def arms(self):
        return [self.pool[place] for place in self.places]


def events(count, slots=1, seed=0):
    """A uniform logger. Phones click on sport, and desks on food."""
    draws, found = random.Random(seed), []
    for _ in range(count):
        user = {"device": draws.choice(["phone", "desk"]), "age": round(draws.uniform(18, 70), 1)}
        pool = draws.sample(list(ITEMS), draws.choice([3, 4]))
        places, liked = (
            draws.sample(range(len(pool)), slots),
            "sport" if user["device"] == "phone" else "food",
        )
        costs = [-(draws.random() < (0.8 if pool[place] == liked else 0.1)) for place in places]
        found.append(Event(user, pool, places, costs, [1 / (len(pool) - slot) for slot in range(slots)]))
    return found


def spelt(features):
    return " ".join(f"{key}{'=' if isinstance(it, str) else ':'}{it}" for key, it in features.items())


def adf(event):
    lines = [f"|item {spelt(ITEMS[arm])}\n" for arm in event.pool]
    lines[event.places[0]] = f"0:{event.costs[0]}:{event.chances[0]} {lines[event.places[0]]}"
    return f"shared |user {spelt(event.user)}\n{''.join(lines)}\n"


def ccb(event):
    actions = "".join(f"ccb action |item {spelt(ITEMS[arm])}\n" for arm in event.pool)
    slots = "".join("ccb slot {}:{}:{} |\n".format(*label) for label in zip(*event[2:], strict=True))
    return f"ccb shared |user {spelt(event.user)}\n{actions}{slots}\n"


def _features(event):
    return {"user": event.user, "_multi": [{"item": ITEMS[arm]} for arm in event.pool]}


def _label(event):
    return {
        "_label_cost": event.costs[0],
        "_label_probability": event.chances[0],
        "_labelIndex": event.places[0],
    }


def _outcomes(event):
    return [{"_label_cost": cost, "_a": [at], "_p": [p]} for at, cost, p in zip(*event[2:], strict=True)]


def plain_json(event):
    return json.dumps(_label(event) | _features(event)) + "\n"


def dsjson(event, **more):
    record = _label(event) | {"_label_Action": event.places[0] + 1, "EventId": "e", "c": _features(event)}
    return json.dumps(record | more) + "\n"


def ccb_json(event):
    return json.dumps(_features(event) | {"_slots": _outcomes(event)}) + "\n"


def ccb_dsjson(event):
    context = _features(event) | {"_slots": [{} for _ in event.places]}
    return json.dumps({"c": context, "_outcomes": _outcomes(event)}) + "\n"


def cb(event):
    """Actions are numbered as in `ITEMS`, from 1, and the line lists those on offer."""
    labels = [str(list(ITEMS).index(arm) + 1) for arm in event.pool]
    labels[event.places[0]] += f":{event.costs[0]}:{event.chances[0]}"
    return f"{' '.join(labels)} |user {spelt(event.user)}\n"


def r6a(event):
    def six(first):
        return f"2:{first:.6f} 3:0.250000 4:0.000000 5:0.125000 6:0.500000 1:1.000000"

    pool = " ".join(f"|{100 + len(arm)} {six(len(arm) / 10)}" for arm in event.pool)
    user = six(event.user["device"] == "phone")
    return f"1241160900 {100 + len(event.arms[0])} {-event.costs[0]} |user {user} {pool}\n"


def r6b(event):
    pool = " ".join(f"|id-{arm}" for arm in event.pool)
    flag = 136 if event.user["device"] == "phone" else 7
    return f"1317513291 id-{event.arms[0]} {-event.costs[0]} |user 1 {flag} 12 {pool}\n"
