"""All that a bandit knows, which is what is copied and saved, and how it makes room for more."""

import bisect
import copy
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from manyarm.arms import ArmId
from manyarm.engine.balancing import bind_ledger
from manyarm.engine.steps import Agent
from manyarm.engine.visibility import Shown, Visibility
from manyarm.errors import InputError
from manyarm.features.columns import CONTEXT_LIMITS, ITEM_LIMITS, Columns, Limits
from manyarm.features.encoder import Encoder
from manyarm.features.hashed import Hashed
from manyarm.features.plain import Features, Untouched
from manyarm.models.balanced.ledger import BLIND, LAG, ROWS, Ledger, reprice, restate_rewards, start_ledger
from manyarm.models.balanced.state import bind_balanced
from manyarm.models.base import Layout, Learned, forget
from manyarm.models.trail import in_trail
from manyarm.numerics.arrays import Floats, Ints, padded
from manyarm.numerics.events import BLANK
from manyarm.policies.guard import Guard
from manyarm.policies.policy import Policy
from manyarm.rules.base import COUNT, CRITICAL, desk_for, new_tally, record_for
from manyarm.rules.greedy import Blind
from manyarm.rules.guarded import EPSILON, Guarded, Watch
from manyarm.rules.measuring import Measuring
from manyarm.training.report import Training

CONTEXT_FIELD, ITEM_FIELD = "context", "item features"
_WAITS_REMEMBERED = 1000.0


class Arm(NamedTuple):
    id: ArmId
    features: Any  # a flat mapping, a vector or None


@dataclass
class Memory:
    policy: Policy
    seed: int
    declared: bool  # whether the user sets the default pool; if not, it is every arm learned about
    arms: dict[str, Arm] = field(default_factory=dict)  # the default pool, by the text of each id
    contexts: Features = field(default_factory=lambda: Features(CONTEXT_FIELD))
    items: Features = field(default_factory=lambda: Features(ITEM_FIELD))
    learned: Learned = field(default_factory=dict)
    capacity: int = BLANK + 1
    homes: dict[str, int] = field(default_factory=dict)  # each arm's row of `learned`, once it has data
    free_homes: list[int] = field(default_factory=list)
    tally: Floats = field(default_factory=new_tally)
    decisions: int = 0
    last_removal: int = 0  # how many decisions had been made by then
    column_names: dict[str, str] = field(default_factory=dict)  # those of the logs that it was fitted to
    training: Training | None = None
    visibility: Visibility = field(default_factory=Visibility)
    # The guard's critical situations, with room for more. The tally has how many there are.
    critical: Ints = field(default_factory=lambda: np.empty((0, 0), np.int64))
    ledger: dict[str, Floats] = field(default_factory=dict)  # for a policy with a balance
    unknown: dict[str, int] = field(default_factory=dict)  # for each ontology; it is not saved

    @classmethod
    def new(cls, policy: Policy, seed: int, declared: bool) -> Self:
        if policy.balance and policy.objectives is None:
            raise InputError(f"{policy.name} needs objectives, such as objectives=['click', 'seconds'].")
        memory = cls(policy, seed, declared)
        memory.open_ledger()
        memory.learned = policy.model.start(memory.layout(), {})
        if policy.guard:
            memory.guard_with(policy.guard)
        return memory

    def __deepcopy__(self, memo: Any) -> Self:
        # An arm's record is replaced and never changed, so a large catalogue need not be copied.
        shared = {"arms": self.arms.copy(), "homes": self.homes.copy(), "free_homes": self.free_homes.copy()}
        rest = {name: value for name, value in vars(self).items() if name not in shared}
        return type(self)(**shared, **copy.deepcopy(rest, memo))  # type: ignore[arg-type]

    def open_ledger(self) -> None:
        if self.policy.balance:
            self.ledger = start_ledger(len(self.policy.objectives or ()), self.capacity)
            reprice(self.ledger_view())

    def ledger_view(self) -> Ledger:
        return bind_ledger(self.policy, self.ledger)

    def note_wait(self, number: int, slots: int) -> None:
        """Tell the ledger how many choices were made while this decision's rewards were on their way."""
        counts, waited = self.ledger["counts"], max(self.decisions - number, 1) * slots - 1
        if waited or counts.item(LAG):
            counts[LAG] += (waited - counts[LAG]) / min(counts[ROWS] + 1.0, _WAITS_REMEMBERED)

    def observe_slots(self, rows: Shown) -> None:
        """Once a bias shows, only the slots that were seen count. The ledger's past must then agree."""
        before = self.slot_shares
        self.visibility.observe(rows)
        if self.ledger and (after := self.slot_shares) is not before and 1.0 in (min(before), min(after)):
            restate_rewards(self.ledger_view(), float(np.mean(before) / np.mean(after)))

    def guard_with(self, guard: Guard) -> None:
        self.policy = replace(self.policy, guard=guard)
        self.critical = np.array(guard.critical, np.int64).reshape(-1, len(guard.situations.names))
        self.tally[CRITICAL] = len(guard.critical)

    @property
    def slot_shares(self) -> Sequence[float] | Floats:
        return self.policy.visibility or self.visibility.shares

    @property
    def floor(self) -> float:
        """The policy's, or more while it looks for position bias. A blind rule has its epsilon for that."""
        policy = self.policy
        probes = policy.visibility is None and not isinstance(policy.rule, Blind)
        return max(policy.floor, self.visibility.probing) if probes else policy.floor

    @property
    def untaught(self) -> bool:
        return not self.tally[COUNT]

    def layout(
        self, contexts: Features | None = None, items: Features | None = None, capacity: int = 0
    ) -> Layout:
        contexts, items = contexts or self.contexts, items or self.items
        return Layout(
            homes=capacity or self.capacity,
            objectives=len(self.policy.targets),
            width=contexts.width,
            item_width=items.width if items.has_features else 0,
            crossed=contexts.crossed,
            crossed_items=items.crossed if items.has_features else (),
            numbers=contexts.unscaled,
            item_numbers=items.unscaled,
        )

    def agent(self, pool_size: int, concepts: Floats | None) -> Agent:
        """The policy as kernels take it, for one thread. A guard needs the `concepts` of each event."""
        policy, desk = self.policy, desk_for(pool_size, self.tally, self.policy.rule)
        # A desk has room to spare, and is kept for any pool that fits it. So must all other scratch be.
        pool_size = len(desk.shares)
        state, rule = policy.model.bind(self.learned, self.seed), policy.rule
        if policy.balance:
            state = bind_balanced(state, self.ledger_view(), pool_size)
            rule = Measuring(rule, self.ledger["counts"][BLIND : BLIND + 1])
        if policy.guard is None:
            return Agent(state, rule, desk, self.floor, self.seed, record_for(pool_size))
        guarded = Guarded(rule, self.floor, self.watch(concepts), np.zeros(pool_size))
        return Agent(state, guarded, desk, 0.0, self.seed, record_for(pool_size))

    def watch(self, concepts: Floats | None) -> Watch:
        guard = self.policy.guard
        assert guard is not None
        assert concepts is not None
        options = guard.threshold, guard.least, guard.grow
        return Watch(guard.situations.tree, self.critical, concepts, *options, np.zeros(EPSILON + 1))

    def make_critical_room(self, rows: int) -> bool:
        """Let each of so many rows become a critical situation. Returns whether the table has moved."""
        needed = int(self.tally[CRITICAL]) + rows
        if moved := bool(self.policy.guard and self.policy.guard.grow and needed > len(self.critical)):
            self.critical = padded(self.critical, 2 * needed, self.critical.shape[1])
        return moved

    def count_unknown(self, counts: Iterable[int]) -> None:
        assert self.policy.situations is not None
        for name, count in zip(self.policy.situations.names, counts, strict=True):
            self.unknown[name] = self.unknown.get(name, 0) + int(count)

    def adopt(self, context_width: int | None, item_width: int | None) -> bool:
        """Until something is learned, take contexts and items as they come: arrays of these widths, or not.

        Returns whether anything changed.
        """
        if not self.untaught:
            return False
        model, contexts, items = self.policy.model, self.contexts, self.items
        if model.arrays_only and context_width is None:
            raise InputError(
                f"{self.policy.name} needs by=KEY, the key or column that names a user's segment."
            )
        if model.hashes_contexts:
            contexts = contexts if isinstance(contexts, Hashed) else Hashed(CONTEXT_FIELD)
        elif model.reads_contexts:
            width = context_width if model.only_key is None else None
            contexts = self._maker(contexts, width, CONTEXT_LIMITS, model.only_key)
        if model.reads_items:
            items = self._maker(items, item_width, ITEM_LIMITS, None)
        if contexts is self.contexts and items is self.items:
            return False
        self.learned = model.start(self.layout(contexts, items), {})
        self.contexts, self.items = contexts, items
        return True

    def _maker(self, present: Features, width: int | None, limits: Limits, only_key: str | None) -> Features:
        if width is not None and self.policy.model.textbook:
            same = isinstance(present, Untouched) and present.width == width
            return present if same else Untouched(present.field, width, self.policy.model.largest_feature)
        if isinstance(present, Encoder):
            return present
        return Encoder(present.field, Columns(limits, scaled=not self.policy.model.sets_own_units), only_key)

    def make_room(self, contexts: Features, items: Features, arms: Iterable[str]) -> None:
        """Move to feature makers that have seen more, and give these arms homes. It all happens, or none."""
        model, learned = self.policy.model, self.learned
        homeless = [text for text in arms if text not in self.homes]
        shortfall = len(homeless) - len(self.free_homes)
        capacity = self.capacity + max(shortfall, self.capacity // 2) if shortfall > 0 else self.capacity
        layout = self.layout(contexts, items, capacity)
        if layout != self.layout():
            learned = model.grown(learned, layout)
        moves = contexts.restatement(self.contexts), items.restatement(self.items)
        if not self.untaught and any(move is not None for move in moves):
            self._restate(learned, moves, (contexts, items))
        if self.ledger and capacity > self.capacity:
            self.ledger["arms"] = padded(self.ledger["arms"], capacity, self.ledger["arms"].shape[1])
        self.free_homes[:0] = range(capacity - 1, self.capacity - 1, -1)
        self.homes |= {text: self.free_homes.pop() for text in homeless}
        self.contexts, self.items, self.learned, self.capacity = contexts, items, learned, capacity

    def review(self) -> None:
        """Work on a copy, so that an interrupt leaves the model whole. No review changes the trail."""
        learned = {name: it if in_trail(name) else it.copy() for name, it in self.learned.items()}
        self.policy.model.review(learned)
        self.learned = learned

    def restate(self, contexts: Floats | None, items: Floats | None) -> None:
        """Follow a move in the present feature makers' scaling."""
        self._restate(self.learned, (contexts, items), (self.contexts, self.items))

    def _restate(self, learned: Learned, moves: Sequence[Floats | None], makers: Sequence[Features]) -> None:
        matrices = [
            np.eye(maker.width) if move is None else move for move, maker in zip(moves, makers, strict=True)
        ]
        self.policy.model.rescale(learned, *matrices)

    def note_arms(self, arms: Iterable[tuple[str, Arm]]) -> bool:
        """Remember arms that were offered or logged. Returns whether the default pool changed."""
        changed = False
        for text, arm in arms:
            known = self.arms.get(text)
            if known is None:
                if not self.declared:
                    self.arms[text], changed = arm, True
            elif arm.features is not None and (known.features is None or not self.declared):
                self.arms[text], changed = Arm(known.id, arm.features), True
        return changed

    def remove(self, text: str) -> None:
        self.arms.pop(text, None)
        self.last_removal = self.decisions
        if text in self.homes:
            home = self.homes.pop(text)
            # In the order that loading a file gives, as sums over arms round by the order of their homes.
            bisect.insort(self.free_homes, home, key=operator.neg)
            forget(self.learned, home)
            if self.ledger:
                self.ledger["arms"][home] = 0.0
