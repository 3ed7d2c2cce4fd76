"""manyarm, through its public API. Building a Log is on the clock, since that is where rows are checked."""

import copy
from functools import cached_property

import polars as pl

import manyarm as ma
from contenders import Contender


class LinUCB(Contender):
    policy = "linucb"
    pool_from_log = True

    def log(self, rows, contexts):
        return ma.Log.from_arrays(contexts, rows.arms, rows.rewards, 1 / self.shape.arms)

    def new(self):
        return ma.Bandit(self.policy, self.arms, seed=1)

    @cached_property
    def trained_on_names(self):
        return self.new().fit(self.log(self.training, pl.DataFrame(self.training.columns())))

    def model_for(self, path):
        return copy.deepcopy(self.trained_on_names) if path == "dicts" else super().model_for(path)

    def fit(self, rows):
        bandit = self.new()
        return lambda: bandit.fit(self.log(rows, rows.contexts))

    def rounds(self, bandit, rows):
        return _playing(bandit, list(rows.contexts), rows.payoff_rows())

    def dicts(self, bandit, rows):
        return _playing(bandit, rows.dicts(), rows.payoff_rows())

    def choose_many(self, bandit, rows):
        return lambda: bandit.choose_many(rows.contexts)

    def replay(self, bandit, rows):
        return lambda: ma.replay(bandit, self.log(rows, rows.contexts))


class Auto(LinUCB):
    policy = "auto"


def _playing(bandit, contexts, payoffs):
    def play():
        for context, payoff in zip(contexts, payoffs, strict=True):
            decision = bandit.choose(context)
            bandit.learn(decision, payoff[decision.arm])

    return play
