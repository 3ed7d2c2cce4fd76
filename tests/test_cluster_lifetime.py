"""A local cluster leaves nothing behind, and one that cannot be had is refused with the reason."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import clusters
import pytest

import manyarm as ma

DRIVER = """
import os, signal, sys, time
import manyarm as ma
from manyarm.cluster.tasks import kept, mapped

before = dict(os.environ), signal.getsignal(signal.SIGTERM)
try:
    with ma.Cluster("local"):
        ((home, (value,)),) = kept(lambda _: (os.environ["HOME"], [1]), [0], 1)
        print(home, os.stat(home).st_mode & 0o777, flush=True)
        list(mapped(time.sleep, [600]))
except KeyboardInterrupt:
    print(before == (dict(os.environ), signal.getsignal(signal.SIGTERM)))
    value()
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_a_driver_that_is_stopped(ending, tmp_path):
    cache = {"XDG_CACHE_HOME": str(Path.home() / ".cache")}
    with subprocess.Popen(
        [sys.executable, "-c", DRIVER],
        env=cache | os.environ | {"HOME": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A shell starts background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as driver:
        home, mode = driver.stdout.readline().split()
        started = clusters.family(driver.pid)[1:]
        driver.send_signal(ending)
        output, errors = driver.communicate(timeout=60)
    assert (Path(home).parent, int(mode)) == (Path(tempfile.gettempdir()), 0o700)
    assert len(started) > 3
    assert clusters.survivors(started) == []
    assert not Path(home).exists()
    assert list(tmp_path.iterdir()) == []
    if ending == signal.SIGINT:
        assert output == "True\n"
        assert "on a cluster that has closed" in errors


def test_without_ray_the_message_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ma.InputError, match=r"pip install '\.\[cluster\]'"):
        ma.simulate("uniform", "linear", 10, cluster="local")


@pytest.mark.parametrize(
    "address", ["", "locale", "127.0.0.1", "ray://127.0.0.1:10001", "127.0.0.1:99999", True]
)
def test_a_bad_address_is_refused(address):
    with pytest.raises(ma.InputError, match="give local, auto, or the HOST:PORT"):
        ma.Cluster(address)


def test_an_address_with_no_cluster_is_refused_at_once():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        command = (
            sys.executable,
            "-m",
            "manyarm",
            "compare",
            "log",
            "--cluster",
            "{}:{}".format(*ours.getsockname()),
        )
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 2
    assert result.stderr.startswith("Error: Cannot join a Ray cluster at 127.0.0.1:")
