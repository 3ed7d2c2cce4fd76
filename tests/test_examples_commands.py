"""`compare`, `train` and `choose` on Vowpal Wabbit's and Yahoo's logs."""

import json
import re
import sys
from pathlib import Path

import pytest
import wabbit

import manyarm as ma
from manyarm.cli import main
from manyarm.logs.examples.read import read_unlabelled
from manyarm.logs.examples.recognise import example_files

PHONE, DESK = (
    wabbit.Event({"device": device, "age": 30.0}, list(wabbit.ITEMS), [0], [0], [0.25])
    for device in ("phone", "desk")
)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(command):
        monkeypatch.setattr(sys, "argv", ["manyarm", *command.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        output = capsys.readouterr()
        assert not ended.value.code, output.err
        return output

    return run


def write(name, spell, events):
    Path(name).write_text("".join(map(spell, events)))


def flags(event):
    return wabbit.adf(event).replace("device=", "")


@pytest.mark.parametrize(
    ("spell", "best"),
    [
        (wabbit.cb, [3, 2]),
        (wabbit.adf, ["sport", "food"]),
        (flags, ["sport", "food"]),
        (wabbit.ccb, ["sport", "food"]),
        (wabbit.dsjson, ["sport", "food"]),
        (wabbit.r6a, [105, 104]),
        (wabbit.r6b, ["id-sport", "id-food"]),
    ],
)
def test_a_trained_model_chooses_for_each_event_even_alone(run, spell, best):
    write("log.txt", spell, wabbit.events(800))
    run("train log.txt --policy linucb:alpha=0.1 -o a.model")
    for event, arm in zip((PHONE, DESK), best, strict=True):
        write("next.txt", spell, [event])
        assert json.loads(run("choose a.model next.txt --json").out)["arms"] == [arm]


def test_compare_says_how_it_read_and_its_model_takes_events_without_labels(run):
    write("log.txt", wabbit.adf, wabbit.events(1500))
    output = run("compare log.txt --policy linucb --save a.model").out
    assert "reward = -cost" in output
    assert "ship linucb" in output
    # Words that the model has never seen, and more of them than a context may have.
    words = " ".join(f"w{n}" for n in range(600))
    text = re.sub(r"0:0:0\.25 ", "", wabbit.adf(PHONE) + "shared | a\n\n" + wabbit.adf(DESK))
    Path("next.txt").write_text(text.replace("age:", f"{words} age:"))
    output = run("choose a.model next.txt --json")
    assert json.loads(output.out)["arms"] == ["sport", "food"]
    assert "Skipped 1 event with no actions." in output.err
    assert ma.load("a.model").choose({"user.device": "desk", "user.age": 30}).arm == "food"


def test_a_later_file_is_laid_out_as_the_log_was(tmp_path):
    event = "shared | t=x {}\n0:0:0.5 | id=a s:{} k=p\n| id=b s:2 k={}\n\n"
    words = " ".join(f"w{n}" for n in range(600))
    for more in ("t=y", words):
        (path := tmp_path / "log.vw").write_text(event.format("", 0.5, "p") + event.format(more, 3, "q"))
        log = ma.read_log(path)
        path.write_text(event.format("", 0.5, "p"))
        later = read_unlabelled(example_files(path), log.column_names, None, log.arm_ids, None)
        if more == words:
            assert later.contexts.mapping(0) == log.contexts.mapping(0)
        else:
            assert (log.contexts.columns, later.contexts.to_dicts()) == (["t=x", "t=y"], [{"t=x": 1}])
        tables = {name: table.tolist() for name, table in later.chunks[0].affinities.items()}
        assert tables == {"s": [[0.5, 2]], "k=p": [[1, 1]], "k=q": [[0, 0]]}
