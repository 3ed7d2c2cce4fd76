"""Holding back near critical situations, and the epsilon baselines."""

import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import planted
import polars as pl
import pytest
from bandits import JIT_OFF, assert_frequencies, refused, reloaded, run_interpreted, shares, sized, teach
from numpy.testing import assert_allclose
from test_cases import CLIENT, HOME, OFFICE, ONTOLOGIES, bandit_of, taught

import manyarm as ma
from manyarm.cli.deciding import decide
from manyarm.policies.specs import as_policy

DEVICES = {"device": {"phone": "mobile", "watch": "mobile", "mobile": "any", "desk": "any"}}
TRAINED = "log-dual-bandit:floor=0.3,alpha=0.5,l2=1,landmarks=0"
PHONE, DESK = {"device": "phone", "age": 30}, {"device": "desk", "age": 30}


@pytest.mark.parametrize(("context", "similarity"), [(OFFICE, 1), (CLIENT, 5 / 6), (HOME, 2 / 3)])
def test_epsilon_falls_with_similarity_and_the_decision_says_so(context, similarity):
    bandit = bandit_of(critical=[OFFICE], threshold=0.9, min_epsilon=0.1, max_epsilon=0.7)
    decision = taught(bandit, OFFICE, {"a": 1.0, "b": 0.0}, 5).choose(context)
    epsilon = 0.1 + 0.6 * max(0, 1 - similarity / 0.9)
    why = ma.Decision.from_json(decision.to_json()).why
    assert (why.situation, why.case, why.critical) == (context, OFFICE, OFFICE)
    assert_allclose([why.case_similarity, why.similarity, why.epsilon], [similarity, similarity, epsilon])
    assert_allclose(shares(bandit, [context]), [epsilon / 3 + (1 - epsilon) * np.eye(3)[0]])


def test_a_critical_situation_covers_what_it_leaves_out_and_all_under_it():
    bandit = bandit_of(critical=[{"place": "work"}], threshold=1)
    assert bandit.choose({"place": "client", "with": "boss"}).why.epsilon == 0
    assert bandit.choose(HOME).why.similarity == pytest.approx(2 * 1 / (2 + 3))
    assert bandit_of().choose(OFFICE, pin={0: "a"}).why.epsilon == 0.5


def test_an_unknown_or_missing_concept_is_the_root_and_is_counted():
    bandit = bandit_of(critical=[OFFICE])
    why = bandit.choose({"place": "moon", "with": "alone"}).why
    assert (why.situation, why.similarity) == ({"with": "alone"}, pytest.approx((2 / 4 + 1) / 2))
    bandit.learn(bandit.choose(), 1.0)
    bandit.choose_many([OFFICE, {"place": "moon"}])
    assert bandit.unknown_concepts == {"place": 3, "with": 2}


@pytest.mark.parametrize("grow", [False, True])
def test_the_critical_set_grows_only_if_asked_and_only_by_learning(grow):
    bandit, beyond = bandit_of(critical=[OFFICE], grow=grow), {"place": "client", "with": "anyone"}
    decision = bandit.choose(CLIENT)
    assert bandit.critical == [OFFICE]
    for _ in range(3):
        bandit.learn(decision, 1.0)
    bandit.learn(bandit.choose({"place": "client"}), 1.0)
    bandit.learn(bandit.choose(HOME), 1.0)
    for copy in (
        reloaded(bandit),
        bandit_of(critical=[OFFICE], grow=grow).fit(
            ma.Log.from_arrays([CLIENT, HOME], ["a", "b"], [1, 1], 1)
        ),
    ):
        assert copy.critical == [OFFICE, CLIENT][: 1 + grow]
        assert (copy.choose(beyond).why.epsilon == 0) == grow


@pytest.mark.skipif(JIT_OFF, reason="this is the run that it starts")
def test_policies_that_are_slow_to_compile_can_be_guarded_too():
    tests = (
        test_any_fitted_policy_can_be_guarded_with_true_propensities,
        test_a_file_of_contexts_may_have_situations_beside_an_array,
    )
    run_interpreted(*(f"{__file__}::{it.__name__}" for it in tests))


@pytest.mark.parametrize("spec", ["auto", TRAINED] if JIT_OFF else ["linucb:alpha=9"])
def test_any_fitted_policy_can_be_guarded_with_true_propensities(spec):
    bare = ma.Bandit(spec, seed=0).fit(planted.log(sized(300, 40), planted.SKEWED))
    guarded = reloaded(bare.guarded(DEVICES, [{"device": "phone"}]))
    for context, kept in ((PHONE, 0), (DESK, 1 - 0.4 / 0.8)):
        means = np.array(list(bare.scores(context).values()))[:, 0]
        expected = kept * shares(bare, [context])[0] + (1 - kept) * (means == means.max())
        assert_allclose(shares(guarded, [context])[0], expected, atol=1e-12)
        arms, propensities = guarded.choose_many([context] * sized(3000, 150))
        assert_frequencies([np.sum(arms == arm) for arm in planted.ARMS], expected)
        assert_allclose(propensities, expected[np.searchsorted(planted.ARMS, arms)])
        assert guarded.choose(context).why.exploration == pytest.approx(kept)
    assert bare.choose(PHONE).why is None
    with refused("critical situations already"):
        guarded.guarded(DEVICES, "device:desk")


@pytest.mark.parametrize("context", [OFFICE, HOME])
def test_a_guarded_list_of_upper_bounds_comes_as_often_as_its_slots_say(context):
    policy = ma.policies.contextual_ucb(ONTOLOGIES, [OFFICE], threshold=1, least=0.3, floor=0.2)
    bandit = taught(ma.Bandit(policy, list("fabcde"), seed=0), OFFICE, {"a": 0.6, "b": 0.6, "c": 0.1}, 40)
    # Two arms tie for the highest mean, and two untried ones for the highest bound.
    pool, pages = list("edcba"), list(itertools.permutations("abcde", 3))
    arms, propensities = bandit.choose_many([context] * 40_000, pool, k=3)
    expected = {
        page: [bandit.probabilities(context, pool, exclude=page[:slot])[it] for slot, it in enumerate(page)]
        for page in pages
    }
    assert_allclose(propensities, [expected[tuple(page)] for page in arms])
    counts = Counter(map(tuple, arms))
    assert_frequencies([counts[page] for page in pages], np.prod(list(expected.values()), axis=1))


def test_contextual_ucb_tries_what_could_be_best_but_not_in_a_critical_situation():
    bandit = ma.Bandit(ma.policies.contextual_ucb(ONTOLOGIES, [OFFICE]), ["good", "poor", "new"])
    taught(bandit, HOME, {"good": 0.5, "poor": 0.05}, 100)
    assert bandit.probabilities(HOME) == pytest.approx({"good": 2 / 3, "poor": 0, "new": 1 / 3})
    page = bandit.choose(OFFICE, k=3)
    assert (page.arms, page.propensities, page.why.exploration) == (("good", "new", "poor"), (1, 1, 1), 0)


def test_a_users_own_policy_plays_its_likeliest_arm_when_it_matters():
    class Leaning:
        def probabilities(self, context, arms):
            return [0.7, 0.3]

    guarded = ma.Bandit(Leaning(), ["a", "b"]).guarded(DEVICES, "device:phone")
    assert_allclose(shares(guarded, [PHONE, DESK]), [[1, 0], [0.85, 0.15]])


def test_the_situation_may_come_beside_an_array():
    bandit = ma.Bandit("linucb:floor=1", ["a", "b"]).guarded(
        DEVICES, "device:watch", threshold=0.6, grow=True
    )
    teach(bandit, np.ones(2), "a", 1.0)
    assert bandit.probabilities(np.ones(2), situation=PHONE) == {"a": 1, "b": 0}
    bandit.learn(bandit.choose(np.ones(2), situation=PHONE), 1.0)
    assert bandit.critical == [{"device": "watch"}, {"device": "phone"}]
    with refused("no ontologies"):
        ma.Bandit("linucb", ["a"]).choose(np.ones(2), situation=PHONE)


@pytest.mark.parametrize(
    "spec", [ma.Policy(ma.models.Hybrid(calibrated=True), ma.rules.UCB()) if JIT_OFF else "linucb"]
)
def test_a_file_of_contexts_may_have_situations_beside_an_array(spec, tmp_path):
    log = ma.Log.from_arrays(np.eye(2)[[0, 1] * 10], [7, 7, 8, 8] * 5, [1, 0, 0, 1] * 5, 0.5)
    bandit = (
        ma.Bandit(replace(as_policy(spec), floor=1), seed=0)
        .fit(log)
        .guarded(ONTOLOGIES, [CLIENT], threshold=1)
    )
    situations = [CLIENT, CLIENT, HOME]
    pl.DataFrame(situations).with_columns(x=pl.Series([0, 1, 1]), y=pl.Series([1, 0, 0])).write_csv(
        path := tmp_path / "users.csv"
    )
    (arms, propensities), _ = decide(bandit, str(path), None, None, None, 1)
    assert (arms[:2].tolist(), propensities[:2].tolist()) == ([8, 7], [1, 1]) and propensities[2] < 1
    assert not bandit.unknown_concepts
    with refused("situations", "2 rows", leaving=bandit):
        bandit.choose_many(np.eye(2), situations=situations)
    with refused("no ontologies"):
        ma.Bandit(spec, [7]).choose_many(np.eye(2), situations=situations[:2])


def test_a_calendar_reads_the_events_time():
    hours = {"when": ma.situations.calendar("Asia/Tokyo")}
    bandit = bandit_of(ontologies=hours, critical=[{"when": "weekday morning"}], threshold=1)
    monday = np.datetime64("2026-01-05T00:30")
    assert [bandit.choose(time=monday + np.timedelta64(later, "h")).why.epsilon > 0 for later in (0, 9)] == [
        0,
        1,
    ]


def test_text_and_a_file_give_any_preset_a_guard_which_compare_keeps(tmp_path):
    (tmp_path / "o.json").write_text('{"device": {"phone": "any", "desk": "any"}}')
    guard = f"ontologies={tmp_path / 'o.json'},critical=device:phone"
    specs = [f"linucb:{guard}", f"contextual-epsilon:{guard}"]
    result = ma.compare(planted.log(4000), specs)
    (tmp_path / "o.json").unlink()
    for spec in specs:
        bandit = reloaded(result.fitted(spec))
        assert bandit.probabilities(PHONE) == {"a": 1, "b": 0, "c": 0}
        assert min(bandit.probabilities(DESK).values()) > 0


def test_a_simulation_holds_back_as_single_calls_do():
    table = pl.DataFrame({"device": ["phone", "desk"] * 300, "label": ["x", "y"] * 300})
    policy = ma.policies.contextual_epsilon(DEVICES, "device:phone", max_epsilon=1)
    regrets = ma.simulate(policy, ma.worlds.TableWorld(table, "label", shuffle=False), 600).regrets
    assert regrets[100::2].sum() == 0
    assert regrets[101::2].mean() == pytest.approx(0.25, abs=0.08)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"ontologies": None}, "ontologies is missing"),
        ({"critical": [{"place": "ofice"}]}, "Did you mean 'office'"),
        ({"critical": "office"}, "place:office"),
        ({"critical": 3}, "critical is 3"),
        ({"threshold": 2.4}, "threshold is 2.4"),
        ({"min_epsilon": 0.9}, "min_epsilon is 0.9"),
        ({"least": 0.1}, "min_epsilon"),
        ({"grow": "no"}, "grow is 'no'"),
        ({"neighbours": 0}, "neighbours is 0"),
    ],
)
def test_bad_options_are_refused_by_name(options, words):
    with refused(words):
        ma.policies.contextual_epsilon(**{"ontologies": ONTOLOGIES} | options)


def epsilon_of(bandit):
    return 2 * bandit.probabilities()["b"]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("epsilon-first:epsilon=0.3,horizon=10", [1, 1, 0, 0]),
        ("epsilon-decreasing:epsilon0=3", [1, 1, 3 / 4, 3 / 5]),
    ],
)
def test_a_schedule_follows_the_rewards_learned(spec, expected):
    bandit = ma.Bandit(spec, ["a", "b"])
    assert [teach(bandit, None, "a", 1.0) or epsilon_of(bandit) for _ in expected] == pytest.approx(expected)


def test_eg_greedy_takes_the_papers_step_on_average():
    bandit, epsilons = ma.Bandit("eg-greedy:horizon=2000", ["a", "b"]), 0.01 + 0.05 * np.arange(1, 11)
    beta = np.sqrt(np.log(10 / 0.05) / (10 * 2000))
    kappa, weights = 40 * beta / (3 + beta), np.ones(10)
    for arm, reward in [("a", 0.0)] + [("a", 1.0), ("a", 1.0), ("b", 0.3)] * 30:
        chances = (1 - kappa) * weights / weights.sum() + kappa / 10
        own = 1 - epsilons / 2 if arm == "a" else epsilons / 2
        teach(bandit, None, arm, reward, chances @ own)
        drawn = chances * own / (chances @ own)
        weights = weights * np.exp(kappa / 20 * (reward * drawn + beta) / chances)
    assert epsilon_of(bandit) == pytest.approx(
        ((1 - kappa) * weights / weights.sum() + kappa / 10) @ epsilons
    )


def test_eg_greedy_learns_to_explore_less_where_that_pays_also_in_replay():
    log = ma.Log.from_arrays(None, ["a", "b"] * 10_000, [1, 0] * 10_000, 0.5)
    assert epsilon_of(ma.replay(ma.Bandit("eg-greedy", seed=0), log).bandit) < 0.2


def test_a_log_of_decisions_keeps_a_situation_that_was_given_apart():
    bandit = bandit_of()
    made = [bandit.choose({"age": 30}, situation=where) for where in (OFFICE, HOME)]
    frame = ma.Log.from_decisions(made, [0, 1]).chunks[0].contexts
    assert frame.to_dicts() == [{"age": 30} | where for where in (OFFICE, HOME)]
