"""Real processes on loopback, each stopped by its own id: `manyarm serve`, and a throw-away PostgreSQL."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

AS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0


def until(condition, seconds=120):
    """The first true value of the condition. The time is only a bound on a test that has gone wrong."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def kill_all(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    until(lambda: all(map(has_ended, processes)))


class Server:
    def __init__(self, store, *options, keys=None):
        self.port = free_port()
        self.url, self.log = f"http://127.0.0.1:{self.port}", ""
        self._command = [sys.executable, "-m", "manyarm", "serve", "--json", "--store", str(store)]
        self._command += ["--port", str(self.port), *map(str, options)]
        self._environment = {name: it for name, it in os.environ.items() if not name.endswith("_KEY")}
        self._environment |= keys or {}
        self.process = None

    def __enter__(self):
        assert self.start(), self.log
        return self

    def __exit__(self, *raised):
        self.stop()

    def start(self):
        """Returns whether it came to listen."""
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            self._command, stdout=subprocess.PIPE, stderr=self._errors, env=self._environment
        )
        if not (line := self.process.stdout.readline()):
            self._reap()
            return False
        assert json.loads(line)["url"] == self.url
        return True

    def children(self):
        """Its learner and further workers, oldest first."""
        found = []
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.NoSuchProcess):
                found += [child] * ("--multiprocessing-fork" in child.cmdline())
        return sorted(found, key=lambda child: (child.create_time(), child.pid))

    def kill(self, children_too=True):
        """Left alone, the children must end by themselves."""
        children = self.children()
        self.process.kill()
        kill_all(children if children_too else [])
        until(lambda: all(map(has_ended, children)))
        self._reap()

    def stop(self):
        if self.process is not None:
            self.process.terminate()
            self._reap()

    def _reap(self):
        try:
            self.status = self.process.wait(60)
        finally:
            self.process.kill()
        self.process.stdout.close()
        with self._errors as errors:
            errors.seek(0)
            self.log += errors.read()
        self.process = None


def postgres_programs():
    """Debian keeps them off the PATH."""
    found = [*filter(None, [shutil.which("initdb")]), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    return Path(found[0]).resolve().parent if found else None


class Postgres:
    def __init__(self, parent=None):
        self._programs, self._schemas, self.port = postgres_programs(), 0, free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="manyarm-postgres-", dir=parent))
        # It refuses to run as root.
        self._options = {"cwd": self._folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if AS_ROOT:
            shutil.chown(self._folder, "nobody")
            self._options["user"] = "nobody"
        self._address = f"postgresql://tester@127.0.0.1:{self.port}/postgres"
        options = "--no-sync", "--auth=trust", "--username=tester", "--encoding=UTF8", "--no-locale"
        subprocess.run([self._programs / "initdb", "data", *options], check=True, **self._options)
        self.process = None
        self.start()

    def start(self):
        settings = "listen_addresses=127.0.0.1", "unix_socket_directories=", "max_wal_size=64MB"
        command = [self._programs / "postgres", "-D", "data", f"--port={self.port}"]

        def answers():
            if self.process is None or self.process.poll() is not None:
                self.process = subprocess.Popen([*command, *(f"--{it}" for it in settings)], **self._options)
            with suppress(psycopg.OperationalError), psycopg.connect(self._address):
                return True

        until(answers)

    def new_store(self):
        self._schemas += 1
        with psycopg.connect(self._address) as connection:
            connection.execute(f"CREATE SCHEMA store{self._schemas}")
        return f"{self._address}?options=-csearch_path%3Dstore{self._schemas}"

    def crash(self):
        if self.process.poll() is None:
            own = psutil.Process(self.process.pid)
            # So that it starts no backend between the listing and the kill.
            own.suspend()
            kill_all([own, *own.children()])
            self.process.wait()

    def close(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self._folder)
