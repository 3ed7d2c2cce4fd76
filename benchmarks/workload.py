"""The seeded data that every contender is given. It needs only NumPy, so that the peers can read it."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

CONTEXT_KINDS = ("dense", "correlated", "one-hot")
LOG_ROWS = 2**18
_LEVELS = 8


class Shape(NamedTuple):
    arms: int
    features: int

    def __str__(self) -> str:
        return f"{self.arms}x{self.features}"


@dataclass(frozen=True)
class Rows:
    """A uniformly random log whose first rows show every arm. Feature 0 is the intercept."""

    kind: str
    contexts: np.ndarray
    arms: np.ndarray
    rewards: np.ndarray
    payoffs: np.ndarray  # every arm's reward, for as many of the first rows as are played live

    def __len__(self) -> int:
        return len(self.arms)

    def __getitem__(self, part: slice) -> Self:
        return type(self)(self.kind, *(getattr(self, name)[part] for name in _ARRAYS))

    def payoff_rows(self) -> list[memoryview]:
        # A memoryview gives a Python float, for less than an array does.
        return [row.data for row in self.payoffs]

    def columns(self) -> dict[str, np.ndarray]:
        """The features by name, and one-hot ones as text. Whoever takes names adds its own intercept."""
        width = self.contexts.shape[1]
        if self.kind != "one-hot":
            return {f"f{index}": self.contexts[:, index] for index in range(1, width)}
        levels = np.array([f"v{level}" for level in range(_LEVELS)])
        return {f"f{g.start}": levels[self.contexts[:, g].argmax(axis=1)] for g in _groups(width)}

    def dicts(self) -> list[dict[str, float | str]]:
        columns = self.columns()
        values = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in values]

    def save(self, path: Path) -> None:
        np.savez(path, **vars(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(str(arrays["kind"]), *(arrays[name] for name in _ARRAYS))


_ARRAYS = [field.name for field in fields(Rows)[1:]]


def generate(shape: Shape, kind: str) -> tuple[Rows, Rows]:
    """The rows that models are trained on beforehand, and the rows that they are timed on."""
    random = np.random.default_rng([1, *shape])
    known = max(20_000, shape.arms * max(100, 2 * shape.features))
    contexts = _contexts(random, known + LOG_ROWS, shape.features, kind)
    # Logits have a standard deviation of about 1, whatever the shape and kind.
    weights = random.normal(size=shape) / np.sqrt(np.square(contexts[:1000]).sum(axis=1).mean())
    arms = random.integers(shape.arms, size=len(contexts))
    for start in 0, known:
        arms[start : start + shape.arms] = random.permutation(shape.arms)

    def clicks(logits: np.ndarray) -> np.ndarray:
        return random.random(logits.shape) < 1 / (1 + np.exp(2 - logits))

    rewards = clicks(np.einsum("rf,rf->r", contexts, weights[arms])).astype(float)
    live = min(2**16, 2**23 // shape.arms)
    payoffs = clicks(contexts[known : known + live] @ weights.T).astype(np.float32)
    return (
        Rows(kind, contexts[:known], arms[:known], rewards[:known], payoffs[:0]),
        Rows(kind, contexts[known:], arms[known:], rewards[known:], payoffs),
    )


def _contexts(random: np.random.Generator, rows: int, width: int, kind: str) -> np.ndarray:
    if kind == "one-hot":
        contexts = np.zeros((rows, width))
        for group in _groups(width):
            shares = 1 / np.arange(1, group.stop - group.start + 1)
            levels = random.choice(len(shares), rows, p=shares / shares.sum())
            contexts[np.arange(rows), group.start + levels] = 1.0
    else:
        contexts = random.standard_normal((rows, width))
    if kind == "correlated":
        # Three hidden factors carry nine tenths of each feature's variance.
        loadings = random.normal(size=(3, width))
        loadings *= np.sqrt(0.9) / np.linalg.norm(loadings, axis=0)
        contexts = np.sqrt(0.1) * contexts + random.standard_normal((rows, 3)) @ loadings
    contexts[:, 0] = 1.0
    return contexts


def _groups(width: int) -> list[slice]:
    return [slice(start, min(start + _LEVELS, width)) for start in range(1, width, _LEVELS)]
