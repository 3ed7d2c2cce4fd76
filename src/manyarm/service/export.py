"""The journal as tables: a log that `read_log` reads with no options, and the rewards as they came."""

import json
import math
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from manyarm.arms import ArmId
from manyarm.contexts import flattened
from manyarm.errors import InputError, shown
from manyarm.features.columns import level_text
from manyarm.logs.limits import check_columns
from manyarm.logs.roles import OBJECTIVE
from manyarm.logs.table import CONTEXT, CONTEXT_ARRAY
from manyarm.logs.wording import counted
from manyarm.logs.write import datetimes, write_table
from manyarm.numerics.arrays import Floats
from manyarm.service.join import earnings, was_shown
from manyarm.service.records import UNNAMED, Logged, Record, as_json
from manyarm.service.store.database import Row
from manyarm.service.store.store import Store

_AT_ONCE, _BYTES_AT_ONCE = 10_000, 2**23
MOST_CONTEXT_COLUMNS = 2048
# A deadline is by the store's clock, and a decision's time by its worker's.
_CLOCKS_DIFFER = 86_400.0
_TEXT, _WHOLE, _REAL = pl.String(), pl.Int64(), pl.Float64()
_OF_A_PAGE = {
    **{"id": _TEXT, "time": _REAL, "pool": _WHOLE, "version": _WHOLE, "learned": _WHOLE},
    **{"state": _TEXT, "group": _TEXT},
}
_OPTIONAL = {"shadow_arm": _TEXT, "shadow_propensity": _REAL, "missing": _TEXT}
_OF_A_SLOT = {
    "page": _WHOLE,
    "slot": _WHOLE,
    "arm": _TEXT,
    "propensity": _REAL,
    "pinned": pl.Boolean(),
} | _OPTIONAL
_ORDER = (
    *("id", "time", "slot", "arm", "propensity", "pinned", "pool", "version", "learned", "state", "group"),
    *(*_OPTIONAL, "pool_probabilities"),
)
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
    states: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    items: dict[str, Any] = field(default_factory=dict)  # each arm's last features
    _filled: Counter[str] = field(default_factory=Counter)
    _values: Counter[str] = field(default_factory=Counter)  # of each column
    _last_items: object = None
    _columns: set[str] = field(default_factory=set)
    _dropped: int = 0

    def log(self, as_text: bool = False) -> pl.DataFrame:
        """`as_text` is for CSV, which has no lists."""
        with self._scanned(as_text) as rows:
            return rows.collect()

    def write_log(self, path: Path, stream: IO[bytes]) -> None:
        if path.name.lower().endswith((".csv", ".csv.gz")):
            # Whether a cell needs quoting depends on its whole column.
            write_table(path, self.log(as_text=True), stream)
            return
        with self._scanned(False) as rows:
            # Categories are read back as text, whatever they look like.
            rows.cast({pl.String: pl.Categorical}).sink_parquet(stream, row_group_size=_AT_ONCE)

    @contextmanager
    def _scanned(self, as_text: bool) -> Iterator[pl.LazyFrame]:
        """The log. Its parts wait in a private temporary folder, so memory does not follow its length."""
        with tempfile.TemporaryDirectory(prefix="manyarm-") as folder:
            parts: dict[Path, pl.Schema] = {}
            for frame in filter(len, (self._frame(it, as_text) for it in _batches(self._decisions()))):
                frame.write_ipc(path := Path(folder, str(len(parts))), compression="lz4")
                parts[path] = frame.schema
                self._values.update({column.name: column.count() for column in frame})
            self._check_rows()
            self._add_notes()
            yield _stacked(parts).drop(name for name in _OPTIONAL if not self._values[name])

    def _decisions(self) -> Iterator[Logged]:
        journal, shelf = self.store[self.name]
        self._version, self._refusals = shelf.head(), shelf.refusals()
        # After a turn, no reward can still count for a decision that was due before it.
        with self.store.database.writing() as now:
            counts = journal.counts()
        self._due = journal.first_after(now, counts.settled, counts.decisions)
        start = journal.first_after(self.since - _CLOCKS_DIFFER, journal.first_kept(), counts.decisions)
        return (it for it in journal.read(start, counts.decisions) if it.record.time >= self.since)

    def _check_rows(self) -> None:
        if not self.rows:
            waiting = f" {counted(self.states['waiting'], 'decision')} must first wait for rewards."
            raise InputError(
                f"{shown(self.name)} has no decisions to export.{waiting * ('waiting' in self.states)}"
            )
        rewards = [name for name in self._values if name == UNNAMED or name.startswith(OBJECTIVE)]
        if not self.everything and any(self._values[name] < self.rows for name in rewards):
            raise InputError(
                "The bandit's objectives have changed: export what came after that, with --since."
            )

    @property
    def rows(self) -> int:
        return self._values["id"]

    def item_table(self) -> pl.DataFrame:
        """Call it after the log has been made."""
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

    def _frame(self, decisions: Iterable[Logged], as_text: bool) -> pl.DataFrame:
        """What a decision's slots share is made once, and then repeated."""
        pages: list[Row] = []
        slots, rewards, contexts, shares = [], [], [], []
        pools: dict[tuple[bytes, tuple[ArmId, ...]], tuple[int, str]] = {}
        for logged in decisions:
            number, id_, record, receipts = logged
            self.states[state := self._state(logged)] += 1
            if state in _LEFT_OUT and not self.everything:
                continue
            self._note_items(record)
            if (key := (record.pool, record.excluded)) not in pools:
                pools[key] = len(pools), as_json(list(map(str, record.eligible))).decode()
            for slot, earned in enumerate(earnings(record, receipts)):
                missing = [name for name in record.terms.objectives if name not in earned]
                shadow = (
                    (str(record.shadow[0][slot]), record.shadow[1][slot]) if record.shadow else (None, None)
                )
                choice = str(record.arms[slot]), record.propensities[slot], slot in record.pinned
                slots.append((len(pages), slot, *choice, *shadow, "|".join(missing) or None))
                rewards.append(self._rewards(record, earned, state))
                for name in missing:
                    self._filled[name] += 1
            fate = record.version, number if state == "learned" else None, state, record.group
            pages.append((id_, record.time, pools[key][0], *fate))
            contexts.append(record.logged_context())
            shares.append(record.probabilities())
        if not pages:
            return pl.DataFrame()
        shared, own = (
            pl.DataFrame(pages, _OF_A_PAGE, orient="row"),
            pl.DataFrame(slots, _OF_A_SLOT, orient="row"),
        )
        shared = shared.with_columns(
            time=datetimes(shared["time"].to_numpy()),
            pool=pl.Series([text for _, text in pools.values()], dtype=pl.Categorical).gather(shared["pool"]),
        ).hstack(self._contexts(contexts).get_columns())
        tops = own.select(pl.when(pl.col("slot") == 0).then("page")).to_series()
        probabilities = (_as_texts if as_text else _as_lists)(shares).gather(tops)
        columns = (
            *own[:, 1:],
            probabilities.alias("pool_probabilities"),
            *_frame_of(rewards),
            *shared[own["page"]],
        )
        return pl.DataFrame(dict.fromkeys(_ORDER) | {column.name: column for column in columns})

    def _rewards(self, record: Record, earned: dict[str, float], state: str) -> dict[str, float | None]:
        names = record.terms.objectives
        return {
            UNNAMED if names == (UNNAMED,) else OBJECTIVE + name: (
                None if state in ("waiting", "unshown") else earned.get(name, 0.0)
            )
            for name in names
        }

    def _contexts(self, contexts: list[Any]) -> pl.DataFrame:
        if set(map(type, contexts)) == {list} and len(set(map(len, contexts))) == 1:
            names = list(_features(contexts[0], CONTEXT_ARRAY))
            if len(self._columns.union(names)) <= MOST_CONTEXT_COLUMNS:
                self._columns.update(names)
                return pl.DataFrame(np.array(contexts, np.float64), names, orient="row")
        return _frame_of(list(map(self._context, contexts)))

    def _context(self, context: Any) -> dict[str, float | str]:
        """Keys that are ids have no end, and must not keep the rest of a log from being written."""
        features = _features(context, CONTEXT_ARRAY)
        for name in [name for name in features if name not in self._columns]:
            if len(self._columns) < MOST_CONTEXT_COLUMNS:
                self._columns.add(name)
            else:
                del features[name]
                self._dropped += 1
        return features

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
    return _levels(values)


def _levels(values: list[Any]) -> pl.Series:
    return pl.Series([level_text(it) if type(it) is float else it for it in values], dtype=pl.String)


def _batches(decisions: Iterable[Logged]) -> Iterator[list[Logged]]:
    batch, size = [], 0
    for logged in decisions:
        batch.append(logged)
        record = logged.record
        size += len(record.context) * len(record.arms) + len(record.items or b"") * record.offered
        size += 8 * len(record.pool_ids) * (record.offered or record.chances is not None)
        if len(batch) == _AT_ONCE or size > _BYTES_AT_ONCE:
            yield batch
            batch, size = [], 0
    yield batch


def _as_texts(shares: list[Floats | None]) -> pl.Series:
    return pl.Series([None if it is None else as_json(it).decode() for it in shares], dtype=pl.String)


def _as_lists(shares: list[Floats | None]) -> pl.Series:
    """A series of lists, made one list at a time, would take longer than the rest of the export."""
    sizes = np.array([0 if it is None else len(it) for it in shares])
    flat = np.concatenate([np.empty(0), *(it for it in shares if it is not None)])
    table = pl.DataFrame(
        {"page": pl.Series(np.arange(len(shares)).repeat(sizes)).set_sorted(), "share": flat}
    )
    lists = table.group_by("page", maintain_order=True).agg("share")["share"]
    return lists.gather(pl.Series((sizes > 0).cumsum() - 1).scatter(np.flatnonzero(sizes == 0), None))


def _stacked(parts: dict[Path, pl.Schema]) -> pl.LazyFrame:
    """A key that has held text is a category in every row, as it is for a model that met the text first."""
    texts = {name for schema in parts.values() for name, kind in schema.items() if kind == pl.String}
    for path, schema in parts.items():
        if names := [name for name in texts if schema.get(name) == pl.Float64]:
            frame = pl.read_ipc(path.read_bytes())
            levels = [_levels(frame[name].to_list()).alias(name) for name in names]
            pl.DataFrame({it.name: it for it in (*frame, *levels)}).write_ipc(path, compression="lz4")
    return pl.concat([pl.scan_ipc(path, glob=False) for path in parts], how="diagonal")
