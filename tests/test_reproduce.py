import json
from dataclasses import replace

import numpy as np
import pytest

import manyarm as ma
from manyarm import progress
from manyarm.papers import reproduce
from manyarm.papers.ctr import Ctr, Stretch
from manyarm.papers.linucb import published
from manyarm.papers.linucb.methods import METHODS
from manyarm.papers.linucb.notes import account, notes
from manyarm.report.results import as_text
from manyarm.worlds import NewsWorld

ROWS, TUNING_ROWS = 20_000, 4_000


@pytest.fixture(scope="module")
def log():
    return NewsWorld(pool=4, days=1, click_rate=0.3, paper_features=True).log(ROWS, 1)


@pytest.fixture(scope="module")
def result(log, tmp_path_factory):
    return reproduce("linucb", quick=True, log=log, folder=tmp_path_factory.mktemp("out") / "figures")


def plain_log(rows, rates=(0.1, 0.2, 0.6), shares=(1 / 3, 1 / 3, 1 / 3)):
    random = np.random.default_rng(0)
    arms = random.choice(3, rows, p=shares)
    return ma.Log.from_arrays(None, arms, random.random(rows) < np.take(rates, arms), np.take(shares, arms))


def test_every_method_is_reported_at_every_size(result):
    document = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert document["simulated"] is False
    assert (document["tuning_rows"], document["evaluation_rows"]) == (TUNING_ROWS, ROWS - TUNING_ROWS)
    assert {(one["method"], one["size"]) for one in document["lines"]} == {
        (method.name, size) for method in METHODS for size in (1.0, 0.1, 0.01)
    }
    much, little = (
        np.mean([one["deployment"]["value"] for one in document["lines"] if one["size"] == size])
        for size in (1.0, 0.01)
    )
    assert much > max(little, (1 + document["omniscient"]["value"]) / 2)


def test_a_result_is_the_replay_of_the_policy_that_it_names(result, log):
    later = log[TUNING_ROWS:]
    for name in ("linucb (hybrid)", "ucb (warm)"):
        found = result.findings.line(name, 0.1)
        bandit = ma.Bandit(found.policy, seed=0)
        if "warm" in name:
            bandit.fit(log[:TUNING_ROWS])
        direct = ma.replay(bandit, later, learn_fraction=0.1, deployment=True)
        assert found.learning.value == pytest.approx(direct.value / later.rewards.mean())
        assert found.deployment.low == pytest.approx(direct.deployment.low / later.rewards.mean())


def test_tuning_never_sees_the_later_rows(result, log):
    (chunk,) = log.chunks
    rewards = np.concatenate([chunk.rewards[:TUNING_ROWS], 1 - chunk.rewards[TUNING_ROWS:]])
    other = reproduce("linucb", quick=True, log=replace(log, chunks=[replace(chunk, rewards=rewards)]))
    for ours, theirs in zip(result.findings.lines, other.findings.lines, strict=True):
        assert (ours.setting, ours.tuning) == (theirs.setting, theirs.tuning)
        assert ours.deployment != theirs.deployment


def test_the_output_names_its_data(result):
    text = as_text(result)
    (row, _) = (line for line in text.splitlines() if line.startswith(" linucb (disjoint) "))
    assert f"{result.findings.line('linucb (disjoint)', 1.0).deployment.value:.2f} ±" in row
    assert "1.795" in row
    assert "+12.5%" in row
    assert "simulated" not in text
    assert account(replace(result.findings, simulated=True)).data.startswith("The data is simulated")
    assert [path.read_bytes()[:4] for path in result.figures] == [b"\x89PNG"] * 2


@pytest.mark.parametrize(("value", "reading"), [(1.8, "ahead"), (1.52, "too close to call"), (1.2, "behind")])
def test_the_notes_follow_the_run(result, value, reading):
    def planted(one):
        ctr = value if one.method == "linucb (disjoint)" else 1.5
        return replace(one, deployment=Ctr(ctr, ctr - 0.05, ctr + 0.05, 1000))

    headline = notes(replace(result.findings, lines=list(map(planted, result.findings.lines))))[0]
    assert f"{value / 1.5 - 1:+.1%}" in headline
    assert reading in headline


def test_the_quoted_table_gives_the_papers_lifts():
    assert published.lift("linucb (disjoint)", "ε-greedy", 1.0) == pytest.approx(0.125, abs=5e-4)
    assert published.lift("linucb (hybrid)", "ε-greedy", 0.01) == pytest.approx(0.201, abs=5e-4)


def test_random_and_omniscient_allow_for_an_uneven_logger():
    part = Stretch(plain_log(60_000, shares=(0.7, 0.2, 0.1)), "evaluation")
    best = part.omniscient()
    assert part.random_ctr == pytest.approx(0.3, abs=0.01)
    assert best.low < 0.6 / 0.3 < best.high < best.low + 0.1


def test_what_a_log_cannot_support_is_left_out_with_one_progress_bar():
    calls = []
    token = progress.listener.set(lambda *call: calls.append(call))
    try:
        result = reproduce("linucb", log=plain_log(3_000))
    finally:
        progress.listener.reset(token)
    assert [method.name for method in result.findings.methods] == ["ε-greedy", "ucb"]
    assert result.findings.sizes == [1.0, 0.3, 0.2, 0.1, 0.05]
    assert result.findings.left_out["linucb (hybrid)"] == "the log has no contexts"
    assert "Left out 1%" in as_text(result)
    assert calls == [("Tuning and replaying", done, 10) for done in range(11)]


def test_raw_columns_without_items_rule_out_segments_and_the_hybrid_model():
    raw = replace(NewsWorld().log(100), items=None)
    assert {method.model for method in METHODS if method.obstacle(raw)} == {"seg", "hybrid"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"log": "clicks.csv"}, "give a Log"),
        ({"log": plain_log(20)}, "too short"),
        ({"log": plain_log(2)}, "too short"),
        ({"log": plain_log(1_000, rates=(0, 0, 0))}, "no reward above 0"),
        ({"log": ma.Log.from_arrays(None, [0, 1], [1, -1], 0.5)}, "reward of -1"),
        ({"plan": 3}, "linucb.experiment.Plan"),
        ({"seed": -1}, "seed is -1"),
        ({"folder": __file__}, "Cannot make the folder"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ma.InputError, match=message):
        reproduce("linucb", quick=True, **options)
