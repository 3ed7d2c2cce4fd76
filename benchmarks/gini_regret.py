"""`gini` with its default options, beside MO-LinCB and an equal-weights sum, where objectives conflict.

The target: at least 97% of the long-run optimum, and at most half the Gini regret of either rival. The
rivals are told the true scales, and are tuned on other seeds. All are scored on the true scales.
"""

import argparse
import sys

import numpy as np

from machine import print_table
from manyarm import policies
from manyarm.evaluation.reach import Reach
from manyarm.evaluation.repeats import jackknifed, over_seeds
from manyarm.evaluation.simulate import simulate_in
from manyarm.papers.running import tuned
from manyarm.papers.telling import cell
from manyarm.worlds import MusicWorld, TradeOffWorld

WORLDS = {
    "music": MusicWorld(),
    "trade-off": TradeOffWorld(),
    "sharp": TradeOffWorld(conflict=0.9),
    "wide": TradeOffWorld(50, 10, 5),
}
TUNING_SEEDS = range(100, 102)
# Tuning starts from the first value of each option.
RIVALS = {
    policies.mo_lincb: {
        "rate": (1.0, 0.3, 3.0, 10.0),
        "steps": (10, 40),
        "ridge": (10.0, 1.0, 100.0),
        "alpha": (0.5, 0.0, 1.0, 2.0),
        "floor": (0.0, 0.02),
    },
    policies.weighted_sum: {"model": ("auto", "hybrid-linucb", "lints")},
}


def runs(make, options, reaches, told=True):
    for reach in reaches:
        policy = make(reach.objectives, scales=reach.scales if told else None, **options)
        yield simulate_in(reach, policy, reach.yardstick()).balance


def tune(make, reaches):
    return tuned(RIVALS[make], lambda options: sum(run.gini for run in runs(make, options, reaches)))


def late_share(run):
    return run.yardstick.index(run.history[-len(run.history) // 4 :].mean(axis=0)) / run.optimum


def ratio(ours, theirs):
    pairs = np.array([(one.regret, other.regret) for one, other in zip(ours, theirs, strict=True)])
    return cell(jackknifed(lambda rows: rows[:, 0].sum() / rows[:, 1].sum(), pairs), ".2f", ".2f")


def rows(name, rounds, seeds):
    tuning, judging = ([Reach(WORLDS[name], rounds, it) for it in part] for part in (TUNING_SEEDS, seeds))
    rivals = {}
    for make in RIVALS:
        options = tune(make, tuning)
        rivals[f"`{make(**options).spec}`"] = list(runs(make, options, judging))
    ours = {
        "`gini`": list(runs(policies.gini, {}, judging, told=False)),
        "`gini`, told the scales": list(runs(policies.gini, {}, judging)),
    }
    uniform = {"`uniform`": [simulate_in(reach, "uniform").balance for reach in judging]}
    for label, own in (ours | rivals | uniform).items():
        shares = [run.share for run in own]
        row = [
            name,
            label,
            cell(over_seeds(shares), ".1%", ".1%"),
            f"{min(shares):.1%}",
            f"{np.mean(list(map(late_share, own))):.1%}",
            f"{np.mean([run.regret for run in own]):.4f}",
            *(ratio(own, theirs) if label in ours else "" for theirs in rivals.values()),
        ]
        print(*row, file=sys.stderr)
        yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", nargs="+", choices=WORLDS, default=list(WORLDS))
    parser.add_argument("--rounds", type=int, default=100_000)
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 10), metavar=("START", "STOP"))
    asked = parser.parse_args()
    print_table(
        [
            "World",
            "Policy",
            "Share of the optimum",
            "Worst seed",
            "Last quarter",
            "Gini regret",
            "To MO-LinCB's",
            "To the sum's",
        ],
        [row for name in asked.worlds for row in rows(name, asked.rounds, range(*asked.seeds))],
    )


if __name__ == "__main__":
    main()
