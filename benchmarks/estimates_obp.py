"""obp's side of estimates.py, in its own environment. It answers each file that standard input names.

A fit takes too long to repeat 1,000 times. But every arm's mean is known, so one fit gives DR's variance
exactly, on the quarter of the rows that it did not see.
"""

import json
import sys

import numpy as np
from obp import ope
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression

MODELS = {
    "logistic": LogisticRegression(max_iter=300),
    "boosted": HistGradientBoostingClassifier(max_iter=60, random_state=0),
    "forest": RandomForestClassifier(40, min_samples_leaf=2, random_state=0),
}


def variance(target, means, shares, predictions) -> float:
    errors = means - predictions
    within = (target**2 / shares * (means * (1 - means) + errors**2)).sum(axis=1)
    return float((within - (target * errors).sum(axis=1) ** 2).mean() + (target * means).sum(axis=1).var())


def answer(contexts, arms, rewards, shares, target, means, taught, held, predictions) -> dict:
    contexts = (contexts - contexts.mean(axis=0)) / (contexts.std(axis=0) + 1e-12)
    truth = target[held], means[held], shares[held]
    result = {"ours": variance(*truth, predictions[held])}
    for name, base in MODELS.items():
        fitted = 0.0
        # A classifier cannot be fitted to a log with no click.
        if rewards[taught].any():
            model = ope.RegressionModel(base_model=base, n_actions=shares.shape[1])
            model.fit(contexts[taught], arms[taught], rewards[taught])
            fitted = model.predict(contexts[held])[:, :, 0]
        result[name] = variance(*truth, fitted)
    inputs = {
        "reward": rewards,
        "action": arms,
        "pscore": shares[np.arange(len(arms)), arms],
        "action_dist": target[:, :, None],
        "estimated_rewards_by_reg_model": predictions[:, :, None],
    }
    estimators = {"ips": ope.InverseProbabilityWeighting(), "dr": ope.DoublyRobust()}
    return result | {"values": {name: it.estimate_policy_value(**inputs) for name, it in estimators.items()}}


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(answer(**np.load(line.strip()))), flush=True)
