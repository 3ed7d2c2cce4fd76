"""Set-up that the tests of the engine share."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import safetensors

import manyarm as ma

JIT_OFF = os.environ.get("NUMBA_DISABLE_JIT", "0") != "0"
ARMS = ["a", "b", "c"]


def sized(compiled, interpreted):
    """A size to suit how the kernels are run."""
    return interpreted if JIT_OFF else compiled


def run_interpreted(*paths):
    """Run files of tests, or FILE::TEST, with the JIT off, which spares compiling many kinds of policy."""
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTEST_ADDOPTS": ""}
    command += [Path(__file__).parent / path for path in paths]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-20_000:] + result.stderr


@pytest.fixture
def brief_settling(monkeypatch):
    """In plain Python, the thousands of turns that settle a fitted balance's prices are too slow."""
    if JIT_OFF:
        monkeypatch.setattr("manyarm.engine.settling._TURNS", 16)


def teach(bandit, context, arm, reward, propensity=0.5):
    """Learn one outcome for an arm of the default pool, whether or not the bandit would have chosen it."""
    bandit.learn(ma.Decision((arm,), (propensity,), context, tuple(bandit.arms)), reward)


def teach_rows(bandit, contexts, arms, rewards):
    for context, arm, reward in zip(contexts, np.asarray(arms).tolist(), rewards, strict=True):
        teach(bandit, context, arm, reward)
    return bandit


def fit_rows(bandit, contexts, arms, rewards):
    return bandit.fit(ma.Log.from_arrays(contexts, arms, rewards, 0.5))


def play(bandit, contexts, reward_of, arms=None):
    """Choose and learn for each context in turn. Returns the decisions."""
    decisions = []
    for context in contexts:
        decisions.append(bandit.choose(context, arms))
        bandit.learn(decisions[-1], reward_of(context, decisions[-1].arm))
    return decisions


def beliefs(bandit, contexts, arms=None):
    """contexts x arms x (mean, sd)."""
    return np.array([list(bandit.scores(context, arms).values()) for context in contexts])


def shares(bandit, contexts, arms=None):
    """contexts x arms."""
    return np.array([list(bandit.probabilities(context, arms).values()) for context in contexts])


def reloaded(bandit):
    with tempfile.TemporaryDirectory() as folder:
        bandit.save(Path(folder, "model"))
        return ma.load(Path(folder, "model"))


def file_parts(path):
    """A model file's metadata and arrays."""
    with safetensors.safe_open(path, "numpy") as stream:
        return stream.metadata(), {name: stream.get_tensor(name) for name in stream.keys()}  # noqa: SIM118


def saved(bandit):
    """The bytes of each part of the bandit's file. The parts themselves are written in no fixed order."""
    with tempfile.TemporaryDirectory() as folder:
        bandit.save(Path(folder, "model"))
        metadata, arrays = file_parts(Path(folder, "model"))
    return metadata | {f"array {name}": array.tobytes() for name, array in arrays.items()}


@contextmanager
def refused(*words, leaving=None):
    """The block must raise an `InputError` with each of `words`, and not change the bandit `leaving`."""
    before = leaving and saved(leaving)
    with pytest.raises(ma.InputError) as caught:
        yield
    for word in words:
        assert word in str(caught.value)
    if leaving:
        assert saved(leaving) == before


def assert_frequencies(counts, probabilities):
    """Counts lie within 4.5 standard deviations, and a draw or two, of what the probabilities expect."""
    counts, probabilities = np.asarray(counts), np.asarray(probabilities)
    expected = counts.sum() * probabilities
    assert not counts[probabilities == 0].any()
    np.testing.assert_array_less(abs(counts - expected), 4.5 * np.sqrt(expected * (1 - probabilities)) + 2)
