"""This process's connection to a Ray cluster. What Ray needs changed for it is put back afterwards."""

import logging
import signal
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import ray
from ray._private import ray_constants, worker
from ray._private.authentication_test_utils import reset_auth_token_state
from ray.exceptions import AuthenticationError

from manyarm.cluster.environment import QUIET, changed_environment
from manyarm.errors import InputError

AUTO = "auto"
_PATIENCE_SECONDS = 10


@contextmanager
def connected(address: str, credentials: Mapping[str, str]) -> Iterator[None]:
    with ExitStack() as undo:
        # Ray reads its settings once, and may have been imported before.
        undo.callback(reset_auth_token_state)
        undo.enter_context(changed_environment(QUIET | dict(credentials)))
        reset_auth_token_state()
        # Under `uv run`, Ray would also upload the working folder and install packages.
        undo.enter_context(
            patch.multiple(ray_constants, ENABLE_RAY_CLUSTER=False, RAY_ENABLE_UV_RUN_RUNTIME_ENV=False)
        )
        undo.enter_context(patch.object(worker, "print_to_stdstream", _warn))
        if threading.current_thread() is threading.main_thread():
            undo.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        undo.callback(ray.shutdown)
        _join(address)
        yield


def _warn(message: Mapping[str, Any], ignore_prefix: bool) -> None:
    """Ray would tell of a lost worker on standard output, which is for results."""
    logging.getLogger("manyarm").warning("Ray: %s", "\n".join(message["lines"]))


def _join(address: str) -> None:
    try:
        if address != AUTO:
            # Ray would go on trying for minutes.
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), _PATIENCE_SECONDS).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except AuthenticationError:
        raise InputError(
            f"The cluster at {address} did not accept this process. If it has a token, set "
            "RAY_AUTH_MODE=token and RAY_AUTH_TOKEN. If it has none, set RAY_AUTH_MODE=disabled."
        ) from None
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot join a Ray cluster at {address}: {str(error).rstrip('.')}. Give its head's address, "
            "and run this on one of its nodes."
        ) from None
