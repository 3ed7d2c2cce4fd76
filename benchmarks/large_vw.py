"""Vowpal Wabbit's side of large.py, in its own environment.

Single calls go straight to its extension. Fixed arms are parsed once, a list is the top of one ranking, and
only the arms shown are learned from. Batches run in the native driver, from a cache file.
"""

import functools
import heapq
import json
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import pylibvw
from vowpalwabbit import Workspace

import large_cases as lc
from machine import peak_megabytes

MODE = "--cb_explore_adf -q ua --quiet --cb_type mtr --sgd -l 0.05"


def words(features: dict) -> str:
    return " ".join([f"{k}={v}" if type(v) is str else f"{k}:{v:.6g}" for k, v in features.items()])


def driven(examples: Iterable[str], folder: Path, *options: str) -> Callable[[], None]:
    text, cache = folder / "rows.txt", folder / "rows.cache"
    with text.open("w") as file:
        file.writelines(f"{example}\n\n" for example in examples)
    cache.unlink(missing_ok=True)
    Workspace("--cb_explore_adf --quiet --noop", data=str(text), cache_file=str(cache)).finish()
    # The constructor would run the driver too, so the extension's own is called.
    workspace = pylibvw.vw([*MODE.split(), "--no_stdin", "--cache_file", str(cache), *options])
    return workspace.run_parser


def by_slots(ids: list[str]) -> Callable[[lc.Visit], None]:
    """Its own kind of list, in which each slot has a propensity, as ours do."""
    workspace = Workspace(MODE.replace("--cb_explore_adf", "--ccb_explore_adf"))
    parsed = functools.partial(pylibvw.example, workspace, workspace.get_label_type().value)
    actions = [parsed(f"ccb action |a {arm}") for arm in ids]

    def play(visit: lc.Visit) -> None:
        shared = parsed(f"ccb shared |u {words(visit.context)}")
        pylibvw.vw.predict_multi(workspace, [shared, *actions, *(parsed("ccb slot |") for _ in visit.clicks)])
        tops = (ranking[0] for ranking in shared.get_decision_scores())
        outcomes = zip(tops, visit.clicks, strict=True)
        slots = [parsed(f"ccb slot {arm}:{-click}:{chance} |") for (arm, chance), click in outcomes]
        shared.set_test_only(False)
        pylibvw.vw.learn_multi(workspace, [shared, *actions, *slots])

    return play


def measured(case: lc.Case, seconds: float, folder: Path) -> dict:
    workspace, arms = Workspace(MODE), lc.catalogue(case)
    label_type, ids = workspace.get_label_type().value, list(arms)

    def line(arm: str) -> str:
        return f"|a {arm} {words(arms[arm])}" if case.item_features else f"|a {arm}"

    def parsed(text: str) -> pylibvw.example:
        return pylibvw.example(workspace, label_type, text)

    # Features that come with a call may have changed, so those alone are parsed each time.
    fresh = case.item_features and case.pool
    known = {} if fresh else {arm: parsed(line(arm)) for arm in arms}
    everything = list(known.values())

    def play(visit: lc.Visit) -> None:
        pool, shared = list(visit.pool) if visit.pool else ids, parsed(f"shared |u {words(visit.context)}")
        lines = [parsed(line(arm)) if fresh else known[arm] for arm in pool] if visit.pool else everything
        pylibvw.vw.predict_multi(workspace, [shared, *lines])
        shares = shared.get_action_scores()
        shown = (
            [shares.index(max(shares))]
            if case.k == 1
            else heapq.nlargest(case.k, range(len(pool)), shares.__getitem__)
        )
        shared.set_test_only(False)
        for place, click in zip(shown, visit.clicks, strict=True):
            pylibvw.vw.learn_multi(workspace, [shared, parsed(f"0:{-click}:1 {line(pool[place])}")])

    def fitting(rows: int) -> Callable[[], None]:
        contexts, shown, clicks = lc.logged(case, rows, 2)
        outcomes = zip(lc.mappings(contexts), shown.tolist(), clicks[:, 0].tolist(), strict=True)
        return driven((f"shared |u {words(x)}\n0:{-r}:1 {line(ids[arm])}" for x, arm, r in outcomes), folder)

    def choosing(rows: int) -> Callable[[], None]:
        pool, contexts = "\n".join(map(line, ids[: case.pool])), lc.logged(case, rows, 3).contexts
        return driven((f"shared |u {words(x)}\n{pool}" for x in lc.mappings(contexts)), folder, "--testonly")

    # A round costs it the same, however much it has learned.
    rounds = lc.rounds_a_second(play, lc.visits(case, arms), seconds)
    found = {"first": rounds, "rounds": rounds, "megabytes": peak_megabytes()}
    if case.k > 1:
        found["slots"] = lc.rounds_a_second(by_slots(ids), lc.visits(case, arms), seconds)
    # With large pools, its driver is slower than whole rounds are.
    batch = max(lc.rows_a_second(choosing, seconds / 2), rounds)
    return found | {"fit": lc.rows_a_second(fitting, seconds), "batch": batch}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(measured(lc.CASES[sys.argv[1]], float(sys.argv[2]), Path(scratch))))
