"""Laws that hold for every model with every rule.

Compiling every pair is slow. So the main presets run compiled, and one test runs this file again with the JIT
off, when it covers all pairs at smaller sizes.
"""

import copy
import functools
import importlib
import inspect
import json
import pickle
import pkgutil
from dataclasses import replace

import numpy as np
import pytest
from bandits import (
    JIT_OFF,
    assert_frequencies,
    beliefs,
    brief_settling,
    refused,
    reloaded,
    run_interpreted,
    saved,
    shares,
    sized,
    teach,
)
from numpy.testing import assert_allclose

import manyarm as ma
from manyarm import models, rules, storage
from manyarm.bandit import bandit_with, copied_memory
from manyarm.numerics import far, winners

pytestmark = pytest.mark.usefixtures(brief_settling.__name__)
DEVICES = {"device": {"phone": "mobile", "watch": "mobile", "desk": "any", "mobile": "any"}}
MODELS = {
    "counts": models.Counts(),
    "weighted": models.Counts(weighted=True),
    "segments": models.Counts(segments=2),
    "by": models.Counts(by="device"),
    "beta": models.BetaBernoulli(),
    "linear": models.Linear(),
    "nig": models.NormalInverseGamma(),
    "hybrid": models.Hybrid(),
    "calibrated": models.Hybrid(calibrated=True),
    "adaptive": models.Adaptive(),
    "warm": models.Warm(),
    "logistic": models.Logistic(),
    "laplace": models.Logistic(diagonal=False),
    "bootstrap": models.Bootstrap(replicas=3),
    "sparse": models.Sparse(bits=8, half_life=50),
    "particles": models.Particles(particles=5),
    "cases": models.Cases(DEVICES, half_life=50),
    "kalman": models.KalmanBank(),
    "trained": models.Trained(alpha=0.5, l2=1.0, landmarks=3),
    "started": models.Started(trained=models.Trained(alpha=0.5, l2=1.0, landmarks=0)),
}
RULES = {
    "ucb": rules.UCB(0.5),
    "greedy": rules.EpsilonGreedy(0.2),
    "thompson": rules.Thompson(),
    "optimistic": rules.Optimistic(),
    "squarecb": rules.SquareCB(1.0),
}
# These differ from `greedy` only in their epsilon, so one model each will do.
SCHEDULES = {
    "first": rules.EpsilonFirst(0.5, 6),
    "decreasing": rules.EpsilonDecreasing(3),
    "eg": rules.EGGreedy(horizon=1000),
}
GUARD = ma.policies.Guard.of(DEVICES, [{"device": "watch"}], threshold=0.6, least=0.1, grow=True)
OTHERS = {f"counts+{name}": ma.Policy(models.Counts(), rule) for name, rule in SCHEDULES.items()}
OTHERS["guarded"] = ma.Policy(models.NormalInverseGamma(), rules.Thompson(), guard=GUARD)
OTHERS["contextual-epsilon"] = ma.policies.contextual_epsilon(DEVICES, [{"device": "watch"}])
OTHERS["contextual-ucb"] = ma.policies.contextual_ucb(DEVICES, [{"device": "watch"}])
PER_ROUND = {
    "mixture": rules.GiniMixture(),
    "ascent": rules.GiniAscent(),
    "pure": rules.GiniGreedy(),
    "ogde": rules.GiniOGDE(),
}
ALL_RULES = RULES | SCHEDULES | PER_ROUND
PRESETS = ["auto", "linucb", "hybrid-linucb", "lints", "thompson", "epsilon-greedy", "squarecb", "log-cb"]
POLICIES = (
    {f"{m}+{r}": ma.Policy(model, rule) for m, model in MODELS.items() for r, rule in RULES.items()} | OTHERS
    if JIT_OFF
    else {name: ma.Bandit(name).policy for name in PRESETS}
)
IDS = ["a", "b", "c", "d"]
ROWS = sized(120, 16)
# What each lesson left in each model, so that it is given once and not again for every rule.
LEARNED = {}


@pytest.fixture(autouse=JIT_OFF, scope="module")
def integrals_worked_once():
    """A law asks for the same integral many times, and in plain Python each takes milliseconds."""
    rows = [winners.MEANS, winners.SDS, winners.TAILS]

    @functools.cache
    def worked(given, shape):
        work, scores = np.zeros(shape), np.frombuffer(given).reshape(len(rows), -1)
        work[rows, : scores.shape[1]], out = scores, np.empty(scores.shape[1])
        winners.win_probabilities(work, np.zeros(shape[1], np.int64), np.zeros((1, 8)), out)
        return out

    def recalled(work, places, record, out):
        out[:], record[0] = worked(work[rows, : len(out)].tobytes(), work.shape), 0.0

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(far._ENTRIES, winners.addresses()[0], recalled)
        yield


class Case:
    """A policy, and data in one of the forms that it takes."""

    def __init__(self, policy, form):
        self.policy, self.named, self.rng = policy, form.startswith("dict"), np.random.default_rng(0)
        self.form, self.arms = form, dict.fromkeys(IDS)
        if form.endswith("items"):
            for arm, (first, second) in zip(IDS, self.rng.normal(size=(4, 2)), strict=True):
                self.arms[arm] = {"price": 50 + 9 * first} if self.named else [first, second]
        self.x, self.queries = self.contexts(ROWS), self.contexts(3)
        self.shown = self.rng.choice(IDS, ROWS).tolist()
        self.rewards, self.propensities = self.rng.random(ROWS), self.rng.uniform(0.1, 0.9, ROWS)

    def contexts(self, rows):
        x = self.rng.normal(size=(rows, 3))
        if self.named:
            return [{"age": 40 + 10 * age, "device": "phone" if side > 0 else "desk"} for age, side, _ in x]
        return x

    def new(self, arms=None, **changes):
        return ma.Bandit(replace(self.policy, **changes), arms or self.arms, seed=5)

    def log(self):
        return ma.Log.from_arrays(self.x, self.shown, self.rewards, self.propensities, pools=[IDS] * ROWS)

    def taught(self, bandit=None, rows=slice(None)):
        bandit = bandit or self.new()
        for outcome in list(zip(self.x, self.shown, self.rewards, self.propensities, strict=True))[rows]:
            teach(bandit, *outcome)
        return bandit

    def after(self, lesson, arms=None, **changes):
        """A new bandit after a lesson in which it chooses nothing. Few rules have any part in that."""
        policy = replace(self.policy, **changes)
        rule = None if type(policy.rule).learn_from is rules.Rule.learn_from else policy.rule
        key = lesson.__code__, self.form, repr((arms, policy.model, rule, policy.guard, policy.objectives))
        if key not in LEARNED:
            LEARNED[key] = copied_memory(lesson(self.new(arms, **changes)))
        return bandit_with(replace(copy.deepcopy(LEARNED[key]), policy=policy))

    def trained(self, **changes):
        def lesson(bandit):
            return self.taught(bandit.fit(self.log()[: ROWS // 2]), slice(ROWS // 2, None))

        return self.after(lesson, **changes)

    def play(self, bandit, rows):
        decisions = []
        for context, reward in zip(self.x[rows], self.rewards[rows], strict=True):
            decisions.append(bandit.choose(context))
            bandit.learn(decisions[-1], reward)
        return [(decision.arm, decision.propensity) for decision in decisions]


def forms(model):
    """With the JIT off, only the forms that the model tells apart."""
    if model.only_key or model.situations or model.arrays_only:
        return ["arrays" if model.arrays_only else "dicts"]
    if isinstance(model, models.Started):
        return ["dicts+items"]
    if model.reads_items:
        return ["arrays", "dicts", "arrays+items", "dicts+items"][sized(0, 1) :]
    return ["arrays", "dicts+items"] if model.reads_contexts or not JIT_OFF else ["arrays"]


@pytest.fixture(
    params=[(name, form) for name, policy in POLICIES.items() for form in forms(policy.model)], ids="-".join
)
def case(request):
    name, form = request.param
    return Case(POLICIES[name], form)


def assert_same_beliefs(case, one, other):
    assert one.updates == other.updates
    assert_allclose(beliefs(one, case.queries), beliefs(other, case.queries), rtol=1e-7, atol=1e-8)
    assert_allclose(shares(one, case.queries), shares(other, case.queries), atol=1e-6)


@pytest.mark.skipif(JIT_OFF, reason="this is the run that it starts")
def test_the_laws_hold_for_every_pair():
    run_interpreted(__file__)


@pytest.mark.parametrize(
    ("package", "base", "listed"),
    [(models, models.Model, MODELS), (rules, rules.Rule, ALL_RULES)],
    ids=["models", "rules"],
)
def test_every_model_and_rule_is_listed(package, base, listed):
    """The source is searched too, in case a new part was not even exported."""
    found = set()
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        classes = inspect.getmembers(importlib.import_module(module.name), inspect.isclass)
        found |= {name for name, it in classes if issubclass(it, base) and not inspect.isabstract(it)}
    names = {type(part).__name__ for part in listed.values()}
    # These are bases, or what a guard and a balance wrap a rule in.
    assert names == found - {"Rule", "Blind", "PerRound", "Guarded", "Measuring"}
    assert names == set(package.__all__) - {base.__name__}


def test_probabilities_are_valid_from_the_start(case):
    bandit = case.new()
    if not (case.policy.model.reads_items and case.arms["a"]):
        assert_allclose(shares(bandit, case.queries), 1 / 4)
    for row in range(4):
        table = shares(bandit, case.queries)
        assert table.min() >= 0
        assert_allclose(table.sum(axis=1), 1, rtol=1e-12)
        assert np.isfinite(beliefs(bandit, case.queries)).all()
        case.taught(bandit, slice(row, row + 1))
    assert bandit.probabilities(case.queries[0], ["c"]) == {"c": pytest.approx(1)}


def test_frequencies_and_propensities_match_the_probabilities(case):
    bandit, draws = case.trained(), sized(20_000, 60)
    expected = bandit.probabilities(case.queries[0])
    arms, propensities = bandit.choose_many([case.queries[0]] * draws)
    assert_allclose(propensities, [expected[arm] for arm in arms], rtol=1e-9)
    assert_frequencies([np.sum(arms == arm) for arm in IDS], [expected[arm] for arm in IDS])


def test_each_slot_is_drawn_from_the_arms_that_are_left(case):
    bandit, context = case.trained(), case.queries[0]
    decision, left = bandit.choose(context, k=4), list(IDS)
    for arm, propensity in zip(decision.arms, decision.propensities, strict=True):
        assert 0 < propensity <= 1
        assert propensity == pytest.approx(bandit.probabilities(context, left)[arm], rel=1e-9)
        left.remove(arm)


@pytest.mark.parametrize("k", [1, 3])
def test_a_batch_equals_single_calls(case, k):
    single = case.trained()
    batch = copy.deepcopy(single)
    # From 64 rows on, linear models take another path.
    surveyed = isinstance(case.policy.model, models.Linear) and k == 1
    for rows in (1, 4, 5, sized(300, 64 if surveyed else 2)):
        contexts = case.contexts(rows)
        decisions = [single.choose(context, k=k) for context in contexts]
        arms, propensities = batch.choose_many(contexts, k=k)
        assert arms.shape == propensities.shape == ((rows, k) if k > 1 else (rows,))
        assert arms.reshape(rows, k).tolist() == [list(decision.arms) for decision in decisions]
        assert_allclose(propensities.reshape(rows, k), [d.propensities for d in decisions], rtol=1e-7)


def test_one_fit_equals_many_fits_and_learning_row_by_row(case):
    if case.named and isinstance(case.policy.model, models.Particles):
        pytest.skip("a fit makes room for a category sooner, which gives the particles other draws")
    if isinstance(case.policy.rule, rules.EGGreedy):
        pytest.skip("a log was written by another policy, so it says nothing of which epsilon pays")
    log = case.log()
    if case.policy.trains:
        # Its first log trains it, and the law holds for those that follow.
        later = case.after(lambda it: it.fit(log[: ROWS // 2]).fit(log[ROWS // 2 :]))
        assert_same_beliefs(case, later, case.trained())
        return

    def in_pieces(bandit):
        for start, stop in [(0, 1), (1, 2), (2, 2), (2, 9), (9, ROWS)]:
            bandit.fit(log[start:stop])
        return bandit

    whole = case.after(lambda it: it.fit(log))
    assert_same_beliefs(case, whole, case.after(in_pieces))
    # A warm start fits its offset and learns its errors, so the two differ by design.
    if not isinstance(case.policy.model, models.Warm):
        assert_same_beliefs(case, whole, case.after(case.taught))
        assert_same_beliefs(case, whole, case.trained())


def test_a_restored_bandit_goes_on_as_if_it_had_never_stopped(case):
    unbroken = case.new()
    expected = case.play(unbroken, slice(None))
    bandit, found = case.new(), []
    restorers = [reloaded, copy.deepcopy, reloaded, lambda it: pickle.loads(pickle.dumps(it))]
    for turn, restore in enumerate(restorers):
        original, bandit = bandit, restore(bandit)
        before = saved(original)
        found += case.play(bandit, slice(turn * ROWS // 4, (turn + 1) * ROWS // 4))
        assert saved(original) == before
    assert found == expected
    assert saved(bandit) == saved(unbroken)


def test_the_order_of_arms_does_not_matter(case):
    forward, backward = case.trained(), case.trained(arms=dict(reversed(case.arms.items())))
    for context in case.queries:
        expected = pytest.approx(forward.probabilities(context), abs=1e-9)
        assert backward.probabilities(context) == expected
        assert forward.probabilities(context, ["c", "a", "d", "b"]) == expected


def test_choosing_changes_nothing_learned(case):
    def learned(bandit):
        parts = saved(bandit)
        return parts | {"header": json.loads(parts["header"]) | {"decisions": 0}, "sha256": ""}

    bandit = case.trained()
    before, expected = learned(bandit), shares(bandit, case.queries)
    unseen = [{"age": 1e6, "device": "tv", "new": 1.0}] if case.named else 1e3 * case.queries
    bandit.choose(unseen[0], ["b", "a"], k=2)
    bandit.choose(unseen[0], {"stranger": case.arms["a"], "a": case.arms["b"]})
    bandit.choose_many(unseen)
    assert learned(bandit) == before
    assert (shares(bandit, case.queries) == expected).all()


def test_the_floor_mixes_in_a_uniform_choice(case):
    bare, floored = (shares(case.trained(floor=floor), case.queries) for floor in (0.0, 0.2))
    if case.policy.guard:
        # A guard scales the floor with all other exploration.
        kept = np.array([[case.trained().choose(context).why.exploration] for context in case.queries])
        means = beliefs(case.trained(), case.queries)[..., 0]
        safe = means == means.max(axis=1, keepdims=True)
        assert_allclose(floored, 0.2 * (kept / 4 + (1 - kept) * safe) + 0.8 * bare, atol=1e-12)
    else:
        assert_allclose(floored, 0.2 / 4 + 0.8 * bare, atol=1e-12)


def test_a_second_objective_does_not_disturb_the_first(case):
    plain = case.trained()
    rewards = {"seconds": 1 - case.rewards, "click": case.rewards}
    log = ma.Log.from_arrays(case.x, case.shown, rewards, case.propensities, pools=[IDS] * ROWS)
    case.rewards = [{"seconds": 1 - reward, "click": reward} for reward in case.rewards]
    both = case.after(
        lambda it: case.taught(it.fit(log[: ROWS // 2]), slice(ROWS // 2, None)),
        objectives=["click", "seconds"],
    )
    assert_same_beliefs(case, plain, both)


BALANCED = {f"{name}+thompson": (model, rules.Thompson()) for name, model in MODELS.items()}
BALANCED |= {f"linear+{name}": (MODELS["linear"], rule) for name, rule in (RULES | PER_ROUND).items()}


@pytest.mark.parametrize("name", BALANCED if JIT_OFF else ["adaptive+thompson"])
def test_a_balance_works_over_any_model_and_rule(name):
    """Each arm is good at one objective, and the model must tell which."""
    (model, rule), rng = BALANCED[name], np.random.default_rng(0)
    policy = ma.Policy(model, rule, 0.05, ["x", "y"], balance=ma.policies.Balance())
    case = Case(policy, forms(model)[-1].removesuffix("+items"))
    contexts, arms = case.contexts(40), ["a", "b"] * 20
    rewards = np.tile([[0.9, 0.1], [0.1, 0.9]], (20, 1)) + rng.uniform(-0.05, 0.05, (40, 2))
    bandit = ma.Bandit(policy, ["a", "b"], seed=0)
    bandit.fit(
        ma.Log.from_arrays(contexts[:20], arms[:20], dict(zip("xy", rewards[:20].T, strict=True)), 0.5)
    )
    for context, arm, reward in list(zip(contexts, arms, rewards.tolist(), strict=True))[20:]:
        teach(bandit, context, arm, dict(zip("xy", reward, strict=True)))
    expected = [bandit.expected(context) for context in contexts[:5]]
    assert np.mean([it["a"]["x"] - it["b"]["x"] for it in expected]) > 0.2
    assert np.mean([it["b"]["y"] - it["a"]["y"] for it in expected]) > 0.2
    decision = bandit.choose(contexts[0])
    assert decision.propensity == pytest.approx(bandit.probabilities(contexts[0])[decision.arm])
    assert_allclose(shares(reloaded(bandit), contexts[:2]), shares(bandit, contexts[:2]))


WRAPPINGS = {
    "bare": {},
    "guard": {"guard": GUARD},
    "balance": {"objectives": ["x", "y"], "balance": ma.policies.Balance()},
}
WRAPPINGS["both"] = WRAPPINGS["guard"] | WRAPPINGS["balance"]
ONE_OF_EACH = {type(model).__name__: model for model in reversed(MODELS.values())}


@pytest.mark.parametrize("wrapping", WRAPPINGS if JIT_OFF else ["bare"])
@pytest.mark.parametrize("name", ONE_OF_EACH if JIT_OFF else ["Linear"])
def test_every_pair_obeys_the_laws_of_choice_under_a_guard_a_balance_and_both(name, wrapping):
    model, parts = ONE_OF_EACH[name], WRAPPINGS[wrapping]
    case = Case(ma.Policy(model, rules.UCB(), 0.05, **parts), "dicts")
    rewards = {"x": case.rewards, "y": case.rewards[::-1]} if "balance" in parts else case.rewards
    known = copied_memory(case.new().fit(ma.Log.from_arrays(case.x, case.shown, rewards, 0.25)))
    for label, rule in ALL_RULES.items():
        if label in PER_ROUND and "balance" not in parts:
            with refused("balance"):
                replace(case.policy, rule=rule)
        elif JIT_OFF or label == "ucb":
            bandit = bandit_with(replace(copy.deepcopy(known), policy=replace(case.policy, rule=rule)))
            assert_laws_of_choice(bandit, {"x": 0.9, "y": 0.2} if "balance" in parts else 0.9, label)


def assert_laws_of_choice(bandit, reward, label):
    # The guard keeps some of its exploration for the first, and the least for the second.
    contexts = [{"age": 31, "device": "desk"}, {"age": 50, "device": "watch"}]
    twin = bandit_with(storage.unpacked(storage.packed(copied_memory(bandit)), label))
    pages = [bandit.choose(context, k=2) for context in contexts]
    arms, propensities = twin.choose_many(contexts, k=2)
    assert arms.tolist() == [list(page.arms) for page in pages], label
    assert_allclose(propensities, [page.propensities for page in pages], rtol=1e-7, err_msg=label)
    for page in pages:
        for slot, arm in enumerate(page.arms):
            left = [it for it in IDS if it not in page.arms[:slot]]
            chances = bandit.probabilities(page.context, left)
            assert min(chances.values()) > 0 and sum(chances.values()) == pytest.approx(1), label
            assert chances[arm] == pytest.approx(page.propensities[slot]), label
    assert bandit.probabilities(page.context, left[::-1]) == pytest.approx(chances, abs=1e-9), label
    for it in (bandit, twin):
        it.learn(pages[0], [reward, None])
    assert twin.probabilities(contexts[0]) == pytest.approx(bandit.probabilities(contexts[0])), label


def test_what_does_not_combine_is_refused_with_the_reason():
    with refused("narrowed, but not widened"):
        ma.Policy(MODELS["beta"], rules.Thompson(2.0))
    with refused("no signals of its own"):
        ma.Policy(models.Cases(DEVICES, signals=(1.0, 1.0)), rules.UCB(), **WRAPPINGS["balance"])
    with refused("different ontologies"):
        ma.Policy(models.Cases({"place": {"desk": "work"}}), rules.UCB(), guard=GUARD)
