"""Group commit: requests that arrive during one commit share the next."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

from manyarm.service import faults
from manyarm.service.store.database import Unavailable

MOST_WAITING = 1024
PATIENCE_SECONDS = 3.0

type _Group[E, R] = list[tuple[Sequence[E], asyncio.Future[list[R]]]]


class Overloaded(Exception):
    pass


class Committer[E, R]:
    def __init__(self, write: Callable[[list[E]], list[R]]) -> None:
        """`write` makes events durable, and gives a result for each."""
        self._write, self._thread = write, ThreadPoolExecutor(1, "commit")
        self._waiting: _Group[E, R] = []
        self._draining: asyncio.Task[None] | None = None
        self._stalled = False
        self.failed_at: float | None = None  # by the loop's clock, if the last commit failed

    def admit(self) -> None:
        """Call it before any work on a request, so that a refusal is quick."""
        if self._stalled:
            raise _stall()
        if len(self._waiting) >= MOST_WAITING:
            raise Overloaded

    def commit(self, events: Sequence[E]) -> asyncio.Future[list[R]]:
        """They are written together. After `Unavailable`, they may or may not have been."""
        loop = asyncio.get_running_loop()
        self._waiting.append((events, future := loop.create_future()))
        if self._draining is None:
            self._draining = loop.create_task(self._drain())
        return future

    def close(self) -> None:
        self._thread.shutdown()

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            group, self._waiting = self._waiting, []
            job = self._thread.submit(self._write, [it for own, _ in group for it in own])
            alarm = loop.call_later(PATIENCE_SECONDS, self._give_up, job, group)
            try:
                results, self.failed_at = iter(await asyncio.wrap_future(job)), None
                for events, future in group:
                    own = list(islice(results, len(events)))
                    if not future.done():
                        future.set_result(own)
            except Exception as error:
                faults.report("to commit", error)
                self._fail(group, error)
            alarm.cancel()
            self._stalled = False
        self._draining = None

    def _give_up(self, job: Future[list[R]], group: _Group[E, R]) -> None:
        if job.done():
            # It was slow decisions that kept the loop from seeing that.
            return
        self._stalled, waiting, self._waiting = True, self._waiting, []
        self._fail(group + waiting, _stall())

    def _fail(self, group: _Group[E, R], error: Exception) -> None:
        self.failed_at = asyncio.get_running_loop().time()
        for _, future in group:
            if not future.done():
                future.set_exception(error)


def _stall() -> Unavailable:
    return Unavailable("The store is not answering.")
