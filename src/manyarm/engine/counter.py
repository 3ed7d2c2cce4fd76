"""Serving single calls: one context and one pool at a time, with as little Python as it takes."""

import functools
import math
import struct
import weakref
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from numpy import ndarray

from manyarm.arms import ArmId, Arms, is_frame, listed_ids
from manyarm.decision import Decision
from manyarm.engine.calls import (
    ANY_WIDTH,
    Bench,
    choose_among,
    choose_one,
    expect_one,
    learn_one,
    score_one,
    usable_outcome,
    weigh_one,
)
from manyarm.engine.memory import CONTEXT_FIELD, Memory
from manyarm.engine.pools import Pool, vector_width
from manyarm.engine.rewards import NUMBERS
from manyarm.engine.steps import Agent
from manyarm.errors import LARGEST_VALUE, InputError, shown
from manyarm.features.encoder import Encoder
from manyarm.features.plain import Features, Untouched, is_vector
from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.events import Roster
from manyarm.numerics.pinned import Pin
from manyarm.policies.custom import CustomState

FLOAT = np.dtype(np.float64)
NO_TIME = math.nan
_NO_POOL = object()


class Counter:
    """Keeps the last pool laid out for the kernels. Call `reset` whenever the memory changes under it."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self._pin: Pin[Bench] = Pin(memory.policy.compiled)
        self.handle = self._pin.handle
        self.choose_kernel: Callable[..., tuple[int, float]] = self._entry("choose_kernel", choose_one)
        self.learn_kernel: Callable[..., bool] = self._entry("learn_kernel", learn_one)
        self._among_kernel = self._entry("_among_kernel", choose_among)
        self._situations, self._names = memory.policy.situations, memory.policy.objectives or ()
        self._several = len(self._names) > 1
        # The last situation, which a guard reads, and a model that keeps cases takes for its features.
        self.last_concepts: list[int] = []
        if self._situations:
            self.named = self._situations.named
            self.critical_names: dict[float, dict[str, str]] = {}
        self._concepts = np.zeros((1, len(self._situations.names) if self._situations else 0))
        # Here and in `drawn`, structs take a third of NumPy's time to move a few numbers.
        packer = struct.Struct(f"{self._concepts.size}d").pack_into
        self._write_concepts = functools.partial(packer, self._concepts.data, 0)
        self._cases_x = self._concepts[0] if memory.policy.model.situations else None
        self._weigh_kernel = self._entry("_weigh_kernel", weigh_one)
        self._score_kernel = self._entry("_score_kernel", score_one)
        self._expect_kernel = self._entry("_expect_kernel", expect_one)
        self.default_pool: Pool | None = None
        self.pool: Pool | None = None
        self.bench: Bench
        # The place and id of each of this pool's arms that is known to have a home.
        self._homed: dict[ArmId, tuple[int, ArmId]] = {}
        self.reset()

    def reset(self) -> None:
        self._agent: Agent | None = None
        self._seated = self._noted = False
        self._settled_ids: object = _NO_POOL
        self._seated_pool: Pool | None = None  # one for which `seat` has nothing left to do
        # With this pool, a float vector goes to the kernels as it is. They check its width and values.
        self.ready_pool: Pool | None = None

    def pool_of(self, arms: Arms | None) -> Pool:
        if arms is None:
            if self.default_pool is None:
                if not self.memory.arms:
                    raise InputError("This bandit has no arms yet: give arms= here, or when you make it.")
                ids, features = zip(*self.memory.arms.values(), strict=True)
                # Decisions carry the features, which may have changed by the time that a reward comes.
                self.default_pool = Pool(ids, features if self.memory.policy.reads_items else None)
            return self.default_pool
        if is_frame(arms):
            return Pool.of(arms, self.memory.arms)
        if type(arms) is not list and isinstance(arms, Mapping):
            last = self.pool
            same = last is not None and _same_ids(last.ids, tuple(arms)) and last.has(tuple(arms.values()))
            return last if last is not None and same else Pool.of(arms, self.memory.arms)
        return self.pool_with(listed_ids(arms), None)

    def pool_with(self, ids: tuple[ArmId, ...], given: Sequence[Any] | None) -> Pool:
        last = self.pool
        same_items = last is not None and (given is last.given or given is last.source)
        if last is not None and same_items and (last.ids is ids or _same_ids(last.ids, ids)):
            return last
        return Pool(ids, given, self.memory.arms)

    def situated(self, context: Any, time: float, situation: Any) -> Any:
        """Take note of the situation, and return what the model reads. Call it before `seat`."""
        if self._situations is None:
            if situation is not None:
                raise InputError(
                    f"situation is given, but {self.memory.policy.name} has no ontologies to read it."
                )
            return context
        if not (situation is None or isinstance(situation, Mapping)):
            raise InputError(
                f"situation is {shown(situation)}: give a mapping such as {{'place': 'office'}}."
            )
        self.last_concepts = self._situations.concepts(context if situation is None else situation, time)
        self._write_concepts(*self.last_concepts)
        return context if self._cases_x is None else self._cases_x

    def seat(self, pool: Pool, context: Any) -> Floats:
        """Lay out the bench for this pool, and return the context's features."""
        memory = self.memory
        if pool is self._seated_pool:
            return context if self._cases_x is not None else memory.contexts.vector(context)
        if pool is not self.pool:
            self.pool, self._homed = pool, {}
            self.ready_pool = self._seated_pool = None
            self._seated, self._noted, self._settled_ids = False, False, _NO_POOL
        if memory.untaught:
            Features(CONTEXT_FIELD).vector(context)
            width = len(context) if is_vector(context) else None
            if memory.adopt(width, vector_width(pool.features(memory))):
                self.reset()
        x = memory.contexts.vector(context)
        if not self._seated:
            self._lay_out(pool)
        if isinstance(self.bench.agent.model, CustomState):
            self.bench.agent.model.introduce(lambda _: context, pool.ids, memory.policy.objectives)
        return x

    def drawn(self, ids: tuple[ArmId, ...], slots: int) -> tuple[tuple[ArmId, ...], tuple[float, ...]]:
        """The arms and propensities that `choose_kernel` has just left."""
        read_places, read_propensities = _readers(slots if slots < len(ids) else len(ids))
        arms = itemgetter(*read_places(self._places))(ids)
        return arms if type(arms) is tuple else (arms,), read_propensities(self._propensities)

    def shares(self, pool: Pool, context: Any, time: float, places: Ints) -> list[float]:
        """Places that are not given have none."""
        x, shares = self.seat(pool, context), np.zeros(len(pool))
        self._weigh_kernel(self.handle, x, time, places)
        shares[places] = np.minimum(self.bench.agent.desk.shares[: len(places)], 1.0)
        return shares.tolist()

    def choose_among(
        self, x: Floats, time: float, k: int, pins: list[int], places: Ints
    ) -> list[tuple[int, float]]:
        """The place and propensity of each slot that is not pinned. The pool must be seated."""
        slots = min(k - len(pins), len(places))
        # Even with no slot to fill, a draw leaves its account of the situation.
        among = places if len(places) else self.bench.pool
        page = np.array(pins + [0] * max(slots, 1), np.int64)
        self._among_kernel(self.handle, x, time, self.memory.decisions, page, len(pins), among)
        return list(zip(page[len(pins) :][:slots].tolist(), self.bench.propensities.tolist(), strict=False))

    def scores(self, pool: Pool, context: Any, time: float) -> list[list[float]]:
        x, out = self.seat(pool, context), np.empty((len(pool), 2))
        self._score_kernel(self.handle, x, time, self.bench.pool, out)
        return out.tolist()

    def means(self, pool: Pool, context: Any, time: float, places: Ints) -> Floats:
        """Places x objectives."""
        x = self.seat(pool, context)
        out = np.empty((len(places), len(self.bench.rewards)))
        self._expect_kernel(self.handle, x, time, places, out)
        return out

    def learn_named(self, decision: Decision, rewards: dict[Any, Any]) -> bool:
        """As `learn_usual`, for a plain number for every one of several objectives."""
        if decision.pool is not self._settled_ids or len(rewards) != len(self._names) or len(rewards) == 1:
            return False
        if type(decision.number) is not int:
            return False
        low, high = self.bench.lowest_reward, self.bench.highest_reward
        cells: Any = self.bench.rewards.data
        for place, name in enumerate(self._names):
            value: Any = rewards.get(name)
            if type(value) not in NUMBERS or not low <= value <= high:
                return False
            cells[place] = value
        if (learned := self.learn_usual(decision, 0.0, True)) and self.memory.ledger:
            self.memory.note_wait(decision.number, 1)
        return learned

    def learn_usual(self, decision: Decision, reward: float, several: bool = False) -> bool:
        """Learn one number about a known arm of the last pool, or return False having changed nothing."""
        context, time = decision.context, decision.time
        if (
            decision.pool is not self._settled_ids
            or decision.items is not None
            or several is not self._several
        ):
            return False
        if time is None:
            time = NO_TIME
        elif type(time) is not float or not abs(time) <= LARGEST_VALUE:
            return False
        try:
            (arm,), (propensity,) = decision.arms, decision.propensities
            place, own_id = self._homed[arm]
        except ValueError, LookupError, TypeError:
            return False
        if arm is not own_id or type(propensity) is not float:
            return False
        kernel = self.learn_kernel
        if type(context) is ndarray and self.ready_pool is not None:
            usual = context.dtype is FLOAT and context.strides == (8,)
            # No model that takes arrays untouched reads the decision's number.
            return usual and kernel(self.handle, context, time, place, reward, propensity, 0)
        number = decision.number
        if type(number) is not int or not (
            type(context) is dict or context is None or type(context) is ndarray
        ):
            return False
        contexts = self.memory.contexts
        x = contexts.vector(context)
        if contexts.novel or not usable_outcome(self.bench, reward, propensity):
            return False
        if (move := contexts.observe_one()) is not None:
            self.memory.restate(move, None)
        learned = kernel(self.handle, x, time, place, reward, propensity, number)
        self._review_if_wanted()
        return learned

    def learn(
        self,
        pool: Pool,
        context: Any,
        time: float,
        number: int,
        offered: bool,
        slots: Sequence[tuple[int, Floats, float]],
    ) -> None:
        """Learn each slot's (place, rewards, propensity). Whatever can fail comes before anything changes."""
        memory = self.memory
        if memory.make_critical_room(len(slots)):
            self.reset()
        x = self.seat(pool, context)
        contexts, items, arms = memory.contexts, memory.items, []
        encodes_items = isinstance(items, Encoder)
        if contexts.novel:
            contexts = contexts.admitting([context], 1)
        for place, _, _ in slots:
            if encodes_items:
                items.vector(features := pool.features_at(memory, place))
                items = items.admitting([features], 1) if items.novel else items
            if not self.bench.roster.homes[place]:
                arms.append(pool.texts[place])
        if arms or contexts is not memory.contexts or items is not memory.items:
            if items is not memory.items:
                # The rest of the pool must fit what the chosen arms have settled.
                pool.raw_items(memory, items)
            self._make_room(contexts, items, arms)
            x = self.seat(pool, context)
        for place, rewards, propensity in slots:
            if encodes_items and not memory.policy.model.sets_own_units:
                memory.items.vector(pool.features_at(memory, place))
            moves = memory.contexts.observe_one(), memory.items.observe_one()
            if moves[0] is not None or moves[1] is not None:
                memory.restate(*moves)
                self.reset()
                x = self.seat(pool, context)
            self.bench.rewards[:] = rewards
            self.learn_kernel(
                self.handle, x, time, place, rewards[0] if len(rewards) == 1 else 0.0, propensity, number
            )
            if self._review_if_wanted():
                x = self.seat(pool, context)
        if memory.ledger:
            memory.note_wait(number, len(slots))
        if offered and not self._noted:
            self._noted = True
            if memory.note_arms(pool.news_for(memory)):
                self.default_pool = None
        self._mark_ready()
        homed = [place for place, _, _ in slots]
        if not self._homed and pool is self.default_pool:
            homed = np.flatnonzero(self.bench.roster.homes).tolist()
        self._homed.update((pool.ids[place], (place, pool.ids[place])) for place in homed)
        # With no item features to count, nothing but the context stands between a reward and the kernel.
        no_items = not (encodes_items and memory.items.has_features)
        single = memory.policy.compiled and self._situations is None and not self.bench.roster.traits.size
        if no_items and single and pool.given is None and (self._noted or pool is self.default_pool):
            self._settled_ids = pool.ids

    def _review_if_wanted(self) -> bool:
        if not self.bench.agent.model.wants_review():
            return False
        self.reset()
        self.memory.review()
        return True

    def _make_room(self, contexts: Features, items: Features, arms: list[str]) -> None:
        same_items, noted = items is self.memory.items, self._noted
        same_contexts, learned = contexts is self.memory.contexts, self.memory.learned
        self.memory.make_room(contexts, items, arms)
        if same_items and same_contexts and learned is self.memory.learned and self.pool:
            # Laying out a large pool again for each new arm would take time in the square of its size.
            for text in arms:
                self.bench.roster.homes[self.pool.places[text]] = self.memory.homes[text]
            return
        self.reset()
        self._noted = noted

    def _lay_out(self, pool: Pool) -> None:
        memory = self.memory
        items = memory.items.scaled(pool.raw_items(memory, memory.items))
        roster = pool.roster(memory, items, pool.traits(memory))
        if self._agent is not None and len(self.bench.pool) == len(pool):
            self.bench = Bench(self._agent, roster, *self.bench[2:])
        else:
            self.bench = self._new_bench(roster, len(pool))
            self._agent = self.bench.agent
            self._places, self._propensities = self.bench.places.data, self.bench.propensities.data
        self._pin.hold(self.bench)
        self._seated = True
        self._mark_ready()

    def _new_bench(self, roster: Roster, size: int) -> Bench:
        memory, agent, model = self.memory, self._agent, self.memory.policy.model
        return Bench(
            agent if agent and len(agent.desk.shares) >= size else memory.agent(size, self._concepts),
            roster,
            np.arange(size),
            ANY_WIDTH if model.hashes_contexts else memory.contexts.width,
            memory.contexts.largest,
            *(model.reward_range or (-LARGEST_VALUE, LARGEST_VALUE)),
            np.empty(size, np.int64),
            np.empty(size),
            np.empty(len(memory.policy.objectives or "1")),
        )

    def _entry(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        # A weak reference lets a discarded bandit's arrays be freed at once.
        return self._pin.entry(function, functools.partial(setattr, weakref.proxy(self), name))

    def _mark_ready(self) -> None:
        memory = self.memory
        plain = isinstance(memory.contexts, Untouched) and not isinstance(memory.items, Encoder)
        plain = plain and self._situations is None
        self._seated_pool = self.pool if memory.policy.compiled and not memory.untaught else None
        self.ready_pool = self._seated_pool if plain else None


@functools.lru_cache(64)
def _readers(slots: int) -> tuple[Callable[[memoryview], Any], ...]:
    return tuple(struct.Struct(f"{slots}{kind}").unpack_from for kind in "qd")


def _same_ids(known: tuple[ArmId, ...], ids: tuple[ArmId, ...]) -> bool:
    # 1 == 1.0 == True, and only the first is an id.
    if len(known) != len(ids) or type(known[0]) is not type(ids[0]) or known[0] != ids[0]:
        return False
    return list(map(type, known)) == list(map(type, ids)) and known == ids
