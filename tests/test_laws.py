"""Laws that hold for every model with every rule.

Compiling every pair is slow. So the main presets run compiled, and one test runs this file and
test_laws_wrapped.py again with the JIT off, when they cover all pairs at smaller sizes.
"""

import copy
import importlib
import inspect
import json
import pickle
import pkgutil

import numpy as np
import pytest
from bandits import (
    JIT_OFF,
    assert_frequencies,
    beliefs,
    brief_settling,
    reloaded,
    run_interpreted,
    saved,
    shares,
    sized,
)
from numpy.testing import assert_allclose
from parts import (
    ALL_RULES,
    IDS,
    MODELS,
    POLICIES,
    ROWS,
    Case,
    forms,
    integrals_worked_once,  # noqa: F401
)

import manyarm as ma
from manyarm import models, rules

pytestmark = pytest.mark.usefixtures(brief_settling.__name__)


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
    run_interpreted(__file__, "test_laws_wrapped.py")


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
