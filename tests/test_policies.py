"""Naming a policy, checking its options, and bringing your own."""

import copy
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from bandits import ARMS, assert_frequencies, fit_rows, play, refused, reloaded, teach_rows

import manyarm as ma
from manyarm import models, rules
from manyarm.policies.specs import as_policy

NAMES = [name for name in ma.policies.__all__ if name.islower() and not name.startswith("contextual_")]


def parsed(spec):
    return ma.Bandit(spec).policy


@pytest.mark.parametrize("name", NAMES)
def test_every_way_to_name_a_preset_gives_the_same_policy(name):
    make = getattr(ma.policies, name)
    assert as_policy(name) == as_policy(name.replace("_", "-")) == as_policy(make) == make()
    policy = make(floor=0.25, objectives=["click", "seconds"])
    assert (policy.floor, policy.objectives) == (0.25, ("click", "seconds"))
    for again in (parsed(policy.spec), reloaded(ma.Bandit(policy)).policy):
        assert (again, type(again.rule), again.spec) == (policy, type(policy.rule), policy.spec)


@pytest.mark.parametrize(
    "options",
    [
        {"objectives": ["time on page", "a,b", "c++", 'x="1"', " é\n\\"], "minimise": ["c++", "a,b"]},
        {"objectives": "a+b", "scales": [1e20, 1e-20], "horizon": 1e16, "minimise": []},
        {"known": ["is, new"], "diversity": "genre, main"},
        {"per_round": True, "diversity": None, "objectives": None},
        {"model": "linucb:alpha=0.5,ridge=2"},
        {"model": ma.policies.segment_ucb(by="a,b", floor=0.1)},
        {"model": ma.policies.kalman_ts},
    ],
)
def test_a_spec_makes_its_policy_again(options):
    policy = ma.policies.gini(**options)
    assert (as_policy(policy.spec), as_policy(policy.spec).spec) == (policy, policy.spec)


def test_specs_take_quotes_and_exponents():
    policy = as_policy('gini:objectives=time spent + "a+b", scales=1e+3+2')
    assert (policy.objectives, policy.balance.scales) == (("time spent", "a+b"), (1000, 2))
    with refused("objectives", "quotes"):
        as_policy('gini:objectives="a')


def test_policies_with_different_rules_differ():
    assert ma.Policy(models.Linear(), rules.UCB(1.0)) != ma.Policy(models.Linear(), rules.Thompson(1.0))
    assert ma.policies.uniform() != ma.policies.ucb()


@pytest.mark.parametrize(
    ("spec", "policy"),
    [
        ("linucb:alpha=0.5,ridge=2", ma.Policy(models.Linear(2.0), rules.UCB(0.5))),
        (" LinUCB : ridge = 2e0 , alpha=.5, ", ma.policies.linucb(0.5, 2)),
        ("linucb:", ma.policies.linucb()),
        ("segment-ucb:by=7", ma.policies.segment_ucb(by="7")),
        ("thompson:a=2,b=30,floor=0.1", ma.Policy(models.BetaBernoulli(a=2, b=30), rules.Thompson(), 0.1)),
    ],
)
def test_text_specs(spec, policy):
    assert parsed(spec) == policy


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("linubc", ["'linubc'", "Did you mean 'linucb'"]),
        ("", ["policy", "''"]),
        ("linucb:alhpa=1", ["'alhpa'", "Did you mean 'alpha'"]),
        ("uniform:epsilon=1", ["'epsilon'", "uniform"]),
        ("linucb:alpha", ["'alpha'", "name=value"]),
        ("linucb:alpha=1,alpha=2", ["alpha=2", "once"]),
        ("linucb:alpha=", ["alpha", "''"]),
        ("linucb:alpha=high", ["alpha", "'high'"]),
        ("linucb:alpha=-1", ["alpha", "-1"]),
        ("linucb:alpha=nan", ["alpha", "nan"]),
        ("linucb:ridge=0", ["ridge is 0"]),
        ("hybrid-linucb:ridge=-2", ["ridge", "-2"]),
        ("warm-ucb:ridge=inf", ["ridge", "inf"]),
        ("epsilon-greedy:epsilon=1.5", ["epsilon", "1.5"]),
        ("auto:floor=2", ["floor is 2"]),
        ("lints:a=1", ["a is 1"]),
        ("lints:b=0", ["b is 0"]),
        ("lints:width=0", ["width is 0"]),
        ("thompson:a=0", ["a is 0"]),
        ("squarecb:gamma=-1", ["gamma", "-1"]),
        ("segment-ucb:segments=2.5", ["segments", "2.5"]),
        ("auto:objectives=a+a", ["objectives", "['a', 'a']"]),
        ("auto:objectives=", ["objectives", "[]"]),
        (None, ["policy", "None"]),
        (dict, ["policy"]),
    ],
)
def test_bad_specs(spec, words):
    with refused(*words):
        ma.Bandit(spec)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: ma.policies.linucb(alhpa=1), ["'alhpa'", "'alpha'"]),
        (lambda: ma.policies.linucb(alpha="1"), ["alpha", "'1'"]),
        (lambda: ma.policies.auto(objectives=[]), ["objectives", "[]"]),
        (lambda: ma.policies.auto(objectives=5), ["objectives", "5"]),
        (lambda: ma.policies.segment_ucb(by=3), ["by", "3"]),
        (lambda: ma.Policy(rules.UCB(), models.Linear()), ["model", "UCB"]),
        (lambda: ma.Policy(models.Linear(), "ucb"), ["rule", "'ucb'"]),
        (lambda: ma.Policy(models.BetaBernoulli(), rules.Thompson(2)), ["width is 2", "Beta"]),
        (lambda: ma.Bandit("segment-epsilon-greedy", ARMS).choose({"city": "Oslo"}), ["by="]),
        (
            lambda: ma.Bandit("segment-epsilon-greedy:by=ctiy", ARMS).choose({"city": "Oslo"}),
            ["'ctiy'", "'city'"],
        ),
    ],
)
def test_bad_options(make, words):
    with refused(*words):
        make()


def test_options_may_be_numpy_numbers():
    bandit = ma.Bandit(ma.policies.linucb(np.float32(0.5), np.int64(4)), ARMS)
    assert reloaded(bandit).scores([2.0])["a"] == bandit.scores([2.0])["a"] == (0, 1)


class Loyal:
    """Favours the arm that last paid."""

    def __init__(self):
        self.favourite, self.seen = None, []

    def probabilities(self, context, arms):
        if self.favourite not in arms:
            return [1 / len(arms)] * len(arms)
        return {arm: 0.3 / len(arms) + 0.7 * (arm == self.favourite) for arm in arms}

    def learn(self, context, arm, reward):
        self.seen.append((context, arm, reward))
        self.favourite = arm if reward else self.favourite


@dataclass
class Answering:
    answer: object

    def probabilities(self, context, arms):
        return self.answer


class ByCity:
    def probabilities(self, context, arms):
        return {context["city"]: 1.0}


class TestYourOwnPolicy:
    @pytest.mark.parametrize("train", [teach_rows, fit_rows])
    def test_it_learns_raw_contexts_and_ids(self, train):
        own, contexts = Loyal(), [{"city": "Oslo"}, {"city": "Rome"}]
        bandit = train(ma.Bandit(own, [1, "b", "c"]), contexts, np.array([1, "b"], object), [1.0, 0.0])
        assert bandit.policy.model.policy.seen == [(contexts[0], 1, 1.0), (contexts[1], "b", 0.0)]
        assert bandit.probabilities() == pytest.approx({1: 0.8, "b": 0.1, "c": 0.1})
        assert own.seen == []

    def test_it_is_sampled_like_any_other(self):
        single = teach_rows(ma.Bandit(Loyal, ARMS, seed=0), [None], ["b"], [1.0])
        arms, propensities = copy.deepcopy(single).choose_many(np.zeros((1000, 1)), k=2)
        assert_frequencies([np.sum(arms[:, 0] == arm) for arm in ARMS], [0.1, 0.8, 0.1])
        for row in range(20):
            decision = single.choose(k=2)
            assert (decision.arms, decision.propensities) == (tuple(arms[row]), tuple(propensities[row]))

    def test_each_row_of_a_batch_has_its_own_context(self):
        contexts = [{"city": arm} for arm in "cabbac"]
        assert "".join(ma.Bandit(ByCity, ARMS).choose_many(contexts).arms) == "cabbac"

    def test_it_pickles_but_has_no_model_file_or_scores(self, tmp_path):
        bandit = ma.Bandit(Loyal, ARMS, seed=0)
        play(bandit, [None] * 5, lambda *_: 1.0)
        twin = pickle.loads(pickle.dumps(bandit))
        assert play(twin, [None] * 9, lambda *_: 1.0) == play(bandit, [None] * 9, lambda *_: 1.0)
        with refused("Loyal", "Pickle"):
            bandit.save(tmp_path / "model")
        with refused("Loyal", "no scores"):
            bandit.scores()
        assert not list(tmp_path.iterdir())

    @pytest.mark.parametrize(
        "answer",
        [[0.5, 0.5], [0.5] * 3, [1.5, -0.5, 0], [np.nan, 0.5, 0.5], [], None, "a", {"z": 1.0}],
        ids=repr,
    )
    def test_a_bad_answer_is_refused(self, answer):
        with refused("Answering.probabilities()"):
            ma.Bandit(Answering(answer), ARMS).choose()


@dataclass(frozen=True)
class Softmax(rules.Rule):
    temperature: float

    def weigh_pool(self, model, event, desk):
        weights = np.exp([model.mean_of(event, place) / self.temperature for place in range(len(event.pool))])
        desk.shares[: len(weights)] = weights / weights.sum()


class TestYourOwnRule:
    @pytest.mark.parametrize("train", [teach_rows, fit_rows])
    @pytest.mark.parametrize("model", [models.Counts(), models.Linear(), models.Hybrid()], ids=repr)
    def test_it_combines_with_any_model(self, model, train):
        x = np.random.default_rng(0).normal(size=(69, 2))
        bandit = train(
            ma.Bandit(ma.Policy(model, Softmax(0.5), floor=0.3), ARMS, seed=0), x, ARMS * 23, x[:, 0]
        )
        weights = np.exp([2 * score.mean for score in bandit.scores(x[0]).values()])
        assert list(bandit.probabilities(x[0]).values()) == pytest.approx(0.1 + 0.7 * weights / weights.sum())
        batch = pickle.loads(pickle.dumps(bandit)).choose_many(x)
        assert batch.arms.tolist() == [bandit.choose(context).arm for context in x]

    def test_it_has_no_model_file(self, tmp_path):
        with refused("Softmax", "Pickle"):
            ma.Bandit(ma.Policy(models.Linear(), Softmax(1.0))).save(tmp_path / "model")
