"""river's LinUCBDisjoint, which takes one dict at a time. The dicts are made off the clock."""

from river import bandit

from contenders import Contender


class River(Contender):
    def fit(self, rows):
        policy, logged = bandit.LinUCBDisjoint(alpha=1.0, beta=1.0, seed=1), _logged(rows)

        def fit():
            for context, arm, reward in logged:
                policy.update(arm, context, reward)
            return policy

        return fit

    def rounds(self, policy, rows):
        events = list(zip(_dicts(rows), rows.payoff_rows(), strict=True))

        def play():
            for context, payoff in events:
                arm = policy.pull(self.arms, context)
                policy.update(arm, context, payoff[arm])

        return play

    def choose_many(self, policy, rows):
        contexts = _dicts(rows)
        return lambda: [policy.pull(self.arms, context) for context in contexts]

    def replay(self, policy, rows):
        history = [(self.arms, *event) for event in _logged(rows)]
        return lambda: bandit.evaluate_offline(policy, history)


def _dicts(rows):
    return [{index: value for index, value in enumerate(x) if value} for x in rows.contexts.tolist()]


def _logged(rows):
    return list(zip(_dicts(rows), rows.arms.tolist(), rows.rewards.tolist(), strict=True))
