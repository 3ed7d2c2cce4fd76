"""What every model provides. A model holds options only; what it has learned is a dict of arrays.

The arrays have a row for each arm, unless their name starts with `shared`. Those whose name ends in `cache`
follow from the others and are not saved.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from manyarm.errors import LARGEST_VALUE, InputError
from manyarm.numerics.arrays import Array, Floats, Ints, aligned_zeros
from manyarm.numerics.beliefs import Beliefs, Spread
from manyarm.numerics.events import BLANK, Events
from manyarm.situations import Situations

type Learned = dict[str, Array]
# Cuts rows `start` to `stop` into blocks, each with beliefs worked out for all its rows at once.
type Surveyor = Callable[[Beliefs, int, int], Iterator[tuple[Beliefs, int, int]]]

_MOST_BYTES = 4 * 2**30


@dataclass(frozen=True)
class Layout:
    """The sizes that a model's arrays must fit. They only ever grow."""

    homes: int
    objectives: int
    width: int
    item_width: int  # 0 where there are no item features
    # The features that may be multiplied together into context x item terms.
    crossed: tuple[int, ...]
    crossed_items: tuple[int, ...]
    # For a model that sets its own units: each number, its flag or 0, and whether that flag means missing.
    numbers: tuple[tuple[int, int, bool], ...] = ()
    item_numbers: tuple[tuple[int, int, bool], ...] = ()


class Outcomes(NamedTuple):
    """Rows to learn from."""

    x: Floats
    items: Floats  # the features of the arm that was shown
    homes: Ints
    rewards: Floats  # rows x objectives
    # These may be one number, broadcast. Make them `writable` for a kernel.
    propensities: Floats
    pool_sizes: Ints
    times: Floats


class Posterior(NamedTuple):
    """One arm's weights on the features that the model is given."""

    mean: Floats
    covariance: Floats | None  # a matrix, or its diagonal alone, or None if the model keeps neither


class Model(ABC):
    @property
    def reads_contexts(self) -> bool:
        return True

    @property
    def reads_items(self) -> bool:
        return False

    @property
    def textbook(self) -> bool:
        """Whether an array is the feature vector itself, and not columns to be scaled."""
        return True

    @property
    def sets_own_units(self) -> bool:
        """Whether it takes numbers unscaled, with ABSENT for a missing one."""
        return False

    @property
    def only_key(self) -> str | None:
        """The one key of the context that the model reads, as a category."""
        return None

    @property
    def situations(self) -> Situations | None:
        """If it has these, its features are the numbers of a context's concepts, or -1 if unknown."""
        return None

    @property
    def arrays_only(self) -> bool:
        return False

    @property
    def hashes_contexts(self) -> bool:
        """Whether a context is a list of its active features, as `features.hashed` makes it."""
        return False

    @property
    def takes_wide_rows(self) -> bool:
        """Whether it keeps no matrix over pairs of features, so that sparse rows may be wide."""
        return self.hashes_contexts

    @property
    def draws_by_id(self) -> bool:
        """Whether joint draws need the roster's `keys`."""
        return self.reads_items

    @property
    def learns_in_order(self) -> bool:
        """Whether `fit` must meet each row in the scaling that `learn` would, as `rescale` is not exact."""
        return False

    @property
    def largest_feature(self) -> float:
        """The limit on an array that is taken untouched."""
        return LARGEST_VALUE

    @property
    def reward_range(self) -> tuple[float, float] | None:
        return None

    @abstractmethod
    def start(self, layout: Layout, earlier: Learned) -> Learned:
        """The prior. Whatever `earlier` holds must fit in each array's leading corner."""

    @abstractmethod
    def bind(self, learned: Learned, seed: int, objective: int = 0) -> Beliefs:
        """A view of `learned` for kernels, with scratch space for one thread."""

    @abstractmethod
    def fit(self, learned: Learned, batches: Iterable[Outcomes]) -> None:
        """Learn in place what updating row by row would."""

    def rescale(self, learned: Learned, contexts: Floats, items: Floats) -> None:  # noqa: B027
        """Restate what was learned as if every x had been `contexts` @ x, and likewise every item."""

    def review(self, learned: Learned) -> None:  # noqa: B027
        """Do what is too slow for every row, when the beliefs ask for it. It may replace arrays."""

    def refresh(self, learned: Learned) -> None:  # noqa: B027
        """Rebuild the caches."""

    def surveyor(self, state: Beliefs, events: Events, spread: Spread) -> Surveyor | None:
        """A faster way through a batch, if the model has one for these events."""
        return None

    def weights_of(self, learned: Learned, home: int, item: Floats, time: float, objective: int) -> Posterior:
        """The linear weights of an arm with these item features, at a time that may be NaN."""
        raise InputError(
            f"{type(self).__name__} has no weights on named features. Read its beliefs with scores, "
            "or use a linear policy, such as linucb or kalman-ucb."
        )

    def grown(self, learned: Learned, layout: Layout) -> Learned:
        """A copy of `learned` that fits `layout`."""
        larger = self.start(layout, learned)
        for name, array in learned.items():
            if not is_cache(name):
                larger[name][tuple(map(slice, array.shape))] = array
        self.refresh(larger)
        return larger


class SummedModel(Model):
    """All that it learns from rows is in sums, which can be taken of each partition apart."""

    @abstractmethod
    def sums_of(self, learned: Learned, batches: Iterable[Outcomes]) -> Any:
        """It leaves `learned` as it is."""

    @abstractmethod
    def add_sums(self, learned: Learned, parts: Iterable[Any]) -> None:
        """Learn in place the rows behind these sums."""

    def fit(self, learned: Learned, batches: Iterable[Outcomes]) -> None:
        self.add_sums(learned, [self.sums_of(learned, batches)])


def is_cache(name: str) -> bool:
    return name.endswith("cache")


def forget(learned: Learned, home: int) -> None:
    """Make one arm's row new again. What it taught the shared weights stays."""
    for name, array in learned.items():
        if not name.startswith("shared"):
            array[home] = array[BLANK]


def zeros(*shape: int) -> Floats:
    """An array for a model's state, unless it would be too large to work with."""
    size = 8 * np.prod(shape, dtype=float)
    if size > _MOST_BYTES:
        raise InputError(
            f"The model would need {size / 2**30:.1f} GiB for {shape[0]:,} arms, and the limit is "
            f"{_MOST_BYTES >> 30} GiB. Use fewer features, or remove arms that have expired."
        )
    return aligned_zeros(math.prod(shape), np.float64).reshape(shape)
