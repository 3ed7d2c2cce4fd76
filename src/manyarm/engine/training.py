"""Training a bandit that has learned nothing on a whole log: its rows go in, and its model comes out."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from manyarm.engine.feed import Feed
from manyarm.engine.loops import count_rewards
from manyarm.errors import InputError
from manyarm.features.encoder import Encoder
from manyarm.features.plain import check_width
from manyarm.logs.log import Chunk
from manyarm.models import trained as tr
from manyarm.models.adaptive.priors import guessed_size
from manyarm.numerics.arrays import Floats, spread_over, writable
from manyarm.numerics.events import BLANK
from manyarm.numerics.sparse_rows import SparseRows
from manyarm.training.bends import Bends
from manyarm.training.heldout import split
from manyarm.training.report import Training
from manyarm.training.rows import Part, Rows
from manyarm.training.support import rare_rows, unshown_arms, weight_cap
from manyarm.training.tables import compact
from manyarm.training.trainer import FEWEST_REWARDS, Scores, settled, trained
from manyarm.training.tuning import TUNED, untuned

# L-BFGS keeps about 35 copies of the weights.
_MOST_WEIGHTS = 5_000_000
_MOST_LANDMARK_CELLS, _MOST_LANDMARK_WIDTH = 2**28, 4096
_GUESSED_FROM = 100_000


def train(feed: Feed) -> Training:
    memory, log, given = feed.memory, feed.log, feed.memory.policy.model
    assert isinstance(given, tr.Trained)
    rewards = [feed.rewards(chunk.rewards) for chunk in log.chunks]
    _check_size(feed, given)
    for chunk in _chunks(feed):
        feed.study(chunk, every_arm=True)
    _check_size(feed, given)
    rows, encoded = _rows(feed), isinstance(memory.contexts, Encoder)
    lowest = np.min([part.min(axis=0, initial=np.inf) for part in rewards], axis=0)
    spans = np.max([part.max(axis=0, initial=-np.inf) for part in rewards], axis=0) - lowest
    by_objective = [
        _with_rewards(rows, np.concatenate([(part[:, which] - low) / (span or 1.0) for part in rewards]))
        for which, (low, span) in enumerate(zip(lowest, spans, strict=True))
    ]
    # An array is the feature vector itself, unless the user asks for more.
    landmarks = given.landmarks if encoded else given.landmarks or 0
    model = replace(given, clip=given.clip or weight_cap(log), landmarks=landmarks)
    notes, held_out_by, first = unshown_arms(log, memory.arms), None, by_objective[0]
    if not spans[0]:
        notes.insert(
            0, f"Every reward is {lowest[0]:g}, so no arm is seen to be better. It chooses uniformly."
        )
    elif any(getattr(model, name) is None for name in TUNED) and rows.pools.sizes.max() > 1:
        held = split(len(log), log.users, log.times, memory.seed)
        model, enough = settled(model, first, held)
        held_out_by = held.by if enough else None
        if not enough:
            notes.insert(0, _few_rewards(len(first.rewarded), lowest[0]))
    model = untuned(model, first)
    if model.ips or model.alpha != 1.0:
        notes += rare_rows(log, model.clip or np.inf, "the policy")
    bends = Bends.learned(first, model.landmarks) if model.landmarks and spans[0] else None
    _start(feed, bends, first.evidence)
    loss, iterations, converged = 0.0, 0, True
    for objective, own in enumerate(by_objective):
        _write_scales(memory.learned["shared_scales"][:, objective], own, lowest[objective], spans[objective])
        if spans[objective]:
            scores, solution = trained(model, own, bends)
            _write_scores(feed, objective, scores)
            if objective == 0:
                _, loss, iterations, converged = solution
    if not converged:
        notes.append(
            f"The fit had not converged after {iterations:,} iterations, and the policy is the best that it "
            "reached. Raise iterations, or l2, which makes the loss easier."
        )
    for part in rewards:
        count_rewards(memory.tally, part)
    chosen = {name: getattr(model, name) for name in TUNED if getattr(given, name) is None}
    return Training(len(log), chosen, held_out_by, float(loss), iterations, converged, notes)


def _few_rewards(count: int, lowest: float) -> str:
    return (
        f"Only {count:,} row(s) earned more than {lowest:g}. Tuning needs about {2 * FEWEST_REWARDS}, spread "
        "through the log, so cautious options were used. The policy is little more than a guess."
    )


def _check_size(feed: Feed, model: tr.Trained) -> None:
    arms, width = len(feed.log.arm_ids), feed.memory.contexts.width + (model.landmarks or 0)
    if arms * width > _MOST_WEIGHTS:
        raise InputError(
            f"{arms:,} arms x {width:,} features are more than the {_MOST_WEIGHTS:,} weights that "
            f"{feed.memory.policy.name} can train. Use fewer of either, or sparse-ts."
        )
    if model.landmarks and (len(feed.log) * width > _MOST_LANDMARK_CELLS or width > _MOST_LANDMARK_WIDTH):
        raise InputError(
            f"landmarks is {model.landmarks}, which makes {len(feed.log):,} rows x {width:,} dense features. "
            f"The limits are {_MOST_LANDMARK_WIDTH:,} features and {_MOST_LANDMARK_CELLS:,} numbers in all."
        )


def _chunks(feed: Feed) -> Iterable[Chunk]:
    """Rows that need no encoding are read in place."""
    in_place = not (
        isinstance(feed.memory.contexts, Encoder) or feed.log.items or feed.log.chunks[0].affinities
    )
    return filter(len, feed.log.chunks) if in_place else feed.batches()


def _rows(feed: Feed) -> Rows:
    """Their rewards are still to come."""
    memory, log = feed.memory, feed.log
    items = memory.items.scaled(feed.item_table(memory.items))[:, : memory.layout().item_width]
    items[:, [feature for _, feature in feed.affinity_features(memory.items)]] = 0.0
    return Rows(
        [_part(feed, chunk) for chunk in _chunks(feed)],
        log.pools,
        np.column_stack([np.ones(len(items)), items]),
    )


def _part(feed: Feed, chunk: Chunk) -> Part:
    contexts, items = feed.memory.contexts, feed.memory.items
    if isinstance(x := chunk.contexts, SparseRows):
        check_width(contexts.field, x.shape[1], contexts.width)
    else:
        x = contexts.matrix(x, len(chunk))
    named = feed.affinity_features(items)
    affinities = np.empty((len(chunk), len(feed.pool), len(named)))
    for column, (name, feature) in enumerate(named):
        raw = np.tile(feed.item_table(items), (len(chunk), 1))
        raw[:, feature] = chunk.affinities[name].ravel()
        affinities[:, :, column] = items.scaled(raw)[:, feature].reshape(len(chunk), -1)
    return Part(compact(x), writable(chunk.arms), np.empty(0), chunk.propensities, chunk.pools, affinities)


def _with_rewards(rows: Rows, rewards: Floats) -> Rows:
    pieces = iter(np.split(rewards, np.cumsum([len(part.arms) for part in rows.parts])))
    return rows.changed(rewards=lambda _: next(pieces))


def _start(feed: Feed, bends: Bends | None, evidence: Floats) -> None:
    memory = feed.memory
    if bends:
        placed = {"shared_landmarks": bends.landmarks, "shared_projection": bends.projection}
        memory.learned = memory.policy.model.grown(placed | {"shared_units": bends.units}, memory.layout())
    marks = len(memory.learned["shared_landmarks"])
    _write_by_arm(feed, memory.learned["evidence"], np.insert(evidence, [1] * marks, 0.0, axis=1))


def _write_scales(scales: Floats, rows: Rows, lowest: float, span: float) -> None:
    rewards = rows.column("rewards")
    scales[[tr.LOWEST, tr.SPAN, tr.ROWS]] = lowest, span, len(rewards)
    scales[tr.SQUARES] = len(rewards) * rewards.var() * span**2
    if span:
        scales[tr.PRIOR] = (1.0 + rows.mean_square) / guessed_size(
            rewards[spread_over(len(rows), _GUESSED_FROM)]
        )


def _write_scores(feed: Feed, objective: int, scores: Scores) -> None:
    memory, (own, shared, affinities) = feed.memory, scores
    for (_, feature), weight in zip(feed.affinity_features(memory.items), affinities, strict=True):
        shared[1 + feature, 0] = weight
    if isinstance(memory.contexts, Encoder):
        # An encoder has a constant of its own, which is the one that `weights` shows.
        for table in (own, shared):
            table[:, -memory.contexts.width] += table[:, 0]
            table[:, 0] = 0.0
    _write_by_arm(feed, memory.learned["weights"][:, objective], own)
    memory.learned["shared_weights"][objective] = shared


def _write_by_arm(feed: Feed, target: Floats, table: Floats) -> None:
    homes = feed.pool.roster(feed.memory, np.empty((0, 0))).homes
    target[homes[homes != BLANK]] = table[homes != BLANK]
