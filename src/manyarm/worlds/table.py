"""A labelled table as a world: each class is an arm, and the right one earns 1."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from manyarm.arms import ids_from_text, sorted_ids
from manyarm.errors import InputError, shown
from manyarm.logs.log import Log, Pools
from manyarm.worlds.base import Rounds, World, check_flag, check_supply, played_uniformly, spans, streams

# Beyond this many classes, a column in which most values occur once is a measurement or an id.
_FEW_CLASSES = 100


class TableWorld(World):
    """Each row of a file or frame is one round, in an order that the seed shuffles unless `shuffle` is off.

    The context is every column but `label` and those in `ignore`, typed as in a log.
    """

    def __init__(
        self, source: Any, label: str, *, ignore: str | Iterable[str] | None = None, shuffle: bool = True
    ) -> None:
        from manyarm.logs.features import feature_frame
        from manyarm.logs.pool_column import indices
        from manyarm.logs.roles import resolved
        from manyarm.logs.sources import load
        from manyarm.logs.values import ids

        check_flag("shuffle", shuffle)
        self._shuffle = shuffle
        table = load(source)
        names = resolved(table, "label", [label]) if isinstance(label, str) else []
        if len(names) != 1:
            raise InputError(f"label is {shown(label)}: give the name of one column.")
        labels = ids(table, names[0])
        classes = tuple(sorted_ids(ids_from_text(labels.unique().to_list())))
        self.rows: int = table.height
        if not 2 <= len(classes) <= max(self.rows // 2, _FEW_CLASSES):
            raise InputError(
                f"{table.source}: column {shown(names[0])} has {len(classes):,} distinct value(s) in "
                f"{self.rows:,} rows. A label needs at least two classes, each with rows to learn from."
            )
        left_out = {*names, *resolved(table, "ignore", ignore)}
        self._contexts = feature_frame(
            table, [name for name in table.columns if name not in left_out], [], []
        )
        self._classes = indices(labels, list(map(str, classes)))
        self.notes = tuple(dict.fromkeys(table.notes))
        self._header = Log([], classes, Pools.of([range(len(classes))]), notes=self.notes)

    def blocks(self, rounds: int, seed: int) -> Iterator[Rounds]:
        check_supply(rounds, self.rows, f"the table has {self.rows:,} rows")
        shuffler, logger = streams(seed, 2)
        order = shuffler.permutation(self.rows) if self._shuffle else np.arange(self.rows)
        arms = np.arange(len(self._header.arm_ids))
        for span in spans(rounds, max(len(arms), 0 if self._contexts is None else self._contexts.width)):
            rows = order[span]
            right = (self._classes[rows, None] == arms).astype(np.float64)
            contexts = None if self._contexts is None else self._contexts[rows]
            yield played_uniformly(self._header, logger, contexts, right, right)
