"""Mistakes in one pass over a table, for learners that see every label. It runs where scikit-learn is."""

import sys

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

GROWTH = 1.2
LEARNERS = {
    "forest": ExtraTreesClassifier(100, random_state=0),
    "boosting": HistGradientBoostingClassifier(max_iter=50, l2_regularization=1.0, early_stopping=False),
    "SVM": make_pipeline(StandardScaler(), SVC(C=10)),
}


def mistakes_of(learner, x: np.ndarray, y: np.ndarray) -> int:
    """It is fitted again to all earlier rows each time that they have grown by a fifth."""
    mistakes, start = 0, 1
    while start < len(y):
        stop = max(int(GROWTH * start), start + 1)
        varied = len(set(y[:start])) > 1
        guesses = learner.fit(x[:start], y[:start]).predict(x[start:stop]) if varied else y[0]
        mistakes, start = mistakes + np.count_nonzero(guesses != y[start:stop]), stop
    return mistakes


if __name__ == "__main__":
    table = np.load(sys.argv[1])
    with threadpool_limits(1):
        counts = {name: mistakes_of(learner, table["x"], table["y"]) for name, learner in LEARNERS.items()}
    print(*min(counts.items(), key=lambda pair: pair[1]))
