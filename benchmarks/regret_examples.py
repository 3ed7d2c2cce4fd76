"""A problem's rounds as Vowpal Wabbit's cost-sensitive examples. A cost is 1 minus the reward."""

from pathlib import Path

import numpy as np
import polars as pl

from regret_problems import Episode

# Raise this when the examples change, so that cached results are not reused.
VERSION = 1
# `--cbify` ignores `--random_seed`, and draws from the count of examples so far. Unlabelled ones move that.
SKIPPED_PER_SEED = 101


class Examples:
    """With `line_per_arm`, the namespaces are the arm's id `a`, its features `i` and the context `u`.

    Without, a round is one line with a cost for each arm, and the pool must be fixed.
    """

    def __init__(self, episode: Episode, line_per_arm: bool, folder: Path) -> None:
        self.episode, self.line_per_arm = episode, line_per_arm
        self.path = folder / f"{episode.seed}-{line_per_arm}.txt"
        self.skipped = SKIPPED_PER_SEED * episode.seed
        # Each seed lists the arms in another order, so a rule for ties cannot favour the good ones.
        ranks = np.random.default_rng(episode.seed).permutation(len(episode.log.arm_ids))
        arms = episode.log.pools.table(episode.chunk.pools)
        self._places = np.where(arms < 0, len(ranks), ranks[arms]).argsort(axis=1)
        self._arms = np.take_along_axis(arms, self._places, axis=1)

    def write(self) -> None:
        episode, items = self.episode, self.episode.log.items
        contexts = features(episode.chunk.contexts, episode.rounds)
        described = features(items and pl.DataFrame(items), len(episode.log.arm_ids))
        costs = 1 - np.take_along_axis(episode.rewards, self._places, axis=1).astype(int)
        with self.path.open("w") as file:
            file.write(("1 |a x\n2 |a y\n\n" if self.line_per_arm else "|u\n") * self.skipped)
            for context, arms, row in zip(contexts, self._arms.tolist(), costs.tolist(), strict=True):
                labels = [f"{action}:{cost}" for action, cost in enumerate(row, 1)]
                if not self.line_per_arm:
                    file.write(f"{' '.join(labels)} |u {context}\n")
                    continue
                # `--cbify_ldf` would take a shared line for an arm, so each line repeats the context.
                offered = [(label, arm) for label, arm in zip(labels, arms, strict=True) if arm >= 0]
                file.writelines(
                    f"{label} |a a{arm} |i {described[arm]} |u {context}\n" for label, arm in offered
                )
                file.write("\n")

    def places(self, predictions: Path) -> np.ndarray:
        """The place in the pool of each round's chosen arm. With a line per arm, the others are 0."""
        actions = np.array(predictions.read_text().split(), int)
        return self._places[np.arange(self.episode.rounds), actions[actions > 0][self.skipped :] - 1]


def features(frame: pl.DataFrame | None, rows: int) -> list[str]:
    """Numbers are standardised in advance. Categories, flags of 0 or 1, and missing values are tokens."""
    if frame is None:
        return [""] * rows
    parts = []
    for place, column in enumerate(frame):
        if not column.dtype.is_numeric():
            text = f"f{place}=" + column.cast(pl.String).str.replace_all(r"[\s:|]", "_")
        elif set(column.unique()) == {0, 1}:
            text = column.replace_strict({0: "", 1: f"f{place}"})
        elif column.n_unique() > 1:
            text = f"f{place}:" + ((column - column.mean()) / column.std()).round(4).cast(pl.String)
        else:
            continue
        parts.append(text.fill_null(f"f{place}=missing").alias(column.name))
    return pl.DataFrame(parts).select(pl.concat_str(pl.all(), separator=" ")).to_series().to_list()
