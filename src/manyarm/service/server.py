"""The HTTP server, with the limit that it lacks."""

from http import HTTPStatus
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from manyarm.service.app import failure

MOST_CONNECTIONS, LARGEST_HEAD = 4096, 2**16


def server_config(app: Any, grace_seconds: int) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=_BoundedHeads,
        # Paths hold ids, and proxies' headers are of no use without them.
        access_log=False,
        proxy_headers=False,
        server_header=False,
        log_level="error",
        ws="none",
        backlog=MOST_CONNECTIONS,
        limit_concurrency=MOST_CONNECTIONS,
        timeout_graceful_shutdown=grace_seconds,
    )


class _BoundedHeads(HttpToolsProtocol):
    """Uvicorn limits a head only with its slower parser. This one would keep a path or header of any size."""

    _room = LARGEST_HEAD  # for bytes that are no part of a body

    def data_received(self, data: bytes | memoryview) -> None:
        while data and self.parser is not None and not self.transport.is_closing():
            if not self._room:
                self._refuse()
                return
            some, data = data[: self._room], data[self._room :]
            self._room -= len(some)
            super().data_received(some)

    def on_headers_complete(self) -> None:
        self._room = LARGEST_HEAD
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._room = LARGEST_HEAD
        super().on_body(body)

    def _refuse(self) -> None:
        # An answer to an earlier request on this connection must not be taken for this one.
        if self.cycle is None or self.cycle.response_complete:
            status = HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE
            body = failure(status, f"The path and headers are over the limit of {LARGEST_HEAD:,} bytes.")[2]
            head = f"HTTP/1.1 {status} {status.phrase}\r\ncontent-type: application/json\r\n"
            head += f"content-length: {len(body)}\r\nconnection: close\r\n\r\n"
            self.transport.write(head.encode() + body)
        self.transport.close()
