"""The ASGI application: keys, limits and errors, around each operation."""

import time
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any

import msgspec
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from manyarm.errors import InputError, unknown_name
from manyarm.service import faults, personalizer, routes
from manyarm.service.access import Keys, Refusal
from manyarm.service.committer import Overloaded
from manyarm.service.messages import LARGEST_BODY, Failure, Fault
from manyarm.service.metrics import Metrics
from manyarm.service.openapi import describing
from manyarm.service.operation import JSON, Call, Operation
from manyarm.service.status import PAGES
from manyarm.service.store.database import Unavailable
from manyarm.service.worker import Worker

_encode = msgspec.json.Encoder().encode
_LONGEST_MESSAGE = 2000
_RETRY = {"Retry-After": "1"}
_HEADERS = {401: {"WWW-Authenticate": 'Basic realm="manyarm"'}, 429: _RETRY, 503: _RETRY}


def application(worker: Worker, keys: Keys, label: str = "0") -> Starlette:
    """`label` tells this worker's metrics from those of others on the same port."""
    metrics = Metrics(worker, label)
    operations = [*routes.OPERATIONS, metrics.operation, *PAGES, *personalizer.OPERATIONS]
    operations += describing(operations, list(worker.choosers))
    app = Starlette(
        routes=[
            Route(it.path, _endpoint(it, worker, keys, metrics), methods=[it.method]) for it in operations
        ],
        exception_handlers={HTTPException: _no_route},
        lifespan=lambda _: worker.running(),
    )
    app.router.redirect_slashes = False
    return app


def _endpoint(
    operation: Operation, worker: Worker, keys: Keys, metrics: Metrics
) -> Callable[[Request], Awaitable[Response]]:
    decoder: Any = operation.body and msgspec.json.Decoder(operation.body)
    observe = metrics.observer(operation.handler.__name__)

    async def answer(request: Request) -> Response:
        keys.check(operation.role, headers := dict(request.scope["headers"]))
        bandit = request.scope["path_params"].get("name", operation.bandit)
        if bandit is not None and bandit not in worker.choosers:
            raise Refusal(404, str(unknown_name("bandit", bandit, worker.choosers)))
        body = None if decoder is None else _decoded(decoder, await _body(request, headers))
        result = await operation.handler(Call(worker, bandit or "", body, request))
        if result is None:
            return Response(status_code=operation.status)
        content = _encode(result) if operation.media == JSON else result
        return Response(content, operation.status, media_type=operation.media)

    async def endpoint(request: Request) -> Response:
        began = time.perf_counter()
        try:
            response = await answer(request)
        except Refusal as refusal:
            response = _failure(refusal.status, str(refusal))
        except InputError as error:
            response = _failure(400, str(error))
        except ClientDisconnect:
            response = _failure(400, "The body was cut short.")
        except Overloaded:
            response = _failure(429, "Too many requests are waiting. Try again shortly.")
        except OSError as error:
            if not isinstance(error, Unavailable):
                faults.report("to answer a request", error)
            response = _failure(503, "The store cannot be used just now. Try again, with the same id.")
        except Exception as error:
            faults.report("to answer a request", error)
            response = _failure(500, "The service failed. Its log says where.")
        observe(response.status_code, time.perf_counter() - began)
        return response

    return endpoint


async def _body(request: Request, headers: dict[bytes, bytes]) -> bytes:
    body, more = bytearray(), int(headers.get(b"content-length", 0)) <= LARGEST_BODY
    while more:
        message = await request.receive()
        if message["type"] != "http.request":
            raise ClientDisconnect
        body += message.get("body", b"")
        if len(body) > LARGEST_BODY:
            break
        if not message.get("more_body"):
            return bytes(body)
    raise Refusal(413, f"The body is over the limit of {LARGEST_BODY:,} bytes.")


def _decoded(decoder: msgspec.json.Decoder[Any], body: bytes) -> Any:
    try:
        return decoder.decode(body)
    except msgspec.ValidationError as error:
        raise InputError(f"{error}.") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"The body is not valid JSON: {error}.") from None
    except RecursionError:
        raise InputError("The body is nested too deep: flatten its context and arms.") from None


def _failure(status: int, message: str, headers: Any = None) -> Response:
    fault = Fault(HTTPStatus(status).name.lower(), message[:_LONGEST_MESSAGE])
    return Response(_encode(Failure(fault)), status, headers or _HEADERS.get(status), JSON)


async def _no_route(request: Request, error: Any) -> Response:
    return _failure(error.status_code, f"{error.detail}. The routes are listed at /docs.", error.headers)
