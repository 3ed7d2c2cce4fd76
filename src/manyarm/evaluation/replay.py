"""The replay evaluator of Li et al. 2010, with changing pools and non-uniform logs."""

import logging
import math
from dataclasses import dataclass, field, replace

import numpy as np

from manyarm.bandit import Bandit, bandit_with, copied_memory
from manyarm.engine.feed import Feed, as_served
from manyarm.engine.loops import replay_rows
from manyarm.engine.settling import borrow_scales
from manyarm.errors import within
from manyarm.estimators.values import Evidence, RewardScale
from manyarm.evaluation.check import screened
from manyarm.evaluation.checking.glance import may_leak
from manyarm.logs.lists import top_slots
from manyarm.logs.log import Log, LogLike, as_log
from manyarm.logs.partitions import of_partitions
from manyarm.numerics.arrays import Floats, writable
from manyarm.policies.specs import PolicyLike
from manyarm.progress import reporter
from manyarm.result import Result
from manyarm.training.report import NOTES_LOGGER

TOP_SLOTS_ONLY = (
    "The log has lists, so only the top slots of pages without pins were replayed. "
    "To judge whole lists, use estimate or compare."
)


@dataclass(frozen=True)
class Bucket(Result):
    """The mean reward of the rows that matched, with its 95% interval. With no match, `value` is NaN."""

    value: float
    low: float
    high: float
    matched: int


@dataclass(frozen=True)
class Replay(Bucket):
    """The learning bucket's result. `bandit` is the copy that did the learning."""

    deployment: Bucket | None
    bandit: Bandit = field(repr=False, compare=False)
    top_slots_only: bool = False  # true for a log of lists
    estimated: bool = False  # whether the log's propensities are
    leaks: tuple[str, ...] = ()  # the features that were left out, as recorded after the decision


def replay(
    bandit: Bandit | PolicyLike, log: LogLike, *, learn_fraction: float = 1.0, deployment: bool = False
) -> Replay:
    """What the bandit would have earned, learning as it went. It works on a copy, in time order.

    It learns from a random `learn_fraction` of the rows that match. With `deployment`, a second bucket
    plays the highest mean of the same model, and learns nothing. Of lists, only top slots are replayed.
    Features that seem to come after the decision are left out, as in `compare`.
    """
    log = as_log(log)
    learn_fraction = within("learn_fraction", learn_fraction, 0.0, 1.0)
    memory, leaks = copied_memory(bandit), []
    policy = memory.policy
    if (policy.model.reads_contexts or policy.situations or not policy.compiled) and may_leak(log):
        log, checks = screened(log)
        if leaks := checks.leaks:
            logging.getLogger(NOTES_LOGGER).warning("%s", checks["leaks"])
    whole = log.in_time_order()
    log = top_slots(whole)
    if top_slots_only := len(log) < len(whole):
        logging.getLogger(NOTES_LOGGER).warning(TOP_SLOTS_ONLY)
    if (own := as_served(memory, log)) is not log:
        usable = [chunk[np.flatnonzero(np.isin(chunk.arms, own.pools[0]))] for chunk in own.chunks]
        log = replace(own, chunks=[chunk for chunk in usable if len(chunk)] or usable[:1])
    feed, report = Feed(memory, log), reporter(f"Replaying {memory.policy.name}", len(log))
    borrow_scales(feed)
    acceptance = acceptance_rates(log)
    thinned = acceptance.min(initial=1.0) < 1.0
    kept, deployed = np.zeros(len(log), bool), np.zeros(len(log), bool)
    done = 0
    for chunk in feed.batches(cells_per_row=feed.largest_pool // 8):
        rows, logged = slice(done, done + len(chunk)), feed.logged(chunk)
        feed.study(chunk)
        feed.run_learning(
            replay_rows,
            chunk,
            logged,
            memory.decisions + done,
            writable(acceptance[rows] if thinned else acceptance[:0]),
            learn_fraction,
            kept[rows],
            deployed[rows] if deployment else None,
        )
        done += len(chunk)
        report(done)
    memory.decisions += done
    feed.note_arms()
    rewards = feed.rewards(log.rewards.reshape(len(log), len(log.objectives)))[:, 0]
    scale, propensities = RewardScale.of(rewards), log.propensities

    def bucket(matches: Floats) -> Bucket:
        rows = np.flatnonzero(matches)
        if not len(rows):
            return Bucket(math.nan, math.nan, math.nan, 0)
        # A row's chance of being kept falls with the size of its pool.
        weights = 1.0 / (propensities[rows] * acceptance[rows])
        estimate = Evidence.of(weights, rewards[rows]).estimate("snips", scale)
        return Bucket(estimate.value, estimate.low, estimate.high, len(rows))

    deployed_bucket = bucket(deployed) if deployment else None
    return Replay(
        **vars(bucket(kept)),
        deployment=deployed_bucket,
        bandit=bandit_with(memory),
        top_slots_only=top_slots_only,
        estimated=whole.estimated,
        leaks=tuple(leaks),
    )


def expected_matches(log: Log) -> float:
    rarest = _rarest(log)
    return sum(of_partitions(lambda part: float((_acceptance(part, rarest) / part.pool_sizes).sum()), log))


def _rarest(log: Log) -> float:
    """The least propensity, as a multiple of a uniform logger's."""
    # An arm that a log of this length should not have shown even once would leave nothing of the rest.
    credible = 1.0 / max(len(log), 1)

    def least(part: Log) -> float:
        likeliness = part.propensities * part.pool_sizes
        return float(likeliness.min(where=likeliness >= credible, initial=1.0))

    return min(of_partitions(least, log))


def _acceptance(log: Log, rarest: float) -> Floats:
    likeliness = log.propensities * log.pool_sizes
    rates: Floats = np.divide(rarest * (1.0 + 1e-9), likeliness, out=likeliness)
    return np.minimum(rates, 1.0, out=rates)


def acceptance_rates(log: Log) -> Floats:
    """For each row, the chance of passing the test that thins the log to a uniform one."""
    even = len(log) and len(log.pools) == 1 and np.ptp(propensities := log.propensities) == 0
    if even and propensities[0] * log.pools.sizes[0] <= 1.0 + 1e-9:
        return np.broadcast_to(1.0, len(log))
    return _acceptance(log, _rarest(log))
