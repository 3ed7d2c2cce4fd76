"""Training a bandit that has learned nothing on a whole log: its rows go in, and its model comes out."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from manyarm.engine.feed import Feed
from manyarm.engine.loops import count_rewards
from manyarm.engine.memory import CONTEXT_FIELD
from manyarm.engine.summing import study_partitions
from manyarm.errors import InputError
from manyarm.features.encoder import Encoder
from manyarm.features.plain import Untouched, check_width
from manyarm.features.wide import Narrowed, Selection
from manyarm.logs.hashed import HashedRows
from manyarm.logs.log import Chunk
from manyarm.logs.partitions import is_partitioned, outcomes_only
from manyarm.logs.support import rare_rows, thin_evidence, unshown_arms, weight_cap
from manyarm.models import trained as tr
from manyarm.models.adaptive.priors import guessed_size
from manyarm.numerics.arrays import Floats, spread_over, writable
from manyarm.numerics.events import BLANK
from manyarm.numerics.sparse_rows import SparseRows, is_wide
from manyarm.training.bends import Bends
from manyarm.training.columns import commonest, gains_for
from manyarm.training.heldout import splits
from manyarm.training.report import Training
from manyarm.training.rows import Part, Rows
from manyarm.training.spread import HeldParts, SpreadRows
from manyarm.training.tables import compact, has_blank_rows, scaled
from manyarm.training.trainer import Scores, bends_for, settled, trained
from manyarm.training.tuning import TUNED, untuned

# L-BFGS keeps about 35 copies of the weights.
_MOST_WEIGHTS = 5_000_000
_MOST_LANDMARK_CELLS, _MOST_LANDMARK_WIDTH = 2**28, 4096
# Hashed features have a long tail, each too rare to tell arms apart. Time goes with the number of weights.
_HASHED_WEIGHTS, _FEWEST_HASHED = 100_000, 128
_GUESSED_FROM = 100_000


def train(feed: Feed) -> Training:
    memory, log, given = feed.memory, feed.log, feed.memory.policy.model
    assert isinstance(given, tr.Trained)
    rewards = np.concatenate([feed.targets(chunk) for chunk in outcomes_only(log).chunks])
    lowest, spans = rewards.min(axis=0), np.ptp(rewards, axis=0)
    model = _for_signs(given, memory.policy.name, lowest, spans)
    if wide := is_wide(log.chunks[0].contexts):
        # The arms and their features must be known to tell how many columns there is room for.
        _read_only(feed, Selection(memory.contexts.width))
    _check_size(feed, given)
    if is_partitioned(log):
        study_partitions(memory, log)
    else:
        for chunk in _chunks(feed):
            feed.study(chunk, every_arm=True)
    left_out = _narrow(feed) if wide else []
    _check_size(feed, given)
    rows, gains = _rows(feed), np.ones(memory.contexts.width)
    if not isinstance(memory.contexts, Encoder):
        model = replace(model, landmarks=model.landmarks or 0)
        # Without L2, units do not matter, and the model is the paper's own.
        rows, gains = (rows, gains) if model.l2 == 0 else _in_like_units(rows)
    by_objective = [
        rows.with_rewards((column - low) / (span or 1.0))
        for column, low, span in zip(rewards.T, lowest, spans, strict=True)
    ]
    model, first, held_out_by = replace(model, clip=model.clip or weight_cap(log)), by_objective[0], None
    if any(getattr(model, name) is None for name in TUNED) and rows.pools.sizes.max() > 1:
        model, held_out_by = settled(model, first, splits(len(log), log.users, log.times, memory.seed))
    model = untuned(model, first)
    notes = thin_evidence(rewards[:, 0], log) + unshown_arms(log, [arm.id for arm in memory.arms.values()])
    notes += left_out
    if model.ips or model.alpha != 1.0:
        notes += rare_rows(log, model.clip or np.inf, "the policy")
    bends = bends_for(model, first) if spans[0] else None
    _start(feed, bends, first.evidence, gains)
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
    count_rewards(memory.tally, rewards)
    chosen = {name: getattr(model, name) for name in TUNED if getattr(given, name) is None}
    return Training(len(log), chosen, held_out_by, float(loss), iterations, converged, notes)


def _for_signs(model: tr.Trained, name: str, lowest: Floats, spans: Floats) -> tr.Trained:
    """Measured from a rare loss, every row with no reward would count as a click in the policy term."""
    mixed = (lowest < 0.0) & (lowest + spans > 0.0)
    if mixed.any() and model.alpha not in (None, 1.0):
        raise InputError(
            f"Rewards run from {lowest[mixed][0]:g} to {(lowest + spans)[mixed][0]:g}, and the policy term "
            f"of {name} needs one sign. Use mle or ips-mle, which take any, or raise the losses to 0."
        )
    return replace(model, alpha=1.0) if mixed.any() else model


def _narrow(feed: Feed) -> list[str]:
    """Read only the columns that the log uses, or the commonest of them. Returns a note if that loses any."""
    tables = [chunk.contexts for chunk in feed.log.chunks if isinstance(chunk.contexts, SparseRows)]
    width, owners = tables[0].shape[1], len(feed.log.arm_ids) + feed.memory.layout().item_width
    counts = sum((np.bincount(it.columns, minlength=width) for it in tables), np.zeros(width, np.int64))
    hashed = isinstance(tables[0], HashedRows)
    columns = commonest(counts, max(_HASHED_WEIGHTS // owners, _FEWEST_HASHED) if hashed else width)
    names = tables[0].names_of(columns) if isinstance(tables[0], HashedRows) else None
    whole = Untouched(CONTEXT_FIELD, width, feed.memory.policy.model.largest_feature)
    _read_only(feed, whole if len(columns) == width else Selection(width, columns.tolist(), names))
    if len(columns) == (used := np.count_nonzero(counts)) or not used:
        return []
    return [
        f"The policy reads the {len(columns):,} commonest of the {used:,} hashed features. Each of the rest "
        f"is in at most {counts[columns].min():,} rows."
    ]


def _read_only(feed: Feed, columns: Selection | Untouched) -> None:
    memory = feed.memory
    memory.contexts = Narrowed(CONTEXT_FIELD, columns) if isinstance(columns, Selection) else columns
    memory.learned = memory.policy.model.start(memory.layout(), {})


def _in_like_units(rows: Rows) -> tuple[Rows, Floats]:
    """Arms also get constants, unless the rows are counts that are never all 0, whose sum does that job."""
    gains = gains_for(rows)
    measured = bool((gains != 1.0).any())
    rows = rows.changed(x=lambda part: scaled(part.x, gains)) if measured else rows
    return replace(rows, constants=measured or any(rows.each(_has_blanks))), gains


def _has_blanks(rows: Rows) -> bool:
    return any(has_blank_rows(part.x) for part in rows.parts)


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
    """Their rewards are still to be chosen and scaled."""
    memory, log = feed.memory, feed.log
    items = memory.items.scaled(feed.item_table(memory.items))[:, : memory.layout().item_width]
    items[:, [feature for _, feature in feed.affinity_features(memory.items)]] = 0.0
    items = np.column_stack([np.ones(len(items)), items])
    if is_partitioned(log):
        return SpreadRows(HeldParts.of(lambda part: _parts(Feed(memory, part)), log), log.pools, items)
    return Rows(_parts(feed), log.pools, items)


def _parts(feed: Feed) -> list[Part]:
    return [_part(feed, chunk) for chunk in _chunks(feed)]


def _part(feed: Feed, chunk: Chunk) -> Part:
    contexts, items = feed.memory.contexts, feed.memory.items
    if isinstance(x := chunk.contexts, SparseRows) and isinstance(contexts, Narrowed):
        x = contexts.narrowed(x)
    elif isinstance(x, SparseRows):
        check_width(contexts.field, x.shape[1], contexts.width)
    else:
        x = contexts.matrix(x, len(chunk))
    features = [feature for _, feature in feed.affinity_features(items)]
    affinities = np.zeros((len(chunk), len(feed.pool), len(features)))
    if features:
        affinities[feed.offers(chunk)] = feed.item_rows(chunk)[:, features]
    return Part(
        compact(x), writable(chunk.arms), chunk.rewards[:, 0], chunk.propensities, chunk.pools, affinities
    )


def _start(feed: Feed, bends: Bends | None, evidence: Floats, gains: Floats) -> None:
    memory = feed.memory
    if bends:
        placed = {"shared_landmarks": bends.landmarks, "shared_projection": bends.projection}
        memory.learned = memory.policy.model.grown(placed | {"shared_units": bends.units}, memory.layout())
    memory.learned["shared_gains"][:] = gains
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
    homes = feed.pool.homes(feed.memory)
    target[homes[homes != BLANK]] = table[homes != BLANK]
