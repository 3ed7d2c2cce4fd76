"""The laws under a guard and a balance. test_laws.py runs these again for all pairs, with the JIT off."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from bandits import (
    JIT_OFF,
    beliefs,
    brief_settling,
    refused,
    reloaded,
    shares,
    teach,
)
from numpy.testing import assert_allclose
from parts import (
    ALL_RULES,
    DEVICES,
    GUARD,
    IDS,
    MODELS,
    PER_ROUND,
    ROWS,
    RULES,
    Case,
    forms,
    integrals_worked_once,  # noqa: F401
)

import manyarm as ma
from manyarm import models, rules, storage
from manyarm.bandit import bandit_with, copied_memory

pytestmark = pytest.mark.usefixtures(brief_settling.__name__)


BALANCED = {f"{name}+thompson": (model, rules.Thompson()) for name, model in MODELS.items()}
BALANCED |= {f"linear+{name}": (MODELS["linear"], rule) for name, rule in (RULES | PER_ROUND).items()}


BALANCED["adaptive+optimistic"] = MODELS["adaptive"], RULES["optimistic"]


# These two are compiled for other tests too.
@pytest.mark.parametrize("name", BALANCED if JIT_OFF else ["adaptive+optimistic", "beta+thompson"])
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
# A model's other settings are tried in only the fullest wrapping.
ONE_OF_EACH = {type(model): name for name, model in reversed(MODELS.items())}.values()
WRAPPED = [(name, it) for name in MODELS for it in (WRAPPINGS if name in ONE_OF_EACH else ["both"])]


@pytest.mark.parametrize(("name", "wrapping"), WRAPPED if JIT_OFF else [("linear", "bare")])
def test_every_pair_obeys_the_laws_of_choice_under_a_guard_a_balance_and_both(name, wrapping):
    model, parts = MODELS[name], WRAPPINGS[wrapping]
    case = Case(ma.Policy(model, rules.UCB(), 0.05, **parts), "arrays" if model.arrays_only else "dicts")
    rewards = {"x": case.rewards, "y": case.rewards[::-1]} if "balance" in parts else case.rewards
    known = copied_memory(case.new().fit(ma.Log.from_arrays(case.x, case.shown, rewards, 0.25)))
    for label, rule in ALL_RULES.items():
        if label in PER_ROUND and "balance" not in parts:
            with refused("balance"):
                replace(case.policy, rule=rule)
        # test_laws.py asks more of a bare model with each of the main rules.
        elif (parts or label not in RULES) if JIT_OFF else label == "ucb":
            bandit = bandit_with(replace(copy.deepcopy(known), policy=replace(case.policy, rule=rule)))
            assert_laws_of_choice(bandit, {"x": 0.9, "y": 0.2} if "balance" in parts else 0.9, label, case)


def assert_laws_of_choice(bandit, reward, label, case):
    # The guard keeps some of its exploration for the first, and the least for the second.
    contexts = (
        [{"age": 31, "device": "desk"}, {"age": 50, "device": "watch"}] if case.named else case.queries[:2]
    )
    twin = bandit_with(storage.unpacked(storage.packed(copied_memory(bandit)), label))
    before = beliefs(bandit, contexts[:1])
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
    assert (beliefs(bandit, contexts[:1]) == before).all() and bandit.updates == ROWS, label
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
