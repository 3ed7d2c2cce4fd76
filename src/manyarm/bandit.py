"""The public object."""

import copy
import logging
import secrets
import threading
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy import ndarray

from manyarm.arms import ArmId, Arms, id_array, id_texts, listed_ids
from manyarm.cluster.session import ClusterLike, on_cluster
from manyarm.decision import Decision, Decisions, Score, Standing
from manyarm.engine.arranging import arranged, choose_arranged
from manyarm.engine.balancing import standings
from manyarm.engine.counter import FLOAT, NO_TIME, Counter
from manyarm.engine.feed import Feed
from manyarm.engine.fitting import fit
from manyarm.engine.inputs import clock_of, kept, seconds, situation_table, undecided
from manyarm.engine.memory import Memory
from manyarm.engine.outcomes import learn_decision
from manyarm.engine.pools import Pool
from manyarm.engine.reasons import preferences_of, why_of
from manyarm.engine.rewards import NUMBERS
from manyarm.errors import InputError, shown, unknown_name, whole
from manyarm.files import PathLike
from manyarm.logs.log import Log
from manyarm.numerics.arrays import Floats
from manyarm.policies.guard import THRESHOLD, Guard
from manyarm.policies.policy import Policy
from manyarm.policies.specs import PolicyLike, as_policy
from manyarm.rules.base import COUNT, CRITICAL
from manyarm.training.report import NOTES_LOGGER, Training
from manyarm.weights import WeightHistory, present_weights, weight_history

_LONGEST = 2**30 - 1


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

    @property
    def visibility(self) -> list[float]:
        """How often each slot of a list is looked at, beside the first. Later slots count as the last."""
        return [float(share) for share in self._memory.slot_shares]

    @property
    def critical(self) -> list[dict[str, str]]:
        """The guard's critical situations, with those that it has grown."""
        with self._lock:
            memory, guard = self._memory, self._memory.policy.guard
            return (
                list(map(guard.situations.named, memory.critical[: int(memory.tally[CRITICAL])]))
                if guard
                else []
            )

    @property
    def balance(self) -> dict[str, Standing]:
        """For a policy that balances objectives: the scale that each is on, and how it fares."""
        with self._lock:
            return standings(self.policy, self._memory.ledger) if self._memory.ledger else {}

    @property
    def unknown_concepts(self) -> dict[str, int]:
        """For each ontology, the decisions and fitted rows that fell back to its root. It is not saved."""
        with self._lock:
            return {name: count for name, count in self._memory.unknown.items() if count}

    def choose(
        self,
        context: Any = None,
        arms: Arms | None = None,
        *,
        k: int = 1,
        time: Any = None,
        pin: Mapping[int, ArmId] | None = None,
        exclude: Iterable[ArmId] | None = None,
        situation: Mapping[str, Any] | None = None,
    ) -> Decision:
        """Draw up to `k` arms from this call's pool, or the default one. Nothing learned changes.

        `pin` maps slots, from 0, to the arms that must fill them. A policy with ontologies reads them from
        `situation` if that is given, and else from the context.
        """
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
                clock = time = seconds(time)
            if type(k) is not int or not 0 < k < _LONGEST:
                k = min(whole("k", k, 1), _LONGEST)
            if pin is not None or exclude is not None or situation is not None:
                layout = arranged(pool, k, pin, exclude)
                return choose_arranged(counter, pool, arms is not None, context, time, k, layout, situation)
            if (
                type(context) is ndarray
                and pool is counter.ready_pool
                and context.ndim == 1
                and context.dtype is FLOAT
            ):
                x = context = context.copy()
            else:
                context = kept(context)
                x = counter.seat(pool, counter.situated(context, clock, None) if self._situated else context)
            count, ids, kernel = memory.decisions, pool.ids, counter.choose_kernel
            place, propensity = kernel(counter.handle, x, clock, count, k)
            if place < 0:
                memory.contexts.vector(context)
            memory.decisions = count + 1
            if k == 1 and not self._situated:
                return Decision(
                    (ids[place],), (propensity,), context, ids, time, arms is not None, pool.given, count
                )
            chosen, chances = counter.drawn(ids, k)
            why, offered = why_of(counter) if self._situated else None, arms is not None
            return Decision(chosen, chances, context, ids, time, offered, pool.given, count, (), (), why)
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
        if type(reward) is not float and type(reward) in NUMBERS and -1e9 < reward < 1e9:
            reward = float(reward)
        lock = self._lock
        try:
            lock.acquire()
            counter = self._counter
            if type(reward) is float and counter.learn_usual(decision, reward):
                return
            if type(reward) is not dict or not counter.learn_named(decision, reward):
                learn_decision(counter, decision, reward)
        finally:
            try:  # noqa: SIM105
                lock.release()
            except RuntimeError:  # interrupted while waiting for it
                pass

    def probabilities(
        self,
        context: Any = None,
        arms: Arms | None = None,
        *,
        time: Any = None,
        exclude: Iterable[ArmId] | None = None,
        situation: Mapping[str, Any] | None = None,
    ) -> dict[ArmId, float]:
        """Exactly the distribution that `choose` draws its first slot from."""
        with self._lock:
            counter, pool, clock = self._counter, self._counter.pool_of(arms), clock_of(time)
            context, places = (
                counter.situated(kept(context), clock, situation),
                arranged(pool, 1, None, exclude).free,
            )
            return dict(zip(pool.ids, counter.shares(pool, context, clock, places), strict=True))

    def scores(
        self,
        context: Any = None,
        arms: Arms | None = None,
        *,
        time: Any = None,
        situation: Mapping[str, Any] | None = None,
    ) -> dict[ArmId, Score]:
        """What the model believes of each arm's expected reward."""
        with self._lock:
            counter, pool, clock = self._counter, self._counter.pool_of(arms), clock_of(time)
            scores = counter.scores(pool, counter.situated(kept(context), clock, situation), clock)
            return dict(zip(pool.ids, map(Score._make, scores), strict=True))

    def expected(
        self,
        context: Any = None,
        arms: Arms | None = None,
        *,
        time: Any = None,
        situation: Mapping[str, Any] | None = None,
    ) -> dict[ArmId, dict[str, float]]:
        """Each arm's expected reward for each objective, in its own units."""
        with self._lock:
            counter, pool, clock = self._counter, self._counter.pool_of(arms), clock_of(time)
            context, names = (
                counter.situated(kept(context), clock, situation),
                self.policy.objectives or ["reward"],
            )
            means = counter.means(pool, context, clock, np.arange(len(pool))).tolist()
            return {arm: dict(zip(names, own, strict=True)) for arm, own in zip(pool.ids, means, strict=True)}

    def preferences(self, context: Any = None, *, time: Any = None) -> dict[ArmId, dict[str, float]]:
        """In the nearest case: how often each arm was `shown`, as faded, and its mean for each objective."""
        with self._lock:
            return preferences_of(self._counter, kept(context), clock_of(time))

    def guarded(
        self,
        ontologies: Any,
        critical: Any,
        *,
        threshold: float = THRESHOLD,
        least: float = 0.0,
        grow: bool = False,
    ) -> Self:
        """A copy that holds back near these situations. A bandit can have only one guard."""
        if self.policy.guard and self.policy.guard.critical:
            raise InputError("This bandit has critical situations already: give them all in one list.")
        guard, guarded = Guard.of(ontologies, critical, threshold, least, grow), copy.copy(self)
        guarded._memory.guard_with(guard)
        guarded._attach(guarded._memory)
        return guarded

    def weights(
        self, time: Any = None, *, arms: Arms | None = None, objective: str | None = None
    ) -> dict[ArmId, dict[str, Score]]:
        """Each arm's weight on each feature, in the context's units. `sd` is NaN if the model has none."""
        with self._lock:
            return present_weights(self._memory, arms, clock_of(time), objective)

    def weight_history(self, *, arms: Arms | None = None, objective: str | None = None) -> WeightHistory:
        """How those weights have moved, for a model that follows drift."""
        with self._lock:
            return weight_history(self._memory, arms, objective)

    def choose_many(
        self, contexts: Any, arms: Arms | None = None, *, k: int = 1, situations: Any = None
    ) -> Decisions:
        """What `choose` would give for each row of an array, a frame or a list of mappings.

        Given a `Log`, it decides afresh for each row's context and pool. `situations` has a row for each.
        """
        k = whole("k", k, 1)
        if isinstance(contexts, Log) and arms is not None:
            raise InputError("A Log has its own pools: give its contexts instead, or leave out arms.")
        with self._lock:
            log = contexts if isinstance(contexts, Log) else undecided(contexts, self._counter.pool_of(arms))
            try:
                table = situation_table(self.policy, situations, len(log))
                indices, propensities = Feed(self._memory, log).choices(k, table)
            finally:
                if self._memory.untaught:
                    self._counter.reset()
        slots = slice(None) if k > 1 else 0
        ids = id_array(log.arm_ids)
        if k > 1 and (indices < 0).any():
            ids = np.array([*log.arm_ids, None], object)
        return Decisions(ids.take(indices[:, slots]), propensities[:, slots])

    def fit(self, log: Log, *, cluster: ClusterLike = None) -> Self:
        """Learn from every row of a log, on top of what has been learned. See also `training`."""
        check_log(log)
        with self._lock, on_cluster(cluster):
            memory = copy.deepcopy(self._memory)
            notes = fit(memory, log)
            self._memory, self._counter = memory, Counter(memory)
        for note in notes:
            logging.getLogger(NOTES_LOGGER).warning("%s: %s", memory.policy.name, note)
        return self

    def add_arms(self, arms: Arms) -> None:
        """Add to the default pool, or give its arms new item features."""
        added = dict((pool := Pool.of(arms)).arms())
        with self._lock:
            for text, arm in added.items():
                if not self._memory.untaught and (arm.features is not None or text not in self._memory.arms):
                    self._memory.items.vector(arm.features)
            pool.traits(self._memory)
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
        self._situated = memory.policy.situations is not None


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


def last_shares(bandit: Bandit, decision: Decision) -> Floats:
    """What the latest decision drew its one arm from, over the eligible arms. The next call overwrites it."""
    return bandit._counter.bench.agent.desk.shares[: len(decision.pool) - len(decision.excluded)]


def copied_memory(bandit: Bandit | PolicyLike, seed: int = 0) -> Memory:
    """What an evaluator works on, so that the caller's bandit stays as it is."""
    return (bandit if isinstance(bandit, Bandit) else Bandit(bandit, seed=seed)).__getstate__()


def check_log(log: Log) -> None:
    if not isinstance(log, Log):
        raise InputError(f"log is {shown(log)}: give a Log, from read_log or Log.from_arrays.")


def checked_seed(seed: int) -> int:
    return int(whole("seed", seed, 0) % 2**63)
