"""On a real Ray cluster of two nodes, on loopback, every result is that of one process."""

import itertools
import json
import os
import subprocess
import sys

import clusters
import pytest
from clusters import assert_alike
from test_partitions import ITEMS
from typer.testing import CliRunner

import manyarm as ma
from manyarm.cli.commands import app
from manyarm.cluster.environment import changed_environment
from manyarm.cluster.local import local_cluster
from manyarm.cluster.session import on_cluster
from manyarm.cluster.tasks import crew

CANDIDATES = ["linucb:alpha=0.1,ridge=30", "auto"]
TRAINED = "log-dual-bandit:alpha=0.7,l2=20,landmarks=0,iterations=4"


@pytest.fixture(scope="module")
def nodes():
    with local_cluster(nodes=2) as local:
        yield local
        started = clusters.family(local.process)
    assert clusters.survivors(started) == []


@pytest.fixture(scope="module")
def cluster(nodes):
    """Joined by its address. Only what is given it as `cluster=` runs there."""
    with changed_environment(nodes.credentials), ma.Cluster(nodes.address) as joined, crew.set(None):
        yield joined


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with clusters.short_stretches():
        yield clusters.write(tmp_path / "log", clusters.table())


def run(*words):
    result = CliRunner().invoke(app, [*map(str, words), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


def read_on(cluster, folder, **options):
    with on_cluster(cluster):
        return ma.read_log(folder, **options)


def learned(bandit):
    return bandit.__getstate__().learned


def test_compare_gives_one_processs_result_though_workers_are_killed(cluster, folder, monkeypatch):
    from manyarm.cluster.crew import RayCrew

    policies = [word for spec in (*CANDIDATES, TRAINED) for word in ("--policy", spec)]
    alone = run("compare", "log", *policies, "--save", "alone.model")
    calls, start = itertools.count(), RayCrew._started

    def started(self, job, items, count):
        # One while it reads, and one well into the walk.
        doomed = (items := list(items)) and (call := next(calls)) in (0, 30)
        return start(self, clusters.dying_once(job, f"killed-{call}") if doomed else job, items, count)

    monkeypatch.setattr(RayCrew, "_started", started)
    shared = run("compare", "log", *policies, "--save", "shared.model", "--cluster", "auto")
    killed = {int(path.read_text()) for path in folder.parent.glob("killed-*")}
    assert len(killed - {os.getpid()}) == 2
    fits, replay = (note for note in shared.pop("notes") if note not in alone["notes"])
    assert "sequential for auto:" in fits
    assert "Replay is sequential" in replay
    assert_alike(shared | {"saved": None}, {key: alone[key] for key in shared} | {"saved": None})
    assert_alike(*(learned(ma.load(name)) for name in ("alone.model", "shared.model")))


@pytest.mark.parametrize("spec", ["hybrid-linucb", TRAINED, "poem:lam=0.5,l2=20,landmarks=0,iterations=2"])
def test_train_merges_sums_and_gradients(spec, cluster, folder):
    run("train", folder, "--policy", spec, "-o", "alone.model")
    run("train", folder, "--policy", spec, "-o", "shared.model", "--cluster", "auto")
    assert_alike(*(learned(ma.load(name)) for name in ("alone.model", "shared.model")))


def test_a_fit_brings_only_its_first_and_last_partitions_contexts_here(cluster, folder, monkeypatch):
    from manyarm.cluster import crew as module

    log, fetch, frames = read_on(cluster, folder, items=ITEMS), module._fetched, set()

    def watched(reference):
        value = fetch(reference)
        frames.update([reference] if hasattr(value, "schema") else [])
        return value

    monkeypatch.setattr(module, "_fetched", watched)
    bandit = ma.Bandit("hybrid-linucb").fit(log, cluster=cluster)
    # The opening rows reach into the second.
    assert (len(frames), len(log.chunks)) == (3, 8)
    assert_alike(learned(bandit), learned(ma.Bandit("hybrid-linucb").fit(ma.read_log(folder, items=ITEMS))))


def test_a_log_that_was_read_here_can_be_sent(cluster, folder):
    log = ma.read_log(folder)
    assert_alike(*(learned(ma.Bandit("linucb").fit(log, cluster=it)) for it in (None, cluster)))


def test_simulate_runs_candidates_and_seeds_side_by_side(cluster):
    words = "simulate", "linear", "--policy", "linucb", "--policy", "uniform", "--rounds", 300, "--seeds", 3
    assert_alike(run(*words, "--cluster", "auto"), run(*words))
    one, other = (ma.simulate("linucb", "linear", 300, cluster=it) for it in (None, cluster))
    assert_alike(one.regrets, other.regrets)


def test_a_bad_row_on_a_worker_is_named_as_in_one_process(cluster, folder):
    frame = clusters.table()
    frame[4321, "propensity"] = 7.0
    with pytest.raises(ma.InputError, match=r"^\S*part-3.parquet, row 721, column 'propensity'"):
        read_on(cluster, clusters.write(folder, frame))


def test_the_cluster_keeps_to_loopback_and_refuses_another_token(cluster, nodes):
    sockets = [one for process in clusters.family(nodes.process) for one in clusters.sockets(process)]
    hosts = {end.ip.removeprefix("::ffff:") for one in sockets for end in (one.laddr, one.raddr) if end}
    assert "127.0.0.1" in hosts
    assert hosts <= {"127.0.0.1", "::1"}
    command = sys.executable, "-m", "manyarm", "compare", "log", "--cluster", nodes.address
    stranger = subprocess.run(
        command, env=os.environ | {"RAY_AUTH_TOKEN": "0" * 64}, capture_output=True, text=True
    )
    assert (stranger.returncode, stranger.stdout) == (2, "")
    assert "did not accept this process" in stranger.stderr


def test_the_rows_of_a_lost_node_are_read_again(cluster, nodes, tmp_path, monkeypatch):
    """Ray keeps small values with the driver, so these partitions are larger."""
    import ray

    monkeypatch.setattr(clusters, "ROWS", 160_000)
    with clusters.short_stretches(20_000):
        alone = ma.read_log(folder := clusters.write(tmp_path, clusters.table()))
        for _ in range(10):
            log = read_on(cluster, folder)
            held = [piece.readers["rewards"].reference for piece in log.chunks._pieces]
            homes = {it["node_ids"][0] for it in ray.experimental.get_object_locations(held).values()}
            if others := homes - {ray.get_runtime_context().get_node_id()}:
                break
    (doomed,) = others
    (raylet,) = (it for it in clusters.family(nodes.process) if f"--node_id={doomed}" in clusters.words(it))
    # It tells the head as it goes, which would otherwise take twenty seconds to notice.
    raylet.terminate()
    assert clusters.survivors([raylet]) == []
    shared = ma.Bandit("linucb").fit(log, cluster=cluster)
    assert_alike(learned(shared), learned(ma.Bandit("linucb").fit(alone)))
