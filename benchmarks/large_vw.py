"""Vowpal Wabbit's side of large.py, in its own environment, by calls that go straight to its extension.

Fixed arms are parsed once, a list is the top of one ranking, and only the arms shown are learned from.
"""

import heapq
import json
import sys

import pylibvw
from vowpalwabbit import Workspace

from large_cases import CASES, Case, catalogue, rounds_a_second, visits
from machine import peak_megabytes


def words(features: dict) -> str:
    return " ".join([f"{k}={v}" if type(v) is str else f"{k}:{v:.6g}" for k, v in features.items()])


def measured(case: Case, seconds: float) -> dict:
    workspace, arms = Workspace("--cb_explore_adf -q ua --quiet --cb_type mtr --sgd -l 0.05"), catalogue(case)
    label_type, ids = workspace.get_label_type().value, list(arms)

    def line(arm: str) -> str:
        return f"|a {arm} {words(arms[arm])}" if case.item_features else f"|a {arm}"

    def parsed(text: str) -> pylibvw.example:
        return pylibvw.example(workspace, label_type, text)

    # Features that come with a call may have changed, so those alone are parsed each time.
    fresh = case.item_features and case.pool
    known = {} if fresh else {arm: parsed(line(arm)) for arm in arms}
    everything = list(known.values())

    def play(visit) -> None:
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

    return {"rounds": rounds_a_second(play, visits(case, arms), seconds), "megabytes": peak_megabytes()}


if __name__ == "__main__":
    print(json.dumps(measured(CASES[sys.argv[1]], float(sys.argv[2]))))
