"""One route of the API, as the application serves it and the OpenAPI document describes it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from manyarm.service.access import Role
from manyarm.service.worker import Worker

JSON, HTML = "application/json", "text/html"


class Call(NamedTuple):
    worker: Worker
    bandit: str
    body: Any
    path: dict[str, str]
    headers: dict[bytes, bytes]


@dataclass(frozen=True)
class Operation:
    """The handler's docstring is its summary."""

    method: Literal["GET", "POST"]
    path: str
    handler: Callable[[Call], Awaitable[Any]]
    body: type | None = None
    answer: Any = None
    role: Role = "caller"
    status: int = 200
    media: str = JSON
    bandit: str | None = None  # for a path that names none
    listed: bool = True
    read: Callable[[bytearray], Any] | None = None  # a quicker way to decode the body
