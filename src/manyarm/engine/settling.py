"""Fitting a balancing policy to a log: its scales come first, and its prices once the model has learned."""

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np

from manyarm.engine.balancing import unlike_above
from manyarm.engine.feed import Feed
from manyarm.engine.memory import Memory
from manyarm.engine.steps import Agent, draw_list
from manyarm.logs.log import Chunk, Log
from manyarm.logs.pages import first_rows
from manyarm.models.balanced import ledger as lg
from manyarm.models.balanced.state import GROUP, UNLIKE, survey
from manyarm.numerics.arrays import Floats, Ints, spread_over
from manyarm.numerics.events import Event, Events, event_at
from manyarm.numerics.gini import SHOWN
from manyarm.numerics.jit import loop, slow_step
from manyarm.numerics.packed import add_scaled, fill
from manyarm.numerics.random import derive
from manyarm.policies.balancing import DIVERSITY
from manyarm.policies.policy import Policy

_TURNS, _TURNS_A_ROW, _SURVEYS = 4096, 64, 1024
# Each turn scores a whole pool, so very large ones get fewer turns.
_MOST_SCORES, _FEWEST_TURNS = 2**22, 256
_STEP = 0.5
# A shorter log moves the prices only part of the way.
_DECISIVE_ROWS = 100
_NEGLIGIBLE = 1e-4


def with_known(memory: Memory, log: Log) -> Log:
    """The log with a reward for each objective that the policy reads from item features."""
    balance = memory.policy.balance
    if balance is None or not balance.reads_items or not len(log):
        return log
    traits, names = Feed(memory, log).traits, [*balance.known, *[DIVERSITY] * bool(balance.diversity)]
    kept = [place for place, name in enumerate(log.objectives) if name not in names]

    def completed(chunk: Chunk) -> Chunk:
        own = traits[chunk.arms]
        columns = [chunk.rewards[:, kept], own[:, : len(balance.known)]]
        if balance.diversity:
            slots = 0 * chunk.arms if chunk.pages is None else np.arange(len(chunk)) - first_rows(chunk.pages)
            unlike = unlike_above(own[:, GROUP], slots)
            columns.append(np.where(np.isnan(unlike), own[:, UNLIKE], unlike))
        return replace(chunk, rewards=np.column_stack(columns))

    objectives = (*(log.objectives[place] for place in kept), *names)
    return replace(log, chunks=list(map(completed, log.chunks)), objectives=objectives)


def note_rewards(feed: Feed) -> None:
    for chunk in feed.log.chunks:
        lg.enter_logged(feed.memory.ledger_view(), feed.rewards(chunk.rewards))


def borrow_scales(feed: Feed) -> None:
    """For replay, whose rows cannot measure scales. A policy that has none yet takes the log's."""
    if feed.memory.policy.balance and feed.memory.untaught:
        note_rewards(Feed(feed.memory, with_known(feed.memory, feed.log)))


def note_shown(feed: Feed) -> None:
    homes, arms = feed.pool.homes(feed.memory), feed.memory.ledger["arms"]
    shown, before = arms[:, SHOWN], arms[:, SHOWN].copy()
    for chunk in feed.log.chunks:
        shown += np.bincount(homes[chunk.arms], minlength=len(shown))
    # Rows that lacked an objective are now a smaller part of what the model has learned.
    arms[:, lg.MISSED + len(feed.memory.policy.objectives or ()) :] *= (before / np.maximum(shown, 1.0))[
        :, None
    ]


def settle_prices(memory: Memory, log: Log) -> None:
    """Play a sample of the log's contexts against the model, and keep the prices that balance the policy."""
    if not len(log):
        return
    feed, book, counts = Feed(memory, log), memory.ledger["book"], memory.ledger["counts"]
    slots = 1 if log.positions is None else min(int(np.ptp(log.positions)) + 1, feed.largest_pool)
    affordable = max(_MOST_SCORES // feed.largest_pool, _FEWEST_TURNS)
    turns = min(_TURNS, _TURNS_A_ROW * len(log), affordable) // min(slots, 4)
    sample = Feed(memory, replace(log, chunks=[_sampled(log, turns)]))
    # Prices start from where they are, with no debts.
    count, before = max(counts[lg.ACTIVE], 1.0), book[lg.PRICE].copy()
    book[lg.ANCHOR] = before = np.where(book[lg.GAIN] != 0.0, before - 1.0 / count, 0.0)
    book[lg.TOTAL] = counts[lg.LIVE] = 0.0
    for chunk in Feed(memory, sample.log[:_SURVEYS]).batches():
        sample.runnable(_survey_rows)(sample.agent(chunk), sample.events(chunk))
    steady, done = book[lg.STEADY].copy(), 0
    for chunk in sample.batches():
        scratch = np.empty(slots, np.int64), np.empty(slots)
        sample.runnable(_play_rows)(sample.agent(chunk), sample.events(chunk), done, turns // 2, *scratch)
        done += len(chunk)
    share = min(len(log) / _DECISIVE_ROWS, 1.0)
    book[lg.ANCHOR] = before + share * (book[lg.STEADY] - before)
    book[lg.STEADY] = steady + min(len(log) / counts[lg.ROWS], 1.0) * (book[lg.ANCHOR] - steady)
    lg.reprice(memory.ledger_view())


def rebalanced(memory: Memory, policy: Policy, log: Log) -> Memory:
    """The same model under another balance of its objectives. It shares the model, so it must not learn."""
    other = replace(memory, policy=policy, ledger=copy.deepcopy(memory.ledger), tally=memory.tally.copy())
    lg.reprice(other.ledger_view())
    settle_prices(other, with_known(other, log))
    return other


def _sampled(log: Log, count: int) -> Chunk:
    """So many rows from all over the log, in a fixed but shuffled order."""
    rows, start, parts = spread_over(len(log), count), 0, []
    for chunk in log.chunks:
        parts.append(chunk[rows[(rows >= start) & (rows < start + len(chunk))] - start])
        start += len(chunk)
    return Chunk.joined(parts)[np.random.default_rng(0).permutation(count) % len(rows)]


@loop
def _survey_rows(agent: Any, events: Events) -> None:
    for row in range(len(events.pools)):
        agent.model.prepare_for(event_at(events, row))
        survey(agent.model, event_at(events, row))
    lg.reprice(agent.model.ledger)


@loop
def _play_rows(
    agent: Any, events: Events, done: int, warm_up: int, entries: Ints, propensities: Floats
) -> None:
    """Projected gradient descent on the prices. STEADY becomes their mean over the turns after `warm_up`."""
    ledger, expected = agent.model.ledger, agent.model.outcome
    for row in range(len(events.pools)):
        event, turn = event_at(events, row), done + row
        draw_list(agent, event, derive(0, turn), entries, 0, propensities)
        _expect_page(agent, event, entries[: len(event.pool)], expected)
        agent.rule.learn_from(agent.model, event, agent.desk, 0, 0.0, 1.0)
        book, count = ledger.book, ledger.counts[lg.ACTIVE]
        pace = _STEP / (max(ledger.counts[lg.SPREAD], 0.01) * math.sqrt(turn + 16.0))
        for objective in ledger.active[: int(count)]:
            scaled = book[lg.OFFSET, objective] + book[lg.GAIN, objective] * expected[objective]
            book[lg.ANCHOR, objective] = book[lg.PRICE, objective] - 1.0 / count - pace * scaled
        lg.reprice(ledger)
        lg.steady_prices(ledger, 1.0 / max(turn + 1 - warm_up, 1))


@slow_step
def _expect_page(agent: Agent, event: Event, entries: Ints, out: Floats) -> None:
    """The mean of a list's slots. A single choice is averaged over, which leaves no noise from its draw."""
    model: Any = agent.model
    fill(out, 0.0)
    single = len(entries) == 1
    among = event.pool if single else entries
    for place in range(len(among)):
        share = agent.desk.shares[place] if single else 1.0 / len(entries)
        if share > _NEGLIGIBLE:
            model.meet_page(event, entries[: 0 if single else place])
            model.means_of(Event(event.x, among, event.roster, event.time, event.row, 0), place, model.means)
            add_scaled(out, share, model.means)
