"""Open Bandit Pipeline's LinUCB, which takes one row at a time on every path."""

import numpy as np
from obp.policy import LinUCB
from obp.simulator import replay

from contenders import Contender

# Its replay calls the tqdm module as if it were a function.
replay.tqdm = lambda rows, **_: rows


class Obp(Contender):
    def fit(self, rows):
        # It copies every matrix after each batch, so the whole log is one batch.
        policy = LinUCB(dim=self.shape.features, n_actions=self.shape.arms, epsilon=1.0, batch_size=len(rows))
        logged = list(zip(rows.arms.tolist(), rows.rewards.tolist(), rows.contexts[:, None], strict=True))

        def fit():
            for arm, reward, x in logged:
                policy.update_params(arm, reward, x)
            policy.batch_size = 1
            return policy

        return fit

    def rounds(self, policy, rows):
        events = list(zip(rows.contexts[:, None], rows.payoff_rows(), strict=True))

        def play():
            for x, payoff in events:
                arm = policy.select_action(x)[0]
                policy.update_params(arm, payoff[arm], x)

        return play

    def choose_many(self, policy, rows):
        return lambda: [policy.select_action(x) for x in rows.contexts[:, None]]

    def replay(self, policy, rows):
        # It takes the number of arms from the largest one logged, which a short log may lack.
        arms = np.append(rows.arms[:-1], self.shape.arms - 1)
        feedback = {
            "context": rows.contexts,
            "action": arms,
            "reward": rows.rewards,
            "pscore": np.full(len(rows), 1 / self.shape.arms),
            "position": np.zeros(len(rows), int),
            "n_actions": self.shape.arms,
            "n_rounds": len(rows),
        }
        return lambda: replay.run_bandit_replay(feedback, policy)
