"""A client of the decision service, for a page that must be shown whether or not the service answers."""

import json
import logging
import random
import threading
import time
import uuid
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import quote

import httpx2

from manyarm.arms import ArmId, Arms, listed_ids
from manyarm.errors import InputError, whole, within

_log = logging.getLogger(__name__)
_FIRST_PAUSE, _CANCEL_PAUSE = 0.05, 1.0
_MOST_DOUBTS = 10_000
_NEVER_SENT = httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout


class ServiceError(Exception):
    """The service did not answer in time, or could not do what was asked."""

    def __init__(self, message: str, doubtful: bool = False) -> None:
        super().__init__(message)
        self.doubtful = doubtful  # whether it may have kept the request all the same


@dataclass(frozen=True)
class Choice:
    """A fall-back has no id, since the service knows nothing of what was shown."""

    id: str | None
    arms: tuple[ArmId, ...]
    propensities: tuple[float, ...]
    version: int | None = None
    group: str = "fallback"

    @property
    def arm(self) -> ArmId:
        return self.arms[0]


class Client:
    """Threads may share one. `timeout` is for each try, and a request is tried `retries` more times.

    A request that the service finds wrong raises `InputError`, and is not tried again.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        bandit: str = "default",
        *,
        key: str | None = None,
        timeout: float = 0.5,
        retries: int = 2,
    ) -> None:
        self._retries = whole("retries", retries, 0)
        self._http = httpx2.Client(
            base_url=f"{url.rstrip('/')}/v1/bandits/{quote(bandit, safe='')}/",
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {key}"} if key else {}),
            timeout=within("timeout", timeout, 0.0, above=True),
        )
        self._doubts: deque[str] = deque(maxlen=_MOST_DOUBTS)
        self._canceller: threading.Thread | None = None
        self._lock, self._closing = threading.Lock(), threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()

    def close(self) -> None:
        self._closing.set()
        if canceller := self._canceller:
            canceller.join()
        self._http.close()

    def choose(
        self,
        context: Any = None,
        arms: Arms | None = None,
        *,
        k: int = 1,
        pin: Mapping[int, ArmId] | None = None,
        exclude: Iterable[ArmId] | None = None,
        situation: Mapping[str, Any] | None = None,
        id: str | int | None = None,
        defer: bool = False,
        fallback: Iterable[ArmId] | None = None,
    ) -> Choice:
        """If the service fails, the first of `fallback`, or else of `arms`. With neither, `ServiceError`."""
        pool = None if arms is None else listed_ids(arms)
        spare = pool if fallback is None else listed_ids(fallback, "fallback")
        barred = () if exclude is None else listed_ids(exclude, "exclude")
        offered = {str(arm): it for arm, it in arms.items()} if isinstance(arms, Mapping) else pool
        body = {"context": context, "arms": offered, "k": k, "pin": pin, "exclude": barred, "defer": defer}
        # With an id from here, a retry cannot make a second decision.
        own_id = uuid.uuid7().hex if id is None else str(id)
        try:
            answer = self._post("choose", body | {"situation": situation, "id": own_id})
        except ServiceError as error:
            shown = _page(spare or (), k, pin or {}, barred)
            # A caller with an id of its own, and nothing to show, may yet ask again.
            if error.doubtful and (shown or id is None):
                self._cancel_later(own_id)
            if not shown:
                raise
            _log.warning("Fell back to the default order. %s", error)
            return Choice(None, shown, (1.0,) * len(shown))
        own = {str(arm): arm for arm in pool or ()}
        chosen = tuple(own.get(str(arm), arm) for arm in answer["arms"])
        return Choice(answer["id"], chosen, tuple(answer["propensities"]), answer["version"], answer["group"])

    def reward(
        self,
        choice: Choice | str | int | None,
        reward: Any,
        *,
        slot: int | None = None,
        reward_id: str | None = None,
    ) -> str:
        """What became of it: counted, repeated, late or orphan. That of a fall-back is ignored."""
        return self._report(
            "reward", choice, reward=reward, slot=slot, reward_id=reward_id or uuid.uuid7().hex
        )

    def activate(self, choice: Choice | str | int | None) -> str:
        """Say that a deferred choice was shown."""
        return self._report("activate", choice)

    def cancel(self, choice: Choice | str | int | None) -> str:
        """Say that a choice was not shown."""
        return self._report("cancel", choice)

    def _cancel_later(self, id_: str) -> None:
        """The service may have kept a decision that nobody saw, and would learn it as silence."""
        with self._lock:
            self._doubts.append(id_)
            if not (self._canceller and self._canceller.is_alive()):
                self._canceller = threading.Thread(target=self._cancel_all, daemon=True)
                self._canceller.start()

    def _cancel_all(self) -> None:
        while True:
            with self._lock:
                if not self._doubts:
                    self._canceller = None
                    return
                id_ = self._doubts.popleft()
            try:
                self.cancel(id_)
            except InputError:
                pass  # no decision can have such an id
            except ServiceError:
                self._doubts.append(id_)
                if self._closing.wait(_CANCEL_PAUSE):
                    return

    def _report(self, route: str, choice: Choice | str | int | None, **body: Any) -> str:
        id_ = choice.id if isinstance(choice, Choice) else choice
        return "ignored" if id_ is None else str(self._post(route, {"id": id_, **body})["status"])

    def _post(self, route: str, body: dict[str, Any]) -> Any:
        try:
            content = json.dumps(body, allow_nan=False, default=lambda value: value.tolist())
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"The request cannot be written as JSON: {error}.") from None
        doubtful = False
        for attempt in range(self._retries + 1):
            if attempt:
                time.sleep(random.uniform(0.5, 1.0) * _FIRST_PAUSE * 2 ** (attempt - 1))
            try:
                response = self._http.post(route, content=content)
                if response.is_success:
                    return response.json()
            except (httpx2.RequestError, ValueError) as error:
                cause, doubtful = type(error).__name__, doubtful or not isinstance(error, _NEVER_SENT)
                continue
            cause, doubtful = f"status {response.status_code}", doubtful or response.is_server_error
            if response.status_code in (400, 413):
                raise InputError(_message(response))
            if response.status_code < 500 and response.status_code not in (408, 429):
                raise ServiceError(f"The service answered {cause}: {_message(response)}", doubtful)
        raise ServiceError(
            f"The service failed {self._retries + 1} time(s), the last with {cause}.", doubtful
        )


def _message(response: httpx2.Response) -> str:
    try:
        return str(response.json()["error"]["message"])
    except ValueError, LookupError, TypeError:  # a proxy's own page
        return response.reason_phrase


def _page(
    order: Iterable[ArmId], k: int, pin: Mapping[int, ArmId], barred: Iterable[ArmId]
) -> tuple[ArmId, ...]:
    taken = set(map(str, (*barred, *pin.values())))
    page = [arm for arm in order if str(arm) not in taken][: max(k - len(pin), 0)]
    for slot, arm in sorted(pin.items()):
        page.insert(slot, arm)
    return tuple(page)
