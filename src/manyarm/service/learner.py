"""The learner. It reads settled decisions in order, and publishes the model together with its place in them.

A model is a pure function of an earlier version and the journal since. So a learner that dies loses only
work, which the next one repeats, and no decision is in a model twice.
"""

import time

from msgspec import structs

from manyarm.bandit import bandit_with
from manyarm.errors import InputError
from manyarm.report.parts import legible
from manyarm.service import faults
from manyarm.service.forgetting import Forgetter
from manyarm.service.join import as_lesson, earnings, was_shown
from manyarm.service.records import Logged
from manyarm.service.store.store import Kept, Store
from manyarm.service.versions import Snapshot

# Publishing takes at most a twentieth of the time, however large the model.
_REST = 20
_THOROUGH_EVERY = 1024
_TIDY_SECONDS = 10.0
# A slow bandit gives way to the others, and publishes, once it has had this long and so many decisions.
_STINT_SECONDS, _STINT = 1.0, 100


class Pupil:
    """One bandit, from its latest version on."""

    def __init__(self, kept: Kept, harmful: set[int]) -> None:
        """`harmful` are the decisions on which the engine has failed, and may have left the model unsound."""
        self._kept, self._harmful = kept, harmful
        self.version, packed = kept.shelf.fetch_head()
        snapshot = Snapshot.read(packed)
        self._memory = snapshot.memory()
        self._bandit = bandit_with(self._memory)
        self._forgetter = Forgetter(self._bandit, self._memory, snapshot.offered)
        self._published, self._publish_at, self._tidy_at = self.version.position, 0.0, 0.0
        self._refusals: dict[int, str] = {}

    def study(self) -> bool:
        """Learn some of what is due. Returns whether there was any."""
        version, journal = self.version, self._kept.journal
        start, stop = version.position, journal.settle(version.position)
        end = time.monotonic() + _STINT_SECONDS
        for logged in journal.read(start, stop):
            if logged.number >= start + _STINT and time.monotonic() > end:
                stop = logged.number
                break
            self._take(logged)
        version.position = stop
        return stop > start

    def publish(self, at_once: bool) -> None:
        version, began = self.version, time.monotonic()
        if version.position == self._published or (began < self._publish_at and not at_once):
            return
        next_one = structs.replace(version, number=version.number + 1, cause="learned")
        snapshot = Snapshot.packed(self._memory, self._forgetter.offered)
        if self._kept.shelf.publish(next_one, snapshot, self._refusals):
            self.version, self._published, self._refusals = next_one, version.position, {}
            self._kept.shelf.thin()
        self._publish_at = began + max(version.settings.period, _REST * (time.monotonic() - began))

    def tidy(self, now: float, at_once: bool) -> bool:
        """Delete some of what is past its retention. Returns whether there may be more."""
        retention = self.version.settings.retention
        if retention is None or (time.monotonic() < self._tidy_at and not at_once):
            return False
        if self._kept.journal.expire(self._published, now - retention):
            return True
        self._kept.shelf.thin()
        self._tidy_at = time.monotonic() + min(_TIDY_SECONDS, retention)
        return False

    def _take(self, logged: Logged) -> None:
        number, _, record, receipts = logged
        ledger = self.version.ledger
        if (record.deferred or receipts) and not was_shown(record, receipts):
            ledger.unshown += 1
            return
        earned = earnings(record, receipts)
        ledger.add(record, earned)
        ledger.silent += not (receipts and any(receipt.counted for receipt in receipts))
        if not record.teaches or (self.version.skipped and self.version.skips(number)):
            return
        # A balance allows for how many choices are made before a reward is known.
        self._memory.decisions = number + record.unlearned + 1
        try:
            if number in self._harmful:
                raise InputError("The engine failed on it.")
            self._bandit.learn(record.decision(number), as_lesson(record.terms, earned))
        except InputError as error:
            ledger.refused += 1
            self._refusals[number] = legible(str(error))
            return
        except MemoryError:
            raise
        except Exception:
            self._harmful.add(number)
            raise
        ledger.learned += 1
        self._forgetter.follow(record, self.version.settings, not ledger.learned % _THOROUGH_EVERY)


class Learner:
    """Any number may run. The one that holds the store's lock learns all its bandits."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._pupils: dict[str, Pupil] = {}
        self._harmful: dict[str, set[int]] = {}

    def step(self, at_once: bool = False) -> bool:
        """Returns whether there may be more to do. With `at_once`, publishing does not wait for its time."""
        if not self._store.database.lead():
            self._pupils.clear()
            return False
        busy = False
        for name, latest in self._store.latest().items():
            # It is put back only if all goes well. Otherwise its successor starts from the store.
            pupil = self._pupils.pop(name, None)
            try:
                if pupil is None or pupil.version.number != latest:
                    pupil = Pupil(self._store[name], self._harmful.setdefault(name, set()))
                worked = pupil.study()
                pupil.publish(at_once)
                busy |= pupil.tidy(self._store.database.now(), at_once) or worked
                self._pupils[name] = pupil
            except Exception as error:
                faults.report(f"to learn {name}", error)
        return busy
