"""LinUCB (alpha 1, ridge 1, float64) in NumPy, tuned for speed, with no input checks."""

import copy
from typing import ClassVar

import numpy as np

from contenders import Contender

_CACHE_CELLS = 2**17
_LEAST_BLOCK = 512  # with fewer rows, the product spends its time reading the matrices
_REPLAY_BLOCK = 256


class Packed:
    """Each arm's V⁻¹ as an upper triangle with doubled off-diagonal terms, so x'V⁻¹x is one dot product."""

    def __init__(self, inverses, weights):
        width = weights.shape[1]
        self.left, self.right = np.triu_indices(width)
        self.doubling = np.where(self.left == self.right, 1.0, 2.0)
        self.cells = np.empty((width, width), np.intp)
        self.cells[self.left, self.right] = self.cells[self.right, self.left] = np.arange(len(self.left))
        self.packed = inverses.reshape(len(weights), -1).take(self.left * width + self.right, axis=1)
        self.packed *= self.doubling
        self.weights = weights

    def update(self, arm, x, reward):
        """Sherman-Morrison."""
        packed, weights = self.packed[arm], self.weights[arm]
        u = (packed / self.doubling).take(self.cells).dot(x)
        gain = u * (1.0 / (1.0 + u.dot(x)))
        weights += gain * (reward - weights.dot(x))
        change = u[self.left]
        change *= gain[self.right]
        change *= self.doubling
        packed -= change

    def play(self, contexts, payoffs):
        left, right, forms, means, update = (
            self.left,
            self.right,
            self.packed.dot,
            self.weights.dot,
            self.update,
        )
        for x, payoff in zip(contexts, payoffs, strict=True):
            scores = np.sqrt(forms(x[left] * x[right]))
            scores += means(x)
            arm = scores.argmax()
            update(arm, x, payoff[arm])

    def blocks(self, contexts, size):
        """For each block: its first row, its contexts, their packed outer products and their scores."""
        width = contexts.shape[1]
        starts = self.cells.diagonal().tolist()
        all_outers = np.empty((len(self.left), size))
        all_scores, all_means = np.empty((2, size, len(self.weights)))
        for first in range(0, len(contexts), size):
            block = contexts[first : first + size]
            columns, outers, scores = block.T.copy(), all_outers[:, : len(block)], all_scores[: len(block)]
            for feature, start in enumerate(starts):
                np.multiply(columns[feature:], columns[feature], out=outers[start : start + width - feature])
            np.sqrt(np.matmul(outers.T, self.packed.T, out=scores), out=scores)
            scores += np.matmul(block, self.weights.T, out=all_means[: len(block)])
            yield first, block, outers, scores

    def choose_many(self, contexts):
        chosen = np.empty(len(contexts), np.intp)
        size = max(_CACHE_CELLS // (len(self.left) + 2 * len(self.weights)), _LEAST_BLOCK)
        for first, _, _, scores in self.blocks(contexts, size):
            scores.argmax(axis=1, out=chosen[first : first + size])
        return chosen

    def replay(self, contexts, arms, rewards):
        """The total reward and the number of matches. A match changes only its own arm's scores."""
        total, matched = 0.0, 0
        for first, block, outers, scores in self.blocks(contexts, _REPLAY_BLOCK):
            logged, row = arms[first : first + len(block)], 0
            while row < len(block):
                matches = scores[row:].argmax(axis=1) == logged[row:]
                ahead = int(matches.argmax())
                if not matches[ahead]:
                    break
                row += ahead
                arm, reward = logged[row], rewards[first + row]
                self.update(arm, block[row], reward)
                total, matched, row = total + reward, matched + 1, row + 1
                sd = np.sqrt(self.packed[arm] @ outers[:, row:])
                np.add(sd, block[row:].dot(self.weights[arm]), out=scores[row:, arm])
        return total, matched

    def scores(self, contexts):
        return next(self.blocks(contexts, len(contexts)))[-1]


class Square:
    """Whole matrices with the weights as a last row: twice the arithmetic in half the calls, for rounds."""

    def __init__(self, model):
        inverses = (model.packed / model.doubling).take(model.cells, axis=1)
        self.matrices = np.concatenate([inverses, model.weights[:, None]], axis=1)

    def play(self, contexts, payoffs):
        arms, height, width = self.matrices.shape
        products = np.empty((arms, height))
        project, flat = self.matrices.reshape(-1, width).dot, products.reshape(-1)
        us, means = products[:, :width], products[:, width]
        views = list(zip(self.matrices, products[:, :, None], us[:, None], strict=True))
        for x, payoff in zip(contexts, payoffs, strict=True):
            project(x, flat)
            forms = us @ x
            arm = (np.sqrt(forms) + means).argmax()
            matrix, column, u = views[arm]
            means[arm] -= payoff[arm]
            matrix -= column.dot(u / (1.0 + forms[arm]))

    def scores(self, contexts):
        products = self.matrices @ contexts.T
        return (products[:, -1] + np.sqrt((products[:, :-1] * contexts.T).sum(axis=1))).T


def fitted(count, contexts, arms, rewards):
    width = contexts.shape[1]
    # NumPy sorts small integers by radix.
    order = arms.astype(np.min_scalar_type(count)).argsort(kind="stable")
    grams, moments = np.empty((count, width, width)), np.empty((count, width, 1))
    for arm, rows in enumerate(np.split(order, np.bincount(arms, minlength=count).cumsum()[:-1])):
        x = contexts.take(rows, axis=0)
        np.dot(x.T, x, out=grams[arm])
        np.dot(rewards.take(rows), x, out=moments[arm, :, 0])
    grams.reshape(count, -1)[:, :: width + 1] += 1.0
    inverses = np.linalg.inv(grams)
    return Packed(inverses, (inverses @ moments)[:, :, 0])


class Tuned(Contender):
    routes: ClassVar = {"rounds": ("packed", "square")}

    def model_for(self, path):
        return Square(self.trained) if self.route == "square" else super().model_for(path)

    def fit(self, rows):
        return lambda: fitted(self.shape.arms, rows.contexts, rows.arms, rows.rewards)

    def rounds(self, model, rows):
        contexts, payoffs = list(rows.contexts), rows.payoff_rows()
        return lambda: model.play(contexts, payoffs)

    def choose_many(self, model, rows):
        return lambda: model.choose_many(rows.contexts)

    def replay(self, model, rows):
        return lambda: model.replay(rows.contexts, rows.arms, rows.rewards)

    def difference(self, rows):
        """The largest difference from manyarm's scores after fit, rounds and replay, all on the same rows."""
        from contenders.manyarm import LinUCB

        rival = LinUCB(self.shape, self.training, self.scratch)
        probes, gaps = rows.contexts[-8:], []

        def compare(model, bandit):
            theirs = [[score.mean + score.sd for score in bandit.scores(x).values()] for x in probes]
            gaps.append(np.abs(model.scores(probes) - theirs).max())

        compare(self.trained, rival.trained)
        ours = self.choose_many(self.trained, rows[:256])()
        gaps.append((ours != rival.choose_many(rival.trained, rows[:256])().arms).mean())
        rival.rounds(bandit := rival.model_for("rounds"), rows[:50])()
        for model in copy.deepcopy(self.trained), Square(self.trained):
            self.rounds(model, rows[:50])()
            compare(model, bandit)
        # Enough rows for matches, and for the log to show every arm, which makes them all its pool.
        log = self.training[: max(4 * self.shape.arms, 2000)]
        self.replay(model := copy.deepcopy(self.trained), log)()
        compare(model, rival.replay(rival.trained, log)().bandit)
        return float(np.max(gaps))
