"""Choosing a threshold from grouped situations, and critical situations from a log."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from manyarm.errors import InputError, shown, whole
from manyarm.logs.log import Log
from manyarm.numerics.arrays import Floats, Ints
from manyarm.numerics.jit import loop
from manyarm.situations.situations import Situations
from manyarm.situations.tree import Tree, similarity

MOST_GROUPED = 20_000
_STEPS = 1000


@dataclass(frozen=True, eq=False)
class Threshold:
    """The best threshold and its precision, and the precision at each of `thresholds`."""

    threshold: float
    precision: float
    thresholds: Floats = field(repr=False)
    precisions: Floats = field(repr=False)


def pick_threshold(situations_or_ontologies: Any, groups: Any) -> Threshold:
    """The threshold that best reproduces `groups`: lists of situations that belong together.

    A threshold joins the pairs that are at least so similar. Its precision is the pairs that both it and
    the groups join, over the pairs that either joins. Repeats in a group count once, so 1 scores 0.
    """
    situations = Situations(situations_or_ontologies)
    members, labels = _grouped(situations, groups)
    counts = np.zeros((2, _STEPS + 1), np.int64)
    _count_pairs(situations.tree, members, labels, counts)
    wrong, right = np.cumsum(counts[:, ::-1], axis=1)[:, ::-1]
    precisions = (right / (right[0] + wrong))[1:]
    thresholds = np.arange(1, _STEPS + 1) / _STEPS
    # The middle of the best stretch is furthest from the pairs on either side.
    start = int(precisions.argmax())
    length = int(np.argmax(np.append(precisions[start:], -1) != precisions[start]))
    best = start + (length - 1) // 2
    return Threshold(float(thresholds[best]), float(precisions[best]), thresholds, precisions)


def _grouped(situations: Situations, groups: Any) -> tuple[Ints, Ints]:
    """Each group's distinct situations, and the number of each one's group."""
    remedy = "give a list of groups, each a list of situations that belong together."
    if not isinstance(groups, Iterable) or isinstance(groups, str):
        raise InputError(f"groups is {shown(groups)}: {remedy}")
    rows: dict[tuple[int, ...], None] = {}
    for label, (name, group) in enumerate(
        groups.items() if isinstance(groups, Mapping) else enumerate(groups)
    ):
        if not isinstance(group, Iterable) or isinstance(group, str | Mapping):
            raise InputError(f"groups[{name!r}] is {shown(group)}: {remedy}")
        for place, situation in enumerate(group):
            try:
                rows[
                    label,
                    *map(max, situations.declared(situation), situations.tree.roots.tolist(), strict=True),
                ] = None
            except InputError as error:
                raise InputError(f"groups[{name!r}][{place}]: {error}") from None
    if len(rows) > MOST_GROUPED:
        raise InputError(
            f"groups has {len(rows):,} situations, and the limit is {MOST_GROUPED:,}: sample them."
        )
    if not 2 <= len({row[0] for row in rows}) < len(rows):
        raise InputError("groups needs at least two groups, and two different situations in one of them.")
    table = np.array(list(rows), np.int64)
    return table[:, 1:].copy(), table[:, 0].copy()


@loop
def _count_pairs(tree: Tree, members: Ints, labels: Ints, counts: Ints) -> None:
    """Count pairs by whether they share a group, and by the highest threshold that joins them."""
    for one in range(len(members)):
        for other in range(one):
            # The allowance keeps a similarity of 0.8 from rounding to the step below.
            reached = int(similarity(tree, members[one], members[other]) * _STEPS + 1e-9)
            counts[int(labels[one] == labels[other]), reached] += 1


class Frequent(dict[str, str]):
    """A situation, as a mapping of ontology to concept, with its `count` of rows and their `mean_reward`."""

    count: int
    mean_reward: float | dict[str, float]  # by objective, where a log has several

    def __repr__(self) -> str:
        return f"Frequent({dict(self)}, count={self.count}, mean_reward={self.mean_reward})"


def frequent(situations_or_ontologies: Any, log: Log, at_least: int = 100) -> list[Frequent]:
    """The situations on `at_least` rows of a log, most frequent first. Unknown concepts are left out."""
    situations = Situations(situations_or_ontologies)
    at_least = whole("at_least", at_least, 1)
    if not isinstance(log, Log):
        raise InputError(f"log is {shown(log)}: give a Log, from read_log or Log.from_arrays.")
    table = np.concatenate([situations.table(it.contexts, it.times, len(it)) for it in log.chunks])
    if len(table) and table.max() < 0:
        raise InputError(
            f"No row of the log has a concept of {', '.join(map(shown, situations.names))}: "
            "name each ontology after its column, and check how the concepts are spelt."
        )
    # Numbering the rows a column at a time is far quicker than sorting whole rows.
    codes = firsts = np.zeros(len(table), np.int64)
    for column in table.T:
        keys = codes * (len(situations.tree.parents) + 1) + column + 1
        _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
    counts = np.bincount(codes)
    sums = [np.bincount(codes, column) for column in log.rewards.reshape(len(codes), len(log.objectives)).T]
    found = []
    for code in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= at_least)]:
        if situation := Frequent(situations.named(table[firsts[code]].tolist())):
            means = [float(total[code] / counts[code]) for total in sums]
            situation.count = int(counts[code])
            situation.mean_reward = (
                means[0] if len(means) == 1 else dict(zip(log.objectives, means, strict=True))
            )
            found.append(situation)
    return found
