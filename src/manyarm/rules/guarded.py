"""Any rule, exploring less as the situation nears a critical one (Bouneffouf et al. 2012)."""

import math
from typing import NamedTuple

from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.beliefs import Beliefs
from manyarm.numerics.events import Event
from manyarm.numerics.jit import loop, slow_step, step
from manyarm.rules.base import CRITICAL, Desk, Rule
from manyarm.rules.best import weigh_best
from manyarm.rules.bound_lists import draw_mixed, score_twice
from manyarm.situations.tree import Tree, wu_palmer

# What `Watch.account` holds, of the last event: the nearest critical situation and how similar it is, the
# share of its exploration that the rule kept, and the share of choices that are blind, or NaN.
NEAREST, SIMILARITY, BOLDNESS, EPSILON = range(4)
# Sums of weights that should reach a threshold may fall short by this.
_ROUNDING = 1e-12


class Watch(NamedTuple):
    tree: Tree
    critical: Ints  # situations x ontologies, with -1 for any concept. The tally has how many are in use
    concepts: Floats  # events x ontologies, with -1 for one that is not known
    threshold: float
    least: float
    grows: bool
    account: Floats


class _GuardedFields(NamedTuple):
    rule: Rule
    floor: float
    watch: Watch
    spare: Floats  # scratch


class Guarded(_GuardedFields, Rule):
    """A mixture of the rule with its floor, and the highest mean."""

    __slots__ = ()

    def blind_share(self, event: Event, desk: Desk) -> float:
        own, boldness = self.rule.blind_share(event, desk), _boldness(self.watch, desk.tally, event.row)
        share = self.watch.account[EPSILON] = boldness * (self.floor + (1.0 - self.floor) * own)
        return share

    def weigh_pool(self, model: Beliefs, event: Event, desk: Desk) -> None:
        blind, size = self.blind_share(event, desk), len(event.pool)
        if not math.isnan(blind):
            weigh_best(model, event, desk.shares, 0.0, blind)
            return
        boldness = self.watch.account[BOLDNESS]
        if boldness > 0.0:
            self.rule.weigh_pool(model, event, desk)
        for place in range(size):
            own = self.floor / size + (1.0 - self.floor) * desk.shares[place]
            self.spare[place] = boldness * own if boldness > 0.0 else 0.0
        if boldness < 1.0:
            self.rule.weigh_safely(model, event, desk)
        for place in range(size):
            desk.shares[place] = self.spare[place] + (1.0 - boldness) * desk.shares[place]

    def draws_list(
        self, model: Beliefs, event: Event, desk: Desk, key: int, entries: Ints, propensities: Floats
    ) -> bool:
        alpha, size, slots = self.rule.bound_width(), len(event.pool), len(entries)
        if math.isnan(alpha):
            return False
        boldness = _boldness(self.watch, desk.tally, event.row)
        means, bounds, blind = desk.shares[:size], self.spare[:size], boldness * self.floor
        score_twice(model, event, alpha if boldness > 0.0 else 0.0, means, bounds)
        by_mean, by_bound = desk.spots[:slots], desk.unused[:slots]
        draw_mixed(means, bounds, by_mean, by_bound, boldness - blind, blind, key, entries, propensities)
        for slot in range(slots):
            entries[slot] = event.pool[entries[slot]]
        return True

    def learn_from(
        self, model: Beliefs, event: Event, desk: Desk, place: int, reward: float, propensity: float
    ) -> None:
        self.rule.learn_from(model, event, desk, place, reward, propensity)
        if self.watch.grows:
            _grow(self.watch, desk.tally, event.row)


@step
def _nearness(tree: Tree, critical: Ints, concepts: Floats) -> float:
    """The similarity over the ontologies that `critical` names. A concept under a critical one equals it."""
    total = named = 0.0
    for ontology in range(len(critical)):
        own, concept = critical[ontology], max(int(concepts[ontology]), tree.roots[ontology])
        if own >= 0:
            under = own <= concept < tree.ends[own]
            total += tree.weights[ontology] * (1.0 if under else wu_palmer(tree, own, concept))
            named += tree.weights[ontology]
    return total / named if named > 0.0 else 0.0


@slow_step
def _boldness(watch: Watch, tally: Floats, row: int) -> float:
    nearest, most = -1, 0.0
    for number in range(int(tally[CRITICAL])):
        nearness = _nearness(watch.tree, watch.critical[number], watch.concepts[row])
        if nearness > most:
            nearest, most = number, nearness
    distance = 0.0 if most + _ROUNDING >= watch.threshold else 1.0 - most / watch.threshold
    boldness = watch.least + (1.0 - watch.least) * distance
    watch.account[NEAREST], watch.account[SIMILARITY], watch.account[BOLDNESS] = nearest, most, boldness
    return boldness


@slow_step
def _grow(watch: Watch, tally: Floats, row: int) -> None:
    """Make this situation critical if it is within the threshold of one that is. There must be room."""
    _boldness(watch, tally, row)
    concepts = watch.concepts[row]
    if not watch.threshold <= watch.account[SIMILARITY] + _ROUNDING < 1.0:
        return
    for ontology in range(len(concepts)):
        # A root would make every concept under it critical.
        if concepts[ontology] <= watch.tree.roots[ontology]:
            return
    for ontology in range(len(concepts)):
        watch.critical[int(tally[CRITICAL]), ontology] = int(concepts[ontology])
    tally[CRITICAL] += 1.0


@loop
def grow_rows(watch: Watch, tally: Floats) -> None:
    for row in range(len(watch.concepts)):
        _grow(watch, tally, row)
