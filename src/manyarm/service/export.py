"""The journal as tables: a log that `read_log` reads with no options, and the rewards as they came."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from manyarm.contexts import flattened
from manyarm.errors import InputError, shown
from manyarm.features.columns import level_text
from manyarm.logs.limits import check_columns
from manyarm.logs.roles import OBJECTIVE
from manyarm.logs.table import CONTEXT, CONTEXT_ARRAY, counted
from manyarm.logs.write import datetimes
from manyarm.service.join import earnings, was_shown
from manyarm.service.records import UNNAMED, Logged, Record
from manyarm.service.store.store import Store

_AT_ONCE = 10_000
MOST_CONTEXT_COLUMNS = 2048
_TEXT, _WHOLE, _REAL = pl.String(), pl.Int64(), pl.Float64()
_TYPES = {
    **{"id": _TEXT, "time": _REAL, "slot": _WHOLE, "arm": _TEXT, "propensity": _REAL, "pinned": pl.Boolean()},
    **{"pool": _TEXT, "version": _WHOLE, "learned": _WHOLE, "state": _TEXT, "group": _TEXT},
    **{"shadow_arm": _TEXT, "shadow_propensity": _REAL, "missing": _TEXT},
}
_LEFT_OUT = {
    "waiting": "whose wait is not over",
    "unshown": "that were cancelled, or deferred and never activated",
    "refused": "that the model refused",
}


@dataclass
class Export:
    """With `everything`, the log has also the decisions that are no evidence, which have no reward."""

    store: Store
    name: str
    since: float = -math.inf
    everything: bool = False
    as_text: bool = False  # CSV has no lists
    states: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    items: dict[str, Any] = field(default_factory=dict)  # each arm's last features
    _filled: Counter[str] = field(default_factory=Counter)
    _pools: dict[object, str] = field(default_factory=dict)
    _last_items: object = None
    _columns: set[str] = field(default_factory=set)
    _dropped: int = 0

    def log(self) -> pl.DataFrame:
        journal, shelf = self.store[self.name]
        self._version, self._refusals = shelf.head(), shelf.refusals()
        # After a turn, no reward can still count for a decision that was due before it.
        with self.store.database.writing() as now:
            counts = journal.counts()
        self._due = journal.first_after(now, counts.settled, counts.decisions)
        logged = (
            it for it in journal.read(journal.first_kept(), counts.decisions) if it.record.time >= self.since
        )
        frames = [
            frame for some in batched(logged, _AT_ONCE, strict=False) if (frame := self._frame(some)).height
        ]
        if not frames:
            waiting = f" {counted(self.states['waiting'], 'decision')} must first wait for rewards."
            raise InputError(
                f"{shown(self.name)} has no decisions to export.{waiting * ('waiting' in self.states)}"
            )
        self._add_notes()
        frame = _stacked(frames)
        rewards = [name for name in frame.columns if name == UNNAMED or name.startswith(OBJECTIVE)]
        if not self.everything and any(frame[name].has_nulls() for name in rewards):
            raise InputError(
                "The bandit's objectives have changed: export what came after that, with --since."
            )
        columns = {column.name: column for column in frame}
        columns["time"] = datetimes(columns["time"].to_numpy())
        unused = [
            name for name in ("shadow_arm", "shadow_propensity", "missing") if not columns[name].count()
        ]
        return pl.DataFrame({name: column for name, column in columns.items() if name not in unused})

    def item_table(self) -> pl.DataFrame:
        """Call it after `log`."""
        if not self.items:
            raise InputError("No decision has item features: leave out --items.")
        rows = [{"arm": arm} | _features(features, CONTEXT) for arm, features in self.items.items()]
        return _frame_of(rows)

    def rewards(self) -> pl.DataFrame:
        rows = [
            (id_, time, it.slot, json.dumps(it.reward, ensure_ascii=False), it.reward_id, it.fate)
            for id_, time, it in self.store[self.name].journal.receipts()
            if it.kind == "reward" and time >= self.since
        ]
        types = {
            "id": _TEXT,
            "time": _REAL,
            "slot": _WHOLE,
            "reward": _TEXT,
            "reward_id": _TEXT,
            "status": _TEXT,
        }
        frame = pl.DataFrame(rows, types, orient="row").sort("time", maintain_order=True)
        return frame.with_columns(time=datetimes(frame["time"].to_numpy()))

    def _state(self, logged: Logged) -> str:
        number, _, record, receipts = logged
        if number >= self._due:
            return "waiting"
        if not was_shown(record, receipts):
            return "unshown"
        if number in self._refusals:
            return "refused"
        learned = number < self._version.position and record.teaches and not self._version.skips(number)
        return "learned" if learned else "settled"

    def _frame(self, decisions: Iterable[Logged]) -> pl.DataFrame:
        own, rest, shares = [], [], []
        for logged in decisions:
            number, id_, record, receipts = logged
            self.states[state := self._state(logged)] += 1
            if state in _LEFT_OUT and not self.everything:
                continue
            self._note_items(record)
            pool, context = self._pool(record), self._context(record)
            for slot, earned in enumerate(earnings(record, receipts)):
                missing = [name for name in record.terms.objectives if name not in earned]
                shadow = (
                    (str(record.shadow[0][slot]), record.shadow[1][slot]) if record.shadow else (None, None)
                )
                choice = str(record.arms[slot]), record.propensities[slot], slot in record.pinned
                fate = record.version, number if state == "learned" else None, state, record.group
                own.append((id_, record.time, slot, *choice, pool, *fate, *shadow, "|".join(missing) or None))
                rest.append(self._rewards(record, earned, state) | context)
                shares.append(None if slot else record.probabilities())
        frame = pl.DataFrame(own, _TYPES, orient="row").cast({"pool": pl.Categorical})
        if self.as_text:
            column = pl.Series([it and msgspec.json.encode(it).decode() for it in shares], dtype=pl.String)
        else:
            column = pl.Series(shares, dtype=pl.List(pl.Float64))
        return frame.hstack([column.alias("pool_probabilities"), *_frame_of(rest)])

    def _rewards(self, record: Record, earned: dict[str, float], state: str) -> dict[str, float | None]:
        names = record.terms.objectives
        self._filled.update(name for name in names if name not in earned)
        return {
            UNNAMED if names == (UNNAMED,) else OBJECTIVE + name: (
                None if state in ("waiting", "unshown") else earned.get(name, 0.0)
            )
            for name in names
        }

    def _context(self, record: Record) -> dict[str, float | str]:
        """Keys that are ids have no end, and must not keep the rest of a log from being written."""
        features = _features(record.logged_context(), CONTEXT_ARRAY)
        for name in [name for name in features if name not in self._columns]:
            if len(self._columns) < MOST_CONTEXT_COLUMNS:
                self._columns.add(name)
            else:
                del features[name]
                self._dropped += 1
        return features

    def _pool(self, record: Record) -> str:
        if (key := (record.pool, record.excluded)) not in self._pools:
            arms = list(map(str, record.eligible))
            self._pools = {key: json.dumps(arms, ensure_ascii=False, separators=(",", ":"))}
        return self._pools[key]

    def _note_items(self, record: Record) -> None:
        if record.items and (record.pool, record.items) != self._last_items:
            self._last_items = record.pool, record.items
            pairs = zip(map(str, record.pool_ids), record.item_features, strict=True)
            self.items.update((arm, features) for arm, features in pairs if features is not None)

    def _add_notes(self) -> None:
        for state, cause in _LEFT_OUT.items():
            if self.states[state] and not self.everything:
                self.notes.append(f"Left out {counted(self.states[state], 'decision')} {cause}.")
        if self.states["refused"]:
            self.notes.append(f"The latest refusal: {self._refusals[max(self._refusals)]}")
        if self._dropped:
            self.notes.append(
                f"Contexts have over {MOST_CONTEXT_COLUMNS:,} keys. "
                f"Left out {counted(self._dropped, 'value')} of the keys that came last."
            )
        for name, rows in self._filled.items():
            self.notes.append(
                f"{shown(name)} never came for {counted(rows, 'row')}, and was not learned. A log has no "
                "gaps, so those rows have 0, and name it in the column 'missing'."
            )


def is_csv(path: Path) -> bool:
    return path.name.lower().endswith((".csv", ".csv.gz"))


def _features(value: Any, array_prefix: str) -> dict[str, float | str]:
    if isinstance(value, list):
        return {f"{array_prefix}.{place}": number for place, number in enumerate(value)}
    return {f"{CONTEXT}.{name}": entry for name, entry in flattened(CONTEXT, value).items()}


def _frame_of(rows: Sequence[dict[str, Any]]) -> pl.DataFrame:
    columns: dict[str, list[Any]] = {}
    for number, row in enumerate(rows):
        for name, value in row.items():
            if name not in columns:
                check_columns("The table", len(columns) + 1)
                columns[name] = [None] * len(rows)
            columns[name][number] = value
    return pl.DataFrame({name: _column(values) for name, values in columns.items()})


def _column(values: list[Any]) -> pl.Series:
    if str not in set(map(type, values)):
        return pl.Series(values, dtype=pl.Float64)
    return pl.Series(
        [None if value is None else level_text(value) if type(value) is float else value for value in values]
    )


def _stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """A key that has held text is a category in every row, as it is for a model that met the text first."""
    types = defaultdict(set)
    for frame in frames:
        for name, kind in frame.schema.items():
            types[name].add(kind)
    for name in (name for name, kinds in types.items() if len(kinds) > 1):
        for frame in (it for it in frames if it.schema.get(name) == pl.Float64):
            texts = [None if value is None else level_text(value) for value in frame[name]]
            frame.replace_column(frame.get_column_index(name), pl.Series(name, texts, pl.String))
    return pl.concat(frames, how="diagonal")
