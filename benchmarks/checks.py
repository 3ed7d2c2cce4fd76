"""How often each check objects to a sound log, how often it finds a planted fault, and what it costs."""

import argparse
import sys
import time
import tracemalloc
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import softmax

import manyarm as ma
from machine import DATA, HERE, print_table

sys.path.append(str(HERE.parent / "tests"))
import sites

CHECKS = ["propensities", "exploration", "support", "leaks", "rewards", "window", "duplicates"]
HILLSTROM = {"arm": "segment", "reward": "visit", "propensity": "uniform"}
FAULTS = {
    "One arm's propensities 20% too low": ("propensities", lambda table, _: sites.misstated(table, 1.25)),
    "One arm's propensities halved": ("propensities", lambda table, _: sites.misstated(table, 2)),
    "All propensities doubled": (
        "propensities",
        lambda table, _: table.with_columns((pl.col("propensity") * 2).clip(0, 1)),
    ),
    "An arm's rows on phones lost": (
        "support",
        lambda table, _: table.filter((pl.col("arm") != 3) | (pl.col("device") != "phone")),
    ),
    "Only clicks kept": ("rewards", lambda table, _: table.filter(click=1)),
    "1% of rows copied": ("duplicates", lambda table, seed: sites.with_copies(table, 0.01, seed)),
    "Clicks take 1 hour": ("window", lambda table, seed: sites.unfinished(table, 3600, seed)),
    "Clicks take 8 hours": ("window", lambda table, seed: sites.unfinished(table, 8 * 3600, seed)),
    **{
        f"Leak: {kind}": ("leaks", lambda table, seed, kind=kind: sites.with_leak(table, kind, seed))
        for kind in ("purchase", "dwell", "visit", "price", "latency")
    },
}


def alarms(name, logs):
    counts, runs = Counter(), 0
    for log in logs:
        counts.update(one.name for one in ma.check(log).problems)
        runs += 1
    return [name, str(runs), *(str(counts[check]) for check in CHECKS)]


def sound(runs):
    kinds = [(logger, logger, 5) for logger in sites.LOGGERS] + [("softmax, 80 arms", "softmax", 80)]
    rows = []
    for name, logger, arms in kinds:
        sizes = [2_000, 2_000, 10_000, 10_000, 50_000] * (runs // 5)
        logs = (ma.read_log(sites.site(size, logger, seed, arms)) for seed, size in enumerate(sizes))
        rows.append(alarms(name, logs))
    print_table(["Logger", "Logs", *CHECKS], rows)


def halves(log, runs):
    """The whole log, and then random halves of it."""
    yield log
    (rows,) = log.chunks
    for seed in range(runs - 1):
        yield replace(log, chunks=[rows[np.flatnonzero(np.random.default_rng(seed).random(len(rows)) < 0.5)]])


def labelled(name, label, runs):
    """A table as the log of an epsilon-greedy logger that has learned it, so features foretell rewards."""
    table = pl.read_csv(DATA / name / f"{name}.csv.gz")
    classes = table[:, label].rank("dense").to_numpy().astype(int) - 1
    features = table.drop(table.columns[label])
    x = features.to_dummies(pl.selectors.string()).to_numpy().astype(float)
    x, arms = np.c_[x, np.ones(len(x))], classes.max() + 1
    greedy = softmax(50 * x @ np.linalg.lstsq(x, np.eye(arms)[classes])[0], axis=1)
    for seed in range(runs):
        exploring = (1.0, 0.3, 0.05)[seed % 3]
        shares = (1 - exploring) * greedy + exploring / arms
        shown = sites.drawn(shares, np.random.default_rng(seed).random(len(x)))
        yield ma.Log.from_arrays(features, shown, shown == classes, shares[np.arange(len(x)), shown])


def real(runs):
    hillstrom = DATA / "hillstrom/hillstrom.csv.gz"
    news = np.loadtxt(DATA / "columbia_news/dataset.txt.gz")
    logs = {
        "Hillstrom, outcomes ignored": ma.read_log(hillstrom, ignore="conversion,spend", **HILLSTROM),
        "Columbia news": ma.Log.from_arrays(news[:, 2:], news[:, 0].astype(int), news[:, 1], 0.1),
    }
    for path in sorted(DATA.glob("obd/*/*/*.csv.gz")):
        logs[f"Open Bandit, {path.parts[-3]}, {path.parts[-2]}"] = ma.read_log(path)
    rows = [alarms(name, halves(log, runs)) for name, log in logs.items()]
    for name, label in (("mushroom", 0), ("letter", 0), ("shuttle", -1), ("satimage", -1)):
        rows.append(alarms(name, labelled(name, label, runs)))
    print_table(["Log", "Logs", *CHECKS], rows)

    table, rows = pl.read_csv(hillstrom, infer_schema_length=None), []
    for reward, others in (("visit", {"conversion", "spend"}), ("conversion", {"visit", "spend"})):
        options, rows = HILLSTROM | {"reward": reward}, [*rows, [reward]]
        for size in (2_000, 4_000, 8_000, 16_000, 64_000):
            parts = (table.sample(size, seed=seed) for seed in range(runs if size < len(table) else 1))
            rows[-1].append(
                f"{np.mean([{*ma.check(ma.read_log(it, **options)).leaks} == others for it in parts]):.0%}"
            )
    print_table(["Hillstrom's other outcomes found", "2,000", "4,000", "8,000", "16,000", "All"], rows)


def power(runs):
    cases = [(logger, size) for logger in ("uniform", "learning", "greedy") for size in (10_000, 100_000)]
    found, stayed = Counter(), Counter()
    for case in cases:
        for seed in range(runs):
            table = sites.site(case[1], case[0], seed)
            for fault, (name, plant) in FAULTS.items():
                checks = ma.check(ma.read_log(plant(table, seed)))
                found[fault, case] += checks[name] in checks.problems
                stayed[fault, case] += (
                    checks[name] in checks.problems and name == "leaks" and checks.leaks != ["later"]
                )

    def cell(key):
        left_out = f" ({(found[key] - stayed[key]) / runs:.0%})" if stayed[key] else ""
        return f"{found[key] / runs:.0%}{left_out}"

    print_table(
        ["Fault", *(f"{logger}, {size:,}" for logger, size in cases)],
        [[fault, *(cell((fault, case)) for case in cases)] for fault in FAULTS],
    )


def estimated(runs):
    rows = []
    for logger in sites.LOGGERS:
        errors, misfits = [], 0
        for seed in range(runs):
            table = sites.site(30_000, logger, seed)
            fitted = ma.read_log(table, propensity="estimate")
            errors.append(np.abs(fitted.propensities / ma.read_log(table).propensities - 1).mean())
            misfits += "imperfectly" in ma.check(fitted)["propensities"].message
        rows.append([logger, f"{np.mean(errors):.1%}", f"{misfits} of {runs}"])
    print_table(["Logger", "Mean error of a propensity", "Misfit reported"], rows)


def cost(_):
    """Memory is what NumPy allocates beyond the log."""
    part, rng, chunks, rows = ma.read_log(sites.site(250_000)), np.random.default_rng(1), [], []
    for count in (1, 8, 80):
        for week in range(len(chunks), count):
            fresh = {"arms": rng.integers(5, size=len(part)), "times": part.times + 7 * sites.DAY * week}
            chunks.append(replace(part.chunks[0], **fresh))
        log, start = replace(part, chunks=chunks), time.perf_counter()
        assert ma.check(log).ok
        seconds = time.perf_counter() - start
        tracemalloc.start()
        ma.check(log)
        rows.append([f"{len(log):,}", f"{seconds:.2f}", f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}"])
        tracemalloc.stop()
    print_table(["Rows", "Seconds", "MB"], rows)


if __name__ == "__main__":
    studies = {sound: 200, real: 30, power: 20, estimated: 3, cost: 1}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=[it.__name__ for it in studies])
    parser.add_argument("--runs", type=int, help="logs in each cell")
    options = parser.parse_args()
    study = globals()[options.study]
    study(options.runs or studies[study])
