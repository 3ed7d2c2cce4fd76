"""One bandit's decisions and rewards. Rows are only added, until their retention ends."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct, structs

from manyarm.errors import InputError
from manyarm.service.join import rule_on
from manyarm.service.messages import Fate
from manyarm.service.records import Logged, Receipt, Record, pack, read_receipt, read_record
from manyarm.service.store.database import Database, Row, insertions, marks
from manyarm.service.store.pools import Pools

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


_COLUMNS = ", ".join(Counts.__struct_fields__)
ALL_COUNTS = f"SELECT name, {_COLUMNS} FROM manyarm_bandits"
_READ_COUNTS = f"SELECT {_COLUMNS} FROM manyarm_bandits WHERE key = ?"
_WRITE_COUNTS = f"UPDATE manyarm_bandits SET {' = ?, '.join(Counts.__struct_fields__)} = ? WHERE key = ?"


class Decided(NamedTuple):
    id: str
    record: Record
    wait: float
    position: int  # how far the model that made it had learned
    named: bool = True  # its id is the caller's, so the store may have met it


class Rewarded(NamedTuple):
    id: str
    receipt: Receipt
    whole_page: bool = False  # it is for each decision whose id is this one, a slash and a slot's name


type Event = Decided | Rewarded
# The decision that stands for an id, or what became of a reward.
type Result = Record | Fate | InputError


class Journal:
    def __init__(self, database: Database, key: int) -> None:
        self._database, self._key, self._pools = database, key, Pools(database, key)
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
        return Counts(*self._database.run(_READ_COUNTS, self._key)[0])

    def add(self, events: Sequence[Event], counts: Counts, now: float) -> list[Result]:
        """Call it in a turn of the database. An event that is refused leaves the others as they are."""
        rewards = [it for it in events if isinstance(it, Rewarded)]
        records, new = self._decide([it for it in events if isinstance(it, Decided)], counts, now)
        statements = insertions(self._decisions, new)
        if rewards and any(it.named for it in events if isinstance(it, Decided)):
            # A caller that chose the id need not have waited for the answer.
            self._database.change(statements)
            statements = []
        fates, kept = self._join(rewards, counts, now) if rewards else ([], [])
        counting = _WRITE_COUNTS, (*structs.astuple(counts), self._key)
        self._database.change([*statements, *insertions(self._rewards, kept), counting])
        decided, rewarded = iter(records), iter(fates)
        return [next(decided) if isinstance(event, Decided) else next(rewarded) for event in events]

    def first_after(self, time: float, start: int, stop: int) -> int:
        """The number of the first of these decisions whose deadline is after that time, or else `stop`."""
        waiting = self._database.run(
            f"SELECT number FROM {self._decisions} WHERE number >= ? AND number < ? AND deadline > ?"
            " ORDER BY number LIMIT 1",
            *(start, stop, time),
        )
        return int(waiting[0][0]) if waiting else stop

    def settle(self, learned: int) -> int:
        """End the waits that are over, not far past those `learned`. What is settled never changes again."""
        counts = self.counts()
        stop = min(counts.decisions, learned + _SETTLED_AT_ONCE)
        if stop <= counts.settled:
            return counts.settled
        if (due := self._over_by(self._database.now(), counts.settled, stop, counts)) > counts.settled:
            with self._database.writing():
                query = "UPDATE manyarm_bandits SET settled = ? WHERE key = ? AND settled < ?"
                self._database.run(query, due, self._key, due)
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
                try:
                    whole = self._pools.attached(read_record(record))
                except KeyError:
                    if number < self.first_kept():
                        continue
                    raise self._database.damaged(f"the pool of decision {number} is missing") from None
                yield Logged(number, id_, whole, receipts.get(number, []))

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
        kept = self._over_by(before, first, stop, self.counts())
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
            self._pools.expire(kept)
            if orphans:
                self._database.run(
                    f"DELETE FROM {self._rewards} WHERE number = ? AND time < ? AND id IN ({marks(orphans)})",
                    *(_NO_DECISION, before, *(id_ for (id_,) in orphans)),
                )
        return _DELETED_AT_ONCE in (kept - first, len(orphans))

    def _over_by(self, time: float, start: int, stop: int, counts: Counts) -> int:
        """As `first_after`, but a wait is also over once that of a later decision is.

        Otherwise a wait that has been shortened, or a clock that was once ahead, would hold up all that came
        after. A few later decisions are asked, at distances from the newest that double.
        """
        asked = [counts.decisions - 2**power for power in range((counts.decisions - start).bit_length())]
        query = f"SELECT number, deadline FROM {self._decisions} WHERE number IN"
        over = [number + 1 for number, deadline in self._database.among(query, asked) if deadline <= time]
        return self.first_after(time, max(over, default=start), stop)

    def _decide(self, events: list[Decided], counts: Counts, now: float) -> tuple[list[Record], list[Row]]:
        """The decision that stands for each event, and the rows to add."""
        new: list[Decided] = []
        known, cancelled = {}, set()
        for id_, record, receipt in self._database.among(
            f"SELECT * FROM (SELECT id, record, NULL AS receipt FROM {self._decisions} UNION ALL"
            f" SELECT id, NULL, receipt FROM {self._rewards} WHERE number = {_NO_DECISION}) AS met"
            " WHERE id IN",
            [event.id for event in events if event.named],
        ):
            if record is not None:
                known[id_] = self._pools.attached(read_record(record))
            elif read_receipt(receipt).kind == "cancel":
                cancelled.add(id_)
        first = counts.decisions
        for event in events:
            if event.id not in known:
                known[event.id] = record = event.record
                record.unlearned = counts.decisions - event.position
                # A request that its caller gave up on can arrive after the word that says so.
                record.deferred |= event.id in cancelled
                new.append(event)
                counts.decisions += 1
        stored = self._pools.detached([event.record for event in new], counts.decisions)
        rows: list[Row] = [
            (number, event.id, now + event.wait, pack(record))
            for number, (event, record) in enumerate(zip(new, stored, strict=True), first)
        ]
        return [known[event.id] for event in events], rows

    def _join(
        self, events: list[Rewarded], counts: Counts, now: float
    ) -> tuple[list[Fate | InputError], list[Row]]:
        """What becomes of each event, and the rows to add."""
        targets = [self._ids_of(event) for event in events]
        ids = list({id_ for own in targets for id_ in own})
        found, kept = {}, []
        for id_, *decision, ordinal, receipt in self._database.among(
            "SELECT made.id, made.number, deadline, CASE WHEN coalesce(ordinal, 1) = 1 THEN record END,"
            f" ordinal, receipt FROM {self._decisions} AS made LEFT JOIN {self._rewards} AS sent"
            " ON sent.number = made.number WHERE made.id IN",
            ids,
        ):
            # A record can be large, so it comes only with its first reward.
            if decision[-1] is not None:
                found[id_] = decision
            if receipt is not None:
                kept.append((id_, ordinal, receipt))
        query = f"SELECT id, ordinal, receipt FROM {self._rewards} WHERE number = {_NO_DECISION} AND id IN"
        kept += self._database.among(query, [it for it in ids if it not in found])
        earlier = defaultdict(list)
        ordinals: dict[str, int] = {}
        for id_, ordinal, receipt in kept:
            earlier[id_].append(read_receipt(receipt))
            ordinals[id_] = max(ordinals.get(id_, 0), ordinal)
        results: list[Fate | InputError] = []
        rows: list[Row] = []
        for event, own in zip(events, targets, strict=True):
            try:
                for id_ in own:
                    number, deadline, record = found.get(id_, (_NO_DECISION, now, None))
                    receipt = structs.replace(event.receipt)
                    in_time = now < deadline and number >= counts.settled
                    fate, new = rule_on(receipt, record and read_record(record), earlier[id_], in_time)
                    if new:
                        earlier[id_].append(receipt)
                        ordinals[id_] = ordinals.get(id_, 0) + 1
                        rows.append((number, id_, ordinals[id_], now, pack(receipt)))
                    if receipt.kind == "reward" and (new or fate == "repeated"):
                        name = "rewards" if fate == "counted" else fate
                        setattr(counts, name, getattr(counts, name) + 1)
                results.append(fate)
            except InputError as error:
                results.append(error)
        return results, rows

    def _ids_of(self, event: Rewarded) -> list[str]:
        if not event.whole_page:
            return [event.id]
        # "0" is the character after "/".
        query = f"SELECT id FROM {self._decisions} WHERE id > ? AND id < ?"
        return [id_ for (id_,) in self._database.run(query, f"{event.id}/", f"{event.id}0")] or [event.id]
