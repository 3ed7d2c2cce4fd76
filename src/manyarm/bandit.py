"""The public object."""

import copy
import datetime
import logging
import secrets
import threading
from typing import Any, Self

import numpy as np
from numpy import ndarray

from manyarm.arms import ArmId, Arms, id_array, id_texts, listed_ids
from manyarm.contexts import flattened, plain_copy
from manyarm.decision import Decision, Decisions, Score
from manyarm.engine.counter import FLOAT, NO_TIME, Counter
from manyarm.engine.feed import Feed
from manyarm.engine.fitting import fit
from manyarm.engine.memory import CONTEXT_FIELD, Memory
from manyarm.engine.pools import Pool
from manyarm.engine.rewards import slot_rewards
from manyarm.errors import InputError, number, shown, unknown_name, whole, within
from manyarm.features.plain import is_vector
from manyarm.files import PathLike
from manyarm.logs.log import Chunk, Log, Pools, context_table
from manyarm.numerics.arrays import floats
from manyarm.numerics.sparse_rows import is_sparse, single_row
from manyarm.policies.policy import Policy
from manyarm.policies.specs import PolicyLike, as_policy
from manyarm.rules.base import COUNT
from manyarm.training.report import NOTES_LOGGER, Training
from manyarm.weights import WeightHistory, present_weights, weight_history

_NUMBERS = frozenset({int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})
_SCALARS = frozenset({float, int, str, bool, type(None)})


class Bandit:
    """Chooses among arms, and learns from their rewards. Threads may share one.

    `policy` is a name with options, such as "linucb:alpha=0.5", a `Policy`, or an object of your own.
    `arms` is the default pool: ids, or a mapping of id to item features. Without it, the default pool is
    every arm of the pools that the bandit has learned from.

    Bad input raises `InputError`, a `ValueError`, and leaves the bandit as it was.
    """

    _memory: Memory
    _counter: Counter

    def __init__(
        self, policy: PolicyLike = "auto", arms: Arms | None = None, *, seed: int | None = None
    ) -> None:
        seed = secrets.randbits(63) if seed is None else checked_seed(seed)
        self._attach(Memory.new(as_policy(policy), seed, declared=arms is not None))
        if arms is not None:
            self._memory.arms.update(Pool.of(arms).arms())

    @property
    def policy(self) -> Policy:
        return self._memory.policy

    @property
    def arms(self) -> list[ArmId]:
        """The default pool."""
        with self._lock:
            return [arm.id for arm in self._memory.arms.values()]

    @property
    def updates(self) -> int:
        """How many rewards have been learned."""
        return int(self._memory.tally[COUNT])

    @property
    def training(self) -> Training | None:
        """For a policy that is trained on a whole log, such as `dual-bandit`: how that went."""
        return copy.deepcopy(self._memory.training)

    def choose(
        self, context: Any = None, arms: Arms | None = None, *, k: int = 1, time: Any = None
    ) -> Decision:
        """Draw `k` arms from this call's pool, or the default one. Nothing learned changes."""
        # Here and in `learn`, `with` would add 4% to a small round. Acquiring inside `try` is as safe from
        # an interrupt, since only its owner can release an RLock.
        lock = self._lock
        try:
            lock.acquire()
            counter, memory = self._counter, self._memory
            pool = counter.default_pool
            if arms is not None or pool is None:
                pool = counter.pool_of(arms)
            clock = NO_TIME
            if time is not None:
                clock = time = _seconds(time)
            if (k != 1 or type(k) is not int) and (k := whole("k", k, 1)) > len(pool):
                raise InputError(f"k is {k}, but the pool has only {len(pool)} arms.")
            if (
                type(context) is ndarray
                and pool is counter.ready_pool
                and context.ndim == 1
                and context.dtype is FLOAT
            ):
                x = context = context.copy()
            else:
                context = _kept(context)
                x = counter.seat(pool, context)
            count, ids, kernel = memory.decisions, pool.ids, counter.choose_kernel
            place, propensity = kernel(counter.handle, x, clock, count, k)
            if place < 0:
                memory.contexts.vector(context)
            memory.decisions = count + 1
            if k == 1:
                return Decision(
                    (ids[place],), (propensity,), context, ids, time, arms is not None, pool.given, count
                )
            chosen = tuple(map(ids.__getitem__, counter.bench.places[:k]))
            propensities = tuple(counter.bench.propensities[:k].tolist())
            return Decision(chosen, propensities, context, ids, time, arms is not None, pool.given, count)
        finally:
            try:  # noqa: SIM105
                lock.release()
            except RuntimeError:  # interrupted while waiting for it
                pass

    def learn(self, decision: Decision, reward: Any) -> None:
        """Learn from a decision, however long ago it was made.

        `reward` is a number, one for each slot (None if not known), or a mapping of objective to number.
        """
        if type(decision) is not Decision:
            raise InputError(f"decision is {shown(decision)}: give the Decision that choose returned.")
        if type(reward) is not float and type(reward) in _NUMBERS and -1e9 < reward < 1e9:
            reward = float(reward)
        lock = self._lock
        try:
            lock.acquire()
            if type(reward) is not float or not self._counter.learn_usual(decision, reward):
                self._learn(decision, reward)
        finally:
            try:  # noqa: SIM105
                lock.release()
            except RuntimeError:  # interrupted while waiting for it
                pass

    def probabilities(
        self, context: Any = None, arms: Arms | None = None, *, time: Any = None
    ) -> dict[ArmId, float]:
        """Exactly the distribution that `choose` draws its first slot from."""
        with self._lock:
            pool = self._counter.pool_of(arms)
            return dict(zip(pool.ids, self._counter.shares(pool, _kept(context), _clock(time)), strict=True))

    def scores(
        self, context: Any = None, arms: Arms | None = None, *, time: Any = None
    ) -> dict[ArmId, Score]:
        """What the model believes of each arm's expected reward."""
        with self._lock:
            pool = self._counter.pool_of(arms)
            scores = self._counter.scores(pool, _kept(context), _clock(time))
            return dict(zip(pool.ids, map(Score._make, scores), strict=True))

    def weights(
        self, time: Any = None, *, arms: Arms | None = None, objective: str | None = None
    ) -> dict[ArmId, dict[str, Score]]:
        """Each arm's weight on each feature, in the context's units. `sd` is NaN if the model has none."""
        with self._lock:
            return present_weights(self._memory, arms, _clock(time), objective)

    def weight_history(self, *, arms: Arms | None = None, objective: str | None = None) -> WeightHistory:
        """How those weights have moved, for a model that follows drift."""
        with self._lock:
            return weight_history(self._memory, arms, objective)

    def choose_many(self, contexts: Any, arms: Arms | None = None, *, k: int = 1) -> Decisions:
        """What `choose` would give for each row of an array, a frame or a list of mappings.

        Given a `Log`, it decides afresh for each row's context and pool.
        """
        k = whole("k", k, 1)
        if isinstance(contexts, Log) and arms is not None:
            raise InputError("A Log has its own pools: give its contexts instead, or leave out arms.")
        with self._lock:
            log = contexts if isinstance(contexts, Log) else _undecided(contexts, self._counter.pool_of(arms))
            try:
                indices, propensities = Feed(self._memory, log).choices(k)
            finally:
                if self._memory.untaught:
                    self._counter.reset()
        slots = slice(None) if k > 1 else 0
        return Decisions(id_array(log.arm_ids).take(indices[:, slots]), propensities[:, slots])

    def fit(self, log: Log) -> Self:
        """Learn from every row of a log, on top of what has been learned. See also `training`."""
        check_log(log)
        with self._lock:
            memory = copy.deepcopy(self._memory)
            notes = fit(memory, log)
            self._memory, self._counter = memory, Counter(memory)
        for note in notes:
            logging.getLogger(NOTES_LOGGER).warning("%s: %s", memory.policy.name, note)
        return self

    def add_arms(self, arms: Arms) -> None:
        """Add to the default pool, or give its arms new item features."""
        added = dict(Pool.of(arms).arms())
        with self._lock:
            for text, arm in added.items():
                if not self._memory.untaught and (arm.features is not None or text not in self._memory.arms):
                    self._memory.items.vector(arm.features)
            for text, arm in added.items():
                if arm.features is not None or text not in self._memory.arms:
                    self._memory.arms[text] = arm
            self._counter = Counter(self._memory)

    def remove_arms(self, arms: Arms) -> None:
        """Retire arms for good, and free their memory. To leave one out for a while, give `choose` a pool."""
        texts = id_texts(listed_ids(arms))
        with self._lock:
            memory = self._memory
            for text in texts:
                if text not in memory.arms and text not in memory.homes:
                    raise unknown_name("arm", text, memory.arms)
            for text in texts:
                memory.remove(text)
            self._counter = Counter(memory)

    def save(self, path: PathLike) -> None:
        """Write one versioned file, atomically. `manyarm.load` reads it."""
        from manyarm import storage

        with self._lock:
            storage.save(self._memory, path)

    def __getstate__(self) -> Memory:
        with self._lock:
            return copy.deepcopy(self._memory)

    def __setstate__(self, memory: Memory) -> None:
        self._attach(memory)

    def __deepcopy__(self, memo: Any) -> Self:
        return copy.copy(self)

    def __repr__(self) -> str:
        return f"Bandit({self.policy.spec!r}, {len(self._memory.arms):,} arms, {self.updates:,} updates)"

    def _attach(self, memory: Memory) -> None:
        self._lock, self._memory, self._counter = threading.RLock(), memory, Counter(memory)

    def _learn(self, decision: Decision, reward: Any) -> None:
        memory = self._memory
        if not isinstance(decision.pool, tuple | list):
            raise InputError(f"decision.pool is {shown(decision.pool)}: give the ids that were on offer.")
        if len(decision.propensities) != len(decision.arms) or len(decision.items or decision.pool) != len(
            decision.pool
        ):
            raise InputError(
                "decision must have one of its propensities for each arm, and items for all its pool."
            )
        id_texts(decision.arms)
        # Pools are recognised by identity, so they must not be lists that can change.
        pool = self._counter.pool_with(tuple(decision.pool), decision.items and tuple(decision.items))
        rewards = slot_rewards(memory.policy, reward, len(decision.arms))
        slots = []
        for arm, values, propensity in zip(decision.arms, rewards, decision.propensities, strict=True):
            text = str(arm)
            known = decision.offered or text in memory.arms or text in memory.homes
            if text not in pool.places or not known:
                raise InputError(f"Arm {shown(arm)} was never offered by this bandit, or has been removed.")
            if values is not None:
                slots.append(
                    (pool.places[text], values, within("propensity", propensity, 0.0, 1.0, above=True))
                )
        # A pool from before an arm was removed must not bring it back.
        count = whole("decision.number", decision.number, 0) % 2**63
        current = decision.offered and count >= memory.last_removal
        if slots:
            self._counter.learn(pool, _kept(decision.context), _clock(decision.time), count, current, slots)


def load(path: PathLike, *, seed: int | None = None) -> Bandit:
    """The bandit that `Bandit.save` wrote, ready to go on as if it had never stopped.

    Copies that serve side by side each need a `seed` of their own, or they will make the same draws.
    """
    from manyarm import storage

    memory = storage.load(path)
    if seed is not None:
        memory.seed = checked_seed(seed)
    return bandit_with(memory)


def bandit_with(memory: Memory) -> Bandit:
    bandit = Bandit.__new__(Bandit)
    bandit.__setstate__(memory)
    return bandit


def copied_memory(bandit: Bandit | PolicyLike, seed: int = 0) -> Memory:
    """What an evaluator works on, so that the caller's bandit stays as it is."""
    return (bandit if isinstance(bandit, Bandit) else Bandit(bandit, seed=seed)).__getstate__()


def check_log(log: Log) -> None:
    if not isinstance(log, Log):
        raise InputError(f"log is {shown(log)}: give a Log, from read_log or Log.from_arrays.")


def checked_seed(seed: int) -> int:
    return int(whole("seed", seed, 0) % 2**63)


def _kept(context: Any) -> Any:
    """A copy that the caller's later changes cannot reach."""
    if type(context) is dict and _SCALARS.issuperset(map(type, context.values())):
        return context.copy()
    if context is None:
        return None
    if type(context) is ndarray and context.dtype is FLOAT and context.ndim == 1:
        # Its values are checked when its features are made.
        return context.copy()
    if not is_vector(context):
        flattened(CONTEXT_FIELD, context)
        return plain_copy(context)
    if hasattr(context, "keys") and hasattr(context, "dropna") and context.ndim == 1:
        # A row of a pandas frame.
        return _kept(context.dropna().to_dict())
    if is_sparse(context):
        return _kept(single_row(CONTEXT_FIELD, context))
    return floats(CONTEXT_FIELD, context, 1).copy()


def _seconds(time: Any) -> float:
    if isinstance(time, np.datetime64):
        time = (time - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    if isinstance(time, datetime.datetime):
        # As in a log, a time with no zone is in UTC.
        time = time.replace(tzinfo=time.tzinfo or datetime.UTC).timestamp()
    return number("time", time)


def _clock(time: Any) -> float:
    return NO_TIME if time is None else _seconds(time)


def _undecided(contexts: Any, pool: Pool) -> Log:
    """Contexts as a log in which nothing has been shown yet."""
    table = context_table(contexts)
    if table is None:
        raise InputError("contexts is None: give a 2-D array, a frame or a list of mappings.")
    nothing, first = np.broadcast_to(0.0, (len(table), 1)), np.zeros(len(table), np.int64)
    chunk = Chunk(table, arms=first, rewards=nothing, propensities=nothing[:, 0], pools=first)
    return Log([chunk], pool.ids, Pools.of([range(len(pool))]), items=pool.given)
