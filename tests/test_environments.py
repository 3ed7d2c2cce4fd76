"""Other processes, other threads, and a disk that cannot be written."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

import manyarm as ma
from manyarm.numerics.random import derive


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"age": rng.normal(40, 9, 900), "device": rng.choice(["phone", "desk"], 900)})
    arms = rng.choice(["a", "b"], 900)
    return ma.Log.from_arrays(frame, arms, (arms == "a") == (frame["age"].to_numpy() > 40), 0.5)


def judged(bandit, log):
    bandit.fit(log[:600])
    return bandit, ma.estimate(bandit, log[600:]), ma.compare(log, ["linucb:alpha=0.2,ridge=1"])


def assert_same(found, expected, log):
    assert found[0].choose_many(log).arms.tolist() == expected[0].choose_many(log).arms.tolist()
    assert found[1] == expected[1]
    assert found[2].to_frame().equals(expected[2].to_frame())
    assert found[2].fitted().updates == len(log)


def test_work_goes_to_another_process_and_its_results_come_back(log):
    expected = judged(ma.Bandit("linucb", seed=0), log)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_same(pool.submit(judged, ma.Bandit("linucb", seed=0), log).result(), expected, log)


def test_threads_may_judge_one_log_at_once(log):
    with ThreadPoolExecutor(3) as pool:
        for found in list(pool.map(judged, [ma.Bandit("linucb", seed=0) for _ in range(3)], [log] * 3)):
            assert_same(found, judged(ma.Bandit("linucb", seed=0), log), log)


def test_kernels_run_where_nothing_can_be_written(tmp_path):
    # Not even root can make a folder inside a file.
    (tmp_path / "file").touch()
    environment = os.environ | {"MANYARM_CACHE_DIR": str(tmp_path / "file/cache"), "NUMBA_DISABLE_JIT": "0"}
    code = "from manyarm.numerics.random import derive; print(derive(1, 2))"
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert int(done.stdout) == derive(1, 2)
    assert "Set MANYARM_CACHE_DIR" in done.stderr


def test_a_read_only_folder_is_named_before_anything_is_written(tmp_path, monkeypatch):
    # Root may write anywhere, so the system's answer is given here.
    monkeypatch.setattr(os, "access", lambda path, mode: path != tmp_path)
    with pytest.raises(ma.InputError, match="is read-only"):
        ma.Bandit("uniform", ["a"]).save(tmp_path / "my.model")
