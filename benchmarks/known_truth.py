"""Logs that are quick to make and whose truth is known: a problem's rows, drawn again and logged again."""

import functools
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from manyarm import Log
from manyarm.logs.log import Chunk
from manyarm.worlds import DriftWorld, SegmentWorld
from offline_logs import LOGGER_ROWS, TABLES, logger_shares
from regret_problems import PROBLEMS

CLICK_WORLDS = {
    "still": DriftWorld("still", click_rate=0.02),
    "rare": SegmentWorld(click_rate=0.003),
    "wandering": DriftWorld("wandering"),
    "users": SegmentWorld(arms=4, click_rate=0.05),
}
LOGGERS = ("uniform", "skewed", "adaptive")
# Only for clicks: this logger hardly ever shows the arms that are best.
CONTRARY = "contrary"
CLICK_CONTEXTS, TAUGHT_SHARE, FLOOR = 20_000, 0.3, 0.02
# The adaptive logger learns a rate for each arm in each of 2^3 kinds of context, in so many stages.
DIRECTIONS, STAGES = 3, 12
ROWS_A_USER = 20


class Population(NamedTuple):
    """All that there is to know. The target is a linear classifier, or regression, with a floor."""

    name: str
    contexts: np.ndarray
    means: np.ndarray  # rows x arms
    target: np.ndarray
    fixed_loggers: dict[str, np.ndarray]
    kinds: np.ndarray

    @property
    def value(self) -> float:
        return float((self.means * self.target).sum(axis=1).mean())


class Drawn(NamedTuple):
    log: Log
    rows: np.ndarray  # of the population
    shares: np.ndarray  # the logger's, as rows x arms


@functools.cache
def population(name: str, data: Path, seed: int) -> Population:
    """The rows that teach the target and the logger are never logged."""
    world, rounds = PROBLEMS[name].make(data) if name in TABLES else (CLICK_WORLDS[name], CLICK_CONTEXTS)
    blocks, random = list(world.blocks(rounds, seed)), np.random.default_rng(seed)
    frame = Chunk.joined([block.log.chunks[0] for block in blocks]).contexts
    means, order = np.concatenate([block.means for block in blocks]), random.permutation(rounds)
    taught, kept = order[: int(TAUGHT_SHARE * rounds)], np.sort(order[int(TAUGHT_SHARE * rounds) :])
    x, arms = numbers_of(frame), means.shape[1]
    standard = (x - x.mean(axis=0)) / x.std(axis=0)
    design = np.column_stack([standard, np.ones(rounds)])
    gram = design[taught].T @ design[taught] + np.eye(design.shape[1])
    scores = design @ np.linalg.solve(gram, design[taught].T @ means[taught])
    target = (1 - FLOOR) * np.eye(arms)[scores.argmax(axis=1)] + FLOOR / arms
    loggers = {"uniform": np.full(means.shape, 1 / arms)}
    if name in TABLES:
        loggers["skewed"] = logger_shares(frame, means, taught[:LOGGER_ROWS])
    else:
        loggers["skewed"] = softmax(design @ random.normal(size=(design.shape[1], arms)))
        loggers[CONTRARY] = softmax(-np.log(means / means.mean(axis=1, keepdims=True)))
    axes = np.linalg.eigh(standard.T @ standard)[1][:, -DIRECTIONS:]
    kinds = (standard @ axes > 0) @ 2 ** np.arange(DIRECTIONS)
    loggers = {logger: shares[kept] for logger, shares in loggers.items()}
    return Population(name, x[kept], means[kept], target[kept], loggers, kinds[kept])


def numbers_of(frame: pl.DataFrame) -> np.ndarray:
    """Categories become dummies. Columns that never change are dropped."""
    categories = [column.name for column in frame if not column.dtype.is_numeric()]
    frame = frame.with_columns(pl.col(categories).cast(pl.String))
    x = (frame.to_dummies(categories) if categories else frame).cast(pl.Float64).to_numpy()
    x = np.where(np.isnan(x), np.nanmean(x, axis=0), x)
    return np.ascontiguousarray(x[:, np.ptp(x, axis=0) > 0])


def softmax(scores: np.ndarray) -> np.ndarray:
    """Logits have a deviation of 1.5, and no arm's chance is under a fiftieth of uniform."""
    odds = np.exp(1.5 * (scores - scores.max(axis=1, keepdims=True)) / scores.std())
    return (1 - FLOOR) * odds / odds.sum(axis=1, keepdims=True) + FLOOR / scores.shape[1]


def drawn(people: Population, logger: str, count: int, seed: int) -> Drawn:
    random = np.random.default_rng([seed, count, zlib.crc32(f"{people.name} {logger}".encode())])
    rows, users, tastes = random.integers(len(people.means), size=count), None, 1.0
    if people.name == "wandering":
        rows.sort()
    if people.name == "users":
        # A user keeps one context, and likes each arm at anything from never to thrice the usual rate.
        activity = random.lognormal(size=count // ROWS_A_USER).cumsum()
        users = np.searchsorted(activity, random.random(count) * activity[-1])
        rows, tastes = rows[users], 3 * random.beta(0.5, 1, (len(activity), people.means.shape[1]))[users]
    rewarded = random.random((count, 1)) < people.means[rows] * tastes
    draws = random.random((count, 1))
    if logger == "adaptive":
        shares, arms = learned(people.kinds[rows], rewarded, draws)
    else:
        shares = people.fixed_loggers[logger][rows]
        arms = chosen(shares, draws)
    shown = np.arange(count), arms
    log = Log.from_arrays(people.contexts[rows], arms, rewarded[shown], shares[shown], users=users)
    if len(log.arm_ids) < shares.shape[1]:
        pools = [tuple(range(shares.shape[1]))] * count
        log = Log.from_arrays(log.contexts, arms, log.rewards, log.propensities, users=users, pools=pools)
    return Drawn(log, rows, shares)


def chosen(shares: np.ndarray, draws: np.ndarray) -> np.ndarray:
    return (shares.cumsum(axis=1)[:, :-1] < draws).sum(axis=1)


def learned(kinds: np.ndarray, rewarded: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Epsilon-greedy on the log's own earlier rows, with epsilon 5 / sqrt(rows so far)."""
    count, width = rewarded.shape
    shares, arms = np.empty(rewarded.shape), np.empty(count, np.int64)
    wins, plays = np.zeros((2, 2**DIRECTIONS * width))
    stops = np.geomspace(50, count, STAGES).round().astype(int)
    for start, stop in zip([0, *stops], stops, strict=False):
        part, epsilon = slice(start, stop), min(1.0, 5 / np.sqrt(start + 1))
        rates = ((wins + wins.sum() / (start + 1) + 1e-3) / (plays + 1)).reshape(-1, width)
        best = rates == rates.max(axis=1, keepdims=True)
        shares[part] = ((1 - epsilon) * best / best.sum(axis=1, keepdims=True) + epsilon / width)[kinds[part]]
        arms[part] = chosen(shares[part], draws[part])
        cells = kinds[part] * width + arms[part]
        wins += np.bincount(cells, rewarded[np.arange(start, stop), arms[part]], len(wins))
        plays += np.bincount(cells, minlength=len(plays))
    return shares, arms
