"""The processes of one `manyarm serve`: itself as the first worker, any further workers, and a learner."""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import threadpoolctl

from manyarm.errors import InputError
from manyarm.service import faults
from manyarm.service.access import Keys
from manyarm.service.changes import Declaration, declare
from manyarm.service.learner import Learner
from manyarm.service.store.store import Store
from manyarm.service.worker import Worker

if TYPE_CHECKING:
    import uvicorn

_IDLE_SECONDS, _RESTART_SECONDS, _GRACE_SECONDS = 0.1, 1.0, 5


def serve(
    address: str,
    bandits: Mapping[str, Declaration],
    *,
    host: str,
    port: int,
    workers: int,
    replace: bool,
    announce: Callable[[str, dict[str, str]], None],
) -> None:
    """Runs until it is signalled. Once it listens, `announce` gets its URL and each bandit's policy."""
    keys, names = Keys.for_host(host), list(bandits)
    _set_up()
    # Uvicorn raises the signal again when it has drained, and the children must be stopped after that.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    # The store is closed after the children have gone. SQLite then leaves all that it has in the one file.
    with _bound(host, port) as listener, suppress(KeyboardInterrupt), Store(address, create=True) as store:
        for name, declaration in bandits.items():
            declare(store.enrol(name), name, declaration, replace)
        server = _server(worker := Worker(address, names), keys, 0)
        others = [(_work, address, names, keys, listener, number) for number in range(1, workers)]
        listener.listen(server.config.backlog)
        with _supervised([(_learn, address), *others]):
            url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
            announce(url, {name: chooser.version.policy for name, chooser in worker.choosers.items()})
            server.run([listener])


def _server(worker: Worker, keys: Keys, number: int) -> uvicorn.Server:
    # The learner's process has no need of these.
    import uvicorn

    from manyarm.service.app import application
    from manyarm.service.server import server_config

    server = uvicorn.Server(server_config(application(worker, keys, str(number)), _GRACE_SECONDS))
    # Otherwise a full collection would walk all of Numba's objects while requests wait.
    gc.freeze()
    return server


def _bound(host: str, port: int) -> socket.socket:
    """It does not listen yet, so callers are refused at once while the policies compile."""
    # An answer is two writes, and asyncio turns Nagle's algorithm off only if the protocol is named.
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}. Give another.") from None
    return listener


@contextmanager
def _supervised(jobs: list[tuple[Any, ...]]) -> Iterator[None]:
    """Run each job in a process of its own, and again whenever that dies."""
    stopping = threading.Event()

    def started(job: tuple[Any, ...]) -> Any:
        child = multiprocessing.get_context("spawn").Process(target=_as_child, args=job, daemon=True)
        child.start()
        return child

    def watch() -> None:
        while not stopping.wait(_RESTART_SECONDS):
            for place, child in enumerate(children):
                if not child.is_alive():
                    faults.log.warning(
                        "Process %d ended with %d, and is restarted.", child.pid, child.exitcode
                    )
                    try:
                        children[place] = started(jobs[place])
                    except OSError as error:
                        faults.report("to start a process", error)

    # Children inherit this, so Ctrl-C spares them even while they start.
    interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
    children = list(map(started, jobs))
    signal.signal(signal.SIGINT, interrupt)
    (watcher := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        stopping.set()
        watcher.join()
        for child in children:
            child.terminate()
        for child in children:
            child.join(2 * _GRACE_SECONDS)
            child.kill()


def _as_child(job: Callable[..., None], *arguments: Any) -> None:
    def follow_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os.kill(os.getpid(), signal.SIGTERM)

    # Ctrl-C reaches the whole group, and the parent ends its children in order.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()
    _set_up()
    try:
        job(*arguments)
    except Exception as error:
        faults.report("to start", error)
        sys.exit(1)


def _set_up() -> None:
    logging.basicConfig(format="%(asctime)s %(process)d %(message)s")
    # BLAS threads spin while they wait, on cores that other workers need.
    threadpoolctl.threadpool_limits(1)


def _work(address: str, names: list[str], keys: Keys, listener: socket.socket, number: int) -> None:
    _server(Worker(address, names), keys, number).run([listener])


def _learn(address: str) -> None:
    """It has no orderly end: to be killed is its usual way to stop."""
    learner = Learner(Store(address))
    while True:
        began, busy = time.monotonic(), False
        try:
            busy = learner.step()
        except OSError as error:
            faults.report("to learn", error)
        # Each step takes a turn at the store, so short ones are spaced out.
        time.sleep(max(_IDLE_SECONDS - (time.monotonic() - began), 0.0) if busy else _IDLE_SECONDS)
