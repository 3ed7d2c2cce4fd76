"""What the service says of its own failures. No key, context or id may reach its log."""

import logging
import time
import traceback

from manyarm.service.store.database import Unavailable

log = logging.getLogger("manyarm.service")
_QUIET_SECONDS = 10.0
_said: dict[str, float] = {}


def report(doing: str, error: BaseException) -> None:
    """A failure that repeats is logged only now and then."""
    if time.monotonic() < _said.get(doing, 0.0):
        return
    _said[doing] = time.monotonic() + _QUIET_SECONDS
    if isinstance(error, Unavailable):
        log.error("Failed %s. %s", doing, error)
    elif isinstance(error, OSError) and error.strerror:
        log.error("Failed %s: %s.", doing, error.strerror)
    else:
        # An exception's message may quote its input.
        frames = "".join(traceback.format_tb(error.__traceback__))
        log.error("Failed %s, with %s:\n%s", doing, type(error).__name__, frames)
