"""One serving process: the latest version of each bandit, and its way to the store. It never learns."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from random import Random
from typing import Any

from manyarm.errors import InputError
from manyarm.service import faults
from manyarm.service.chooser import Chooser
from manyarm.service.committer import Committer
from manyarm.service.messages import Choose, Fate
from manyarm.service.records import Record
from manyarm.service.store.database import Unavailable
from manyarm.service.store.journal import Decided, Event
from manyarm.service.store.store import Store

_POLL_SECONDS = 0.1
# A failed commit is doubted only so long: a balancer sends a worker that is not ready nothing to try again.
_DOUBT_SECONDS = 2.0


class Worker:
    def __init__(self, address: str, names: Iterable[str], random: Random | None = None) -> None:
        # Reading a model or a report must not hold up a commit, so each has a connection.
        self.store, self._writer, self._random = Store(address), Store(address), random or Random()
        self.committer = Committer(self._writer.write)
        self.choosers = {name: self._loaded(name, True) for name in names}
        self._refreshing, self._in_touch, self._ids = asyncio.Lock(), True, _new_ids()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        polling = asyncio.create_task(self._poll())
        try:
            yield
        finally:
            polling.cancel()
            self.committer.close()
            for store in (self.store, self._writer):
                store.database.close()

    def check_ready(self) -> None:
        self.committer.admit()
        failed = self.committer.failed_at
        if not self._in_touch or (failed and asyncio.get_running_loop().time() < failed + _DOUBT_SECONDS):
            raise Unavailable("The store cannot be used.")

    async def choose(
        self, name: str, requests: Sequence[Choose], apart: bool = False, ranked: bool = False
    ) -> list[tuple[str, Record]]:
        """The decisions of one page. With `apart`, none shows an arm that an earlier one does."""
        self.committer.admit()
        chooser = self.choosers[name]
        held = chooser.holds_out()
        events: list[Decided] = []
        for request in requests:
            if apart:
                request.exclude = (*(request.exclude or ()), *(it.record.arms[0] for it in events))
            id_ = next(self._ids) if request.id is None else str(request.id)
            events.append(chooser.decide(id_, request, held, ranked))
            events[-1].record.follows = len(events) > 1
        records = await self.record(name, events)
        return [(event.id, record) for event, record in zip(events, records, strict=True)]

    async def reward(self, name: str, events: Sequence[Event]) -> list[Fate]:
        self.committer.admit()
        return await self.record(name, events)

    async def record(self, name: str, events: Sequence[Event]) -> list[Any]:
        results = await self.committer.commit([(name, event) for event in events])
        for result in results:
            if isinstance(result, InputError):
                raise result
        return results

    async def amend[T](self, change: Callable[[], T]) -> T:
        """This worker serves a change before it answers for it."""
        result = await asyncio.to_thread(change)
        await self.refresh()
        return result

    async def refresh(self) -> None:
        async with self._refreshing:
            for name, latest in (await asyncio.to_thread(self.store.latest)).items():
                if name in self.choosers and self.choosers[name].version.number != latest:
                    wanted = self.choosers[name].used_default_pool
                    self.choosers[name] = await asyncio.to_thread(self._loaded, name, wanted)

    def _loaded(self, name: str, with_default_pool: bool) -> Chooser:
        chooser = Chooser(*self.store[name].shelf.fetch_head(), self._random)
        if with_default_pool:
            chooser.lay_out_default_pool()
        return chooser

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                await self.refresh()
                self._in_touch = True
            except Exception as error:
                self._in_touch = not isinstance(error, Unavailable)
                faults.report("to fetch the latest model", error)


def _new_ids() -> Iterator[str]:
    """They cannot be guessed, and rise with time, which keeps the index's writes in one place.

    `uuid7` would do, but its system call for each id costs a twentieth of a request.
    """
    while True:
        noise = secrets.token_hex(2560)
        for start in range(0, len(noise), 20):
            yield f"{time.time_ns() // 1_000_000:012x}{noise[start : start + 20]}"
