"""The five papers in one bandit, against the same bandit less each part. docs/combining.md has the method.

    python benchmarks/combining.py [--finer | --guard] [--cache FILE]

Each run is kept in the cache as it ends, so the study can be stopped and taken up again.
"""

import argparse
import json
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from scipy import stats

import manyarm as ma
from manyarm.worlds.radio import OBJECTIVES, VISIBILITY

WORLD = ma.worlds.RadioWorld()
LOGGED_PAGES, PAGES = 2000, 10_000
# A critical visit counts as so many others.
STAKES = 5.0
ALIKE, CRITICAL_ONLY = (1.0, 1.0), (0.0, 1.0)
TUNING_SEEDS = (1000, 1001)
# The guard's effect is small, so it has more seeds. No pilot run has used them.
GUARD_SEEDS = range(100, 136)
UNGUARDED = {"ontologies": None, "critical": None}
WHOLE = {
    "name": "gini",
    "objectives": ["click", "seconds"],
    "known": ["promoted"],
    "start": "log-dual-bandit",
    "ontologies": WORLD.ontologies,
    "critical": WORLD.critical,
}


@dataclass(frozen=True)
class Variant:
    options: dict = field(default_factory=dict)  # in place of the whole's. None takes one away
    log: bool = True
    contexts: bool = True
    items: bool = True
    lists: bool = True  # if not, it chooses and learns the top slot, and its best means fill the rest
    newcomers: bool = True  # if not, it is offered a playlist that the log lacks only to fill the page


def by_priorities(*tried):
    return {f"sum {it}": Variant({"name": "weighted-sum", "priorities": it}) for it in tried}


def only(*options, **rest):
    return {"default": Variant(*options, **rest)}


# For each part: its seeds, which are more where the tuning seeds showed a small effect, and the settings that
# the bandit may choose from without it.
WITHOUT = {
    "drift": (8, only({"model": "auto:drift=0"})),
    "the log": (8, only({"start": None, "visibility": VISIBILITY}, log=False)),
    "contexts": (4, only(contexts=False)),
    "two objectives": (4, by_priorities((1, 0, 0))),
    "lists": (4, only(lists=False)),
    "new playlists": (4, only(newcomers=False)),
}
FINER = {
    "moving prices": (6, by_priorities((4, 2, 1), (4, 1, 1), (2, 1, 1))),
    "Dual Bandit's scores": (6, only({"start": None})),
    "visibility": (6, only({"visibility": [1]})),
    "item features": (6, only(items=False)),
}


def scales_of(log):
    """What the older recommender earned for each look."""
    looks = np.take(VISIBILITY, log.positions)
    promoted = np.array([item["promoted"] for item in log.items])[log.arm_numbers]
    return np.r_[log.rewards.sum(axis=0), looks @ promoted] / looks.sum()


def started(variant, log, seed):
    options = {name: it for name, it in (WHOLE | variant.options).items() if it is not None}
    if not variant.log:
        return ma.Bandit(options | {"scales": scales_of(log)}, seed=seed)
    if not variant.contexts:
        log = log.changed("contexts", lambda _: None)
    if not variant.items:
        log = replace(log, items=tuple({"promoted": item["promoted"]} for item in log.items))
    return ma.Bandit(options, seed=seed).fit(log)


def play(variant, seed, logged_pages=LOGGED_PAGES, pages=PAGES, world=WORLD):
    """The scaled objectives, summed over ordinary visits and over critical ones, each with its count."""
    log = world.history(logged_pages, seed)
    bandit, scales, sums = started(variant, log, seed), scales_of(log), np.zeros((2, 1 + len(OBJECTIVES)))
    slots, logged = len(VISIBILITY), {log.arm_ids[arm] for arm in np.unique(log.arm_numbers)}
    for visit in world.visits(pages, seed):
        pool = visit.pool
        if not variant.newcomers:
            pool = {arm: pool[arm] for place, arm in enumerate(pool) if arm in logged or place < slots}
        if not variant.items:
            pool = {arm: {"promoted": item["promoted"]} for arm, item in pool.items()}
        asked = {"context" if variant.contexts else "situation": visit.context, "time": visit.time}
        page = bandit.choose(arms=pool, k=slots if variant.lists else 1, **asked)
        arms = list(page.arms)
        if not variant.lists:
            arms += [arm for arm in ranked(bandit.scores(arms=pool, **asked)) if arm != page.arm][: slots - 1]
        bandit.learn(page, visit.rewards(page.arms))
        sums[int(visit.critical)] += [1.0, *visit.worth(arms) / scales]
    return sums


def ranked(scores):
    return sorted(scores, key=lambda arm: (-scores[arm].mean, arm))


def guard_runs(seed):
    """With the guard and without: `play`'s sums, those of the best means in critical visits, and in how many
    of these visits the page had a playlist from outside them."""
    log, slots, runs = WORLD.history(LOGGED_PAGES, seed), len(VISIBILITY), []
    # A guard has no part in fitting.
    plain, scales = started(Variant(UNGUARDED), log, seed), scales_of(log)
    bandits = plain.guarded(WORLD.ontologies, WORLD.critical), plain
    visits = list(WORLD.visits(PAGES, seed))
    for bandit in bandits:
        sums, safe, experiments = np.zeros((2, 1 + len(OBJECTIVES))), np.zeros(1 + len(OBJECTIVES)), 0
        for visit in visits:
            page = bandit.choose(visit.context, visit.pool, k=slots, time=visit.time)
            if visit.critical:
                best = ranked(bandit.scores(visit.context, visit.pool, time=visit.time))[:slots]
                safe += [1.0, *visit.worth(best) / scales]
                experiments += set(best) != set(page.arms)
            bandit.learn(page, visit.rewards(page.arms))
            sums[int(visit.critical)] += [1.0, *visit.worth(page.arms) / scales]
        runs.append({"sums": sums.tolist(), "safe": safe.tolist(), "experiments": experiments})
    return runs


def print_guard(pairs):
    measures = {
        "Critical pages with an experiment": lambda run: run["experiments"] / run["safe"][0],
        "Their value, less that of its own best means": lambda run: (
            value(run["sums"], CRITICAL_ONLY) - value([run["safe"]], (1.0,))
        ),
        "Value of critical visits": lambda run: value(run["sums"], CRITICAL_ONLY),
        "Value of other visits": lambda run: value(run["sums"], (1.0, 0.0)),
        "The yardstick": lambda run: value(run["sums"]),
        "If all visits count alike": lambda run: value(run["sums"], ALIKE),
    }
    print("| | With the guard | Without | Change | Seeds lower |", "|---" * 5 + "|", sep="\n")
    for name, measure in measures.items():
        whole, less = np.array([list(map(measure, pair)) for pair in pairs]).T
        change = f"{interval(less - whole, digits=4)} | {np.sum(less < whole)} of {len(pairs)}"
        print(f"| {name} | {whole.mean():.4f} | {less.mean():.4f} | {change} |")


def means(sums, weights=(1.0, STAKES)):
    total = np.array(weights) @ np.array(sums)
    return total[1:] / total[0]


def value(sums, weights=(1.0, STAKES)):
    """The yardstick."""
    return float(ma.balance.gini_index(means(sums, weights)))


def interval(values, sign="+", digits=3):
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{np.mean(values):{sign}.{digits}f} ±{half:.{digits}f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=Path(__file__).parent / ".combining-cache.json")
    parser.add_argument("--finer", action="store_true", help="also take away pieces of the parts")
    parser.add_argument("--guard", action="store_true", help="take away the guard, on its own seeds")
    arguments = parser.parse_args()
    cache = json.loads(arguments.cache.read_text()) if arguments.cache.exists() else {}

    def kept(name, run, seed):
        if (key := f"{name}, {seed}") not in cache:
            cache[key] = run(seed)
            arguments.cache.write_text(json.dumps(cache))
        return cache[key]

    def runs(name, variant, seeds):
        return [kept(name, lambda seed: play(variant, seed).tolist(), seed) for seed in seeds]

    def tuned(part, settings):
        def earned(name):
            return sum(map(value, runs(f"{part}, {name}", settings[name], TUNING_SEEDS)))

        return max(settings, key=earned) if len(settings) > 1 else next(iter(settings))

    if arguments.guard:
        print_guard([kept("the guard", guard_runs, seed) for seed in GUARD_SEEDS])
        return
    whole = runs("whole", Variant(), range(max(seeds for seeds, _ in WITHOUT.values())))
    print(f"The whole has the value {interval(list(map(value, whole)), '')}, from {objectives(whole)}.")
    print("| Without | Setting | Change | Seeds worse | Visits alike | Critical only | Objectives |")
    print("|---" * 7 + "|")
    for part, (seeds, settings) in (WITHOUT | FINER if arguments.finer else WITHOUT).items():
        setting = tuned(part, settings)
        own = runs(f"{part}, {setting}", settings[setting], range(seeds))
        changes = [
            [value(less, weights) - value(full, weights) for less, full in zip(own, whole, strict=False)]
            for weights in ((1.0, STAKES), ALIKE, CRITICAL_ONLY)
        ]
        cells = [part, setting, interval(changes[0])]
        cells += [
            f"{sum(it < 0 for it in changes[0])} of {seeds}",
            *map(interval, changes[1:]),
            objectives(own),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def objectives(runs):
    return " / ".join(f"{it:.2f}" for it in np.mean(list(map(means, runs)), axis=0))


if __name__ == "__main__":
    main()
