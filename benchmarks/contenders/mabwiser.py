"""MABWiser's LinUCB. It has no replay that learns after each match."""

from typing import ClassVar

from mabwiser.mab import MAB, LearningPolicy

from contenders import Contender


class MabWiser(Contender):
    routes: ClassVar = {"fit": ("1 job", "2 jobs")}

    def fit(self, rows):
        policy = LearningPolicy.LinUCB(alpha=1.0, l2_lambda=1.0)
        bandit = MAB(self.arms, policy, seed=1, n_jobs=2 if self.route == "2 jobs" else 1)

        def fit():
            bandit.fit(rows.arms, rows.rewards, rows.contexts)
            return bandit

        return fit

    def rounds(self, bandit, rows):
        events = list(zip(rows.contexts[:, None], rows.payoff_rows(), strict=True))

        def play():
            for x, payoff in events:
                arm = bandit.predict(x)
                bandit.partial_fit([arm], [payoff[arm]], x)

        return play

    def choose_many(self, bandit, rows):
        return lambda: bandit.predict(rows.contexts)
