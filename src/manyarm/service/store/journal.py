"""One bandit's decisions and rewards. Rows are only added, until their retention ends."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct, structs

from manyarm.errors import InputError
from manyarm.service.join import rule_on
from manyarm.service.messages import Fate
from manyarm.service.records import Logged, Receipt, Record, pack, read_receipt, read_record
from manyarm.service.store.database import Database, Row

# Orphan rewards are filed under this number.
_NO_DECISION = -1
_READ_AT_ONCE, _SETTLED_AT_ONCE, _DELETED_AT_ONCE = 500, 10_000, 1000


class Counts(Struct):
    decisions: int
    settled: int  # so many decisions take no more rewards
    rewards: int
    repeated: int
    late: int
    orphan: int


class Decided(NamedTuple):
    id: str
    record: Record
    wait: float
    position: int  # how far the model that made it had learned


class Rewarded(NamedTuple):
    id: str
    receipt: Receipt
    whole_page: bool = False  # it is for each decision whose id is this one, a slash and a slot's name


type Event = Decided | Rewarded
# The decision that stands for an id, or what became of a reward.
type Result = Record | Fate | InputError


class Journal:
    def __init__(self, database: Database, key: int) -> None:
        self._database, self._key = database, key
        self._decisions, self._rewards = f"manyarm_decisions_{key}", f"manyarm_rewards_{key}"

    def create(self) -> None:
        number, text = self._database.TYPES["number"], self._database.TYPES["text"]
        self._database.run(
            f"CREATE TABLE {self._decisions} (number {number} PRIMARY KEY, id {text} NOT NULL UNIQUE,"
            " deadline DOUBLE PRECISION NOT NULL, record BYTEA NOT NULL)"
        )
        self._database.run(
            f"CREATE TABLE {self._rewards} (number BIGINT, id {text}, ordinal INTEGER,"
            " time DOUBLE PRECISION NOT NULL, receipt BYTEA NOT NULL, PRIMARY KEY (number, id, ordinal))"
        )

    def counts(self) -> Counts:
        columns = ", ".join(Counts.__struct_fields__)
        return Counts(
            *self._database.run(f"SELECT {columns} FROM manyarm_bandits WHERE key = ?", self._key)[0]
        )

    def add(self, events: Sequence[Event], now: float) -> list[Result]:
        """Call it in a turn of the database. An event that is refused leaves the others as they are."""
        counts = self.counts()
        decided = iter(self._add_decisions([it for it in events if isinstance(it, Decided)], counts, now))
        rewarded = iter(self._add_rewards([it for it in events if isinstance(it, Rewarded)], counts, now))
        columns = ", ".join(f"{name} = ?" for name in Counts.__struct_fields__)
        self._database.run(
            f"UPDATE manyarm_bandits SET {columns} WHERE key = ?", *structs.astuple(counts), self._key
        )
        return [next(decided) if isinstance(event, Decided) else next(rewarded) for event in events]

    def due(self, counts: Counts, now: float) -> int:
        """The number of the first decision that is still waiting."""
        waiting = self._database.run(
            f"SELECT number FROM {self._decisions} WHERE number >= ? AND number < ? AND deadline > ?"
            " ORDER BY number LIMIT 1",
            *(counts.settled, counts.decisions, now),
        )
        return int(waiting[0][0]) if waiting else counts.decisions

    def settle(self, learned: int) -> int:
        """End the waits that are over, not far past those `learned`. What is settled never changes again."""
        counts = self.counts()
        counts.decisions = min(counts.decisions, learned + _SETTLED_AT_ONCE)
        if counts.decisions <= counts.settled:
            return counts.settled
        if (due := self.due(counts, self._database.now())) > counts.settled:
            with self._database.writing():
                self._database.run(
                    "UPDATE manyarm_bandits SET settled = ? WHERE key = ? AND settled < ?",
                    due,
                    self._key,
                    due,
                )
        return due

    def deadline_of(self, number: int) -> float | None:
        found = self._database.run(f"SELECT deadline FROM {self._decisions} WHERE number = ?", number)
        return found[0][0] if found else None

    def first_kept(self) -> int:
        first = self._database.run(f"SELECT min(number) FROM {self._decisions}")[0][0]
        return self.counts().decisions if first is None else int(first)

    def read(self, start: int, stop: int) -> Iterator[Logged]:
        """The decisions with these numbers, in order."""
        for low in range(start, stop, _READ_AT_ONCE):
            span = "WHERE number >= ? AND number < ?", low, min(low + _READ_AT_ONCE, stop)
            receipts = defaultdict(list)
            # Retention deletes a decision with its rewards. In this order, none is read without them.
            for number, receipt in self._database.run(
                f"SELECT number, receipt FROM {self._rewards} {span[0]} ORDER BY number, ordinal", *span[1:]
            ):
                receipts[number].append(read_receipt(receipt))
            for number, id_, record in self._database.run(
                f"SELECT number, id, record FROM {self._decisions} {span[0]} ORDER BY number", *span[1:]
            ):
                yield Logged(number, id_, read_record(record), receipts.get(number, []))

    def receipts(self) -> Iterator[tuple[str, float, Receipt]]:
        """Every reward that is kept, with its id and the time at which it came."""
        last: Row = (_NO_DECISION - 1, "", 0)
        while rows := self._database.run(
            f"SELECT number, id, ordinal, time, receipt FROM {self._rewards}"
            f" WHERE (number, id, ordinal) > (?, ?, ?) ORDER BY number, id, ordinal LIMIT {_READ_AT_ONCE}",
            *last,
        ):
            yield from ((id_, time, read_receipt(receipt)) for _, id_, _, time, receipt in rows)
            last = rows[-1][:3]

    def expire(self, learned: int, before: float) -> bool:
        """Delete some old events that a published model has passed. Returns whether there may be more."""
        first = self.first_kept()
        stop = min(learned, first + _DELETED_AT_ONCE)
        kept = self.due(Counts(stop, first, 0, 0, 0, 0), before)
        orphans = self._database.run(
            f"SELECT id FROM {self._rewards} WHERE number = ? AND time < ? LIMIT {_DELETED_AT_ONCE}",
            *(_NO_DECISION, before),
        )
        if kept <= first and not orphans:
            return False
        with self._database.writing():
            for table in (self._decisions, self._rewards):
                self._database.run(f"DELETE FROM {table} WHERE number >= 0 AND number < ?", kept)
            self._database.run(
                "DELETE FROM manyarm_refusals WHERE bandit = ? AND number < ?", self._key, kept
            )
            if orphans:
                self._database.run(
                    f"DELETE FROM {self._rewards} WHERE number = ? AND time < ?"
                    f" AND id IN ({','.join('?' * len(orphans))})",
                    *(_NO_DECISION, before, *(id_ for (id_,) in orphans)),
                )
        return _DELETED_AT_ONCE in (kept - first, len(orphans))

    def _add_decisions(self, events: list[Decided], counts: Counts, now: float) -> list[Record]:
        query, rows = f"SELECT id, record FROM {self._decisions} WHERE id IN", []
        known = {id_: read_record(it) for id_, it in self._database.among(query, [it.id for it in events])}
        for id_, record, wait, position in events:
            if id_ not in known:
                known[id_], record.unlearned = record, counts.decisions - position
                rows.append((counts.decisions, id_, now + wait, pack(record)))
                counts.decisions += 1
        self._database.insert(self._decisions, rows)
        return [known[event.id] for event in events]

    def _add_rewards(self, events: list[Rewarded], counts: Counts, now: float) -> list[Fate | InputError]:
        targets = [self._ids_of(event) for event in events]
        ids, database = list({id_ for own in targets for id_ in own}), self._database
        found = {
            row[0]: row[1:]
            for row in database.among(
                f"SELECT id, number, deadline, record FROM {self._decisions} WHERE id IN", ids
            )
        }
        earlier, query = defaultdict(list), f"SELECT id, ordinal, receipt FROM {self._rewards} WHERE number"
        ordinals: dict[str, int] = {}
        for id_, ordinal, receipt in (
            *database.among(f"{query} IN", [number for number, _, _ in found.values()]),
            *database.among(f"{query} = {_NO_DECISION} AND id IN", [it for it in ids if it not in found]),
        ):
            earlier[id_].append(read_receipt(receipt))
            ordinals[id_] = max(ordinals.get(id_, 0), ordinal)
        results: list[Fate | InputError] = []
        rows = []
        for event, own in zip(events, targets, strict=True):
            try:
                for id_ in own:
                    number, deadline, record = found.get(id_, (_NO_DECISION, now, None))
                    receipt, in_time = (
                        structs.replace(event.receipt),
                        now < deadline and number >= counts.settled,
                    )
                    fate, new = rule_on(receipt, record and read_record(record), earlier[id_], in_time)
                    if new:
                        earlier[id_].append(receipt)
                        ordinals[id_] = ordinals.get(id_, 0) + 1
                        rows.append((number, id_, ordinals[id_], now, pack(receipt)))
                    if receipt.reward is not None and (new or fate == "repeated"):
                        name = "rewards" if fate == "counted" else fate
                        setattr(counts, name, getattr(counts, name) + 1)
                results.append(fate)
            except InputError as error:
                results.append(error)
        database.insert(self._rewards, rows)
        return results

    def _ids_of(self, event: Rewarded) -> list[str]:
        if not event.whole_page:
            return [event.id]
        # "0" is the character after "/".
        query = f"SELECT id FROM {self._decisions} WHERE id > ? AND id < ?"
        return [id_ for (id_,) in self._database.run(query, f"{event.id}/", f"{event.id}0")] or [event.id]
