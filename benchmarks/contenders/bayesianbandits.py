"""bayesianbandits' UCB on a normal regression for each arm. It has no replay."""

import numpy as np
from bayesianbandits import Arm, ContextualAgent, NormalRegressor, UpperConfidenceBound

from contenders import Contender

# Its bound is a quantile of posterior draws. This is one deviation, from a tenth of its default draws.
_QUANTILE, _DRAWS = 0.84, 100


class BayesianBandits(Contender):
    def fit(self, rows):
        arms = [Arm(arm, learner=NormalRegressor(alpha=1.0, beta=1.0)) for arm in self.arms]
        agent = ContextualAgent(arms, UpperConfidenceBound(_QUANTILE, _DRAWS), random_seed=1)

        def fit():
            # It learns one arm at a time, so grouping the log is part of the job.
            order = rows.arms.astype(np.min_scalar_type(len(arms))).argsort(kind="stable")
            ends = np.bincount(rows.arms, minlength=len(arms)).cumsum()
            for arm, own in zip(arms, np.split(order, ends[:-1]), strict=True):
                if len(own):
                    arm.update(rows.contexts.take(own, axis=0), rows.rewards.take(own))
            return agent

        return fit

    def rounds(self, agent, rows):
        events = list(zip(rows.contexts[:, None], rows.payoffs, strict=True))

        def play():
            for x, payoff in events:
                agent.update(x, payoff[agent.pull(x)])

        return play

    def choose_many(self, agent, rows):
        return lambda: agent.pull(rows.contexts)
