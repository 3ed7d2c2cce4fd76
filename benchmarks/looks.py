"""Looking at a growing log again and again, and choosing among candidates, on logs whose truth is known.

As in `compare`, the reward model has seen none of the rows that it answers for.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np

from known_truth import Population, drawn, population
from machine import DATA, print_table
from manyarm.estimators.methods import Estimator, Terms
from manyarm.evaluation.extent import Extent
from manyarm.evaluation.reward_model import RewardModel, best_model
from manyarm.evaluation.tally import Tally

CELLS = [
    ("still", "uniform"),
    ("still", "contrary"),
    ("rare", "skewed"),
    ("still", "adaptive"),
    ("satimage", "skewed"),
]
ROWS, LOOKS, CHOOSING_ROWS, MODEL_ROWS = 30_000, 30, 3_000, 3_000
NO_CAP = 1e9


def predictions_for(people: Population, seed: int) -> np.ndarray:
    log = drawn(people, "uniform", MODEL_ROWS, seed).log
    model, (chunk,) = RewardModel(best_model(log, Extent.of(log)), log.objectives), log.chunks
    model.fit(log)
    everyone = type(chunk)(people.contexts, *(np.zeros(len(people.means), np.int64),) * 4)
    return model.predict(log, everyone)


def terms_of(target: np.ndarray, predictions: np.ndarray, made) -> Terms:
    (chunk,), direct = made.log.chunks, (target * predictions).sum(axis=1)[made.rows]
    shown = made.rows, chunk.arms
    return Terms(target[shown] / chunk.propensities, made.log.rewards, (direct, predictions[shown]))


def looking(people: Population, logger: str, predictions: np.ndarray, seeds: range) -> list[str]:
    misses, ratios, stops = [], [], np.geomspace(300, ROWS, LOOKS).astype(int)
    for seed in seeds:
        made = drawn(people, logger, ROWS, seed)
        (weights, rewards, modelled, *_), evidence, missed = (
            terms_of(people.target, predictions, made),
            None,
            [],
        )
        for rows in map(slice, [0, *stops], stops):
            estimator = Estimator.on(made.log[: rows.stop])
            new = estimator.evidence(Terms(weights[rows], rewards[rows], tuple(it[rows] for it in modelled)))
            evidence = new + evidence if evidence else new
            once, always = (estimator.estimate(evidence, sequences) for sequences in (0, 1))
            missed.append([not it.low <= people.value <= it.high for it in (once, always)])
        misses.append(np.any(missed, axis=0))
        ratios.append((always.high - always.low) / (once.high - once.low))
    return [*(f"{share:.1%}" for share in np.mean(misses, axis=0)), f"{np.mean(ratios):.2f}"]


def choosing(people: Population, logger: str, predictions: np.ndarray, seeds: range) -> list[str]:
    """Candidates mix the target, or one of three that err on half the rows, with uniform choice."""
    halves = np.random.default_rng(0).random((3, len(people.means), 1)) < 0.5
    wrong = [
        np.where(half, np.roll(people.target, shift + 1, axis=1), people.target)
        for shift, half in enumerate(halves)
    ]
    uniform = 1 / people.means.shape[1]
    targets = [
        (1 - mix) * it + mix * uniform for it, mix in itertools.product([people.target, *wrong], (0, 0.4))
    ]
    truths, regrets = np.array([(it * people.means).sum(axis=1).mean() for it in targets]), []
    for seed in seeds:
        made = drawn(people, logger, CHOOSING_ROWS, seed)
        tally, smoothing, plain = Tally(made.log, CHOOSING_ROWS, NO_CAP), Estimator.on(made.log, "ls"), []
        for index, target in enumerate(targets):
            tally.add(index, terms := terms_of(target, predictions, made))
            plain.append(smoothing.value(smoothing.evidence(terms)))
        scores = [list(map(rule, range(len(targets)))) for rule in (tally.value, tally.cautious_value)]
        regrets.append(1 - truths[np.argmax([*scores, plain], axis=1)] / truths.max())
    return [f"{share:.1%}" for share in np.mean(regrets, axis=0)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--data", type=Path, default=DATA, help="the folder of public data sets")
    options, looks, choices = parser.parse_args(), [], []
    for name, logger in CELLS:
        people = population(name, options.data, 2)
        question = people, logger, predictions_for(people, options.runs), range(options.runs)
        looks.append([f"{name}, {logger}", *looking(*question)])
        choices.append([f"{name}, {logger}", *choosing(*question)])
    print_table(
        [f"Misses in any of {LOOKS} looks", "Fixed interval", "Sequence", "Its last width / fixed"], looks
    )
    print_table(["Regret of the choice", "By value", "By cautious value", "By ls"], choices)


if __name__ == "__main__":
    main()
