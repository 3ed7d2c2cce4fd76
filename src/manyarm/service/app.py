"""The ASGI application: keys, limits and errors, around each operation."""

import time
from codecs import BOM_UTF8
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

import msgspec
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from manyarm.errors import InputError, unknown_name
from manyarm.service import faults, personalizer, routes
from manyarm.service.access import Keys, Refusal
from manyarm.service.committer import Overloaded
from manyarm.service.messages import LARGEST_BODY, Failure, Fault
from manyarm.service.metrics import Metrics
from manyarm.service.openapi import describing
from manyarm.service.operation import HTML, JSON, Call, Operation
from manyarm.service.status import PAGES
from manyarm.service.store.database import Unavailable
from manyarm.service.worker import Worker

_encode = msgspec.json.Encoder().encode
_LONGEST_MESSAGE = 2000
_RETRY = (b"retry-after", b"1")
_ADVICE = {401: (b"www-authenticate", b'Basic realm="manyarm"'), 429: _RETRY, 503: _RETRY}
_JSON = (b"content-type", JSON.encode())

type _Answer = tuple[int, list[tuple[bytes, bytes]], bytes]


def application(worker: Worker, keys: Keys, label: str = "0") -> Router:
    """`label` tells this worker's metrics from those of others on the same port."""
    metrics = Metrics(worker, label)
    operations = [*routes.OPERATIONS, metrics.operation, *PAGES, *personalizer.OPERATIONS]
    operations += describing(operations, list(worker.choosers))
    # Starlette's middleware and its objects for requests and responses would cost more than choosing does.
    return Router(
        [Route(it.path, _Endpoint(it, worker, keys, metrics)) for it in operations],
        redirect_slashes=False,
        default=_no_route,
        lifespan=lambda _: worker.running(),
    )


class _Endpoint:
    def __init__(self, operation: Operation, worker: Worker, keys: Keys, metrics: Metrics) -> None:
        self._operation, self._worker, self._keys = operation, worker, keys
        self._methods = ("GET", "HEAD") if operation.method == "GET" else (operation.method,)
        self._read: Any = operation.read or (operation.body and msgspec.json.Decoder(operation.body).decode)
        self._media = (
            b"content-type",
            operation.media.encode() + b"; charset=utf-8" * (operation.media == HTML),
        )
        self._observe = metrics.observer(operation.handler.__name__)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()
        try:
            answer = await self._answer(scope, receive)
        except Refusal as refusal:
            answer = failure(refusal.status, str(refusal))
        except InputError as error:
            answer = failure(400, str(error))
        except Overloaded:
            answer = failure(429, "Too many requests are waiting. Try again shortly.")
        except OSError as error:
            if not isinstance(error, Unavailable):
                faults.report("to answer a request", error)
            answer = failure(503, "The store cannot be used just now. Try again, with the same id.")
        except Exception as error:
            faults.report("to answer a request", error)
            answer = failure(500, "The service failed. Its log says where.")
        self._observe(answer[0], time.perf_counter() - began)
        await _reply(send, *answer)

    async def _answer(self, scope: Scope, receive: Receive) -> _Answer:
        operation, worker, path = self._operation, self._worker, scope["path_params"]
        if scope["method"] not in self._methods:
            allowed = b"allow", ", ".join(self._methods).encode()
            return failure(405, f"This route takes {operation.method}. /docs describes it.", allowed)
        self._keys.check(operation.role, headers := dict(scope["headers"]))
        bandit = path.get("name", operation.bandit)
        if bandit is not None and bandit not in worker.choosers:
            raise Refusal(404, str(unknown_name("bandit", bandit, worker.choosers)))
        body = self._read and _decoded(self._read, await _body(receive, headers))
        result = await operation.handler(Call(worker, bandit or "", body, path, headers))
        if result is None:
            return operation.status, [], b""
        return operation.status, [self._media], _encode(result) if operation.media == JSON else result


async def _body(receive: Receive, headers: dict[bytes, bytes]) -> bytearray:
    body, more = bytearray(), int(headers.get(b"content-length", 0)) <= LARGEST_BODY
    while more:
        message = await receive()
        if message["type"] != "http.request":
            raise InputError("The body was cut short.")
        body += message.get("body", b"")
        if len(body) > LARGEST_BODY:
            break
        if not message.get("more_body"):
            if not body and b"upgrade" in headers:
                # Uvicorn does not read such a body. Java's client sends the header unless it is told not to.
                raise InputError(
                    "A request with an Upgrade header loses its body: set the client to HTTP/1.1."
                )
            return body
    raise Refusal(413, f"The body is over the limit of {LARGEST_BODY:,} bytes.")


def _decoded(read: Callable[[bytearray], Any], body: bytearray) -> Any:
    try:
        # Windows' editors and shells start a file with this mark.
        return read(body[3:] if body.startswith(BOM_UTF8) else body)
    except msgspec.ValidationError as error:
        raise InputError(f"{error}. /docs describes the fields.") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"The body is not valid JSON: {error}.") from None
    except RecursionError:
        raise InputError("The body is nested too deep: flatten its context and arms.") from None


def failure(status: int, message: str, advice: tuple[bytes, bytes] | None = None) -> _Answer:
    fault, advice = (
        Fault(HTTPStatus(status).name.lower(), message[:_LONGEST_MESSAGE]),
        advice or _ADVICE.get(status),
    )
    return status, [_JSON, advice] if advice else [_JSON], _encode(Failure(fault))


async def _no_route(scope: Scope, receive: Receive, send: Send) -> None:
    await _reply(send, *failure(404, "There is no such route. They are listed at /docs."))


async def _reply(send: Send, status: int, headers: list[tuple[bytes, bytes]], body: bytes) -> None:
    if body:
        headers.append((b"content-length", b"%d" % len(body)))
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
