"""Who is shown what: a policy's mix of arms in each segment of the judged rows' sample."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from manyarm.evaluation.detail import Detail
from manyarm.numerics.arrays import Floats, Ints

# A rarer value says little, and may be one person's.
_FEWEST_ROWS, _LEAST_SHARE = 30, 0.02
_MOST_VALUES, _RANGES = 6, 4
_MOST_SPLITS, _LEAST_CONTRAST = 3, 0.03
OTHERS, MISSING = "(others)", "(missing)"


class Split(NamedTuple):
    """The sampled rows, divided by one column."""

    column: str
    names: list[str]
    codes: Ints

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.names))


def everyone(detail: Detail) -> Split:
    return Split("", ["everyone"], np.zeros(len(detail.sample), np.int64))


def splits(detail: Detail) -> Iterator[Split]:
    """One for each column that has at least two common values or ranges."""
    contexts = detail.sample.contexts
    if isinstance(contexts, np.ndarray):
        contexts = pl.DataFrame({f"feature {index}": column for index, column in enumerate(contexts.T)})
    for column in contexts if isinstance(contexts, pl.DataFrame) else ():
        name, column = column.name, column.alias("value")
        fewest = max(_FEWEST_ROWS, _LEAST_SHARE * len(column))
        ranged = column.dtype.is_numeric() and column.n_unique() > _MOST_VALUES
        names, codes = _ranges(column) if ranged else _values(column, fewest)
        codes[column.is_null().to_numpy()] = len(names) + 1
        names += [OTHERS, MISSING]
        small = np.bincount(codes, minlength=len(names)) < fewest
        used, codes = np.unique(np.where(small[codes], len(names) - 2, codes), return_inverse=True)
        if np.count_nonzero(~small) > 1:
            yield Split(name, [names[code] for code in used], codes)


def mixes(detail: Detail, policy: str | None, split: Split, power: int = 1) -> Floats:
    """Segments x arms: the share of each segment's decisions. With no `policy`, the logger's."""
    arms, shares = detail.sample.arms[:, None], np.ones((len(detail.sample), 1))
    if policy is not None:
        arms, shares = np.maximum(detail.offered, 0), detail.candidates[policy].shares * (detail.offered >= 0)
    count = len(detail.arm_ids)
    cells = (split.codes[:, None] * count + arms).ravel()
    totals = np.bincount(cells, shares.ravel() ** power, len(split.names) * count).reshape(-1, count)
    return totals / split.sizes[:, None]


def most_telling(detail: Detail, policy: str, candidates: Sequence[Split]) -> list[Split]:
    """Those by which the policy's choices differ most, if they differ by more than chance."""
    means, squares = (mixes(detail, policy, everyone(detail), power)[0] for power in (1, 2))
    scatter = np.sqrt(np.maximum(squares - means**2, 0.0)).sum()

    def contrast(split: Split) -> float:
        """The share of decisions that would change if every segment were given the mix of all."""
        gaps = np.abs(mixes(detail, policy, split) - means).sum(axis=1)
        by_chance = scatter * np.sqrt(1 / split.sizes - 1 / len(split.codes))
        return float(np.average(gaps - by_chance, weights=split.sizes)) / 2

    scored = sorted(((contrast(split), split) for split in candidates), key=lambda it: -it[0])
    return [split for score, split in scored[:_MOST_SPLITS] if score >= _LEAST_CONTRAST]


def _values(column: pl.Series, fewest: float) -> tuple[list[str], Ints]:
    counts = column.drop_nulls().value_counts().sort("count", "value", descending=[True, False])
    common = counts.filter(pl.col("count") >= fewest)["value"].head(_MOST_VALUES).sort().to_list()
    codes = np.full(len(column), len(common))
    for code, value in enumerate(common):
        codes[column.eq_missing(value).to_numpy()] = code
    return [value if isinstance(value, str) else _written(value) for value in common], codes


def _ranges(column: pl.Series) -> tuple[list[str], Ints]:
    values = column.to_numpy()
    known = values[~np.isnan(values)]
    # Each range ends at a quartile, so a value that most rows have is never split.
    tops = np.unique(np.quantile(known, np.arange(1, _RANGES + 1) / _RANGES, method="lower"))
    bottoms = [known.min(), *(known[known > top].min() for top in tops[:-1])]
    names = [" to ".join(dict.fromkeys(map(_written, ends))) for ends in zip(bottoms, tops, strict=True)]
    return names, np.searchsorted(tops, values)


def _written(value: float) -> str:
    return f"{value:.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
