"""A cluster on this machine that contacts nothing beyond loopback, and obeys only whoever started it."""

import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from manyarm.cluster.environment import QUIET
from manyarm.numerics.jit import cache_folder


class Local(NamedTuple):
    address: str
    credentials: dict[str, str]  # the environment that a driver needs
    process: int  # the id of the host, from which all the others descend


@contextmanager
def local_cluster(nodes: int = 1) -> Iterator[Local]:
    """A process of its own holds it, so that this one keeps its HOME, and cannot die and leave it behind."""
    credentials = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    # Only this user can enter the folder, which holds the sockets and the rows that are spilled.
    with (
        tempfile.TemporaryDirectory(prefix="ma", ignore_cleanup_errors=True) as home,
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(
            [sys.executable, "-P", "-m", "manyarm.cluster.host", home, str(nodes)],
            env=_environment(home) | credentials,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            # Ctrl-C is for the driver, which then closes the cluster in good order.
            start_new_session=True,
        ) as host,
    ):
        assert host.stdout is not None
        try:
            if not (address := host.stdout.readline().strip()):
                errors.seek(0)
                cause = errors.read().strip().rpartition("\n")[2]
                raise ConnectionError(f"The local cluster did not start. {cause}")
            yield Local(address, credentials, host.pid)
        finally:
            # Closing the pipe is not enough if a forked process holds it too.
            host.communicate("\n")


def _environment(home: str) -> dict[str, str]:
    # The user's own settings for Ray, or a proxy, could lead elsewhere.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("RAY_") and not name.lower().endswith("_proxy")
    }
    # Workers must find the same modules and compiled code, though their HOME is another.
    found = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    found["MANYARM_CACHE_DIR"] = str(cache_folder().parent.absolute())
    return (
        inherited | found | QUIET | {"HOME": home, "USERPROFILE": home, "RAY_TMPDIR": home, "no_proxy": "*"}
    )
