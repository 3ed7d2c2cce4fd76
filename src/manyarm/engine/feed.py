"""Serving whole logs: their chunks as the kernels take them, and the jobs that run over them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from manyarm.contexts import flattened
from manyarm.engine.loops import Logged, choose_rows, count_rewards, learn_rows, mean_rows, weigh_rows
from manyarm.engine.memory import ITEM_FIELD, Memory
from manyarm.engine.pools import Pool, vector_width
from manyarm.engine.rewards import objectives_in
from manyarm.engine.steps import Agent
from manyarm.errors import InputError, shown
from manyarm.features.encoder import Encoder
from manyarm.features.hashed import Hashed
from manyarm.features.plain import Features
from manyarm.features.wide import Selection
from manyarm.logs.hashed import HashedRows
from manyarm.logs.log import Chunk, Log, Pools
from manyarm.models.balanced.ledger import write_target_rows
from manyarm.models.base import Outcomes
from manyarm.numerics.arrays import Floats, Ints, writable
from manyarm.numerics.beliefs import Spread
from manyarm.numerics.events import Events, Roster
from manyarm.numerics.jit import interpreted
from manyarm.numerics.sparse_rows import SparseRows, is_wide
from manyarm.numerics.threads import in_parallel
from manyarm.policies.custom import CustomModel, CustomState
from manyarm.policies.policy import Policy

# The most numbers that a batch may spread out into.
_BATCH_CELLS = 2**22
# What hashing a row of a few dozen values takes on the way.
_HASHED_CELLS = 256


class Feed:
    """One log, as one bandit sees it."""

    def __init__(self, memory: Memory, log: Log) -> None:
        self.memory, self.log = memory, log
        self.pool = Pool.of_log(log)
        self.largest_pool = int(log.pools.sizes.max())
        first = log.chunks[0]
        self._affinities = list(first.affinities) if memory.policy.model.reads_items else []
        self._described, self.traits = self.pool, self.pool.traits(memory)
        if self._affinities:
            stand_ins = dict.fromkeys(self._affinities, 0.0)
            completed = [flattened(ITEM_FIELD, it) | stand_ins for it in self.pool.features(memory)]
            self._described = Pool(self.pool.ids, completed)
        self._features = self._described.features(memory)
        self._concepts: tuple[Chunk, Floats] | None = None
        contexts = self._contexts(first[:0] if memory.policy.model.situations else first)
        check_takes(memory.policy, contexts)
        width = contexts.shape[1] if isinstance(contexts, np.ndarray | SparseRows) else None
        memory.adopt(width, vector_width(self._features))
        if isinstance(contexts, HashedRows) and isinstance(memory.contexts, Hashed) and memory.untaught:
            memory.contexts = Hashed(memory.contexts.field, Selection(contexts.shape[1]))

    def batches(self, cells_per_row: int = 0) -> Iterator[Chunk]:
        """Batches of bounded size, if the caller needs so many numbers for each row."""
        for chunk in self.log.chunks:
            start = 0
            while start < len(chunk):
                stop = start + self._batch_rows(chunk, cells_per_row)
                yield chunk[start:stop]
                start = stop

    def _batch_rows(self, chunk: Chunk, cells_per_row: int) -> int:
        contexts, items = self.memory.contexts, self.memory.items
        cells = cells_per_row + 4 + items.width * (self.largest_pool if self._affinities else 1)
        if isinstance(contexts, Encoder):
            # The batch may itself widen the encoder.
            cells += max(contexts.width, 64)
        elif isinstance(contexts, Hashed):
            cells += _HASHED_CELLS
        elif isinstance(chunk.contexts, SparseRows):
            cells += contexts.width
        return max(_BATCH_CELLS // cells, 1)

    def study(self, chunk: Chunk, every_arm: bool = False, counting: bool = True) -> None:
        """Let the encoders see these rows, and make room for the arms that they show, or offer.

        Without `counting`, the rows' values do not yet move the scaling.
        """
        memory = self.memory
        memory.make_critical_room(len(chunk))
        memory.make_room(*self.met(chunk, memory.contexts, memory.items, every_arm, counting))

    def met(
        self, chunk: Chunk, contexts: Features, items: Features, every_arm: bool, counting: bool
    ) -> tuple[Features, Features, list[str]]:
        """Copies of the feature makers that have seen these rows, and the arms that need room."""
        rows, counting = len(chunk), counting and not self.memory.policy.model.sets_own_units
        contexts = contexts.admitting(chunk.contexts, rows)
        if counting and isinstance(contexts, Encoder):
            contexts.observe(contexts.raw(chunk.contexts, rows))
        if isinstance(items, Encoder):
            described = any(features is not None for features in self._features)
            firsts = np.sort(np.unique(chunk.arms if described else chunk.arms[:1], return_index=True)[1])
            items = items.admitting([self._features[arm] for arm in chunk.arms[firsts]], len(firsts))
            if counting and items.width > 1:
                items.observe(self._shown_items(items, chunk))
        arms = (
            self.log.pools.table(np.flatnonzero(np.bincount(chunk.pools))).ravel()
            if every_arm
            else chunk.arms
        )
        present = np.flatnonzero(np.bincount(arms[arms >= 0] if every_arm else arms))
        return contexts, items, [self.pool.texts[arm] for arm in present.tolist()]

    def events(self, chunk: Chunk) -> Events:
        memory, pools = self.memory, self.log.pools
        x = memory.contexts.matrix(self._contexts(chunk), len(chunk))
        times = np.empty(0) if chunk.times is None else writable(chunk.times)
        roster = self.pool.roster(memory, self.item_rows(chunk), self.traits)
        if not self._affinities:
            return Events(x, times, writable(chunk.pools), pools.starts, pools.members, roster)
        # Each place in each row's pool gets an entry of its own, with its affinities.
        arms, (homes, keys, items, traits) = self.offers(chunk)[1], roster
        starts = np.r_[0, np.cumsum(pools.sizes[chunk.pools])]
        roster = Roster(homes[arms], keys[arms], items, traits[arms] if len(traits) else traits)
        return Events(x, times, np.arange(len(chunk)), starts, np.arange(len(arms)), roster)

    def offers(self, chunk: Chunk) -> tuple[Ints, Ints]:
        """A row and an arm, for each place in each row's pool."""
        return self.log.pools.offers(chunk.pools)

    def item_rows(self, chunk: Chunk) -> Floats:
        """Each arm's features. With affinities, those of each of the `offers`."""
        items = self.memory.items
        raw = self.item_table(items)
        if self._affinities:
            rows, arms = self.offers(chunk)
            raw = raw.take(arms, axis=0)
            for name, feature in self.affinity_features(items):
                raw[:, feature] = chunk.affinities[name][rows, arms]
        return items.scaled(raw)

    def concepts(self, chunk: Chunk) -> Floats | None:
        """Each row's situation, for a policy that has ontologies."""
        if self.memory.policy.situations is None:
            return None
        known = self._concepts
        return known[1] if known and known[0] is chunk else self._situate(chunk, chunk.contexts)

    def _situate(self, chunk: Chunk, rows: Any) -> Floats:
        assert self.memory.policy.situations is not None
        table = self.memory.policy.situations.table(rows, chunk.times, len(chunk))
        self._concepts = chunk, table.astype(np.float64)
        return self._concepts[1]

    def _contexts(self, chunk: Chunk) -> Any:
        return self.concepts(chunk) if self.memory.policy.model.situations else chunk.contexts

    def logged(self, chunk: Chunk) -> Logged:
        places = self.log.pools.places(chunk.pools, chunk.arms)
        return Logged(writable(places), self.rewards(chunk.rewards))

    def rewards(self, table: Floats) -> Floats:
        """The policy's objectives, from a table whose last axis is the log's."""
        return objectives_in(self.memory.policy, self.log.objectives, table)

    def targets(self, chunk: Chunk) -> Floats:
        """What the model learns from each row."""
        rewards, memory = self.rewards(chunk.rewards), self.memory
        if memory.policy.balance is None:
            return rewards
        targets = np.empty((len(chunk), len(memory.policy.targets)))
        write_target_rows(memory.ledger_view(), rewards, targets)
        return targets

    def agent(self, chunk: Chunk) -> Agent:
        agent = self.memory.agent(self.largest_pool, self.concepts(chunk))
        if isinstance(agent.model, CustomState):
            agent.model.introduce(
                lambda row: _context_at(chunk, row), self.pool.ids, self.memory.policy.objectives
            )
        return agent

    def runnable[F: Callable[..., Any]](self, function: F) -> F:
        return function if self.memory.policy.compiled else interpreted(function)

    def run_learning(self, kernel: Callable[..., int], chunk: Chunk, *arguments: Any) -> None:
        """Run a loop that learns over all rows, with the reviews that the model wants on the way."""
        events, done = self.events(chunk), 0
        while done < len(chunk):
            agent = self.agent(chunk)
            done = self.runnable(kernel)(agent, events, done, *arguments)
            if agent.model.wants_review():
                self.memory.policy.model.review(self.memory.learned)

    def learn(self) -> None:
        """Learn what updating on each row would."""
        memory = self.memory
        in_order = memory.policy.model.learns_in_order
        for chunk in self.batches():
            self.study(chunk, counting=not in_order)
            if in_order:
                self._fit_in_order(chunk)
        if isinstance(memory.policy.model, CustomModel):
            for chunk in self.batches():
                interpreted(learn_rows)(
                    self.agent(chunk), self.events(chunk), self.logged(chunk), chunk.propensities
                )
        elif not in_order:
            memory.policy.model.fit(memory.learned, self.outcomes())

    def outcomes(self) -> Iterator[Outcomes]:
        """The rows as a model fits them, once they have been studied. Their rewards go into the tally."""
        return (self._outcomes(chunk, *self._raw(chunk)) for chunk in self.batches())

    def note_arms(self) -> None:
        """Remember the log's arms. Where its pools change, those of the last are the ones still on offer."""
        memory, pool = self.memory, self.pool
        if len(self.log) and memory.declared:
            memory.note_arms([pool.arm_at(pool.places[text]) for text in memory.arms if text in pool.places])
        elif len(self.log):
            memory.note_arms(map(pool.arm_at, self.log.pools[self.log.chunks[-1].pools[-1]].tolist()))

    def choices(self, slots: int, situations: Any = None) -> tuple[Ints, Floats]:
        """For each row and slot, an index into the log's arms, and its propensity.

        Slots past the end of a row's pool have -1 and NaN. Ontologies read the frame `situations`, if given.
        """
        shape = len(self.log), min(slots, self.largest_pool)
        entries, propensities = np.empty(shape, np.int64), np.empty(shape)
        if shape[1] > 1:
            entries[:], propensities[:] = -1, np.nan
        done = 0
        for chunk in self.batches():
            rows = slice(done, done + len(chunk))
            number = self.memory.decisions + done
            if situations is not None:
                self._situate(chunk, situations[rows])
            self._run(
                choose_rows, chunk, self.memory.policy.rule.spread, number, entries[rows], propensities[rows]
            )
            self._count_unknown(chunk)
            if self._affinities:
                entries[rows] = np.append(self.offers(chunk)[1], -1)[entries[rows]]
            done += len(chunk)
        self.memory.decisions += done
        return entries, propensities

    def count_unknown(self) -> None:
        for chunk in self.batches() if self.memory.policy.situations else ():
            self._count_unknown(chunk)

    def _count_unknown(self, chunk: Chunk) -> None:
        if (concepts := self.concepts(chunk)) is not None:
            self.memory.count_unknown(np.count_nonzero(concepts < 0.0, axis=0))

    def shares(self, chunk: Chunk, pages: Ints | None = None) -> Floats:
        """Each row's probabilities, by place in its pool. `pages` are as `weigh_rows` takes them."""
        pages = np.empty((len(chunk), 0), np.int64) if pages is None else pages
        return self._by_place(weigh_rows, chunk, self.memory.policy.rule.spread, pages)

    def means(self, chunk: Chunk) -> Floats:
        """Each row's expected rewards, by place in its pool."""
        return self._by_place(mean_rows, chunk, Spread.NONE)

    def _by_place(self, kernel: Callable[..., None], chunk: Chunk, spread: Spread, *by_row: Ints) -> Floats:
        out = np.zeros((len(chunk), self.largest_pool))
        for start in range(0, len(chunk), size := self._batch_rows(chunk, 0)):
            rows = slice(start, start + size)
            self._run(kernel, chunk[rows], spread, *(table[rows] for table in (*by_row, out)))
        return out

    def _run(self, kernel: Callable[..., None], chunk: Chunk, spread: Spread, *arguments: Any) -> None:
        """Run a kernel that learns nothing over all rows, on all cores."""
        events, policy, first = self.events(chunk), self.memory.policy, self.agent(chunk)
        plain = policy.compiled and policy.balance is None
        surveyor = policy.model.surveyor(first.model, events, spread) if plain else None

        def job(start: int, stop: int) -> None:
            agent = self.agent(chunk) if start else first
            blocks = surveyor(agent.model, start, stop) if surveyor else [(agent.model, start, stop)]
            for model, low, high in blocks:
                self.runnable(kernel)(agent._replace(model=model), events, low, high, *arguments)

        work = len(chunk) * self.largest_pool * (100 + self.memory.contexts.width**2)
        in_parallel(job, len(chunk), work if policy.compiled else 0)

    def _fit_in_order(self, chunk: Chunk) -> None:
        """Fit in stretches. As in `learn`, a row that moves the scaling is the first in the new one."""
        memory, (x, items), start = self.memory, self._raw(chunk), 0
        while start < len(chunk):
            after = start + 1
            moves = memory.contexts.observe(x[start:after]), memory.items.observe(items[start:after])
            if any(move is not None for move in moves):
                memory.restate(*moves)
            stop = after + memory.items.steady_rows(items[after:][: memory.contexts.steady_rows(x[after:])])
            memory.contexts.observe(x[after:stop])
            memory.items.observe(items[after:stop])
            rows = slice(start, stop)
            memory.policy.model.fit(memory.learned, [self._outcomes(chunk[rows], x[rows], items[rows])])
            start = stop

    def _raw(self, chunk: Chunk) -> tuple[Floats, Floats]:
        """The contexts and the items that were shown, before scaling."""
        return self.memory.contexts.raw(self._contexts(chunk), len(chunk)), self._shown_items(
            self.memory.items, chunk
        )

    def _outcomes(self, chunk: Chunk, x: Floats, items: Floats) -> Outcomes:
        memory, rewards = self.memory, self.targets(chunk)
        count_rewards(memory.tally, rewards)
        return Outcomes(
            x=memory.contexts.scaled(x),
            items=memory.items.scaled(items),
            homes=self.pool.homes(memory).take(chunk.arms),
            rewards=rewards,
            propensities=chunk.propensities,
            pool_sizes=self.log.pools.sizes_of(chunk.pools),
            times=np.broadcast_to(np.nan, len(chunk)) if chunk.times is None else chunk.times,
        )

    def item_table(self, items: Features) -> Floats:
        """A row for each of the log's arms, before scaling."""
        return self._described.raw_items(self.memory, items)

    def _shown_items(self, items: Features, chunk: Chunk) -> Floats:
        if not items.width:
            return np.empty((len(chunk), 0))
        raw = self.item_table(items)[chunk.arms]
        for name, feature in self.affinity_features(items):
            raw[:, feature] = chunk.affinities[name][np.arange(len(chunk)), chunk.arms]
        return raw

    def affinity_features(self, items: Features) -> list[tuple[str, int]]:
        numbers = items.columns.numbers if isinstance(items, Encoder) else {}
        return [(name, numbers[name]) for name in self._affinities if name in numbers]


def check_takes(policy: Policy, rows: Any) -> None:
    if is_wide(rows) and policy.model.reads_contexts and not policy.model.takes_wide_rows:
        raise InputError(
            f"The context is sparse, with {rows.shape[1]:,} columns, and {policy.name} takes dense ones. "
            "Use log-dual-bandit, sparse-ts or sparse-ucb, or give an array."
        )


def as_served(memory: Memory, log: Log) -> Log:
    """Where the log has one pool, a bandit that was given its arms chooses only among those."""
    if not memory.declared or len(log.pools) > 1:
        return log
    own = [arm for arm in log.pools[0].tolist() if str(log.arm_ids[arm]) in memory.arms]
    if not own:
        raise InputError(
            f"The bandit has none of the log's arms, such as {shown(log.arm_ids[0])}: check the ids."
        )
    return log if len(own) == len(log.pools[0]) else replace(log, pools=Pools.of([own]))


def _context_at(chunk: Chunk, row: int) -> Any:
    if chunk.contexts is None:
        return None
    if isinstance(chunk.contexts, np.ndarray):
        return chunk.contexts[row].copy()
    if isinstance(chunk.contexts, SparseRows):
        rows = chunk.contexts
        return rows.mapping(row) if is_wide(rows) else rows[row : row + 1].toarray()[0]
    return chunk.contexts.row(row, named=True)
