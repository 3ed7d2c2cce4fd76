"""The environment variables that Ray needs, and that it sets by itself."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # On any system, this stops Ray from looking for an outward address to use in place of 127.0.0.1.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
SET_BY_RAY = "KMP_DUPLICATE_LIB_OK", "PYTHONBREAKPOINT", "RAY_CLIENT_MODE"


@contextmanager
def restoring(names: Iterable[str]) -> Iterator[None]:
    """Unlike `patch.dict`, it keeps whatever else the caller sets in the meantime."""
    before = {name: os.environ.get(name) for name in names}
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def changed_environment(settings: Mapping[str, str]) -> Iterator[None]:
    with restoring(settings):
        os.environ.update(settings)
        yield
