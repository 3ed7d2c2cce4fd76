"""The diary world's ontologies, and the activities that fill a salesperson's week. All are invented."""

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from manyarm.situations import Situations, calendar

# Each branch's parent, then its leaves.
_PLACES = {
    "office": ("work", ("desk", "open space", "corridor")),
    "meeting room": ("work", ("boardroom", "small room", "video room")),
    "client site": ("work", ("client office", "factory", "showroom")),
    "home": ("private", ("living room", "kitchen", "study")),
    "leisure": ("private", ("park", "gym", "shops")),
    "transport": ("public", ("train", "bus", "taxi")),
    "eating out": ("public", ("restaurant", "cafe", "canteen")),
}
_COMPANY = {
    "management": ("professional", ("manager", "director")),
    "team": ("professional", ("peer", "assistant", "trainee")),
    "client": ("professional", ("buyer", "prospect", "reseller")),
    "family": ("personal", ("partner", "child", "parent")),
    "friends": ("personal", ("close friend", "neighbour")),
    "nobody": ("unaccompanied", ("alone", "strangers")),
}
CRITICAL = (
    {"place": "client site", "company": "client"},
    {"place": "eating out", "company": "client"},
    {"place": "meeting room", "company": "management"},
)


class Activity(NamedTuple):
    share: float  # of all traffic
    places: Sequence[str]
    days: str
    hours: Iterable[int]
    company: Sequence[str]

    def situations(self) -> list[dict[str, str]]:
        """All that it can take place in."""
        places = [leaf for branch in self.places for leaf in _PLACES[branch][1]]
        company = [leaf for branch in self.company for leaf in _COMPANY[branch][1]]
        return [
            {"place": place, "time": f"{self.days} {hour:02}:00", "company": who}
            for place, hour, who in itertools.product(places, self.hours, company)
        ]


_WORKING = (9, 10, 11, 14, 15, 16, 17)
# No two have a situation in common.
ACTIVITIES = {
    "desk work": Activity(0.24, ["office"], "weekday", _WORKING, ["team", "nobody"]),
    "team meeting": Activity(0.08, ["meeting room"], "weekday", _WORKING, ["team"]),
    "review": Activity(0.05, ["meeting room"], "weekday", _WORKING, ["management"]),
    "client visit": Activity(0.10, ["client site"], "weekday", _WORKING, ["client"]),
    "business meal": Activity(0.03, ["eating out"], "weekday", (12, 13, 19, 20), ["client"]),
    "lunch": Activity(0.08, ["eating out"], "weekday", (12, 13), ["team", "nobody"]),
    "commute": Activity(0.14, ["transport"], "weekday", (6, 7, 8, 18, 19), ["nobody"]),
    "evening in": Activity(0.14, ["home"], "weekday", range(19, 23), ["family", "nobody"]),
    "weekend in": Activity(0.08, ["home"], "weekend", range(9, 22), ["family"]),
    "outing": Activity(0.06, ["leisure"], "weekend", range(10, 20), ["family", "friends"]),
}


@functools.cache
def ontologies() -> Situations:
    return Situations({"place": _tree(_PLACES), "time": calendar(), "company": _tree(_COMPANY)})


def lineage(situation: Mapping[str, str]) -> list[int]:
    """Its concepts and all that are over them but the roots, as numbered in the ontologies' tree."""
    parents, found = ontologies().tree.parents, []
    for concept in ontologies().declared(situation):
        while concept >= 0 and parents[concept] >= 0:
            found.append(concept)
            concept = int(parents[concept])
    return found


def is_critical(situation: Mapping[str, str]) -> bool:
    own = set(lineage(situation))
    return any(own.issuperset(lineage(declared)) for declared in CRITICAL)


def _tree(branches: Mapping[str, tuple[str, Sequence[str]]]) -> dict[str, str]:
    tops = {branch: parent for branch, (parent, _) in branches.items()}
    return tops | {leaf: branch for branch, (_, leaves) in branches.items() for leaf in leaves}
