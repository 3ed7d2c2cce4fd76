"""Opening a cluster, and making it the one that `tasks` uses."""

import importlib.util
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Self

from manyarm.cluster.environment import SET_BY_RAY, restoring
from manyarm.cluster.tasks import Crew, crew
from manyarm.errors import InputError, shown

type ClusterLike = Cluster | str | None

LOCAL, _HIGHEST_PORT = "local", 65535
_ADDRESS = re.compile(r"local|auto|([\w.-]+|\[[0-9a-fA-F:]+\]):(?P<port>\d{1,5})")


class Cluster:
    """Inside `with Cluster(...)`, reading, fitting, `compare` and simulations share their work out on Ray.

    `address` is "local" for a private cluster on this machine, the HOST:PORT of a running cluster's head,
    or "auto" for the one that this process or machine already belongs to.
    """

    def __init__(self, address: str = LOCAL) -> None:
        parts = _ADDRESS.fullmatch(address) if isinstance(address, str) else None
        if parts is None or int(parts["port"] or 0) > _HIGHEST_PORT:
            raise InputError(
                f"cluster is {shown(address)}: give local, auto, or the HOST:PORT of a Ray head."
            )
        if importlib.util.find_spec("ray") is None:
            raise InputError(
                "A cluster needs Ray, which is not installed. "
                "In manyarm's folder, run: pip install '.[cluster]'"
            )
        self.address = address
        self._crew: Crew | None = None

    def __enter__(self) -> Self:
        with ExitStack() as undo:
            undo.enter_context(restoring(SET_BY_RAY))
            import ray

            from manyarm.cluster.crew import RayCrew
            from manyarm.cluster.driver import AUTO, connected
            from manyarm.cluster.local import local_cluster

            if self._crew or (ray.is_initialized() and self.address != AUTO):
                raise InputError(
                    "This process is already on a Ray cluster, and can join only one. "
                    'Give the open Cluster as cluster=, or "auto" for a connection of your own.'
                )
            if self.address == LOCAL:
                local = undo.enter_context(local_cluster())
                undo.enter_context(connected(local.address, local.credentials))
            elif not ray.is_initialized():
                undo.enter_context(connected(self.address, {}))
            undo.callback((workers := RayCrew()).close)
            undo.enter_context(crew.set(workers))
            self._crew, self._undo = workers, undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._crew = None
        self._undo.close()


@contextmanager
def on_cluster(cluster: ClusterLike) -> Iterator[None]:
    """What `cluster=` means. An address is open just for the call, and None changes nothing."""
    if cluster is None:
        yield
    elif isinstance(cluster, Cluster) and cluster._crew:
        with crew.set(cluster._crew):
            yield
    else:
        with cluster if isinstance(cluster, Cluster) else Cluster(cluster):
            yield
