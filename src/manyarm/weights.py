"""A linear model's weights and their history, under the user's own names and in the user's own units."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from manyarm.arms import ArmId, Arms, id_texts, listed_ids
from manyarm.decision import Score
from manyarm.engine.memory import Arm, Memory
from manyarm.errors import InputError, unknown_name
from manyarm.features.encoder import Encoder
from manyarm.features.plain import Features
from manyarm.features.scaling import CENTRE, COUNT, GAIN, MISSING, restatement
from manyarm.features.wide import Narrowed
from manyarm.files import PathLike
from manyarm.models.trail import ROUND, TIME, WIDTH, has_trail, snapshots_of
from manyarm.numerics.arrays import Floats
from manyarm.numerics.events import BLANK

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class WeightHistory:
    """`frame` has a row for each arm, snapshot and feature: arm, round, time, feature, mean and sd."""

    frame: pl.DataFrame

    def plot(self, path: PathLike, features: Sequence[str] | None = None) -> None:
        """Draw a panel for each feature and a line for each arm. The suffix of `path` sets the format."""
        from manyarm.weight_plot import draw

        draw(self.frame, path, features)


def present_weights(
    memory: Memory, arms: Arms | None, time: float, objective: str | None
) -> dict[ArmId, dict[str, Score]]:
    model, index = memory.policy.model, _objective_index(memory, objective)
    # A model with no weights must say so even if there are no arms.
    model.weights_of(memory.learned, BLANK, np.zeros(memory.items.width), time, index)
    names, to_scaled = _names(memory.contexts), _to_scaled(memory.contexts)
    weights = {}
    for arm, home in _homes(memory, arms):
        item = memory.items.vector(arm.features) if memory.items.width else np.empty(0)
        mean, covariance = model.weights_of(memory.learned, home, item, time, index)
        means, sds = _unscaled(to_scaled, mean, covariance, covariance is not None and covariance.ndim == 2)
        weights[arm.id] = dict(
            zip(names, map(Score, means.tolist(), sds.tolist(), strict=True), strict=False)
        )
    return weights


def weight_history(memory: Memory, arms: Arms | None, objective: str | None) -> WeightHistory:
    import polars as pl

    if not has_trail(memory.learned):
        raise InputError(
            f"{memory.policy.name} keeps no history of its weights. "
            "Use a policy that follows drift, such as kalman-ucb."
        )
    index, to_scaled = _objective_index(memory, objective), _to_scaled(memory.contexts)
    names = pl.Series(_names(memory.contexts), dtype=pl.String)
    homes = list(_homes(memory, arms))
    numbered = all(isinstance(arm.id, int) and abs(arm.id) < 2**63 for arm, _ in homes)
    schema = pl.Schema({"arm": pl.Int64 if numbered else pl.String, "round": pl.Int64, "time": pl.Float64})
    schema |= {"feature": pl.String(), "mean": pl.Float64(), "sd": pl.Float64()}
    frames = [pl.DataFrame(schema=schema)]
    for arm, home in homes:
        stamps, means, variances = snapshots_of(memory.learned, home, index)
        means, sds = _unscaled(to_scaled, means, variances, False)
        rows, columns = np.nonzero(np.arange(len(names)) < stamps[:, [WIDTH]])
        ids, rounds = [arm.id if numbered else str(arm.id)] * len(rows), stamps[rows, ROUND].astype(np.int64)
        cells = ids, rounds, stamps[rows, TIME], names[columns], means[rows, columns], sds[rows, columns]
        frames.append(pl.DataFrame(dict(zip(schema, cells, strict=True)), schema))
    return WeightHistory(pl.concat(frames).fill_nan(None))


def _homes(memory: Memory, arms: Arms | None) -> Iterator[tuple[Arm, int]]:
    known = {text: Arm(text, None) for text in memory.homes} | memory.arms
    for text in memory.arms if arms is None else dict.fromkeys(id_texts(listed_ids(arms))):
        if text not in known:
            raise unknown_name("arm", text, known)
        yield known[text], memory.homes.get(text, BLANK)


def _objective_index(memory: Memory, objective: str | None) -> int:
    names = memory.policy.rewarded or ()
    if objective is not None and objective not in names:
        raise unknown_name("objective", objective, names)
    return memory.policy.targets.index(objective or names[0]) if names else 0


def _names(maker: Features) -> list[str]:
    """A name for each feature in use. An encoder may have spare ones after them."""
    if isinstance(maker, Narrowed):
        return maker.selection.names or [f"x{column}" for column in maker.selection.columns]
    if not isinstance(maker, Encoder):
        return [f"x{feature}" for feature in range(maker.width)]
    columns = maker.columns
    names = [f"(bucket {feature - columns.first_bucket})" for feature in range(len(columns.roles))]
    names[0] = "(intercept)"
    for place, (key, feature) in enumerate(columns.numbers.items()):
        names[feature] = key if columns.array_width is None else f"x{place}"
        if flag := columns.partners[feature]:
            names[flag] = f"{names[feature]} ({'missing' if columns.roles[flag] == MISSING else 'given'})"
    for key, levels in columns.categories.items():
        for level, feature in levels.items():
            names[feature] = f"{key}={level}"
    # A key may itself be spelt like another's level.
    unique: dict[str, None] = {}
    for name in names:
        while name in unique:
            name += "'"
        unique[name] = None
    return list(unique)


def _to_scaled(maker: Features) -> Floats | None:
    """The matrix that takes raw values, with 0 for a missing one, to features; None if they are the same."""
    if not isinstance(maker, Encoder):
        return None
    unscaled = np.zeros_like(maker.scaling.stats)
    unscaled[maker.scaling.stats[:, COUNT] > 0, GAIN] = 1.0
    unscaled[:, COUNT], unscaled[:, CENTRE] = maker.scaling.stats[:, COUNT], 0.0
    return restatement(maker.scaling, unscaled)


def _unscaled(
    to_scaled: Floats | None, means: Floats, spread: Floats | None, full: bool
) -> tuple[Floats, Floats]:
    """Means and deviations of the weights on raw values. `spread` is a `full` covariance, or variances."""
    if spread is None:
        spread = np.full_like(means, math.nan)
    if to_scaled is None:
        variances = spread.diagonal() if full else spread
    else:
        means = means @ to_scaled
        variances = np.sum(to_scaled * (spread @ to_scaled), axis=0) if full else spread @ to_scaled**2
    return means, np.sqrt(np.maximum(variances, 0.0))
