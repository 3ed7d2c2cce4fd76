"""Every model and rule, and the data on which the laws try them."""

import copy
import functools
from dataclasses import replace

import numpy as np
import pytest
from bandits import (
    JIT_OFF,
    sized,
    teach,
)

import manyarm as ma
from manyarm import models, rules
from manyarm.bandit import bandit_with, copied_memory
from manyarm.numerics import far, winners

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
