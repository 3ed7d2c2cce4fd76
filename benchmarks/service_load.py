"""Visitors on loopback, light enough to share two cores with the server that they measure."""

import asyncio
import functools
import json
import random
import time
from collections import Counter, deque

import numpy as np
import uvloop

ARMS, FEATURES, CLICKS = 100, 32, 0.1
POOL = [f"item-{number}" for number in range(ARMS)]
_HEAD = b"POST /v1/bandits/default/%s HTTP/1.1\r\nHost: 127.0.0.1:%d\r\nContent-Length: %d\r\n\r\n%s"


class _Connection(asyncio.Protocol):
    def __init__(self, load: "Load") -> None:
        self.load, self.received, self.began = load, b"", None

    def connection_made(self, transport) -> None:
        self.write = transport.write

    def send(self, route: bytes, body: bytes, began: float | None) -> None:
        self.began = began
        self.write(_HEAD % (route, self.load.port, len(body), body))

    def data_received(self, data: bytes) -> None:
        self.received += data
        if self.received.endswith(b"}"):
            answer, self.received = self.received, b""
            self.load.answered(self, answer)


def usual_bodies(first: int = 0) -> list[bytes]:
    """Each has 32 features, and a pool of 100 ids from the `first`."""
    pool = json.dumps([f"item-{first + number}" for number in range(ARMS)]).encode()
    return [b'{"context":%s,"arms":%s}' % (context, pool) for context in _contexts()]


@functools.cache
def _contexts() -> list[bytes]:
    rows = np.random.default_rng(0).normal(size=(4096, FEATURES)) / FEATURES**0.5
    return [json.dumps(row).encode() for row in rows.round(6).tolist()]


class Load:
    """A tenth of decisions get a reward, if `rewards`. With `churn`, one item is replaced that often."""

    def __init__(
        self, port: int, rewards: bool, churn: int = 0, bodies: list[bytes] | None = None, callers: int = 64
    ) -> None:
        self.port, self.rewards, self.churn, self.sent = port, rewards, churn, 0
        self._bodies, self._callers, self._random = bodies or usual_bodies(), callers, random.Random(0)

    def run(self, seconds: float, rate: float | None = None) -> tuple[float, np.ndarray]:
        """Decisions a second, and their latencies: from callers in a loop, or random arrivals."""
        self._latencies, self._statuses, self._rate = [], Counter(), rate
        uvloop.run(self._drive(seconds))
        assert set(self._statuses) == {b"200"}, self._statuses
        return len(self._latencies) / seconds, np.array(self._latencies)

    def answered(self, connection: _Connection, answer: bytes) -> None:
        self._statuses[answer[9:12]] += 1
        if connection.began is not None:
            self._latencies.append(time.perf_counter() - connection.began)
            if self.rewards and self._random.random() < CLICKS:
                id_ = answer.partition(b'"id":"')[2].partition(b'"')[0]
                return connection.send(b"reward", b'{"id":"%s","reward":1}' % id_, None)
        if self._rate is None and time.perf_counter() < self._end:
            self._choose(connection, time.perf_counter())
        elif self._backlog:
            self._choose(connection, self._backlog.popleft())
        else:
            self._idle.append(connection)
        return None

    def _choose(self, connection: _Connection, began: float) -> None:
        self.sent += 1
        if self.churn and not self.sent % self.churn:
            self._bodies = usual_bodies(self.sent // self.churn)
        connection.send(b"choose", self._bodies[self.sent % len(self._bodies)], began)

    async def _drive(self, seconds: float) -> None:
        loop, count = asyncio.get_running_loop(), self._callers if self._rate is None else 256
        opened = [
            await loop.create_connection(lambda: _Connection(self), "127.0.0.1", self.port)
            for _ in range(count)
        ]
        self._idle, self._backlog = deque(connection for _, connection in opened), deque()
        due = time.perf_counter()
        self._end = due + seconds
        while self._rate is None and self._idle:
            self._choose(self._idle.popleft(), due)
        while (now := time.perf_counter()) < self._end:
            # An arrival that finds every connection busy is timed from now all the same.
            while self._rate is not None and due <= now:
                due += self._random.expovariate(self._rate)
                self._choose(self._idle.popleft(), now) if self._idle else self._backlog.append(now)
            await asyncio.sleep(0.001 if self._rate else 0.05)
        while len(self._idle) < count:
            assert time.perf_counter() < self._end + 10, "the server stopped answering"
            await asyncio.sleep(0.01)
        for transport, _ in opened:
            transport.close()
