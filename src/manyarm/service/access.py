"""Who may call what."""

import base64
import hmac
import ipaddress
import os
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, Self

from manyarm.errors import InputError

type Role = Literal["anyone", "caller", "admin"]

API_KEY, ADMIN_KEY = "MANYARM_API_KEY", "MANYARM_ADMIN_KEY"
_SHORTEST_KEY = 16


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Keys:
    api: str | None = field(default=None, repr=False)
    admin: str | None = field(default=None, repr=False)

    @classmethod
    def for_host(cls, host: str) -> Self:
        """They come from the environment, as other users can read a command line."""
        api, admin = (os.environ.get(name) for name in (API_KEY, ADMIN_KEY))
        for name, key in ((API_KEY, api), (ADMIN_KEY, admin)):
            if key is not None and (len(key) < _SHORTEST_KEY or not all("!" <= it <= "~" for it in key)):
                raise InputError(f"{name} must be at least {_SHORTEST_KEY} ASCII characters, with no spaces.")
        if api is None and not is_loopback(host):
            raise InputError(f"Other machines could reach {host!r}, so it needs a key: set {API_KEY}.")
        if api is not None and api == admin:
            raise InputError(f"{ADMIN_KEY} is the same as {API_KEY}: give administration a key of its own.")
        return cls(api, admin)

    def check(self, role: Role, headers: dict[bytes, bytes]) -> None:
        if role == "anyone":
            return
        # A page in a browser can post to loopback, and a name that it owns can be pointed there.
        host = headers.get(b"host", b"localhost")
        if (origin := headers.get(b"origin")) is not None and origin.partition(b"://")[2] != host:
            raise Refusal(403, "The Origin header names another site. Call the service from your own server.")
        if self.api is None:
            if not _names_loopback(host):
                raise Refusal(
                    403, f"The Host header is not loopback. To be reached by a name, set {API_KEY}."
                )
            if role == "caller" or self.admin is None:
                return
        given = _given_key(headers)
        as_caller, as_admin = (
            bool(key and hmac.compare_digest(given, key.encode())) for key in (self.api, self.admin)
        )
        if not (as_caller or as_admin):
            raise Refusal(401, "The key is missing or wrong. Send the header Authorization: Bearer KEY.")
        if role == "admin" and not as_admin:
            raise Refusal(
                403, f"This needs the key for administration, which the service takes from {ADMIN_KEY}."
            )


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


def _names_loopback(header: bytes) -> bool:
    if header.startswith(b"127.0.0.1:") and header[10:].isdigit():
        return True
    host = header.decode("latin-1")
    return is_loopback(host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0])


def _given_key(headers: dict[bytes, bytes]) -> bytes:
    """A browser sends it as a password, and Personalizer's clients in a header of their own."""
    scheme, _, value = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip() if scheme.lower() == b"bearer" else headers.get(b"ocp-apim-subscription-key", b"")
