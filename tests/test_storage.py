"""The model file: what it keeps, and what happens when it or the disk is faulty."""

import hashlib
import json
import operator
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from bandits import beliefs, file_parts, play, refused, reloaded, run_interpreted, saved

import manyarm as ma

ITEMS = {1: {"price": 3.0, "kind": "book"}, "007": {"price": 9.0, "kind": "film"}, "c": None}
USERS = [{"age": 20 + 7 * turn % 50, "city": ["Oslo", "Rome"][turn % 2]} for turn in range(24)]
MODELS = Path(__file__).parent / "models"


def reward_of(user, arm):
    return float((user["age"] > 40) == (arm == 1))


@pytest.fixture
def bandit():
    bandit = ma.Bandit("auto:floor=0.1", ITEMS, seed=3)
    play(bandit, USERS, reward_of)
    return bandit


@pytest.fixture
def path(bandit, tmp_path):
    bandit.save(tmp_path / "news.model")
    return tmp_path / "news.model"


def test_the_file_is_safetensors_with_a_json_header(path):
    metadata, arrays = file_parts(path)
    assert metadata["manyarm"] == "1"
    assert json.loads(metadata["header"])["decisions"] == 24
    assert {array.dtype.kind for array in arrays.values()} == {"f", "i"}
    assert list(path.parent.iterdir()) == [path]


def test_everything_public_is_kept(bandit, path):
    loaded = ma.load(str(path))
    assert (loaded.policy, loaded.arms, loaded.updates) == (bandit.policy, [1, "007", "c"], 24)
    assert repr(loaded) == "Bandit('auto:floor=0.1', 3 arms, 24 updates)"
    assert saved(loaded) == saved(bandit)


def test_a_file_in_the_first_format_still_means_the_same():
    loaded = ma.load(MODELS / "format-1.model")
    expected = json.loads((MODELS / "format-1.json").read_text())
    assert loaded.arms == [1, "007", "c"]
    np.testing.assert_allclose(beliefs(loaded, expected["contexts"]), expected["scores"], rtol=1e-9)


def test_every_kind_of_policy_in_the_first_format_still_means_the_same():
    run_interpreted("first_format.py")


def test_another_process_goes_on_in_the_same_way(bandit, path):
    script = f"import manyarm, sys; print(manyarm.load(sys.argv[1]).choose_many({USERS}).arms.tolist())"
    result = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=True)
    assert result.stdout.strip() == str(bandit.choose_many(USERS).arms.tolist())


@pytest.mark.parametrize("policy", ["linucb", "auto"])
def test_a_reload_after_removing_arms_equals_an_unbroken_run(policy):
    x, bandit = np.random.default_rng(0).normal(size=(60, 13)), ma.Bandit(policy, range(6), seed=0)
    play(bandit, x, lambda context, arm: context[arm])
    bandit.remove_arms([1, 4, 2])
    runs, twin = [], reloaded(bandit)
    for each in (twin, bandit):
        each.add_arms([7, 8, 9, 10])
        runs.append(play(each, x, lambda context, arm: context[arm]))
    assert runs[0] == runs[1]
    assert not any(map(operator.ne, *runs, strict=True))
    assert twin._memory.homes == bandit._memory.homes


@pytest.mark.parametrize("text", ["\ud800", "\x00"], ids=["surrogate", "nul"])
def test_text_that_is_let_in_can_be_saved(bandit, text):
    try:
        play(bandit, [{"age": 30, "city": text}], reward_of)
    except ma.InputError as error:
        assert "city" in str(error)
    else:
        assert reloaded(bandit).scores({"city": text}) == bandit.scores({"city": text})


def test_a_file_cut_anywhere_is_refused(path):
    whole = path.read_bytes()
    for size in [*range(0, len(whole), 61), 7, 8, len(whole) - 1]:
        path.write_bytes(whole[:size])
        with refused(path.name, "truncated"):
            ma.load(path)


def test_a_flipped_bit_is_refused_or_changes_nothing(bandit, path):
    whole, expected = path.read_bytes(), saved(bandit)
    header_end = 8 + int.from_bytes(whole[:8], "little")
    for place in [*range(header_end), *range(header_end, len(whole), 37)]:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            loaded = ma.load(path)
        except ma.InputError as error:
            assert path.name in str(error)
        else:
            assert saved(loaded) == expected


def test_a_file_from_a_later_version_asks_for_an_upgrade(path):
    metadata, arrays = file_parts(path)
    path.write_bytes(safetensors.numpy.save(arrays, metadata | {"manyarm": "99", "header": "?"}))
    with refused(path.name, "format 99", "Upgrade"):
        ma.load(path)


@pytest.mark.parametrize(
    "edit",
    [
        lambda header, arrays: header["model"].update(kind="Oracle"),
        lambda header, arrays: header["rule"]["options"].update(depth=1),
        lambda header, arrays: header["homes"].update(c=99),
        lambda header, arrays: header["homes"].update(c=-1),
        lambda header, arrays: header["contexts"]["partners"].append(99),
        lambda header, arrays: header["contexts"]["numbers"].update(age=99),
        lambda header, arrays: arrays.pop("model.weights"),
        lambda header, arrays: arrays.update({"model.marks": arrays["model.marks"][:, :2].copy()}),
        lambda header, arrays: arrays["model.shared_terms"].fill(99),
        lambda header, arrays: arrays["model.slots"].fill(99),
        lambda header, arrays: arrays["model.shared_recent_facts"].fill(99),
    ],
    ids=[
        "model",
        "option",
        "home",
        "negative home",
        "partner",
        "column",
        "no array",
        "shape",
        "term",
        "slot",
        "ring",
    ],
)
def test_parts_that_do_not_fit_together_are_refused_despite_their_checksum(path, edit):
    """As another program might write them. Kernels do not check their indices."""
    metadata, arrays = file_parts(path)

    def rewrite(header):
        text = json.dumps(header)
        digest = hashlib.sha256(text.encode())
        for name, array in sorted(arrays.items()):
            digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
        path.write_bytes(
            safetensors.numpy.save(arrays, metadata | {"header": text, "sha256": digest.hexdigest()})
        )

    rewrite(header := json.loads(metadata["header"]))
    assert ma.load(path).updates == 24
    edit(header, arrays)
    rewrite(header)
    with refused(path.name):
        ma.load(path)


@pytest.mark.parametrize(
    "content",
    [b"arm,reward\na,1\n", pickle.dumps({"a": 1}), safetensors.numpy.save({"weights": np.ones(2)})],
    ids=["csv", "pickle", "other safetensors"],
)
def test_other_files_are_refused(path, content):
    path.write_bytes(content)
    with refused(path.name, "not a", "model file"):
        ma.load(path)


def test_paths_that_are_not_files_are_refused(bandit, tmp_path):
    for path in (tmp_path, tmp_path / "absent" / "model"):
        for call in (ma.load, bandit.save):
            with refused(str(path)):
                call(path)


@pytest.mark.parametrize("failure", [OSError("No space left on device"), KeyboardInterrupt()], ids=repr)
def test_a_failed_save_leaves_the_old_file(bandit, path, monkeypatch, failure):
    def fail(descriptor):
        raise failure

    before = path.read_bytes()
    play(bandit, USERS, reward_of)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        bandit.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_saving_over_a_file_keeps_its_permissions_and_links(bandit, path):
    path.chmod(0o600)
    (link := path.with_name("current")).symlink_to(path)
    play(bandit, USERS, reward_of)
    bandit.save(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777, ma.load(path).updates) == (True, 0o600, 48)
