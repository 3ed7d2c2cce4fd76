"""contextualbandits' LinUCB, in float32, which is its default and its fastest."""

from typing import ClassVar

import numpy as np
from contextualbandits.online import LinUCB

from contenders import Contender

_REPLAY_BATCH = 10  # its own evaluator's default


class ContextualBandits(Contender):
    routes: ClassVar = {"fit": ("sm", "chol", "sm, 2 jobs"), "choose_many": ("1 job", "2 jobs")}

    def jobs(self):
        return 2 if self.route.endswith("2 jobs") else 1

    def fit(self, rows):
        method = "chol" if self.route == "chol" else "sm"
        policy = LinUCB(
            self.shape.arms,
            fit_intercept=False,
            method=method,
            ucb_from_empty=False,
            random_state=1,
            njobs=self.jobs(),
        )
        contexts = rows.contexts.astype(np.float32)
        return lambda: policy.fit(contexts, rows.arms, rows.rewards)

    def model_for(self, path):
        policy = super().model_for(path)
        policy.njobs = policy._oracles.njobs = self.jobs()
        return policy

    def rounds(self, policy, rows):
        events = list(zip(rows.contexts.astype(np.float32)[:, None], rows.payoffs, strict=True))

        def play():
            for x, payoff in events:
                arms = policy.predict(x)
                policy.partial_fit(x, arms, payoff[arms])

        return play

    def choose_many(self, policy, rows):
        contexts = rows.contexts.astype(np.float32)
        return lambda: policy.predict(contexts)

    def replay(self, policy, rows):
        """The method of its evaluateRejectionSampling, which would forget the training if called."""
        contexts = rows.contexts.astype(np.float32)

        def replay():
            for start in range(0, len(rows), _REPLAY_BATCH):
                batch = slice(start, start + _REPLAY_BATCH)
                matches = start + np.flatnonzero(policy.predict(contexts[batch]) == rows.arms[batch])
                if len(matches):
                    policy.partial_fit(contexts[matches], rows.arms[matches], rows.rewards[matches])

        return replay
